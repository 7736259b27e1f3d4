"""Judges a replay that passed without following its trace, which by itself shows nothing.

A fix often keeps the saved schedule from happening, but so does renaming a variable. A search tells the two
apart.
"""

from __future__ import annotations

import linecache
import types
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from mcheck._engines.options import Options
from mcheck._engines.scenario.blueprint import Blueprint
from mcheck._engines.scenario.steps import CLOCK_ACTORS, Outcome
from mcheck._results.data import show
from mcheck._results.result import PropertyResult, Replay, Result, Trace, Turn
from mcheck._results.tracefile import Counterexample
from mcheck._runtime.errors import ModelError
from mcheck._spec.scenario import Scenario

# A schedule that a fix has stopped is the usual case in a test suite, so its search is short. Most violations
# are found within some tens of executions.
_EXECUTIONS, _SECONDS = 100, 10


def _missing_line(schedule: list[Turn], outcome: Outcome) -> str | None:
    """A line at which the schedule switches, and that the code no longer has."""
    segments = outcome.account.segments if outcome.account else []
    lines = {segment.operation.partition(": ")[2] for segment in segments}
    for file in {step.line[0] for step in outcome.steps if step.line}:
        lines.update(line.strip() for line in linecache.getlines(file))
    wanted = ((turn.until or "").partition(": ")[2] for turn in schedule)
    return next((line for line in wanted if line and line not in lines), None)


def _chosen(trace: Trace) -> list[str]:
    choices = [*trace.initial_choices, *(choice for step in trace.steps for choice in step.choices)]
    return [show(choice.value) for choice in choices]


def _as_bounded_as(schedule: list[Turn], blueprint: Blueprint) -> type[Scenario]:
    """The scenario, with no more pre-emptions than the schedule has."""
    cls = blueprint.cls
    bound = sum(turn.until is not None or int(turn.actor, 16) in CLOCK_ACTORS for turn in schedule)
    bound = bound if blueprint.bound is None else min(bound, blueprint.bound)
    members = {"__module__": cls.__module__, "__qualname__": cls.__qualname__}
    return types.new_class(cls.__name__, (cls,), {"preemptions": bound}, lambda body: body.update(members))


def after_straying(
    replayed: Replay,
    example: Counterexample,
    outcome: Outcome,
    blueprint: Blueprint,
    verify: Callable[[type[Scenario], Mapping[str, Any], Options], Result],
) -> Replay:
    """`replayed` has passed, in the execution with this outcome."""
    name, schedule = example.property.name, example.trace().schedule or []
    assert replayed.property.trace
    missing, chosen = _missing_line(schedule, outcome), _chosen(example.trace())
    if not missing and not outcome.parting and _chosen(replayed.property.trace)[: len(chosen)] == chosen:
        return replayed
    cls, options = _as_bounded_as(schedule, blueprint), blueprint.options
    if not missing:
        options = replace(options, max_states=_EXECUTIONS * len(outcome.steps), max_seconds=_SECONDS)
    result = verify(cls, blueprint.given, options)
    if result.verdict == "violated" and result[name].verdict == "incomplete":
        result = verify(cls, blueprint.given, replace(options, keep_going=True))
    found: PropertyResult = result[name]
    why = f"the trace switches at `{missing}`, which the code no longer has" if missing else ""
    if found.verdict == "violated" and found.trace:
        note = f"{why or 'the code no longer allows the steps of the trace'}, so this is another way there"
        return replace(replayed, recurs=True, property=found, step=None, reason="", notes=[note])
    if missing and found.verdict != "holds":
        raise ModelError(
            f"The replay on {cls.__name__} shows nothing: {why}, and a search for other ways to violate "
            f"{name} stopped before its end ({result.stopped}). Run `mcheck verify` on it, and if that "
            "passes, delete the trace."
        )
    extent = (
        "no other schedule with as few pre-emptions violates it"
        if found.verdict == "holds"
        else f"none of {result.executions:,} other executions violates it, though that is not all of them"
    )
    return replace(replayed, notes=[f"the trace cannot be followed to its end, and {extent}"])
