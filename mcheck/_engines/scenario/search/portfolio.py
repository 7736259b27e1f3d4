"""The searches that take turns at a proof. The first to finish decides.

`bounded` is exact, and finds the violations with the fewest pre-emptions. `optimal` often finishes sooner.
Random executions are mixed in from the start, since a systematic search stays near its first schedule for a
long time. The shares go by counts and never by time, so a result does not depend on the machine or its cores.
"""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Callable
from typing import Any

from mcheck._engines.scenario.search.bounded import BoundedSearch
from mcheck._engines.scenario.search.optimal import OptimalSearch
from mcheck._engines.scenario.search.sampling import DEFAULT_DEPTH, Sampling
from mcheck._engines.scenario.search.scouts import Scouts
from mcheck._engines.scenario.search.strategy import Strategy
from mcheck._engines.scenario.steps import Job

_HEAD_START = (
    12  # executions of the bounded search alone, in which it finds most bugs by their shortest trace
)
# Before any pass. A random execution costs about twice as much as another, so they get a tenth of the time.
FEWEST_RANDOM, RANDOM_SHARE = 10, 0.05
_HOPELESS = 20_000  # the effort that is left, if it is more than a few minutes would cover
_BETWEEN_ESTIMATES = 50  # executions. An estimate looks at every kind of branch


class Portfolio:
    """Says whose turn it is to hand out a job."""

    def __init__(self, bound: int | None, should_stop: Callable[[], bool], *, is_sample: bool) -> None:
        """If only a sample is wanted, half of it is random."""
        self._bound, self._should_stop, self._is_sample = bound, should_stop, is_sample
        self.random = Sampling(0, sys.maxsize, DEFAULT_DEPTH, bound)
        self._total, self._scouts = 0, Scouts()
        self.begin_again()

    def begin_again(self) -> None:
        """Forget the progress of the systematic searches, which knew of too few switch points."""
        self._scouts = Scouts(self._scouts)
        self.bounded = BoundedSearch(self._bound, should_stop=self._should_stop, scouts=self._scouts)
        self.optimal = OptimalSearch(by_blocks=self._bound == 0)
        self._issued: Counter[Strategy] = Counter()
        self._is_hopeless = False
        self.random.drop_running()

    def is_finished(self, *, is_in_doubt: bool) -> bool:
        """A property is in doubt once a relaxed execution has violated it. Only real ones can clear it."""
        return self.bounded.finished or (self.optimal.finished and not is_in_doubt)

    def next_job(
        self, *, is_concurrent: bool, is_in_doubt: bool, wants_shorter: bool, effort_each: float
    ) -> tuple[Strategy, Job, Any] | None:
        """`wants_shorter` says that a violation is known, and one with fewer pre-emptions is sought."""
        wanted: list[Strategy] = [self.bounded] if wants_shorter else self._systematic(is_in_doubt)
        if is_concurrent and not wants_shorter and self._is_random_due():
            wanted.insert(0, self.random)
        for strategy in wanted:
            if issued := strategy.next_job():
                self._issued[strategy] += 1
                self._total += 1
                if self._total % _BETWEEN_ESTIMATES == 0:
                    self._is_hopeless = self.executions_left()[0] * effort_each > _HOPELESS
                return strategy, *issued
        return None

    def _is_random_due(self) -> bool:
        since = self._total - _HEAD_START
        share = min(since / 3, FEWEST_RANDOM + since * (1 / 3 if self._is_hopeless else RANDOM_SHARE))
        return self.random.issued < (since / 2 if self._is_sample else share)

    def _systematic(self, is_in_doubt: bool) -> list[Strategy]:
        """The optimal search gets most executions, unless it covers far more than the bound asks for."""
        exact, optimal = self._issued[self.bounded], self._issued[self.optimal]
        if self.optimal.given_up or not exact:
            return [self.bounded]
        if is_in_doubt:
            return [self.optimal, self.bounded] if optimal * 8 < exact else [self.bounded]
        if self._bound:
            is_due = optimal < min(exact - 20, 300 + exact // 8)
            return [self.optimal, self.bounded] if is_due else [self.bounded]
        is_due = optimal < max(4 * exact, exact**2 // 4)
        return [self.optimal] if is_due else [self.bounded, self.optimal]

    def executions_left(self) -> tuple[float, int | None]:
        """About how many more would finish a search, and the bound that this would cover."""
        if self.optimal.given_up or self._bound or not self._issued[self.optimal]:
            return self.bounded.executions_left(), self.bounded.covered + 1
        return self.optimal.executions_left(), self._bound
