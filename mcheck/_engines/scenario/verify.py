"""One run: hand out executions until every property is decided.

The searches of `search/portfolio.py` take turns at a proof. Whenever an execution shows a race at a new site,
threads can switch there from then on, and those searches begin again.

A pass is then cross-examined twice. A thorough search pre-empts threads inside the code without hooks that
races, and random executions pre-empt them anywhere, whatever the footprints say.
"""

from __future__ import annotations

import os
import sys
from collections import Counter, deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from mcheck._engines.limits import SIGNALLED, Limits
from mcheck._engines.options import Options, Progress, Walks
from mcheck._engines.scenario import coverage
from mcheck._engines.scenario.blueprint import Blueprint
from mcheck._engines.scenario.findings import Findings
from mcheck._engines.scenario.replay import (
    DEFAULT_SECONDS,
    Unfinished,
    limits_for,
    look_into_preamble,
    run_now,
)
from mcheck._engines.scenario.sandbox.pool import Pool, Ticket
from mcheck._engines.scenario.search.portfolio import FEWEST_RANDOM, RANDOM_SHARE, Portfolio
from mcheck._engines.scenario.search.sampling import DEFAULT_DEPTH, Sampling
from mcheck._engines.scenario.search.strategy import Diverged, Strategy
from mcheck._engines.scenario.search.thorough import ThoroughSearch
from mcheck._engines.scenario.steps import MORE_RANDOM, MORE_STALLS, Job, Outcome
from mcheck._engines.scenario.teardowns import rehearse
from mcheck._engines.verdicts import overall
from mcheck._results.result import Result
from mcheck._runtime.errors import ModelError
from mcheck._runtime.places import place
from mcheck._spec.scenario import Scenario

_WIDEST = 64  # jobs that are handed out before the first of them is back
_LONG = 2.0  # seconds. Where an execution was at the limit is worth saying, if it had run for longer
_TIME_TO_TELL = 2.0  # seconds past the time limit, for a violation that was found just before it
_LONG_SEARCH = 300  # executions, after which the thorough search does not wait for a proof
_FEWEST_TO_ESTIMATE = 20  # executions. From fewer, an estimate of what is left would be a guess
_SECONDS_PER_SAMPLE = 1  # that each execution of a sample adds to the default limit, so that few reach that
_MISSED = (
    "a random execution found this after the search had missed it, which is a bug in mcheck. Please report it"
)


def verify(
    cls: type[Scenario],
    params: Mapping[str, Any],
    options: Options,
    progress: Callable[[Progress], None] | None = None,
) -> Result:
    if cls._mc_sample and not options.max_seconds:
        options = replace(options, max_seconds=DEFAULT_SECONDS + cls._mc_sample * _SECONDS_PER_SAMPLE)
    return _run(Blueprint(cls, params, options), progress, None)


def simulate(
    cls: type[Scenario],
    params: Mapping[str, Any],
    options: Options,
    progress: Callable[[Progress], None] | None = None,
    *,
    walks: Walks,
) -> Result:
    walks = replace(walks, depth=walks.depth or DEFAULT_DEPTH)
    result = _run(Blueprint(cls, params, options), progress, walks)
    notes = [f"simulated with --seed {walks.seed} --runs {walks.runs} --depth {walks.depth}"]
    if result.verdict != "violated":
        notes.append("random executions prove nothing")
    return replace(result, notes=notes + result.notes, preemptions=None)


def _run(blueprint: Blueprint, progress: Callable[[Progress], None] | None, walks: Walks | None) -> Result:
    pool = Pool(blueprint)
    limits = limits_for(pool, blueprint.options, progress)
    with pool, limits.interruptible():
        while True:
            verification = Verification(blueprint, pool, limits, walks)
            try:
                return verification.result()
            except Diverged as diverged:
                if pool.imported == verification.imported:  # or else an import may be all that changed
                    raise _diverged(blueprint, diverged) from None


