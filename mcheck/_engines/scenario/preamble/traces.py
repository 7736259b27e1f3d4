"""Finds the members of the sets that were really walked in the values that a scenario may use.

This is for the walks that no repetition makes, such as an earlier test's. A member is accounted for if a
repetition has put it in the same place. Any other may be there because of the walk, and nothing is known of
its value, not even if that is in the walk's order: so is a sorted list, under some seeds.
"""

from __future__ import annotations

import ast
import linecache
import re
from collections import defaultdict
from collections.abc import Callable, Container, Iterator, Mapping
from enum import Enum
from functools import lru_cache
from itertools import islice
from pathlib import PurePath
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any, NamedTuple

from mcheck._engines.scenario.memory.hashes import contents
from mcheck._engines.scenario.preamble.modules import parsed
from mcheck._engines.scenario.steps import Difference, Holder, Inherited, Line, Route
from mcheck._engines.scenario.system.inherited_orders import is_as_repeated, part_at, parts_by_step
from mcheck._native import epoch_of
from mcheck._runtime.origins import is_users_module
from mcheck._runtime.references import ATOMS
from mcheck._runtime.walks import Record, Walk, resume

HOLD_DATA = ("builtins", "collections", "functools", "itertools", "types", "argparse")
_SHOW_NO_ORDER = ("sorted", "set", "frozenset", "min", "max", "sum", "any", "all")
_WORD = re.compile(r"\w+")


def _shows_no_order(node: ast.AST) -> Iterator[Any]:
    """The node, or those of its parts, at which a walk leaves nothing that tells of its order."""
    match node:
        case ast.Call(ast.Name(id=name), [argument], [] | [ast.keyword("reverse")]) if name in _SHOW_NO_ORDER:
            yield node
            node = argument
        case ast.Assert():  # pytest gives all of it one position
            yield node
        case _ if not isinstance(node, ast.SetComp):
            return
    has_effects = any(isinstance(part, ast.Call | ast.Await | ast.NamedExpr) for part in ast.walk(node))
    if isinstance(node, ast.GeneratorExp | ast.ListComp | ast.SetComp) and not has_effects:
        yield from (node, *(each.iter for each in node.generators))


@lru_cache(maxsize=256)
def _harmless_spans(text: str) -> set[tuple[int | None, ...]]:
    nodes = (node for statement in parsed(text) for node in ast.walk(statement))
    found = (each for node in nodes for each in _shows_no_order(node))
    return {(each.lineno, each.end_lineno, each.col_offset, each.end_col_offset) for each in found}


