"""In the caller: finds the variables to which a restart would give other values, such as an id or a time."""

from __future__ import annotations

from mcheck._engines.scenario.blueprint import Blueprint
from mcheck._engines.scenario.preamble.comparing import Run
from mcheck._engines.scenario.preamble.modules import behind
from mcheck._engines.scenario.steps import Holder, Job, Preamble

_UNKNOWN = "a restart gives your modules' variables the values that they have now"


def redrawn_variables(blueprint: Blueprint, run: Run) -> tuple[list[Holder], list[str]]:
    """Import the user's modules as two later lives would. The second result is what has to be assumed."""
    roots = {blueprint.cls.__module__, *(function.__module__ for function in blueprint.functions())}
    is_mortal = any(declared.crashes for _, declared in blueprint.processes.values())
    modules = tuple(module.__name__ for module in behind(roots)) if is_mortal else ()
    if not modules:
        return [], []
    outcomes = [run(Job(turns=[], repeats=Preamble(modules, life=life))) for life in (1, 2)]
    reports = [outcome.repeated for outcome in outcomes if outcome and outcome.repeated]
    if len(reports) < len(outcomes):
        return [], [_UNKNOWN]
    first, second = (report.own_parts for report in reports)
    return [holder for holder in first if first[holder] != second.get(holder)], []
