"""Who has asked for a check from Python, with which inputs, and what their earlier checks answered.

The scenario engine may run that caller again in a fork, to learn whether the inputs follow the hash seed.
There no check is made. Each gets the answer that it really had, so that the caller goes the same way.
"""

from __future__ import annotations

import functools
import inspect
import sys
import threading
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextvars import ContextVar
from types import FrameType
from typing import Any, NamedTuple, ParamSpec, TypeVar

from mcheck._results.result import Replay, Result
from mcheck._runtime.errors import ModelError
from mcheck._runtime.origins import author, is_users_module
from mcheck._runtime.references import cell_contents
from mcheck._runtime.walks import Record, Stack, listen_again, stack_of, users_frames
from mcheck._spec.scenario import class_behind

P = ParamSpec("P")
R = TypeVar("R")
_MOST_ANSWERS = 64  # that are kept for one place


class Call(NamedTuple):
    """One call of `verify`, `check` or the like."""

    frames: list[FrameType]  # the user's, innermost first, as far as a module's code or a test runner
    site: Stack
    subject: Any
    params: Any
    earlier: dict[Stack, list[Any]]  # what the outermost frame's calls have given. None where it is not kept

    def inputs(self) -> dict[str, Any]:
        """The parameters, and what the class has from the function that it was defined in, by name."""
        found = dict(self.params) if isinstance(self.params, Mapping) else {}
        for base in reversed(getattr(class_behind(self.subject), "__mro__", ())):
            if is_users_module(base.__module__):
                found |= _held_by(base)
        return found


class _Answers(threading.local):
    """Those of one run of a function or a module.

    Its frame is known by its address, so that its variables are not kept alive. If another run is taken for
    the same, a repetition expects too many calls, and does not come to the real one.
    """

    run: Hashable = None
    by_site: dict[Stack, list[Any]] = {}

    def of(self, frames: list[FrameType]) -> dict[Stack, list[Any]]:
        if not frames:
            return {}
        if (run := (Record.test, id(frames[-1]), frames[-1].f_code)) != self.run:
            self.run, self.by_site = run, {}
        return self.by_site


_answers = _Answers()
current: ContextVar[Call | None] = ContextVar("current", default=None)
stand_ins: list[Callable[[Call], Any]] = []  # in the fork, one of these answers in place of the engines


def _held_by(cls: type) -> Iterator[tuple[str, Any]]:
    is_local = getattr(sys.modules[cls.__module__], cls.__qualname__, None) is not cls
    members = dict(vars(cls))
    if hasattr(cls, "_mc_function"):
        yield from getattr(cls, "_mc_rest", {}).items()
        is_local, members = "<locals>" in cls.__qualname__, {"": cls._mc_function}
    for name, member in members.items():
        if inspect.isfunction(member):
            cells = zip(member.__code__.co_freevars, member.__closure__ or (), strict=True)
            yield from (
                (key, each) for key, cell in cells if key != "__class__" for each in cell_contents(cell)
            )
            if is_local and (member.__defaults__ or member.__kwdefaults__):
                yield f"a default of {member.__name__}", (member.__defaults__, member.__kwdefaults__)
        elif is_local and not name.startswith(("__", "_mc_")):
            yield name, member


def _callers(frame: FrameType) -> list[FrameType]:
    """None if a library asks for the check, as pytest does for a test that is a scenario."""
    while frame.f_back and author(frame.f_code, frame.f_globals) == "mcheck":
        frame = frame.f_back
    return users_frames(frame) if author(frame.f_code, frame.f_globals) == "user" else []


def recorded(function: Callable[P, R]) -> Callable[P, R]:
    """For the functions through which Python code asks for a check."""
    signature = inspect.signature(function)

    @functools.wraps(function)
    def recording(*arguments: P.args, **keywords: P.kwargs) -> R:
        __tracebackhide__ = True
        if current.get() and not stand_ins:  # as when `check` calls `verify`
            return function(*arguments, **keywords)
        given = dict(zip(signature.parameters, arguments, strict=False)) | keywords
        frames = _callers(sys._getframe(1))
        subject = given.get("protocol", given.get("against"))
        call = Call(frames, stack_of(frames), subject, given.get("params"), _answers.of(frames))
        if stand_ins:
            return stand_ins[-1](call)  # type: ignore[no-any-return]
        token = current.set(call)
        kept: object = None
        try:
            answer = function(*arguments, **keywords)
            kept = answer if isinstance(answer, Result | Replay) else None
        except (AssertionError, ModelError) as error:
            kept = type(error).__new__(type(error), *error.args)  # which has no traceback
            raise
        finally:
            current.reset(token)
            answers = call.earlier.setdefault(call.site, [])
            answers.append(kept if len(answers) < _MOST_ANSWERS else None)
            listen_again()
        return answer

    return recording
