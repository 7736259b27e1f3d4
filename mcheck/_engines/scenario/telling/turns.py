"""Takes down the schedule that a trace is saved with, which `Following` follows in a replay."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

from mcheck._engines.scenario.steps import CHOICES
from mcheck._engines.scenario.world.actors import Offer
from mcheck._engines.scenario.world.kernel import world
from mcheck._engines.scenario.world.schedulers import operation_of
from mcheck._results.result import Turn


class Turns:
    """Who took each step, and which operations it went past."""

    def __init__(self) -> None:
        self._taken: list[tuple[int, str, bool, dict[int, str]]] = []  # for each step: see `begin`
        self._passed: list[Counter[str]] = []  # for each step: the operations before which it did not switch

    def begin(self, offers: list[Offer], position: int) -> None:
        offer = offers[position]
        operations = {each.actor.number: operation_of(each) for each in offers}
        self._taken.append((offer.actor.number, operations[offer.actor.number], position == 0, operations))
        self._passed.append(Counter())

    def pass_by(self, operation: str) -> None:
        self._passed[-1][operation] += 1

    def schedule(self) -> list[Turn]:
        """The turns up to the last that is not the scheduler's default."""
        turns: list[Turn] = []
        needed, met = 0, Counter[str]()
        for index, (actor, operation, is_default, operations) in enumerate(self._taken):
            made = enumerate(world.steps[index][CHOICES])
            choices = [choice for at, choice in made if (index, at) not in world.seed_choices]
            previous = self._taken[index - 1][0] if index else None
            if actor == previous:
                met[operation] += 1
                turns[-1].choices.extend(choices)
            else:
                if previous in operations:
                    turns[-1] = replace(
                        turns[-1], until=operations[previous], times=met[operations[previous]] + 1
                    )
                turns.append(Turn(f"{actor:x}", list(choices)))
                met = Counter()
            met += self._passed[index]
            if any(choices) or not is_default:
                needed = len(turns)
        return turns[:needed]
