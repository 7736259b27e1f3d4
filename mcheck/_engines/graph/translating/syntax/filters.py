"""A loop's *filter*: its body up to the first thing that could have an effect.

The machine runs a filter outside any state, where it can change nothing and sees no mutable value. A member
for which it ends without bailing is one that the loop would pass over. native/vm/scans.c goes on from there.
"""

from __future__ import annotations

import ast
from typing import NamedTuple

from mcheck._engines.graph.translating.syntax.tree import (
    Bail,
    Block,
    Function,
    Iterate,
    Local,
    Loop,
    Variable,
    locals_in,
)

_EFFECT = ast.Expr(Bail("has an effect"))


class Filter(NamedTuple):
    function: Function
    captured: list[Variable]


def _may_be_a_view(source: ast.expr) -> bool:
    match source:
        case ast.Call(ast.Attribute(inner, "keys" | "values" | "items"), [], []):
            return _may_be_a_view(inner)
    return isinstance(source, ast.Attribute | Local)


def filter_of(iterator: Iterate) -> Filter | None:
    loop = iterator.loop
    if not (_may_be_a_view(iterator.source) and is_harmless(loop.target, loop, is_target=True)):
        return None
    body = _until_an_effect(loop.body, loop)
    if _EFFECT in body and not any(type(part) is ast.Continue for line in body for part in ast.walk(line)):
        return None  # it would keep every member
    function, member, turn = Function(), Variable("member", None), Loop([])
    turn.iterator = Iterate(ast.Tuple([Local(member)]), ast.Constant(False), turn, copied=False)
    turn.target, turn.body = loop.target, body
    function.parameters, function.body = [member], [turn]
    function.named = function.positional = 1
    # What the loop assigns is left unbound, so that a filter which reads it bails.
    assigned = {local.variable for local in locals_in([loop.target, *loop.body]) if local.stored}
    parts = [part for statement in body for part in ast.walk(statement)]
    inner = {part for part in parts if type(part) is Function}
    read = [part.variable for part in parts if type(part) is Local and part.variable.owner not in inner]
    function.variables = [variable for variable in dict.fromkeys(read) if variable in assigned]
    return Filter(function, [variable for variable in dict.fromkeys(read) if variable not in assigned])


def is_harmless(node: ast.AST, loop: Loop, is_target: bool = False) -> bool:
    """Whether it can be left out without a trace, if all that it calls can."""
    parts = list(ast.walk(node))
    if is_target and not all(
        isinstance(part, Local | ast.Tuple | ast.Starred | ast.expr_context) for part in parts
    ):
        return False
    private = {variable for part in parts if type(part) is Block for variable in part.variables}
    return not any(
        type(part) is ast.Yield
        or (
            type(part) is Local
            and part.stored
            and part.variable not in private
            and not part.variable.dies_with_each_turn(loop)
        )
        for part in parts
    )


def _until_an_effect(statements: list[ast.stmt], loop: Loop) -> list[ast.stmt]:
    kept: list[ast.stmt] = []
    for statement in statements:
        match statement:
            case ast.Continue() | ast.Pass():
                kept.append(statement)
            case ast.If(test, body, orelse) if is_harmless(test, loop):
                kept.append(ast.If(test, _until_an_effect(body, loop), _until_an_effect(orelse, loop)))
            case ast.Assign([target], value) if is_harmless(target, loop, True) and is_harmless(value, loop):
                kept.append(statement)
            case Loop(orelse=[], iterator=Iterate() as iterator) if is_harmless(
                iterator.source, loop
            ) and is_harmless(statement.target, loop, True):
                inner = Loop([])
                inner.iterator = Iterate(iterator.source, ast.Constant(True), inner, iterator.copied)
                inner.target, inner.body = statement.target, _until_an_effect(statement.body, loop)
                kept.append(inner)
            case _:
                return [*kept, _EFFECT]
    return kept
