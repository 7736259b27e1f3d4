"""Lowers a function's syntax tree to the language of `tree`. The given tree is left as it is.

Nothing is ever refused here. What the machine cannot do becomes a `Bail` at that place, so the rest of
the function is still translated. So does an exception that no handler catches.
"""

from __future__ import annotations

import ast
import sys
from collections import Counter, deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from enum import EnumType
from types import FunctionType, ModuleType
from typing import Any

from mcheck._engines.graph.rewriting.effects import cannot_raise, has_no_effects
from mcheck._engines.graph.translating import prelude
from mcheck._engines.graph.translating.prelude import names
from mcheck._engines.graph.translating.syntax import patterns
from mcheck._engines.graph.translating.syntax.scopes import Scopes, bound_names, own_nodes
from mcheck._engines.graph.translating.syntax.tree import (
    Accumulate,
    Bail,
    Block,
    Function,
    Guarded,
    Iterate,
    Leave,
    Local,
    Loop,
    Uncaught,
    Variable,
    call,
    constant,
    locals_in,
    value_of,
)
from mcheck._runtime.execution import choose
from mcheck._runtime.sources import Definition

_SUBJECT = "<subject>"
_CONVERSIONS = {ord("s"): str, ord("r"): repr, ord("a"): ascii}
_KEPT_AS_THEY_ARE = (
    *(ast.BoolOp, ast.BinOp, ast.UnaryOp, ast.IfExp, ast.Compare, ast.Subscript, ast.Slice, ast.Starred),
    *(ast.keyword, ast.Expr, ast.Return, ast.Break, ast.Continue, ast.Pass, ast.Delete, ast.Yield),
)
_SPLITS = "suppresses part of an exception group"
_LEAVING = (ast.Return, ast.Break, ast.Continue, ast.Yield, ast.YieldFrom)
_STRICT, _ORDER_INSENSITIVE = constant(False), constant(True)


def lower(real: FunctionType, definition: Definition, class_name: str, is_users: bool) -> Function:
    """`real` has the globals and the closure. Its defaults are left to the caller."""
    return _Lowering(real, class_name, is_users).function(definition, outermost=True)


def _is(node: ast.expr, *candidates: object) -> bool:
    return type(node) is ast.Constant and any(node.value is candidate for candidate in candidates)


def _assigns(comprehension: ast.expr) -> bool:
    """Whether it has a `:=`, through which its order, and how far it has got, can be seen from outside."""
    return any(type(part) is ast.NamedExpr for part in ast.walk(comprehension))


def _may_catch_exit(caught: ast.expr | None) -> bool:
    held = caught and value_of(caught)
    classes = held if type(held) is tuple else (held,)
    return not all(isinstance(cls, type) and not issubclass(GeneratorExit, cls) for cls in classes)


def _names_that_outlast_a_handler(function: Definition) -> set[ast.ExceptHandler]:
    """The clauses whose name is used elsewhere than in such a clause. Python unbinds it at their end."""
    clauses = [part for part in ast.walk(function) if type(part) is ast.ExceptHandler and part.name]
    if not clauses:
        return set()
    within = {(part, clause.name) for clause in clauses for part in own_nodes(clause.body)}
    outside = {
        part.id for part in ast.walk(function) if type(part) is ast.Name and (part, part.id) not in within
    }
    nested = {
        inner.name
        for clause in clauses
        for inner in ast.walk(clause)
        if inner in clauses and inner is not clause and inner.name == clause.name
    }
    return {clause for clause in clauses if clause.name in outside | nested}


def _is_self_contained(argument: ast.expr) -> bool:
    """Whether it gives the same before a generator has run as after, and cannot change what that gives."""
    if type(argument) is not ast.Lambda:
        return isinstance(argument, ast.Constant | ast.Name)
    own = {parameter.arg for parameter in argument.args.args}
    return all(part.id in own for part in ast.walk(argument.body) if type(part) is ast.Name)


