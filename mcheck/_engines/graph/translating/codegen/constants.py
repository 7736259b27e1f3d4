"""Python's objects as the machine's permanent values, and the machine's values as Python's objects."""

from __future__ import annotations

from collections import Counter, defaultdict, deque
from collections.abc import Sequence
from enum import Enum
from types import BuiltinFunctionType, FunctionType, MethodDescriptorType, MethodType, ModuleType
from typing import Any

from mcheck import _native
from mcheck._engines.graph.tracking.tracked import ProxySet
from mcheck._engines.graph.translating.codegen import classes
from mcheck._engines.graph.translating.prelude import names
from mcheck._engines.graph.translating.prelude.names import (
    FROZEN,
    Native,
    Reference,
    Translated,
    Type,
    Untranslatable,
)
from mcheck._runtime.hosts import fields, own_dict, slot_names
from mcheck._spec.network import Parcel
from mcheck._spec.symmetric import Identity, Symmetric
from mcheck._spec.tool import Tool
from mcheck._values.external.callables import is_cache

_SCALARS = (str, bytes, int, float)
_SINGLETONS = (Identity, object, FunctionType, BuiltinFunctionType, MethodDescriptorType, ModuleType)
_BUILT_IN = {
    "TUPLE": tuple, "FROZENSET": frozenset, "RANGE": range, "SYMMETRIC": Symmetric, "LIST": list, "SET": set,
    "DICT": dict, "SLICE": slice, "CLASS": type, "DICT_VIEW": type({}.keys()), "INT": int, "BOOL": bool,
    "NONE": type(None),
}  # fmt: skip
_CONTAINERS: dict[type, int] = {
    tuple: Type.TUPLE, frozenset: Type.FROZENSET, list: Type.LIST, deque: Type.LIST, set: Type.SET,
    dict: Type.DICT, Counter: Type.DICT, defaultdict: Type.DICT,
}  # fmt: skip
_SUBCLASSED = (deque, Counter, defaultdict)
_MOST_NESTING = 40


class _Template:
    """One value of the state that is being converted. Its mutable parts belong to it alone."""

    def __init__(self, ordered: bool) -> None:
        self.ordered = ordered
        self.seen: set[int] = set()


