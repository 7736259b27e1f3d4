"""Decides @eventually, with or without a bound."""

from __future__ import annotations

from dataclasses import replace
from typing import Literal, NamedTuple

from mcheck._engines.graph.liveness.fair_paths import FairPaths
from mcheck._engines.graph.liveness.silent_ticks import SilentTicks
from mcheck._engines.graph.search.paths import StatePath
from mcheck._engines.graph.search.traces import enabled_along, route_of
from mcheck._engines.graph.steps.instances import Instance
from mcheck._real.violations import Breach, violation
from mcheck._results.result import PropertyResult
from mcheck._spec.kinds import Kind
from mcheck._spec.rules import Rule


class _Failure(NamedTuple):
    """A path on which one instance of an @eventually fails."""

    goal: Instance
    why: Literal["ends", "loops", "repeats", "late"]
    worst: int | None
    path: StatePath


def eventually(paths_of: FairPaths, rule: Rule, blank: PropertyResult) -> PropertyResult:
    """The verdict on a property. On part of the graph only a violation can be found."""
    search = paths_of.search
    compiled, core, declared = search.compiled, search.core, rule.declared
    afters = {
        (after.rule.owner, after.terms): after for after in compiled.instances(f"after {rule.name}", b"")
    }
    failures: list[_Failure] = []
    worst_cases = []
    ticks, silent = SilentTicks(paths_of, declared.counting), None
    for goal in compiled.instances(rule.name, b""):
        after = afters.get((goal.rule.owner, goal.terms))
        owed = core.label(after.step) if after else None
        if owed is not None and 1 not in owed:
            continue
        reached = core.label(goal.step)
        fairness, leaders = paths_of.fairness()
        counts = [
            step.kind is Kind.ACTION and declared.counting in (None, step.rule.name)
            for step in compiled.steps
        ]
        counted = None if declared.within is None else bytes(counts)
        why, worst, lasso, loop, start = core.eventually(
            reached, owed, fairness, counted, declared.within or 0, leaders
        )
        worst_cases.append(worst or 0)
        if why == "holds":
            silent = silent or ticks.while_owed(reached, owed)
        else:
            path = paths_of.lift(why, lasso, loop)
            if path is None:
                continue
            path.owed_from = start
            failures.append(_Failure(goal, why, worst, path))
            if why != "late":
                break
    if failures:
        failure = min(failures, key=lambda failure: (failure.why == "late", -(failure.worst or 0)))
        with search.limits.lifted():
            breach = Breach(route_of(compiled, failure.path), failure.goal, failure.why)
            found = violation(compiled.model, blank, breach, enabled_along(compiled, failure.path))
        if failure.why == "late" and search.complete:
            return replace(found, worst_case=failure.worst, within=blank.within)
        return found
    if silent:
        message = (
            f"no timer runs {silent}, so any number of {declared.counting} steps can pass while it is false"
        )
        hint = (
            f"a {declared.counting} with idle=True waits for every message, and for every action that is not "
            "itself idle or optional."
        )
        return replace(blank, verdict="violated", message=message, hint=hint)
    if not search.complete:
        return blank
    if not worst_cases:
        reason = "its after= is never true" if afters else "its domain is empty"
        return replace(blank, verdict="violated", message=f"never checked: {reason}")
    return replace(blank, verdict="holds", worst_case=None if declared.within is None else max(worst_cases))
