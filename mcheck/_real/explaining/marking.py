"""Compiles a function again, so that it tells a recorder of each statement and expression as it runs.

Python still decides what is evaluated and in which order. Sets are walked in the order of their contents,
so that an explanation is the same for every hash seed.
"""

from __future__ import annotations

import ast
import copy
import inspect
import warnings
from types import CodeType
from typing import Any, NamedTuple

from mcheck._runtime.sources import definition_of, fill_in, read_source

Function = ast.FunctionDef | ast.Lambda
Comprehension = ast.GeneratorExp | ast.ListComp | ast.SetComp | ast.DictComp

_RECORDER = "\0recorder"
_PAUSES = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_UNMARKED = ast.Constant | ast.Starred | ast.Slice | ast.JoinedStr | ast.FormattedValue
_NOT_CODE = frozenset({"annotation", "returns", "type_params", "pattern", "decorator_list"})


class File(NamedTuple):
    name: str
    lines: list[str]


class Site(NamedTuple):
    """A node of the function as it was written."""

    node: Any
    file: File


def marked(code: CodeType, recorder: object, sites: list[Site]) -> CodeType | None:
    """Code that calls the recorder with positions in `sites`. None unless its source is certain."""
    found = None if code.co_flags & _PAUSES else definition_of(code)
    source = found and read_source(code)
    if found is None or source is None:
        return None
    written, owner = found.definition, found.class_name or "_"
    function = copy.deepcopy(written)
    file = File(code.co_filename, source.text.split("\n"))
    marker = _Marker(sites, file, dict(zip(ast.walk(function), ast.walk(written), strict=True)))
    # The class mangles private names as the real one did, and the arguments stand for the closure.
    tree: Any = ast.parse(f"class {owner}:\n def maker({', '.join(code.co_freevars)}): pass")
    function = marker.visit(function)
    if isinstance(function, ast.FunctionDef):
        function.name = "_mc_marked"  # its own name must go on meaning what it did
    tree.body[0].body[0].body = [ast.Expr(function) if isinstance(function, ast.Lambda) else function]
    try:
        with warnings.catch_warnings(action="ignore"):
            compiled = fill_in(source.compile(ast.fix_missing_locations(tree)), {_RECORDER: recorder})
    except SyntaxError:  # its blocks were already nested as deeply as Python allows
        return None
    for name in (owner, "maker", getattr(function, "name", "<lambda>")):
        compiled = [part for part in compiled.co_consts if getattr(part, "co_name", None) == name][-1]
    return compiled if compiled.co_freevars == code.co_freevars else None


def _yields(node: ast.AST) -> bool:
    inside = (part for part in ast.iter_child_nodes(node) if not isinstance(part, Function))
    return isinstance(node, ast.Yield | ast.YieldFrom) or any(map(_yields, inside))


def _names(targets: list[ast.expr]) -> list[ast.Name]:
    """The variables that loops bind, in the order in which they are written."""
    names = [part for target in targets for part in ast.walk(target) if isinstance(part, ast.Name)]
    bound = [name for name in names if isinstance(name.ctx, ast.Store) and name.id != "_"]
    return sorted(bound, key=lambda name: (name.lineno, name.col_offset))


class _Marker:
    """Changes a copy of a function. `written` leads from its nodes to those of the original."""

    def __init__(self, sites: list[Site], file: File, written: dict[ast.AST, ast.AST]) -> None:
        self._sites, self._file, self._written = sites, file, written

    def _tell(self, method: str, place: ast.AST, *arguments: ast.expr) -> ast.expr:
        call = ast.Call(ast.Attribute(ast.Constant(_RECORDER), method, ast.Load()), list(arguments), [])
        return ast.copy_location(call, place)

    def _begin(self, method: str, node: ast.AST) -> ast.expr:
        self._sites.append(Site(self._written[node], self._file))
        return self._tell(method, node, ast.Constant(len(self._sites) - 1))

    def _recorded(self, node: ast.AST, value: ast.expr) -> ast.expr:
        return self._tell("end", node, self._begin("begin", node), value)

    def _bound(self, targets: list[ast.expr]) -> list[ast.expr]:
        return [self._recorded(name, ast.Name(name.id, ast.Load())) for name in _names(targets)]

    def visit(self, node: Any) -> Any:
        if isinstance(node, ast.ClassDef | ast.AsyncFunctionDef):
            return node
        if isinstance(node, Function):
            return self._function(node)
        if not isinstance(getattr(node, "ctx", ast.Load()), ast.Load):
            return node
        if isinstance(node, ast.Call):
            function = node.func
            if isinstance(function, ast.Attribute):
                self._parts(function)
            elif not isinstance(function, ast.Name):
                function = self.visit(function)
            self._parts(node, "func").func = self._tell("callee", node, function)
        elif isinstance(node, ast.Attribute):
            node.value = self._tell("owner", node, self.visit(node.value), ast.Constant(node.attr))
        elif isinstance(node, ast.GeneratorExp | ast.ListComp | ast.SetComp):
            # One member: the variables of every clause, and then the element.
            bound = self._bound([clause.target for clause in node.generators])
            last = node.generators[-1]
            parts = ast.Tuple([*bound, self._parts(node).elt], ast.Load())
            node.elt = self._recorded(last, ast.Subscript(parts, ast.Constant(-1), ast.Load()))
        elif isinstance(node, ast.For):
            turn = [self._begin("statement", node), *self._bound([node.target])]
            self._parts(node).body[:0] = map(ast.Expr, turn)
        elif isinstance(node, ast.While):
            self._parts(node).test = ast.BoolOp(ast.Or(), [self._begin("statement", node), node.test])
        else:
            self._parts(node)
        is_value = isinstance(node, ast.expr) and not isinstance(node, _UNMARKED)
        return self._recorded(node, node) if is_value else node

    def _parts(self, node: Any, *but: str) -> Any:
        # Whether a constant was reached matters only where Python may skip it.
        visit = self._operand if isinstance(node, ast.BoolOp | ast.IfExp) else self.visit
        for field, held in ast.iter_fields(node):
            if field in _NOT_CODE or field in but:
                continue
            if isinstance(held, ast.AST):
                setattr(node, field, visit(held))
            elif isinstance(held, list) and held and isinstance(held[0], ast.stmt):
                setattr(node, field, self._block(held))
            elif isinstance(held, list):
                held[:] = [visit(part) if isinstance(part, ast.AST) else part for part in held]
        if isinstance(node, ast.For | ast.comprehension):
            node.iter = self._tell("in_order", node.iter, node.iter)
        return node

    def _operand(self, node: ast.AST) -> Any:
        visited = self.visit(node)
        return self._recorded(node, visited) if isinstance(node, _UNMARKED) else visited

    def _block(self, statements: list[ast.stmt]) -> list[ast.stmt]:
        block: list[ast.stmt] = []
        for statement in statements:
            block += [ast.Expr(self._begin("statement", statement)), self.visit(statement)]
        return block

    def _function(self, node: Function) -> Function:
        if _yields(node):
            return node  # it could pause in the middle of a record
        if isinstance(node, ast.Lambda):
            node.body = self._recorded(node, self.visit(node.body))
        else:
            call = ast.With([ast.withitem(self._begin("call", node))], self._block(node.body))
            node.body = [ast.copy_location(call, node)]
        return node
