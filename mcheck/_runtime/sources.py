"""Finds the source that a live function was compiled from.

A file's text is believed only for code that equals what the text compiles to now, so a file that was edited
after its import is never taken for what runs.
"""

from __future__ import annotations
import __future__

import ast
import dis
import linecache
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import lru_cache, partial
from types import CodeType, SimpleNamespace
from typing import Any, NamedTuple, TypeAlias

Definition: TypeAlias = ast.FunctionDef | ast.Lambda
# Code objects by qualified name and first line, in the order in which they were compiled.
Groups: TypeAlias = dict[tuple[str, int], list[CodeType]]

_WITH_PASS_HOOK = SimpleNamespace(getini=lambda name: name == "enable_assertion_pass_hook")
_FUTURE = __future__.annotations.compiler_flag | __future__.barry_as_FLUFL.compiler_flag
_PLACELESS = ("RESUME", "RETURN_VALUE", "COPY_FREE_VARS", "MAKE_CELL", "NOP", "RETURN_GENERATOR", "POP_TOP")


class Found(NamedTuple):
    definition: Definition
    class_name: str  # of the innermost class around it, which private names depend on


@lru_cache(maxsize=256)
def _index(text: str) -> dict[tuple[str, int], list[Found]]:
    """A file's functions, by the name and first line that their code has."""
    index: dict[tuple[str, int], list[Found]] = {}
    with warnings.catch_warnings(action="ignore"):
        pending: list[tuple[ast.AST, str]] = [(ast.parse(text), "")]
    while pending:
        node, class_name = pending.pop()
        if type(node) is ast.FunctionDef:
            first = (node.decorator_list[0] if node.decorator_list else node).lineno
            index.setdefault((node.name, first), []).append(Found(node, class_name))
        elif type(node) is ast.Lambda:
            index.setdefault(("<lambda>", node.lineno), []).append(Found(node, class_name))
        for part in ast.iter_child_nodes(node):
            pending.append(
                (part, node.name if type(node) is ast.ClassDef and part in node.body else class_name)
            )
    return index


def _span(node: ast.Lambda) -> tuple[tuple[int, int], tuple[int, int]]:
    body = node.body
    return (body.lineno, body.col_offset), (body.end_lineno or 0, body.end_col_offset or 0)


def definition_of(code: CodeType, rewritten: bool = False) -> Found | None:
    """The `def` or `lambda` of some code. Lambdas on one line are told apart by their columns."""
    source = read_source(code)
    if source is None or (not rewritten and source.siblings(code) is None):
        return None
    candidates = _index(source.text).get((code.co_name, code.co_firstlineno), [])
    if len(candidates) < 2:
        return next(iter(candidates), None)
    places = [
        (at.lineno, at.col_offset)
        for instruction in dis.get_instructions(code)
        if (at := instruction.positions)
        and at.lineno
        and at.end_col_offset
        and instruction.opname not in _PLACELESS
    ]
    around = [
        (_span(found.definition)[0], position)
        for position, found in enumerate(candidates)
        if type(found.definition) is ast.Lambda
        and all(_span(found.definition)[0] <= place <= _span(found.definition)[1] for place in places)
    ]
    return candidates[max(around)[1]] if places and around else None


def group_code(code: CodeType, groups: Groups) -> Groups:
    for inner in code.co_consts:
        if type(inner) is CodeType:
            groups.setdefault((inner.co_qualname, inner.co_firstlineno), []).append(inner)
            group_code(inner, groups)
    return groups


def fill_in(code: CodeType, objects: dict[str, Any]) -> CodeType:
    """Put objects in place of the strings that stood for them."""
    constants = [
        fill_in(held, objects)
        if type(held) is CodeType
        else objects.get(held, held)
        if type(held) is str
        else held
        for held in code.co_consts
    ]
    return code.replace(co_consts=tuple(constants))


class SourceFile:
    """The text of a file, and the code that it compiles to."""

    def __init__(self, filename: str, text: str, flags: int) -> None:
        self.filename, self.text, self.flags = filename, text, flags
        self._siblings: dict[CodeType, list[CodeType]] = {}
        self._untried: list[Callable[[], Iterator[ast.Module]]] = [
            self._as_pytest_does,
            self._as_notebooks_do,
            partial(self._as_pytest_does, _WITH_PASS_HOOK),
        ]
        with warnings.catch_warnings(action="ignore"):
            self.groups = self._learn([ast.parse(text, filename)])

    def compile(self, tree: ast.Module) -> CodeType:
        flags = self.flags | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        code: CodeType = compile(tree, self.filename, "exec", flags, dont_inherit=True)
        return code

    def siblings(self, live: CodeType) -> list[CodeType] | None:
        """All the code with this one's name and first line, or None if it was not compiled from this text."""
        while live not in self._siblings and self._untried:
            with warnings.catch_warnings(action="ignore"), suppress(SyntaxError, TypeError, AttributeError):
                self._learn(self._untried.pop(0)())
        return self._siblings.get(live)

    def readings(self) -> Iterator[list[ast.Module]]:
        """New syntax trees for each way in which the text may have been compiled, the usual one first."""
        yield [ast.parse(self.text, self.filename)]
        yield list(self._as_pytest_does())
        yield list(self._as_notebooks_do())

    def _learn(self, trees: Iterable[ast.Module]) -> Groups:
        groups: Groups = {}
        for tree in trees:
            group_code(self.compile(tree), groups)
        for group in groups.values():
            for code in group:
                self._siblings.setdefault(code, group)
        return groups

    def _as_notebooks_do(self) -> Iterator[ast.Module]:
        """A statement at a time. The compiler then knows less about which names are modules."""
        return (ast.Module([statement], []) for statement in ast.parse(self.text).body)

    def _as_pytest_does(self, config: object = None) -> Iterator[ast.Module]:
        if pytest := sys.modules.get("_pytest.assertion.rewrite"):
            tree = ast.parse(self.text)
            pytest.rewrite_asserts(tree, self.text.encode(), self.filename, config)
            yield tree


@lru_cache(maxsize=64)
def _source(filename: str, text: str, flags: int) -> SourceFile | None:
    try:
        return SourceFile(filename, text, flags)
    except (SyntaxError, ValueError, RecursionError):
        return None


def read_source(code: CodeType) -> SourceFile | None:
    """The file that this code came from, if there is one to read."""
    linecache.checkcache(code.co_filename)
    text = "".join(linecache.getlines(code.co_filename))
    return _source(code.co_filename, text, code.co_flags & _FUTURE) if text else None
