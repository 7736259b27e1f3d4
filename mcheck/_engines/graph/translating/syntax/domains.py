"""Variants of the function that gives a domain, which read less of the state than listing it does."""

from __future__ import annotations

import ast
from collections.abc import Callable
from types import FunctionType

from mcheck._engines.graph.translating import prelude
from mcheck._engines.graph.translating.syntax.tree import call
from mcheck._runtime.sources import Definition

_GIVEN, _MEMBER = "<given>", "<member>"


def _name(name: str) -> ast.expr:
    return ast.Name(name, ast.Load())


def _each(source: ast.expr, test: Callable[[ast.expr], ast.expr]) -> ast.expr:
    """A generator that puts a test to each value. A comprehension keeps its clauses, and so its filter."""
    if isinstance(source, ast.ListComp | ast.GeneratorExp):
        return ast.GeneratorExp(test(source.elt), source.generators)
    return ast.GeneratorExp(
        test(_name(_MEMBER)), [ast.comprehension(ast.Name(_MEMBER, ast.Store()), source, [], 0)]
    )


def _variant(
    function: FunctionType, copiers: tuple[str, ...], result: Callable[[ast.expr], ast.expr]
) -> Callable[[Definition], Definition]:
    """The function with one more parameter, giving `result` of what it gave, less the calls that copy it."""

    def edit(definition: Definition) -> Definition:
        given, code = definition.args, function.__code__
        if (
            type(definition) is ast.Lambda
            and len(given.args) == 1 == code.co_argcount + code.co_kwonlyargcount
        ):
            parameter, source = given.args[0].arg, definition.body
        else:
            parameter, source = "<host>", call(function, _name("<host>"))
        taken = {parameter, *code.co_freevars, *function.__globals__}
        while True:
            match source:
                case ast.Call(ast.Name(name), [inner], []) if (
                    name in copiers and name not in taken and type(inner) is not ast.Starred
                ):
                    source = inner
                case _:
                    break
        parameters = ast.arguments([], [ast.arg(parameter), ast.arg(_GIVEN)], None, [], [], None, [])
        return ast.copy_location(ast.Lambda(parameters, result(source)), definition)

    return edit


def membership(function: FunctionType) -> Callable[[Definition], Definition]:
    """(host, value) to whether the domain has the value. It may hide an exception that the probe reports."""

    def test(source: ast.expr) -> ast.expr:
        if isinstance(source, ast.ListComp | ast.GeneratorExp):
            return call(any, _each(source, lambda value: call(prelude.identical, value, _name(_GIVEN))))
        return call(prelude.holds_exactly, source, _name(_GIVEN))

    return _variant(function, ("list", "tuple", "sorted"), test)


def probe(function: FunctionType) -> Callable[[Definition], Definition]:
    """(host, the domain's number) to True, having offered each of the domain's values."""

    def offers(source: ast.expr) -> ast.expr:
        return call(all, _each(source, lambda value: call(prelude.offer, _name(_GIVEN), value)))

    return _variant(function, ("list", "tuple"), offers)
