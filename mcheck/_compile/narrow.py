"""Reads only the members of a set, or the keys of a dict, that a filter may let through."""

from __future__ import annotations

import builtins
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from types import CellType, FrameType, FunctionType, MethodType
from typing import Any, TypeVar

from mcheck._compile import loose
from mcheck._compile.codec import Codec
from mcheck._compile.filters import Filter, capture
from mcheck._compile.freeze import immutable_term
from mcheck._compile.plain import UNKNOWN
from mcheck._compile.terms import ABSENT, Term
from mcheck._compile.views import DictView, View
from mcheck._model.runtime import Abort, Host, Run, current

T = TypeVar("T")
_MAX_SCANS = 4_096  # of one attribute


class _Names:
    """The variables that a frame sees."""

    def __init__(self, frame: FrameType) -> None:
        self.frame = frame
        self.locals = frame.f_locals

    def __getitem__(self, name: str) -> Any:
        frame, code = self.frame, self.frame.f_code
        if name in code.co_varnames or name in code.co_cellvars or name in code.co_freevars:
            return self.locals[name]
        return frame.f_globals[name] if name in frame.f_globals else frame.f_builtins[name]


def _captured(test: Filter, frame: FrameType, codec: Codec) -> tuple[list[Any], tuple[Term, ...]]:
    """The values that a filter's captures have now, and their terms."""
    values = capture(test, _Names(frame)) if test.captures else []
    terms = tuple([None if value is UNKNOWN else immutable_term(codec, value) for value in values])
    return [value if term else UNKNOWN for value, term in zip(values, terms, strict=True)], terms


def _load(view: View, key: Hashable, keep: Callable[[Any], bool]) -> bool:
    """Load the keys that `keep` accepts. It must be the same function whenever `key` is the same."""
    cell, run = view.cell, view.run
    if view.whole or run.trial.plain:
        return False
    found = cell.scans.get(key)
    if found is None:
        if len(cell.scans) >= _MAX_SCANS:
            return False
        slots = [slot for slot in cell.everything.slots if keep(slot.member)]
        found = cell.scans[key] = run.layout.new_scan(keep)
        found.slots = slots
    view.scan(found)
    run.note_wide(cell, len(found.slots))
    return True


def scan(view: View, test: Filter, frame: FrameType, mild: bool) -> Iterator[Any] | None:
    """Iterate over the candidates for a loop that `frame` is starting, or None to read them all."""
    consumer = test.consumer
    if view.whole or (consumer and _Names(frame)[consumer] is not getattr(builtins, consumer)):
        return None
    values, terms = _captured(test, frame, view.run.codec)
    if not _load(view, (test, terms), partial(test.keep, values)):
        return None
    listed = view.keys_in_order(mild) if type(view) is DictView else loose.members(view.real, mild)
    view.scanned = True
    return _walk(view, listed, len(view.arrivals), test, frame, terms)


def _walk(
    view: View, listed: list[Any], arrived: int, test: Filter, frame: FrameType, terms: tuple[Term, ...]
) -> Iterator[Any]:
    """Yield the candidates for as long as the members that were left out are sure not to matter."""
    real, run = view.real, view.run
    for member in [*listed, ABSENT]:
        if view.changes or view.escaped:
            expected = [*listed, *view.arrivals[arrived:]]
            if len(real) != len(expected):
                kind = "dictionary" if type(view) is DictView else "Set"
                raise RuntimeError(f"{kind} changed size during iteration")
            if not all(key in real for key in expected):
                run.layout.keep_whole(view.cell)
        if any(terms):
            now = _captured(test, frame, run.codec)[1]
            if any(term and term != current_term for term, current_term in zip(terms, now, strict=True)):
                run.layout.keep_whole(view.cell)
        if member is not ABSENT:
            yield (member, real[member]) if test.method == "items" else member


class _Tripwire(Run):
    """The run under which a `keep` is shown a member. Whatever an audit would vary ends it."""

    def arrange(self, members: Iterable[T], mild: bool = False) -> list[T]:
        listed = list(members)
        return listed if len(listed) < 2 else self.abort(Abort())

    def arrange_identities(self, identities: tuple[T, ...], mild: bool = False) -> Iterable[T]:
        return self.arrange(identities)

    def number(self, index: int, size: int) -> int:
        self.abort(Abort())


def _may_keep(keep: Callable[[Any], object], member: Any) -> bool:
    run = _Tripwire("property")
    token = current.set(run)
    try:
        return bool(keep(member)) or run.aborted is not None
    except (Exception, Abort):
        return True
    finally:
        current.reset(token)


def _detached(value: Any, codec: Codec, blanks: dict[int, Any], depth: int = 0) -> tuple[Term, Any]:
    """A term for a function or a value that it captured, and a copy of it that cannot see the state.

    Raises ValueError if it holds anything mutable.
    """
    kind = type(value)
    if issubclass(kind, Host) and "_mc_class" in vars(kind):
        return ("twin", id(value)), blanks.setdefault(id(value), object.__new__(kind))
    if kind is MethodType:
        terms, parts = zip(
            *[_detached(part, codec, blanks, depth) for part in (value.__func__, value.__self__)], strict=True
        )
        return ("method", *terms), MethodType(*parts)
    if kind is FunctionType and depth < 4 and not (value.__kwdefaults__ or vars(value)):
        held = [*(cell.cell_contents for cell in value.__closure__ or ()), *(value.__defaults__ or ())]
        pairs = [_detached(part, codec, blanks, depth + 1) for part in held]
        copies, cells = [copy for _, copy in pairs], len(value.__closure__ or ())
        closure = tuple(map(CellType, copies[:cells]))
        function = FunctionType(value.__code__, value.__globals__, None, tuple(copies[cells:]), closure)
        return ("code", id(value.__code__), id(value.__globals__), *(term for term, _ in pairs)), function
    if term := immutable_term(codec, value):
        return term, value
    raise ValueError("mutable")


def candidates(view: View, keep: Any, test: Filter | None, frame: FrameType) -> list[Any]:
    """The members that `select` has to put to `keep`."""
    codec = view.run.codec
    key: list[Hashable] = []
    tests: list[Callable[[Any], bool]] = []
    if test is not None:
        values, terms = _captured(test, frame, codec)
        key += test, terms
        tests.append(partial(test.keep, values))
    with suppress(ValueError):
        term, detached = _detached(keep, codec, {})
        key.append(term)
        tests.append(partial(_may_keep, detached))
    if not (tests and _load(view, tuple(key), lambda member: all(one(member) for one in tests))):
        view.fill(True)
    return list(loose.raw(view.real) if type(view) is not DictView else view.real)
