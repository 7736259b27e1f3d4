"""Works out what releases up to 0.2 left out of their terms.

A function's annotations follow from its source. Whether other steps changed a dict's keys under a paused loop
does not follow from anything that was saved. It is taken that they did not, and every saved state is checked.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable
from contextlib import suppress
from types import CodeType
from typing import Any

from mcheck._engines.graph.processes.held import KeyChanges
from mcheck._runtime.sources import read_source
from mcheck._values.codec import Codec
from mcheck._values.freeze import FALSE, Freezer
from mcheck._values.terms import Term, replace_tagged, tagged

RELEASES = ("0.1.0", "0.2.0")
_HINTS = "__annotations__"


class Incompatible(Exception):
    """This version would not have saved these states. The text says how that showed."""


class Upgrader:
    """Gives this version's term for a value that such a release saved."""

    def __init__(self, codec: Codec, words: Iterable[Term]) -> None:
        self._codec = codec
        self._hints: dict[Term, dict[str, Any]] = {}  # by the constant for a function's code
        windows = (window for word in words for window in tagged(word, "window"))
        # The labels of the dicts that processes were looping over.
        self.looped = {window[-1] for window in windows if str(window[1]).startswith("dict_")}

    def upgrade(self, term: Term, ordered: bool) -> Term:
        if self.looped and type(term) is tuple and term[0] == "graph":
            nodes = term[2:]
            term = replace_tagged(term, "tuple", lambda entry: self._watched(entry, nodes))
        return _with_attributes(term, lambda function: self._annotated(function, ordered))

    def _watched(self, entry: Term, nodes: Term) -> Term:
        """A tuple, which may be the ledger's entry for a dict."""
        if len(entry) != 4 or entry[1] not in self.looped:
            return entry
        contents = nodes[entry[2][1]]
        while contents[0] in ("object", "defaultdict"):
            contents = contents[2]
        size = len(contents[1] if contents[0] == "dict" else contents[1:])
        return (*entry, ("saved", self._codec.constant(KeyChanges), ("tuple", entry[2], size, FALSE)))

    def _annotated(self, function: Term, ordered: bool) -> Term:
        _, code, scope, *_, attributes = function
        if any(pair[1] == "__wrapped__" for pair in attributes[1:]):
            return attributes
        if code not in self._hints:
            self._hints[code] = _annotations(*(self._codec.constants[name] for _, name in (code, scope)))
        if not self._hints[code]:
            return attributes
        return (*attributes, Freezer(self._codec).freeze((_HINTS, self._hints[code]), ordered=ordered))


def as_released(term: Term) -> Term:
    """The inverse of `upgrade`, for a value of an initial state."""
    return _with_attributes(
        term, lambda function: ("tuple", *[pair for pair in function[-1][1:] if pair[1] != _HINTS])
    )


def _with_attributes(term: Term, attributes: Callable[[Term], Term]) -> Term:
    def changed(function: Term) -> Term:
        function = ("function", *[replace_tagged(part, "function", changed) for part in function[1:]])
        return (*function[:-1], attributes(function))

    return replace_tagged(term, "function", changed)


def _annotations(code: CodeType, scope: dict[str, Any]) -> dict[str, Any]:
    """What a function's `def` gives it, found by running that again without body, defaults or decorators."""
    source = read_source(code)
    if source is None:
        return {}
    for node in ast.walk(ast.parse(source.text)):
        if not (isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and node.name == code.co_name):
            continue
        if (node.decorator_list[0] if node.decorator_list else node).lineno != code.co_firstlineno:
            continue
        node.body, node.decorator_list = [ast.copy_location(ast.Pass(), node)], []
        node.args.defaults, node.args.kw_defaults = [], [None] * len(node.args.kwonlyargs)
        definition = source.compile(ast.Module([node], []))
        local = {
            name
            for (qualname, _), group in source.groups.items()
            if code.co_qualname.startswith(f"{qualname}.<locals>.")
            for outer in group
            for name in (*outer.co_varnames, *outer.co_cellvars)
        }
        if local.isdisjoint(set(definition.co_names) - {node.name}):
            with suppress(Exception):
                made: dict[str, Any] = {}
                exec(definition, scope, made)
                return dict(made[node.name].__annotations__)
        raise Incompatible(f"it lacks the annotations of {code.co_qualname}, which depend on a call")
    return {}