def _diverged(blueprint: Blueprint, diverged: Diverged) -> ModelError:
    places = [f"at {place(*line)}" if line else "at its start" for line in (diverged.before, diverged.now)]
    where = places[0] if places[0] == places[1] else f"{places[0]} in one run, and {places[1]} in the other"
    return ModelError(
        f"{blueprint.cls.__name__} went another way when the same schedule was run "
        f"again: it was {where}. Does "
        "it read a file that changes, order things by id(), or get the time or random numbers from an "
        "extension module? Put that behind a tool(), or replace it with choose()."
    )


class Verification:
    """Runs the searches in their order, or with `walks` only random executions."""

    def __init__(self, blueprint: Blueprint, pool: Pool, limits: Limits, walks: Walks | None) -> None:
        self.blueprint, self.pool, self.limits, self._walks = blueprint, pool, limits, walks
        self.found = Findings(blueprint, limits, self._run_now)
        self._sample = None if walks else blueprint.sample
        self._searches = Portfolio(blueprint.bound, limits.poll, is_sample=bool(self._sample))
        self._racy: frozenset[str] = frozenset()  # the sites at which threads switch in those
        self._racy_at_random: frozenset[str] = frozenset()  # and that random executions have shown
        self._racy_if_thorough: frozenset[str] = frozenset()  # and that the thorough search has had
        self._examined: object = None  # what was known when the thorough search ran
        self._leaned_on: list[str] = []  # what that left open
        self._departures: Counter[str] = Counter()  # how many executions each cause has given the proof
        self.imported = pool.imported  # when the first execution came back
        self._began = 0.0  # and the seconds that had passed by then
        self.stopped: str | None = None
        self._is_examined = self._is_sampled = self._is_sample_done = False
        self._confessions: list[str] = []
        limits.position = lambda: (self.found.executions, self.found.depth, self._what_is_left())

    # Running jobs

    def _is_over(self) -> bool:
        return self.found.is_settled() or bool(self.stopped)

    def _outcomes(
        self, next_job: Callable[[], tuple[Strategy, Job, Any] | None], *, is_proving: bool
    ) -> Iterator[tuple[Job, Outcome]]:
        """Run jobs until there are none. Those in flight are dropped if the caller stops early."""
        flying: deque[tuple[Strategy, Any, Ticket]] = deque()
        first = self.found.executions
        try:
            while not self._is_over():
                width = min(_WIDEST, 1 + (self.found.executions - first) // 6)
                while len(flying) < width and (issued := next_job()):
                    strategy, job, token = issued
                    job.racy |= self._racy
                    flying.append((strategy, token, self.pool.submit(job)))
                if not flying:
                    return
                strategy, token, ticket = flying.popleft()
                if outcome := self._wait_for(ticket):
                    self._absorb(ticket.job, outcome, is_proving)
                    strategy.absorb(token, outcome)
                    self.stopped = self.stopped or self.limits.stopped
                    yield ticket.job, outcome
        finally:
            self.pool.forget_waiting()

    def _wait_for(self, ticket: Ticket) -> Outcome | None:
        outcome, found = self.pool.outcome(ticket, self.limits.poll), self.found
        if outcome is None or self.limits.poll():
            self.stopped = self.limits.stopped
        if outcome is None and (line := self.pool.cancel(_LONG if found.executions else 0)):
            found.notes.append(f"an execution had not ended, and was at {place(*line)}")
        elif outcome and outcome.halted:
            self.stopped = found.cut = outcome.halted
            found.notes += [f"an execution met that limit at {place(*outcome.line)}"] if outcome.line else []
            return None
        return outcome

    def _absorb(self, job: Job, outcome: Outcome, is_proving: bool) -> None:
        found, is_random = self.found, job.seed is not None
        if not found.executions:
            self.imported, self._began = self.pool.imported, self.limits.seconds
        is_for_proof = bool(self._walks) or (is_proving and not is_random)
        found.absorb(job, outcome, is_for_proof=is_for_proof, may_wait=is_proving)
        if is_random:
            self._racy_at_random |= outcome.racy
        elif is_proving and outcome.departure:
            self._departures[outcome.departure.replace(self.blueprint.home + os.sep, "")] += 1
        most = self.blueprint.options.max_states
        if most is not None and found.steps + found.executions >= most:
            self.stopped = self.stopped or f"--max-states {most}"
        if found.executions == self._sample and not self.stopped:
            self.stopped, self._is_sample_done = f"sample={self._sample}", True

    def _run_now(self, job: Job) -> Outcome:
        """Run a job that follows up a violation."""
        limits = self.limits
        deadline = (limits.options.max_seconds or 0) + _TIME_TO_TELL

        def should_stop() -> bool:
            is_cut = limits.poll() and limits.stopped in (*SIGNALLED, limits.out_of_memory)
            return is_cut or limits.seconds > deadline

        return run_now(self.pool, job, limits, should_stop)

    def _examine(
        self,
        strategy: Strategy,
        racy: frozenset[str] = frozenset(),
        goes_on: Callable[[], bool] | None = None,
    ) -> Iterator[Outcome]:
        """Run the jobs of a strategy that proves nothing, with some more racy sites."""

        def next_job() -> tuple[Strategy, Job, Any] | None:
            issued = strategy.next_job() if goes_on is None or goes_on() else None
            return issued and (strategy, replace(issued[0], racy=racy), issued[1])

        return (outcome for _, outcome in self._outcomes(next_job, is_proving=False))

    # The searches

    def _is_proved(self) -> bool:
        return self._searches.is_finished(is_in_doubt=self.found.is_in_doubt())

    def _prove(self, most: int) -> None:
        """Run the main searches until one finishes, or until there have been so many executions."""
        found = self.found

        def next_job() -> tuple[Strategy, Job, Any] | None:
            if found.executions >= most:
                return None
            return self._searches.next_job(
                is_concurrent=found.is_concurrent,
                is_in_doubt=found.is_in_doubt(),
                wants_shorter=found.has_reserve(),
                effort_each=found.effort / max(found.executions, 1),
            )

        begins_again = not self._is_proved()
        while begins_again:
            begins_again = False
            for job, outcome in self._outcomes(next_job, is_proving=True):
                if begins_again := job.seed is None and not outcome.racy <= self._racy:
                    self._begin_again(outcome.racy)
                if begins_again or self._is_proved():
                    break
        if self._is_proved() and found.is_only_random() and not found.left_out and not found.cut:
            self._confessions.append(_MISSED)
        found.use_reserve()

    def _begin_again(self, racy: set[str] | frozenset[str]) -> None:
        self._racy |= racy
        self._searches.begin_again()

    def _search_thoroughly(self) -> None:
        left_out, racy = self.found.left_out, self._racy | self._racy_at_random | self._racy_if_thorough
        if not left_out or self._examined == (racy, left_out):
            return
        search = None
        while True:
            search = ThoroughSearch(self.blueprint.bound, self.limits.poll, search)
            new = next((each.racy for each in self._examine(search, racy) if not each.racy <= racy), None)
            if new is None:
                break
            racy |= new
        self._racy_if_thorough, self._examined = racy, (racy, set(left_out))
        self._is_sampled = not search.is_whole
        sampled = left_out & {MORE_STALLS} if search.is_whole else left_out
        self._leaned_on = [f"{each} {search.extent}" for each in sorted(sampled)]

    def _cross_examine(self) -> bool:
        """False if random executions have shown something that a search has yet to take into account."""
        found, random = self.found, self._searches.random
        if found.is_concurrent and not self._is_over() and not found.cut:
            runs = max(FEWEST_RANDOM, round((found.executions - random.absorbed) * RANDOM_SHARE))
            violated = found.violated()
            random.drop_running()
            deque(self._examine(random, goes_on=lambda: random.issued < runs), maxlen=0)
            if found.violated() != violated and not self._leaned_on:
                self._confessions.append(_MISSED)
            # What was left out may be the cause of the race. Then it is for the thorough search to follow up.
            known = self._racy_if_thorough if found.left_out else self._racy
            if not self._racy_at_random <= known and not self._is_over():
                if not found.left_out:
                    self._begin_again(self._racy_at_random)
                return False
        is_cut_short = found.is_settled() and bool(found.is_concurrent or found.left_out)
        self._is_examined = not self.stopped and not is_cut_short
        return True

    def _search(self) -> None:
        if walks := self._walks:
            for outcome in self._examine(Sampling(walks.seed, walks.runs, walks.depth or DEFAULT_DEPTH)):
                self._racy |= outcome.racy
            return
        self._prove(min(_LONG_SEARCH, (self._sample or sys.maxsize) // 2))
        self._search_thoroughly()
        self._prove(sys.maxsize)
        while self._is_proved():
            self._search_thoroughly()
            if self._cross_examine():
                return
            self._prove(sys.maxsize)

    # The result

    def _what_is_left(self) -> str:
        executions = self.found.executions
        if self._walks or self._sample or executions < _FEWEST_TO_ESTIMATE or self._is_proved():
            return ""
        return coverage.what_is_left(self._searches, (self.limits.seconds - self._began) / executions)

    def _advice(self) -> list[str]:
        """For a search that was cut off."""
        if self._walks or self.found.cut or self._is_proved():
            return []
        if self._is_sample_done:
            return ["a sample proves nothing. Without sample=, the search goes on to a proof"]
        if self._sample:
            return [
                f"the sample of {self._sample:,} executions was not finished. Lower it, or raise the limit"
            ]
        left = self._what_is_left()
        return [
            coverage.what_is_covered(self._searches, self.blueprint),
            *([f"it would take {left}"] if left else []),
            *coverage.what_branches(self._departures),
        ]

    def result(self) -> Result:
        blueprint, found = self.blueprint, self.found
        try:
            found.assumed.update(look_into_preamble(self.pool, blueprint, self.limits))
            self._search()
            is_passing = (self._is_proved() or self._is_sample_done) and not found.violated()
            if blueprint.harness.teardowns and is_passing:
                rehearse(self._run_now, blueprint.harness, found.removals)
        except Unfinished as limit:
            self.stopped = found.cut = str(limit)
            if found.executions:
                found.notes.append(
                    "an execution seemed to fail, but the limit came before its trace was made"
                )
        skip = None if found.cut or (self.stopped and not self._is_sample_done) else found.skip
        if skip:
            found.cut = f"it calls {skip.how}: {skip.reason}"
        is_proved = self._is_proved() and self._is_examined and not found.cut and not found.skip
        stopped, notes = self._conclude() if is_proved else self._why_unproved()
        notes += self._confessions
        if self.pool.lacking:
            notes.append(f"the executions were not fully confined, for want of {self.pool.lacking}")
        if self.limits.stopped in SIGNALLED:
            stopped = self.limits.stopped
        properties = list(found.properties.values())
        verdict, as_expected = overall(properties, blueprint.violates, stopped)
        is_clean_sample = self._is_sample_done and stopped == self.stopped and found.has_ended
        return Result(
            protocol=blueprint.cls.__name__,
            params=blueprint.params,
            verdict=verdict,
            as_expected=as_expected
            or (is_clean_sample and verdict == "incomplete" and not blueprint.violates),
            states=found.steps + found.executions,
            transitions=found.steps,
            depth=found.depth,
            python_calls=found.executions,
            seconds=self.limits.seconds,
            assumed=[*(self._leaned_on if is_proved else ()), *sorted(found.assumed)],
            properties=properties,
            violates=list(blueprint.violates),
            file=blueprint.file and os.fspath(blueprint.file),
            stopped=stopped,
            notes=notes,
            executions=found.executions,
            preemptions=blueprint.bound,
            skip=skip if verdict == "incomplete" else None,
        )

    def _conclude(self) -> tuple[str | None, list[str]]:
        """After a proof: what still keeps a property from being decided, and the notes."""
        found = self.found
        if not found.has_ended and not found.violated():
            raise ModelError(
                f"{self.blueprint.cls.__name__}.__init__ never returns: a require() fails, or a choose() has "
                "no options."
            )
        found.conclude(is_sampled=self._is_sampled or MORE_RANDOM in found.left_out)
        if any(each.verdict == "incomplete" for each in found.properties.values()):
            sampled = " and ".join(sorted(found.left_out))
            return f"{sampled} were only sampled, and might make a @sometimes true", []
        return None, []

    def _why_unproved(self) -> tuple[str | None, list[str]]:
        found = self.found
        if found.is_settled():
            return None, []
        otherwise = f"{found.executions:,} random executions" if self._walks else "the interpreter died"
        return found.cut or self.stopped or otherwise, list(found.notes or self._advice())
