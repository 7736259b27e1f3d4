"""Runs one schedule of a scenario with its trace: to confirm a counterexample, or to try it on a fix."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

from mcheck._engines.limits import Limits
from mcheck._engines.options import Options, Progress
from mcheck._engines.scenario.blueprint import Blueprint
from mcheck._engines.scenario.preamble.comparing import inherited_orders
from mcheck._engines.scenario.preamble.restarts import redrawn_variables
from mcheck._engines.scenario.sandbox.pool import INTERVAL, Pool
from mcheck._engines.scenario.steps import Job, Outcome, other_orders
from mcheck._engines.scenario.straying import after_straying
from mcheck._engines.scenario.telling.blaming import Blame
from mcheck._engines.scenario.telling.folding import folded
from mcheck._engines.scenario.world.schedulers import nearby
from mcheck._results.result import Replay, Result
from mcheck._results.tracefile import Counterexample
from mcheck._runtime.errors import ModelError, UsageError
from mcheck._spec.kinds import Kind
from mcheck._spec.scenario import Scenario

DEFAULT_SECONDS = 60
_LONGEST_LINE, _MOST_NEARBY = 16, 32  # operations on one line, and schedules tried beside the saved one
# Of the time limit, in the processor's time. Code that spins until a thread acts may never end when repeated.
_PREAMBLES_SHARE = 0.25


def limits_for(pool: Pool, options: Options, progress: Callable[[Progress], None] | None = None) -> Limits:
    """The limits of a run, which cover its executions."""
    limits = Limits(replace(options, max_seconds=options.max_seconds or DEFAULT_SECONDS), progress)
    limits.elsewhere, limits.interval = pool.memory, INTERVAL
    return limits


class Unfinished(Exception):
    """A job was cut short by a limit. Its argument is that limit, as a phrase."""


def run_now(pool: Pool, job: Job, limits: Limits, should_stop: Callable[[], bool]) -> Outcome:
    """Run a job ahead of all that are waiting."""
    outcome = pool.outcome(pool.submit(job, first=True), should_stop)
    if outcome is None or outcome.halted:
        raise Unfinished(outcome.halted if outcome else limits.stopped)
    return outcome


def look_into_preamble(pool: Pool, blueprint: Blueprint, limits: Limits) -> list[str]:
    """Do this before any other job. The result is what has to be assumed."""
    left = (blueprint.options.max_seconds or DEFAULT_SECONDS) * _PREAMBLES_SHARE
    used = 0.0  # by the job that is running

    def should_stop() -> bool:
        nonlocal used
        used = max(used, pool.processor_seconds())
        return limits.poll() or used > left

    def run(job: Job) -> Outcome | None:
        nonlocal left, used
        left, used = left - used, 0.0
        if left < 0:
            return None
        try:
            outcome = pool.outcome(pool.submit(job, first=True), should_stop)
        except ModelError:
            return None
        if limits.stopped:
            raise Unfinished(limits.stopped)
        if outcome is None:
            pool.cancel(0)
        return outcome

    try:
        pool.inherited, assumed = inherited_orders(blueprint, run)
    except ModelError:
        if used > left:  # with more time, it might have been run again
            raise Unfinished("the quarter of the time limit that imports and fixtures get") from None
        raise
    pool.redrawn, of_restarts = redrawn_variables(blueprint, run)
    return assumed + of_restarts


def told_by(run: Callable[[Job], Outcome], job: Job, blueprint: Blueprint) -> Outcome:
    """Run a job that gives a trace, and then the few that show which accesses decide its failure."""
    return explained(run, job, narrated(run, job, blueprint), blueprint)


def explained(run: Callable[[Job], Outcome], job: Job, outcome: Outcome, blueprint: Blueprint) -> Outcome:
    """Name and mark the racing pair, and fold the rest. A limit that is reached here loses only the pair."""
    told, account = outcome.told, outcome.account
    if not told or not account:
        return outcome
    if told.verdict == "violated" and told.name == job.tell:
        goals = [name for name, rule in blueprint.properties.items() if rule.kind is Kind.SOMETIMES]
        blame = Blame(partial(narrated, run, blueprint=blueprint), job, outcome, goals)
        with suppress(Unfinished):
            told, account = blame.result(), blame.account
    assert told.trace
    outcome.told = replace(told, trace=folded(told.trace, account))
    return outcome


def narrated(run: Callable[[Job], Outcome], job: Job, blueprint: Blueprint) -> Outcome:
    """Run a job that gives a trace. If the interpreter dies, the trace is of the steps up to there."""
    outcome = run(job)
    if outcome.plan is not None and not job.reversal:
        [(name, steps)] = outcome.found.items()
        outcome = run(replace(job, tell=name, dies_at=steps - 1, death=(outcome.death, outcome.line)))
    if told := outcome.told:
        home = blueprint.home + os.sep  # an execution has another working directory
        outcome.told = replace(told, message=told.message.replace(home, ""))
    return outcome


def _under_each_seed(run: Callable[[Job], Outcome], job: Job, blueprint: Blueprint) -> tuple[Job, Outcome]:
    """A trace does not say in which order its sets were, so look for one in which its property fails."""
    jobs, tried = [job], []
    for job in jobs:
        outcome = narrated(run, job, blueprint)
        while job.tell not in outcome.found and not outcome.racy <= job.racy:  # as where an invariant looks
            job = replace(job, racy=job.racy | outcome.racy)
            outcome = narrated(run, job, blueprint)
        if job.tell in outcome.found:
            return job, outcome
        tried.append((job, outcome))
        jobs += other_orders(job, outcome)
    return max(tried, key=lambda each: (bool(each[1].found), bool(each[1].stopped)))


def _nearby_recurrence(
    run: Callable[[Job], Outcome], job: Job, blueprint: Blueprint
) -> tuple[Job, Outcome] | None:
    """Move each pre-emption in turn along its line, whose accesses another version may count differently."""
    turns = job.turns or []
    moved = (
        nearby(turns, at, times)
        for times in range(1, _LONGEST_LINE)
        for at, turn in enumerate(turns)
        if ": " in (turn.until or "")
    )
    for schedule in islice(moved, _MOST_NEARBY):
        outcome = narrated(run, other := replace(job, turns=schedule), blueprint)
        if job.tell in outcome.found:
            return other, outcome
    return None


def replay(
    example: Counterexample,
    cls: type[Scenario],
    params: Mapping[str, Any],
    verify: Callable[[type[Scenario], Mapping[str, Any], Options], Result],
    *,
    unconfined: bool = False,
    debug: bool = False,
) -> Replay:
    """Follow a saved schedule as far as the code allows, and then let it run to its end.

    If the code does not allow all of it, a pass shows little, so `verify` looks for the violation nearby.
    """
    blueprint = Blueprint(cls, params, Options(threads=1, unconfined=unconfined), every=True, debugs=debug)
    name, known, schedule = example.property.name, blueprint.blank_properties(), example.trace().schedule
    if schedule is None:
        raise UsageError(f"The trace is of a Protocol, and {cls.__name__} is a Scenario. Verify it instead.")
    if name not in known or known[name].kind is Kind.SOMETIMES:
        raise UsageError(
            f"{cls.__name__} has no property named {name!r} that a trace can violate, so "
            f"this one would prove "
            f"nothing. Its properties are: {', '.join(known)}."
        )
    if not all(
        turn.actor and set(turn.actor) <= set("0123456789abcdef") and min(turn.choices, default=0) >= 0
        for turn in schedule
    ):
        raise UsageError("The trace's schedule is damaged. `mcheck verify` saves a new one.")
    with Pool(blueprint) as pool:
        limits = limits_for(pool, blueprint.options)
        try:
            run = partial(run_now, pool, limits=limits, should_stop=limits.poll)
            look_into_preamble(pool, blueprint, limits)
            job, outcome = _under_each_seed(run, Job(turns=schedule, tell=name), blueprint)
            if name not in outcome.found:
                job, outcome = _nearby_recurrence(run, job, blueprint) or (job, outcome)
            if not outcome.found and (outcome.stopped or outcome.skip):
                raise Unfinished(outcome.stopped or "it skips itself")
            outcome = explained(run, job, outcome, blueprint)
            if debug and outcome.found:
                run_now(pool, replace(job, debugs=True), limits, bool)
        except Unfinished as limit:
            raise ModelError(
                f"The replay on {cls.__name__} stopped before its end ({limit}), so it shows nothing. Run "
                "`mcheck verify` on it."
            ) from None
    told = outcome.told
    assert told and told.trace
    replayed = Replay(cls.__name__, blueprint.params, told.verdict == "violated" and told.name == name, told)
    if replayed.recurs:
        return replayed
    if told.verdict == "violated":
        return replace(
            replayed, step=len(told.trace.steps), reason=f"it violates {told.name}: {told.message}"
        )
    step, why = outcome.parting or (None, "the same schedule runs to its end")
    replayed = replace(replayed, step=step, reason=f"{why}, and {name} is not violated")
    replayed = after_straying(replayed, example, outcome, blueprint, verify)
    if debug and replayed.recurs:
        other = replace(example, property=replayed.property)
        replay(other, cls, params, verify, unconfined=unconfined, debug=True)
    return replayed
