"""The function that has asked for the check, as the last of the fixtures that a repetition runs."""

from __future__ import annotations

import inspect
from functools import partial
from types import CellType, FrameType, FunctionType
from typing import Any

from mcheck._engines.scenario.blueprint import Blueprint
from mcheck._engines.scenario.rewriting.watching import watcher
from mcheck._runtime.variables import variables_of
from mcheck._spec.fixtures import Fixture, first_value

CALLER = "the caller"


def _function_of(frame: FrameType) -> FunctionType:
    variables, code = variables_of(frame), frame.f_code
    cells = (CellType(variables[name]) if name in variables else CellType() for name in code.co_freevars)
    return FunctionType(code, frame.f_globals, closure=tuple(cells))


def _call_again(function: FunctionType, frame: FrameType, real: dict[str, Any], made: dict[str, Any]) -> None:
    """An argument that is the value of a fixture is replaced by that fixture's new value."""
    variables = variables_of(frame)
    variables |= {name: made[name] for name in real if name in variables and variables[name] is real[name]}
    signature = inspect.signature(function)
    bound = inspect.BoundArguments(signature, {name: variables[name] for name in signature.parameters})
    watcher.leave_plain(function.__code__)
    first_value(function(*bound.args, **bound.kwargs))


def preparations(blueprint: Blueprint) -> list[Fixture]:
    """All that ran between the imports and the check, in order."""
    fixtures, values = blueprint.fixtures
    frames = blueprint.call.frames if blueprint.call else []
    if not frames or frames[-1].f_code.co_name == "<module>":  # which is run again like any import
        return fixtures
    function = _function_of(frames[-1])
    return [*fixtures, Fixture(CALLER, function, partial(_call_again, function, frames[-1], values))]
