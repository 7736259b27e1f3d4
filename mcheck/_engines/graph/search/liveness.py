"""Decides @eventually on the state graph. The passes over the graph are the core's.

On a graph reduced by symmetry, a step that names an identity is another instance in each member of an
orbit. Such steps are taken to be unfair there, which only adds loops: a pass stands, and a loop is a
counterexample if it is still fair with real names. Otherwise the answer needs the full graph.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from mcheck._engines.graph.compiling.compiled import Compiled
from mcheck._engines.graph.search import paths
from mcheck._engines.graph.search.paths import StatePath
from mcheck._engines.graph.search.search import Search
from mcheck._engines.graph.search.traces import enabled_along, route_of
from mcheck._engines.graph.steps.instances import Instance
from mcheck._real.violations import Breach, passed_over, violation
from mcheck._results.result import PropertyResult
from mcheck._spec.kinds import Kind
from mcheck._spec.rules import Rule

_FAIRNESS = {None: 0, "weak": 1, "strong": 2}


class NeedsFullGraph(Exception):
    """The reduced graph cannot decide a property."""


class _Failure(NamedTuple):
    """A path on which one instance of an @eventually fails."""

    goal: Instance
    why: str
    worst: int | None
    path: StatePath


def names_identities(compiled: Compiled, name: str) -> bool:
    return compiled.symmetric and any(goal.has_identity() for goal in compiled.instances(name, b""))


def eventually(search: Search, rule: Rule, blank: PropertyResult) -> PropertyResult:
    """The verdict on a property. On part of the graph only a violation can be found."""
    compiled, core, declared = search.compiled, search.core, rule.declared
    afters = {
        (after.rule.owner, after.terms): after for after in compiled.instances(f"after {rule.name}", b"")
    }
    failures: list[_Failure] = []
    worst_cases = []
    for goal in compiled.instances(rule.name, b""):
        after = afters.get((goal.rule.owner, goal.terms))
        owed = core.label(after.step) if after else None
        if owed is not None and 1 not in owed:
            continue
        reached = core.label(goal.step)
        fairness = bytes(_fairness(compiled, step) for step in compiled.steps)
        counts = [
            step.kind is Kind.ACTION and declared.counting in (None, step.rule.name)
            for step in compiled.steps
        ]
        counted = None if declared.within is None else bytes(counts)
        why, worst, lasso, loop, start = core.eventually(
            reached, owed, fairness, counted, declared.within or 0
        )
        worst_cases.append(worst or 0)
        if why != "holds":
            with search.limits.lifted():
                path = paths.lift_lasso(compiled, lasso, loop)
                path.owed_from = start
                if why == "loops" and not _is_fair(compiled, path):
                    if search.complete:
                        raise NeedsFullGraph
                    continue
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
    if not search.complete:
        return blank
    if not worst_cases:
        reason = "its after= is never true" if afters else "its domain is empty"
        return replace(blank, verdict="violated", message=f"never checked: {reason}")
    return replace(blank, verdict="holds", worst_case=None if declared.within is None else max(worst_cases))


def _fairness(compiled: Compiled, step: Instance) -> int:
    fair = step.rule.declared.fair
    return (
        0
        if not fair or step.kind is not Kind.ACTION or (compiled.symmetric and step.has_identity())
        else _FAIRNESS[fair]
    )


def _is_fair(compiled: Compiled, path: StatePath) -> bool:
    passed = passed_over(enabled_along(compiled, path)[path.loop :], path.taken[path.loop :])
    return not any(
        step.rule.declared.fair == "strong" or (step.rule.declared.fair == "weak" and always)
        for step, always in passed.items()
    )
