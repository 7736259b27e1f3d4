"""Turns a route on which a property fails into that property's result."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import nullcontext
from dataclasses import replace
from typing import Any, Literal, NamedTuple

from mcheck._real.describe import source_at, source_of
from mcheck._real.instances import RuleInstance
from mcheck._real.model import Model
from mcheck._real.routes import Route
from mcheck._real.traces import Enabled, irreproducible, trace_of
from mcheck._results.result import PropertyResult
from mcheck._runtime.places import raising_line
from mcheck._spec.catalogue import Catalogue
from mcheck._spec.kinds import Kind, When
from mcheck._spec.rules import BUILT_IN


class Breach(NamedTuple):
    """A route on which one instance of a property fails. For no_exceptions that is the step itself.

    `why` is empty for a safety property. An @eventually stays false while the route "ends", "loops" fairly,
    or "repeats" a step that counts towards its bound, or it is "late". A formula or a refinement has a
    `message` in place of an instance, and `args` are the values of a formula's quantifiers.
    """

    route: Route
    failing: RuleInstance | None
    why: Literal["", "ends", "loops", "repeats", "late"] = ""
    message: str = ""
    args: Mapping[str, Any] = {}


def blank_properties(catalogue: Catalogue) -> dict[str, PropertyResult]:
    """Every property that is checked, undecided."""
    found = {
        name: PropertyResult(
            name,
            rule.kind,
            "incomplete",
            source=source_of(rule.function),
            within=rule.declared.within,
            counting=rule.declared.counting,
        )
        for name, rule in catalogue.properties.items()
    }
    built_in = BUILT_IN if catalogue.can_deadlock else BUILT_IN[:1]
    return found | {name: PropertyResult(name, Kind.BUILT_IN, "incomplete") for name in built_in}


def violation(model: Model, blank: PropertyResult, breach: Breach, enabled: Enabled = ()) -> PropertyResult:
    """The result, with its trace and its explanation. `blank` is the property while it was undecided."""
    route, failing = breach.route, breach.failing
    trace, error = trace_of(model, route, enabled)
    found = replace(blank, verdict="violated", trace=trace)
    if error:
        message = f"{type(error).__name__}: {error}".removesuffix(": ")
        return replace(found, message=message, source=source_at(raising_line(error.__traceback__)))
    if failing is None:
        args = {name: model.describer.value(value) for name, value in breach.args.items()}
        return _with_starved(model, replace(found, message=breach.message, args=args), breach, enabled)
    rule = failing.rule
    last = len(route.moves) - (breach.why == "late")  # a step that comes too late may reach the goal
    earlier = model.after(route, last - 1) if rule.kind.when is When.EDGE else nullcontext()
    with model.after(route, last) as now, earlier as before:
        if rule.kind is Kind.STUCK:
            if route.loop is not None:
                hint = f"if {rule.title} is meant to go on for ever, mark it @process(daemon=True)."
                found = replace(found, args={"process": model.heading(failing)[0]}, hint=hint)
            return replace(found, message=now.explain(failing), source=source_of(rule.function))
        failure = now.judge(failing, before)
        if failure is None:
            raise irreproducible(failing, last)
        agent, arguments = model.heading(failing)
        owner = {} if agent is None else {"self": model.describer.value(rule.owner)}
        found = replace(found, args=owner | arguments, explanation=now.dissect(failing, last))
    if not breach.why:
        return replace(found, message=failure.message, source=failure.source)
    return _with_liveness_reasons(model, found, breach, enabled)


def passed_over(enabled: Enabled, taken: Iterable[RuleInstance]) -> dict[RuleInstance, bool]:
    """The steps that a loop could take and never does, each with whether it is enabled all the way round."""
    went, sets = set(taken), list(map(set, enabled))
    passed = dict.fromkeys(step for here in enabled for step in here if step not in went)
    return {step: all(step in here for here in sets) for step in passed}


def _with_liveness_reasons(
    model: Model, found: PropertyResult, breach: Breach, enabled: Enabled
) -> PropertyResult:
    steps = f"{found.counting} step" if found.counting else "step"
    message = {
        "ends": "nothing more has to happen, and it is still false",
        "loops": "the system can loop for ever while it stays false",
        "repeats": f"a loop adds {steps}s for ever while it stays false",
        "late": f"it is still false after {found.within} {steps}{'' if found.within == 1 else 's'}",
    }[breach.why]
    if breach.why == "late":
        return replace(found, message=message, within=None)  # reports would call its worst case unbounded
    return _with_starved(model, replace(found, message=message), breach, enabled)


def _with_starved(model: Model, found: PropertyResult, breach: Breach, enabled: Enabled) -> PropertyResult:
    route = breach.route
    if route.loop is None:
        return found
    passed = passed_over(enabled[route.loop :], [move.instance for move in route.moves[route.loop :]])
    required = sorted((step for step in passed if not step.rule.declared.optional), key=model.order)
    starved = {step: passed[step] for step in required}
    hint = _hint(starved) if breach.why == "loops" else ""
    if breach.why == "repeats" and starved:
        hint = "within= bounds every path, fair or not. Use counting= on a tick, or drop the bound."
    return replace(found, starved=list(map(model.label, starved)), hint=hint)


def _hint(starved: dict[RuleInstance, bool]) -> str:
    marked = {
        step: always for step, always in starved.items() if step.rule.declared.domains or not step.rule.shown
    }
    for step in sorted(marked, key=lambda step: not marked[step]):
        if not step.rule.process and step.rule.declared.strength != "strong":
            fair = "weak" if marked[step] else "strong"
            return f'if the real system never passes over {step.rule.name} for ever, give it fair="{fair}".'
    return ""
