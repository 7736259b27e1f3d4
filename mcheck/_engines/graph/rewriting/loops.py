"""Finds the filter of a loop, a comprehension or a `lambda` in its syntax tree."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from typing import Any

from mcheck._engines.graph.rewriting.filters import Filter, names_in
from mcheck._engines.graph.rewriting.standins import ORDER_INSENSITIVE

_EAGER = frozenset({"any", "all", "sum", "set", "frozenset", "list", "tuple", "sorted", "min", "max", "next"})
_DEFERRED = (ast.Lambda, ast.FunctionDef, ast.AsyncFunctionDef, ast.GeneratorExp)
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
        if isinstance(part, ast.NamedExpr | ast.Await):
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


def _assigned(nodes: Iterable[ast.AST]) -> set[str]:
    """The names, and with a dot in front the attributes, that are plainly written to."""
    found = set()
    for node in nodes:
        for part in ast.walk(node):
            if isinstance(getattr(part, "ctx", None), ast.Store | ast.Del):
                while type(part) is ast.Subscript:
                    part = part.value
                found.add(part.id if type(part) is ast.Name else "." + getattr(part, "attr", ""))
    return found


def note_steadiness(test: Filter, function: Any) -> None:
    """A filter is steady if it captures only parameters that are never given another value."""
    steady = {parameter.arg for parameter in [*function.args.args, *function.args.kwonlyargs]}
    if test.reads <= steady:
        for part in ast.walk(function):
            if isinstance(getattr(part, "ctx", None), ast.Store | ast.Del):
                steady.discard(getattr(part, "id", ""))
            steady -= {getattr(part, field, None) for field in ("name", "asname", "rest")}
    test.steady = test.reads <= steady


def _start(source: ast.expr, target: ast.expr, changing: Iterable[ast.AST]) -> Filter | None:
    """A filter with no tests yet, if the loop is over an attribute, its keys or items, or a copy."""
    match source, target:
        case ast.Call(ast.Name("list" | "tuple"), [inner], []), _:
            found = _start(inner, target, changing)
            if found and not found.copied:
                found.copied = True
                return found
        case ast.Attribute(), _:
            return Filter(target, "", _assigned(changing))
        case ast.Call(ast.Attribute(ast.Attribute(), "keys"), [], []), _:
            return Filter(target, "keys", _assigned(changing))
        case ast.Call(ast.Attribute(ast.Attribute(), "items"), [], []), ast.Tuple([key, ast.Name(value)]):
            return None if value in names_in(key) else Filter(key, "items", _assigned(changing) | {value})
    return None


def comprehension_filter(node: Any, position: int, consumer: str | None) -> Filter | None:
    """The filter of one `for` clause. Under `any`, `all` or `sum` the element is the last test."""
    clause, later = node.generators[position], node.generators[position + 1 :]
    decides = consumer in ("any", "all", "sum") and not later and type(node.elt) is not ast.Constant
    if clause.is_async or not (clause.ifs or decides):
        return None
    assignments = [part.target for part in ast.walk(node) if type(part) is ast.NamedExpr]
    found = _start(clause.iter, clause.target, [*assignments, *(other.target for other in later)])
    if found:
        for test in clause.ifs:
            found.add(test)
        if decides:
            found.add(node.elt, consumer != "all")
            found.consumer = consumer
    return found


def lambda_filter(node: ast.expr) -> Filter | None:
    """The filter of a `lambda` that is given to `select` or `filter`."""
    match node:
        case ast.Lambda(ast.arguments([], [member], None, [], [], None, []), body):
            found = Filter(ast.Name(member.arg), "", _assigned([body]))
            found.add(body)
            return found
    return None


def _guards(body: list[ast.stmt]) -> Iterator[tuple[ast.expr, bool]]:
    """The tests that a member has to pass before a loop's body does anything."""
    for statement in body:
        if type(statement) is not ast.If or statement.orelse:
            return
        if type(statement.body[0]) is not ast.Continue:
            if statement is body[-1]:
                yield statement.test, True
                yield from _guards(statement.body)
            return
        yield statement.test, False


def _outlives(name: str, node: ast.AST, bound: bool) -> bool:
    """Whether a loop variable may be read anywhere but in a turn of a loop that has just set it."""
    if type(node) is ast.Name:
        return (node.id == name and not bound and type(node.ctx) is not ast.Store) or node.id == "locals"
    if isinstance(node, ast.Global | ast.Nonlocal):
        return name in node.names
    if type(node) is ast.AugAssign and getattr(node.target, "id", "") == name and not bound:
        return True
    if type(node) is ast.For and name in names_in(node.target):
        outside = [node.iter, *node.orelse]
        return bound or any(_outlives(name, part, part not in outside) for part in [*outside, *node.body])
    clauses: Any = getattr(node, "generators", ())
    if any(name in names_in(clause.target) for clause in clauses):
        return _outlives(name, clauses[0].iter, bound)
    if type(node) is ast.Lambda and name in [parameter.arg for parameter in node.args.args]:
        return _outlives(name, node.args, bound)
    parts = list(ast.iter_child_nodes(node))
    if type(node) is ast.Call and getattr(node.func, "id", "") in _EAGER:
        parts = [*node.args, *(keyword.value for keyword in node.keywords)]
        return any(_outlives(name, part, bound) for part in parts)
    return any(_outlives(name, part, bound and not isinstance(part, _DEFERRED)) for part in parts)


def loop_filter(node: ast.For, function: ast.AST) -> Filter | None:
    """The filter of a `for` statement whose body does nothing for some members."""
    guards = list(_guards(node.body))
    found = _start(node.iter, node.target, node.body) if guards else None
    if found is None or any(_outlives(name, function, False) for name in names_in(node.target)):
        return None
    for test, needed in guards:
        found.add(test, needed)
    return found
