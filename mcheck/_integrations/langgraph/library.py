"""The places where LangGraph reaches for chance, the clock or a thread, put under mcheck's control.

Each stand-in does what the library would have done unless mcheck is running a protocol.
"""

from __future__ import annotations

import concurrent.futures
import random
import time
from collections.abc import Callable
from functools import wraps
from typing import Any

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.pregel import Pregel, _executor, _retry
from langgraph.store.base import PutOp
from langgraph.store.memory import InMemoryStore

from mcheck._integrations.langgraph.callers import name_callers
from mcheck._integrations.langgraph.watcher import running_node
from mcheck._runtime.asyncio.driver import running_loop
from mcheck._runtime.execution import current, refuse
from mcheck._runtime.integrations import Integration, register
from mcheck._runtime.patching import Patches
from mcheck._spec.capture import capture

_thread_pool = _executor.get_executor_for_config  # type: ignore[attr-defined]


class _Jitter:
    """`random`, for retries: every length of the random extra wait is explored."""

    def __getattr__(self, name: str) -> Any:
        return getattr(random, name)

    def uniform(self, least: float, most: float) -> float:
        if current.get() is None:
            return random.uniform(least, most)
        if loop := running_loop():
            loop.add_jitter(most - least)
        return least


class _Time:
    """`time`, for retries and for the timeouts of nodes."""

    def __getattr__(self, name: str) -> Any:
        if current.get() is None or name not in ("time", "monotonic", "sleep"):
            return getattr(time, name)
        loop = running_loop()
        return loop.time if loop and name != "sleep" else lambda *_: 0.0


class _Inline(concurrent.futures.Executor):
    """For the synchronous `invoke`: saves checkpoints on the spot, and refuses to run nodes in parallel."""

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> concurrent.futures.Future[Any]:
        if any(getattr(each, "__name__", "") in ("run_with_retry", "wait") for each in args[:2]):
            refuse(
                "runs a graph with the synchronous invoke() or stream(), which puts parallel work in threads "
                "whose order mcheck cannot control. Use `await GraphRun.run(graph, ...)`, which explores "
                "synchronous nodes too, and inside a node `await subgraph.ainvoke(...)`."
            )
        future: concurrent.futures.Future[Any] = concurrent.futures.Future()
        try:
            future.set_result(fn(*args, **kwargs))
        except Exception as error:
            future.set_exception(error)
        return future


def _keep_out_of_state(graph: object) -> Any:
    refuse(
        "keeps a compiled graph in the state. Compile it at the top of the file, or build it inside the "
        "@process, and hand it to GraphRun.run there."
    )


def _watch_memory(patches: Patches) -> None:
    """The audit does not look inside the library's objects, so refuse writes that would outlive a replay."""
    saver: Any = InMemorySaver
    store: Any = InMemoryStore
    make, put = saver.__init__, saver.put

    def made(self: Any, *args: Any, **kwargs: Any) -> None:
        make(self, *args, **kwargs)
        self._mc_in_step = _in_step()

    def saved(self: Any, *args: Any, **kwargs: Any) -> Any:
        if _in_step() and not getattr(self, "_mc_in_step", False):
            refuse(
                "saves to a checkpointer that was made outside the process, so one explored run would "
                "resume another. Run the graph with GraphRun.run, which gives it a fresh one."
            )
        return put(self, *args, **kwargs)

    def read_only(batch: Any) -> Any:
        def checked(self: Any, ops: Any) -> Any:
            ops = list(ops)
            if _in_step() and any(isinstance(op, PutOp) for op in ops):
                refuse("writes to an InMemoryStore, which mcheck cannot undo. Keep that data in a tool(...).")
            return batch(self, ops)

        return checked

    patches.replace(saver, "__init__", wraps(make)(made))
    patches.replace(saver, "put", wraps(put)(saved))
    patches.replace(store, "batch", read_only(store.batch))
    patches.replace(store, "abatch", read_only(store.abatch))


def _in_step() -> bool:
    run = current.get()
    return run is not None and run.mode == "step"


def _executor_for(config: Any) -> Any:
    return _thread_pool(config) if current.get() is None else _Inline()


def install() -> Integration:
    """The patches stay for good, since a step may be the first to import `mcheck.langgraph`."""
    patches = Patches()
    patches.replace(_retry, "random", _Jitter())
    patches.replace(_retry, "time", _Time())
    patches.replace(_executor, "get_executor_for_config", _executor_for)
    _watch_memory(patches)
    name_callers(patches)
    patches.keep()
    for cls in Pregel.__subclasses__():
        capture(cls, save=_keep_out_of_state, restore=_keep_out_of_state)
    return register(
        Integration(
            packages=("langgraph", "langchain_core", "langsmith", "uuid_utils"),
            running_part=running_node,
            machinery=(Pregel,),
            wrong_entry=(
                "runs a graph with its own ainvoke() or astream(). Use `await GraphRun.run(graph, ...)`."
            ),
        )
    )
