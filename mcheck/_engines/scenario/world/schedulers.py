"""The schedulers: each says which offer is taken at every step, and which option at every choice."""

from __future__ import annotations

import linecache
import random
import sys
from collections import Counter, deque
from collections.abc import Hashable
from dataclasses import replace

from mcheck._engines.scenario.rewriting.watching import watcher
from mcheck._engines.scenario.steps import CLOCK_ACTORS, Costs, Job, Line
from mcheck._engines.scenario.world.actors import Offer, Strand, Wait
from mcheck._results.result import Turn
from mcheck._runtime.places import step_frames

_ANY = "anything"  # in place of an operation


class Scheduler:
    """Takes the first of everything, which never costs a pre-emption. This is the whole interface."""

    points = 0  # at which it could have pre-empted a thread, if it counts them
    chances = 0  # and at which it could have killed a process or moved the clock
    has_plan_left = False  # whether the steps that it was given go on past the one that it last picked

    def pick(self, offers: list[Offer], costs: Costs) -> int:
        """The position of the offer that takes the next step."""
        return 0

    def go_on(self, offers: list[Offer], costs: Costs) -> int:
        """The same where the thread that took the last step could take another."""
        return self.pick(offers, costs)

    def choose(self, width: int) -> int:
        """The option that a choice within that step takes."""
        return 0

    def order(self, width: int) -> int:
        """The same for a choice that stands for the hash seed."""
        return self.choose(width)

    def interrupts(self, wait: Wait, place: str) -> bool:
        """Whether to end the step here, where threads could switch but no race is known."""
        return False

    def passes_at(self, place: str) -> int:
        """How many more times `interrupts` is sure to be false here, and so need not be asked."""
        return sys.maxsize if type(self).interrupts is Scheduler.interrupts else 0

    def count_passes(self, place: str, count: int) -> None:
        """Hear how many times it was not asked."""

    def put_last(self, strand: Strand) -> None:
        """Hear that a thread's step was split, so that the others would have their chance."""


def _position(offers: list[Offer], actor: int) -> int | None:
    return next((at for at, offer in enumerate(offers) if offer.actor.number == actor), None)


def _planned_steps(plan: list[int]) -> deque[tuple[int, deque[int]]]:
    steps: deque[tuple[int, deque[int]]] = deque()
    for move in plan:
        if move > 0:
            steps.append((move, deque()))
        else:
            steps[-1][1].append(~move)
    return steps


class Planned(Scheduler):
    """Follows a plan to its end, or until it names an actor that cannot run. The search notices that."""

    def __init__(self, job: Job) -> None:
        self._steps, self._postponed = _planned_steps(job.plan), set(job.postponed)
        self._may_preempt = job.relaxed
        self._choices: deque[int] = deque()
        self._last: Strand | None = None

    @property
    def has_plan_left(self) -> bool:  # type: ignore[override]
        return bool(self._steps)

    def pick(self, offers: list[Offer], costs: Costs) -> int:
        actor, self._choices = self._steps.popleft() if self._steps else (0, deque())
        position = _position(offers, actor) if actor else self._default(offers, costs)
        if position is None:
            self._steps.clear()
        if offers[position or 0].strand is self._last:
            self._last = None
        return position or 0

    def _default(self, offers: list[Offer], costs: Costs) -> int:
        if offers[0].actor.number in self._postponed:
            for at, offer in enumerate(offers):
                is_plain = (
                    offer.strand and not offer.strand.start_late and (self._may_preempt or not costs[at][1])
                )
                if is_plain and offer.actor.number not in self._postponed:
                    return at
            self._postponed.remove(offers[0].actor.number)
        if self._last is None or offers[0].strand is not self._last:
            return 0
        others = (at for at, offer in enumerate(offers) if offer.strand not in (None, self._last))
        return next((at for at in others if not costs[at][1]), 0)

    def put_last(self, strand: Strand) -> None:
        self._last = strand

    def choose(self, width: int) -> int:
        return min(self._choices.popleft(), width - 1) if self._choices else 0


class Blockwise(Planned):
    """Follows a plan of blocks (`search/blocks.py`). Within one, who goes on at no cost is a choice."""

    def go_on(self, offers: list[Offer], costs: Costs) -> int:
        free = [at for at, (_, cost) in enumerate(costs) if not cost]
        return free[self.choose(len(free)) if len(free) > 1 else 0]


class Preferring(Planned):
    """Stays as near to a plan as it can: it takes the offer whose actor has the earliest step left."""

    def pick(self, offers: list[Offer], costs: Costs) -> int:
        self._choices = deque()
        for index, (actor, choices) in enumerate(self._steps):
            position = _position(offers, actor)
            if position is not None:
                if not offers[position].arrives:  # the plan has no step for an arrival
                    self._choices = choices
                    del self._steps[index]
                return position
        return 0


