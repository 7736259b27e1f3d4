"""Runs one schedule of a scenario with its trace: to confirm a counterexample, or to try it on a fix."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from mcheck._engines.options import Options
from mcheck._engines.scenario.blueprint import Blueprint
from mcheck._engines.scenario.isolation.pool import Pool
from mcheck._engines.scenario.steps import Job, Outcome
from mcheck._results.result import Replay
from mcheck._results.tracefile import Counterexample
from mcheck._runtime.errors import UsageError
from mcheck._spec.kinds import Kind
from mcheck._spec.scenario import Scenario


def told_by(pool: Pool, job: Job, blueprint: Blueprint) -> Outcome:
    """Run a job that gives a trace. If the interpreter dies, the trace is of the steps up to there."""
    outcome = pool.run(job)
    if outcome.plan is not None:
        [(name, steps)] = outcome.found.items()
        outcome = pool.run(Job(outcome.plan, tell=name, dies_at=steps - 1, death=outcome.death))
    if told := outcome.told:
        home = blueprint.home + os.sep  # an execution has another working directory
        outcome.told = replace(told, message=told.message.replace(home, ""), hint=told.hint.replace(home, ""))
    return outcome


def replay(
    example: Counterexample, cls: type[Scenario], params: Mapping[str, Any], *, debug: bool = False
) -> Replay:
    """Follow a saved schedule as far as the code allows, and then let it run to its end."""
    blueprint = Blueprint(cls, params, Options(threads=1), every=True)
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
        outcome = told_by(pool, Job(turns=schedule, tell=name), blueprint)
        if debug and outcome.found:
            pool.run(Job(turns=schedule, tell=name, debugs=True))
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
    return replace(replayed, step=step, reason=f"{why}, and {name} is not violated")
