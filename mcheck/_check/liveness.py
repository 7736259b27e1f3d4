"""Decides @eventually on the state graph. The passes over the graph are the core's.

On a graph reduced by symmetry, a step that names an identity is another instance in each member of an
orbit. Such steps are taken to be unfair there, which only adds loops: a pass stands, and a loop is a
counterexample if it is still fair with real names. Otherwise the answer needs the full graph.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from mcheck._check import routes
from mcheck._check.result import Explanation, PropertyResult
from mcheck._check.routes import Route
from mcheck._check.search import Search
from mcheck._check.stepper import Stepper
from mcheck._check.traces import Retelling, irreproducible, label
from mcheck._compile.compiled import Compiled
from mcheck._compile.instances import Instance
from mcheck._model.rules import Rule

_FAIRNESS = {None: 0, "weak": 1, "strong": 2}


class NeedsFullGraph(Exception):
    """The reduced graph cannot decide a property."""


class Miss(NamedTuple):
    goal: Instance
    after: Instance | None
    why: str
    worst: int | None
    route: Route


def names_identities(compiled: Compiled, name: str) -> bool:
    return compiled.symmetric and any(goal.has_identity() for goal in compiled.instances(name, b""))


def eventually(search: Search, rule: Rule, blank: PropertyResult) -> PropertyResult:
    """The verdict on a property. On part of the graph only a violation can be found."""
    compiled, core, declared = search.compiled, search.core, rule.declared
    afters = {
        (after.rule.owner, after.terms): after for after in compiled.instances(f"after {rule.name}", b"")
    }
    misses: list[Miss] = []
    worst_cases = []
    for goal in compiled.instances(rule.name, b""):
        after = afters.get((goal.rule.owner, goal.terms))
        owed = core.label(after.step) if after else None
        if owed is not None and 1 not in owed:
            continue
        reached = core.label(goal.step)
        fairness = bytes(_fairness(compiled, step) for step in compiled.steps)
        counts = [
            step.mode == "action" and declared.counting in (None, step.rule.name) for step in compiled.steps
        ]
        counted = None if declared.within is None else bytes(counts)
        why, worst, path, loop, start = core.eventually(
            reached, owed, fairness, counted, declared.within or 0
        )
        worst_cases.append(worst or 0)
        if why != "holds":
            with search.limits.lifted():
                route = routes.lift_lasso(compiled, path, loop)
                route.owed_from = start
                if why == "loops" and not is_fair(compiled, route):
                    if search.complete:
                        raise NeedsFullGraph
                    continue
            misses.append(Miss(goal, after, why, worst, route))
            if why != "late":
                break
    if misses:
        miss = min(misses, key=lambda miss: (miss.why == "late", -(miss.worst or 0)))
        with search.limits.lifted():
            return violation(compiled, blank, miss, search.complete)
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
        if not fair or step.mode != "action" or (compiled.symmetric and step.has_identity())
        else _FAIRNESS[fair]
    )


def _starved(compiled: Compiled, route: Route) -> dict[Instance, bool]:
    """The steps that a loop passes over, each with whether it is enabled all the way round."""
    enabled = [{step for step, _ in compiled.successors(state)} for state in route.states[route.loop :]]
    passed = set().union(*enabled).difference(route.taken[route.loop :])
    return {step: all(step in here for here in enabled) for step in sorted(passed, key=Instance.order)}


def is_fair(compiled: Compiled, route: Route) -> bool:
    return not any(
        step.rule.declared.fair == "strong" or (step.rule.declared.fair == "weak" and always)
        for step, always in _starved(compiled, route).items()
    )


def violation(compiled: Compiled, blank: PropertyResult, miss: Miss, complete: bool) -> PropertyResult:
    route, telling = miss.route, Retelling(compiled, miss.route)
    trace = telling.trace()
    explanation = _confirm(compiled, miss, telling.scripts)
    steps = f"{blank.counting} step" if blank.counting else "step"
    message = {
        "ends": "nothing more has to happen, and it is still false",
        "loops": "the system can loop for ever while it stays false",
        "repeats": f"a loop adds {steps}s for ever while it stays false",
        "late": f"it is still false after {blank.within} {steps}{'s' * (blank.within != 1)}",
    }[miss.why]
    found = replace(
        blank,
        verdict="violated",
        trace=trace,
        message=message,
        args=telling.arguments(miss.goal),
        explanation=explanation,
    )
    if miss.why == "late":
        return replace(found, worst_case=miss.worst) if complete else replace(found, within=None)
    if route.loop is None:
        return found
    starved = {
        step: always for step, always in _starved(compiled, route).items() if not step.rule.declared.optional
    }
    hint = _hint(starved) if miss.why == "loops" else ""
    if miss.why == "repeats" and starved:
        hint = "within= bounds every path, fair or not. Use counting= on a tick, or drop the bound."
    return replace(found, starved=[label(compiled, step) for step in starved], hint=hint)


def _hint(starved: dict[Instance, bool]) -> str:
    marked = {
        step: always for step, always in starved.items() if step.rule.declared.domains or not step.rule.shown
    }
    for step in sorted(marked, key=lambda step: not marked[step]):
        if not step.rule.process:
            fair = "weak" if marked[step] else "strong"
            return f'if the real system never passes over {step.rule.name} for ever, give it fair="{fair}".'
    return ""


def _confirm(compiled: Compiled, miss: Miss, scripts: list[list[int]]) -> Explanation | None:
    """On real objects, the goal is owed where the route says and stays false. Gives what it lacks last."""
    route, explanation = miss.route, None
    last_false = len(route.taken) - (miss.why == "late")  # a step that comes too late may reach the goal
    with Stepper(compiled, route.start) as stepper:
        for position in range(len(route.states)):
            if position == route.owed_from and miss.after and stepper.judge(miss.after):
                raise irreproducible(miss.after, position)
            if (route.owed_from or 0) <= position <= last_false:
                if not stepper.judge(miss.goal):
                    raise irreproducible(miss.goal, position)
                if position == last_false:
                    explanation = stepper.dissect(miss.goal, position)
            if position < len(route.taken):
                stepper.take(route.taken[position], scripts[position])
    return explanation
