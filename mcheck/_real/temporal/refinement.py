"""Judges a refinement along one route, and says how it fails."""

from __future__ import annotations

from itertools import pairwise

from mcheck._real.model import Model
from mcheck._real.routes import Route
from mcheck._real.temporal.abstraction import Abstraction
from mcheck._real.temporal.fairness import unfair_to
from mcheck._values.terms import Term


def images_along(model: Model, abstraction: Abstraction, route: Route) -> list[Term]:
    with model.after(route, 0) as stepper:
        images = [abstraction.state(stepper.image(abstraction.rule))]
        for move in route.moves:
            stepper.take(move)
            abstraction.steps(images[-1])  # so that it has made the next state itself, if it can
            images.append(abstraction.state(stepper.image(abstraction.rule)))
    return images


def bad_start(abstraction: Abstraction, state: Term) -> str | None:
    if state in abstraction.initial:
        return None
    example = min(map(abstraction.show, abstraction.initial))
    begins = "it begins in" if len(abstraction.initial) == 1 else "one of them is"
    return "\n".join(
        [
            f"the start is no initial state of {abstraction.cls.__name__}",
            f"it maps to: {abstraction.show(state)}",
            f"{begins}: {example}",
        ]
    )


def bad_step(abstraction: Abstraction, before: Term, after: Term, label: str) -> str | None:
    name, steps = abstraction.cls.__name__, abstraction.steps_once_reached(before)
    if before == after or steps.allows(after):
        return None
    could = abstraction.alternatives(before, steps.targets)
    return "\n".join(
        [
            f"{label} is no step of {name}",
            f"before: {abstraction.show(before)}",
            f"after:  {abstraction.show(after)}",
            f"{name} could have done:" if could else f"{name} can do nothing there",
            *could,
        ]
    )


def bad_end(abstraction: Abstraction, state: Term) -> str | None:
    required = abstraction.steps_once_reached(state).required()
    if not required:
        return None
    return "\n".join(
        [
            f"nothing more has to happen, but {abstraction.cls.__name__} is not at an end",
            f"the last state maps to: {abstraction.show(state)}",
            "one of these has to happen there:",
            *abstraction.alternatives(state, required),
        ]
    )


def bad_loop(abstraction: Abstraction, states: list[Term]) -> str | None:
    """`states` go once round the loop, and end where they began."""
    enabled = [list(abstraction.steps_once_reached(state).targets) for state in states[:-1]]
    taken = [
        step
        for before, after in pairwise(states)
        for step, targets in abstraction.steps_once_reached(before).targets.items()
        if after in targets
    ]
    starved = unfair_to(enabled, taken)
    if not starved:
        return None
    step = starved[0]
    often = "again and again" if step.rule.declared.strength == "strong" else "all the time"
    state = next(state for state, here in zip(states, enabled, strict=False) if step in here)
    return "\n".join(
        [
            f"the loop is not fair to {abstraction.cls.__name__}: {abstraction.model.label(step)} is enabled "
            f"{often}, and never happens",
            f"it is enabled in: {abstraction.show(state)}",
        ]
    )
