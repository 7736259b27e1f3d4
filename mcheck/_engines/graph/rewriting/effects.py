"""Tells from its syntax that an expression has no effects, or cannot raise, if its operands are plain data.

Whether they are is for `operands` to see.
"""

from __future__ import annotations

import ast

from mcheck._engines.graph.rewriting.standins import ORDER_INSENSITIVE

_HARMLESS_CALLS = frozenset(
    {
        *ORDER_INSENSITIVE,
        "keys",
        "values",
        "items",
        "get",
        "isinstance",
        "abs",
        "bool",
        "int",
        "range",
        "count",
    }
    - {"choose"}
)
_TOTAL = (
    *(ast.Name, ast.Constant, ast.Tuple, ast.BoolOp, ast.UnaryOp, ast.Compare, ast.expr_context, ast.boolop),
    *(ast.Not, ast.Eq, ast.NotEq, ast.Is, ast.IsNot),
)


def called_name(call: ast.Call) -> str | None:
    return getattr(call.func, "id", None) or getattr(call.func, "attr", None)


def has_no_effects(node: ast.AST) -> bool:
    for part in ast.walk(node):
        if isinstance(part, ast.NamedExpr | ast.Await | ast.Global | ast.Nonlocal):
            return False
        if isinstance(part, ast.Attribute | ast.Subscript) and type(part.ctx) is not ast.Load:
            return False
        if type(part) is ast.AugAssign:
            return False
        if type(part) is ast.Call and called_name(part) not in _HARMLESS_CALLS:
            return False
    return True


def cannot_raise(node: ast.GeneratorExp) -> bool:
    """Whether it only tests its members for truth and equality, so that none can raise an exception."""
    match node.generators:
        case [ast.comprehension(ast.Name(), _, tests)] | [
            ast.comprehension(ast.Tuple([ast.Name(), ast.Name()]), ast.Call(ast.Attribute(_, "items")), tests)
        ]:
            return all(isinstance(part, _TOTAL) for test in (*tests, node.elt) for part in ast.walk(test))
    return False
