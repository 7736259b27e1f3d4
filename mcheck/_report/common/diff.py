"""What a step changed, as paths into the state: `phase[rm1]: 'working' -> 'prepared'`, `msgs + (...)`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from mcheck._report.common.wording import clip
from mcheck._results.data import Data, MapData, ObjectData, SetData, TupleData, same, show
from mcheck._results.result import Trace

_MESSAGES = ("send", "deliver", "drop", "duplicate")
_SHORT = 32  # a sequence this short reads better whole than as edits


@dataclass(frozen=True)
class Change:
    """A value replaced, a member added or removed, or a key or attribute created or deleted."""

    path: str
    kind: Literal["replace", "add", "remove", "create", "delete"]
    old: str = ""
    new: str = ""

    def sides(self, width: int) -> tuple[str, str]:
        """The old and new text, each cut to `width` without cutting off the place where they differ."""
        shared = shared_start(self.old, self.new)
        if max(len(self.old), len(self.new)) > width and shared > width // 2:
            start = shared - width // 4
            return clip("..." + self.old[start:], width), clip("..." + self.new[start:], width)
        return clip(self.old, width), clip(self.new, width)

    def parts(self, width: int) -> tuple[str, str, str]:
        """The line in three parts: the place, what recedes, and what stands out."""
        old, new = self.sides(width)
        path = clip_middle(self.path, width)
        return {
            "replace": (f"{path}: ", f"{old} -> ", new),
            "add": (f"{path} ", "", f"+ {new}"),
            "remove": (f"{path} ", f"- {old}", ""),
            "create": (f"{path} = ", "", new),
            "delete": (f"del {path} ", f"(was {old})", ""),
        }[self.kind]

    def line(self, width: int) -> str:
        return "".join(self.parts(width))


def shared_start(old: Sequence[str], new: Sequence[str]) -> int:
    """How many characters or items come before the first that differs."""
    pairs = enumerate(zip(old, new, strict=False))
    return next((index for index, (one, other) in pairs if one != other), min(len(old), len(new)))


def clip_middle(name: str, width: int) -> str:
    """Long paths and names often differ only at the end, so that is kept."""
    end = width // 3
    return name if len(name) <= width else clip(name, width - end) + name[-end:]


def step_changes(trace: Trace, *, in_flight: bool = False) -> list[list[Change]]:
    """The changes made by each step. Messages in flight are left to its events, unless asked for."""
    state = dict(trace.initial)
    everything = []
    for step in trace.steps:
        found: list[Change] = []
        for name, value in step.changes.items():
            if name in state:
                found += diff(name, state[name], value)
            else:
                found.append(Change(name, "create", new=show(value)))
            state[name] = value
        found += [Change(name, "delete", show(state.pop(name))) for name in step.removed if name in state]
        if not in_flight and any(event.kind in _MESSAGES for event in step.events):
            found = [change for change in found if ".in_flight" not in change.path]
        everything.append(found)
    return everything


def children(value: dict[str, Data]) -> dict[str, Data]:
    """The parts of an object or dict, by the text that leads to each: `.field` or `[key]`."""
    if isinstance(value, ObjectData):
        return {f".{name}": item for name, item in value.items()}
    pairs = value.pairs if isinstance(value, MapData) else list(value.items())
    parts = {f"[{show(key)}]": item for key, item in pairs}
    return parts if len(parts) == len(pairs) else {f"[{key}]": item for key, item in value.items()}


def diff(path: str, old: Data, new: Data) -> Iterator[Change]:
    if same(old, new):
        return
    edits: list[Change] = []
    if type(old) is type(new) and getattr(old, "type_name", None) == getattr(new, "type_name", None):
        if isinstance(old, dict) and isinstance(new, dict):
            edits = list(_diff_keys(path, children(old), children(new)))
        elif isinstance(old, list) and isinstance(new, list):
            edits = _diff_members(path, old, new)
    yield from edits or [Change(path, "replace", show(old), show(new))]


def _diff_keys(path: str, old: dict[str, Data], new: dict[str, Data]) -> Iterator[Change]:
    for key, value in old.items():
        if key not in new:
            yield Change(path + key, "delete", show(value))
    for key, value in new.items():
        if key not in old:
            yield Change(path + key, "create", new=show(value))
        elif not same(old[key], value):
            yield from diff(path + key, old[key], value)


def _diff_members(path: str, old: list[Data], new: list[Data]) -> list[Change]:
    """Edits that turn `old` into `new`, or none if the two are better shown whole."""
    before, after = list(map(show, old)), list(map(show, new))
    kept_before, removed = _split(before, after)
    kept_after, added = _split(after, before)
    edits = [Change(path, "remove", old=text) for text in removed]
    edits += [Change(path, "add", new=text) for text in added]
    short = max(len(", ".join(before)), len(", ".join(after))) <= _SHORT
    if short and len(old) != len(new) and all(type(item) in (int, float) for item in [*old, *new]):
        return []  # "seen + 1" would read as a sum
    if isinstance(new, SetData):
        return edits
    if isinstance(new, TupleData) and short:
        return []
    if len(old) == len(new):
        moved = [index for index in range(len(old)) if before[index] != after[index]]
        shifted = kept_before == kept_after and len(moved) > len(added)
        if not shifted and not isinstance(new[0], TupleData):
            return [change for index in moved for change in diff(f"{path}[{index}]", old[index], new[index])]
    appended = after[: len(before)] == before
    return edits if kept_before == kept_after and (appended or not short) else []


def _split(items: list[str], others: list[str]) -> tuple[list[str], list[str]]:
    """The items that `others` also has, counting repeats, and the rest."""
    available = Counter(others)
    shared: list[str] = []
    rest: list[str] = []
    for item in items:
        available[item] -= 1
        (shared if available[item] >= 0 else rest).append(item)
    return shared, rest
