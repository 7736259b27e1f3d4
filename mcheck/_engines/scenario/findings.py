"""What the executions of one run have shown: each violation is confirmed, and the verdicts are drawn."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import replace

from mcheck._engines.limits import SIGNALLED, Limits
from mcheck._engines.scenario.blueprint import Blueprint
from mcheck._engines.scenario.replay import told_by
from mcheck._engines.scenario.search.strategy import Diverged, plan_of
from mcheck._engines.scenario.steps import Job, Outcome
from mcheck._engines.verdicts import is_settled
from mcheck._results.result import PropertyResult, Skip
from mcheck._spec.kinds import Kind

# The effort in which the bounded search may find a violation with fewer pre-emptions than one that is known.
# It is about two seconds.
_GRACE = 250


class Findings:
    """Is given every outcome."""

    def __init__(self, blueprint: Blueprint, limits: Limits, run_now: Callable[[Job], Outcome]) -> None:
        self._blueprint, self._limits, self._run_now = blueprint, limits, run_now
        self.properties = blueprint.blank_properties()
        self.executions = self.steps = self.depth = 0
        self.effort = 0.0
        self.is_concurrent = self.has_ended = False  # in some execution
        self.left_out: set[str] = set()  # by the main search, for the thorough one to try
        self.assumed: set[str] = set()
        self.removals: set[tuple[int, int]] = set()
        self.cut: str | None = None  # the limit that an execution of the proof hit
        self.skip: Skip | None = None
        self.notes: list[str] = []  # on the limits that were hit
        self._doubted: set[str] = set()  # the properties that failed in a relaxed execution
        self._reserve: dict[str, tuple[Job, Outcome]] = {}  # violations that may have a simpler trace
        self._reserved_at = 0.0

    def violated(self) -> list[str]:
        return [name for name, found in self.properties.items() if found.verdict == "violated"]

    def _is_open(self, name: str) -> bool:
        return self.properties[name].verdict == "incomplete"

    def is_settled(self) -> bool:
        if not any(map(self._is_open, self.properties)):
            return True
        blueprint = self._blueprint
        return not blueprint.options.keep_going and is_settled(blueprint.violates, self.violated())

    def is_in_doubt(self) -> bool:
        return any(map(self._is_open, self._doubted))

    def has_reserve(self) -> bool:
        return bool(self._reserve)

    def is_only_random(self) -> bool:
        """Whether there is a violation that random executions have found, and no other."""
        return any(job.seed is not None for job, _ in self._reserve.values())

    def absorb(self, job: Job, outcome: Outcome, *, is_for_proof: bool, may_wait: bool) -> None:
        """With `may_wait`, the bounded search is running, and may come up with a simpler trace."""
        self.executions += 1
        self.steps += len(outcome.steps)
        self.depth = max(self.depth, len(outcome.steps))
        self.effort += outcome.effort
        self.assumed.update(outcome.assumed)
        self.removals.update(outcome.removals)
        self.has_ended |= outcome.ended
        self.is_concurrent |= outcome.is_threaded or any(len(step.options) > 1 for step in outcome.steps)
        self.left_out |= outcome.left_out
        if is_for_proof and not job.relaxed:
            if outcome.stopped and not self.cut and outcome.whereabouts:
                self.notes.append(outcome.whereabouts.replace(self._blueprint.home + os.sep, ""))
            self.cut, self.skip = self.cut or outcome.stopped, self.skip or outcome.skip
        for name in filter(self._is_open, outcome.found):
            if job.relaxed:
                self._follow(name, job, outcome)
            elif may_wait and job.seed is not None:
                self._keep(name, job, outcome)
            else:
                self._decide(name, job, outcome)
        if self._reserve and self.effort > self._reserved_at + _GRACE:
            self.use_reserve()

    def _follow(self, name: str, job: Job, relaxed: Outcome) -> None:
        """Try for a real execution, within the bound, that does as a relaxed one did."""
        if name in self._reserve:
            return
        self._doubted.add(name)
        job = Job(relaxed.plan or plan_of(relaxed.steps), job.racy, loosely=True)
        real, bound = self._run_now(job), self._blueprint.bound
        if name in real.found and (bound is None or _preemptions(real, name) <= bound):
            self._keep(name, job, real)

    def _keep(self, name: str, job: Job, outcome: Outcome) -> None:
        if self.properties[name].kind is Kind.SOMETIMES or not (job.seed or _preemptions(outcome, name)):
            self._decide(name, job, outcome)
        elif name not in self._reserve:
            self._reserve[name], self._reserved_at = (job, outcome), self.effort

    def use_reserve(self) -> None:
        for name, (job, outcome) in list(self._reserve.items()):
            if not self.is_settled() and self._limits.stopped not in SIGNALLED:
                self._decide(name, job, outcome)
        self._reserve.clear()

    def _decide(self, name: str, job: Job, outcome: Outcome) -> None:
        self._reserve.pop(name, None)
        if self.properties[name].kind is Kind.SOMETIMES:
            self.properties[name] = replace(self.properties[name], verdict="holds")
            return
        plan = outcome.plan or plan_of(outcome.steps)
        job = replace(job, plan=plan, loosely=False, by_blocks=False, postponed=(), tell=name)
        again = told_by(self._run_now, job, self._blueprint)
        if name not in again.found or again.told is None:
            pairs = zip(outcome.steps, again.steps, strict=False)
            lines = next(((old.line, new.line) for old, new in pairs if old.line != new.line), None)
            last = next((step.line for step in reversed(outcome.steps) if step.line), None)
            raise Diverged(*(lines or (last, last)))
        self.properties[name] = again.told

    def conclude(self, *, is_sampled: bool) -> None:
        """Decide the properties that no execution did, once all have been run. Some kinds `is_sampled`."""
        for name in filter(self._is_open, self.properties):
            self.properties[name] = self._covered(self.properties[name], is_sampled)

    def _covered(self, found: PropertyResult, is_sampled: bool) -> PropertyResult:
        bound = self._blueprint.bound
        within = "" if bound is None else f" within preemptions={bound}"
        if found.kind is Kind.SOMETIMES and is_sampled:
            return found
        if found.kind is Kind.SOMETIMES:
            return replace(found, verdict="violated", message=f"it is true in no execution{within}")
        if found.kind is Kind.AT_END and not self.has_ended:
            return replace(found, verdict="violated", message="never checked: no execution comes to an end")
        return replace(found, verdict="holds")


def _preemptions(outcome: Outcome, name: str) -> int:
    """How many an execution had made when a property failed."""
    return sum(dict(step.options)[step.actor] for step in outcome.steps[: outcome.found[name]])
