"""Names in asyncio that are replaced while a process runs. On any other loop they behave as before.

asyncio keeps tasks in sets, and so starts (`as_completed`), cancels (`TaskGroup`) and hands back (`wait`)
tasks in the order of their addresses. Here that order is a choice.
"""

from __future__ import annotations

import _thread
import asyncio
import gc
import re
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType
from typing import Any

from mcheck._model.loop.base import BaseLoop, Collector, Task
from mcheck._model.loop.waits import is_library
from mcheck._model.places import origin
from mcheck._model.runtime import current

# The functions of asyncio whose behaviour shows the order of a set.
_ORDERING = ("as_completed", "_AsCompletedIterator.__init__", "TaskGroup._abort")
_NEVER_AWAITED = ("ignore", re.compile("coroutine .* was never awaited"), RuntimeWarning, None, 0)


class TaskSet(set[Any]):
    """A set whose order is chosen when code that could tell first looks at it."""

    def __init__(self, members: Iterable[Any] = ()) -> None:
        self._order = dict.fromkeys(members)
        self._chosen = False
        super().__init__(self._order)

    def add(self, member: Any) -> None:
        self._order[member] = None
        self._chosen = False
        super().add(member)

    def _listed(self, caller: FrameType) -> list[Any]:
        members = [member for member in self._order if member in self]
        members += [member for member in super().__iter__() if member not in self._order]
        loop: Any = asyncio._get_running_loop()
        while caller.f_back and _acts_for_its_caller(caller):
            caller = caller.f_back
        name = caller.f_code.co_qualname
        if self._chosen or not hasattr(loop, "shuffle") or (is_library(caller) and name not in _ORDERING):
            return members
        if name == "TaskGroup._abort":
            return loop.shuffle([task for task in members if not task.done()])  # type: ignore[no-any-return]
        self._order, self._chosen = dict.fromkeys(loop.shuffle(members)), True
        return list(self._order)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._listed(sys._getframe(1)))

    def pop(self) -> Any:
        if not self:
            raise KeyError("pop from an empty set")
        member = self._listed(sys._getframe(1))[0]
        self.remove(member)
        return member


def _acts_for_its_caller(frame: FrameType) -> bool:
    """As `Counter(done)` does, or the stand-in that rewritten code calls for `list(done)`."""
    module = str(frame.f_globals.get("__name__"))
    if origin(frame.f_code.co_filename) == "standard":
        return not module.startswith("asyncio")
    return module.startswith("mcheck._compile.")


def _is_ours() -> bool:
    return isinstance(asyncio._get_running_loop(), BaseLoop)


def _set(members: Iterable[Any] = ()) -> set[Any]:
    if not _is_ours():
        return set(members)
    return TaskSet(members._listed(sys._getframe(1)) if isinstance(members, TaskSet) else members)


def _set_event_loop(loop: asyncio.AbstractEventLoop | None) -> None:
    if not isinstance(loop, BaseLoop):  # or it would stay the thread's loop after its process
        asyncio.events.set_event_loop(loop)


def _eager_task_factory(loop: Any, coroutine: Any, **options: Any) -> Any:
    if isinstance(loop, BaseLoop):
        return Task(coroutine, loop=loop, **options | {"eager_start": True})
    return vars(asyncio.tasks)["eager_task_factory"](loop, coroutine, **options)


class _Runner(ExitStack):
    """What `asyncio.run` uses in a synchronous process."""

    def run(self, coroutine: Any) -> Any:
        from mcheck._model.loop import at_once, drive

        process = current.get().process  # type: ignore[union-attr]
        assert process
        return at_once(coroutine) if process.atomic else drive(coroutine, process)


def _runner(**options: Any) -> Any:
    run = current.get()
    return _Runner() if run and run.process and not run.process.loop else asyncio.Runner(**options)


_PATCHES: list[tuple[dict[str, Any], str, Any]] = [
    (vars(asyncio.tasks), "set", _set),
    (vars(asyncio.taskgroups), "set", _set),
    (vars(asyncio), "set_event_loop", _set_event_loop),
    (vars(asyncio.runners), "Runner", _runner),
]
if sys.version_info >= (3, 12):
    _PATCHES.append((vars(asyncio), "eager_task_factory", _eager_task_factory))


class _InUse:
    """Processes on real objects are threads that start and end in any order, so uses are counted."""

    lock = _thread.allocate_lock()
    count = 0
    undo = ExitStack()


def _install(undo: ExitStack) -> None:
    for module, name, patch in _PATCHES:
        if name in module:
            undo.callback(module.__setitem__, name, module[name])
        else:
            undo.callback(module.pop, name)
        module[name] = patch
    gc.callbacks.append(Collector.note)
    undo.callback(gc.callbacks.remove, Collector.note)
    # A replay that is abandoned drops the coroutines that it was about to await.
    filters: Any = warnings.filters
    filters.insert(0, _NEVER_AWAITED)
    undo.callback(lambda: _NEVER_AWAITED in filters and filters.remove(_NEVER_AWAITED))


@contextmanager
def patched() -> Iterator[None]:
    with _InUse.lock:
        if not _InUse.count:
            _install(_InUse.undo)
        _InUse.count += 1
    try:
        yield
    finally:
        with _InUse.lock:
            _InUse.count -= 1
            if not _InUse.count:
                _InUse.undo.close()
