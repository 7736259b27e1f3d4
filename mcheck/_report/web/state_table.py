"""The page's two tables, of what a step changed and of the whole state. `assets/state.js` draws them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from typing import Any, Literal, NamedTuple, TypeAlias

from mcheck._report.common.diff import children, shared_start
from mcheck._report.common.wording import inert
from mcheck._results.data import Data, ObjectData, SetData, TupleData, same, show
from mcheck._results.result import Step

_SHORT = 60  # characters; a value that is no longer is shown whole, before and after
_LONGEST_WORD = 20

# Text that stayed, was replaced, was removed or was added.
_Piece: TypeAlias = tuple[Literal["same", "old", "del", "ins"], str]


class _Place(NamedTuple):
    """A row's path, in two parts: the agent, object or dict that it is listed under, and the rest."""

    group: str
    name: str


class StateTable:
    """Follows a trace. A frame carries only what differs from the one before, to keep pages small."""

    def __init__(self) -> None:
        self._state: dict[str, Data] = {}
        self._rows: dict[str, dict[_Place, Data]] = {}  # by attribute

    def start(self, state: dict[str, Data]) -> dict[str, Any]:
        return self.advance(Step("start", {}, state)) | {"changes": []}

    def advance(self, step: Step) -> dict[str, Any]:
        """`layouts` has the rows of each attribute whose rows moved, and `values` their new text, by path."""
        layouts, values, changes = [], [], []
        for name in [*step.changes, *step.removed]:
            old = self._rows.get(name, {})
            self._rows[name] = new = {} if name in step.removed else dict(_rows([name], step.changes[name]))
            if list(old) != list(new):
                layouts.append((name, list(new)))
            differing = [place for place in new if place not in old or not same(old[place], new[place])]
            values += [("".join(place), _text(new[place])) for place in differing]
            found = _changes(old, new, differing)
            if not found and old and not same(self._state[name], step.changes[name]):
                # No row shows a change of class, or of the order of a dict.
                found = [("", inert(name), _replaced(_text(self._state[name]), _text(step.changes[name])))]
            changes += found
            self._state[name] = step.changes.get(name)
        # The step's events have already told what became of messages.
        changes.sort(key=lambda change: change[1] == ".in_flight")
        return {"layouts": layouts, "values": values, "changes": changes}


def _text(value: Data) -> str:
    return inert(show(value))


def _rows(path: list[str], value: Data) -> Iterator[tuple[_Place, Data]]:
    nested = isinstance(value, dict) and any(isinstance(item, dict | list) for item in value.values())
    if isinstance(value, dict) and value and (len(path) < 3 or nested or not isinstance(value, ObjectData)):
        for key, item in children(value).items():
            yield from _rows([*path, key], item)
    else:
        owner = 2 if len(path) > 2 and path[1].startswith("[") else min(1, len(path) - 1)
        yield _Place(inert("".join(path[:owner])), inert("".join(path[owner:]))), value


def _changes(
    old: dict[_Place, Data], new: dict[_Place, Data], differing: list[_Place]
) -> list[tuple[str, str, list[_Piece]]]:
    """The rows that went, came or differ, with those of one group together."""
    # An empty dict's row gives way to those of its keys, but the dict itself neither came nor went.
    marked: dict[_Place, list[_Piece]] = {
        place: [("del", _text(value))]
        for place, value in old.items()
        if place not in new and not (value == {} and _has_rows_under(place, new))
    }
    for place in differing:
        if place in old:
            marked[place] = _edited(old[place], new[place])
        elif not (new[place] == {} and _has_rows_under(place, old)):
            marked[place] = [("ins", _text(new[place]))]
    groups: dict[str, list[tuple[str, str, list[_Piece]]]] = {place.group: [] for place in [*new, *old]}
    for place, pieces in marked.items():
        groups[place.group].append((*place, pieces))
    return [change for group in groups.values() for change in group]


def _has_rows_under(place: _Place, rows: dict[_Place, Data]) -> bool:
    return any("".join(other).startswith("".join(place) + "[") for other in rows)


def _edited(old: Data, new: Data) -> list[_Piece]:
    before, after = _text(old), _text(new)
    if not (isinstance(old, list) and isinstance(new, list) and type(old) is type(new) and old and new):
        return _replaced(before, after)
    if not isinstance(new, SetData) and len(old) == len(new) and max(len(before), len(after)) <= _SHORT:
        return _replaced(before, after)
    opening, closing = "{}" if isinstance(new, SetData) else "()" if isinstance(new, TupleData) else "[]"
    pieces: list[_Piece] = []
    for kept, gone, come in _aligned(list(map(_text, old)), list(map(_text, new))):
        members: list[list[_Piece]] = [[("same", ", ".join(kept))]] if kept else []
        if len(gone) == len(come) and all(map(_are_long_and_alike, gone, come)):
            members += map(_replaced, gone, come)
        else:
            members += [[("del", item)] for item in gone]
            members += [[("ins", item)] for item in come]
        for member in members:
            pieces += [("same", ", " if pieces else opening), *member]
    return [*pieces, ("same", closing)]


def _shared_ends(old: Sequence[str], new: Sequence[str]) -> tuple[int, int]:
    """How many items the two share at the start, and how many more at the end."""
    start = shared_start(old, new)
    return start, shared_start(old[start:][::-1], new[start:][::-1])


def _aligned(old: list[str], new: list[str]) -> Iterator[tuple[list[str], list[str], list[str]]]:
    """Stretches of two lists, in order: the items that stayed, those that went and those that came."""
    # Left to itself, the matcher pairs a repeated item with its first occurrence and not its neighbours'.
    start, end = _shared_ends(old, new)
    before, after = old[start : len(old) - end], new[start : len(new) - end]
    yield old[:start], [], []
    for tag, i, j, k, m in SequenceMatcher(None, before, after).get_opcodes():
        yield (before[i:j], [], []) if tag == "equal" else ([], before[i:j], after[k:m])
    yield old[len(old) - end :], [], []


def _are_long_and_alike(old: str, new: str) -> bool:
    return sum(_shared_ends(old, new)) > _SHORT


def _replaced(old: str, new: str) -> list[_Piece]:
    """Both texts, or if most of them stayed, one with the words that differ marked."""
    if not _are_long_and_alike(old, new):
        return [("old", f"{old} \u2192 "), ("ins", new)]
    start, end = _shared_ends(old, new)
    start -= _word_length(old[:start][::-1])
    end -= _word_length(old[len(old) - end :])
    pieces: list[_Piece] = [
        ("same", old[:start]),
        ("del", old[start : len(old) - end]),
        ("ins", new[start : len(new) - end]),
        ("same", old[len(old) - end :]),
    ]
    return [piece for piece in pieces if piece[1]]


def _word_length(text: str) -> int:
    """Of the word that the text starts with."""
    head = text[:_LONGEST_WORD]
    return next((index for index, char in enumerate(head) if not char.isalnum()), len(head))
