"""Random executions by PCT, for a scenario with too many to search. They never give a pass."""

from __future__ import annotations

import random

from mcheck._engines.scenario.steps import Job, Outcome

DEFAULT_DEPTH = 3  # of the bugs that it aims at. Nearly all that are reported need at most three orderings


class Sampling:
    """With n threads and k steps, a run finds a bug of depth d with odds of about 1/(n k^(d-1))."""

    def __init__(self, seed: int, runs: int, depth: int, bound: int | None = None) -> None:
        self._random, self._depth, self._bound = random.Random(seed), depth, bound
        self._runs = runs
        self.issued = self.absorbed = 0
        self._points = 0  # at which a thread could be pre-empted, in the longest execution so far
        self._chances = 0  # and for a kill or a move of the clock

    @property
    def finished(self) -> bool:
        return False

    def next_job(self) -> tuple[Job, None] | None:
        if self.issued == self._runs or (self.issued > self.absorbed and not self._points):
            return None
        self.issued += 1
        count = min(self._random.randrange(self._depth), self._points)
        changes = tuple(self._random.sample(range(1, self._points + 1), count))
        return Job(
            seed=self._random.getrandbits(64), changes=changes, chances=self._chances, bound=self._bound
        ), None

    def absorb(self, token: None, outcome: Outcome) -> None:
        self.absorbed += 1
        self._points = max(self._points, outcome.points, 1)
        self._chances = max(self._chances, outcome.chances)

    def drop_running(self) -> None:
        """Hear that the outcomes of the jobs that are out will never come."""
        self.issued = self.absorbed
