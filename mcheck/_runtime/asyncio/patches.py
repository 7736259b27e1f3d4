"""Names in asyncio that are replaced while a process runs. On any other loop they behave as before.

asyncio keeps tasks in sets, and so starts (`as_completed`), cancels (`TaskGroup`) and hands back (`wait`)
tasks in the order of their addresses. Here that order is a choice.
"""

from __future__ import annotations

import asyncio
import gc
import re
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

from mcheck._runtime.asyncio.base import BaseLoop, Collector, Task
from mcheck._runtime.execution import choose
from mcheck._runtime.origins import is_forwarding, is_library, origin
from mcheck._runtime.patching import Patches

# The functions of asyncio whose behaviour shows the order of a set.
_ORDERING = ("as_completed", "_AsCompletedIterator.__init__", "TaskGroup._abort")
_NEVER_AWAITED = ("ignore", re.compile("coroutine .* was never awaited"), RuntimeWarning, None, 0)
EVERY_ORDER = 4  # the most tasks in a set whose every order is tried


def shuffled(members: list[Any], assume: Callable[[str], None], what: str = "tasks") -> list[Any]:
    """The members of a set, in an order that their addresses could give them."""
    if len(members) < 2:
        return members
    if len(members) > EVERY_ORDER:
        assume(f"sets of over {EVERY_ORDER} {what} were tried in two orders only")
        return members[:: 1 if choose(["oldest", "newest"], f"first in a set of {what}") == "oldest" else -1]
    left, order = dict(enumerate(members, 1)), []
    while len(left) > 1:
        order.append(left.pop(choose(list(left), f"next in a set of {what}, by age")))
    return [*order, *left.values()]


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
    return is_forwarding(frame)


def _is_ours() -> bool:
    loop = asyncio._get_running_loop()
    return isinstance(loop, BaseLoop) or hasattr(loop, "shuffle")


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


@contextmanager
def _tidy_replays() -> Iterator[None]:
    """Notice the garbage collector, and keep quiet about the coroutines that an abandoned replay drops."""
    filters: Any = warnings.filters
    filters.insert(0, _NEVER_AWAITED)
    gc.callbacks.append(Collector.note)
    try:
        yield
    finally:
        gc.callbacks.remove(Collector.note)
        if _NEVER_AWAITED in filters:
            filters.remove(_NEVER_AWAITED)


patches = Patches()
patches.replace(asyncio.tasks, "set", _set)
patches.replace(asyncio.taskgroups, "set", _set)
patches.replace(asyncio, "set_event_loop", _set_event_loop)
if sys.version_info >= (3, 12):
    patches.replace(asyncio, "eager_task_factory", _eager_task_factory)
patches.add(_tidy_replays)
