"""What a step can call, and the record of the execution that it is part of."""

from __future__ import annotations

import copyreg
import sys
from collections.abc import Callable, Collection, Hashable, Iterable
from contextlib import suppress
from contextvars import ContextVar
from itertools import islice
from typing import TYPE_CHECKING, Any, Literal, NoReturn, TypeVar

from mcheck._model.errors import ModelError
from mcheck._model.places import user_line
from mcheck._model.stored import stored_as

if TYPE_CHECKING:
    from mcheck._model.calls import Call
    from mcheck._model.process import Process, Task
    from mcheck._model.rules import World

T = TypeVar("T")

MAX_BRANCHES = 100_000  # of one step in one state
MAX_CHOICES = 1_000  # calls of `choose` on one branch
_PATIENCE = 50  # times that an abort may be swallowed by a process before it is forced out


class Abort(BaseException):
    """Ends an execution. It is also noted on the run, so that a bare `except:` cannot undo it."""


class Disabled(Abort):
    """A `require` failed."""


class Refusal(Abort):
    """A model error on its way out of the user's code. `fact` goes on from the step's name."""

    def __init__(self, fact: str, line: tuple[str, int] | None = None) -> None:
        super().__init__(fact)
        self.fact = fact
        self.line = line


class Host:
    """An object whose attributes are the state: a protocol, an agent, a network, a tool."""

    __slots__ = ()
    _mc_fixed: tuple[str, ...] = ()  # slots that never change after __init__, and so are not state

    def _mc_view(self, name: str) -> Any:
        """An attribute, for one subscript, `in` or method call: the search then tracks single keys."""
        return getattr(self, name)

    def _mc_purge(self, name: str, doomed: Callable[[Any], bool]) -> None:
        """Remove some keys from a dict attribute, without depending on which are there."""
        held = getattr(self, name)
        for key in [key for key in held if doomed(key)]:
            del held[key]

    def _mc_reset(self, values: dict[str, Any], kept: Collection[str]) -> None:
        """Replace every attribute but the kept ones."""
        for name in fields(self):
            if name not in kept:
                object.__delattr__(self, name)
        for name, value in values.items():
            object.__setattr__(self, name, value)

    def _mc_shown(self, fields: dict[str, Any]) -> dict[str, Any]:
        """What a trace shows, given the attributes."""
        return fields


def slot_names(cls: type) -> list[str]:
    """The names in the `__slots__` of a class and its parents."""
    names: list[str] = copyreg._slotnames(cls)  # type: ignore[attr-defined]
    return names


def own_dict(obj: object) -> dict[str, Any]:
    try:
        return object.__getattribute__(obj, "__dict__")  # type: ignore[no-any-return]
    except AttributeError:
        return {}


def fields(obj: object) -> dict[str, Any]:
    """An object's attributes, in its dict or its slots, past any `__getattr__` of its own."""
    found = dict(own_dict(obj))
    for name in slot_names(type(obj)):
        if not (isinstance(obj, Host) and name in obj._mc_fixed):
            with suppress(AttributeError):
                found[name] = object.__getattribute__(obj, name)
    return found


