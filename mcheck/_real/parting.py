"""Says why a saved counterexample does not recur."""

from __future__ import annotations

import os
from textwrap import shorten

from mcheck._real.cursor import Cursor
from mcheck._real.describe import source_at
from mcheck._real.instances import RuleInstance
from mcheck._real.matching import differences, named
from mcheck._real.model import Model
from mcheck._real.monitor import Obligations
from mcheck._real.routes import Route
from mcheck._real.runs import RecordingRun
from mcheck._results.data import show
from mcheck._results.masked import masked
from mcheck._results.result import PropertyResult, Step, Trace
from mcheck._runtime.errors import Disabled
from mcheck._runtime.places import raising_line
from mcheck._spec.kinds import Kind, When

_WIDTH = 60  # of a value in a sentence


def first_difference(saved: Trace, trace: Trace) -> tuple[int | None, str]:
    """The first state in which two traces differ, and how."""
    pairs = enumerate(zip(saved.states(), trace.states(), strict=False))
    found = [(number, *change) for number, states in pairs for change in differences("", *states)]
    if not found:
        return None, ""
    # What differs from the start is usually a parameter, and what it leads to says more.
    given = {path for number, path, _, _ in found if not number}
    number, path, old, new = next((change for change in found if change[1] not in given), found[0])
    was, now = (shorten(show(masked(value)), _WIDTH, placeholder=" ...") for value in (old, new))
    return number, f"{path} is {now}, not {was}"


def why_not_violated(
    cursor: Cursor, blank: PropertyResult, loop: int | None, obligations: Obligations
) -> str:
    """Why a property survives a route that took all of the trace's steps."""
    name = blank.name
    if name == "no_exceptions":
        return "no step raises"
    if blank.kind is Kind.EVENTUALLY and not any(obligations):
        return f"{name} is not left owed"
    if loop is not None and blank.kind in (Kind.FORMULA, Kind.REFINES):
        return f"the loop is no counterexample: {name} holds on it, or a fair step would have to leave it"
    if loop is not None and name == "no_deadlock":
        return "the loop is no deadlock: the process can still finish"
    if loop is not None:
        owed = any(each and each.since <= loop for each in obligations)
        why = "a fair step would have to leave it" if owed else f"{name} comes true on it"
        return f"the loop is no counterexample: {why}"
    if blank.kind.when not in (When.STATE, When.EDGE) and (step := cursor.required_step()):
        return f"the run is not over: {cursor.model.label(step)} can still happen"
    return f"{name} holds"


def why_not_taken(cursor: Cursor, step: Step) -> str:
    """Why the trace's next step cannot be taken at the cursor."""
    model = cursor.model
    rules = model.rules(Kind.ACTION, step.action)
    if not rules:
        caveat = "if it was renamed, this trace shows nothing"
        return f"{model.cls.__name__} has no step named {step.action}; {caveat}"
    inside = ", ".join(f"{name}={show(value)}" for name, value in step.args.items())
    title = f"{step.action}({inside})" if inside else step.action
    if step.actor not in (None, *step.args.values()):
        title = str(step.actor) if any(rule.process for rule in rules) else f"{step.actor}'s {title}"
    instances = named(model, cursor.objects, step)
    if any(map(cursor.is_enabled, instances)):
        return f"{title} can no longer choose {', '.join(show(choice.value) for choice in step.choices)}"
    return f"{title} {_obstacle(cursor, instances[0], step) if instances else _absent(step)}"


def lacks_step(model: Model, route: Route, step: Step) -> bool:
    """Whether the protocol has no such step at all, as opposed to one that it forbids after this route.

    It may lack the name, or the agent or argument. A domain that changes as the protocol runs is a guard.
    """
    rules = model.rules(Kind.ACTION, step.action)
    if not rules:
        return True
    with model.after(route) as objects:
        if _is_arrival(step) or named(model, objects, step):
            return False
        now = [model.heading(instance) for instance in model.instances(rules, objects)]
    with model.after(route, 0) as objects:
        return bool(now) and now == [model.heading(instance) for instance in model.instances(rules, objects)]


def _is_arrival(step: Step) -> bool:
    return any(event.kind in ("deliver", "duplicate", "drop") for event in step.events)


def _obstacle(cursor: Cursor, instance: RuleInstance, step: Step) -> str:
    stepper, rule = cursor.objects, instance.rule
    error = stepper.perform(RecordingRun("step", (), stepper.describer), instance)
    if not isinstance(error, Disabled):
        is_changed = error is not None or stepper.state().unordered() != cursor.states[-1].unordered()
        return "is idle, and another step has to happen first" if is_changed else "would change nothing"
    if source := source_at(raising_line(error.__traceback__)):
        return f"is stopped by {source.text} ({os.path.basename(source.file)}:{source.line})"
    if rule.process:
        return "has finished, or is waiting"
    if rule.declared.budget is not None or step.fault:
        return "is not enabled: its budget may be spent"
    return "is not enabled"


def _absent(step: Step) -> str:
    why = "that message is not in flight" if _is_arrival(step) else "its arguments are not in its domains"
    return f"is not enabled: {why}"