class Constants:
    """Makes the machine's copy of each constant once, and turns the machine's values back into objects."""

    def __init__(self, core: _native.Core, proxy_set: ProxySet) -> None:
        self.core = core
        self._codec, self._renames = proxy_set.layout.codec, bool(proxy_set.layout.identities)
        self._hosts = {id(b.proxy): b for bindings in proxy_set.bindings for b in bindings.values()}
        self._by_id: dict[int, tuple[Any, Reference]] = {}  # with the object, to keep its id its own
        self._by_value: dict[Any, Reference] = {}
        self._first_equal: dict[Any, Reference] = {}
        self._frozen = {names.NONE, names.TRUE, names.FALSE, names.ABSENT}
        self._refusals: dict[str, Reference] = {}
        self._refusing: set[Reference] = set()
        self._traits: dict[type, int] = {}
        self._depth = 0
        self.mutable: set[int] = set()  # the ids of the mutable objects that are constants
        for name, cls in _BUILT_IN.items():
            core.set_class(getattr(Type, name), self.constant(cls))

    def make(
        self,
        type_: int,
        items: Sequence[Reference] = (),
        *,
        flags: int = 0,
        mode: int = 0,
        cls: type | None = None,
        extra: Reference = names.UNBOUND,
        handle: object = None,
        length: int = 0,
    ) -> Reference:
        of_class = names.UNBOUND if cls is None else self.constant(cls)
        reference = self.core.constant(type_, flags, mode, of_class, extra, handle, items, length)
        if flags & FROZEN:
            self._frozen.add(reference)
        return reference

    def tuple_of(self, *items: Reference) -> Reference:
        return self.make(Type.TUPLE, items, flags=FROZEN if self._are_frozen(items) else 0)

    def refusal(self, reason: str) -> Reference:
        if reason not in self._refusals:
            self._refusals[reason] = self.make(Type.REFUSAL, handle=reason)
            self._refusing.add(self._refusals[reason])
        return self._refusals[reason]

    def is_refusal(self, reference: Reference) -> bool:
        return reference in self._refusing

    def traits(self, cls: type) -> int:
        if cls not in self._traits:
            self._traits[cls] = classes.traits_of(cls, self._codec)
        return self._traits[cls]

    def constant(self, obj: Any) -> Reference:
        """An object from outside the state, which no step may change."""
        if obj is NotImplemented:
            return self.refusal("uses NotImplemented")
        return self._convert(obj, None)

    def template(self, obj: Any, ordered: bool) -> Reference:
        """A value that a run copies before it changes it. `ordered` says that its dicts' order counts."""
        return self._convert(obj, _Template(ordered))

    def is_frozen(self, reference: Reference) -> bool:
        return bool(reference & 1) or reference in self._frozen

    def _are_frozen(self, references: Sequence[Reference]) -> bool:
        return all(map(self.is_frozen, references))

    def _convert(self, obj: Any, template: _Template | None) -> Reference:
        kind, key = type(obj), id(obj)
        if kind is int and -names.INT_LIMIT < obj < names.INT_LIMIT:
            return names.integer(obj)
        if kind is bool or obj is None:
            return names.NONE if obj is None else names.TRUE if obj else names.FALSE
        if kind is Symmetric or kind is Parcel or (kind in _SCALARS and obj == obj):
            spelling = (kind, repr(obj) if kind is float else obj)
            if spelling not in self._by_value:
                self._by_value[spelling] = self._symmetric(obj) if kind is Symmetric else self._atom(obj, 0)
            return self._by_value[spelling]
        if key in self._by_id:
            return self._by_id[key][1]
        if key in self._codec.known or key in self._codec.outside or key in self._hosts:
            template = None  # it is immutable, or a state only refers to it
        self._depth += 1
        try:
            reference = self._object(obj, template)
        except Untranslatable as why:
            if template:
                raise
            reference = self.make(Type.OPAQUE, handle=obj, extra=self.refusal(str(why)))
        finally:
            self._depth -= 1
        if template is None:
            reference = self._by_id.setdefault(key, (obj, reference))[1]
        return reference

    def _atom(self, obj: Any, flags: int) -> Reference:
        """It is told which earlier atom, or which integer, it equals."""
        is_integer = isinstance(obj, int | float) and abs(obj) < names.INT_LIMIT and obj == int(obj)
        same = names.integer(int(obj)) if is_integer else self._first_equal.get(obj, names.UNBOUND)
        flags |= FROZEN | (0 if obj else names.FALSY)
        reference = self.make(Type.ATOM, flags=flags, cls=type(obj), extra=same, handle=obj)
        self._first_equal.setdefault(obj, reference)
        return reference

    def _symmetric(self, obj: Symmetric) -> Reference:
        flags = FROZEN | (names.UNORDERED if self._renames else 0)
        return self.make(Type.SYMMETRIC, [*map(self.constant, obj._members)], flags=flags, handle=obj)

    def _object(self, obj: Any, template: _Template | None) -> Reference:
        kind = type(obj)
        if self._depth > _MOST_NESTING:
            raise Untranslatable("uses a value that is nested very deep")
        if kind in classes.METACLASSES:
            traits = self.traits(obj)
            items = [*map(self.constant, classes.field_names(obj))] if traits else []
            return self.make(Type.CLASS, items, flags=FROZEN, mode=traits, handle=obj)
        if binding := self._hosts.get(id(obj)):
            if issubclass(kind, Tool):
                raise Untranslatable("uses a tool")
            if not classes.is_plain_host(obj.__class__):
                raise Untranslatable(f"uses a {kind.__name__}, which has special methods for its attributes")
            return self.make(Type.HOST, flags=FROZEN, mode=binding.side, cls=obj.__class__, handle=obj)
        if kind is Identity or (isinstance(obj, Enum) and classes.is_plain_enum(kind)):
            return self._atom(obj, names.SINGLETON)
        if kind is range and max(map(abs, (obj.start, obj.stop, obj.step))) < 1 << 30:
            parts = [*map(names.integer, (obj.start, obj.stop, obj.step))]
            return self.make(Type.RANGE, parts, flags=FROZEN, length=len(obj))
        if template is None and (kind in _SINGLETONS or is_cache(obj)):
            return self._atom(obj, names.SINGLETON)
        if template is None and kind is MethodType:
            return self.make(Type.METHOD, [self.constant(obj.__func__), self.constant(obj.__self__)])
        if kind is Translated:
            return int(obj.reference)
        if kind is Native:
            other = self.constant(obj.with_keywords) if obj.with_keywords else names.UNBOUND
            return self.make(Type.NATIVE, mode=obj.number, extra=other)
        return self._container(obj, template)

    def _container(self, obj: Any, template: _Template | None) -> Reference:
        kind, cls = type(obj), None
        if kind in _CONTAINERS and not (kind is Counter and vars(obj)):
            type_, cls = _CONTAINERS[kind], kind if kind in _SUBCLASSED else None
            parts = [part for entry in obj.items() for part in entry] if type_ == Type.DICT else list(obj)
        elif classes.is_named_tuple(kind) and not own_dict(obj):
            type_, cls, parts = Type.TUPLE, kind, list(obj)
        elif (
            type(kind) in classes.METACLASSES
            and self.traits(kind) & names.ORDINARY
            and self._has_plain_fields(obj)
        ):
            type_, cls, parts = Type.INSTANCE, kind, [part for field in fields(obj).items() for part in field]
        else:
            raise Untranslatable(f"uses a {kind.__name__}")
        immutable = type_ in (Type.TUPLE, Type.FROZENSET) or (cls and self.traits(cls) & names.IMMUTABLE)
        if not immutable:
            self._claim(obj, template)
        items = [self._convert(part, template) for part in parts]
        keys = items[::2] if type_ == Type.DICT else items if type_ in (Type.SET, Type.FROZENSET) else []
        if not self._are_frozen(keys):
            raise Untranslatable("uses a key that is no plain value")
        flags = FROZEN if immutable and self._are_frozen(items) else 0
        if type_ == Type.DICT and template and not template.ordered:
            flags |= names.UNORDERED
        setting = obj.maxlen if kind is deque else obj.default_factory if kind is defaultdict else None
        extra = names.UNBOUND if setting is None else self._convert(setting, template)
        handle = None if immutable or template else obj
        return self.make(type_, items, flags=flags, cls=cls, extra=extra, handle=handle)

    def _has_plain_fields(self, obj: Any) -> bool:
        kind, held = type(obj), fields(obj)
        if self.traits(kind) & names.IMMUTABLE and held.keys() != set(classes.field_names(kind)):
            return False
        slots = slot_names(kind)
        return not any(
            name not in slots and hasattr(classes.member_of(kind, name), "__set__") for name in held
        )

    def _claim(self, obj: object, template: _Template | None) -> None:
        if template is None:
            if id(obj) in self.mutable:  # and yet it has no reference
                raise Untranslatable("uses a value that holds itself")
            self.mutable.add(id(obj))
        elif id(obj) in template.seen:
            raise Untranslatable("uses a value that holds one object twice")
        else:
            template.seen.add(id(obj))


def rebuild(type_: int, cls: Any, items: tuple[Any, ...], extra: Any) -> Any:
    """The Python object for one of the machine's containers. Those of a dict or an instance come in pairs."""
    if type_ == Type.TUPLE:
        return tuple.__new__(cls, items)
    if type_ == Type.INSTANCE:
        obj = object.__new__(cls)
        for name, value in zip(items[::2], items[1::2], strict=True):
            object.__setattr__(obj, name, value)
        return obj
    if type_ == Type.DICT:
        entries = dict(zip(items[::2], items[1::2], strict=True))
        return defaultdict(extra, entries) if cls is defaultdict else Counter(entries) if cls else entries
    if type_ == Type.LIST:
        return deque(items, extra) if cls else list(items)
    if type_ in (Type.RANGE, Type.SLICE):
        return range(*items) if type_ == Type.RANGE else slice(*items)
    return set(items) if type_ == Type.SET else frozenset(items)
