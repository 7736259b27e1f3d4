"""One run: hand out executions until every property is decided, and confirm each violation.

Two searches take turns, and the first to finish decides. `bounded` is exact, and finds the violations with
the fewest pre-emptions. `optimal` often finishes far sooner. Their shares go by counts and never by time, so
a result does not depend on the machine or on the number of cores. Whenever an execution shows a race at a new
site, threads can switch there from then on, and the searches begin again.

A pass is then cross-examined twice. A thorough search pre-empts threads inside the code without hooks that
races, and random executions pre-empt them anywhere, whatever the footprints say.
"""

from __future__ import annotations

import os
import sys
from collections import Counter, deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from mcheck._engines.limits import SIGNALLED, Limits
from mcheck._engines.options import Options, Progress, Walks
from mcheck._engines.scenario.blueprint import Blueprint
from mcheck._engines.scenario.replay import Unfinished, limits_for, look_into_preamble, run_now, told_by
from mcheck._engines.scenario.sandbox.pool import Pool, Ticket
from mcheck._engines.scenario.search.bounded import BoundedSearch
from mcheck._engines.scenario.search.optimal import OptimalSearch
from mcheck._engines.scenario.search.sampling import Sampling
from mcheck._engines.scenario.search.strategy import Diverged, Strategy, plan_of
from mcheck._engines.scenario.search.thorough import ThoroughSearch
from mcheck._engines.scenario.steps import MORE_RANDOM, MORE_STALLS, Job, Outcome
from mcheck._engines.scenario.teardowns import rehearse
from mcheck._engines.verdicts import is_settled, overall
from mcheck._results.result import PropertyResult, Result, Skip
from mcheck._runtime.errors import ModelError
from mcheck._runtime.places import place
from mcheck._spec.kinds import Kind
from mcheck._spec.scenario import Scenario

DEFAULT_DEPTH = 3  # of the bugs that a simulation aims at
_WIDEST = 64  # jobs that are handed out before the first of them is back
_GRACE = 150  # executions in which the bounded search may find a violation with fewer pre-emptions
_LONG = 2.0  # seconds. Where an execution was at the limit is worth saying, if it had run for longer
_TIME_TO_TELL = 2.0  # seconds past the time limit, for a violation that was found just before it
_LONG_SEARCH = 300  # executions, after which the thorough search does not wait for a proof
_FEWEST_BLIND, _BLIND_SHARE = 10, 0.1  # of the executions before them
_MISSED = (
    "a random execution found this after the search had missed it, which is a bug in mcheck. Please report it"
)


def verify(
    cls: type[Scenario],
    params: Mapping[str, Any],
    options: Options,
    progress: Callable[[Progress], None] | None = None,
) -> Result:
    blueprint = Blueprint(cls, params, options)
    return _run(
        blueprint,
        progress,
        lambda limits: [BoundedSearch(blueprint.bound, should_stop=limits.poll), OptimalSearch()],
    )


def simulate(
    cls: type[Scenario],
    params: Mapping[str, Any],
    options: Options,
    progress: Callable[[Progress], None] | None = None,
    *,
    walks: Walks,
) -> Result:
    depth = walks.depth or DEFAULT_DEPTH
    result = _run(
        Blueprint(cls, params, options), progress, lambda _: [Sampling(walks.seed, walks.runs, depth)]
    )
    notes = [f"simulated with --seed {walks.seed} --runs {walks.runs} --depth {depth}"]
    if result.verdict != "violated":
        notes.append("random executions prove nothing")
    return replace(result, notes=notes + result.notes, preemptions=None)


