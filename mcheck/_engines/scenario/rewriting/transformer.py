"""Puts a call of a hook around each access to memory in a module.

`memory/hooks.py` has the hooks. Each is given a *site*: the access as it was written, for traces. Where it
can, the access itself stays in the function, so that its errors and frames are the usual ones.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator
from copy import deepcopy
from typing import Any

from mcheck._engines.scenario.rewriting.scopes import COMPREHENSIONS, Scope

HOOK = "\0mcheck hook "  # with a name, the constant that stands for that one until the code is compiled
CELL_FINDER = "_mc_cell"  # the parameter that marks the lambdas which are only there for hooks
_LONGEST_SITE = 60
UNORDERED = {"sorted", "sum", "min", "max", "any", "all"}  # given no key, they do not show the order of a set


def _hook(name: str, like: ast.AST, *arguments: Any) -> Any:
    function = ast.Constant(HOOK + name)
    given = [each if isinstance(each, ast.AST) else ast.Constant(each) for each in arguments]
    call = ast.Call(function, given, [])  # type: ignore[arg-type]
    for node in (function, call):
        ast.copy_location(node, like)
    return call


def _finder(body: ast.expr) -> ast.Lambda:
    return ast.Lambda(ast.arguments([], [ast.arg(CELL_FINDER)], None, [], [], None, []), body)


def _is_fresh(node: ast.expr) -> bool:
    """Whether no other thread can have the value yet."""
    return isinstance(
        node, (ast.Constant, ast.JoinedStr, ast.Compare, ast.List, ast.Tuple, ast.Dict, ast.ListComp)
    )


def _depth(target: ast.AST) -> int:
    """How many levels of a value an assignment takes apart."""
    if isinstance(target, ast.Starred):
        return _depth(target.value)
    return 1 + max(map(_depth, target.elts), default=0) if isinstance(target, ast.Tuple | ast.List) else 0


def _given_to_unordered(node: ast.AST, kept: dict[str, ast.AST]) -> Iterator[tuple[ast.AST, str]]:
    """The sole argument of each call that may show no order, and its name. `kept` has pytest's variables."""
    match node:
        case ast.Assign(targets=[ast.Name(id=name)]) if not name.isidentifier():
            kept[name] = node.value
        case ast.Call(ast.Name(id=name), [argument], []) if name in (*UNORDERED, "set", "frozenset"):
            yield kept.get(getattr(argument, "id", ""), argument), name
    for part in ast.iter_child_nodes(node):
        yield from _given_to_unordered(part, kept)


def _only_computes(node: ast.AST) -> bool:
    """Whether a comprehension has one plain loop, and does nothing that could tell which item came first."""
    if not isinstance(node, COMPREHENSIONS) or isinstance(node, ast.DictComp):
        return False
    first = node.generators[0]
    rest = [part for each in (node.elt, *first.ifs, *node.generators[1:]) for part in ast.walk(each)]
    has_effects = any(isinstance(part, ast.Call | ast.Await | ast.NamedExpr) for part in rest)
    return isinstance(first.target, ast.Name) and not first.is_async and not has_effects


