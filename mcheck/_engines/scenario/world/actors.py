"""Who can take a step, what they wait for, and the offers among which a scheduler picks."""

from __future__ import annotations

import _thread
from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from mcheck._engines.scenario.steps import Footprint, Line, Location
from mcheck._native import unintercepted


def number_for(*parts: int) -> int:
    """An actor's number: positive, and the same in every execution and every process."""
    return hash(parts) % 2**61 + 16


class Actor:
    """A sequence of steps: a thread, or all the callbacks that stem from one event on a loop."""

    __slots__ = ("after", "made", "number", "steps")

    def __init__(self, number: int, after: list[int]) -> None:
        self.number = number
        self.after = after  # the steps of others that its next step has to follow
        self.made = self.steps = 0

    def child(self, step: int) -> Actor:
        """A new actor, which this one creates in that step."""
        self.made += 1
        return Actor(number_for(self.number, self.made), [step])


@dataclass(eq=False)
class Life:
    """One run of a process, from its first line until it returns or is killed."""

    name: str
    epoch: int  # objects of this epoch or a later one are lost with it
    crashes: int  # how many more times the process may be killed
    is_program: bool  # a process of the operating system, as `crashes=` declares, and no mere thread
    is_restart: bool = False
    dead: bool = False
    has_exited: bool = False
    on_kill: list[Callable[[], str | None]] = field(default_factory=list)  # each says what was lost
    on_exit: list[Callable[[], str | None]] = field(default_factory=list)  # each says which lock it frees


@dataclass(eq=False)
class PendingCall:
    """A tool call that has been made and not answered, which is when time can pass."""

    caller: int  # the number of its thread or task
    line: Line | None
    outlasted: Counter[Hashable] = field(default_factory=Counter)  # the timers that have fired meanwhile
    held: bool = False  # it is outlasting a timer that repeats
    dawdled: bool = False


class Timer(NamedTuple):
    number: int
    place: Hashable  # equal for the rounds of a timer that repeats
    text: str
    fire: Callable[[], None]
    life: Life | None
    is_sweeper: bool  # it is that of a daemon thread from `__init__`


class Offer(NamedTuple):
    """A step that could be taken next."""

    actor: Actor
    strand: Strand | None  # the thread that would take it
    act: Any = None  # what that thread is to do, or without a thread, a function that does it
    cost: int = 0  # in pre-emptions, even if no thread has to be left for it
    call: PendingCall | None = None  # that it would answer
    arrives: bool = False  # it is an event that comes to a loop from outside
    joins: bool = False  # it is a timer that has just come due, and so interrupts nothing
    guard: Location | None = None

    def place(self) -> Hashable:
        """The same for each round of a loop. It has to have a thread."""
        assert self.strand
        wait = self.strand.wait
        where = wait.place_of(self) if wait.place_of else (self.strand.line, wait.operation)
        return self.strand.own.number, where


@dataclass(eq=False, slots=True)
class Wait:
    """What a thread is about to do, and what that has to wait for."""

    operation: str
    ready: Callable[[], bool] | None = None
    guard: Location | None = None  # the location whose state `ready` tests
    seconds: float | None = None  # after which it gives up
    watching: Footprint | None = None  # or else it waits for another actor to change one of these
    call: PendingCall | None = None
    offers: Callable[[], list[Offer]] | None = None  # or else a loop says what it can do
    place_of: Callable[[Offer], Hashable] | None = None  # and where in the code each of those would be
    reason: Callable[[], str] | None = None  # what it waits for, as a phrase
    has_effect: bool = True  # it may change something that would outlive a kill
    is_held: Callable[[], bool] = bool  # whether it is for a lock that another thread of the scenario holds
    ends_at_signal: bool = False
    inside: str = ""  # the function without hooks in whose midst it was pre-empted
    over: bool = False  # its time ran out, or what it watches has changed


class Baton:
    """A lock that is not part of the virtual world. It starts out held."""

    def __init__(self) -> None:
        lock = _thread.allocate_lock()
        self.take, self.give = unintercepted(lock.acquire), unintercepted(lock.release)
        self.take()


class Strand:
    """A thread of the scenario. It is a real thread, which runs only while it holds the baton."""

    def __init__(self, actor: Actor, name: str, life: Life | None, *, daemon: bool = False) -> None:
        self.own = self.actor = actor  # a loop's thread acts for the callback that it is running
        self.name, self.life, self.daemon = name, life, daemon
        self.is_process = self.has_ended = False
        self.baton = Baton()
        self.ident = self.native_id = 0
        self.interruptions: list[Callable[[], object]] = []  # the handlers of signals that it has yet to run
        self.unordered: object = None  # a set that it is about to walk for a result that no order changes
        self.wait = Wait("start", has_effect=False)
        self.offer: Offer | None = None  # that it was last woken for
        self.line: Line | None = None
        self.lane: Any = self  # the task that it is running, or itself
        self.caller: Any = None  # its `Process`, through which it calls tools
        self.atomic = 0  # how many tool calls it is inside
        self.owes: set[int] | None = None  # the actors that it has to give way to
        self.gives_way = False  # it is to begin doing so
        self.streak = 0  # steps that it has taken in a row
        self.layers: list[Any] = []  # the calls without hooks on its stack: see `memory/unwatched.py`
        self.thread_locals: dict[int, Callable[[], Any]] = {}  # a weak reference to each that it has used
        self.in_library = False
        self.passing: set[int] = set()  # the ids of the frames that a task's step only passes through
        self.reports_points = False  # its trace function is set
        self.on_pause: Callable[[], None] | None = None
        self.start_late: Callable[[], object] | None = None  # makes its real thread, when it is first picked
        self.loops: list[Any] = []  # that it has run
        self.borrowed = 0  # how many locks of a library it holds that would outlive it

    def offers(self) -> list[Offer]:
        """The steps that it could take now."""
        wait = self.wait
        if self.interruptions:
            return [Offer(self.actor, self)]
        if wait.offers:
            return wait.offers()
        if wait.ready() if wait.ready else wait.watching is None:
            guard = None if wait.over else wait.guard  # once its time is up, it can go without
            return [Offer(self.actor, self, call=wait.call, guard=guard)]
        return [Offer(self.actor, self)] if wait.over else []
