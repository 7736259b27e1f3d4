"""Leaves out of a trace's states the attributes and keys that no step or property read or wrote.

It goes by the footprints, once the execution is over, so the scenario cannot notice. Whatever differs between
two states stays, and so does all of a value whose accesses are not seen one by one.
"""

from __future__ import annotations

import weakref
from collections import defaultdict, deque
from collections.abc import Hashable, Iterable
from dataclasses import replace
from typing import Any, TypeAlias

from mcheck._engines.scenario.memory.objects import is_installed, key_of, nature
from mcheck._engines.scenario.steps import CHANGES, READ, WRITE, Footprint
from mcheck._engines.scenario.telling.values import ScenarioDescriber
from mcheck._engines.scenario.world.kernel import world
from mcheck._results.data import Data, MapData, ObjectData, same
from mcheck._results.result import Trace
from mcheck._runtime.hosts import fields
from mcheck._spec.rules import PROTOCOL
from mcheck._spec.tool import Tool

# For some parts of a value, by their key or position: what to leave out of each, or None for all of it.
Cuts: TypeAlias = dict[Any, "Cuts | None"]


class _Usage:
    """What some footprints say of the objects that are alive."""

    def __init__(self, footprints: Iterable[Footprint]) -> None:
        self._modes: dict[int, dict[Hashable, int]] = defaultdict(dict)  # by an object's number, and by key
        for footprint in footprints:
            for (number, key), modes in footprint.items():
                self._modes[number][key] = self._modes[number].get(key, 0) | modes

    def cuts(self, obj: Any, versions: list[Any]) -> tuple[Cuts, bool]:
        """What to leave out of an object, and whether anything in it was used.

        `versions` are what the trace has in its place. The first of them describes the object as it is now.
        """
        if type(obj) in weakref.ProxyTypes:
            return {}, True
        obj = obj._mc_object if issubclass(type(obj), Tool) else obj
        versions = list({id(version): version for version in versions}.values())
        used, shown = self._modes.get(world.names.known(obj) or -1, {}), versions[0]
        whole = used.get(None, 0)
        is_rewritten = whole & (CHANGES if isinstance(shown, list) else WRITE)
        if is_rewritten or any(type(version) is not type(shown) for version in versions):
            return {}, True
        parts = _parts(obj, shown)
        # A key that was sought in vain is explained by those that are there, and a library's property may
        # have read any field.
        is_missed = any(type(key) is int for key in used.keys() - {key for key, _ in parts.values()})
        keeps_all = whole & READ or (
            is_missed and (nature(type(obj)) != "instance" or is_installed(type(obj)))
        )
        cuts: Cuts = {}
        is_used = bool(used)
        for name, (key, part) in parts.items():
            held = [version[name] for version in versions if _has(version, name, shown)]
            if len(held) < len(versions) or used.get(key, 0) & WRITE:
                is_used = True
                continue
            inner, is_needed = self.cuts(part, held)
            is_needed = is_needed or not all(same(held[0], other) for other in held)
            is_used = is_used or is_needed
            if not (is_needed or keeps_all or key is None or key in used):
                cuts[name] = None
            elif inner:
                cuts[name] = inner
        return cuts, is_used


def _parts(obj: Any, shown: Data) -> dict[Any, tuple[Hashable, Any]]:
    """For each part of a description, its key in a location and its object. One without a key has to stay."""
    if isinstance(shown, MapData) and isinstance(obj, dict) and len(shown) == dict.__len__(obj):
        items = list(obj.items())
        return {name: (key_of(key), item) for name, (key, item) in zip(shown, items, strict=False)}
    if isinstance(shown, list | ObjectData) and isinstance(obj, list | tuple | deque):
        names = shown if isinstance(shown, dict) else range(len(shown))
        return {name: (None, item) for name, item in zip(names, list(obj), strict=False)}
    if isinstance(shown, dict) and nature(type(obj)) in ("instance", "extension"):
        return {name: (hash(name), item) for name, item in fields(obj).items() if name in shown}
    return {}


def _has(version: Any, name: Any, now: Any) -> bool:
    """A position is the same place only in lists of one length."""
    return len(version) == len(now) if isinstance(version, list) else name in version


def _without(value: Any, cuts: Cuts) -> Any:
    if not cuts:
        return value
    named: Any = enumerate(value) if isinstance(value, list) else value.items()
    kept = {name: _without(item, cut) for name, item in named if (cut := cuts.get(name, {})) is not None}
    if isinstance(value, MapData):
        return MapData(
            (key, kept[name]) for name, (key, _) in zip(value, value.pairs, strict=True) if name in kept
        )
    if isinstance(value, ObjectData):
        return ObjectData(value.type_name, kept.items())
    return type(value)(kept.values()) if isinstance(value, list) else kept


def _count(cuts: Cuts | None) -> int:
    return 1 if cuts is None else sum(map(_count, cuts.values()))


def pruned(
    trace: Trace, describer: ScenarioDescriber, now: dict[str, Data], footprints: Iterable[Footprint]
) -> Trace:
    """`now` describes the scenario as it is, which may be later than the trace's last step."""
    usage, states = _Usage(footprints), [now, *trace.states()]
    scenario = describer.world.hosts[PROTOCOL]
    cuts, _ = usage.cuts(scenario, states)
    for name, tool in describer.tools_apart().items():
        if name in now:
            cuts[name], _ = usage.cuts(tool, [state[name] for state in states if name in state])
    steps = [
        replace(step, changes=_without(step.changes, cuts)) if step.changes else step for step in trace.steps
    ]
    return replace(trace, initial=_without(trace.initial, cuts), steps=steps, left_out=_count(cuts))