@lru_cache(maxsize=4096)
def _is_harmless(filename: str, code: CodeType, offset: int) -> bool:
    span = next(islice(code.co_positions(), offset // 2, None))
    return span in _harmless_spans("".join(linecache.getlines(filename)))


def real_walks() -> list[Walk]:
    resume()
    walks = [*Record.older.values(), *Record.walks.values(), *Record.of_libraries.values()]
    return [
        each._replace(members=tuple(each.members))
        for each in walks
        if (each.members or not each.stands_for_more)
        and not _is_harmless(each.code.co_filename, each.code, each.offset)
    ]


def line_of(walk: Walk) -> Line:
    return walk.code.co_filename, walk.stack[0][1]


def leaves(root: Any, *, with_libraries: bool = False) -> Iterator[tuple[Route, Any]]:
    """The texts, paths, enum members, lists and dicts in a value, but for those in sets.

    `with_libraries` is for a repetition, which can tell the objects that a library has just made.
    """
    seen: dict[int, Any] = {}
    pending: list[tuple[Route, Any]] = [((), root)]
    while pending:
        route, value = pending.pop()
        kind = type(value)
        if issubclass(kind, str | bytes | Enum | PurePath):
            yield route, value
        elif kind not in ATOMS and id(value) not in seen:
            seen[id(value)] = value
            owner = str((value if kind is FunctionType or issubclass(kind, type) else kind).__module__)
            is_data = owner in HOLD_DATA and kind not in (FunctionType, ModuleType, FrameType, CodeType)
            if issubclass(kind, list | dict):
                yield route, value
            if (
                is_users_module(owner)
                or (is_data and kind is not type)
                or (with_libraries and epoch_of(value))
            ):
                pending += [((*route, step), part) for step, part in parts_by_step(value)]
                if issubclass(kind, dict):
                    pending += [((*route, f"key {at}"), key) for at, key in enumerate(dict.keys(value))]


def _is_container(leaf: Any) -> bool:
    return issubclass(type(leaf), list | dict)


def places_in(value: Any) -> set[int]:
    """A number for each leaf where it stands. Forks agree on these, since they have one seed."""
    return {hash((route, contents(leaf))) for route, leaf in leaves(value) if not _is_container(leaf)}


class _Trace(NamedTuple):
    holder: Holder
    route: Route
    walk: Walk | None  # None if a repetition has found it, though perhaps by another way
    found: Any  # the member, or else the list or dict that is in the set's order
    is_remade: bool  # a repetition has the same there


class _Members:
    def __init__(self, walks: list[Walk]) -> None:
        self._by_text: dict[str, list[Walk]] = defaultdict(list)
        self._by_word: dict[str, list[tuple[set[str], Walk]]] = defaultdict(list)
        for walk in reversed(walks):  # a refusal names the first, and the latest is the likeliest
            found = [leaf for _, leaf in leaves(walk.members)]
            for text in set(map(contents, found)):
                self._by_text[text].append(walk)
            words = {word for each in found if type(each) is str for word in _WORD.findall(each)}
            if len(words) > 1:
                self._by_word[min(words)].append((words, walk))

    def walks_behind(self, leaf: Any) -> list[Walk]:
        """Those that have it as a member, or whose members it has joined."""
        words = set(_WORD.findall(leaf)) if type(leaf) is str else set()
        joined = [walk for word in words for needed, walk in self._by_word.get(word, ()) if needed <= words]
        return self._by_text.get(contents(leaf), []) + joined


def _traces_in(
    holder: Holder, value: Any, members: _Members, ordered: Container[int], remade: Container[int]
) -> Iterator[_Trace]:
    """`ordered` has the ids of the lists and dicts that repetitions have found to be in a set's order."""
    known: list[Route] = []
    for route, leaf in leaves(value):
        if any(route[: len(each)] == each for each in known):
            continue
        if not _is_container(leaf):
            for walk in members.walks_behind(leaf):
                yield _Trace(holder, route, walk, leaf, hash((route, contents(leaf))) in remade)
        elif id(leaf) in ordered:
            known.append(route)
            yield _Trace(holder, route, None, leaf, True)


def _without_chance(traces: list[_Trace]) -> list[_Trace]:
    """Libraries' own sets are full of common words, so a value has to show all the members of such a one."""
    shown: dict[tuple[Holder, int], set[str]] = defaultdict(set)
    for each in traces:
        if each.walk and not each.walk.is_users:
            shown[each.holder, id(each.walk)].update(_WORD.findall(contents(each.found)))

    def is_whole(holder: Holder, walk: Walk) -> bool:
        words = (word for _, leaf in leaves(walk.members) for word in _WORD.findall(contents(leaf)))
        return walk.is_users or shown[holder, id(walk)].issuperset(words)

    return [each for each in traces if not each.walk or is_whole(each.holder, each.walk)]


def with_traces(
    inherited: Inherited,
    held: Mapping[Holder, Any],
    remade: Mapping[Holder, set[int]],
    walks: list[Walk],
    is_suspect: Callable[[Holder, Walk], bool],
    may_copy: Callable[[Holder, Walk, bool], bool],
) -> Inherited:
    """Add to what repetitions have found.

    `is_suspect` says whether a member that is not accounted for may have come from a walk. Once one has, the
    repetition may have copied it, and `may_copy` says to where.
    """
    members, found = _Members(walks), dict(inherited)
    ordered = {
        id(part)
        for holder, each in inherited.items()
        for route, texts in (each.routes or {}).items()
        if is_as_repeated(part := part_at(route, held.get(holder)), route, texts)
    }
    traces = [
        trace
        for holder, value in held.items()
        if holder not in inherited or inherited[holder].routes is not None
        for trace in _traces_in(holder, value, members, ordered, remade.get(holder, ()))
    ]
    traces = _without_chance(traces)

    def is_unexplained(trace: _Trace, walk: Walk) -> bool:
        return not trace.is_remade and is_suspect(trace.holder, walk)

    sources = [
        (each.walk.stack, each.holder) for each in traces if each.walk and is_unexplained(each, each.walk)
    ]
    # The real code may have copied from any of those, and a repetition from those that it did not make again.
    loose = {
        False: {stack for stack, _ in sources},
        True: {stack for stack, at in sources if at not in remade},
    }
    for trace in traces:
        holder, route, walk, part, is_remade = trace
        is_copy = walk and walk.stack in loose[is_remade] and may_copy(holder, walk, is_remade)
        routes, lines, _ = found.get(holder, Difference({}, []))
        if routes is None or (walk and not is_copy and not is_unexplained(trace, walk)):
            continue
        if walk:
            found[holder] = Difference(None, [line_of(walk)], is_certain=False)
        else:
            found[holder] = Difference(routes | {route: sorted(map(contents, part))}, lines)
    return found
