"""A scenario's objects as a trace shows them: the user's in full, and a library's by name."""

from __future__ import annotations

import asyncio
import dataclasses
import queue
import sqlite3
import threading
import weakref
from collections import deque
from typing import Any

from mcheck._engines.scenario.memory.objects import is_installed, nature
from mcheck._engines.scenario.system.files import Folder
from mcheck._real.describe import Describer
from mcheck._results.data import Data, Name, ObjectData
from mcheck._runtime.hosts import fields
from mcheck._runtime.origins import is_standard
from mcheck._runtime.references import ATOMS
from mcheck._spec.rules import LEDGER, PROTOCOL, Ledger, World
from mcheck._spec.tool import Tool
from mcheck._values.codec import Codec

_DEEPEST, _LONGEST = 7, 200
_MOST_SEARCHED = 3_000  # objects, for the name of one


class ScenarioDescriber(Describer):
    """Describes a scenario, and tools that are added to it as they are made."""

    def __init__(self, scenario: Any, tools: list[Any]) -> None:
        super().__init__(Codec(), World({PROTOCOL: scenario, LEDGER: Ledger()}, None))  # type: ignore[arg-type]
        self._tools = tools

    def state(self) -> dict[str, Data]:
        self.world.hosts |= {("tool", number): tool for number, tool in enumerate(self._tools)}
        return {name: value for name, value in super().state().items() if not name.startswith("_mc_")}

    def name(self, host: Any) -> str:
        if not issubclass(type(host), Tool):
            return "self"
        if path := next((path for path, value in self._reachable() if value is host), None):
            return path
        cls = host._mc_class_held
        alike = [id(tool) for tool in self._tools if tool._mc_class_held is cls]
        number = alike.index(id(host)) + 1 if len(alike) > 1 and id(host) in alike else ""
        return f"{getattr(host._mc_object, '__name__', cls.__name__).lower()}{number}"

    def tools_apart(self) -> dict[str, Any]:
        """The tools that are no attribute of the scenario, by their names in a state."""
        held = fields(self.world.hosts[PROTOCOL])
        return {name: tool for tool in self._tools if (name := self.name(tool)) not in held}

    def value(self, obj: Any) -> Data:
        if type(obj) in weakref.ProxyTypes:  # it may be dead, and then raises at any question
            return Name("<weak proxy>")
        if type(obj) is str:
            return obj.replace(Folder.path, ".") if Folder.path else obj
        return Name("...") if len(self._open) > _DEEPEST else super().value(obj)

    def _compound(self, obj: Any, kind: type) -> Data:
        if kind in (list, dict, set, deque, tuple) and len(obj) > _LONGEST:
            return Name(f"<{kind.__name__} of {len(obj):,}>")
        if isinstance(obj, queue.Queue | asyncio.Queue):
            held = fields(obj)
            return ObjectData(
                kind.__name__, [("items", self.value(list(held.get("queue", held.get("_queue", ())))))]
            )
        if isinstance(obj, threading.Event | asyncio.Event):
            return ObjectData(kind.__name__, [("is_set", obj.is_set())])
        is_record = dataclasses.is_dataclass(obj) or hasattr(kind, "model_fields")
        is_machinery = is_standard(kind) and kind.__module__.lstrip("_").startswith(
            ("thread", "asyncio", "concurrent", "queue", "io", "sqlite3", "functools", "weakref", "random")
        )
        if (
            is_machinery
            or isinstance(obj, sqlite3.Connection)
            or (
                is_installed(kind)
                and nature(kind) in ("instance", "extension")
                and (len(self._open) > 3 or not is_record)
            )
        ):
            return Name(f"<{kind.__name__}>")
        try:
            return super()._compound(obj, kind)
        except Exception:  # its own `repr`, in a state that it was not written for
            return Name(f"<{kind.__name__}>")

    def attributes(self) -> dict[str, Any]:
        return fields(self.world.hosts[PROTOCOL])

    def path_to(self, wanted: Any, roots: dict[str, Any]) -> str | None:
        """What the user's code calls an object, by the shortest path from these names."""
        pending, seen = deque(roots.items()), set[int]()
        while pending and len(seen) < _MOST_SEARCHED:
            path, obj = pending.popleft()
            if obj is wanted:
                return path
            if type(obj) in (*ATOMS, *weakref.ProxyTypes) or id(obj) in seen or path.startswith("_mc_"):
                continue
            seen.add(id(obj))
            obj = obj._mc_object if issubclass(type(obj), Tool) else obj
            if isinstance(obj, dict | list | tuple):
                pairs = dict.items(obj) if isinstance(obj, dict) else enumerate(obj)
                pending += [(f"{path}[{key!r}]", item) for key, item in pairs if type(key) in ATOMS]
            elif nature(type(obj)) in ("instance", "extension"):
                pending += [(f"{path}.{name}", item) for name, item in fields(obj).items()]
        return None
