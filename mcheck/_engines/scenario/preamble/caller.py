"""The function that has asked for the check, as the last of the fixtures that a repetition runs."""

from __future__ import annotations

import inspect
from functools import partial
from types import CellType, FrameType, FunctionType
from typing import Any

from mcheck._engines.scenario.blueprint import Blueprint
from mcheck._engines.scenario.rewriting.watching import watcher
from mcheck._runtime.places import code_of
from mcheck._runtime.variables import variables_of
from mcheck._spec.fixtures import Fixture, first_value

CALLER = "the caller"


def _frame(blueprint: Blueprint) -> FrameType | None:
    """None for a module's code, which is run again like any import."""
    frames = blueprint.call.frames if blueprint.call else []
    return frames[-1] if frames and frames[-1].f_code.co_name != "<module>" else None


def _function_of(frame: FrameType) -> FunctionType:
    variables, code = variables_of(frame), frame.f_code
    cells = (CellType(variables[name]) if name in variables else CellType() for name in code.co_freevars)
    return FunctionType(code, frame.f_globals, closure=tuple(cells))


def other_arguments(blueprint: Blueprint) -> dict[str, Any]:
    """What the caller has from elsewhere than fixtures. A repetition gives it these as they are by now."""
    if not (frame := _frame(blueprint)):
        return {}
    fixtures, variables, code = blueprint.fixtures, variables_of(frame), frame.f_code
    test = code_of(fixtures.test)
    # In a fork, the test's function has other code.
    is_test = test and (test.co_filename, test.co_firstlineno) == (code.co_filename, code.co_firstlineno)
    return {
        name: variables.get(name)
        for name in (*inspect.signature(_function_of(frame)).parameters, *code.co_freevars)
        if not (name in fixtures.values and (is_test or variables.get(name) is fixtures.values[name]))
    }


def _call_again(function: FunctionType, others: dict[str, Any], made: dict[str, Any], _: object) -> None:
    signature, values = inspect.signature(function), made | others
    bound = inspect.BoundArguments(signature, {name: values[name] for name in signature.parameters})
    watcher.leave_plain(function.__code__)
    first_value(function(*bound.args, **bound.kwargs))


def preparations(blueprint: Blueprint) -> list[Fixture]:
    """All that ran between the imports and the check, in order."""
    if not (frame := _frame(blueprint)):
        return blueprint.fixtures.users
    function = _function_of(frame)
    caller = Fixture(CALLER, function, partial(_call_again, function, other_arguments(blueprint)))
    return [*blueprint.fixtures.users, caller]