class Prioritised(Scheduler):
    """PCT (Burckhardt, Kothari, Musuvathi and Nagarakatte, ASPLOS 2010), which needs no footprints.

    Each thread and each event gets a random priority, and the highest runs. At a few points, whether or not
    anything races there, the running one drops below all others. Under a bound it is pre-empted only there,
    or the first threads to wake would use up the bound. A kill or a move of the clock is drawn afresh at each
    point.
    """

    def __init__(self, job: Job) -> None:
        self._random, self._changes = random.Random(job.seed), job.changes
        self._left = job.bound  # pre-emptions
        self._priorities: dict[int, float] = {}
        self._running = 0
        self._visits: Counter[Hashable] = Counter()
        self._chosen = self._random.randrange(job.chances + 1)  # how many chances it lets go by at first
        self._eagerness = self._random.choice((0.02, 0.1, 0.4))  # to take each later one

    def _counts(self, place: Hashable) -> bool:
        """Only rounds 1, 2, 4, 8 and so on of a loop count, or a long one would draw all the changes."""
        self._visits[place] += 1
        return self._visits[place].bit_count() == 1

    def interrupts(self, wait: Wait, place: str) -> bool:
        if not self._counts((self._running, place)):
            return False
        is_due = self.points + 1 in self._changes
        self.points += not is_due
        return is_due

    def passes_at(self, place: str) -> int:
        visits = self._visits[self._running, place]
        return (1 << visits.bit_length()) - visits - 1

    def count_passes(self, place: str, count: int) -> None:
        self._visits[self._running, place] += count

    def pick(self, offers: list[Offer], costs: Costs) -> int:
        if len(offers) == 1:
            return 0
        self.points += 1
        is_change = self.points in self._changes
        if is_change:
            self._priorities[self._running] = -self.points
        left = sys.maxsize if self._left is None else self._left
        affordable = {at: offer for at, offer in enumerate(offers) if costs[at][1] <= left}
        position = self._draw_optional(affordable)
        if position is None:
            may_preempt = self._left is None or is_change
            position = self._highest(
                {at: offer for at, offer in affordable.items() if may_preempt or not costs[at][1]}
            )
        if self._left is not None:
            self._left -= costs[position][1]
        return position

    def _draw_optional(self, offers: dict[int, Offer]) -> int | None:
        """Each line of the user's gets about the same chance, however long a library runs beneath it."""
        optional = [at for at, offer in offers.items() if offer.strand is None]
        if optional and len(optional) < len(offers):
            place = frozenset(offer.strand.line for offer in offers.values() if offer.strand)
            if not self._counts(place):
                return None
            self.chances += 1
            if self.chances <= self._chosen or (
                self.chances > self._chosen + 1 and self._random.random() > self._eagerness
            ):
                return None
        return self._random.choice(optional) if optional else None

    def _highest(self, offers: dict[int, Offer]) -> int:
        owners = {
            at: offer.actor.number if offer.arrives else offer.strand.own.number
            for at, offer in offers.items()
            if offer.strand
        }
        if not owners:
            return 0
        for owner in owners.values():
            self._priorities.setdefault(owner, self._random.random())
        best = max(owners, key=lambda at: self._priorities[owners[at]])
        self._running = owners[best]
        return best

    def choose(self, width: int) -> int:
        return self._random.randrange(width)


def _operation(wait: Wait, line: Line | None) -> str:
    return f"{wait.operation}: {linecache.getline(*line).strip() if line else ''}"


def operation_of(offer: Offer) -> str:
    """What an offer would do, in words that survive an edit elsewhere in the file."""
    strand = offer.strand
    if strand is None or offer.arrives:
        return "arrive"
    return "callback" if strand.wait.offers else _operation(strand.wait, strand.line)


def operation_here(wait: Wait) -> str:
    """The same for the running thread, if it were to switch now."""
    frames = step_frames(sys._getframe())
    frame = next((each for each in frames if watcher.role(each.f_code, each.f_globals) == "watched"), None)
    return _operation(wait, frame and (frame.f_code.co_filename, frame.f_lineno))


def _ends(turn: Turn, operation: str) -> bool:
    return turn.until in (operation, f"{_ANY}: {operation.partition(': ')[2]}")


def nearby(turns: list[Turn], at: int, times: int) -> list[Turn]:
    """The same schedule, but that one turn ends after a number of operations of any kind on its line."""
    line = (turns[at].until or "").partition(": ")[2]
    return [*turns[:at], replace(turns[at], until=f"{_ANY}: {line}", times=times), *turns[at + 1 :]]


class Following(Scheduler):
    """Follows a saved schedule, on the code that it came from or on a changed one."""

    def __init__(self, turns: list[Turn], orders: tuple[int, ...]) -> None:
        self._turns, self._orders = deque(turns), deque(orders)
        self._begun = False
        self._met = 0  # how often this turn has come to the operation that ends it
        self._choices: deque[int] = deque()
        self.steps = 0
        self.parting: tuple[int, int] | None = None  # the step at which an actor could not take its turn

    def pick(self, offers: list[Offer], costs: Costs) -> int:
        self.steps += 1
        while self._turns:
            turn = self._turns[0]
            position = _position(offers, int(turn.actor, 16))
            if position is not None:
                if not self._begun:
                    self._begun, self._met, self._choices = True, 0, deque(turn.choices)
                    return position
                self._met += _ends(turn, operation_of(offers[position]))
                if self._met < turn.times:
                    return position
            is_left_early = position is None and (not self._begun or turn.until is not None)
            if is_left_early and not (self._begun and int(turn.actor, 16) in CLOCK_ACTORS):
                self.parting = self.parting or (self.steps - 1, int(turn.actor, 16))
            self._turns.popleft()
            self._begun, self._choices = False, deque()
        return 0

    def interrupts(self, wait: Wait, place: str) -> bool:
        if not self._begun or not self._turns[0].until or not _ends(self._turns[0], operation_here(wait)):
            return False
        is_due = self._met + 1 >= self._turns[0].times
        self._met += not is_due
        return is_due

    def choose(self, width: int) -> int:
        return min(self._choices.popleft(), width - 1) if self._choices else 0

    def order(self, width: int) -> int:
        return min(self._orders.popleft(), width - 1) if self._orders else 0


def scheduler_for(job: Job) -> Scheduler:
    if job.turns is not None:
        return Following(job.turns, job.orders)
    if job.seed is not None:
        return Prioritised(job)
    return (Preferring if job.loosely else Blockwise if job.by_blocks else Planned)(job)
