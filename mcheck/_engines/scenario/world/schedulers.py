"""The schedulers: each says which offer is taken at every step, and which option at every choice."""

from __future__ import annotations

import linecache
import random
from collections import Counter, deque

from mcheck._engines.scenario.steps import CLOCK_ACTORS, Job
from mcheck._engines.scenario.world.actors import Offer
from mcheck._results.result import Turn


class Scheduler:
    """Takes the first of everything, which never costs a pre-emption. This is the whole interface."""

    def pick(self, offers: list[Offer]) -> int:
        """The position of the offer that takes the next step."""
        return 0

    def choose(self, width: int) -> int:
        """The option that a choice within that step takes."""
        return 0

    def order(self, width: int) -> int:
        """The same for a choice that stands for the hash seed."""
        return self.choose(width)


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

    def __init__(self, plan: list[int]) -> None:
        self._steps = _planned_steps(plan)
        self._choices: deque[int] = deque()

    def pick(self, offers: list[Offer]) -> int:
        actor, self._choices = self._steps.popleft() if self._steps else (0, deque())
        position = _position(offers, actor) if actor else 0
        if position is None:
            self._steps.clear()
        return position or 0

    def choose(self, width: int) -> int:
        return min(self._choices.popleft(), width - 1) if self._choices else 0


class Preferring(Planned):
    """Stays as near to a plan as it can: it takes the offer whose actor has the earliest step left."""

    def pick(self, offers: list[Offer]) -> int:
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
    """PCT (Burckhardt, Kothari, Musuvathi and Nagarakatte, ASPLOS 2010).

    Each thread and each event gets a random priority, the highest runs, and at a few steps the one that is
    running drops below all others. A kill or a move of the clock is drawn afresh at each step.
    """

    def __init__(self, seed: int, changes: tuple[int, ...]) -> None:
        self._random, self._changes = random.Random(seed), changes
        self._priorities: dict[int, float] = {}
        self._steps = 0
        self._eagerness = self._random.choice((0.02, 0.1, 0.4))

    def pick(self, offers: list[Offer]) -> int:
        self._steps += 1
        optional = [at for at, offer in enumerate(offers) if offer.strand is None]
        if optional and (len(optional) == len(offers) or self._random.random() < self._eagerness):
            return self._random.choice(optional)
        owners = {
            at: offer.actor.number if offer.arrives else offer.strand.own.number
            for at, offer in enumerate(offers)
            if offer.strand
        }
        for owner in owners.values():
            self._priorities.setdefault(owner, self._random.random())
        best = max(owners, key=lambda at: self._priorities[owners[at]])
        if self._steps in self._changes:
            self._priorities[owners[best]] = -self._steps
        return best

    def choose(self, width: int) -> int:
        return self._random.randrange(width)


def operation_of(offer: Offer) -> str:
    """What an offer would do, in words that survive an edit elsewhere in the file."""
    strand = offer.strand
    if strand is None or offer.arrives:
        return "arrive"
    if strand.wait.offers:
        return "callback"
    return f"{strand.wait.operation}: {linecache.getline(*strand.line).strip() if strand.line else ''}"


class Following(Scheduler):
    """Follows a saved schedule, on the code that it came from or on a changed one."""

    def __init__(self, turns: list[Turn], orders: tuple[int, ...]) -> None:
        self._turns, self._orders = deque(turns), deque(orders)
        self._begun = False
        self._met: Counter[str] = Counter()
        self._choices: deque[int] = deque()
        self.steps = 0
        self.parting: tuple[int, int] | None = None  # the step at which an actor could not take its turn

    def pick(self, offers: list[Offer]) -> int:
        self.steps += 1
        while self._turns:
            turn = self._turns[0]
            position = _position(offers, int(turn.actor, 16))
            if position is not None:
                if not self._begun:
                    self._begun, self._met, self._choices = True, Counter(), deque(turn.choices)
                    return position
                operation = operation_of(offers[position])
                self._met[operation] += 1
                if operation != turn.until or self._met[operation] < turn.times:
                    return position
            is_left_early = position is None and (not self._begun or turn.until is not None)
            if is_left_early and not (self._begun and int(turn.actor, 16) in CLOCK_ACTORS):
                self.parting = self.parting or (self.steps - 1, int(turn.actor, 16))
            self._turns.popleft()
            self._begun, self._choices = False, deque()
        return 0

    def choose(self, width: int) -> int:
        return min(self._choices.popleft(), width - 1) if self._choices else 0

    def order(self, width: int) -> int:
        return min(self._orders.popleft(), width - 1) if self._orders else 0


def scheduler_for(job: Job) -> Scheduler:
    if job.turns is not None:
        return Following(job.turns, job.orders)
    if job.seed is not None:
        return Prioritised(job.seed, job.changes)
    return Preferring(job.plan) if job.loosely else Planned(job.plan)
