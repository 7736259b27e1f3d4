"""What every search is to the loop that runs executions."""

from __future__ import annotations

from typing import Any, Protocol

from mcheck._engines.scenario.steps import Job, Line, Outcome, Step, moves


class Strategy(Protocol):
    """Hands out jobs, several at a time, and is given their outcomes in the same order."""

    @property
    def finished(self) -> bool:
        """Whether it has covered all that it set out to."""

    def next_job(self) -> tuple[Job, Any] | None:
        """A job and a token for it, or None if there is none until more outcomes are in."""

    def absorb(self, token: Any, outcome: Outcome) -> None: ...


class Diverged(Exception):
    """An execution did not repeat an earlier one, although its schedule did."""

    def __init__(self, before: Line | None, now: Line | None) -> None:
        super().__init__()
        self.before, self.now = before, now


def plan_of(steps: list[Step]) -> list[int]:
    return [move for step in steps for move in moves(step.actor, step.choices)]


def other_choices(step: Step, settled: int, *, earlier_too: bool = False) -> list[tuple[int, ...]]:
    """The ways to take a step with other options, of which each is reached once. `settled` choices stay.

    A search that begins with the first options needs only the later ones.
    """
    return [
        (*step.choices[:turn], option)
        for turn in range(settled, len(step.widths))
        for option in range(0 if earlier_too else step.choices[turn], step.widths[turn])
        if option != step.choices[turn]
    ]
