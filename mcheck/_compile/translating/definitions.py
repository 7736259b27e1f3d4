"""Finds the syntax tree that a live function was compiled from."""

from __future__ import annotations

import ast
import dis
import linecache
import warnings
from functools import lru_cache
from types import CodeType
from typing import NamedTuple

from mcheck._compile.translating.lowering import Definition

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


def find(code: CodeType, text: str) -> Found | None:
    """`text` must be what the code was compiled from. Lambdas on one line are told apart by their columns."""
    candidates = _index(text).get((code.co_name, code.co_firstlineno), [])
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


def find_own(code: CodeType) -> Found | None:
    """For a function of the prelude. Only its own lines are parsed, which saves reading all the others."""
    lines = linecache.getlines(code.co_filename)
    last = max(at[1] or 0 for at in code.co_positions())
    margin = len(lines[code.co_firstlineno - 1]) - len(lines[code.co_firstlineno - 1].lstrip())
    while last < len(lines) and lines[last].strip():
        last += 1
    (definition,) = ast.parse(
        "".join(line[margin:] or "\n" for line in lines[code.co_firstlineno - 1 : last])
    ).body
    assert type(definition) is ast.FunctionDef
    return Found(definition, "")
