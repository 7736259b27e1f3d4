"""The test that a loop puts to each member, so that members sure to fail it need not be read.

Paths that do not mention the member, such as `b` or `self.promised[a]`, are *captured*: `plain` looks
them up where the loop starts. The rest is then a function of the member alone, which is evaluated here
in Python's order, under a tripwire. A member is ruled out only if that evaluation reaches the end.
"""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable, Sequence
from dataclasses import MISSING
from enum import Enum, EnumType
from types import BuiltinFunctionType, MethodType
from typing import Any, TypeAlias

from mcheck._engines.graph.rewriting import plain
from mcheck._engines.graph.rewriting.plain import UNKNOWN, Unusual
from mcheck._engines.graph.rewriting.probes import Probes
from mcheck._engines.graph.rewriting.standins import callee, type_of
from mcheck._spec.symmetric import Identity

Evaluate: TypeAlias = Callable[[Any], Any]  # given a mapping of names, and of the positions of captures
_PURE = frozenset(
    map(id, (abs, bool, frozenset, getattr, hasattr, int, isinstance, len, max, min, tuple, type))
)
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.FloorDiv: operator.floordiv,
    ast.BitAnd: operator.and_, ast.BitOr: operator.or_, ast.USub: operator.neg, ast.Not: operator.not_,
    ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.Lt: operator.lt, ast.LtE: operator.le,
    ast.Gt: operator.gt, ast.GtE: operator.ge,
    ast.In: lambda member, held: member in held, ast.NotIn: lambda member, held: member not in held,
    ast.Is: lambda left, right: _same(left, right), ast.IsNot: lambda left, right: not _same(left, right),
    ast.Mod: lambda left, right: left % right if type(left) is int else _unusual(left),
}  # fmt: skip


def _unusual(_: object) -> Any:
    raise Unusual


def _same(*pair: Any) -> bool:
    """`is`, where its answer does not hang on which of several equal objects a value happens to be."""
    if not any(one is None or issubclass(type(one), bool | Identity | type | Enum) for one in pair):
        raise Unusual
    return pair[0] is pair[1]


def _item(held: Any, key: Any) -> Any:
    return _unusual(held) if hasattr(type(held), "__missing__") else held[key]


def _only_stores(cls: Any) -> bool:
    """Whether a class makes its instances from its arguments alone, or by code that has probes."""
    if type(cls) is EnumType or (type(cls) is type and issubclass(cls, tuple) and hasattr(cls, "_fields")):
        return True
    declared = vars(cls).get("__dataclass_fields__") or vars(cls).get("__pydantic_fields__")
    return bool(declared) and all(field.default_factory in (None, MISSING) for field in declared.values())


def _call(function: Any, keywords: list[str], *arguments: Any) -> Any:
    """Call a pure built-in, or a function whose probes will stop it at code that no audit has seen."""
    code = getattr(function.__func__ if type(function) is MethodType else function, "__code__", None)
    if not (
        id(function) in _PURE
        or (type(function) is BuiltinFunctionType and type(function.__self__) in (str, tuple, frozenset))
        or (isinstance(function, type) and _only_stores(function))
        or (code is not None and Probes in map(type, code.co_consts))
    ):
        raise Unusual
    count = len(arguments) - len(keywords)
    return type_of(callee(function))(
        *arguments[:count], **dict(zip(keywords, arguments[count:], strict=True))
    )


def _is_path(node: ast.expr) -> bool:
    match node:
        case ast.Attribute(value) | ast.Subscript(value) | ast.Call(ast.Attribute(value, "get")):
            return _is_path(value)
        case ast.Call(ast.Name("len"), [value], []):
            return _is_path(value)
    return type(node) is ast.Name


def names_in(*nodes: ast.AST) -> set[str]:
    return {part.id for node in nodes for part in ast.walk(node) if type(part) is ast.Name}


def _bind(target: ast.expr, value: Any, names: dict[Any, Any]) -> None:
    if type(target) is ast.Name:
        names[target.id] = value
    elif isinstance(target, ast.Tuple | ast.List):
        for part, held in zip(target.elts, plain.parts(value, len(target.elts)), strict=True):
            _bind(part, held, names)
    else:
        raise Unusual