class Transformer(ast.NodeTransformer):
    """Rewrites one module."""

    def __init__(self, text: str) -> None:
        self._lines = [line.encode() for line in text.split("\n")]
        self._scope: Scope | None = None
        self._class_name = self._function_name = ""
        self._unordered: dict[ast.AST, str] = {}

    def visit_Module(self, node: ast.Module) -> Any:
        self._unordered = dict(_given_to_unordered(node, {}))
        return self.generic_visit(node)

    def visit(self, node: ast.AST) -> Any:
        if hooks := self._rebindings(node):
            return [*hooks, *self._all_of(super().visit(node))]
        return super().visit(node)

    def _rebindings(self, node: ast.AST) -> list[ast.AST]:
        """The hooks for a statement that assigns variables without naming them as targets."""
        if isinstance(node, ast.Import | ast.ImportFrom):
            names = [(alias.asname or alias.name).partition(".")[0] for alias in node.names]
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            names = [node.name]
        else:
            return []
        hooks = [hook for name in names for hook in self._rebinding(name, node)]
        if isinstance(node, ast.ClassDef | ast.Import | ast.ImportFrom) and self._scope:
            hooks.append(_hook("defining", node, self._site(node)))
        return [ast.copy_location(ast.Expr(hook), node) for hook in hooks]

    def _rebinding(self, name: str, node: ast.AST) -> list[ast.expr]:
        if (variable := self._variable(ast.Name(name))) is None:
            return []
        return [_hook("rebinding", node, _hook(variable[0] + "_", node, name, variable[1]))]

    def _site(self, node: Any) -> str:
        line = self._lines[node.lineno - 1] if 0 < node.lineno <= len(self._lines) else b""
        whole = node.end_lineno == node.lineno
        text = line[node.col_offset : node.end_col_offset if whole else None].decode(errors="replace").strip()
        return text if whole and len(text) <= _LONGEST_SITE else f"{text[:_LONGEST_SITE]}..."

    def _mangled(self, name: str) -> str:
        private = name.startswith("__") and not name.endswith("__") and self._class_name
        return f"_{self._class_name}{name}" if private else name

    def _all(self, nodes: list[Any]) -> list[Any]:
        return [part for node in nodes for part in self._all_of(self.visit(node))]

    @staticmethod
    def _all_of(visited: Any) -> list[Any]:
        return visited if isinstance(visited, list) else [visited]

    # Scopes

    def visit_ClassDef(self, node: ast.ClassDef) -> Any:
        node.decorator_list = self._decorators(node)
        node.bases, node.keywords = self._all(node.bases), self._all(node.keywords)
        outer = self._class_name, self._scope
        self._class_name, self._scope = node.name.lstrip("_"), Scope(node, self._scope)
        node.body = self._all(node.body)
        self._class_name, self._scope = outer
        return node

    def _decorators(self, node: ast.AST) -> list[ast.expr]:
        return [self._looked_at(each, "decorator") for each in getattr(node, "decorator_list", [])]

    def visit_FunctionDef(self, node: Any) -> Any:
        node.decorator_list = self._decorators(node)
        node.args.defaults = self._all(node.args.defaults)
        node.args.kw_defaults = [each and self.visit(each) for each in node.args.kw_defaults]
        outer = self._scope, self._function_name
        self._scope, self._function_name = Scope(node, self._scope), getattr(node, "name", "")
        if isinstance(node, ast.Lambda):
            self._scope.shared = set()
            node.body = self.visit(node.body)
        else:
            node.body = self._all(node.body)
            if node.name == "__init_subclass__" and (given := [*node.args.posonlyargs, *node.args.args]):
                made = _hook("derived", node.body[0], ast.Name(given[0].arg, ast.Load()))
                node.body.insert(ast.get_docstring(node) is not None, ast.Expr(made))
            if shared := sorted(self._scope.shared):  # its stores are now calls, yet they have to stay local
                keeper = ast.Delete([ast.Name(name, ast.Del()) for name in shared])
                node.body.append(ast.copy_location(ast.If(ast.Constant(False), [keeper], []), node.body[-1]))
        self._scope, self._function_name = outer
        return node

    visit_AsyncFunctionDef = visit_Lambda = visit_FunctionDef

    def _in_comprehension(self, node: Any, work: Any) -> Any:
        outer, self._scope = self._scope, Scope(node, self._scope)
        work()
        self._scope = outer
        return node

    def visit_ListComp(self, node: Any) -> Any:
        first = node.generators[0]
        taker = "set" if isinstance(node, ast.SetComp) else self._unordered.get(node)
        is_unordered = taker is not None and _only_computes(node)
        site = self._site(first.iter)
        if is_unordered:
            must_end = taker in ("any", "all") and any(
                isinstance(part, ast.Subscript | ast.BinOp) for part in ast.walk(node)
            )
            outermost = _hook("iterate_unordered", first.iter, site, self.visit(first.iter), must_end)
        else:
            outermost = self._iterated(first)
        first.iter = ast.Constant(None)
        self._in_comprehension(node, lambda: self.generic_visit(node))
        first.iter = outermost
        if is_unordered and taker in ("sorted", "sum", "min", "max"):
            node.elt = _hook("ranked", node.elt, site, node.elt)
        if isinstance(node, ast.GeneratorExp):
            node.elt = _hook("yielding", node.elt, node.elt)
        return node

    visit_SetComp = visit_DictComp = visit_GeneratorExp = visit_ListComp

    def visit_comprehension(self, node: ast.comprehension) -> Any:
        node.target, node.iter = self.visit(node.target), self._iterated(node)
        node.ifs = [self._tested(condition) for condition in node.ifs]
        return node

    # Variables, attributes and items

    def _variable(self, node: ast.Name) -> tuple[str, Any] | None:
        """For a name that others can reach: its kind, and what tells the hook which variable it is."""
        if self._scope is None:  # no other thread runs while a module is imported
            return None
        kind = self._scope.kind(node.id)
        if kind == "shared":
            return "cell", _finder(ast.Name(node.id, ast.Load()))
        if kind == "local" or not node.id.isidentifier():
            return None
        return "global", self._mangled(node.id)

    def visit_Name(self, node: ast.Name) -> Any:
        variable = self._variable(node)
        if self._scope and self._scope.is_class and node.id in self._scope.bound:
            is_read = isinstance(node.ctx, ast.Load)  # as in `limit = limit`, it may yet be the module's
            variable = ("global", self._mangled(node.id)) if is_read else None
        if variable is None:
            return node
        kind, which = variable
        if isinstance(node.ctx, ast.Load):
            return ast.copy_location(
                ast.BoolOp(ast.Or(), [_hook(f"load_{kind}", node, node.id, which), node]), node
            )
        return ast.copy_location(
            ast.Attribute(_hook(kind + "_", node, node.id, which), "value", node.ctx), node
        )

    def visit_NamedExpr(self, node: ast.NamedExpr) -> Any:
        node.value = self.visit(node.value)
        if variable := self._variable(node.target):
            place = _hook(variable[0] + "_", node, node.target.id, variable[1])
            node.value = _hook("binding", node, place, node.value)
        return node

    def visit_Attribute(self, node: ast.Attribute) -> Any:
        name = "load" if isinstance(node.ctx, ast.Load) else "store"
        node.value = _hook(name, node, self._site(node), self.visit(node.value), self._mangled(node.attr))
        return node

    def visit_Subscript(self, node: ast.Subscript) -> Any:
        place = _hook("item", node, self._site(node), self.visit(node.value), self.visit(node.slice))
        return ast.copy_location(ast.Attribute(place, "value", node.ctx), node)

    def visit_AugAssign(self, node: ast.AugAssign) -> Any:
        target, site, operator = node.target, self._site(node.target), type(node.op).__name__
        if isinstance(target, ast.Attribute):
            place = _hook("attribute", target, site, self.visit(target.value), self._mangled(target.attr))
        elif isinstance(target, ast.Name) and not self._variable(target):
            old = ast.copy_location(ast.Name(target.id, ast.Load()), target)
            new = _hook("in_place", node, site, operator, old, self.visit(node.value))
            return ast.copy_location(ast.Assign([target], new), node)
        else:
            place = self.visit(target).value
        update = _hook("update", node, operator, _hook("fetch", target, place), self.visit(node.value))
        return ast.copy_location(ast.Expr(update), node)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> Any:
        if node.value is not None:
            node.value, node.target = self.visit(node.value), self.visit(node.target)
            node.simple = int(node.simple and isinstance(node.target, ast.Name))
        return node

    def visit_ImportFrom(self, node: ast.ImportFrom) -> Any:
        if node.module == "__future__":
            return node
        module = "." * node.level + (node.module or "")
        reads = [_hook("importing", node, self._site(node), module, alias.name) for alias in node.names]
        return [*(ast.copy_location(ast.Expr(read), node) for read in reads), node]

    def visit_TypeAlias(self, node: ast.AST) -> Any:
        return node

    # Operations that look inside a value

    def _looked_at(self, node: ast.expr, hook: str = "glance") -> Any:
        if isinstance(node, ast.Constant) or (hook == "glance" and _is_fresh(node)):
            return self.visit(node)
        return _hook(hook, node, self._site(node), self.visit(node))

    def _tested(self, node: ast.expr) -> Any:
        if isinstance(node, ast.BoolOp):
            node.values = [self._tested(value) for value in node.values]
            return node
        return self.visit(node) if isinstance(node, ast.UnaryOp) else self._looked_at(node)

    def _iterated(self, node: Any) -> Any:
        if isinstance(node.iter, ast.Constant):
            return node.iter
        is_async = isinstance(node, ast.AsyncFor) or getattr(node, "is_async", False)
        hook = ("iterate", "iterate_unpacked", "iterate_studied")[min(_depth(node.target), 2)]
        return self._looked_at(node.iter, "iterate_async" if is_async else hook)

    def _visit_but(self, node: Any, field: str, replacement: Any) -> Any:
        setattr(node, field, None)
        self.generic_visit(node)
        setattr(node, field, replacement)
        return node

    def visit_If(self, node: Any) -> Any:
        return self._visit_but(node, "test", self._tested(node.test))

    visit_IfExp = visit_Assert = visit_If

    def visit_While(self, node: ast.While) -> Any:
        yields = any(isinstance(part, ast.Yield | ast.YieldFrom) for part in ast.walk(node))
        self.visit_If(node)
        if yields:  # its consumer decides when it ends
            return node
        node.test = ast.copy_location(
            ast.BoolOp(ast.And(), [_hook("go_round", node.test, node.lineno), node.test]), node.test
        )
        return [ast.copy_location(ast.Expr(_hook("begin_loop", node.test, node.lineno)), node.test), node]

    def visit_For(self, node: Any) -> Any:
        return self._visit_but(node, "iter", self._iterated(node))

    visit_AsyncFor = visit_For

    def visit_BoolOp(self, node: ast.BoolOp) -> Any:
        node.values = [*map(self._looked_at, node.values[:-1]), self.visit(node.values[-1])]
        return node

    def visit_UnaryOp(self, node: ast.UnaryOp) -> Any:
        is_test = isinstance(node.op, ast.Not)
        node.operand = self._tested(node.operand) if is_test else self._looked_at(node.operand)
        return node

    def visit_BinOp(self, node: ast.BinOp) -> Any:
        site, operator = self._site(node), type(node.op).__name__
        return _hook("operate", node, site, operator, self.visit(node.left), self.visit(node.right))

    def visit_Compare(self, node: ast.Compare) -> Any:
        [operator, *more], right = node.ops, node.comparators[0]
        if more:
            node.left = self._looked_at(node.left, "study")
            node.comparators = [self._looked_at(each, "study") for each in node.comparators]
            return node
        if isinstance(operator, ast.Is | ast.IsNot):
            return self.generic_visit(node)
        site, name = self._site(node), type(operator).__name__
        return _hook("operate", node, site, name, self.visit(node.left), self.visit(right))

    def visit_Call(self, node: ast.Call) -> Any:
        site, name = self._site(node), getattr(node.func, "id", None)
        is_simple = len(node.args) == 1 and not node.keywords and not isinstance(node.args[0], ast.Starred)
        self.generic_visit(node)
        if is_simple and name == "hash" and self._function_name != "__hash__":
            return _hook("hash", node, node.func, _hook("study", node, site, node.args[0]))
        call = _hook("announce", node, _hook("calling", node).func, site, node.func, *node.args)
        call.keywords = node.keywords
        return call

    def visit_Starred(self, node: ast.Starred) -> Any:
        is_spread = isinstance(node.ctx, ast.Load)
        node.value = self._looked_at(node.value, "spread_all") if is_spread else self.visit(node.value)
        return node

    def visit_keyword(self, node: ast.keyword) -> Any:
        is_hash = getattr(node.value, "id", None) == "hash"  # as in `key=hash`
        node.value = self.visit(node.value) if node.arg else self._looked_at(node.value)
        node.value = _hook("hashing", node.value, node.value) if is_hash else node.value
        return node

    def visit_Dict(self, node: ast.Dict) -> Any:
        pairs = zip(node.keys, node.values, strict=True)
        node.values = [self.visit(value) if key else self._looked_at(value) for key, value in pairs]
        node.keys = [key and self.visit(key) for key in node.keys]
        return node

    def visit_Assign(self, node: ast.Assign) -> Any:
        depth = max(map(_depth, node.targets))
        value = self._looked_at(node.value, "study") if depth > 1 else self.visit(node.value)
        if depth and not _is_fresh(node.value):
            value = _hook("spread", node.value, self._site(node.value), value)
        return self._visit_but(node, "value", value)

    def visit_Raise(self, node: ast.Raise) -> Any:
        return self._visit_but(node, "exc", node.exc and self._looked_at(node.exc, "raising"))

    def visit_FormattedValue(self, node: ast.FormattedValue) -> Any:
        return self._visit_but(node, "value", self._looked_at(node.value, "show"))

    def visit_Await(self, node: ast.Await) -> Any:
        node.value = self._looked_at(node.value, "awaiting")
        return node

    def visit_Yield(self, node: ast.Yield) -> Any:
        node.value = _hook("yielding", node, node.value and self.visit(node.value))
        return node

    def visit_YieldFrom(self, node: ast.YieldFrom) -> Any:
        node.value = self._looked_at(node.value, "delegate")
        return node

    def visit_With(self, node: Any) -> Any:
        for item in node.items:
            item.context_expr = self._looked_at(item.context_expr, "manage")
            item.optional_vars = item.optional_vars and self.visit(item.optional_vars)
        node.body = self._all(node.body)
        return node

    visit_AsyncWith = visit_With

    def visit_Match(self, node: ast.Match) -> Any:
        """A pattern has to stay as it is. So those up to each guard are taken together, as one call into C.

        Before them comes a case that never matches, whose guard is the hook that begins that call.
        """
        site, cases = self._site(node.subject), []
        node.subject = _hook("begin_match", node.subject, self.visit(node.subject))
        while node.cases:
            count = next((at for at, case in enumerate(node.cases, 1) if case.guard), len(node.cases))
            run, node.cases = node.cases[:count], node.cases[count:]
            accesses = [access for case in run for access in self._accesses_of(case.pattern)]
            begin = _hook("try_patterns", run[0].pattern, site, *accesses)
            cases += [ast.match_case(ast.MatchAs(), begin, [ast.Pass()]), *run]
            for case in run:
                if case.guard:
                    end = _hook("end_patterns", case.guard)
                    case.guard = ast.BoolOp(ast.And(), [end, self._tested(case.guard)])
                case.body = [ast.Expr(_hook("end_match", case.pattern)), *self._all(case.body)]
        node.cases = cases
        return ast.copy_location(ast.Try([node], [], [], [ast.Expr(_hook("end_match", node))]), node)

    def _accesses_of(self, pattern: ast.pattern) -> Iterator[ast.expr]:
        """A function for each variable that a pattern reads or assigns, which notes that access."""
        for part in ast.walk(pattern):
            named = getattr(part, "cls", getattr(part, "value", None))
            if isinstance(named, ast.Attribute | ast.Name):
                yield _finder(self.visit(deepcopy(named)))
            if name := getattr(part, "name", getattr(part, "rest", None)):
                yield from map(_finder, self._rebinding(name, part))
