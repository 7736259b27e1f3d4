"""Real objects to terms."""

from __future__ import annotations

import gc
from _thread import RLock, allocate_lock
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable
from functools import update_wrapper
from itertools import repeat
from math import nan
from types import (
    BuiltinFunctionType,
    CellType,
    FunctionType,
    MappingProxyType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any
from weakref import ProxyTypes, ReferenceType, finalize, getweakrefcount, getweakrefs

from mcheck._runtime.errors import AS_A_SCENARIO, ModelError, Refusal
from mcheck._runtime.hosts import CACHED_HASH, Host, fields, own_dict, set_field
from mcheck._runtime.references import same
from mcheck._spec.capture import captures
from mcheck._spec.formulas import Formula
from mcheck._spec.network import Parcel
from mcheck._spec.protocol import Protocol
from mcheck._spec.symmetric import Identity, Symmetric
from mcheck._values.assigned import ASSIGNED, Forgotten
from mcheck._values.codec import ClassInfo, Codec, Uncapturable, is_closure, is_constant, is_nan
from mcheck._values.loose import LooseFrozenset, LooseSet
from mcheck._values.recent import LARGE, is_large
from mcheck._values.recipes import recipe_for
from mcheck._values.terms import ABSENT, ORDER, Carried, Term, normalise

MAX_NESTING = 100
MAX_SIZE = 1_000_000  # members of the containers in one value
_TOO_DEEP = f"a value nested more than {MAX_NESTING} deep. Flatten it, or bound its growth"
_TOO_LARGE = f"a value with more than {MAX_SIZE:,} members. Keep constant data in a global"
_NAMESPACE = "the __dict__ of an object that is itself in the state. Keep a copy, as dict(vars(...)) makes"
_KEYWORDS = "a function's __kwdefaults__ in a second place. Keep a copy, as dict(...) makes"
TRUE: Term = ("bool", 1)
FALSE: Term = ("bool", 0)
LOCKS: dict[type, Callable[[], Any]] = {type(allocate_lock()): allocate_lock, RLock: RLock}
_OWN_TERMS = frozenset({str, int, bytes, type(None)})
_MUTABLE = (list, set, dict, LooseSet, deque, OrderedDict, defaultdict)
IMPURE_HASH = (
    "__hash__ or __eq__ may change the state. Each copy of the state would call it again. Have it only read "
    "the key's own fields, or use a name as the key"
)
ASYNCIO_OBJECT = (
    "a task, a future, or an asyncio Lock, Event or Queue that has a waiter, and a state cannot hold those. "
    "Make it inside the process, whose tasks can share it, and copy what properties need to plain "
    "attributes. Between processes, use wait_until() or a tool"
)


class Attributes(dict[tuple[Term, str], Any]):
    """The values of several attributes that share objects, by (host key's term, name)."""


class Freezer:
    """Freezes the values of one state, and notices mutable objects that two of them share."""

    __slots__ = (
        "_changing",
        "_depth",
        "_made",
        "_namespaces",
        "_nodes",
        "_numbers",
        "_ordered",
        "_owner",
        "_repeated",
        "_size",
        "_tests_keys",
        "alive",
        "caches",
        "clashes",
        "codec",
        "exact",
        "kept",
        "refers",
        "reordered",
        "reordered_classes",
        "seen",
    )  # fmt: skip

    def __init__(self, codec: Codec, exact: bool = False) -> None:
        """An `exact` term also has what a state leaves out until it is seen to matter.

        That is the order of dicts and of attributes, and which of a model's fields were assigned.
        """
        self.codec, self.exact = codec, exact
        self.seen: dict[int, object] = {}  # each mutable object, by id, to the owner of its value
        self.clashes: list[tuple[Any, Any]] = []  # owners that share an object
        self.refers = False  # whether a host was met
        self.kept: dict[int, Any] | None = None  # when copying: the objects to refer to, by id
        self.alive: list[object] = []
        self.reordered: list[Any] = []  # owners of dicts whose keys were first seen in another order
        self.reordered_classes: set[str] = set()  # the same for the attributes of instances
        self.caches = True  # whether cached properties are part of the term
        self._changing = 0  # how often a mutable object or a host has been met
        self._namespaces: dict[int, tuple[object, object, str]] = {}  # by id: with its owner and a refusal
        self._repeated: set[int] = set()
        self._numbers: dict[int, int] | None = None
        self._nodes: dict[int, Term] = {}
        self._made: dict[int, list[Any]] = {}  # by `save=` and by pickle's recipes, for each object's id
        self._owner: object = None
        self._ordered = False
        self._tests_keys = True
        self._depth = self._size = 0

    def freeze(self, obj: object, owner: object = None, ordered: bool = False) -> Term:
        """The term for one value. With `ordered`, the order of its dicts is part of it."""
        self._owner, self._ordered, self._size, self._depth = owner, ordered or self.exact, 0, 0
        before, self._made = len(self.seen), {}
        term = self.term(obj)
        if not self._repeated:
            return term
        # Again, with the objects that are reached twice set apart.
        while len(self.seen) > before:
            self.seen.popitem()
        self._numbers, self._nodes = {}, {}
        root = self.term(obj)
        nodes = [self._nodes[number] for number in range(len(self._nodes))]
        self._repeated, self._numbers = set(), None
        return normalise(("graph", root, *nodes)) if nodes else root

    def claim(self, obj: object, owner: object) -> None:
        """Note a container whose members are frozen one by one."""
        self._check_unowned(id(obj))
        if (earlier := self.seen.setdefault(id(obj), owner)) is not owner:
            self.clashes.append((earlier, owner))

    def _check_unowned(self, key: int) -> None:
        if self.kept is None and (key in self._namespaces or key in self.codec.namespaces):
            raise Uncapturable(self._namespaces[key][2] if key in self._namespaces else _NAMESPACE)

    def _note_namespace(self, obj: object) -> None:
        if type(obj).__dictoffset__:
            self._note_owned(own_dict(obj), obj, _NAMESPACE)

    def _note_owned(self, held: object, owner: object, refusal: str) -> None:
        """For a dict whose entries are frozen as part of its owner, so that the dict itself is not kept."""
        if self.kept is None:
            first = self._namespaces.setdefault(id(held), (held, owner, refusal))[1]
            if id(held) in self.seen or first is not owner:
                raise Uncapturable(refusal)

    def term(self, obj: Any) -> Term:
        kind = type(obj)
        if kind is str or kind is int or obj is None or kind is bytes:
            return obj
        if kind is bool:
            return TRUE if obj else FALSE
        if known := self.codec.known.get(id(obj)):
            return known
        self._depth += 1
        if self._depth > MAX_NESTING:
            raise Uncapturable(_TOO_DEEP)
        if kind is tuple:
            term = ("tuple", *self._all(obj))
        elif kind in _MUTABLE and not (kind is OrderedDict and vars(obj)):
            term = self._mutable(obj, self._large if len(obj) > LARGE else self._contents)
        else:
            term = self._other(obj, kind)
        self._depth -= 1
        return term

    def _all(self, items: Any) -> list[Term]:
        self._size += len(items)
        if self._size > MAX_SIZE:
            raise Uncapturable(_TOO_LARGE)
        return self._terms(items)

    def _keys(self, keys: Any, container: Any) -> list[Term]:
        """A thawed set or dict would find a member again that the real one has lost."""
        changing, terms = self._changing, self._all(keys)
        if self._changing == changing or not self._tests_keys:
            return terms
        if {id(type(key).__hash__) for key in keys} != {id(object.__hash__)}:
            self._check_hashing(list(keys))
        if type(container) in (set, frozenset, dict):
            as_filed = set(container)  # with the hashes that they had when they were put in
            for key in keys:
                if key not in as_filed:
                    raise Uncapturable(
                        f"a {type(container).__name__} with a {type(key).__name__} whose hash has changed "
                        "since it was put in, so Python no longer finds it there. Take it out before "
                        "changing it, or hash only what never changes"
                    )
        return terms

    def _check_hashing(self, keys: list[Any]) -> None:
        """Every copy of a set or a dict hashes and compares its keys again, so that must change nothing."""

        def contents() -> Term:
            freezer = Freezer(self.codec, self.exact)
            freezer._tests_keys, freezer.kept = False, self.kept and dict(self.kept)
            term = freezer.freeze(keys)
            self.codec.keys_reach_hosts |= freezer.refers
            return term

        try:
            before = contents()
        except Uncapturable:  # They hold what only a running process has, which is never copied.
            return
        dict.fromkeys(keys)
        if contents() != before:
            names = " or ".join(sorted({type(key).__name__ for key in keys}))
            raise Uncapturable(f"a {names} in a set or as a key, whose {IMPURE_HASH}")

    def _terms(self, items: Any) -> list[Term]:
        if len(items) > LARGE and _OWN_TERMS.issuperset(map(type, items)):
            return list(items)
        return [self.term(item) for item in items]

    def _large(self, obj: Any) -> Term:
        if not is_large(obj):
            return self._contents(obj)
        return self.codec.recent.made_of(obj, lambda: self._contents(obj), self._ordered)

    def _mutable(self, obj: object, build: Callable[[Any], Term]) -> Term:
        key = id(obj)
        self._changing += 1
        if key in self.codec.outside:
            return self.codec.constant(obj, self.codec.outside[key])
        if self.kept and key in self.kept:
            return ("kept", key)
        if key in self.seen:
            if self.seen[key] is not self._owner:
                self.clashes.append((self.seen[key], self._owner))
                return ABSENT
            if self._numbers is None:
                self._repeated.add(key)
                return ABSENT
            return ("ref", self._numbers[key])
        self._check_unowned(key)
        self.seen[key] = self._owner
        self.alive.append(obj)
        if self._numbers is None or key not in self._repeated:
            return build(obj)
        number = self._numbers[key] = len(self._numbers)
        self._nodes[number] = build(obj)
        return ("ref", number)

    def _contents(self, obj: Any, kind: Any = None) -> Term:
        """What a built-in container holds, whatever a subclass overrides."""
        kind = kind or type(obj)
        if kind is list or kind is tuple:
            return (kind.__name__, *self._all(obj if type(obj) is kind else list(kind.__iter__(obj))))
        if issubclass(kind, set | frozenset):
            kind = set if issubclass(kind, set) else frozenset
            members = obj if type(obj) is kind else list(kind.__iter__(obj))
            return (kind.__name__, _bag(self._keys(members, obj)))
        if kind is deque:
            return ("deque", obj.maxlen, *self._all(list(deque.__iter__(obj))))
        if kind is defaultdict:
            return ("defaultdict", self.term(obj.default_factory), self._contents(obj, dict))
        if not issubclass(kind, dict):
            return self.term(kind.__getnewargs__(obj)[0])
        keys = self._keys(kind.keys(obj), obj)
        pairs = list(zip(repeat(":"), keys, self._terms(kind.values(obj))))
        if self._ordered or kind is OrderedDict:
            return ("OrderedDict" if kind is OrderedDict else "ordered", *pairs)
        if len(keys) > 1 and self.codec.orders.setdefault(frozenset(keys), keys) != keys:
            self.reordered.append(self._owner)
        return ("dict", _bag(pairs))

    def _other(self, obj: Any, kind: type) -> Term:
        codec = self.codec
        if kind is float:
            return (
                ("float", repr(obj)) if obj == obj or obj is nan else self._mutable(obj, lambda _: ("nan",))
            )
        if kind is frozenset or kind is LooseFrozenset:
            return self._contents(obj)
        if kind is Identity:
            self._note_identities(obj._name, obj._size)
            codec.known[id(obj)] = ("id", obj._name, obj._size, obj._index)
            return codec.known[id(obj)]
        if kind is Parcel:
            return ("parcel", *obj.contents)
        if kind is Attributes:
            return ("attributes", frozenset([(":", *key, self.term(value)) for key, value in obj.items()]))
        if kind is Carried:
            return obj
        if issubclass(kind, Host):
            self.refers = True
            self._changing += 1
            if self.kept is not None:
                self.kept[id(obj)] = obj
                return ("kept", id(obj))
            if id(obj) in codec.hosts:
                return codec.hosts[id(obj)]
            if not issubclass(kind, Protocol):  # a copy of the protocol, or another one, is plain data
                raise Uncapturable(f"a {kind.__name__} that __init__ did not make. Keep plain data instead")
        if is_captured(kind):
            return self._mutable(obj, self._saved)
        if kind not in codec.ordinary:
            if term := self._special(obj, kind):
                return term
            codec.ordinary.add(kind)
        info = codec.info(kind)
        build = self._instance if info.base else self._reduced
        is_a_value = info.frozen and not is_nan(obj) and not keeps_identity(codec, info, obj)
        return build(obj) if is_a_value else self._mutable(obj, build)

    def _special(self, obj: Any, kind: type) -> Term:
        if kind is super or kind in ProxyTypes:  # pickle would copy the object behind it
            raise Uncapturable(f"a {kind.__name__} for another object. Keep that object itself")
        if hasattr(kind, "_asyncio_future_blocking") or hasattr(kind, "call_soon"):
            raise Uncapturable(ASYNCIO_OBJECT)
        if kind is Formula:
            raise Uncapturable("a formula, which would not be checked there. Put it in the class's body")
        if kind is Symmetric:
            self._note_identities(obj._name, len(obj))
            return ("ids", obj._name, len(obj))
        if is_constant(obj):
            return self.codec.constant(obj)
        if kind is FunctionType:
            return self._function(obj)
        if kind is MethodType:
            return ("method", self.term(obj.__func__), self.term(obj.__self__))
        if kind is CellType:
            return self._mutable(obj, self._cell)
        if kind is MappingProxyType:
            return ("proxy", self.term(gc.get_referents(obj)[0]))
        if kind in LOCKS:
            return self._mutable(obj, self._lock)
        if kind is BuiltinFunctionType and isinstance(obj.__self__, ModuleType | None):
            return self.codec.constant(obj)
        if callable(obj) and hasattr(obj, "__wrapped__") and hasattr(obj, "cache_info"):
            return self.codec.constant(obj) if "<locals>" not in obj.__qualname__ else self._refuse_cache(obj)
        return None

    def _refuse_cache(self, obj: Any) -> Term:
        raise Uncapturable(f"the cached function {obj.__qualname__}. Remove its cache")

    def _note_identities(self, name: str, size: int) -> None:
        if self.codec.identity_sets.setdefault(name, size) != size:
            raise Uncapturable(
                f"two Symmetric sets named {name!r}, of different sizes. Give each its own name"
            )

    def _function(self, function: Any) -> Term:
        """A function that the protocol made is an object like any other. The rest are constants."""
        if not is_closure(function) or id(function) in self.codec.outside:
            return self.codec.constant(function)
        return self._mutable(function, self._closure)

    def _closure(self, function: Any) -> Term:
        self._note_namespace(function)
        if function.__kwdefaults__ is not None:
            self._note_owned(function.__kwdefaults__, function, _KEYWORDS)
        code = function.__code__
        parts = (function.__defaults__, tuple((function.__kwdefaults__ or {}).items()), function.__closure__)
        scope = self.codec.constant(function.__globals__, f"globals:{function.__module__}")
        attributes = self.term((*vars(function).items(), *_description(function)))
        return ("function", self.codec.constant(code), scope, *self._all(parts), attributes)

    def _cell(self, cell: CellType) -> Term:
        try:
            contents = cell.cell_contents
        except ValueError:
            return ("cell", ABSENT)
        return ("cell", self.term(contents))

    def _lock(self, lock: Any) -> Term:
        if lock._is_owned() if hasattr(lock, "_is_owned") else lock.locked():
            raise Uncapturable(
                "a lock that is still held. Release it before the step ends, or model it as a field"
            )
        return ("lock", int(type(lock) is RLock))

    def _once(self, make: Callable[[Any], Any], obj: Any) -> Any:
        """`make` may give new objects each time, but the second pass has to meet those of the first."""
        earlier = self._made.setdefault(id(obj), [])
        if self._numbers is not None:
            return earlier.pop(0) if earlier else make(obj)
        self.alive.append(obj)
        earlier.append(make(obj))
        return earlier[-1]

    def _saved(self, obj: Any) -> Term:
        saved = self._once(_save, obj)
        return ("saved", self.codec.constant(getattr(type(obj), "_mc_class", type(obj))), self.term(saved))

    def _instance(self, obj: Any) -> Term:
        info: ClassInfo = self.codec.classes[type(obj)]
        if (
            info.declares
            and self.kept is None
            and not (isinstance(obj, Protocol) and self.codec.is_searched(type(obj)))
        ):
            raise Uncapturable(
                f"a {type(obj).__name__}, whose {info.declares[0]} is marked as a step or a property. Only "
                "those of the protocol and its agents are checked. Remove the mark, and call it from a "
                "marked method of the protocol"
            )
        own = own_dict(obj)
        if id(own) in self.codec.outside:
            raise Uncapturable(
                f"a {type(obj).__name__} that shares its attributes with something outside the state. Give "
                "it attributes of its own"
            )
        held = fields(obj)
        if not info.is_users and ReferenceType in map(type, held.values()) and hasattr(obj, "__setstate__"):
            return self._reduced(obj)  # its library says how to copy what it refers to weakly
        if own is obj:  # a dict whose keys are its attributes
            held = {"__dict__": None}
        else:
            self._note_namespace(obj)
        if ASSIGNED in held:
            if self.codec.forgetting and (not self.exact or isinstance(held[ASSIGNED], Forgotten)):
                del held[ASSIGNED]
            else:
                held[ASSIGNED] = frozenset(held[ASSIGNED])
        changing = self._changing
        contents = self._contents(obj, info.base) if info.base not in (object, SimpleNamespace) else None
        terms = {name: self.term(held[name]) for name in info.uncached(held)}
        if CACHED_HASH in held and not (info.frozen and self._changing == changing):
            _check_cached_hash(obj)
        if (info.finalised and self._changing > changing) or (
            getweakrefcount(obj) and info.is_users and _has_finalizer(obj)
        ):
            raise Uncapturable(
                f"a {type(obj).__name__} with a finaliser, which would run for each copy of the state. Do "
                "that work in a method that a step calls"
            )
        # What an immutable value has cached can be worked out again. Elsewhere it may be out of date.
        if info.cached and self.caches and not (info.frozen and self._changing == changing):
            terms = {name: terms[name] if name in terms else self.term(held[name]) for name in held}
        names = list(terms)
        first = self.codec.orders.setdefault((info.term, frozenset(terms)), names)
        is_reordered = first != names and info.uncached(first) != info.uncached(names)
        if info.term[1] in self.codec.ordered_classes or (self.exact and (is_reordered or not info.frozen)):
            terms[ORDER] = ("tuple", *info.uncached(names))
        elif is_reordered:
            self.reordered_classes.add(info.term[1])
        return ("object", info.term, contents, frozenset([(":", *pair) for pair in terms.items()]))

    def _reduced(self, obj: Any) -> Term:
        if isinstance(obj, BaseException):
            self._note_namespace(obj)
        recipe = self._once(recipe_for, obj)
        return self.codec.constant(obj) if recipe is None else ("reduced", *self._all(recipe))


def is_captured(cls: type) -> bool:
    """Whether a class is saved and restored by functions in `captures`."""
    if cls.__module__ == "sqlite3" and cls not in captures:
        import mcheck._values.sqlite  # noqa: F401
    return cls in captures


def _description(function: Any) -> list[tuple[str, Any]]:
    """Its name, docstring and so on, where they do not follow from its code or from what it wraps."""
    plain = FunctionType(function.__code__, function.__globals__, None, None, function.__closure__)
    if wrapped := vars(function).get("__wrapped__"):
        update_wrapper(plain, wrapped, updated=())
    # From 3.14 annotations are worked out on demand, unless they have been assigned.
    hints = "__annotate__" if getattr(function, "__annotate__", None) else "__annotations__"
    names = ("__module__", "__name__", "__qualname__", "__doc__", hints)
    pairs = [(name, getattr(function, name), getattr(plain, name)) for name in names]
    return [(name, held) for name, held, usual in pairs if not (same(held, usual) or held == {} == usual)]


def _check_cached_hash(obj: object) -> None:
    """A copy works it out again, and has to come to the same."""
    cached = getattr(obj, CACHED_HASH)
    set_field(obj, CACHED_HASH, None)
    try:
        is_stale = cached is not None and type(obj).__hash__(obj) != cached
    finally:
        set_field(obj, CACHED_HASH, cached)
    if is_stale:
        raise Uncapturable(
            f"a {type(obj).__name__} that has changed since it cached its hash. Remove cache_hash"
        )


def _has_finalizer(obj: object) -> bool:
    return any(
        type(getattr(ref, "__callback__", None)) is finalize
        for ref in getweakrefs(obj)
        if type(ref) is ReferenceType
    )


def _save(obj: Any) -> Any:
    try:
        return captures[type(obj)].save(obj)
    except ModelError as error:
        raise Uncapturable(str(error)) from None
    except Exception as error:
        raise Uncapturable(f"a {type(obj).__name__} whose save= raised {error!r}") from None


def check_size(name: str, term: Term) -> None:
    """Immutable values are frozen once, so one that is built from others can outgrow the limits unseen."""
    level, size = [term], 0
    for _ in range(3 * MAX_NESTING + 4):  # a dict takes three levels of a term
        level = [part for parent in level if isinstance(parent, tuple | frozenset) for part in parent]
        size += len(level)
        if not level:
            return
        if size > 4 * MAX_SIZE:
            raise Uncapturable(name, _TOO_LARGE)
    raise Uncapturable(name, _TOO_DEEP)


def _bag(terms: Iterable[Term]) -> frozenset[Term]:
    """A set of terms in which equal ones stay apart, as two objects with equal contents do in a set."""
    listed = list(terms)
    bag = frozenset(listed)
    if len(bag) == len(listed):
        return bag
    return frozenset(("copy", listed[:at].count(term), term) for at, term in enumerate(listed))


def immutable_term(codec: Codec, obj: object, hosts: bool = False) -> tuple[Term] | None:
    """The term of a value that holds nothing mutable, in a tuple since None is a term; else None."""
    kind = type(obj)
    if kind is str or kind is int:
        return (obj,)
    if known := codec.known.get(id(obj)):
        return None if id(obj) in codec.outside and not callable(obj) else (known,)
    freezer = Freezer(codec)
    try:
        term = freezer.freeze(obj)
    except Uncapturable:
        return None
    outside = id(obj) in codec.outside and not callable(obj)
    return None if freezer.seen or outside or (freezer.refers and not hosts) else (term,)


def keeps_identity(codec: Codec, info: ClassInfo, obj: object) -> bool:
    """Whether a frozen instance is written to: by force, or by a cache of what its mutable fields hold."""
    is_forced = info.term[1] in codec.forced
    if not (info.cached or is_forced) or id(obj) in codec.known:
        return False
    if is_forced:
        return True
    if codec.asking:  # about an object around this one, whose answer is the same either way
        return False
    codec.asking = True
    try:
        held = fields(obj)
        names = [name for name in info.uncached(held) if name != ASSIGNED]
        return immutable_term(codec, tuple(held[name] for name in names), hosts=True) is None
    finally:
        codec.asking = False


def uncapturable(error: Uncapturable) -> Refusal:
    """The refusal for a step that has left such a value in the state."""
    *name, what = error.args
    return Refusal(f"leaves {name[0] if name else 'the state'} holding {what}. {AS_A_SCENARIO}")
