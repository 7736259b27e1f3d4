"""What has to be read off the source, of code that could not be run again.

The record misses what ran before it began, and from Python 3.13 on it misses `[*names]`, for which Python
reads a set's table. Nor does it show a use of a list that is already in a set's order.
"""

from __future__ import annotations

import ast
import sys
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import lru_cache

from mcheck._engines.scenario.preamble.modules import READS_TABLES, statements_of
from mcheck._engines.scenario.steps import FIXTURES, Holder, Line
from mcheck._runtime.references import reachable
from mcheck._runtime.walks import Record

_GIVE_NO_SET = {
    *("list", "tuple", "sorted", "iter", "range", "map", "filter", "zip", "enumerate", "reversed"),
    *("items", "keys", "values", "split"),
}
_FUNCTIONS = ast.FunctionDef, ast.AsyncFunctionDef


def _name_of(node: ast.AST) -> str:
    return node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else ""


def _may_be_a_set(node: ast.expr) -> bool:
    match node:
        case ast.Call(function):
            return _name_of(function) not in _GIVE_NO_SET
        case ast.List() | ast.Tuple() | ast.ListComp() | ast.GeneratorExp() | ast.Constant() | ast.Dict():
            return False
        case ast.Name("args") | ast.Subscript(_, ast.Slice()):
            return False
    return True


def _unpacks(node: ast.AST) -> bool:
    match node:
        case ast.List(parts, ast.Load()) | ast.Tuple(parts, ast.Load()) | ast.Call(_, [_, _, *_] as parts):
            starred = (each.value for each in parts if isinstance(each, ast.Starred))
            return READS_TABLES and any(map(_may_be_a_set, starred))
    return False


@lru_cache(maxsize=1 << 15)
def _has_unpacking(statement: ast.stmt) -> bool:
    return any(map(_unpacks, ast.walk(statement)))


def may_escape_the_record(modules: Iterable[str]) -> bool:
    return READS_TABLES and any(_has_unpacking(statement) for _, statement in statements_of(modules))


def _makes_a_set(node: ast.AST) -> bool:
    is_call = isinstance(node, ast.Call) and _name_of(node.func) in ("set", "frozenset", "hash")
    return is_call or isinstance(node, ast.Set | ast.SetComp)


def _names_bound(node: ast.AST) -> list[str]:
    if isinstance(node, (*_FUNCTIONS, ast.ClassDef)):
        return [node.name]
    return [*map(_name_of, node.targets)] if isinstance(node, ast.Assign) else []


def _first_line(node: ast.stmt) -> int:
    return min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))


class CutShort:
    """The code that begins at some lines, and all of the user's that it names. None stands for every line."""

    def __init__(self, modules: Iterable[str], lines: Collection[Line] | None) -> None:
        self._files: dict[ast.AST, str] = {}
        self._roots: list[ast.stmt] = []
        self._by_name: dict[str, list[ast.stmt]] = defaultdict(list)
        statements = statements_of(modules)
        # pytest has a fixture of its own call `setup_method` and its kind.
        has_set_up = any(file not in dict(statements) for file, _ in lines or ())
        for file, top in statements:
            for node in (each for each in ast.walk(top) if isinstance(each, ast.stmt)):
                self._files[node], is_function = file, isinstance(node, _FUNCTIONS)
                names = _names_bound(node) if node is top or not isinstance(node, ast.Assign) else []
                for name in filter(None, names):
                    self._by_name[name].append(node)
                is_named = lines is None or {(file, node.lineno), (file, _first_line(node))} & {*lines}
                is_set_up = has_set_up and is_function and names[0].lower().startswith("setup")
                if (is_named and (node is top or is_function)) or is_set_up:
                    self._roots.append(node)

    def _nodes(self, roots: Iterable[ast.stmt]) -> Iterator[tuple[Line, ast.expr]]:
        def named(statement: ast.stmt) -> list[ast.stmt]:
            return [each for node in ast.walk(statement) for each in self._by_name.get(_name_of(node), ())]

        for statement in reachable(roots, named):
            parts = (each for each in ast.walk(statement) if isinstance(each, ast.expr))
            yield from (((self._files[statement], each.lineno), each) for each in parts)

    def unpacking(self) -> Line | None:
        return next((line for line, node in self._nodes(self._roots) if _unpacks(node)), None)

    def use_of(self, holders: Collection[Holder]) -> tuple[Line, str] | None:
        """Where it names one of these, as a global, an attribute or a fixture that it takes."""
        attributes = {holder[-1] for holder in holders if holder[0] in sys.modules} - {"pytestmark"}
        variables = {holder[1] for holder in holders if holder[0] in sys.modules and len(holder) == 2}
        taken = {each.arg for root in self._roots if isinstance(root, _FUNCTIONS) for each in root.args.args}
        variables |= {name for name in taken if (FIXTURES, name) in holders}
        for line, node in self._nodes(self._roots):
            if _name_of(node) in (variables if isinstance(node, ast.Name) else attributes):
                return line, _name_of(node)
        return None

    def early_set(self) -> Line | None:
        """Where it makes a set or takes a hash, if it ran while there was no record."""

        def is_early(root: ast.stmt) -> bool:
            if isinstance(root, _FUNCTIONS):
                return Record.is_late
            return root.lineno < Record.first_lines.get(self._files[root], 0)

        nodes = self._nodes(filter(is_early, self._roots))
        return next((line for line, node in nodes if _makes_a_set(node)), None)