class Run:
    """One execution of `__init__`, a step or a property, along one branch of its choices."""

    def __init__(self, mode: Literal["init", "step", "property"], script: Iterable[int] = ()) -> None:
        self.mode = mode
        self.script = list(script)  # the option that each `choose` takes; later ones take their first
        self.widths: list[int] = []  # how many options each had
        self.aborted: Abort | None = None
        self.hosts: list[Host] = []  # networks and tools made by __init__
        self.handling: Host | None = None  # the agent whose handler is running
        self.process: Process | None = None  # the one whose step this is
        self._aborts = 0

    def abort(self, reason: Abort) -> NoReturn:
        self.aborted = self.aborted or reason
        self._aborts += 1
        if self.process and isinstance(sys.exception(), GeneratorExit):
            raise GeneratorExit  # in a generator that is being discarded, Python would print anything else
        if self.process and self._aborts > _PATIENCE:
            from mcheck._model.unwinding import force_out

            force_out(self.aborted)
        raise self.aborted

    def pick(self, options: list[Any], label: str | None) -> int:
        """The position of the option that this branch takes."""
        turn = len(self.widths)
        if turn >= MAX_CHOICES:
            refuse(f"calls choose() more than {MAX_CHOICES:,} times in one step. Does the loop always end?")
        self.widths.append(len(options))
        if turn == len(self.script):
            self.script.append(0)
        return min(self.script[turn], len(options) - 1)

    def next_script(self) -> list[int] | None:
        """The choices of the next branch, or None after the last."""
        for turn in reversed(range(len(self.widths))):
            if self.script[turn] + 1 < self.widths[turn]:
                return [*self.script[:turn], self.script[turn] + 1]
        return None

    def listed(self, options: Iterable[T]) -> Iterable[T]:
        """Options whose order cannot matter, in one that is the same on every run."""
        return options

    def arrange(self, members: Iterable[T], mild: bool = False) -> list[T]:
        """The members of an unordered collection, in the order that this run gives them."""
        return list(members)

    def arrange_identities(self, identities: tuple[T, ...], mild: bool = False) -> Iterable[T]:
        return identities

    def note_tie(self) -> None:
        """Note that `min`, `max` or `sorted` met members that only their given order tells apart."""

    def compare_identity(self, one: object, other: object) -> None:
        """Note an `is` between two objects of one class."""

    def number(self, index: int, size: int) -> int:
        """The index under which an identity is printed."""
        return index

    def contents(self, value: object) -> Hashable:
        """A key that is equal for values with the same contents, or None if the value is mutable."""
        raise NotImplementedError

    def copy(self, value: T, kept: list[Any], verb: str = "holds") -> T:
        """A deep copy that still refers to hosts, and to everything in `kept`."""
        raise NotImplementedError

    def resume(self, world: World, task: Task) -> Process:
        """A process as it stands in this world, ready to take its next step."""
        from mcheck._model.threaded import resume

        return resume(self, world, task)

    def reach(self, line: tuple[str, int] | None) -> None:
        """Note the line at which a process's step begins."""

    def calling(self, call: Call, caller: object) -> Callable[[Any, BaseException | None, str], None] | None:
        """Note a tool call that a trace shows. The function is given its reply, its error and its fate."""
        return None

    def event(self, kind: str, source: object = "", target: object = "", *detail: object) -> None:
        """Note something that a trace shows."""


current: ContextVar[Run | None] = ContextVar("mcheck run", default=None)


def refuse(fact: str) -> NoReturn:
    """Raise a model error from inside the user's code, where `except Exception` cannot catch it."""
    run = current.get()
    if run is None:
        raise ModelError(f"This code {fact}")
    run.abort(Refusal(fact, user_line()))


def emit(kind: str, source: object = "", target: object = "", *detail: object) -> None:
    if run := current.get():
        run.event(kind, source, target, *detail)


def running(name: str) -> Run:
    run = current.get()
    if run is None:
        raise ModelError(f"{name}() works only while mcheck runs the protocol. Use mcheck.verify(...).")
    if run.aborted:
        run.abort(run.aborted)
    if run.mode == "property":
        refuse(f"calls {name}(), which belongs in a step. A property or a domain only looks at the state.")
    return run


@stored_as("mcheck._model.runtime:require")
def require(condition: object) -> None:
    """Disable the step, and void its writes, unless the condition is true."""
    run = current.get()
    if run is not None and run.mode == "property":
        running("require")
    if not condition:
        running("require").abort(Disabled())


@stored_as("mcheck._model.runtime:choose")
def choose(options: Iterable[T], label: str | None = None) -> T:
    """One of the options; mcheck explores every one. With no options the step is disabled."""
    run = running("choose")
    listed = list(islice(run.listed(options), MAX_BRANCHES + 1))
    if len(listed) > MAX_BRANCHES:
        refuse(f"gives choose() more than {MAX_BRANCHES:,} options. Choose among a few typical values.")
    if not listed:
        run.abort(Disabled())
    return listed[(run.process or run).pick(listed, label)]


@stored_as("mcheck._model.runtime:select")
def select(members: Iterable[T], keep: Callable[[T], object]) -> list[T]:
    """The members for which `keep` is true, in no stated order. The step depends on those alone.

    `keep` must be pure: it may be shown members that the set has in other states.
    """
    run = current.get()
    return [member for member in (run.arrange(members) if run else members) if keep(member)]
