"""The happens-before order of an execution's steps, and the races in it."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from mcheck._engines.scenario.steps import CONFLICTS, EVERYTHING, MODES, WRITE, Location, Step

_SPLIT = [[mode for mode in MODES if modes & mode] for modes in range(16)]


class Race(NamedTuple):
    """Two steps that conflict, with nothing between them that would keep the later from coming first."""

    earlier: int
    later: int  # past the execution's steps, it is one of those that were blocked at the end


@dataclass
class Order:
    """For each step: a vector clock, and two hashes that are the same in all equivalent executions."""

    actors: list[int] = field(default_factory=list)
    clocks: list[dict[int, int]] = field(default_factory=list)  # each other actor's last step before it
    hashes: list[int] = field(default_factory=list)  # of the step and all that happens before it
    positions: list[int] = field(
        default_factory=list
    )  # of its actor's past alone, whatever the step then does
    races: list[Race] = field(default_factory=list)

    def precedes(self, earlier: int, later: int) -> bool:
        actor = self.actors[earlier]
        return (
            earlier <= later if actor == self.actors[later] else self.clocks[later].get(actor, -1) >= earlier
        )


def analyse(steps: list[Step], blocked: list[Step]) -> Order:
    order = Order()
    actors, clocks, hashes = order.actors, order.clocks, order.hashes
    latest: dict[int, int] = {}  # by actor
    accesses: dict[Location, dict[int, dict[int, int]]] = defaultdict(
        dict
    )  # by mode and actor, since a write
    takers: dict[Location, int] = {}  # the last step that wrote a location while it was available

    def join(clock: dict[int, int], index: int) -> dict[int, int]:
        merged = dict(clock)
        for actor, step in clocks[index].items():
            if merged.get(actor, -1) < step:
                merged[actor] = step
        merged[actors[index]] = index
        return merged

    for index, step in enumerate([*steps, *blocked]):
        actor, previous = step.actor, latest.get(step.actor)
        clock = clocks[previous] if previous is not None else {}
        for cause in step.after:
            if actors[cause] != actor and clock.get(actors[cause], -1) < cause:
                clock = join(clock, cause)
        causal = clock
        rivals = {
            rival
            for location, modes in step.footprint.items()
            if location in accesses
            for mode, by_actor in accesses[location].items()
            if CONFLICTS[modes] & mode
            for rival in by_actor.values()
        }
        if index >= len(steps):  # it could have come only before its guard was taken
            rivals &= {takers.get(step.guard or EVERYTHING, -1)}
        for rival in sorted(rivals, reverse=True):
            if actors[rival] != actor and clock.get(actors[rival], -1) < rival:
                clock = join(clock, rival)
                if step.guard in steps[rival].opened:  # it could not come first, but could before the taker
                    rival = takers.get(step.guard, -1)
                    if rival < 0 or actors[rival] == actor or causal.get(actors[rival], -1) >= rival:
                        continue
                order.races.append(Race(rival, index))
        actors.append(actor)
        clocks.append(clock)
        own = 0 if previous is None else hashes[previous]
        past = (
            0
            if previous is not None and clock is clocks[previous]
            else sum(hashes[at] for other, at in clock.items() if other != actor)
        )
        order.positions.append(hash((actor, own)))
        hashes.append(hash((actor, own, past, step.split_at, *step.choices)))
        if index < len(steps):
            latest[actor] = index
            for location, modes in step.footprint.items():
                if modes & WRITE:
                    accesses[location] = {WRITE: {actor: index}}
                    if location not in step.opened:
                        takers[location] = index
                else:
                    for mode in _SPLIT[modes]:
                        accesses[location].setdefault(mode, {})[actor] = index
    return order
