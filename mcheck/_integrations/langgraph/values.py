"""A graph's values and shape, as properties and traces see them."""

from __future__ import annotations

import copy
import json
import re
from typing import Any

from langchain_core.messages import BaseMessage

_GENERATED = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def _map_messages(value: Any, change: Any) -> Any:
    if isinstance(value, BaseMessage):
        return change(value)
    if type(value) is dict:
        return {key: _map_messages(item, change) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_map_messages(item, change) for item in value)
    return value


def settled(value: Any) -> Any:
    """A copy that is the same on every run: without the ids that the library made up for messages."""
    copies: dict[int, Any] = {}
    value = copy.deepcopy(value, copies)
    for part in copies.values():
        if issubclass(type(part), BaseMessage) and _GENERATED.search(part.id or ""):
            part.id = None
    return value


def differ(one: Any, other: Any) -> bool:
    """Whether a property might tell two states apart."""
    try:
        return bool(one != other) or repr(one) != repr(other)
    except Exception:  # as arrays do
        return True


def _brief(message: BaseMessage) -> str:
    calls = [
        f"{call['name']}({', '.join(f'{name}={value!r}' for name, value in call['args'].items())})"
        for call in getattr(message, "tool_calls", ())
    ]
    return f"{message.type}: {' '.join(filter(None, [str(message.content), *calls]))}"


def shown(value: Any) -> Any:
    """With each message on one line."""
    return _map_messages(value, _brief)


def drop_ids(error: BaseException) -> None:
    """The library notes the id of the failed task, which differs from run to run."""
    notes = getattr(error, "__notes__", [])
    notes[:] = [re.sub(f" and id '{_GENERATED.pattern}'", "", note) for note in notes]


class Edges:
    """A graph's edges as JSON, worked out only if a trace is made."""

    def __init__(self, graph: Any) -> None:
        self._graph = graph

    def __str__(self) -> str:
        try:
            edges = self._graph.get_graph().edges
        except Exception:  # the library dry-runs reducers to draw; the path taken can be drawn without it
            edges = []
        return json.dumps(sorted({(edge.source, edge.target, edge.conditional) for edge in edges}))
