"""Finds `for` statements whose result cannot depend on their order, so that no other order need be tried.

Such a loop only tests its members, and either returns one constant or gathers them: into a list, a set, a
dict of those, or a count. What it gathers into was made just before it and is not read in it. A list or a
dict that it fills is marked, so that any later use of that order is still noticed. The machine notices for
itself an effect inside anything that the loop calls.
"""

from __future__ import annotations

import ast
from collections import Counter, defaultdict
from typing import Any

from mcheck._engines.graph.translating.syntax.filters import is_harmless
from mcheck._engines.graph.translating.syntax.tree import (
    Bail,
    Gather,
    Iterate,
    Local,
    Loop,
    Variable,
    constant,
    locals_in,
    value_of,
)


class _Ordered(Exception):
    """The loop's order could matter."""


def _is_new(node: ast.expr) -> bool:
    """Whether its value is an integer, or an empty container that nothing else refers to."""
    match node:
        case ast.List([]) | ast.Dict([], []):
            return True
        case ast.Constant(value):
            return type(value) is int
        case ast.Call(maker, [], []):
            return any(value_of(maker) is cls for cls in (list, set, dict, Counter))
        case ast.Call(maker, [factory], []) if value_of(maker) is defaultdict:
            return any(value_of(factory) is cls for cls in (list, set, int))
    return False


def _is_a_dict(new: ast.expr) -> bool:
    return type(new) is ast.Dict or (type(new) is ast.Call and issubclass(value_of(new.func), dict))


def new_variables(before: list[ast.stmt]) -> dict[Variable, ast.expr]:
    """Those that some statements leave with a new value that they have not used, each with that value."""
    new: dict[Variable, ast.expr] = {}
    for statement in before:
        for local in locals_in([statement]):
            new.pop(local.variable, None)
        match statement:
            case ast.Assign([Local(variable=variable)], value) if _is_new(value) and not variable.captured:
                new[variable] = value
    return new


def without_order(loop: Loop, new: dict[Variable, ast.expr]) -> Loop | None:
    """The loop with `Gather` for each statement that gathers, or None if its order could matter."""
    rewriter = _Rewriter(loop, new)
    try:
        rewritten = rewriter.inner_loop(loop)
    except _Ordered:
        return None
    gathered = {variable for variable, _ in rewriter.ways}
    is_one_way = len(rewriter.ways) == len(gathered)
    is_one_result = len(rewriter.results) + bool(gathered) <= 1
    return rewritten if is_one_way and is_one_result and gathered.isdisjoint(rewriter.read) else None


class _Rewriter:
    """Rewrites the body of a loop that only gathers results, so that its order cannot show."""

    def __init__(self, loop: Loop, new: dict[Variable, ast.expr]) -> None:
        self._loop, self._new = loop, new
        self.read: set[Variable] = set()
        self.ways: set[tuple[Variable, object]] = set()  # each variable, with how it is gathered into
        self.results: set[int] = set()  # the ids of the constants that it returns

    def _look(self, node: ast.expr, is_target: bool = False) -> None:
        if not is_harmless(node, self._loop, is_target):
            raise _Ordered
        self.read |= {local.variable for local in locals_in([node])}

    def inner_loop(self, loop: Loop) -> Loop:
        if loop.orelse or type(loop.iterator) is not Iterate:
            raise _Ordered
        self._look(loop.target, is_target=True)
        if loop is not self._loop:
            self._look(loop.iterator.source)
        copy = Loop(loop.outer)
        copy.iterator = Iterate(loop.iterator.source, constant(True), loop, loop.iterator.copied)
        copy.target, copy.body = loop.target, self._statements(loop.body)
        return copy

    def _statements(self, statements: list[ast.stmt]) -> list[ast.stmt]:
        rewritten = [self._statement(statement) for statement in statements]
        for old, new in zip(statements, rewritten, strict=True):
            if hasattr(old, "lineno"):
                new.lineno = old.lineno
        return rewritten

    def _statement(self, node: ast.stmt) -> ast.stmt:
        match node:
            case ast.Pass() | ast.Continue() | ast.Expr(Bail()):
                return node
            case ast.If(test, body, orelse):
                self._look(test)
                return ast.If(test, self._statements(body), self._statements(orelse))
            case ast.Assign([target], value):
                self._look(target, is_target=True)
                self._look(value)
                return node
            case ast.Return(ast.Constant(result)):
                self.results.add(id(result))
                return node
            case Loop():
                return self.inner_loop(node)
        return self._gather(node)

    def _gather(self, node: ast.stmt) -> ast.stmt:
        """Its operands are worked out first, so that only the gathering itself goes unwatched."""
        statements: list[ast.stmt] = []

        def first(operand: ast.expr) -> Local:
            self._look(operand)
            variable = Variable("", None)
            statements.append(ast.Assign([Local(variable, stored=True)], operand))
            return Local(variable)

        def place(target: ast.expr, way: object) -> tuple[Local, Any]:
            found: ast.expr
            match target:
                case Local():
                    root, found = target, target
                case ast.Subscript(Local() as root, key) if type(key) is not ast.Slice:
                    found = ast.Subscript(root, first(key))
                case ast.Call(ast.Attribute(Local() as root, "setdefault") as method, [key, default], []) if (
                    _is_new(default) and type(way) is str
                ):
                    found = ast.Call(method, [first(key), default], [])
                case _:
                    raise _Ordered
            if root.variable not in self._new:
                raise _Ordered
            self.ways.add((root.variable, (way, type(target))))
            return root, found

        match node:
            case ast.Expr(ast.Call(ast.Attribute(target, "append" | "add" as name), [member], [])):
                (root, found), inner = place(target, name), Variable("", None)
                steps: list[ast.stmt] = [
                    ast.Assign([Local(inner, stored=True)], found),
                    ast.Expr(ast.Call(ast.Attribute(Local(inner), name), [first(member)], [])),
                ]
                statements.append(Gather(steps, [root, Local(inner)]))
            case ast.AugAssign(target, ast.Add() | ast.BitOr() as sign, value):
                root, found = place(target, type(sign))
                if found is root and _is_a_dict(self._new[root.variable]):
                    raise _Ordered  # of two values for one key, the later wins
                statements.append(Gather([ast.AugAssign(found, sign, first(value))], [root, found]))
            case _:
                raise _Ordered
        return ast.If(constant(True), statements, [])
