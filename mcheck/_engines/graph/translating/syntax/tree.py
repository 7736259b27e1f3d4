"""The small language that functions are lowered to: Python's syntax tree, less its sugar, plus these nodes.

An `ast.Constant` may hold any object. Every name is a `Local`; globals have become constants.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable
from typing import Any


class Variable:
    """A variable of a function, or of a comprehension in it."""

    def __init__(self, name: str, owner: object) -> None:
        self.name = name
        self.owner = owner  # the function, which has its register
        self.captured = False  # by an inner function, so it lives in a cell
        self.volatile = False  # it can be assigned in the middle of an expression
        self.bound_by: Loop | None = None  # while lowering: the loop whose current turn has surely set it
        self.read_under: set[Loop | None] = set()  # what `bound_by` was at each read

    def dies_with_each_turn(self, loop: Loop) -> bool:
        """Whether nothing can read the value that a turn of this loop leaves in it."""
        if self.captured or None in self.read_under:
            return False
        return self.read_under.isdisjoint(loop.outer)


class Local(ast.expr):
    _fields = ()

    def __init__(self, variable: Variable, stored: bool = False) -> None:
        self.variable = variable
        self.stored = stored


class Function(ast.expr):
    """A `def`, a `lambda` or a generator expression. `defaults` has None for a parameter with none."""

    _fields = ("defaults", "body")

    def __init__(self) -> None:
        self.parameters: list[Variable] = []  # the named ones, then those for * and **
        self.named = self.positional = self.positional_only = self.flags = 0
        self.defaults: list[ast.expr | None] = []
        self.body: list[ast.stmt] = []
        self.variables: list[Variable] = []  # all but those of its blocks


class Block(ast.expr):
    """Statements inside an expression, as a comprehension becomes. `Leave` skips the rest of them."""

    _fields = ("body", "value")

    def __init__(self, variables: list[Variable], body: list[ast.stmt], value: ast.expr) -> None:
        self.variables, self.body, self.value = variables, body, value


class Uncaught(ast.expr):
    """Something that is worked out earlier than Python would, so that no handler may see its exception."""

    _fields = ("value",)

    def __init__(self, value: ast.expr) -> None:
        self.value = value


class Guarded(ast.stmt):
    """A `try`. If `body` raises, `error` is assigned and `handler` runs, and otherwise `orelse` does."""

    _fields = ("body", "error", "handler", "orelse")

    def __init__(
        self, body: list[ast.stmt], error: Local, handler: list[ast.stmt], orelse: list[ast.stmt]
    ) -> None:
        self.body, self.error, self.handler, self.orelse = body, error, handler, orelse


class Leave(ast.stmt):
    """With `looks_on`, a loop over something unordered goes on: in another order, a later member comes first
    and could raise.
    """

    _fields = ()

    def __init__(self, looks_on: bool) -> None:
        self.looks_on = looks_on


class Accumulate(ast.stmt):
    """Add a member, or a key with a value, to a comprehension's result."""

    _fields = ("result", "member", "value")

    def __init__(self, result: Local, member: ast.expr, value: ast.expr | None = None) -> None:
        self.result, self.member, self.value = result, member, value


class Gather(ast.stmt):
    """Statements whose effects commute with those of other turns, but for the order of `filled`."""

    _fields = ("body", "filled")

    def __init__(self, body: list[ast.stmt], filled: list[ast.expr]) -> None:
        self.body, self.filled = body, filled


class Iterate(ast.expr):
    """The iterator of a loop. `sink` is where its members go, as native/vm/vm.h explains."""

    _fields = ("source", "sink")

    def __init__(self, source: ast.expr, sink: ast.expr, loop: Loop, copied: bool) -> None:
        self.source, self.sink, self.loop = source, sink, loop
        self.copied = copied  # whether the loop is over `list(source)`


class Loop(ast.stmt):
    """A `for` statement, or a clause of a comprehension."""

    _fields = ("iterator", "target", "body", "orelse")
    iterator: ast.expr
    target: ast.expr

    def __init__(self, outer: Iterable[Loop]) -> None:
        self.outer = list(outer)  # the loops that it is in
        self.body: list[ast.stmt] = []
        self.orelse: list[ast.stmt] = []


class Bail(ast.expr):
    """Something that only Python can do."""

    _fields = ()

    def __init__(self, reason: str) -> None:
        self.reason = reason


def call(function: object, *arguments: ast.expr) -> ast.Call:
    """A call of a Python object."""
    return ast.Call(constant(function), list(arguments), [])


def constant(value: object) -> ast.Constant:
    return ast.Constant(value)  # type: ignore[arg-type]


def value_of(node: ast.expr) -> Any:
    """The object that a constant holds, and None for any other node."""
    return node.value if type(node) is ast.Constant else None


def locals_in(nodes: Iterable[ast.AST]) -> list[Local]:
    return [part for node in nodes for part in ast.walk(node) if type(part) is Local]


def free_variables(function: Function) -> list[Variable]:
    """The variables of outer functions that a function, or one inside it, uses."""
    parts = [part for statement in function.body for part in ast.walk(statement)]
    inside = {function, *(part for part in parts if type(part) is Function)}
    used = [part.variable for part in parts if type(part) is Local]
    return list(dict.fromkeys(variable for variable in used if variable.owner not in inside))
