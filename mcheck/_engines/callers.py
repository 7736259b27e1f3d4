"""Who has asked for a check from Python, with which inputs, and what their earlier checks answered.

The scenario engine runs that caller again in a fork, to learn whether the inputs follow the hash seed. There
no check is made. Each gets the answer that it really had, so that the caller goes the same way.
"""

from __future__ import annotations

import functools
import inspect
import sys
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextvars import ContextVar
from types import FrameType
from typing import Any, NamedTuple, ParamSpec, TypeAlias, TypeVar

from mcheck._runtime.errors import ModelError
from mcheck._runtime.origins import author, is_users_module, package_of
from mcheck._runtime.references import cell_contents
from mcheck._runtime.variables import variables_of
from mcheck._spec.scenario import class_behind

P = ParamSpec("P")
R = TypeVar("R")
Site: TypeAlias = tuple[tuple[str, int], ...]  # the name and the line of each of the user's frames


class Call(NamedTuple):
    """One call of `verify`, `check` or the like."""

    frames: list[FrameType]  # the user's, innermost first, as far as a module's code or a test runner
    site: Site
    subject: Any
    params: Any

    def inputs(self) -> dict[str, Any]:
        """The parameters, and what the class has from the function that it was defined in, by name."""
        found = dict(self.params) if isinstance(self.params, Mapping) else {}
        for base in reversed(getattr(class_behind(self.subject), "__mro__", ())):
            if is_users_module(base.__module__):
                found |= _held_by(base)
        return found

    def test_case(self) -> Any:
        """The `unittest.TestCase` whose test makes this call, if one does."""
        if self.frames and (runner := self.frames[-1].f_back) and package_of(runner) == "unittest":
            return variables_of(self.frames[-1]).get("self")
        return None


class Answers:
    """What the calls of one run of a function or a module have returned or raised, in order."""

    run: Hashable = None
    by_site: dict[Site, list[Any]] = defaultdict(list)


current: ContextVar[Call | None] = ContextVar("current", default=None)
stand_ins: list[Callable[[Call], Any]] = []  # in the fork, one of these answers in place of the engines


def _held_by(cls: type) -> Iterator[tuple[str, Any]]:
    members = {"": cls._mc_function} if hasattr(cls, "_mc_function") else vars(cls)
    for name, member in members.items():
        if inspect.isfunction(member):
            cells = zip(member.__code__.co_freevars, member.__closure__ or (), strict=True)
            yield from (
                (key, each) for key, cell in cells if key != "__class__" for each in cell_contents(cell)
            )
            if "<locals>" in cls.__qualname__ and (member.__defaults__ or member.__kwdefaults__):
                yield f"a default of {member.__name__}", (member.__defaults__, member.__kwdefaults__)
        elif "<locals>" in cls.__qualname__ and not name.startswith(("__", "_mc_")):
            yield name, member


def _users_frames(frame: FrameType | None) -> list[FrameType]:
    frames: list[FrameType] = []
    while frame and not (frames and frames[-1].f_code.co_name == "<module>"):
        whose = author(frame.f_code, frame.f_globals)
        if whose == "installed" or package_of(frame) == "unittest" or (whose == "mcheck" and frames):
            break
        if whose == "user":
            frames.append(frame)
        frame = frame.f_back
    return frames


def _keep(call: Call, answer: Any) -> None:
    """A frame is known by its address, so that its variables are not kept alive."""
    if call.frames:
        outermost = call.frames[-1]
        if (run := (id(outermost), outermost.f_code)) != Answers.run:
            Answers.run, Answers.by_site = run, defaultdict(list)
        Answers.by_site[call.site].append(answer)


def recorded(function: Callable[P, R]) -> Callable[P, R]:
    """For the functions through which Python code asks for a check."""
    signature = inspect.signature(function)

    @functools.wraps(function)
    def recording(*arguments: P.args, **keywords: P.kwargs) -> R:
        __tracebackhide__ = True
        if current.get() and not stand_ins:  # as when `check` calls `verify`
            return function(*arguments, **keywords)
        given = dict(zip(signature.parameters, arguments, strict=False)) | keywords
        frames = _users_frames(sys._getframe(1))
        site = tuple((frame.f_code.co_name, frame.f_lineno) for frame in frames)
        call = Call(frames, site, given.get("protocol", given.get("against")), given.get("params"))
        if stand_ins:
            return stand_ins[-1](call)  # type: ignore[no-any-return]
        token = current.set(call)
        try:
            answer = function(*arguments, **keywords)
        except (AssertionError, ModelError) as error:
            _keep(call, type(error).__new__(type(error), *error.args))  # which has no traceback
            raise
        finally:
            current.reset(token)
        _keep(call, answer)
        return answer

    return recording