def _run(
    blueprint: Blueprint,
    progress: Callable[[Progress], None] | None,
    strategies: Callable[[Limits], list[Strategy]],
) -> Result:
    pool = Pool(blueprint)
    limits = limits_for(pool, blueprint.options, progress)
    with pool, limits.interruptible():
        while True:
            verification = Verification(blueprint, pool, limits, partial(strategies, limits))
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
    """Runs some strategies side by side, and draws the verdicts from their executions."""

    def __init__(
        self, blueprint: Blueprint, pool: Pool, limits: Limits, begin: Callable[[], list[Strategy]]
    ) -> None:
        self.blueprint, self.pool, self.limits, self._begin = blueprint, pool, limits, begin
        self.strategies = begin()
        self._is_simulation = isinstance(self.strategies[0], Sampling)
        self._racy: frozenset[str] = frozenset()  # the sites at which threads switch in those
        self._left_out: set[str] = set()  # by those, for the thorough search to try
        self._is_concurrent = False
        self._examined: object = None  # what was known when the thorough search ran
        self._leaned_on: list[str] = []  # what that left open
        self.properties = blueprint.blank_properties()
        self.imported = pool.imported  # when the first execution came back
        self.executions = self.steps = self.depth = 0
        self.stopped: str | None = None
        self._issued: Counter[int] = Counter()  # by the position of the strategy
        self._assumed: set[str] = set()
        self._ended = False
        self._cut: str | None = None  # the limit that some execution hit
        self._skip: Skip | None = None
        self._notes: list[str] = []
        self._removals: set[tuple[int, int]] = set()
        self._doubted: Counter[str] = Counter()  # properties that failed in a relaxed execution
        self._reserve: dict[str, tuple[Job, Outcome]] = {}  # real executions that followed one
        self._reserved_at = 0
        self._is_examining = self._is_examined = self._is_sampled = False
        self._confessions: list[str] = []
        limits.position = lambda: (self.executions, self.depth, "")

    def _violated(self) -> list[str]:
        return [name for name, found in self.properties.items() if found.verdict == "violated"]

    def _is_settled(self) -> bool:
        if all(found.verdict != "incomplete" for found in self.properties.values()):
            return True
        return not self.blueprint.options.keep_going and is_settled(self.blueprint.violates, self._violated())

    def _proof(self) -> Strategy | None:
        """A strategy that has finished, and that leaves no property in doubt."""
        in_doubt = any(self.properties[name].verdict == "incomplete" for name in self._doubted)
        return next(
            (
                each
                for each in self.strategies
                if each.finished and not (in_doubt and isinstance(each, OptimalSearch))
            ),
            None,
        )

    def _next_job(self) -> tuple[Strategy, Job, Any] | None:
        """The optimal search gets most executions when there is no bound, and fewer and fewer under one."""
        exact, optimal = self._issued[0], self._issued[1]
        is_alone = not any(isinstance(each, OptimalSearch) and not each.given_up for each in self.strategies)
        if self._reserve or not self.executions or is_alone or len(self.strategies) == 1:
            wanted = [0]
        elif self._doubted:
            wanted = [1, 0] if optimal * 8 < exact else [0]
        elif self.blueprint.bound is None:
            wanted = [1] if optimal < 4 * exact else [0, 1]
        else:
            wanted = [1, 0] if optimal < min(exact - 20, 300 + exact // 8) else [0]
        for position in wanted:
            if position < len(self.strategies) and (issued := self.strategies[position].next_job()):
                self._issued[position] += 1
                return self.strategies[position], *issued
        return None

    def _begin_again(self) -> None:
        self.strategies, self._issued = self._begin(), Counter()

    def _is_over(self) -> bool:
        return self._is_settled() or bool(self.stopped)

    def _outcomes(
        self, next_job: Callable[[], tuple[Strategy, Job, Any] | None], racy: Callable[[], frozenset[str]]
    ) -> Iterator[Outcome]:
        """Run jobs until there are none. Those in flight are dropped if the caller stops early."""
        flying: deque[tuple[Strategy, Any, Ticket]] = deque()
        first = self.executions
        try:
            while not self._is_over():
                width = min(_WIDEST, 1 + (self.executions - first) // 6)
                while len(flying) < width and (issued := next_job()):
                    strategy, job, token = issued
                    job.racy = racy()
                    flying.append((strategy, token, self.pool.submit(job)))
                if not flying:
                    return
                strategy, token, ticket = flying.popleft()
                if outcome := self._wait_for(ticket):
                    self._absorb(ticket.job, outcome)
                    strategy.absorb(token, outcome)
                    self.stopped = self.stopped or self.limits.stopped
                    yield outcome
        finally:
            self.pool.forget_waiting()

    def _wait_for(self, ticket: Ticket) -> Outcome | None:
        outcome = self.pool.outcome(ticket, self.limits.poll)
        if outcome is None or self.limits.poll():
            self.stopped = self.limits.stopped
        if outcome is None and (line := self.pool.cancel(_LONG if self.executions else 0)):
            self._notes.append(f"an execution had not ended, and was at {place(*line)}")
        elif outcome and outcome.halted:
            self.stopped = self._cut = outcome.halted
            self._notes += [f"an execution met that limit at {place(*outcome.line)}"] if outcome.line else []
            return None
        return outcome

    def _prove(self, most: int) -> None:
        """Run the main searches until one finishes, or until there have been so many executions."""

        def next_job() -> tuple[Strategy, Job, Any] | None:
            return self._next_job() if self.executions < most else None

        begins_again = not self._proof()
        while begins_again:
            begins_again = False
            for outcome in self._outcomes(next_job, lambda: self._racy):
                if self._reserve and self.executions > self._reserved_at + _GRACE:
                    self._use_reserve()
                begins_again = not outcome.racy <= self._racy and not self._is_simulation
                self._racy |= outcome.racy
                if begins_again:
                    self._begin_again()
                if begins_again or self._proof():
                    break
        self._use_reserve()

    def _examine(self, strategy: Strategy, racy: frozenset[str]) -> Iterator[Outcome]:
        def next_job() -> tuple[Strategy, Job, Any] | None:
            issued = strategy.next_job()
            return issued and (strategy, *issued)

        self._is_examining = True
        try:
            yield from self._outcomes(next_job, lambda: racy)
        finally:
            self._is_examining = False

    def _search_thoroughly(self) -> None:
        is_new = self._examined != (self._racy, self._left_out)
        if not self._left_out or not is_new or self._is_simulation:
            return
        racy, search = self._racy, None
        while True:
            search = ThoroughSearch(self.blueprint.bound, self.limits.poll, search)
            new = next((each.racy for each in self._examine(search, racy) if not each.racy <= racy), None)
            if new is None:
                break
            racy |= new
        self._examined = self._racy, set(self._left_out)
        self._is_sampled = not search.is_whole
        sampled = self._left_out & {MORE_STALLS} if search.is_whole else self._left_out
        self._leaned_on = [f"{each} {search.extent}" for each in sorted(sampled)]

    def _cross_examine(self) -> bool:
        """False if it shows a race that the proof should have known of, so that the searches begin again."""
        if self._is_concurrent and not self._is_over() and not self._cut:
            runs = max(_FEWEST_BLIND, round(self.executions * _BLIND_SHARE))
            violated, sampling = self._violated(), Sampling(0, runs, DEFAULT_DEPTH, self.blueprint.bound)
            racy = self._racy.union(*(outcome.racy for outcome in self._examine(sampling, self._racy)))
            if self._violated() != violated and not self._leaned_on:
                self._confessions.append(_MISSED)
            if racy != self._racy and not self._left_out and not self._is_over():
                self._racy = racy
                self._begin_again()
                return False
        is_cut_short = self._is_settled() and bool(self._is_concurrent or self._left_out)
        self._is_examined = not self.stopped and not is_cut_short
        return True

    def _search(self) -> None:
        self._prove(_LONG_SEARCH)
        self._search_thoroughly()
        self._prove(sys.maxsize)
        while self._proof():
            self._search_thoroughly()
            if self._cross_examine():
                return
            self._prove(sys.maxsize)

    def _absorb(self, job: Job, outcome: Outcome) -> None:
        if not self.executions:
            self.imported = self.pool.imported
        self.executions += 1
        self.steps += len(outcome.steps)
        self.depth = max(self.depth, len(outcome.steps))
        self._assumed.update(outcome.assumed)
        self._removals.update(outcome.removals)
        self._ended = self._ended or outcome.ended
        self._is_concurrent |= outcome.is_threaded or any(len(step.options) > 1 for step in outcome.steps)
        self._left_out |= outcome.left_out
        if not job.relaxed and not self._is_examining:
            if outcome.stopped and not self._cut and outcome.whereabouts:
                self._notes.append(outcome.whereabouts.replace(self.blueprint.home + os.sep, ""))
            self._cut, self._skip = self._cut or outcome.stopped, self._skip or outcome.skip
        most = self.blueprint.options.max_states
        if most is not None and self.steps + self.executions >= most:
            self.stopped = self.stopped or f"--max-states {most}"
        for name in outcome.found:
            if self.properties[name].verdict != "incomplete":
                continue
            if not job.relaxed:
                self._decide(name, job, outcome)
            elif name not in self._reserve:
                self._doubted[name] += 1
                self._follow(name, job, outcome)

    def _run_now(self, job: Job) -> Outcome:
        """Run a job that follows up a violation."""
        limits = self.limits
        deadline = (limits.options.max_seconds or 0) + _TIME_TO_TELL

        def should_stop() -> bool:
            is_cut = limits.poll() and limits.stopped in (*SIGNALLED, limits.out_of_memory)
            return is_cut or limits.seconds > deadline

        return run_now(self.pool, job, limits, should_stop)

    def _follow(self, name: str, job: Job, relaxed: Outcome) -> None:
        """Try for a real execution, within the bound, that does as a relaxed one did."""
        job = Job(relaxed.plan or plan_of(relaxed.steps), job.racy, loosely=True)
        real = self._run_now(job)
        cost = sum(dict(step.options)[step.actor] for step in real.steps[: real.found.get(name)])
        if name in real.found and (self.blueprint.bound is None or cost <= self.blueprint.bound):
            if self.properties[name].kind is Kind.SOMETIMES or not cost:
                self._decide(name, job, real)
            else:
                self._reserve[name], self._reserved_at = (job, real), self.executions

    def _use_reserve(self) -> None:
        for name, (job, outcome) in list(self._reserve.items()):
            if not self._is_settled() and self.limits.stopped not in SIGNALLED:
                self._decide(name, job, outcome)
        self._reserve.clear()

    def _decide(self, name: str, job: Job, outcome: Outcome) -> None:
        self._reserve.pop(name, None)
        if self.properties[name].kind is Kind.SOMETIMES:
            self.properties[name] = replace(self.properties[name], verdict="holds")
            return
        job = replace(job, plan=outcome.plan or plan_of(outcome.steps), loosely=False, tell=name)
        again = told_by(self._run_now, job, self.blueprint)
        if name not in again.found or again.told is None:
            pairs = zip(outcome.steps, again.steps, strict=False)
            lines = next(((old.line, new.line) for old, new in pairs if old.line != new.line), None)
            last = next((step.line for step in reversed(outcome.steps) if step.line), None)
            raise Diverged(*(lines or (last, last)))
        self.properties[name] = again.told

    def _covered(self, found: PropertyResult) -> PropertyResult:
        """The verdict on a property that no execution decided, once all have been run."""
        bound = self.blueprint.bound
        within = "" if bound is None else f" within preemptions={bound}"
        if found.kind is Kind.SOMETIMES and (self._is_sampled or MORE_RANDOM in self._left_out):
            return found
        if found.kind is Kind.SOMETIMES:
            return replace(found, verdict="violated", message=f"it is true in no execution{within}")
        if found.kind is Kind.AT_END and not self._ended:
            return replace(found, verdict="violated", message="never checked: no execution comes to an end")
        return replace(found, verdict="holds")

    def result(self) -> Result:
        try:
            self._assumed.update(look_into_preamble(self.pool, self.blueprint, self.limits))
            self._search()
            if self.blueprint.harness.teardowns and self._proof() and not self._violated():
                rehearse(self._run_now, self.blueprint.harness, self._removals)
        except Unfinished as limit:
            self.stopped = self._cut = str(limit)
            if self.executions:
                self._notes.append(
                    "an execution seemed to fail, but the limit came before its trace was made"
                )
        blueprint, notes = self.blueprint, []
        skip = None if self._cut or self.stopped else self._skip
        if skip:
            self._cut = f"it calls {skip.how}: {skip.reason}"
        is_proved = self._proof() is not None and self._is_examined and not self._cut and not self._skip
        if is_proved and not self._ended and not self._violated():
            raise ModelError(
                f"{blueprint.cls.__name__}.__init__ never returns: a require() fails, or a "
                f"choose() has no options."
            )
        stopped = None
        if is_proved:
            self.properties = {
                name: self._covered(found) if found.verdict == "incomplete" else found
                for name, found in self.properties.items()
            }
            if any(found.verdict == "incomplete" for found in self.properties.values()):
                sampled = " and ".join(sorted(self._left_out))
                stopped = f"{sampled} were only sampled, and might make a @sometimes true"
        elif not self._is_settled():
            stopped = (
                self._cut
                or self.stopped
                or (
                    f"{self.executions:,} random executions"
                    if self._is_simulation
                    else "the interpreter died"
                )
            )
            notes = self._notes or (
                [] if self._is_simulation or self._cut or self._proof() else [self._advice()]
            )
        notes += self._confessions
        if self.pool.lacking:
            notes = [*notes, f"the executions were not fully confined, for want of {self.pool.lacking}"]
        if self.limits.stopped in SIGNALLED:
            stopped = self.limits.stopped
        properties = list(self.properties.values())
        verdict, as_expected = overall(properties, blueprint.violates, stopped)
        return Result(
            protocol=blueprint.cls.__name__,
            params=blueprint.params,
            verdict=verdict,
            as_expected=as_expected,
            states=self.steps + self.executions,
            transitions=self.steps,
            depth=self.depth,
            python_calls=self.executions,
            seconds=self.limits.seconds,
            assumed=[*(self._leaned_on if is_proved else ()), *sorted(self._assumed)],
            properties=properties,
            violates=list(blueprint.violates),
            file=blueprint.file and os.fspath(blueprint.file),
            stopped=stopped,
            notes=notes,
            executions=self.executions,
            preemptions=blueprint.bound,
            skip=skip if verdict == "incomplete" else None,
        )

    def _advice(self) -> str:
        covered = getattr(self.strategies[0], "covered", -1)
        if covered < 0:
            return (
                "not even the executions with no pre-emption were all covered. Use fewer "
                "threads, tasks or calls"
            )
        cls = self.blueprint.cls
        line = (
            f"@scenario(preemptions={covered})"
            if self.blueprint.function
            else f"class {cls.__name__}({cls.__bases__[0].__name__}, preemptions={covered})"
        )
        return (
            f"every execution with at most {covered} "
            f"pre-emption{'' if covered == 1 else 's'} was covered. To settle for that, write {line}"
        )
