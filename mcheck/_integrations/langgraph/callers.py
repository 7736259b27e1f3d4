"""Says in the trace which node made each tool call.

The loop carries a call out later than it was made, when the library no longer knows whose it is.
"""

from __future__ import annotations

from functools import wraps
from typing import Any
from weakref import WeakKeyDictionary

from mcheck._integrations.langgraph.watcher import running_task
from mcheck._runtime.asyncio import Loop
from mcheck._runtime.execution import current
from mcheck._runtime.patching import Patches
from mcheck._spec.calls import Call


def _process_loop() -> Loop | None:
    """Unlike `running_loop`, it also answers on the thread of a synchronous node."""
    run = current.get()
    return run.process.loop if run and run.process else None


def name_callers(patches: Patches) -> None:
    """Put a `resumes` event, with the node's name, before each call that a node has made."""
    make, perform = Call.__init__, Call.perform
    waiting: WeakKeyDictionary[Loop, dict[Call, str]] = WeakKeyDictionary()

    def made(call: Call, *args: Any) -> None:
        make(call, *args)
        if (loop := _process_loop()) and (task := running_task(loop)):
            waiting.setdefault(loop, {})[call] = task

    def performed(call: Call) -> Any:
        if (loop := _process_loop()) and (task := waiting.get(loop, {}).pop(call, None)):
            loop.emit("resumes", task)
        return perform(call)

    patches.replace(Call, "__init__", wraps(make)(made))
    patches.replace(Call, "perform", wraps(perform)(performed))
