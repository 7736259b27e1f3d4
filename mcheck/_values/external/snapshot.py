"""Shallow snapshots of objects, and a quick way to tell that none of them has changed."""

from __future__ import annotations

import gc
import io
import sys
from collections.abc import Callable, Collection, Iterator
from contextvars import ContextVar
from functools import cache
from itertools import chain
from operator import is_
from types import AsyncGeneratorType, CoroutineType, GeneratorType
from typing import Any, NamedTuple

from mcheck._runtime.references import same
from mcheck._values.freeze import LOCKS

MISSING: Any = object()
_FRAMES = {GeneratorType: "gi_frame", CoroutineType: "cr_frame", AsyncGeneratorType: "ag_frame"}
_OBJECTS, _NAMESPACES = 400, 1_500  # members that are compared often
_SUSPECTED = 20_000  # or up to so many if code seems to change them, which costs about as much as a step


class Variable(NamedTuple):
    """A name through which code reaches something outside the state."""

    kind: str  # as in "the global"
    title: str
    name: str  # as code spells it
    scope: object = None  # the id of its module's namespace, or the code that it belongs to

    def __str__(self) -> str:
        return f"{self.kind} {self.title}"


class Snapshot:
    """The members of one object as they were: a list, or a dict if they have names."""

    __slots__ = ("before", "excuse", "holder", "naming", "read", "variable", "views")

    def __init__(
        self,
        holder: object,
        variable: Variable,
        read: Callable[[], Any],
        views: tuple[Collection[Any], ...] = (),
        excuse: Callable[[str, Any, Any], bool] | None = None,
        naming: Callable[[str], Variable] | None = None,
    ) -> None:
        self.holder = holder
        self.variable = variable
        self.read = read
        self.views = views  # live collections that show every change, if there are any
        self.excuse = excuse  # whether a name may go from one value to another
        self.naming = naming  # for a module or a class, whose members are variables of their own
        self.before = read()

    def weight(self) -> int:
        if self.views:
            return sum(map(len, self.views)) + 2
        return 10 + sum(10 + (len(part) // 200 if type(part) is bytes else 0) for part in self.before)

    def undo(self) -> None:
        """Put a plain container back as it was. Anything else is recorded again as it is."""
        holder, before = self.holder, self.before
        if type(holder) is list:
            holder[:] = before
        elif type(holder) is set:
            holder.clear()
            holder.update(before)
        elif type(holder) is dict and type(before) is list:
            holder.clear()
            holder.update(zip(before, before[len(before) // 2 :], strict=False))
        self.before = self.read()

    def change(self) -> Variable | None:
        now, before = self.read(), self.before
        if type(now) is dict:
            for name in before | now:
                old, new = before.get(name, MISSING), now.get(name, MISSING)
                if not same(old, new) and not (self.excuse and self.excuse(str(name), old, new)):
                    return self.naming(str(name)) if self.naming else self.variable
            return None
        if len(now) == len(before):
            if all(map(is_, now, before)) or all(map(same, now, before)):
                return None
            if isinstance(self.holder, set) and set(map(id, now)) == set(map(id, before)):
                return None
        return self.variable


class SnapshotGroup:
    """Pictures that are compared together, in a few passes that run in C."""

    def __init__(self) -> None:
        self.snapshots: list[Snapshot] = []
        self.weight = 0
        self._probed: list[Snapshot] = []
        self._views: list[Collection[Any]] = []
        self._sizes: list[int] = []
        self._members: list[Any] = []

    def add(self, snapshot: Snapshot) -> None:
        self.snapshots.append(snapshot)
        if not snapshot.views:
            self._probed.append(snapshot)
        self._views += snapshot.views
        self._sizes += map(len, snapshot.views)
        self._members += chain.from_iterable(snapshot.views)

    def is_untouched(self) -> bool:
        views = self._views
        return (
            list(map(len, views)) == self._sizes
            and all(map(is_, chain.from_iterable(views), self._members))
            and not any(map(Snapshot.change, self._probed))
        )

    def retake(self) -> Iterator[tuple[Snapshot, Any]]:
        """Take every snapshot again, and give each with what it showed until now."""
        earlier = [(snapshot, snapshot.before) for snapshot in self.snapshots]
        self.snapshots, self._probed, self._views, self._sizes, self._members = [], [], [], [], []
        for snapshot, _ in earlier:
            snapshot.before = snapshot.read()
            self.add(snapshot)
        return iter(earlier)


class SnapshotSet:
    """All the snapshots of one run, in groups by how much it costs to compare them."""

    def __init__(self) -> None:
        self.objects, self.namespaces, self._big = SnapshotGroup(), SnapshotGroup(), SnapshotGroup()
        self._looks = 0
        self._suspected: set[Snapshot] = set()

    def add(self, snapshot: Snapshot) -> None:
        weight, group = snapshot.weight(), self.namespaces if snapshot.naming else self.objects
        if group.weight + weight > (_NAMESPACES if snapshot.naming else _OBJECTS):
            group = self._big
        group.weight += weight
        group.add(snapshot)

    def suspect(self, may_change: Callable[[Variable], bool]) -> None:
        """Compare these often from now on, big though they are."""
        verdicts = cache(may_change)
        for snapshot in self._big.snapshots:
            fits = self.objects.weight + snapshot.weight() <= _SUSPECTED
            if fits and verdicts(snapshot.variable) and snapshot not in self._suspected:
                self._suspected.add(snapshot)
                self.objects.weight += snapshot.weight()
                self.objects.add(snapshot)

    def due(self, thorough: bool) -> list[SnapshotGroup]:
        """What to compare after an audited execution. Big objects are looked at ever more rarely."""
        self._looks += 1
        looks = self._looks
        if thorough or not looks & (looks - 1) or not looks % (1 + self._big.weight // _OBJECTS):
            return [self.objects, self.namespaces, self._big]
        return [self.objects, self.namespaces]


def probe_for(obj: Any) -> Callable[[], list[Any]] | None:
    """A way to read an object whose contents are kept in C, if there is one."""
    for probe in _probes(obj):
        try:
            if all(map(same, probe(), probe())):
                return lambda: _attempt(probe)
        except Exception:
            continue
    return None


def _attempt(probe: Callable[[], list[Any]]) -> list[Any]:
    try:
        return probe()
    except Exception:  # it was closed, for one
        return [MISSING]


def _probes(obj: Any) -> Iterator[Callable[[], list[Any]]]:
    kind = type(obj)
    if kind in LOCKS:
        yield lambda: [obj._is_owned() if hasattr(obj, "_is_owned") else obj.locked()]
    elif kind is ContextVar:
        yield lambda: [obj.get(MISSING)]
    elif kind in _FRAMES:
        yield lambda: [getattr(getattr(obj, _FRAMES[kind]), "f_lasti", None), *gc.get_referents(obj)]
    elif isinstance(obj, io.StringIO | io.BytesIO):
        yield lambda: [obj.getvalue(), obj.tell()]
    elif isinstance(obj, io.IOBase):
        yield lambda: [obj.tell() if obj.readable() else None]
    elif hasattr(kind, "__next__"):
        yield lambda: [_struct_of(obj), *gc.get_referents(obj)]
    elif hasattr(kind, "total_changes"):  # a database connection
        yield lambda: [obj.total_changes]
    elif hasattr(kind, "qsize"):
        yield lambda: [obj.qsize()]
    elif (numpy := sys.modules.get("numpy")) and issubclass(kind, numpy.ndarray) and obj.dtype.hasobject:
        yield lambda: [obj.shape, *obj.ravel().tolist()]  # The collector is not told of these.
    elif hasattr(kind, "hexdigest"):
        yield lambda: [obj.hexdigest()]
    else:
        import pickle

        yield lambda: [memoryview(obj).tobytes()]
        yield lambda: [pickle.dumps(obj)]


def _struct_of(iterator: object) -> bytes:
    """Built-in iterators have no common way to tell their position, but all keep it in their own struct."""
    import ctypes

    header = sys.getsizeof(object())
    return ctypes.string_at(id(iterator) + header, type(iterator).__basicsize__ - header)
