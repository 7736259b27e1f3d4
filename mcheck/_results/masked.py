"""Results with their secrets masked, and what a masked value of a saved trace stands for."""

from __future__ import annotations

import dataclasses
import os
import re
from collections.abc import Callable
from functools import cache, partial, wraps
from operator import is_
from typing import Any, ParamSpec, TypeVar

from mcheck._results.data import Data, MapData, Name, ObjectData, SetData, TupleData, flat, show
from mcheck._results.result import Replay, Step
from mcheck._runtime.errors import ModelError
from mcheck._runtime.masking import MARK, PASSWORD, begin_run, escapes, mask, value_of

T = TypeVar("T")
P = ParamSpec("P")

# The fields of records that name things in the code. Replay looks them up, so they have to stay as they are.
_NAMES = {"protocol", "name", "action", "kind", "verdict", "file", "violates", "counting", "schedule"}
_NAMES_BUT_ACTION = _NAMES - {"action"}
_COLLECTIONS = (list, tuple, set, frozenset, SetData, TupleData)
_UNTOLD, _SIZED = {int, bool, type(None)}, {str, list, dict}
_NUMBERS = range(10**5, 10**40)  # that are long enough to be a secret


class _Hidden:
    """In place of a parameter that is no plain data, and whose `repr` has a secret."""

    def __init__(self, text: str) -> None:
        self._text = text

    def __repr__(self) -> str:
        return self._text


class _Rewriter:
    """Changes each text in a record, in its data or in a parameter. What has no change is not copied."""

    def __init__(self, change: Callable[[str], str]) -> None:
        self._change = cache(change)
        self._done: dict[
            int, tuple[Any, Any]
        ] = {}  # by id. The original is kept so that its id stays its own

    def __call__(self, whole: T) -> T:
        if type(whole) is str and self._change(whole) == whole:
            return whole
        if (split := _split(whole)) is None:
            return self._leaf(whole)  # type: ignore[no-any-return]
        if id(whole) not in self._done:
            self._done[id(whole)] = whole, whole  # a parameter may hold itself
            parts, join = split
            new = [self(part) for part in parts]
            self._done[id(whole)] = whole, whole if all(map(is_, new, parts)) else join(new)
        return self._done[id(whole)][1]  # type: ignore[no-any-return]

    def _leaf(self, value: Any) -> Any:
        kind = type(value)
        make: Callable[[str], Any]
        if value is None or kind in (bool, float) or (kind is int and value not in _NUMBERS):
            return value
        if kind in (str, Name):
            text, make = value, kind
        elif kind is bytes:
            text, make = os.fsdecode(value), os.fsencode
        else:
            try:
                text, make = repr(value), Name if kind is int else _Hidden
            except Exception:  # then no report can show it either
                return value
        return value if self._change(text) == text else make(self._change(text))


def _split(whole: Any) -> tuple[list[Any], Callable[[list[Any]], Any]] | None:
    """The parts of a compound value, and what makes one like it from others."""
    kind = type(whole)
    if kind in _COLLECTIONS:
        return list(whole), kind
    if kind in (dict, MapData, ObjectData):
        make = partial(ObjectData, whole.type_name) if kind is ObjectData else kind
        return flat(whole), lambda parts: make(zip(parts[::2], parts[1::2], strict=True))
    if not (kind.__module__.partition(".")[0] == "mcheck" and dataclasses.is_dataclass(kind)):
        return None
    # A scenario's step is named for its thread, and the name of a process has its arguments.
    kept = _NAMES_BUT_ACTION if kind is Step and whole.action == whole.actor else _NAMES
    # Most fields of a long trace are empty, and passing over them halves the time.
    held = {
        name: part
        for name, part in vars(whole).items()
        if not (name in kept or type(part) in _UNTOLD or (type(part) in _SIZED and not part))
    }
    return list(held.values()), lambda parts: dataclasses.replace(
        whole, **dict(zip(held, parts, strict=True))
    )


def masked(value: T) -> T:
    """A result, or any part of one, as it may be shown."""
    once = _Rewriter(mask)(value)
    # A password that was met in a URL may also stand alone, earlier on.
    return value if once is value else _Rewriter(mask)(once)


def discreet(engine: Callable[P, T]) -> Callable[P, T]:
    """Make an engine mask what it returns. By then it has made its comparisons, on the real values."""

    @wraps(engine)
    def run(*arguments: P.args, **keywords: P.kwargs) -> T:
        __tracebackhide__ = True
        begin_run()
        try:
            return masked(engine(*arguments, **keywords))
        except ModelError as error:
            # Its message says it all, and pytest would print the arguments of the engine's frames.
            raise error.with_traceback(None) from None

    return run


def unmasked(value: T) -> T:
    """With each mark replaced by the value that its variable has now, if it has one."""
    return _Rewriter(partial(MARK.sub, lambda mark: value_of(mark[1]) or mark[0]))(value)


def labels_in(value: object) -> set[str]:
    """What the marks in a value say."""
    labels: set[str] = set()

    def look(text: str) -> str:
        labels.update(MARK.findall(text))
        return text

    _Rewriter(look)(value)
    return labels


def with_unset_noted(replayed: Replay, example: object) -> Replay:
    """A trace that does not recur without its secret shows little, so the reader is told of each."""
    absent = [] if replayed.recurs else sorted(labels_in(example) - labels_in(replayed.property))
    unset = [label for label in absent if label.isidentifier() and label != PASSWORD and not value_of(label)]
    notes = [f"the trace was found with {name} set, and here it is not" for name in unset]
    return dataclasses.replace(replayed, notes=[*replayed.notes, *notes])


def stands_for(saved: Data, real: Data) -> bool:
    """Whether a real value is one of a trace. A mark whose value cannot be told stands for any text."""
    text = show(saved)
    if not MARK.search(text):
        return text == show(real)
    if isinstance(saved, str):
        parts = MARK.split(saved)
        parts[::2] = map(re.escape, parts[::2])
        parts[1::2] = map(_pattern, parts[1::2])
        is_text = isinstance(real, str) and type(real) is type(saved)
        return bool(re.fullmatch("".join(parts), str(real) if is_text else show(real), re.DOTALL))
    if type(saved) is not type(real) or getattr(saved, "type_name", "") != getattr(real, "type_name", ""):
        return False
    ours, theirs = (flat(side) if isinstance(side, dict) else side for side in (saved, real))
    assert isinstance(ours, list) and isinstance(theirs, list)
    if len(ours) != len(theirs):
        return False
    if isinstance(saved, SetData):  # another value of the secret sorts elsewhere
        return all(any(stands_for(one, other) for other in theirs) for one in ours)
    return all(map(stands_for, ours, theirs))


def _pattern(label: str) -> str:
    value = value_of(label)
    return f"(?:{'|'.join(map(re.escape, [*escapes(value), f'<masked {label}>']))})" if value else ".+"
