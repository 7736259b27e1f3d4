"""Walks a syntax tree, and puts a probe in front of each piece of code that only some paths reach.

No name, scope or line is added. Hooks and probes are reached through constants, which are strings here
and become objects once the tree is compiled.
"""

from __future__ import annotations

import ast
from typing import Any, TypeVar

N = TypeVar("N", bound=ast.AST)
Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda

_LOAD = ast.Load()
_LEAVES = (ast.Return, ast.Break, ast.Continue)
_NO_PROBE_AFTER = (*_LEAVES, ast.Raise, ast.Pass, ast.Global, ast.Nonlocal)
_NOT_CODE = frozenset({"annotation", "returns", "type_params", "pattern", "ctx", "op", "ops"})


def _at(node: N, place: Any) -> N:
    """Give a new node the start of an old one as its position."""
    new: Any = node
    new.lineno = new.end_lineno = place.lineno
    new.col_offset = new.end_col_offset = place.col_offset
    return node


class Walker:
    """The part of `Rewriter` that follows scopes and places the probes."""

    def __init__(self, hooks: object, probes: object) -> None:
        self.objects: dict[str, Any] = {}
        self._hooks, self._probes = self._stand_for(hooks), self._stand_for(probes)
        self._count = 0
        self._class = ""
        self._function: Function | None = None  # None at the top of a module or a class
        self._in_finally = False

    # Building blocks.

    def _stand_for(self, obj: object) -> str:
        text = f"\0mcheck {len(self.objects)}"
        self.objects[text] = obj
        return text

    def _named_hook(self, name: str, place: ast.AST) -> ast.expr:
        return _at(ast.Attribute(_at(ast.Constant(self._hooks), place), name, _LOAD), place)

    def _hook(self, name: str, place: ast.AST, *arguments: Any) -> ast.expr:
        nodes = [held if isinstance(held, ast.expr) else _at(ast.Constant(held), place) for held in arguments]
        return _at(ast.Call(self._named_hook(name, place), nodes, []), place)

    def _probe(self, place: ast.AST) -> ast.expr:
        self._count += 1
        return _at(ast.Attribute(_at(ast.Constant(self._probes), place), f"#{self._count}", _LOAD), place)

    def _probed(self, node: ast.expr) -> ast.expr:
        """An expression that is evaluated only on some paths, behind a probe."""
        if self._function is None or type(node) is ast.Constant:
            return node
        return _at(ast.BoolOp(ast.And(), [self._probe(node), node]), node)

    def _statement(self, node: ast.expr) -> ast.stmt:
        return _at(ast.Expr(node), node)

    def _mangled(self, name: str) -> str:
        private = name.startswith("__") and not name.endswith("__") and self._class.strip("_")
        return f"_{self._class.lstrip('_')}{name}" if private else name

    def _again(self, name: ast.Name) -> ast.expr:
        return _at(ast.Name(name.id, _LOAD), name)

    # Walking.

    def visit(self, node: Any) -> Any:
        kind = type(node)
        if kind is ast.Name or kind is ast.Constant:
            return node
        return getattr(self, "_on_" + kind.__name__, self._parts)(node)

    def _parts(self, node: N, *but: str) -> N:
        for field in node._fields:
            if field in _NOT_CODE or field in but:
                continue
            held = getattr(node, field, None)
            if type(held) is not list:
                if isinstance(held, ast.AST):
                    setattr(node, field, self.visit(held))
            elif held and isinstance(held[0], ast.stmt):
                setattr(node, field, self._block(held))
            else:
                held[:] = [self.visit(part) if isinstance(part, ast.AST) else part for part in held]
        return node

    def _block(self, statements: list[ast.stmt]) -> list[ast.stmt]:
        """Any statement may be the last that runs, so each that follows it is new code."""
        if self._function is None:
            return [self.visit(statement) for statement in statements]
        block = [self._statement(self._probe(statements[0]))]
        for statement in statements:
            if self._in_finally and isinstance(statement, _LEAVES):
                block.append(self._statement(self._hook("unwind", statement)))
            block.append(self.visit(statement))
            if isinstance(statement, ast.With | ast.AsyncWith):
                block.append(self._statement(self._hook("unwind", statement)))
            if not isinstance(statement, _NO_PROBE_AFTER):
                block.append(self._statement(self._probe(statement)))
        return block

    # Scopes and control flow.

    def _on_FunctionDef(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> ast.AST:
        self._parts(node, "body")
        outer = self._function, self._in_finally
        self._function, self._in_finally = node, False
        documented = type(node.body[0]) is ast.Expr and type(node.body[0].value) is ast.Constant
        if body := node.body[documented:]:
            node.body = node.body[:documented] + self._block(body)
        self._function, self._in_finally = outer
        node.decorator_list.append(self._named_hook("note_made", node))
        return node

    _on_AsyncFunctionDef = _on_FunctionDef

    def _on_Lambda(self, node: ast.Lambda) -> ast.AST:
        body, parameters = self._parts(node, "body").body, node.args.args
        # Domains of the form `lambda s: s.name` are recognised by their bytecode.
        if not (
            parameters and type(body) is ast.Attribute and getattr(body.value, "id", "") == parameters[0].arg
        ):
            outer, self._function = self._function, node
            node.body = self._probed(self.visit(body))
            self._function = outer
        return self._hook("note_made", node, node)

    def _on_ClassDef(self, node: ast.ClassDef) -> ast.AST:
        self._parts(node, "body")
        outer = self._class, self._function
        self._class, self._function = node.name, None
        node.body = self._block(node.body)
        self._class, self._function = outer
        return node

    def _on_TypeAlias(self, node: ast.AST) -> ast.AST:
        return node

    def _on_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        first, *rest = map(self.visit, node.values)
        node.values = [first, *map(self._probed, rest)]
        return node

    def _on_Try(self, node: ast.Try | ast.TryStar) -> ast.AST:
        self._parts(node, "finalbody")
        outer, self._in_finally = self._in_finally, True
        node.finalbody = node.finalbody and self._block(node.finalbody)
        self._in_finally = outer
        return node

    _on_TryStar = _on_Try

    def _on_ExceptHandler(self, node: ast.ExceptHandler) -> ast.AST:
        last = node.body[-1]
        if type(last) is ast.Raise and last.exc is None:  # it may clean up, as a `finally` may
            outer, self._in_finally = self._in_finally, True
            self._parts(node)
            self._in_finally = outer
        else:
            self._parts(node).body.insert(0, self._statement(self._hook("unwind", node)))
        return node
