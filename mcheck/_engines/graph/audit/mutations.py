"""Finds the line that changed or used a variable."""

from __future__ import annotations

import dis
import sys
from collections.abc import Callable, Mapping
from itertools import pairwise
from types import CodeType, FrameType
from typing import Any

from mcheck._runtime.origins import origin
from mcheck._runtime.places import user_line
from mcheck._values.external.snapshot import Snapshot, Variable

Suspects = Mapping[CodeType, object]  # code, and its globals

_MUTATORS = frozenset(
    {"append", "appendleft", "extend", "insert", "pop", "popleft", "popitem", "remove", "clear", "sort"}
    | {"reverse", "add", "discard", "update", "setdefault", "put", "set", "write", "acquire", "send"}
    | {"next", "setattr", "__setattr__", "heappush", "heappop", "rotate", "move_to_end"}
)
_MAX_WORK = 20_000_000  # members compared in one locator
_STORE_GLOBAL, _STORE_ATTR = dis.opmap["STORE_GLOBAL"], dis.opmap["STORE_ATTR"]
_STORES = ("STORE_ATTR", "STORE_SUBSCR", "STORE_SLICE", "DELETE_ATTR", "DELETE_SUBSCR")


def _spells(step: dis.Instruction, variable: Variable, code: CodeType, scope: object) -> bool:
    spelt = step.argval if type(step.argval) is tuple and "FAST" in step.opname else (step.argval,)
    if not any(type(part) is str and part == variable.name for part in spelt):
        return False
    by_attribute = step.opname.endswith(("_ATTR", "_METHOD", "_CONST", "IMPORT_FROM"))
    if variable.kind == "the global":
        if variable.scope != id(scope):
            return by_attribute
        return "GLOBAL" in step.opname or (by_attribute and "globals" in code.co_names)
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


def may_assign(code: CodeType, is_variable: Callable[[str], bool]) -> bool:
    """Whether code assigns a global, or an attribute with the name of a variable outside the state."""
    operations = code.co_code[::2]
    if _STORE_GLOBAL in operations or not {"setattr", "globals"}.isdisjoint(code.co_names):
        return True
    return _STORE_ATTR in operations and any(
        step.opcode == _STORE_ATTR and is_variable(step.argval) for step in dis.get_instructions(code)
    )


def _changes(steps: list[dis.Instruction], code: CodeType) -> bool:
    """Whether a line changes an object in place, other than by assigning an attribute of `self`."""
    own = code.co_varnames[:1] == ("self",) and steps[0].argval == "self"
    for before, step in pairwise(steps):
        if step.opname == "STORE_ATTR" and (before.argval == "self" or (own and before.opname == "SWAP")):
            continue
        if step.opname in _STORES or (type(step.argval) is str and step.argval in _MUTATORS):
            return True
    return bool(steps[0].argval == "next")


def line_that_changes(variable: Variable, suspects: Suspects) -> tuple[int, tuple[str, int] | None]:
    """The likeliest line, and how sure that is: 1 it changes something, 2 it names the variable, 3 both."""
    best: tuple[int, tuple[str, int] | None] = (0, None)
    for code, scope in suspects.items():
        for line, steps in _lines(code).items():
            naming = [step for step in steps if _spells(step, variable, code, scope)]
            assigns = any(step.opname.startswith(("STORE_", "DELETE_")) for step in naming)
            score = 4 if assigns else 2 * bool(naming) + _changes(steps, code)
            if score > best[0]:
                best = (score, (code.co_filename, line))
    return best


def seems_to_change(variable: Variable, suspects: Suspects) -> bool:
    """Whether some line both names the variable and changes something."""
    naming = {code: scope for code, scope in suspects.items() if line_that_names(variable, code, scope)}
    return line_that_changes(variable, naming)[0] >= 3


class MutationLocator:
    """Looks at one object after every line of an execution that is expected to change it again."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.variable = snapshot.change() or snapshot.variable
        self.line: tuple[str, int] | None = None
        self._last: tuple[str, int] | None = None
        self._snapshot = snapshot
        self._looks = _MAX_WORK // snapshot.weight()
        snapshot.undo()

    def __enter__(self) -> None:
        self._tracer = sys.gettrace()
        sys.settrace(self._trace)

    def __exit__(self, *_: object) -> None:
        sys.settrace(self._tracer)

    def _trace(self, frame: FrameType, event: str, _: object) -> Any:
        if self.line or not self._looks or origin(frame.f_code.co_filename) != "user":
            return None
        self._looks -= 1
        if self._snapshot.change():
            self.line = self._last
        self._last = user_line(frame.f_back if event == "return" else frame)
        return self._trace
