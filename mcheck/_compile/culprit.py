"""Finds the line that most likely changed or used a variable. Only refusals pay for it."""

from __future__ import annotations

import dis
from collections.abc import Iterable, Mapping
from types import CodeType
from typing import Any

from mcheck._compile.snapshot import Variable

_MUTATORS = frozenset(
    {"append", "appendleft", "extend", "insert", "pop", "popleft", "popitem", "remove", "clear", "sort"}
    | {"reverse", "add", "discard", "update", "setdefault", "put", "set", "write", "acquire", "send"}
    | {"next", "setattr", "__setattr__", "heappush", "heappop", "rotate", "move_to_end"}
)
_STORES = ("STORE_ATTR", "STORE_SUBSCR", "STORE_SLICE", "DELETE_ATTR", "DELETE_SUBSCR")


def _spells(step: dis.Instruction, variable: Variable, code: CodeType, scope: object) -> bool:
    spelt = step.argval if type(step.argval) is tuple and "FAST" in step.opname else (step.argval,)
    if not any(type(part) is str and part == variable.name for part in spelt):
        return False
    by_attribute = step.opname.endswith(("_ATTR", "_METHOD", "_CONST", "IMPORT_FROM"))
    if variable.kind == "the global":
        return "GLOBAL" in step.opname if variable.scope == id(scope) else by_attribute
    if variable.kind == "the closure variable":
        return "DEREF" in step.opname and variable.name in code.co_freevars
    if isinstance(variable.scope, CodeType):
        owner = variable.scope
        same_place = (owner.co_filename, owner.co_firstlineno) == (code.co_filename, code.co_firstlineno)
        return same_place and not by_attribute
    return by_attribute or "GLOBAL" in step.opname


def _lines(code: CodeType) -> dict[int, list[dis.Instruction]]:
    lines: dict[int, list[dis.Instruction]] = {}
    for step in dis.get_instructions(code):
        if step.positions and step.positions.lineno:
            lines.setdefault(step.positions.lineno, []).append(step)
    return lines


def line_that_names(variable: Variable, code: CodeType, scope: object) -> tuple[str, int] | None:
    if variable.name in (
        *code.co_names,
        *code.co_freevars,
        *code.co_varnames,
        *code.co_cellvars,
        *code.co_consts,
    ):
        for line, steps in _lines(code).items():
            if any(_spells(step, variable, code, scope) for step in steps):
                return code.co_filename, line
    return None


def line_that_changes(
    variable: Variable, codes: Iterable[CodeType], scopes: Mapping[CodeType, Any]
) -> tuple[int, tuple[str, int] | None]:
    """The likeliest line, and how sure that is: 1 it changes something, 2 it names the variable, 3 both."""
    best: tuple[int, tuple[str, int] | None] = (0, None)
    for code in codes:
        for line, steps in _lines(code).items():
            naming = [step for step in steps if _spells(step, variable, code, scopes.get(code))]
            changes = any(
                step.opname in _STORES or (type(step.argval) is str and step.argval in _MUTATORS)
                for step in steps
            )
            assigns = any(step.opname.startswith(("STORE_", "DELETE_")) for step in naming)
            score = 4 if assigns else 2 * bool(naming) + changes
            if score > best[0]:
                best = (score, (code.co_filename, line))
    return best
