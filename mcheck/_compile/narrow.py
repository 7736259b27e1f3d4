"""Reads only the members of a set, or the keys of a dict, that a filter may let through."""

from __future__ import annotations

import builtins
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import partial
from operator import is_
from types import CellType, FrameType, FunctionType, MethodType
from typing import Any, TypeVar

from mcheck._compile import loose
from mcheck._compile.codec import Codec
from mcheck._compile.filters import Filter
from mcheck._compile.freeze import immutable_term
from mcheck._compile.plain import UNKNOWN, is_plain
from mcheck._compile.terms import ABSENT, Term
from mcheck._compile.views import DictView, View
from mcheck._model.runtime import Abort, Host, Run, current

T = TypeVar("T")
_Keep = Callable[[Any], bool]
_MAX_SCANS = 4_096  # of one attribute
_MAX_DEPTH = 4  # of functions that hold functions


class _Names:
    """The variables that a frame sees."""

    __slots__ = ("frame", "locals")

    def __init__(self, frame: FrameType) -> None:
        self.frame = frame
        self.locals = frame.f_locals

    def __getitem__(self, name: str) -> Any:
        if name in self.locals:
            return self.locals[name]
        frame, code = self.frame, self.frame.f_code
        if name in code.co_varnames or name in code.co_cellvars or name in code.co_freevars:
            raise KeyError(name)
        return frame.f_globals[name] if name in frame.f_globals else frame.f_builtins[name]


def _terms(values: list[Any], codec: Codec) -> tuple[Term, ...]:
    """The term of each captured value, or None for one that cannot be relied on."""
    return tuple([immutable_term(codec, value) if is_plain(value) else None for value in values])


def _keep(test: Filter, values: list[Any], terms: tuple[Term, ...]) -> _Keep:
    return partial(test.keep, [value if term else UNKNOWN for value, term in zip(values, terms, strict=True)])


def _load(view: View, key: Hashable, make: Callable[[], _Keep]) -> bool:
    """Load the keys that a test accepts. It must be the same test whenever `key` is the same."""
    cell, run = view.cell, view.run
    found = cell.scans.get(key)
    if found is None:
        if len(cell.scans) >= _MAX_SCANS:
            return False
        keep = make()
        slots = [slot for slot in cell.everything.slots if keep(slot.member)]
        found = cell.scans[key] = run.layout.new_scan(keep)
        found.slots = slots
    view.scan(found)
    run.note_wide(cell, len(found.slots))
    return True


def scan(view: View, test: Filter, frame: FrameType, mild: bool) -> Iterator[Any] | None:
    """Iterate over the candidates for a loop that `frame` is starting, or None to read them all."""
    if view.whole or view.run.trial.plain:
        return None
    names = _Names(frame)
    if test.consumer and names[test.consumer] is not getattr(builtins, test.consumer):
        return None
    values = test.capture(names)
    terms = _terms(values, view.run.codec)
    if not _load(view, (test, terms), lambda: _keep(test, values, terms)):
        return None

    listed = view.keys_in_order(mild) if type(view) is DictView else loose.members(view.real, mild)
    view.scanned = True
    unchanged = None if test.steady else partial(_unchanged, test, frame, values, terms, view.run.codec)
    return _walk(view, listed, len(view.arrivals), test.method == "items", unchanged)


def _unchanged(test: Filter, frame: FrameType, values: list[Any], terms: Term, codec: Codec) -> bool:
    """Whether the captures that a scan relies on still have the values with which it began."""
    now = test.capture(_Names(frame))
    if all(map(is_, values, now)):
        return True
    return all(old is None or old == new for old, new in zip(terms, _terms(now, codec), strict=True))


def _walk(
    view: View, listed: list[Any], arrived: int, items: bool, unchanged: Callable[[], bool] | None
) -> Iterator[Any]:
    """Yield the candidates for as long as the members that were left out are sure not to matter."""
    real = view.real
    for member in [*listed, ABSENT]:
        if view.changes or view.escaped:
            expected = [*listed, *view.arrivals[arrived:]]
            if len(real) != len(expected):
                kind = "dictionary" if type(view) is DictView else "Set"
                raise RuntimeError(f"{kind} changed size during iteration")
            if not all(key in real for key in expected):
                view.run.layout.keep_whole(view.cell)
        if unchanged and not unchanged():
            view.run.layout.keep_whole(view.cell)
        if member is not ABSENT:
            yield (member, real[member]) if items else member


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


def _held_by(function: FunctionType) -> list[Any]:
    return [cell.cell_contents for cell in function.__closure__ or ()] + list(function.__defaults__ or ())


def _is_twin(value: object) -> bool:
    return issubclass(type(value), Host) and "_mc_class" in vars(type(value))


def _identify(value: Any, codec: Codec, twins: list[Any], depth: int = 0) -> Term:
    """A key for a function and all that it holds. Raises ValueError if any of that is mutable."""
    kind = type(value)
    if kind is str or kind is int:
        return value
    if kind is FunctionType:
        if depth > _MAX_DEPTH or value.__kwdefaults__ or value.__dict__:
            raise ValueError
        held = [_identify(part, codec, twins, depth + 1) for part in _held_by(value)]
        return "code", id(value.__code__), id(value.__globals__), *held
    if kind is MethodType:
        return "method", *[
            _identify(part, codec, twins, depth + 1) for part in (value.__func__, value.__self__)
        ]
    if _is_twin(value):
        twins.append(value)
        return "twin", id(value)
    if term := immutable_term(codec, value):
        return term
    raise ValueError


def _detached(value: Any, blanks: dict[int, Any]) -> Any:
    """A copy of what `_identify` accepts, whose variables stay as they are and which cannot see the state."""
    if type(value) is MethodType:
        return MethodType(_detached(value.__func__, blanks), _detached(value.__self__, blanks))
    if type(value) is FunctionType:
        held, cells = [_detached(part, blanks) for part in _held_by(value)], len(value.__closure__ or ())
        closure = tuple(map(CellType, held[:cells]))
        return FunctionType(value.__code__, value.__globals__, None, tuple(held[cells:]), closure)
    return blanks.setdefault(id(value), object.__new__(type(value))) if _is_twin(value) else value


def _load_selection(view: View, keep: Any, test: Filter | None, frame: FrameType) -> bool:
    """A copy of `keep` rules members out until it looks at the state; its filter can go on from there."""
    codec = view.run.codec
    twins: list[Any] = []
    try:
        identity = _identify(keep, codec, twins)
    except ValueError:
        identity = None
    if test is None or (identity and not twins):
        return bool(identity) and _load(view, identity, lambda: partial(_may_keep, _detached(keep, {})))
    values = test.capture(_Names(frame))
    terms = _terms(values, codec)

    def make() -> _Keep:
        first, copy = _keep(test, values, terms), identity and _detached(keep, {})
        return (lambda member: first(member) and _may_keep(copy, member)) if identity else first

    return _load(view, (test, terms, identity), make)


def candidates(view: View, keep: Any, test: Filter | None, frame: FrameType) -> list[Any]:
    """The members that `select` has to put to `keep`."""
    if view.whole or view.run.trial.plain or not _load_selection(view, keep, test, frame):
        view.fill(True)
    return list(view.real if type(view) is DictView else loose.raw(view.real))
