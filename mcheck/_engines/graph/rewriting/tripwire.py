"""Puts a test to a member outside any state, to learn whether a step can do without reading it.

A member is ruled out only by an evaluation that was pure. One that raises, touches the state, assigns
to a closure, needs an order, or reaches code that no audit has seen leaves the member a candidate.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from operator import is_
from types import CellType, FunctionType, MethodType
from typing import Any, NoReturn, TypeVar

from mcheck._engines.graph.rewriting.probes import Probes
from mcheck._engines.graph.tracking.proxies import Binding, bind
from mcheck._engines.graph.tracking.views import VIEWS
from mcheck._runtime.errors import Abort
from mcheck._runtime.execution import Run, enter
from mcheck._runtime.hosts import Host
from mcheck._values.codec import Codec
from mcheck._values.freeze import immutable_term
from mcheck._values.terms import Term

T = TypeVar("T")
_MAX_DEPTH = 4  # of functions that hold functions
_MUTABLE = frozenset({list, dict, set, *VIEWS})


class _Tripwire(Run):
    """A run that ends as soon as the code does anything but compute from its arguments."""

    early = False  # whether it was new code that ended it

    def _trip(self) -> NoReturn:
        self.abort(Abort())

    def number(self, index: int, size: int) -> int:
        self._trip()

    def event(self, kind: str, source: object = "", target: object = "", *detail: object) -> None:
        self._trip()

    def reach_new_code(self) -> bool:
        self.early = True
        self._trip()

    def arrange(self, members: Iterable[T], order_insensitive: bool = False) -> list[T]:
        listed = list(members)
        return listed if len(listed) < 2 else self._trip()

    def arrange_identities(self, identities: tuple[T, ...], order_insensitive: bool = False) -> Iterable[T]:
        return self.arrange(identities)


def _held_by(function: FunctionType) -> list[Any]:
    return [cell.cell_contents for cell in function.__closure__ or ()] + list(function.__defaults__ or ())


def _is_proxy(value: object) -> bool:
    return issubclass(type(value), Host) and "_mc_class" in vars(type(value))


def _identify(value: Any, codec: Codec, proxies: list[Any], depth: int) -> Term:
    kind = type(value)
    if kind is str or kind is int:
        return (value,)
    if kind is FunctionType:
        if depth > _MAX_DEPTH or value.__kwdefaults__ or value.__dict__:
            raise ValueError
        held = [_identify(part, codec, proxies, depth + 1) for part in _held_by(value)]
        return "code", id(value.__code__), id(value.__globals__), *held
    if kind is MethodType:
        held = [_identify(part, codec, proxies, depth + 1) for part in (value.__func__, value.__self__)]
        return "method", *held
    if _is_proxy(value):
        proxies.append(value)
        return "host", id(value)
    if id(value) in codec.outside:  # a step that changes it is refused
        return "outside", id(value)
    mutable = kind in _MUTABLE or (kind in codec.classes and not codec.classes[kind].frozen)
    if not mutable and (term := immutable_term(codec, value)):
        return term
    raise ValueError


def identify(value: Any, codec: Codec, proxies: list[Any]) -> Term:
    """A key for a value and all that it holds, or None if that can change. Adds its proxies to the list."""
    try:
        return _identify(value, codec, proxies, 0)
    except ValueError:
        return None


class _Copies:
    """Copies of what `identify` accepts, with variables of their own and proxies that hold nothing."""

    def __init__(self) -> None:
        self._blanks: dict[int, Binding] = {}
        self._functions: dict[int, tuple[FunctionType, list[Any]]] = {}

    def of(self, value: Any) -> Any:
        key = id(value)
        if type(value) is MethodType:
            return MethodType(self.of(value.__func__), self.of(value.__self__))
        if type(value) is FunctionType and (value.__closure__ or value.__defaults__):
            if key not in self._functions:
                held, cells = [*map(self.of, _held_by(value))], len(value.__closure__ or ())
                closure, defaults = tuple(map(CellType, held[:cells])), tuple(held[cells:])
                copy = FunctionType(value.__code__, value.__globals__, None, defaults, closure)
                self._functions[key] = copy, held
            return self._functions[key][0]
        if _is_proxy(value):
            if key not in self._blanks:
                blank = self._blanks[key] = bind(object.__new__(type(value)), None, 0)
                for name in value._mc_class._mc_fixed:
                    object.__setattr__(blank.proxy, name, self.of(object.__getattribute__(value, name)))
            return self._blanks[key].proxy
        return value

    def are_untouched(self) -> bool:
        return not any(blank.values for blank in self._blanks.values()) and all(
            all(map(is_, _held_by(copy), held)) for copy, held in self._functions.values()
        )


class CandidateTest:
    """Says which members are candidates: those that pass every test, given these values as they are now."""

    def __init__(self, values: list[Any], *tests: Callable[[list[Any], Any], object]) -> None:
        self._values = [*map(_Copies().of, values)]
        self._tests = tests
        self._doubts: list[Any] = []  # members that are candidates only because their code is new
        self._marked = Probes.marked

    def __call__(self, member: Any) -> bool:
        early = False
        for test in self._tests:
            run, copies = _Tripwire("property"), _Copies()
            outer = enter(run)
            try:
                passes = test([*map(copies.of, self._values)], member)
                if not passes and run.aborted is None and copies.are_untouched():
                    return False
            except (Exception, Abort):
                pass
            finally:
                enter(outer)
            early = early or run.early
        if early:
            self._doubts.append(member)
        return True

    def cleared(self) -> set[int]:
        """The ids of earlier candidates that can be ruled out, now that more code has been audited."""
        if not self._doubts or self._marked == Probes.marked:
            return set()
        doubts, self._doubts, self._marked = self._doubts, [], Probes.marked
        return {id(member) for member in doubts if not self(member)}
