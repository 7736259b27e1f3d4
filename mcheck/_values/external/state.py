"""Finds all that the user's code can reach without going through the state, and watches it.

This module goes from object to object. `names` goes from code to the objects that it names.
"""

from __future__ import annotations

import enum
import gc
import io
import math
import weakref
from _thread import _local
from collections import OrderedDict, defaultdict, deque
from collections.abc import Collection, Iterable
from contextlib import suppress
from contextvars import ContextVar
from functools import cached_property, partial
from types import (
    BuiltinFunctionType,
    CellType,
    CodeType,
    FunctionType,
    MappingProxyType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any

from mcheck._runtime.hosts import Host, fields
from mcheck._runtime.origins import is_generated, origin
from mcheck._runtime.places import code_of
from mcheck._runtime.references import ATOMS, WRAPPERS, cell_contents, parts, reachable, references
from mcheck._spec.agent import Agent
from mcheck._spec.decorators import Declaration
from mcheck._spec.protocol import Protocol
from mcheck._spec.symmetric import Identity
from mcheck._values.assigned import ASSIGNED
from mcheck._values.codec import Codec, Uncapturable, is_closure, is_constant, is_nan
from mcheck._values.external import callables, capturing
from mcheck._values.external.capturing import cached_result
from mcheck._values.external.names import Names
from mcheck._values.external.ownership import Ownership, is_machinery, is_shared_generator
from mcheck._values.external.snapshot import (
    MISSING,
    Snapshot,
    SnapshotGroup,
    SnapshotSet,
    Variable,
    probe_for,
)
from mcheck._values.freeze import LOCKS, Freezer
from mcheck._values.loose import LooseFrozenset, LooseSet, raw
from mcheck._values.thaw import is_worked_out_again

_LIBRARY_DEPTH = 4  # how many objects of libraries are followed, one inside another
_CONTAINERS = (OrderedDict, dict, list, set, deque)


def _are_inert(parts: Collection[Any]) -> bool:
    """Whether they hold nothing, and have no identity that matters."""
    kinds = set(map(type, parts))
    return kinds <= ATOMS and (kinds.isdisjoint((float, complex)) or not any(map(is_nan, parts)))


class AsWritten:
    """Is told of the user's code as it is found, and leaves it alone. An engine may rewrite it instead."""

    def cover(self, code: CodeType, scope: dict[str, Any] | None = None) -> bool:
        """Note the file that holds this code. True if any function changed."""
        return False

    def offer(self, function: FunctionType) -> bool:
        """Note a function that a run may call. True if it changed."""
        return False

    def loosen(self, held: object) -> None:
        """Note a set in an attribute of an object outside the state, where a library could find it."""

    def original(self, code: CodeType) -> CodeType:
        """The code as the user wrote it."""
        return code


class ExternalState:
    """The globals, class attributes, closure variables and caches that the user's code names.

    A state refers to such an object and never copies it. Each has a snapshot, so that a change can be
    noticed.
    """

    def __init__(self, codec: Codec, code: AsWritten) -> None:
        self._cover, self._original, self._offer = code.cover, code.original, code.offer
        self._loosen = code.loosen
        self.ownership = Ownership()
        self.watched = SnapshotSet()
        self._names = Names(self.watched, self._reach, code.original)
        self.codes, self.libraries = self._names.codes, self._names.libraries
        self.caches: dict[tuple[str, int, str], Any] = {}  # by the place of the function that they wrap
        self.keyed_caches: list[Any] = []  # those of `functools` among them that take arguments
        self.identities: list[object] = []  # that were found
        self.shared: list[object] = []  # parts of the state that were found
        self.functions: set[tuple[str, int, str]] = set()  # the places of those that were found
        self.links = 0  # grows with `_holders`
        self._holders: dict[int, list[int | Variable]] = {}  # by id: the ids and variables that lead there
        self._seen: dict[int, object] = {}
        self._codec = codec
        self._hosts: list[Any] = []  # that the last `__init__` made
        self._state: Freezer | None = None  # has seen their objects
        self._pending: list[tuple[Any, Variable, int]] = []
        self._copied = False  # whether a state would hold a copy of what is being found

    # Ways in.

    def adopt(self, *roots: object) -> None:
        """Begin to watch classes and functions, and what they name, and have their files rewritten."""
        for root in roots:
            for code, scope in callables.codes_of(root):
                is_model = isinstance(root, type) and issubclass(root, Protocol | Agent)
                if is_model and origin(code.co_filename) == "installed":
                    self.ownership.files.add(code.co_filename)
                if self.ownership.owns(code, {}) and not is_generated(code):
                    self._cover(code, scope)
            name = getattr(root, "__name__", None) if isinstance(root, type | FunctionType) else None
            self.add(root, Variable("the value of", name or "a parameter", name or ""))
        if any(isinstance(root, type) and "_mc_class" in vars(root) for root in roots):
            self.rebase()  # making a subclass runs the user's `__init_subclass__`

    def note_state(self, hosts: Iterable[Any]) -> None:
        """Say which objects hold the state, so that what they hold is not taken for something outside it."""
        self._hosts, self._state = [host for host in hosts if host is not None], None

    def _in_state(self, obj: object) -> bool:
        if self._state is None and self._hosts:
            self._state = Freezer(self._codec)
            self._state.kept = {}
            for value in [value for host in self._hosts for value in fields(host).values()]:
                with suppress(Uncapturable):
                    self._state.freeze(value)
        return self._state is not None and id(obj) in self._state.seen

    def add(self, obj: object, variable: Variable, constant: bool = True) -> None:
        """With `constant`, a state that holds what is found refers to it and does not copy it."""
        self._reach([obj], variable)
        self._drain(not constant)

    def add_code(self, code: CodeType, scope: dict[str, Any], again: bool = False) -> None:
        if again:
            self.codes.pop(self._original(code), None)
        self._names.follow(code, scope)
        self._drain(False)

    def change(self, thorough: bool = False, among: list[SnapshotGroup] | None = None) -> Snapshot | None:
        """The snapshot of something that has changed."""
        groups = [group for group in among or self.watched.due(thorough) if not group.is_untouched()]
        for group in groups:
            for snapshot in group.snapshots:
                if snapshot.change():
                    return snapshot
        if groups:
            self._retake(groups, False)
        return None

    def rebase(self, made_by_init: bool = False, follow: bool = True) -> None:
        """Accept everything as it is now, and with `follow`, watch the objects that have appeared."""
        groups = [group for group in self.watched.due(True) if not group.is_untouched()]
        if follow:
            self._retake(groups, made_by_init)
        else:
            for group in groups:
                group.retake()

    def is_variable(self, name: str) -> bool:
        """Whether a module, class or function that is watched has an attribute of this name."""
        return any(name in snapshot.before for snapshot in self.watched.namespaces.snapshots)

    def ways_to(self, objects: list[object]) -> tuple[list[int], list[Variable]]:
        """The ids of the objects that hold any of these, at any depth, and the variables that do."""
        found: dict[int | Variable, None] = {}
        pending = [id(obj) for obj in objects]
        while pending:
            for holder in self._holders.get(pending.pop(), ()):
                if holder not in found:
                    found[holder] = None
                    pending += [holder] if isinstance(holder, int) else []
        return [key for key in found if isinstance(key, int)], [v for v in found if isinstance(v, Variable)]

    def _retake(self, groups: list[SnapshotGroup], made_by_init: bool) -> None:
        for snapshot, before in [pair for group in groups for pair in group.retake()]:
            now, holder = snapshot.before, snapshot.holder
            if type(now) is not dict:
                known = set(map(id, before))
                self._reach([part for part in now if id(part) not in known], snapshot.variable, holder)
                continue
            for name, value in now.items():
                if value is before.get(name, MISSING) or is_machinery(str(name), value):
                    continue
                if not snapshot.naming:
                    self._reach([value], snapshot.variable, holder)
                elif isinstance(holder, type) or self._names.is_followed(holder, name):
                    self._reach([value], snapshot.naming(name))
        self._drain(made_by_init)

    # The walk.

    def _reach(
        self, parts: Collection[Any], variable: Variable, holder: object = None, depth: int = 0
    ) -> None:
        if _are_inert(parts):
            return
        source = variable if holder is None else id(holder)
        for part in parts:
            kind = type(part)
            if not _are_inert(part if kind is tuple else (part,)):
                self._holders.setdefault(id(part), []).append(source)
                self.links += 1
                if id(part) not in self._seen:
                    self._seen[id(part)] = part
                    self._pending.append((part, variable, depth))

    def _drain(self, copied: bool) -> None:
        self._copied = copied
        while self._pending:
            pending, self._pending = self._pending, []
            for obj, variable, depth in pending:
                self._visit(obj, variable, depth)

    def _visit(self, obj: Any, variable: Variable, depth: int) -> None:
        kind = type(obj)
        if kind is FunctionType:
            self._function(obj, variable)
        elif kind is tuple or kind is frozenset or kind is LooseFrozenset:
            self._reach(obj if kind is tuple else [*raw(obj)], variable, obj, depth)
        elif is_nan(obj):
            if obj is not math.nan and not self._in_state(obj) and not self._copied:
                self._codec.constant(obj, f"outside:{variable.title}")
        elif kind is Identity:
            self.identities.append(obj)
        elif issubclass(kind, type):
            self._class(obj)
        elif issubclass(kind, ModuleType):
            self._names.module(obj)
        elif issubclass(kind, Host):
            self.shared.append(obj)
        elif kind is Declaration:
            self._reach([part for part in (obj.after, *obj.domains.values()) if callable(part)], variable)
            given = [part for part in obj.domains.values() if type(part) in (tuple, list, set, frozenset)]
            self._reach([value for part in given for value in part if is_nan(value)], variable)
        elif kind is BuiltinFunctionType:
            if not isinstance(obj.__self__, ModuleType):
                self._reach([obj.__self__], variable, obj, depth)
            else:
                self._names.library_function(obj)
        elif kind is CellType:
            self._cell(obj, variable)
        elif kind is MappingProxyType or kind.__name__ in ("dict_keys", "dict_values", "dict_items"):
            self._reach(gc.get_referents(obj), variable, obj, depth)
        elif issubclass(kind, weakref.ref):
            self._reach([weakref.ref.__call__(obj)], variable, obj, depth)
        elif wrapper := next((base for base in kind.__mro__ if base in WRAPPERS), None):
            self._wrapper(obj, wrapper, variable, depth)
        elif callables.is_cache(obj):
            self._cache(obj, variable)
        elif is_shared_generator(obj):
            self._register(obj, variable)
        elif issubclass(kind, enum.Enum):
            self._reach([kind, obj._value_], variable, obj)
            self._attributes(obj, variable, depth)
        elif snapshot := capturing.of_logger(obj, variable):
            self._snapshot(snapshot, depth)
        elif handler := capturing.handler_of_caplog(obj):
            self._reach([handler], variable, obj, depth)
        elif not (is_constant(obj) or self.ownership.is_inert(obj)):
            self._instance(obj, variable, depth)

    def _register(self, obj: object, variable: Variable) -> bool:
        """Make a mutable object a constant for any state that holds it. False if it is state already."""
        if self._in_state(obj):
            self.shared.append(obj)
            return False
        if not self._copied:
            self._codec.outside.setdefault(id(obj), f"outside:{variable.title}")
        return True

    # Functions and classes.

    def _function(self, function: Any, variable: Variable) -> None:
        code, title = function.__code__, callables.title_of(function)
        if is_closure(function) and not self._copied:
            self._codec.outside.setdefault(id(function), f"outside:{title}")
        if hasattr(function, "cache_clear"):
            self._note_cache(function)
        if not self.ownership.owns(code, function.__globals__):
            self._reach(callables.decorated_by(function, self.ownership), variable)
            self._names.library_function(function)
            return
        self.functions.add((code.co_filename, code.co_firstlineno, code.co_name))
        for value, name in callables.variables_of(function, variable):
            self._reach([value], name)
        if not is_generated(code):
            self._offer(function)
            self._names.own_function(function)
            self._namespace(function, "the function attribute", title)

    def _class(self, cls: type) -> None:
        self._names.note_library(cls.__module__)
        if self.ownership.owns_class(cls):
            variable = Variable("the class", cls.__name__, cls.__name__)
            self._reach([*cls.__mro__[1:-1], type(cls)], variable)
            for name, held in callables.declared_by_fields(cls):
                default = Variable("the default of", f"{cls.__name__}.{name}", name)
                self._reach(held, default)
                self._reach(held, default, cls)  # Code can get it without naming the field.
            self._namespace(cls, "the class attribute", cls.__name__)
        elif cls is Protocol or cls is Agent:
            self.watched.add(capturing.of_members(cls, "the class attribute", cls.__name__))

    def _namespace(self, holder: Any, kind: str, title: str) -> None:
        self.watched.add(snapshot := capturing.of_members(holder, kind, title))
        for name, value in snapshot.before.items():
            if type(value) is Declaration or not is_machinery(name, value):
                self._reach([value], Variable(kind, f"{title}.{name}", name))

    def _cell(self, cell: CellType, variable: Variable) -> None:
        if variable.name != "__class__" and self._register(cell, variable):
            self._snapshot(Snapshot(cell, variable, partial(cell_contents, cell)), 0)

    def _wrapper(self, obj: Any, wrapper: type, variable: Variable, depth: int) -> None:
        if wrapper is cached_property:
            self._note_cache(obj)
        self._reach([type(obj), *[getattr(obj, name) for name in WRAPPERS[wrapper]]], variable, obj, depth)

    def _note_cache(self, cache: Any) -> None:
        if code := code_of(cache.func if isinstance(cache, cached_property) else cache):
            self.caches[code.co_filename, code.co_firstlineno, code.co_name] = cache

    def _cache(self, cache: Any, variable: Variable) -> None:
        self._codec.constant(cache)
        code = code_of(cache)
        if code and self.ownership.owns(code, {}):
            self._note_cache(cache)
            if callables.takes_arguments(code):
                self.keyed_caches.append(cache)
            self._reach([cache.__wrapped__], variable)
            self._reach(callables.held_by_cache(cache), cached_result(cache.__name__), cache)
        elif code is None:  # no call will be seen when it misses
            keys = Variable("the cache", variable.title, variable.name)
            self.watched.add(Snapshot(cache, keys, partial(callables.hosts_in_keys, cache)))

    # Data.

    def _snapshot(self, snapshot: Snapshot, depth: int) -> None:
        self.watched.add(snapshot)
        self._reach(snapshot.before, snapshot.variable, snapshot.holder, depth)

    def _instance(self, obj: Any, variable: Variable, depth: int) -> None:
        kind = type(obj)
        container = next((base for base in _CONTAINERS if issubclass(kind, base)), None)
        if kind is container or kind is defaultdict or kind is LooseSet:
            if self._register(obj, variable):
                self._container(obj, container, variable, depth)
            return
        own = self.ownership.owns_class(kind)
        depth = 0 if own else depth + 1
        info = None if kind in LOCKS or kind is ContextVar else self._codec.info(kind)
        frozen = bool(info and info.frozen)
        if not (own or container or (info and info.base and depth <= _LIBRARY_DEPTH)):
            # The walk does not see into this object, but no identity may hide there.
            self._reach([part for part in parts(obj).values() if type(part) is Identity], variable, obj)
        if depth > _LIBRARY_DEPTH or (frozen and not own and not (info and info.base)):
            return
        probe = None if container or (info and info.base) else probe_for(obj)
        watchable = (probe or container or isinstance(obj, _local) or (info and info.base)) and not (
            isinstance(obj, io.IOBase) and not isinstance(obj, io.StringIO | io.BytesIO)
        )
        if watchable and not frozen and not self._register(obj, variable):
            return
        if frozen and own and not self._copied and not is_worked_out_again(self._codec, obj):
            self._codec.constant(obj, f"outside:{variable.title}")
        self._reach([kind], variable)
        if probe:
            self._snapshot(Snapshot(obj, variable, probe), depth)
        elif container:
            self._container(obj, container, variable, depth)
        elif issubclass(kind, tuple | frozenset):
            self._reach(
                list((tuple if issubclass(kind, tuple) else frozenset).__iter__(obj)), variable, obj, depth
            )
        self._attributes(obj, variable, depth)

    def _container(self, obj: Any, base: Any, variable: Variable, depth: int) -> None:
        if isinstance(obj, defaultdict):
            self._reach([obj.default_factory], variable, obj, depth)
        self._snapshot(capturing.of_container(obj, base, variable), depth)

    def _attributes(self, obj: Any, variable: Variable, depth: int) -> None:
        own = self.ownership.owns_class(type(obj))
        if snapshot := capturing.of_attributes(obj, variable, own):
            self.watched.add(snapshot)
            held = [value for name, value in snapshot.before.items() if own or "cache" not in str(name)]
            self._reach(held, variable, obj, depth)
            if own or type(obj) is SimpleNamespace:
                self._find_sets([value for name, value in snapshot.before.items() if name != ASSIGNED])

    def _find_sets(self, parts: list[Any]) -> None:
        """Those in these values and their containers. Any other object has a visit of its own."""

        def members(part: Any) -> list[Any]:
            is_container = issubclass(type(part), (*_CONTAINERS, tuple, frozenset))
            return [inner for _, _, inner in references(part)] if is_container else []

        for part in list(reachable(parts, members)):  # all are found before any changes its class
            if type(part) in (set, frozenset) and len(part) > 1:
                self._loosen(part)