class Filter:
    """The tests at the head of one loop, in a form that can be put to a member without running the loop."""

    def __init__(self, target: ast.expr, method: str, unsteady: set[str]) -> None:
        self.target = target
        self.method = method  # "keys" or "items", if the loop calls that
        self._captures: list[Evaluate] = []
        self.copied = False  # whether the loop is over list() or tuple() of the container
        self.consumer: str | None = None  # the built-in that must be consuming the loop
        self._tests: list[tuple[Evaluate, bool]] = []  # each with the truth that a member needs
        self.reads: set[str] = set()  # the names that captures use, and "." if they look inside one
        self.steady = False  # whether the captures are sure to keep their values
        self._own = names_in(target)
        self._unsteady = unsteady  # names and attributes that change while the loop runs

    def add(self, test: ast.expr, needed: bool = True) -> None:
        self._tests.append((self._build(test), needed))

    def capture(self, names: Any) -> list[Any]:
        """The values of the captures, with UNKNOWN for those that only the real code can work out."""
        values = []
        for evaluate in self._captures:
            try:
                values.append(evaluate(names))
            except Exception:
                values.append(UNKNOWN)
        return values

    def keep(self, captured: Sequence[Any], member: Any) -> bool:
        """False if the loop passes over this member. Raises where only the real code can tell."""
        names: dict[Any, Any] = dict(enumerate(captured))
        _bind(self.target, member, names)
        for position, (test, needed) in enumerate(self._tests, 1):
            value = test(names)
            if bool(value) is not needed:
                return self.consumer == "sum" and position == len(self._tests) and value is not False
        return True

    def _build(self, node: ast.expr) -> Evaluate:
        build = self._build
        if _is_path(node) and self._own.isdisjoint(names := names_in(node)):
            self.reads |= names if type(node) is ast.Name else {"."}
            position = len(self._captures)
            self._captures.append(self._look_up(node))
            return lambda names: plain.known(names[position])
        match node:
            case ast.Constant(constant):
                return lambda _: constant
            case ast.Name(name):
                return lambda names: names[name]
            case ast.Attribute(value, name) if not name.startswith("__"):
                return _applied(operator.attrgetter(name), build(value))
            case ast.Subscript(value, index):
                return _applied(_item, build(value), build(index))
            case ast.Slice(lower, upper, step):
                return _applied(slice, *[build(part or ast.Constant(None)) for part in (lower, upper, step)])
            case ast.Tuple(parts) | ast.List(parts) | ast.Set(parts):
                kind = {ast.Tuple: tuple, ast.List: list, ast.Set: set}[type(node)]
                return _applied(lambda *values: kind(values), *map(build, parts))
            case ast.UnaryOp(sign, operand) if type(sign) in _OPERATORS:
                return _applied(_OPERATORS[type(sign)], build(operand))
            case ast.BinOp(left, sign, right) if type(sign) in _OPERATORS:
                return _applied(_OPERATORS[type(sign)], build(left), build(right))
            case ast.BoolOp(sign, values):
                return _short_circuit(type(sign) is ast.Or, [*map(build, values)])
            case ast.Compare(left, signs, others):
                return _chain([_OPERATORS[type(sign)] for sign in signs], [*map(build, [left, *others])])
            case ast.Call(function, arguments, keywords) if all(keyword.arg for keyword in keywords):
                given = [*arguments, *(keyword.value for keyword in keywords)]
                labels = [keyword.arg for keyword in keywords]
                return _applied(_call, build(function), lambda _: labels, *map(build, given))
        return _unusual

    def _look_up(self, node: ast.expr) -> Evaluate:
        look_up = self._look_up
        match node:
            case ast.Constant(constant):
                return lambda _: constant
            case ast.Name(name) if not (name in self._unsteady or name.startswith("__")):
                return lambda names: names[name]
            case ast.Attribute(value, name) if not ("." + name in self._unsteady or name.startswith("__")):
                owner = look_up(value)
                return lambda names: plain.attribute(owner(names), name)
            case ast.Subscript(value, index):
                return _applied(plain.item, look_up(value), look_up(index))
            case ast.Tuple(parts):
                return _applied(lambda *values: values, *map(look_up, parts))
            case ast.UnaryOp(ast.USub(), operand):
                return _applied(plain.offset, lambda _: 0, lambda _: -1, look_up(operand))
            case ast.BinOp(left, ast.Add() | ast.Sub() as sign, right):
                factor = 1 if type(sign) is ast.Add else -1
                return _applied(plain.offset, look_up(left), lambda _: factor, look_up(right))
            case ast.Call(ast.Name("len") as function, [value], []):
                return _applied(plain.length, look_up(function), look_up(value))
            case ast.Call(ast.Attribute(value, "get"), arguments, []):
                return _applied(plain.get, look_up(value), *map(look_up, arguments))
        return _unusual


def _applied(function: Callable[..., Any], *operands: Evaluate) -> Evaluate:
    return lambda names: function(*[operand(names) for operand in operands])


def _short_circuit(stop_at: bool, operands: list[Evaluate]) -> Evaluate:
    def evaluate(names: Any) -> Any:
        for operand in operands[:-1]:
            if bool(value := operand(names)) is stop_at:
                return value
        return operands[-1](names)

    return evaluate


def _chain(comparisons: list[Callable[..., Any]], operands: list[Evaluate]) -> Evaluate:
    def evaluate(names: Any) -> Any:
        left = operands[0](names)
        for compare, operand in zip(comparisons, operands[1:], strict=True):
            if not (result := compare(left, right := operand(names))):
                break
            left = right
        return result

    return evaluate
