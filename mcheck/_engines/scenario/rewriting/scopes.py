"""Says which of a function's names are globals, and which are variables that closures share and rebind."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Iterator
from typing import Literal

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_EAGER = {"all", "any", "dict", "frozenset", "list", "max", "min", "next", "set", "sorted", "sum", "tuple"}
_LOOPS = (ast.For, ast.AsyncFor, ast.While)


def _own_nodes(nodes: list[ast.AST], in_loop: bool = False) -> Iterator[tuple[ast.AST, bool]]:
    """The nodes that belong to one scope, each with whether it is inside a loop."""
    for node in nodes:
        yield node, in_loop
        if isinstance(node, ast.comprehension):
            yield from _own_nodes([node.iter, *node.ifs], True)
        elif not isinstance(node, (*FUNCTIONS, ast.ClassDef)):
            yield from _own_nodes(list(ast.iter_child_nodes(node)), in_loop or isinstance(node, _LOOPS))


def _name_bound(node: ast.AST) -> str | None:
    if isinstance(node, ast.Name):
        return None if isinstance(node.ctx, ast.Load) else node.id
    if isinstance(node, ast.alias):
        return (node.asname or node.name).partition(".")[0]
    if isinstance(node, ast.MatchMapping):
        return node.rest
    names = ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.ExceptHandler, ast.MatchAs, ast.MatchStar
    return node.name if isinstance(node, names) else None


class Scope:
    """The names of one function, class or comprehension."""

    def __init__(self, node: ast.AST, outer: Scope | None) -> None:
        self.is_class: bool = isinstance(node, ast.ClassDef)
        self.outer: Scope | None = outer.outer if outer and outer.is_class else outer
        self.globals: set[str] = set()
        self.bound: Counter[str] = Counter()  # more than 1 if it may be bound again
        self.shared: set[str] = set()  # of those, the ones that inner functions use and that can change
        if isinstance(node, COMPREHENSIONS):
            targets = (part for generator in node.generators for part in ast.walk(generator.target))
            self.bound.update(filter(None, map(_name_bound, targets)))
        elif isinstance(node, FUNCTIONS):
            self._read(node)
        elif isinstance(node, ast.ClassDef):
            own = [each for each, _ in _own_nodes([*node.body])]
            self.globals = {name for each in own if isinstance(each, ast.Global) for name in each.names}
            foreign = {name for each in own if isinstance(each, ast.Nonlocal) for name in each.names}
            self.bound.update(set(filter(None, map(_name_bound, own))) - self.globals - foreign)

    def _read(self, function: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda) -> None:
        given = function.args
        parameters = [*given.posonlyargs, *given.args, *given.kwonlyargs, given.vararg, given.kwarg]
        self.bound.update(parameter.arg for parameter in parameters if parameter)
        self.bound.update(parameter.name for parameter in getattr(function, "type_params", ()))
        captured: set[str] = set()
        foreign: set[str] = set()
        rebound: set[str] = set()
        body: list[ast.AST] = [*function.body] if isinstance(function.body, list) else [function.body]
        used_up: set[ast.AST] = set()  # generator expressions that cannot outlast their statement
        for node, in_loop in _own_nodes(body):
            if isinstance(node, ast.Call) and getattr(node.func, "id", "") in _EAGER:
                used_up.update(each for each in node.args if isinstance(each, ast.GeneratorExp))
            if name := _name_bound(node):
                self.bound[name] += 2 if in_loop or name in captured else 1
            if isinstance(node, ast.Global | ast.Nonlocal):
                (self.globals if isinstance(node, ast.Global) else foreign).update(node.names)
            elif isinstance(node, (*FUNCTIONS, ast.ClassDef, ast.GeneratorExp)) and node not in used_up:
                for inner in ast.walk(node):
                    if isinstance(inner, ast.Name):
                        captured.add(inner.id)
                    elif isinstance(inner, ast.Nonlocal):
                        rebound.update(inner.names)
        for name in self.globals | foreign:
            del self.bound[name]
        self.shared = {name for name, times in self.bound.items() if times > 1 or name in rebound} & captured

    def kind(self, name: str) -> Literal["global", "shared", "local"]:
        """Whether a name is a global, a variable that another function can change, or neither."""
        if name in self.globals:
            return "global"
        if name in self.bound:
            return "shared" if name in self.shared else "local"
        if name == "__class__":
            return "local"
        return self.outer.kind(name) if self.outer else "global"
