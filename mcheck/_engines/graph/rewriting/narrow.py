"""Reads only the members of a set, or the keys of a dict, that a filter may let through."""

from __future__ import annotations

import builtins
from collections.abc import Callable, Hashable, Iterator
from functools import partial
from operator import is_
from types import FrameType, FunctionType, MethodType
from typing import Any

from mcheck._engines.graph.rewriting.filters import Filter
from mcheck._engines.graph.rewriting.plain import UNKNOWN
from mcheck._engines.graph.rewriting.tripwire import CandidateTest, identify
from mcheck._engines.graph.tracking.views import DictView, View
from mcheck._values import loose
from mcheck._values.codec import Codec
from mcheck._values.terms import Term

_MAX_SCANS = 4_096  # of one attribute
_END = object()
_CLOSURES = frozenset({FunctionType, MethodType})  # the same object may hold other values later


class _Names:
    """The variables that a frame sees."""

    __slots__ = ("frame", "locals")

    def __init__(self, frame: FrameType) -> None:
        self.frame = frame
        self.locals = frame.f_locals

    def __getitem__(self, name: str) -> Any:
        frame, code = self.frame, self.frame.f_code
        # Since Python 3.12 a comprehension's variable and a free one can have the same name in one frame.
        if name in self.locals and not (name in code.co_freevars and name in code.co_varnames):
            return self.locals[name]
        if name in code.co_varnames or name in code.co_cellvars or name in code.co_freevars:
            raise KeyError(name)
        return frame.f_globals[name] if name in frame.f_globals else frame.f_builtins[name]


def _terms(values: list[Any], codec: Codec) -> tuple[Term, ...]:
    """The key of each captured value, or None for one that cannot be relied on."""
    return tuple([None if value is UNKNOWN else identify(value, codec, []) for value in values])


def _reliable(values: list[Any], terms: tuple[Term, ...]) -> list[Any]:
    return [value if term else UNKNOWN for value, term in zip(values, terms, strict=True)]


def _load(view: View, key: Hashable, make: Callable[[], CandidateTest]) -> bool:
    """Load the keys that a judge accepts. It must judge alike whenever `key` is the same."""
    cell, run = view.cell, view.run
    found = cell.scans.get(key)
    if found is None:
        if len(cell.scans) >= _MAX_SCANS:
            return False
        judge = make()
        slots = [slot for slot in cell.everything.slots if judge(slot.member)]
        found = cell.scans[key] = run.layout.new_scan(judge)
        found.slots = slots
    elif type(found.keep) is CandidateTest and (cleared := found.keep.cleared()):
        found.slots = [slot for slot in found.slots if id(slot.member) not in cleared]
        run.layout.narrowed(found)
    view.scan(found)
    run.note_wide(cell, len(found.slots))
    return True


def scan(view: View, test: Filter, frame: FrameType, order_insensitive: bool) -> Iterator[Any] | None:
    """Iterate over the candidates for a loop that `frame` is starting, or None to read them all."""
    if view.whole or view.run.trial.plain:
        return None
    names, codec = _Names(frame), view.run.codec
    if test.consumer and names[test.consumer] is not getattr(builtins, test.consumer):
        return None
    values = test.capture(names)
    terms = _terms(values, codec)
    if not _load(view, (test, terms), lambda: CandidateTest(_reliable(values, terms), test.keep)):
        return None
    listed = (
        view.keys_in_order(order_insensitive)
        if type(view) is DictView
        else loose.members(view.real, order_insensitive)
    )
    steady = test.steady and _CLOSURES.isdisjoint(map(type, values))
    unchanged = None if steady else partial(_unchanged, test, frame, values, terms, codec)
    if test.copied:
        return _walk_copy(
            view, [(key, view.real[key]) for key in listed] if test.method == "items" else listed, unchanged
        )
    view.scanned = True
    return _walk(view, listed, len(view.arrivals), test.method == "items", unchanged)


def _unchanged(test: Filter, frame: FrameType, values: list[Any], terms: Term, codec: Codec) -> bool:
    """Whether the captures that a scan relies on still have the values with which it began."""
    now = test.capture(_Names(frame))
    if all(map(is_, values, now)) and _CLOSURES.isdisjoint(map(type, now)):
        return True
    return all(old is None or old == new for old, new in zip(terms, _terms(now, codec), strict=True))


def _walk_copy(view: View, listed: list[Any], unchanged: Callable[[], bool] | None) -> Iterator[Any]:
    for member in [*listed, _END]:
        if unchanged and not unchanged():
            view.run.layout.keep_whole(view.cell)
        if member is not _END:
            yield member


def _walk(
    view: View, listed: list[Any], arrived: int, items: bool, unchanged: Callable[[], bool] | None
) -> Iterator[Any]:
    """Yield the candidates for as long as the members that were left out are sure not to matter."""
    real = view.real
    for member in [*listed, _END]:
        if view.changes or view.escaped:
            expected = [*listed, *view.arrivals[arrived:]]
            if len(real) != len(expected):
                kind = "dictionary" if type(view) is DictView else "Set"
                raise RuntimeError(f"{kind} changed size during iteration")
            if not all(key in real for key in expected):
                view.run.layout.keep_whole(view.cell)
        if unchanged and not unchanged():
            view.run.layout.keep_whole(view.cell)
        if member is not _END:
            yield (member, real[member]) if items else member


def _call_last(values: list[Any], member: Any) -> object:
    return values[-1] is UNKNOWN or values[-1](member)


def _load_selection(view: View, keep: Any, test: Filter | None, frame: FrameType) -> bool:
    """`keep` itself rules members out until it looks at the state; its filter can go on from there."""
    codec = view.run.codec
    proxies: list[Any] = []
    identity = identify(keep, codec, proxies) if type(keep) in _CLOSURES else None
    if test is None or (identity and not proxies):
        return bool(identity) and _load(view, identity, lambda: CandidateTest([keep], _call_last))
    values = test.capture(_Names(frame))
    terms = (*_terms(values, codec), identity)
    return _load(
        view, (test, terms), lambda: CandidateTest(_reliable([*values, keep], terms), test.keep, _call_last)
    )


def candidates(view: View, keep: Any, test: Filter | None, frame: FrameType) -> list[Any]:
    """The members that `select` has to put to `keep`."""
    if view.whole or view.run.trial.plain or not _load_selection(view, keep, test, frame):
        view.fill(True)
    return list(view.real if type(view) is DictView else loose.raw(view.real))
