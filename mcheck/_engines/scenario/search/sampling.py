"""Random executions by PCT, for a scenario with too many to search. They never give a pass."""

from __future__ import annotations

import random

from mcheck._engines.scenario.steps import Job, Outcome


class Sampling:
    """With n threads and k steps, a run finds a bug of depth d with odds of about 1/(n k^(d-1))."""

    def __init__(self, seed: int, runs: int, depth: int, bound: int | None = None) -> None:
        self._random, self._depth, self._bound = random.Random(seed), depth, bound
        self.left = runs
        self._points = 0  # at which a thread could be pre-empted, in the longest execution so far
        self._running = 0

    @property
    def finished(self) -> bool:
        return False

    def next_job(self) -> tuple[Job, None] | None:
        if not self.left or (self._running and not self._points):
            return None
        self.left -= 1
        self._running += 1
        count = min(self._random.randrange(self._depth), self._points)
        changes = tuple(self._random.sample(range(1, self._points + 1), count))
        return Job(seed=self._random.getrandbits(64), changes=changes, bound=self._bound), None

    def absorb(self, token: None, outcome: Outcome) -> None:
        self._running -= 1
        self._points = max(self._points, outcome.points, 1)
