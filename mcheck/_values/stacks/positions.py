"""Where a paused process stands, as a term that is equal only for processes that will go on alike."""

from __future__ import annotations

import gc
import sys
import warnings
from collections.abc import Callable
from contextvars import Context, copy_context
from itertools import pairwise
from traceback import walk_tb
from types import CoroutineType, FrameType
from typing import Any, NamedTuple

from mcheck._runtime.execution import Run, current
from mcheck._runtime.process import Process
from mcheck._spec.calls import Call
from mcheck._spec.process import run_task
from mcheck._values.codec import Codec, Uncapturable
from mcheck._values.external.ownership import Machinery
from mcheck._values.freeze import Freezer
from mcheck._values.stacks.frames import RESUMABLE, Hidden, frame_of, suspended, waiting
from mcheck._values.terms import Term

_SAMPLE = {0: 0}
_DICT_VIEWS = {type(view) for view in (_SAMPLE.keys(), _SAMPLE.values(), _SAMPLE.items())}
_UNORDERED_ITERATORS = {type(iter(held)) for held in (_SAMPLE, _SAMPLE.values(), _SAMPLE.items(), {0})}
_UNSET = object()


class StackFreezer(Freezer):
    """Also freezes what only a running process has, and refers to the state's objects by their labels."""

    __slots__ = ("label", "outer", "running")

    def __init__(
        self, codec: Codec, outer: BaseException | None, label: Callable[[object], Term] | None = None
    ) -> None:
        super().__init__(codec, exact=True)
        self.outer = outer  # the exception that was being handled when the process began
        self.label = label
        self.running: list[FrameType] = []

    def _mutable(self, obj: object, build: Callable[[Any], Term]) -> Term:
        return (self.label and self.label(obj)) or super()._mutable(obj, build)

    def _other(self, obj: Any, kind: type) -> Term:
        if kind is range:
            return ("range", obj.start, obj.stop, obj.step)
        if kind is Call:
            return ("call", *self._all((obj.tool, obj.name, obj.arguments, obj.keywords)))
        if kind in RESUMABLE:
            return self._mutable(obj, self._resumable)
        if kind in _DICT_VIEWS or kind in _UNORDERED_ITERATORS:
            return self._mutable(obj, self._window)
        if issubclass(kind, BaseException):
            return None if obj is self.outer else self._mutable(obj, self._exception)
        if issubclass(kind, Run | Process | Machinery):
            raise Uncapturable("a part of mcheck")
        if kind.__module__ == "itertools":
            with warnings.catch_warnings(action="ignore"):  # that a later Python cannot copy these
                return super()._other(obj, kind)
        return super()._other(obj, kind)

    def _resumable(self, obj: Any) -> Term:
        frame = frame_of(obj)
        if frame is None:
            return ("exhausted", RESUMABLE[type(obj)])
        handled = [part for part in gc.get_referents(obj) if issubclass(type(part), BaseException)]
        if frame in self.running:
            if handled and type(obj) is not CoroutineType:
                raise Hidden  # it may be hiding the exception that its caller is handling
            return ("running", self.running.index(frame))
        if type(obj) is not CoroutineType and RESUMABLE[type(obj)] != "gi":
            raise Hidden
        return ("suspended", *self._all((suspended(frame), *handled)))

    def _window(self, obj: Any) -> Term:
        """A view or an iterator, which goes on looking at its dict or set."""
        behind = [part for part in gc.get_referents(obj) if issubclass(type(part), dict | set | frozenset)]
        rest = None if type(obj) in _DICT_VIEWS else ("reduced", *self._all(self._once(_rest, obj)))
        return ("window", type(obj).__name__, rest, *self._all(behind))

    def _exception(self, error: BaseException) -> Term:
        """A process still has its traceback, which a state leaves out."""
        raised_at = [(frame.f_code.co_qualname, line) for frame, line in walk_tb(error.__traceback__)]
        return ("exception", self._reduced(error), *self._all((raised_at, error.__context__)))


def _rest(iterator: Any) -> tuple[Any, ...]:
    """A recipe for what an iterator has yet to give."""
    try:
        return *iterator.__reduce__(), None, (), ()
    except RuntimeError:
        raise Hidden from None


class Stack(NamedTuple):
    """All that a paused process will go on with."""

    frames: list[FrameType]  # innermost first
    values: tuple[Any, ...]


def stack_of(process: Process, frame: FrameType, operands: object, start: Context) -> Stack | None:
    """The callers of `frame`, or None if some of what they hold is hidden. Call it on their own thread."""
    root, chain = frame_of(process.coroutine), [frame]
    while frame is not root:
        if frame.f_back is None:
            return None
        if frame.f_back.f_code is run_task.__code__:
            break
        chain.append(frame := frame.f_back)
    try:
        callers = [waiting(caller, callee) for callee, caller in pairwise(chain)]
    except Hidden:
        return None
    changed = [item for item in copy_context().items() if start.get(item[0], _UNSET) is not item[1]]
    variables = sorted(
        ((key.name, value) for key, value in changed if key is not current), key=lambda v: v[0]
    )
    handled = [part for part in gc.get_referents(process.coroutine) if issubclass(type(part), BaseException)]
    call = process.pending if type(process.pending) is Call else None
    return (
        Stack(chain, (call, operands, sys.exception(), *handled, *variables, *callers)) if callers else None
    )


def position_of(freezer: StackFreezer, stack: Stack | None) -> Term:
    """The term for a stack and all that it can reach, or None if some of that is hidden."""
    if stack is None:
        return None
    freezer.running = stack.frames
    try:
        return ("at", freezer.freeze(stack.values))
    except (Hidden, Uncapturable):
        return None
    finally:
        freezer.running = []
