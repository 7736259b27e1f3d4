"""Random executions by PCT, for a scenario with too many to search. They never give a pass."""

from __future__ import annotations

import random

from mcheck._engines.scenario.steps import Job, Outcome


class Sampling:
    """With n threads and k steps, a run finds a bug of depth d with odds of about 1/(n k^(d-1))."""

    def __init__(self, seed: int, runs: int, depth: int) -> None:
        self._random, self._depth = random.Random(seed), depth
        self.left = runs
        self._steps = 0  # in the longest execution so far
        self._running = 0

    @property
    def finished(self) -> bool:
        return False

    def next_job(self) -> tuple[Job, None] | None:
        if not self.left or (self._running and not self._steps):
            return None
        self.left -= 1
        self._running += 1
        count = min(self._random.randrange(self._depth), self._steps)
        changes = tuple(self._random.sample(range(1, self._steps + 1), count))
        return Job(seed=self._random.getrandbits(64), changes=changes), None

    def absorb(self, token: None, outcome: Outcome) -> None:
        self._running -= 1
        self._steps = max(self._steps, len(outcome.steps), 1)
