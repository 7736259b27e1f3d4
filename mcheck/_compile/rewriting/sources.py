"""Compiles a file twice, as written and with hooks, and pairs the code of the two.

A live function is only ever replaced if its code equals what the file compiles to now, so a file that
was edited after its import cannot change what runs.
"""

from __future__ import annotations
import __future__

import ast
import linecache
import sys
import warnings
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType
from typing import Any, TypeAlias

from mcheck._compile.rewriting import hooks
from mcheck._compile.rewriting.probes import Probes
from mcheck._compile.rewriting.rewrite import Rewriter

# Code objects by qualified name and first line, in the order in which they were compiled.
_Groups: TypeAlias = dict[tuple[str, int], list[CodeType]]
_FUTURE = __future__.annotations.compiler_flag | __future__.barry_as_FLUFL.compiler_flag


def _group(code: CodeType, groups: _Groups) -> _Groups:
    for inner in code.co_consts:
        if type(inner) is CodeType:
            groups.setdefault((inner.co_qualname, inner.co_firstlineno), []).append(inner)
            _group(inner, groups)
    return groups


def _fill_in(code: CodeType, objects: dict[str, Any]) -> CodeType:
    """Put objects in place of the strings that stood for them."""
    constants = [
        _fill_in(held, objects)
        if type(held) is CodeType
        else objects.get(held, held)
        if type(held) is str
        else held
        for held in code.co_consts
    ]
    return code.replace(co_consts=tuple(constants))


class Source:
    def __init__(self, filename: str, text: str, flags: int) -> None:
        self.filename, self.text, self.flags = filename, text, flags
        self.probes = Probes()
        self._pairs: dict[CodeType, CodeType] = {}
        self._plain: dict[int, CodeType] = {}
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text, filename)
            plain = _group(self._compile(tree), {})
            rewriter = Rewriter([code for group in plain.values() for code in group], hooks, self.probes)
            self._hooked = _group(_fill_in(self._compile(rewriter.visit(tree)), rewriter.objects), {})
        for written, rewritten in self._pair(plain):
            self._plain[id(rewritten)] = written
        self._untried = [self._as_pytest_does, self._as_notebooks_do]

    def _compile(self, tree: ast.Module) -> CodeType:
        flags = self.flags | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        code: CodeType = compile(tree, self.filename, "exec", flags, dont_inherit=True)
        return code

    def _pair(self, plain: _Groups) -> list[tuple[CodeType, CodeType]]:
        pairs = [
            pair
            for key, group in plain.items()
            if len(group) == len(self._hooked.get(key, ()))
            for pair in zip(group, self._hooked[key], strict=True)
            if pair[0].co_freevars == pair[1].co_freevars
        ]
        for written, rewritten in pairs:
            self._pairs.setdefault(written, rewritten)
        return pairs

    def _as_notebooks_do(self) -> Iterator[ast.Module]:
        """A statement at a time. The compiler then knows less about which names are modules."""
        return (ast.Module([statement], []) for statement in ast.parse(self.text).body)

    def _as_pytest_does(self) -> Iterator[ast.Module]:
        if pytest := sys.modules.get("_pytest.assertion.rewrite"):
            tree = ast.parse(self.text)
            pytest.rewrite_asserts(tree, self.text.encode(), self.filename)
            yield tree

    def rewritten(self, live: CodeType) -> CodeType | None:
        """The counterpart of code that was compiled from this text, or None if it was not."""
        while live not in self._pairs and self._untried:
            groups: _Groups = {}
            with warnings.catch_warnings(action="ignore"):
                try:
                    for tree in self._untried.pop(0)():
                        _group(self._compile(tree), groups)
                except (SyntaxError, TypeError, AttributeError):
                    continue
            self._pair(groups)
        return self._pairs.get(live)

    def plain(self, rewritten: CodeType) -> CodeType:
        """The counterpart of rewritten code."""
        return self._plain.get(id(rewritten), rewritten)


@lru_cache(maxsize=64)
def _source(filename: str, text: str, flags: int) -> Source | None:
    try:
        return Source(filename, text, flags)
    except (SyntaxError, ValueError, RecursionError):
        return None


def read_source(code: CodeType) -> Source | None:
    """The file that this code came from, if there is one to read."""
    linecache.checkcache(code.co_filename)
    text = "".join(linecache.getlines(code.co_filename))
    return _source(code.co_filename, text, code.co_flags & _FUTURE) if text else None
