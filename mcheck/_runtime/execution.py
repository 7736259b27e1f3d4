"""One execution of the user's code, the choices that it makes, and the functions that it can call."""

from __future__ import annotations

import sys
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextvars import ContextVar
from itertools import islice
from types import AsyncGeneratorType, GeneratorType
from typing import TYPE_CHECKING, Any, Literal, NoReturn, TypeVar

from mcheck._runtime.errors import Abandoned, Abort, Disabled, ModelError, Refusal
from mcheck._runtime.hosts import Host
from mcheck._runtime.places import user_line
from mcheck._runtime.stored import stored_as
from mcheck._runtime.unwinding import force_out

if TYPE_CHECKING:
    from mcheck._runtime.process import Process, Request

T = TypeVar("T")

MAX_BRANCHES = 100_000  # of one step in one state
TOO_MANY_BRANCHES = (
    f"has more than {MAX_BRANCHES:,} branches in one state. Choose among a few typical values."
)
SKIPPED_A_CHOICE = (
    "called choose() or a tool when it first ran, and did not when it ran again in the same state. Is that "
    "call inside something cached? Remove the cache, or keep it in the state."
)
UNRUN = "gives a generator, which nothing would run. Write it with no yield."
MAX_CHOICES = 1_000  # calls of `choose` on one branch
_PATIENCE = 50  # times that an abort may be swallowed before the code is forced out


class Run:
    """One execution of `__init__`, a step or a property, along one branch of its choices."""

    makes_tools_anywhere = False  # and not only in `__init__`
    keeps_coroutines = False  # whether one that a tool's method has given can outlast the step

    def __init__(self, mode: Literal["init", "step", "property"], script: Iterable[int] = ()) -> None:
        self.mode = mode
        self.script = list(script)  # the option that each `choose` takes; later ones take their first
        self.widths: list[int] = []  # how many options each had
        self.aborted: Abort | None = None
        self.hosts: list[Host] = []  # networks and tools made by __init__
        self.handling: Host | None = None  # the agent whose handler is running
        self.process: Process | None = None  # the one whose step this is
        self.is_optional = False  # whether it has met a fault, which never has to happen
        self._aborts = 0

    def abort(self, reason: Abort) -> NoReturn:
        self.aborted = self.aborted or reason
        self._aborts += 1
        if self.process and isinstance(sys.exception(), GeneratorExit):
            raise GeneratorExit  # in a generator that is being discarded, Python would print anything else
        if self._aborts > _PATIENCE:
            force_out(sys._getframe())
        raise self.aborted

    def let_go(self, error: BaseException | None) -> None:
        """Drop the locals that a traceback keeps, or a generator's `finally` would run in some later step."""
        from traceback import clear_frames

        aborted = self.aborted
        self.aborted = aborted or Abandoned()
        for raised in (error, aborted):
            if raised is not None:
                clear_frames(raised.__traceback__)
        self.aborted = aborted

    def pick(self, options: Sequence[Any], label: str | None) -> int:
        """The position of the option that this branch takes."""
        turn = len(self.widths)
        if turn >= MAX_CHOICES:
            refuse(f"calls choose() more than {MAX_CHOICES:,} times in one step. Does the loop always end?")
        self.widths.append(len(options))
        if turn == len(self.script):
            self.script.append(0)
        return min(self.script[turn], len(options) - 1)

    @property
    def skipped_a_choice(self) -> bool:
        """Whether it ended without coming to a choice that an earlier run of the same code made."""
        return len(self.widths) < len(self.script)

    def next_script(self) -> list[int] | None:
        """The choices of the next branch, or None after the last."""
        for turn in reversed(range(len(self.widths))):
            if self.script[turn] + 1 < self.widths[turn]:
                return [*self.script[:turn], self.script[turn] + 1]
        return None

    def listed(self, options: Iterable[T]) -> Iterable[T]:
        """Options whose order cannot matter, in one that is the same on every run."""
        return options

    def arrange(self, members: Iterable[T], order_insensitive: bool = False) -> list[T]:
        """The members of an unordered collection, in the order that this run gives them."""
        return list(members)

    def arrange_identities(self, identities: tuple[T, ...], order_insensitive: bool = False) -> Iterable[T]:
        return identities

    def note_use(self, held: object, name: str, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        """Note that a tool's object is used without a call, as it is by a property."""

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

    def likeness(self, value: object) -> Hashable:
        """A key that changes when a value does, or one of the hosts that it refers to."""
        raise NotImplementedError

    def copy(self, value: T, kept: list[Any], verb: str = "holds") -> T:
        """A deep copy that still refers to hosts, and to everything in `kept`."""
        raise NotImplementedError

    def reach(self, line: tuple[str, int] | None) -> None:
        """Note the line at which a process's step begins."""

    def calling(
        self, call: Request, caller: object
    ) -> Callable[[Any, BaseException | None, str], None] | None:
        """Record a tool call. Gives a callback for its reply, its error and whether it arrived, or None."""
        return None

    def note_blocked(self) -> None:
        """Note that the call which has just been made did nothing, and is left for a later step."""

    def event(self, kind: str, source: object = "", target: object = "", *detail: object) -> None:
        """Note something that a trace shows."""


R = TypeVar("R", bound=Run)


def branches(make_run: Callable[[list[int]], R], script: Iterable[int] = ()) -> Iterator[R]:
    """A run for each branch of some code's choices, depth first. Execute each before asking for the next."""
    following: list[int] | None = list(script)
    while following is not None:
        run = make_run(following)
        yield run
        following = run.next_script()


current: ContextVar[Run | None] = ContextVar("mcheck run", default=None)


def enter(run: Run | None) -> Run | None:
    """Make a run the current one, and give the one that was.

    Go back by calling this again, and never by `ContextVar.reset`. If the garbage collector runs inside
    that, and a finalizer reads the variable, CPython is left with a cached pointer to the old run.
    """
    outer = current.get()
    current.set(run)
    return outer


def refuse(fact: str) -> NoReturn:
    """Raise a model error from inside the user's code, where `except Exception` cannot catch it."""
    run = current.get()
    if run is None:
        raise ModelError(f"This code {fact}")
    run.abort(Refusal(fact, user_line()))


def is_unrun(result: object) -> bool:
    """Whether a step has only made a generator, as one does that has a `yield` under a decorator."""
    return type(result) in (GeneratorType, AsyncGeneratorType)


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
    """The members for which `keep` is true, in no stated order. `keep` must be pure."""
    run = current.get()
    return [member for member in (run.arrange(members) if run else members) if keep(member)]
