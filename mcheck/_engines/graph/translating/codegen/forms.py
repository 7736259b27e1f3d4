"""The form that each kind of Python object has in the machine, and the way back."""

from __future__ import annotations

from collections import Counter, defaultdict, deque
from types import ModuleType
from typing import Any, NamedTuple

from mcheck._engines.graph.translating.codegen import boxes, classes
from mcheck._engines.graph.translating.prelude import names
from mcheck._engines.graph.translating.prelude.names import (
    Type,
)
from mcheck._runtime.hosts import fields, member_of, own_dict, slot_names, slots_of
from mcheck._values.assigned import ASSIGNED
from mcheck._values.codec import Codec
from mcheck._values.loose import LooseFrozenset, LooseSet

_CONTAINERS: dict[type, int] = {
    tuple: Type.TUPLE, frozenset: Type.FROZENSET, list: Type.LIST, deque: Type.LIST, set: Type.SET,
    dict: Type.DICT, Counter: Type.DICT, defaultdict: Type.DICT,
    LooseSet: Type.SET, LooseFrozenset: Type.FROZENSET,
}  # fmt: skip
_SUBCLASSED = (deque, Counter, defaultdict)


class Form(NamedTuple):
    type_: int
    cls: type | None
    parts: list[Any]  # those of a dict or an instance come in pairs


class Lent(NamedTuple):
    """Stands for the object at this position among those that are being lent."""

    at: int


def setting_of(obj: Any) -> Any:
    return obj.maxlen if type(obj) is deque else obj.default_factory if type(obj) is defaultdict else None


class Forms:
    """Takes objects apart, by what it has found out about their classes, and puts them together again."""

    def __init__(self, codec: Codec) -> None:
        self._codec = codec
        self._traits: dict[type, int] = {}

    def traits(self, cls: type) -> int:
        if cls not in self._traits:
            self._traits[cls] = classes.traits_of(cls, self._codec)
        return self._traits[cls]

    def is_foreign(self, cls: type) -> bool:
        """Whether Python does all that is done with its instances, but for reading a record's fields."""
        is_special = cls is object or cls is ModuleType or not classes.is_plain_class(cls)
        return not is_special and self.traits(cls) & (names.UNIQUE | names.ORDINARY) == names.UNIQUE

    def of(self, obj: Any) -> Form | None:
        """None if an object is more than its parts."""
        kind = type(obj)
        if kind in _CONTAINERS and not (kind is Counter and vars(obj)):
            type_ = _CONTAINERS[kind]
            parts = [part for entry in obj.items() for part in entry] if type_ == Type.DICT else list(obj)
            return Form(type_, kind if kind in _SUBCLASSED else None, parts)
        if classes.is_named_tuple(kind) and not own_dict(obj):
            return Form(Type.TUPLE, kind, list(obj))
        if kind is slice:
            return Form(Type.SLICE, None, [obj.start, obj.stop, obj.step])
        if not classes.is_plain_class(kind):
            return None
        is_record = self.is_foreign(kind) and self._codec.info(kind).base is object
        if (is_record or self.traits(kind) & names.ORDINARY) and self._has_plain_fields(obj):
            held = fields(obj)
            if self._codec.forgetting:  # since a value that is written comes to stand for its term
                held.pop(ASSIGNED, None)
            return Form(Type.INSTANCE, kind, [part for field in held.items() for part in field])
        return None

    def is_immutable(self, form: Form) -> bool:
        type_, cls, _ = form
        return type_ in (Type.TUPLE, Type.FROZENSET, Type.SLICE) or bool(
            cls and self.traits(cls) & names.IMMUTABLE
        )

    def _has_plain_fields(self, obj: Any) -> bool:
        kind: type = type(obj)
        held = fields(obj)
        if self.traits(kind) & names.IMMUTABLE and held.keys() != set(classes.field_names(kind)):
            return False
        slots = slot_names(kind)
        return slots_of(kind).keys() == {*slots} and not any(
            name not in slots and hasattr(member_of(kind, name), "__set__") for name in held
        )

    def rebuild(self, type_: int, cls: Any, items: tuple[Any, ...], extra: Any) -> Any:
        """The Python object for one of the machine's. The items of a dict or an instance come in pairs."""
        if type_ == Type.TUPLE:
            return tuple.__new__(cls, items) if cls else items
        if type_ == Type.LENT:
            return Lent(*items)
        if type_ == Type.INSTANCE and items[:1] == (boxes.SEAL,):
            return boxes.unpack(self._codec, items[1], items[3::2])
        if type_ == Type.INSTANCE:
            obj = object.__new__(cls)
            if self._codec.forgetting and ASSIGNED in slot_names(cls):
                object.__setattr__(obj, ASSIGNED, self._codec.forgetting.record_for(cls))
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
