"""Makes loops that only wait come to an end.

A round of a `while` loop that wrote nothing, and left its locals as they were, would be the same for ever. So
the thread or task is put to sleep until another changes something that the round read. A loop that cannot be
shown to be so gives way to the others now and then.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

from mcheck._engines.scenario.memory.objects import nature
from mcheck._engines.scenario.steps import (
    CHANGES,
    EVERYTHING,
    FOOTPRINT,
    NOW,
    PEEK,
    READ,
    WRITE,
    Footprint,
    Location,
    conflict,
)
from mcheck._engines.scenario.world.actors import Wait
from mcheck._engines.scenario.world.kernel import world
from mcheck._native import new_epoch
from mcheck._runtime.references import ATOMS
from mcheck._runtime.variables import variables_of

FAIR_ROUNDS = 100
_CLOSELY_WATCHED = 8  # rounds. After them, a loop is looked at only twice in every FAIR_ROUNDS
_IDLE_ROUNDS = 5  # after which a thread that polls, with no other timer about, waits for a change
_MOST_COMPARED = 200  # values, of those that the locals hold


@dataclass(eq=False)
class _Loop:
    """One run of a `while` statement."""

    lane: int  # the id of its thread or task, which it must not keep alive
    rounds: int = 0
    locals: Hashable = None  # at the start of this round
    slept: bool = False  # in this round
    idle: int = 0  # rounds in which it only slept
    nap: float = 0.001  # seconds, if it waits for the clock
    epoch: int = 0  # of the objects that this round has made
    step: int = 0  # in which it began
    callback: int = 0  # and the callback of the event loop
    reads: Footprint | None = None  # of this round, as long as it has changed nothing
    last_look: int = -1  # how many changes there had been when it was last woken for no reason
    locks: list[Location] = field(default_factory=list)  # that it has taken, and not given back


class Spins:
    """Follows each `while` loop that is running."""

    REASON = "something to change, in a loop that changes nothing"

    def __init__(self) -> None:
        self.rounds = 0  # of all loops
        self.callbacks = 0  # that event loops have run
        self.dormant: dict[int, Wait] = {}  # by the id of a task: what it waits to see change
        self._loops: dict[tuple[int, int], _Loop] = {}
        self._probing: list[_Loop] = []
        self._asleep: dict[_Loop, Wait] = {}
        self._changes = 0  # that the threads and tasks of loops have made after a round that made none

    def begin(self, frame: FrameType, line: int) -> None:
        self._loops[id(frame), line] = _Loop(id(world.current.lane))

    def go_round(self, frame: FrameType, line: int) -> None:
        loop = self._loops.get((id(frame), line))
        if loop is None or world.judging:
            return
        self.rounds += 1
        loop.rounds += 1
        if loop.rounds % FAIR_ROUNDS == 0:
            world.give_way()
        if loop.rounds > _CLOSELY_WATCHED and loop.rounds % FAIR_ROUNDS > 1:
            self._drop(loop)
            return
        now = locals_of(frame)
        if loop.reads is not None and now == loop.locals and not loop.locks:
            self._wait(loop, loop.reads)
        loop.locals, loop.step, loop.callback = now, world.step, self.callbacks
        loop.reads, loop.locks, loop.lane, loop.slept = {}, [], id(world.current.lane), False
        loop.epoch = new_epoch()
        if loop not in self._probing:
            self._probing.append(loop)
            if self._observe not in world.observers:
                world.observers.append(self._observe)

    def rounds_unseen(self, frame: FrameType, line: int) -> int:
        """In how many of the next rounds `go_round` would do nothing but count."""
        loop = self._loops.get((id(frame), line))
        if loop is None or loop.reads is not None or loop.rounds < _CLOSELY_WATCHED:
            return 0
        return -loop.rounds % FAIR_ROUNDS - 1

    def count_rounds(self, frame: int, line: int, rounds: int) -> None:
        self.rounds += rounds
        self._loops[frame, line].rounds += rounds

    def _wait(self, loop: _Loop, reads: Footprint) -> None:
        for location, mode in reads.items():
            world.mark(location, mode)
        since = (step[FOOTPRINT] for step in world.steps[loop.step + 1 :])
        if any(conflict(reads, footprint) for footprint in since):
            return
        loop.rounds = 0
        loop.idle = loop.idle + 1 if loop.slept else 0
        if loop.slept and (NOW in reads or world.timing.timers or loop.idle < _IDLE_ROUNDS):
            return  # it polls, and when it looks may matter
        if NOW in reads:  # it waits for time to pass
            loop.nap = min(loop.nap * 1.5, 3600)
            world.switch(Wait("sleep", ready=lambda: False, seconds=loop.nap))
            return
        wait = Wait("spin", watching=reads, reason=lambda: self.REASON)
        self._asleep[loop] = wait
        if loop.callback == self.callbacks or loop.lane == id(world.current):
            world.switch(wait)
        else:
            self.dormant[loop.lane] = wait
            world.watchers.append(wait)

    def wake_all(self) -> bool:
        """Before a deadlock is reported, let each loop that sleeps go round once more. False if all have.

        So a deadlock never rests on footprints, from which a change that a loop waits for could be missing.
        """
        due = [
            (loop, wait)
            for loop, wait in self._asleep.items()
            if wait in world.watchers and loop.step < world.step and loop.last_look != self._changes
        ]
        for loop, wait in due:
            loop.last_look, wait.over, world.outcome.irreducible = self._changes, True, True
            world.mark(EVERYTHING, WRITE)
        return bool(due)

    def _observe(self, location: Location, mode: int) -> None:
        """What a round does to objects of its own makes no difference to the next."""
        lane, epoch = id(world.current.lane), world.names.epoch(location[0])
        for loop in [loop for loop in self._probing if loop.lane == lane and epoch < loop.epoch]:
            if mode & CHANGES or loop.reads is None:
                self._changes += 1
                self._drop(loop)
            else:
                loop.reads[location] = loop.reads.get(location, 0) | READ
                if location[1] is not None:
                    loop.reads[location[0], None] = loop.reads.get((location[0], None), 0) | PEEK

    def _drop(self, loop: _Loop) -> None:
        loop.reads = None
        if loop in self._probing:
            self._probing.remove(loop)
            if not self._probing and self._observe in world.observers:
                world.observers.remove(self._observe)

    def progress(self) -> None:
        """Note that the current thread or task did something that has no location."""
        for loop in [loop for loop in self._probing if loop.lane == id(world.current.lane)]:
            self._drop(loop)

    def sleeping(self) -> None:
        for loop in self._probing:
            loop.slept = loop.slept or loop.lane == id(world.current.lane)

    def locked(self, lock: Location) -> None:
        for loop in self._probing:
            if loop.lane == id(world.current.lane):
                loop.locks.append(lock)

    def unlocked(self, lock: Location) -> None:
        for loop in [loop for loop in self._probing if loop.lane == id(world.current.lane)]:
            if lock in loop.locks:
                loop.locks.remove(lock)
            else:
                self._drop(loop)


def locals_of(frame: FrameType) -> Hashable:
    budget = [_MOST_COMPARED]
    return tuple((name, _frozen(value, budget)) for name, value in variables_of(frame).items())


def _frozen(value: Any, budget: list[int]) -> Any:
    """Equal for values that are the same object, or plain data with the same contents, as replies are."""
    kind = type(value)
    if kind in ATOMS:
        return kind, value
    if kind in (tuple, list, dict) and (left := budget[0] - len(value) - 1) > 0:
        budget[0] = left
        return kind, *(_frozen(item, budget) for item in (value.items() if kind is dict else value))
    if nature(kind) == "inert" and kind.__module__ in ("datetime", "decimal", "uuid"):
        return kind, repr(value)
    return world.names.of(value)


spins = Spins()
