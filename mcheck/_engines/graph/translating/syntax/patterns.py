"""Rewrites a `match` statement as `if`s."""

from __future__ import annotations

import ast
import copy
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from mcheck._engines.graph.translating.syntax.tree import Bail, call, constant

_MATCH_THEMSELVES = (bool, bytes, dict, float, frozenset, int, list, set, str, tuple)


def as_conditions(node: ast.Match, subject: str, resolve: Callable[[ast.expr], ast.expr]) -> list[ast.stmt]:
    """`subject` is a name to keep the subject in. `resolve` gives a constant for a class's name."""
    rest: list[ast.stmt] = []
    for case in reversed(node.cases):
        # A pattern that fails binds nothing, so one with captures is first matched without them.
        bare = _without_captures(case.pattern)
        forms = [bare] if ast.dump(bare) == ast.dump(case.pattern) else [bare, case.pattern]
        tests = [test for form in forms for test in _tests(form, ast.Name(subject, ast.Load()), resolve)]
        test = _all([*tests, case.guard] if case.guard else tests)
        rest = [ast.copy_location(ast.If(test, case.body, rest), case.pattern)]
    return [ast.copy_location(ast.Assign([ast.Name(subject, ast.Store())], node.subject), node), *rest]


def _without_captures(pattern: ast.pattern) -> ast.pattern:
    bare = copy.deepcopy(pattern)
    for part in ast.walk(bare):
        if isinstance(part, ast.MatchAs | ast.MatchStar):
            part.name = None
    return bare


def _all(tests: list[ast.expr]) -> ast.expr:
    return ast.BoolOp(ast.And(), [*tests, constant(True)])


def _binding(name: str | None, value: ast.expr) -> list[ast.expr]:
    """A test that is always true, and assigns on the way."""
    if name is None:
        return []
    return [ast.Tuple([ast.NamedExpr(ast.Name(name, ast.Store()), value)], ast.Load())]


def _item(subject: ast.expr, key: Any) -> ast.expr:
    return ast.Subscript(subject, key if isinstance(key, ast.expr) else constant(key), ast.Load())


def _tests(
    pattern: ast.pattern, subject: ast.expr, resolve: Callable[[ast.expr], ast.expr]
) -> list[ast.expr]:
    match pattern:
        case ast.MatchValue(value):
            return [ast.Compare(subject, [ast.Eq()], [value])]
        case ast.MatchSingleton(singleton):
            return [ast.Compare(subject, [ast.Is()], [constant(singleton)])]
        case ast.MatchAs(inner, name):
            return [*(_tests(inner, subject, resolve) if inner else []), *_binding(name, subject)]
        case ast.MatchOr(choices):
            return [ast.BoolOp(ast.Or(), [_all(_tests(choice, subject, resolve)) for choice in choices])]
        case ast.MatchSequence(parts):
            return _sequence(parts, subject, resolve)
        case ast.MatchMapping(keys, parts, None):
            tests: list[ast.expr] = [call(isinstance, subject, constant(Mapping))]
            tests += [ast.Compare(key, [ast.In()], [subject]) for key in keys]
            for key, part in zip(keys, parts, strict=True):
                tests += _tests(part, _item(subject, key), resolve)
            return tests
        case ast.MatchClass(name) if type(cls := resolve(name)) is ast.Constant:
            return _instance(pattern, cls.value, subject, resolve)
    return [Bail("uses a pattern with ** or with a class that is not a global")]


def _sequence(
    parts: list[ast.pattern], subject: ast.expr, resolve: Callable[[ast.expr], ast.expr]
) -> list[ast.expr]:
    star = next((at for at, part in enumerate(parts) if type(part) is ast.MatchStar), None)
    sign, size = (ast.Eq(), len(parts)) if star is None else (ast.GtE(), len(parts) - 1)
    tests: list[ast.expr] = [
        call(isinstance, subject, constant(Sequence)),
        ast.UnaryOp(ast.Not(), call(isinstance, subject, constant((str, bytes, bytearray)))),
        ast.Compare(call(len, subject), [sign], [constant(size)]),
    ]
    for at, part in enumerate(parts):
        if isinstance(part, ast.MatchStar):
            middle = ast.Slice(constant(at), constant(at + 1 - len(parts) or None), None)
            tests += _binding(part.name, _item(call(list, subject), middle))
        else:
            tests += _tests(
                part, _item(subject, at if star is None or at < star else at - len(parts)), resolve
            )
    return tests


def _instance(
    pattern: ast.MatchClass, cls: Any, subject: ast.expr, resolve: Callable[[ast.expr], ast.expr]
) -> list[ast.expr]:
    tests: list[ast.expr] = [call(isinstance, subject, constant(cls))]
    if cls in _MATCH_THEMSELVES and len(pattern.patterns) == 1 and not pattern.kwd_attrs:
        return tests + _tests(pattern.patterns[0], subject, resolve)
    names = [*getattr(cls, "__match_args__", ())[: len(pattern.patterns)], *pattern.kwd_attrs]
    parts = [*pattern.patterns, *pattern.kwd_patterns]
    if not isinstance(cls, type) or len(set(names)) != len(parts):
        return [*tests, Bail("raises an exception")]
    for name, part in zip(names, parts, strict=True):
        field = call(getattr, subject, constant(name))
        tests += [ast.Tuple([field], ast.Load()), *_tests(part, field, resolve)]
    return tests