def _is_used_up_at_once(function: ast.expr, generator: ast.GeneratorExp, node: ast.Call) -> bool:
    """Whether a call would do just the same with a list of the generator's members."""
    others = [*node.args[1:], *(keyword.value for keyword in node.keywords)]
    # Python works the other arguments out first, and may call a key between two members.
    if not all(map(_is_self_contained, others)) and not has_no_effects(node):
        return False
    if _is(function, min, max):
        return len(node.args) == 1 and not _assigns(generator)
    if _is(function, dict):
        return type(generator.elt) is ast.Tuple  # any other pair could change before the next is made
    return _is(function, sorted, list, tuple, Counter, deque, choose, sum, set, frozenset)


class _Lowering:
    """Lowers one function. A method that is named for a kind of node handles that kind."""

    def __init__(self, real: FunctionType, class_name: str, is_users: bool) -> None:
        self.scopes = Scopes(real, class_name)
        unusual = ", or gives a built-in unusual arguments" if prelude.has(real) else ""
        self._raises = f"raises an exception{unusual}"
        self._is_users = is_users
        self._outlasting: set[ast.ExceptHandler] = set()
        self._raises_exactly = is_users or not prelude.has(real) or real in prelude.RAISING_EXACTLY
        self._handled: dict[Function, Variable] = {}  # the exception that a bare `raise` there means

    def visit(self, node: Any) -> Any:
        kind = type(node)
        if kind is list:
            return [self.visit(part) for part in node]
        if not isinstance(node, ast.expr | ast.stmt | ast.keyword) or kind is ast.Constant or kind is Bail:
            return node
        if kind in _KEPT_AS_THEY_ARE:
            lowered = kind(*[self.visit(getattr(node, field, None)) for field in node._fields])
        elif method := getattr(self, "_" + kind.__name__, None):
            lowered = method(node)
        else:
            lowered = Bail(f"uses `{_KEYWORDS.get(kind.__name__, kind.__name__.lower())}`")
            lowered = ast.Expr(lowered) if isinstance(node, ast.stmt) else lowered
        if hasattr(node, "lineno"):
            lowered.lineno = node.lineno
        return lowered

    # Functions.

    def function(self, node: Definition, outermost: bool = False) -> Function:
        function, given = Function(), node.args
        positional = [*given.posonlyargs, *given.args]
        if not outermost:
            missing = [None] * (len(positional) - len(given.defaults))
            function.defaults = [*missing, *self.visit(given.defaults), *self.visit(given.kw_defaults)]
        parameters = [
            part.arg for part in (*positional, *given.kwonlyargs, given.vararg, given.kwarg) if part
        ]
        function.positional, function.positional_only = len(positional), len(given.posonlyargs)
        function.named = len(positional) + len(given.kwonlyargs)
        body = node.body if isinstance(node.body, list) else [ast.copy_location(ast.Return(node.body), node)]
        own = list(own_nodes(body))
        function.flags = (
            (names.GATHERS_ARGUMENTS if given.vararg else 0)
            | (names.GATHERS_KEYWORDS if given.kwarg else 0)
            | (names.IS_GENERATOR if any(isinstance(part, ast.Yield | ast.YieldFrom) for part in own) else 0)
        )
        if self._raises_exactly and not function.flags & names.IS_GENERATOR:
            function.flags |= names.RAISES_EXACTLY
        self._outlasting |= _names_that_outlast_a_handler(node)
        globals_ = [name for part in own if type(part) is ast.Global for name in part.names]
        outer = {*globals_, *(name for part in own if type(part) is ast.Nonlocal for name in part.names)}
        declared = [*parameters, _SUBJECT, *(name for name in bound_names(own) if name not in outer)]
        with self.scopes.inside(function), self.scopes.declaring(declared, globals_) as variables:
            function.parameters = [variables[name] for name in parameters]
            function.variables = list(variables.values())
            function.body = self.visit(body)
        return function

    def _Lambda(self, node: ast.Lambda) -> ast.expr:
        return self.function(node)

    def _FunctionDef(self, node: ast.FunctionDef) -> ast.stmt:
        decorators = self.visit(node.decorator_list)
        value: ast.expr = self.function(node)
        for decorator in reversed(decorators):
            value = ast.Call(decorator, [value], [])
        return ast.Assign([self.scopes.store(node.name)], value)

    # Statements.

    def _group(self, statements: list[ast.stmt]) -> ast.stmt:
        return ast.If(constant(True), statements, [])

    def _Assign(self, node: ast.Assign) -> ast.stmt:
        value = self.visit(node.value)
        return ast.Assign(self.visit(node.targets), value)

    def _AnnAssign(self, node: ast.AnnAssign) -> ast.stmt:
        return self._Assign(ast.Assign([node.target], node.value)) if node.value else ast.Pass()

    def _AugAssign(self, node: ast.AugAssign) -> ast.stmt:
        if type(node.target) is ast.Name:
            self.scopes.load(node.target.id)
        return ast.AugAssign(self.visit(node.target), node.op, self.visit(node.value))

    def _If(self, node: ast.If) -> ast.stmt:
        return ast.If(self.visit(node.test), self.visit(node.body), self.visit(node.orelse))

    def _While(self, node: ast.While) -> ast.stmt:
        return ast.While(self.visit(node.test), self.visit(node.body), self.visit(node.orelse))

    def _Assert(self, node: ast.Assert) -> ast.stmt:
        error = call(AssertionError, *self.visit([node.msg] if node.msg else []))
        return ast.If(self.visit(node.test), [], self._throwing(error))

    def _throwing(self, error: ast.expr, cause: ast.expr | None = None) -> list[ast.stmt]:
        """Without a handler the exception is not even made."""
        thrown = ast.Expr(call(prelude.throw, error, *([cause] if cause else [])))
        caught = [ast.If(call(prelude.is_caught), [thrown], [])] if self._is_users else []
        return [*caught, ast.Expr(Bail(self._raises))]

    def _Raise(self, node: ast.Raise) -> ast.stmt:
        match node.exc:
            case ast.Call(ast.Name() as cls, [ast.Constant(str(reason))]) if _is(
                self.visit(cls), names.Untranslatable
            ):
                return ast.Expr(Bail(reason))
        if node.exc:
            return self._group(self._throwing(self.visit(node.exc), self.visit(node.cause)))
        handled = self._handled.get(self.scopes.function)
        return self._group(self._throwing(self.scopes.use(handled) if handled else Bail(self._raises)))

    def _guard(
        self, body: list[ast.stmt], handle: Callable[[Local], list[ast.stmt]], orelse: list[ast.stmt]
    ) -> ast.stmt:
        """`body` is lowered already. `handle` is given the exception."""
        error, outer = self.scopes.temporary(), self._handled
        self._handled = outer | {self.scopes.function: error}
        handler = handle(self.scopes.use(error))
        self._handled = outer
        return Guarded(body, Local(error, stored=True), handler, self.visit(orelse))

    def _clause(self, error: Local, clause: ast.ExceptHandler, otherwise: list[ast.stmt]) -> ast.stmt:
        wanted = self.visit(clause.type) if clause.type else constant(BaseException)
        body: list[ast.stmt] = [ast.Assign([self.scopes.store(clause.name)], error)] if clause.name else []
        if clause in self._outlasting:
            body = [ast.Expr(Bail("uses the name of an exception outside its handler"))]
        matches = call(prelude.catches, wanted, call(type, error))
        return ast.If(matches, [*body, *self.visit(clause.body)], otherwise)

    def _With(self, node: ast.With) -> ast.stmt:
        match node.items:
            case [ast.withitem(ast.Call(manager, wanted, []), None)] if _is(self.visit(manager), suppress):
                classes = self.visit(ast.Tuple(wanted, ast.Load()))
                if type(classes) is ast.Constant and all(type(cls) is type for cls in value_of(classes)):
                    group = ast.ExceptHandler(constant(BaseExceptionGroup), None, [ast.Expr(Bail(_SPLITS))])
                    return self._Try(
                        ast.Try(node.body, [group, ast.ExceptHandler(classes, None, [])], [], [])
                    )
        return ast.Expr(Bail("uses `with`"))

    def _finally(self, node: ast.Try) -> ast.stmt:
        inner = ast.Try(node.body, node.handlers, node.orelse, [])
        if any(isinstance(part, _LEAVING) for part in own_nodes([inner])):
            return ast.Expr(Bail("leaves a `try` that has a `finally`, by `return`, `break` or the like"))
        body = [self._Try(inner)] if node.handlers else self.visit(node.body)
        return self._guard(
            body, lambda error: [*self.visit(node.finalbody), *self._throwing(error)], node.finalbody
        )

    def _Try(self, node: ast.Try) -> ast.stmt:
        if node.finalbody:
            return self._finally(node)
        pauses = any(isinstance(part, ast.Yield | ast.YieldFrom) for part in own_nodes(node.body))
        if pauses and any(_may_catch_exit(self.visit(handler.type)) for handler in node.handlers):
            return ast.Expr(Bail("yields inside a `try` that may catch GeneratorExit"))

        def handle(error: Local) -> list[ast.stmt]:
            rest = self._throwing(error)
            for clause in reversed(node.handlers):
                rest = [self._clause(error, clause, rest)]
            return rest

        return self._guard(self.visit(node.body), handle, node.orelse)

    def _Match(self, node: ast.Match) -> ast.stmt:
        return self._group(self.visit(patterns.as_conditions(node, _SUBJECT, self.visit)))

    def _Global(self, node: ast.stmt) -> ast.stmt:
        return ast.Pass()

    _Nonlocal = _Global

    def _Import(self, node: ast.Import | ast.ImportFrom) -> ast.stmt:
        """Only of the standard library, once it is loaded."""
        statements: list[ast.stmt] = []
        for alias in node.names:
            module = getattr(node, "module", alias.name)
            value: ast.expr = Bail("imports a module")
            if module in sys.stdlib_module_names and module in sys.modules and not getattr(node, "level", 0):
                is_dotted = type(node) is ast.Import and not alias.asname  # `import a.b` gives `a`
                value = constant(sys.modules[module.partition(".")[0] if is_dotted else module])
                if type(node) is ast.ImportFrom:
                    value = self._attribute(value, alias.name)
            statements.append(ast.Assign([self.scopes.store(next(bound_names([alias])))], value))
        return self._group(statements)

    _ImportFrom = _Import

    # Loops.

    def _iterator(self, source: ast.expr, sink: ast.expr, loop: Loop) -> Iterate:
        match source:
            case ast.Call(copier, [inner], []) if _is(copier, list, tuple) and type(inner) is not ast.Starred:
                return Iterate(inner, sink, loop, copied=True)
        return Iterate(source, sink, loop, copied=False)

    def _turn(self, loop: Loop, target: ast.expr, statements: Callable[[], Any]) -> Loop:
        """Lower a loop's body, a statement at a time, noting which variables each turn has set by then."""
        self.scopes.loops.append(loop)
        loop.target = self.visit(target)
        bound: list[Variable] = []

        def note(targets: list[ast.expr]) -> None:
            for local in locals_in(targets):
                if local.stored and not local.variable.volatile:
                    local.variable.bound_by = loop
                    bound.append(local.variable)

        note([loop.target])
        for statement in statements():
            loop.body.append(statement)
            if type(statement) is ast.Assign:
                note(statement.targets)
        for variable in bound:
            variable.bound_by = None
        self.scopes.loops.pop()
        return loop

    def _For(self, node: ast.For) -> ast.stmt:
        loop = Loop(self.scopes.loops)
        loop.iterator = self._iterator(self.visit(node.iter), _STRICT, loop)
        self._turn(loop, node.target, lambda: map(self.visit, node.body))
        loop.orelse = self.visit(node.orelse)
        return loop

    def _clauses(
        self,
        clauses: Sequence[ast.comprehension],
        loop: Loop,
        sink: ast.expr,
        innermost: Callable[[], list[ast.stmt]],
    ) -> list[ast.stmt]:
        """The loops of a comprehension. `loop` is the first, and has its iterator."""

        def rest() -> list[ast.stmt]:
            tests = self.visit(clauses[0].ifs)
            if len(clauses) == 1:
                body = innermost()
            else:
                inner = Loop(self.scopes.loops)
                inner.iterator = self._iterator(self.visit(clauses[1].iter), sink, inner)
                body = self._clauses(clauses[1:], inner, sink, innermost)
            return [ast.If(ast.BoolOp(ast.And(), tests), body, [])] if tests else body

        if clauses[0].is_async:
            return [ast.Expr(Bail("uses `async`"))]
        return [self._turn(loop, clauses[0].target, rest)]

    def _targets(self, node: Any) -> list[str]:
        return [name for clause in node.generators for name in bound_names(ast.walk(clause.target))]

    def _block(
        self,
        node: Any,
        start: ast.expr,
        innermost: Callable[[Local], list[ast.stmt]],
        order_insensitive: bool = False,
    ) -> ast.expr:
        """A comprehension, run in the function's own frame. Its result begins as `start`."""
        result = self.scopes.temporary()
        sink = _STRICT if _assigns(node) else _ORDER_INSENSITIVE if order_insensitive else Local(result)
        loop = Loop(self.scopes.loops)
        loop.iterator = self._iterator(self.visit(node.generators[0].iter), sink, loop)
        with self.scopes.declaring(self._targets(node)) as variables:
            loops = self._clauses(node.generators, loop, sink, lambda: innermost(Local(result)))
        result.read_under.add(None)
        body = [ast.Assign([Local(result, stored=True)], start), *loops]
        return Block([result, *variables.values()], body, Local(result))

    def _ListComp(self, node: ast.ListComp | ast.GeneratorExp) -> ast.expr:
        return self._block(node, ast.List([]), lambda result: [Accumulate(result, self.visit(node.elt))])

    def _SetComp(self, node: ast.SetComp | ast.GeneratorExp) -> ast.expr:
        return self._block(node, ast.Set([]), lambda result: [Accumulate(result, self.visit(node.elt))], True)

    def _DictComp(self, node: ast.DictComp) -> ast.expr:
        def put(result: Local) -> list[ast.stmt]:
            return [Accumulate(result, self.visit(node.key), self.visit(node.value))]

        return self._block(node, ast.Dict([], []), put)

    def _decided(self, node: ast.GeneratorExp, by: bool) -> ast.expr:
        """`any`, which a true member decides, or `all`. Each clause is lowered as one, to stop alone."""
        first, *rest = node.generators
        looks_on = not (_assigns(node) or cannot_raise(node))

        def decide(result: Local) -> list[ast.stmt]:
            test = self._decided(ast.GeneratorExp(node.elt, rest), by) if rest else self.visit(node.elt)
            decided = [ast.Assign([Local(result.variable, stored=True)], constant(by)), Leave(looks_on)]
            return [ast.If(test, decided if by else [], [] if by else decided)]

        clause = ast.GeneratorExp(node if _assigns(node) else node.elt, [first])
        return self._block(clause, constant(not by), decide, order_insensitive=True)

    def _summands(self, node: ast.GeneratorExp) -> ast.expr:
        """Without those that are False, so that counting members reads only those that count."""

        def add(result: Local) -> list[ast.stmt]:
            term = self.scopes.temporary()
            counts = ast.Compare(Local(term), [ast.IsNot()], [constant(False)])
            return [
                ast.Assign([Local(term, stored=True)], self.visit(node.elt)),
                ast.If(counts, [Accumulate(result, Local(term))], []),
            ]

        return self._block(node, ast.List([]), add)

    def _GeneratorExp(self, node: ast.GeneratorExp) -> ast.expr:
        function, loop = Function(), Loop([])
        first = self._iterator(self.visit(node.generators[0].iter), _STRICT, loop)
        with self.scopes.inside(function), self.scopes.declaring([".0", *self._targets(node)]) as variables:
            function.parameters, function.variables = [variables[".0"]], list(variables.values())
            function.named = function.positional = 1
            function.flags = names.IS_GENERATOR
            loop.iterator = Local(variables[".0"])
            function.body = self._clauses(
                node.generators, loop, _STRICT, lambda: [ast.Expr(ast.Yield(self.visit(node.elt)))]
            )
        return ast.Call(function, [first], [])

    def _YieldFrom(self, node: ast.YieldFrom) -> ast.expr:
        """Its value is the inner generator's result, which is not kept, so it is left unbound."""
        loop, member = Loop(self.scopes.loops), self.scopes.temporary()
        loop.iterator = Iterate(self.visit(node.value), _STRICT, loop, copied=False)
        loop.target, loop.body = Local(member, stored=True), [ast.Expr(ast.Yield(Local(member)))]
        return ast.YieldFrom(Block([member], [loop], constant(None)))

    # Expressions.

    def _Name(self, node: ast.Name) -> ast.expr:
        if type(node.ctx) is ast.Del:
            return Bail("deletes a variable")
        return self.scopes.store(node.id) if type(node.ctx) is ast.Store else self.scopes.load(node.id)

    def _NamedExpr(self, node: ast.NamedExpr) -> ast.expr:
        value, target = self.visit(node.value), self.visit(node.target)
        if type(target) is Local:
            target.variable.volatile = True
        return ast.NamedExpr(target, value)

    def _attribute(self, owner: ast.expr, name: str) -> ast.expr:
        held = value_of(owner)
        members = (
            vars(held) if type(held) is ModuleType else held.__members__ if type(held) is EnumType else {}
        )
        return constant(members[name]) if name in members else ast.Attribute(owner, name)

    def _Attribute(self, node: ast.Attribute) -> ast.expr:
        owner, name = self.visit(node.value), self.scopes.mangled(node.attr)
        return self._attribute(owner, name) if type(node.ctx) is ast.Load else ast.Attribute(owner, name)

    def _joined(self, parts: list[ast.expr]) -> ast.expr:
        """A list of some expressions, of which starred ones are spread."""
        if not any(type(part) is ast.Starred for part in parts):
            return ast.List(parts)
        pieces = [call(list, part.value) if type(part) is ast.Starred else ast.List([part]) for part in parts]
        joined: ast.expr = pieces[0]
        for piece in pieces[1:]:
            joined = ast.BinOp(joined, ast.Add(), piece)
        return joined

    def _Tuple(self, node: ast.Tuple) -> ast.expr:
        parts: list[Any] = []
        for part in self.visit(node.elts):
            match part:
                case ast.Starred(spread) if type(value_of(spread)) is tuple:
                    parts += map(constant, value_of(spread))
                case _:
                    parts.append(part)
        if type(node.ctx) is not ast.Load:
            return ast.Tuple(parts)
        if all(type(part) is ast.Constant for part in parts):
            return constant(tuple(part.value for part in parts))
        return call(tuple, self._joined(parts)) if ast.Starred in map(type, parts) else ast.Tuple(parts)

    def _List(self, node: ast.List) -> ast.expr:
        parts = self.visit(node.elts)
        return self._joined(parts) if type(node.ctx) is ast.Load else ast.Tuple(parts)

    def _Set(self, node: ast.Set) -> ast.expr:
        parts = self.visit(node.elts)
        return call(set, self._joined(parts)) if ast.Starred in map(type, parts) else ast.Set(parts)

    def _merged(self, keys: Sequence[ast.expr | None], values: list[ast.expr], merge: Any) -> ast.expr:
        """A dict of some entries. One with no key is spread."""
        if None not in keys:
            return ast.Dict(list(keys), values)
        merged: ast.expr = ast.Dict([], [])
        for key, value in zip(keys, values, strict=True):
            merged = call(merge, merged, value if key is None else ast.Dict([key], [value]))
        return merged

    def _Dict(self, node: ast.Dict) -> ast.expr:
        return self._merged(self.visit(node.keys), self.visit(node.values), prelude.merge)

    def _JoinedStr(self, node: ast.JoinedStr) -> ast.expr:
        return call(prelude.foreign, constant(str.join), constant(""), ast.Tuple(self.visit(node.values)))

    def _FormattedValue(self, node: ast.FormattedValue) -> ast.expr:
        value = self.visit(node.value)
        if node.conversion in _CONVERSIONS:
            value = call(_CONVERSIONS[node.conversion], value)
        return call(format, value, self.visit(node.format_spec) or constant(""))

    def _inherited(self, node: ast.expr) -> list[ast.expr] | None:
        """For `super().name`, the function and its first argument."""
        parameters = self.scopes.function.parameters
        match node:
            case ast.Attribute(ast.Call(ast.Name("super") as named, [], []), name) if (
                _is(self.visit(named), super) and self.scopes.function.positional
            ):
                receiver = self.scopes.use(parameters[0])
                lookup = [
                    self.scopes.load("__class__"),
                    call(type, receiver),
                    constant(self.scopes.mangled(name)),
                ]
                return [call(prelude.inherited, *lookup), receiver]
        return None

    def _spread_last(self, function: ast.expr, starred: Any, named: ast.expr) -> ast.expr:
        """In `f(*given, name=...)`, Python takes the members of `given` only after the keywords."""
        held = [self.scopes.temporary() for _ in range(3)]
        values = zip(held, (function, starred.value, named), strict=True)
        body: list[ast.stmt] = [ast.Assign([Local(one, stored=True)], value) for one, value in values]
        function, given, named = map(Local, held)
        return Block(held, body, call(prelude.apply, function, call(list, given), named))

    def _Call(self, node: ast.Call) -> ast.expr:
        function, *arguments = self._inherited(node.func) or [self.visit(node.func)]
        match node.args:
            case [ast.GeneratorExp() as inner] if _is(function, any, all) and not node.keywords:
                return self._decided(inner, by=_is(function, any))
            case [ast.GeneratorExp() as inner] if _is(function, set) and not node.keywords:
                return self._SetComp(inner)
            case [ast.GeneratorExp() as inner] if _is(function, sum) and not node.keywords:
                arguments = [Uncaught(self._summands(inner))]
            case [ast.GeneratorExp() as inner, *others] if _is_used_up_at_once(function, inner, node):
                members = self._ListComp(inner)
                is_exact = _is(function, list, tuple, sorted) and not (others or node.keywords)
                arguments = [members if is_exact else Uncaught(members), *self.visit(others)]
            case _:
                arguments += self.visit(node.args)
        keywords = self.visit(node.keywords)
        labels = [keyword.arg and constant(keyword.arg) for keyword in keywords]
        if ast.Starred in map(type, arguments) or None in labels or len(arguments) + len(keywords) > 24:
            named = self._merged(labels, [keyword.value for keyword in keywords], prelude.merge_keywords)
            if keywords and [*map(type, arguments)] == [ast.Starred]:
                return self._spread_last(function, arguments[0], named)
            return call(prelude.apply, function, self._joined(arguments), named)
        return ast.Call(function, arguments, keywords)


_KEYWORDS = {"ClassDef": "class", "AsyncFunctionDef": "async def", "TryStar": "except*"}
