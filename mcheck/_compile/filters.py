"""Finds the test that a loop puts to each member, so that members sure to fail it need not be read.

A test is evaluated here in Python's order, by `plain`, which runs none of the user's code. A member is
ruled out only if the evaluation reaches the end. Parts that do not mention the member are *captured*:
evaluated once where the loop starts, and from then on the filter is a function of the member alone.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeAlias

from mcheck._compile import plain
from mcheck._compile.plain import UNKNOWN, Unusual

Evaluate: TypeAlias = Callable[[Any], Any]  # given a mapping of names, and of the positions of captures
_EAGER = frozenset({"any", "all", "sum", "set", "frozenset", "list", "tuple", "sorted", "min", "max", "next"})
_DEFERRED = (ast.Lambda, ast.FunctionDef, ast.AsyncFunctionDef, ast.GeneratorExp)


def _unusual(_: object) -> Any:
    raise Unusual


def _names(*nodes: ast.AST) -> set[str]:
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
    def __init__(self, target: ast.expr, method: str, unsteady: set[str]) -> None:
        self.target = target
        self.method = method  # "keys" or "items", if the loop calls that
        self._captures: list[Evaluate] = []
        self.consumer: str | None = None  # the built-in that must be consuming the loop
        self._tests: list[tuple[Evaluate, bool]] = []  # each with the truth that a member needs
        self.reads: set[str] = set()  # the names that captures use, and "." if they look inside one
        self.steady = False  # whether the captures are sure to keep their values
        self._own = _names(target)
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
        """False if the loop is sure to pass over this member, with no effect and no exception."""
        names: dict[Any, Any] = dict(enumerate(captured))
        try:
            _bind(self.target, member, names)
            for position, (test, needed) in enumerate(self._tests, 1):
                value = test(names)
                if plain.truth(value) is not needed:
                    return self.consumer == "sum" and position == len(self._tests) and value is not False
        except Exception:
            pass
        return True

    def _build(self, node: ast.expr, capturing: bool = False) -> Evaluate:
        if type(node) is ast.Constant:
            return lambda _: node.value
        if capturing or not self._own.isdisjoint(_names(node)):
            return self._operation(node, lambda part: self._build(part, capturing))
        looks_inside = any(isinstance(part, ast.Attribute | ast.Subscript) for part in ast.walk(node))
        self.reads |= _names(node) | ({"."} if looks_inside else set())
        position = len(self._captures)
        self._captures.append(self._build(node, True))
        return lambda names: plain.known(names[position])

    def _operation(self, node: ast.expr, build: Callable[[ast.expr], Evaluate]) -> Evaluate:
        match node:
            case ast.Name(name) if name in self._own or not (name in self._unsteady or name.startswith("__")):
                return lambda names: names[name]
            case ast.Attribute(value, name) if not ("." + name in self._unsteady or name.startswith("__")):
                owner = build(value)
                return lambda names: plain.attribute(owner(names), name)
            case ast.Subscript(value, index):
                return _applied(plain.item, build(value), build(index))
            case ast.Slice(lower, upper, step):
                return _applied(
                    plain.section, *[build(part or ast.Constant(None)) for part in (lower, upper, step)]
                )
            case ast.Tuple(parts):
                return _applied(lambda *values: values, *map(build, parts))
            case ast.UnaryOp(ast.Not(), operand):
                return _applied(lambda value: not plain.truth(value), build(operand))
            case ast.UnaryOp(ast.USub(), operand):
                return _applied(lambda value: plain.arithmetic(ast.Sub, 0, value), build(operand))
            case ast.BinOp(left, operator, right):
                return _applied(plain.arithmetic, lambda _: type(operator), build(left), build(right))
            case ast.BoolOp(operator, values):
                return _short_circuit(type(operator) is ast.Or, [*map(build, values)])
            case ast.Compare(left, operators, others):
                if isinstance(operators[-1], ast.In | ast.NotIn) and isinstance(
                    others[-1], ast.List | ast.Set
                ):
                    others = [*others[:-1], ast.Tuple(others[-1].elts)]
                return _chain([*map(type, operators)], [*map(build, [left, *others])])
            case ast.Call(ast.Name("isinstance") as function, [value, classes], []):
                return _applied(plain.call, build(function), build(value), build(_alternatives(classes)))
            case ast.Call(ast.Name("len" | "type") as function, [value], []):
                return _applied(plain.call, build(function), build(value))
            case ast.Call(ast.Attribute(value, "startswith" | "endswith" as name), [affix], []):
                return _applied(plain.has_affix, lambda _: name, build(value), build(affix))
        return _unusual


def _alternatives(classes: ast.expr) -> ast.expr:
    if type(classes) is ast.BinOp and type(classes.op) is ast.BitOr:
        return ast.Tuple([_alternatives(classes.left), _alternatives(classes.right)])
    return classes


def _applied(function: Callable[..., Any], *operands: Evaluate) -> Evaluate:
    return lambda names: function(*[operand(names) for operand in operands])


def _short_circuit(stop_at: bool, operands: list[Evaluate]) -> Evaluate:
    def evaluate(names: Any) -> Any:
        for operand in operands[:-1]:
            if plain.truth(value := operand(names)) is stop_at:
                return value
        return operands[-1](names)

    return evaluate


def _chain(operators: list[type], operands: list[Evaluate]) -> Evaluate:
    def evaluate(names: Any) -> bool:
        left = operands[0](names)
        for operator, operand in zip(operators, operands[1:], strict=True):
            if not plain.compare(operator, left, right := operand(names)):
                return False
            left = right
        return True

    return evaluate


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
    for part in ast.walk(function) if test.reads <= steady else ():
        if isinstance(getattr(part, "ctx", None), ast.Store | ast.Del):
            steady.discard(getattr(part, "id", ""))
        steady -= {getattr(part, field, None) for field in ("name", "asname", "rest")}
    test.steady = test.reads <= steady


def _start(source: ast.expr, target: ast.expr, changing: Iterable[ast.AST]) -> Filter | None:
    """A filter with no tests yet, if the loop is over an attribute, or its keys or items."""
    match source, target:
        case ast.Attribute(), _:
            return Filter(target, "", _assigned(changing))
        case ast.Call(ast.Attribute(ast.Attribute(), "keys"), [], []), _:
            return Filter(target, "keys", _assigned(changing))
        case ast.Call(ast.Attribute(ast.Attribute(), "items"), [], []), ast.Tuple([key, ast.Name(value)]):
            return None if value in _names(key) else Filter(key, "items", _assigned(changing) | {value})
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
    """The filter of a `lambda` that is given to `select`."""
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
    if type(node) is ast.For and name in _names(node.target):
        outside = [node.iter, *node.orelse]
        return bound or any(_outlives(name, part, part not in outside) for part in [*outside, *node.body])
    clauses: Any = getattr(node, "generators", ())
    if any(name in _names(clause.target) for clause in clauses):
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
    if found is None or any(_outlives(name, function, False) for name in _names(node.target)):
        return None
    for test, needed in guards:
        found.add(test, needed)
    return found
