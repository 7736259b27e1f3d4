"""Python's rules for what a name means, while a function is being lowered."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from types import FunctionType
from typing import Any

from mcheck._engines.graph.translating.syntax.tree import Bail, Function, Local, Loop, Variable, constant

_GLOBAL: Any = object()


def own_nodes(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """The nodes that run in a function's own scope, or that assign to its variables."""
    pending = list(nodes)
    while pending:
        node = pending.pop()
        yield node
        match node:
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                pending += [*node.decorator_list, node.args]
            case ast.Lambda():
                pending.append(node.args)
            case ast.comprehension():
                pending += [node.iter, *node.ifs]
            case ast.ClassDef():
                pass
            case _:
                pending += ast.iter_child_nodes(node)


def bound_names(nodes: Iterable[ast.AST]) -> Iterator[str]:
    for node in nodes:
        match node:
            case ast.Name(name, ast.Store() | ast.Del()):
                yield name
            case ast.alias(name, alias):
                yield alias or name.partition(".")[0]
            case ast.MatchMapping(rest=str(name)):
                yield name
            case _ if (
                type(bound := getattr(node, "name", None)) is str
            ):  # a definition, a handler or a capture
                yield bound


class Scopes:
    """The scopes that are open, outermost first. Around them all is the real function's environment."""

    def __init__(self, real: FunctionType, class_name: str) -> None:
        self._real = real
        self._class_name = class_name.lstrip("_")
        self._open: list[dict[str, Variable]] = []
        self.function = Function()
        self.loops: list[Loop] = []  # that are open in it

    def mangled(self, name: str) -> str:
        private = name.startswith("__") and not name.endswith("__") and self._class_name
        return f"_{self._class_name}{name}" if private else name

    @contextmanager
    def inside(self, function: Function) -> Iterator[None]:
        outer = self.function, self.loops
        self.function, self.loops = function, []
        yield
        self.function, self.loops = outer

    @contextmanager
    def declaring(self, names: Iterable[str], globals_: Iterable[str] = ()) -> Iterator[dict[str, Variable]]:
        variables = {name: self.temporary(name) for name in names}
        self._open.append(variables | dict.fromkeys(globals_, _GLOBAL))
        yield variables
        self._open.pop()

    def temporary(self, name: str = "") -> Variable:
        return Variable(self.mangled(name), self.function)

    def _find(self, name: str) -> Variable | None:
        for scope in reversed(self._open):
            if name in scope:
                return scope[name]
        return None

    def use(self, variable: Variable, stored: bool = False) -> Local:
        variable.captured |= variable.owner is not self.function
        if not stored:
            variable.read_under.add(variable.bound_by)
        return Local(variable, stored)

    def store(self, name: str) -> ast.expr:
        variable = self._find(name)
        if variable is None or variable is _GLOBAL:
            return Bail("assigns a variable outside the state")
        return self.use(variable, stored=True)

    def load(self, name: str) -> ast.expr:
        """A step may not change a global or a closure, so each is a constant."""
        variable, real, name = self._find(name), self._real, self.mangled(name)
        if variable is not None and variable is not _GLOBAL:
            return self.use(variable)
        try:
            if variable is None and name in real.__code__.co_freevars:
                assert real.__closure__
                return constant(real.__closure__[real.__code__.co_freevars.index(name)].cell_contents)
            scope = real.__globals__ if name in real.__globals__ else real.__builtins__
            return constant(scope[name])
        except (KeyError, ValueError):
            return Bail("raises an exception")
