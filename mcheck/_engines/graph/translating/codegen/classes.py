"""Which classes the machine can stand in for, and what their instances are like."""

from __future__ import annotations

import dataclasses
from abc import ABC, ABCMeta
from collections import Counter, namedtuple
from enum import Enum, EnumType
from types import FunctionType, MemberDescriptorType, ModuleType
from typing import Any, Generic

from mcheck._engines.graph.translating.prelude import names
from mcheck._runtime.hosts import Host
from mcheck._runtime.origins import is_generated, is_standard, origin
from mcheck._spec.capture import captures
from mcheck._values.codec import Codec

MISSING: Any = object()
METACLASSES = (type, ABCMeta, EnumType)
TUPLE_FIELD = type(vars(namedtuple("Pair", "first"))["first"])
_HOOKS = (
    *("__new__", "__getattr__", "__getattribute__", "__del__", "__class__", "__get__", "__call__"),
    *("__reduce__", "__reduce_ex__", "__copy__", "__deepcopy__"),
)
_SHOWING = ("__str__", "__repr__", "__format__")


def owner_of(cls: type, name: str) -> Any:
    return next((base for base in cls.__mro__ if name in vars(base)), None)


def member_of(cls: type, name: str) -> Any:
    """What a class or a parent defines under a name, with no descriptor applied."""
    owner = owner_of(cls, name)
    return vars(owner)[name] if owner else MISSING


def is_managed(cls: type, name: str) -> bool:
    """Whether assigning this attribute runs code, as a property's setter does."""
    kind = type(member_of(cls, name))
    return hasattr(kind, "__set__") and kind is not MemberDescriptorType


def is_made_by_dataclass(member: Any) -> bool:
    return type(member) is FunctionType and is_generated(member.__code__)


def overrides(cls: type, *methods: str) -> bool:
    return any(owner_of(cls, name) not in (None, object) for name in methods)


def own_special_methods(cls: type) -> set[str]:
    """The special methods that were written for a class outside the standard library."""
    return {
        name
        for base in cls.__mro__
        for name, member in vars(base).items()
        if name[0] == name[-1] == "_"
        and type(function := getattr(member, "__func__", member)) is FunctionType
        and not (is_generated(function.__code__) or origin(function.__code__.co_filename) == "standard")
    }


def is_named_tuple(cls: type) -> bool:
    return (
        type(cls) is type
        and issubclass(cls, tuple)
        and hasattr(cls, "_fields")
        and own_special_methods(cls) <= {*_SHOWING, "__annotate_func__"}
        and cls not in captures
    )


def is_plain_enum(cls: type) -> bool:
    """Whether its members compare, hash and test as the standard library has them do."""
    harmless = {*_SHOWING, "__init__", "__new__", "__new_member__", "_generate_next_value_", "_missing_"}
    mixed_in = getattr(cls, "_member_type_", None)
    return (
        type(cls) is EnumType
        and mixed_in in (object, int, str)
        and own_special_methods(cls)
        <= harmless | {"__lt__", "__le__", "__gt__", "__ge__", "__annotate_func__"}
    )


def runs_no_user_code(member: Enum) -> bool:
    return own_special_methods(type(member)) <= {
        "__init__",
        "__new__",
        "__new_member__",
        "_generate_next_value_",
    }


def is_plain_host(cls: type) -> bool:
    return not overrides(cls, "__getattr__", "__getattribute__", "__setattr__", "__bool__", "__len__")


def field_names(cls: type) -> tuple[str, ...]:
    return tuple(field.name for field in dataclasses.fields(cls)) if dataclasses.is_dataclass(cls) else ()


def is_generated_for(cls: type, name: str) -> bool:
    """Whether `dataclass` wrote this method, and for all of the class's fields."""
    return is_made_by_dataclass(member_of(cls, name)) and field_names(owner_of(cls, name)) == field_names(cls)


def is_frozen(cls: type) -> bool:
    return is_made_by_dataclass(member_of(cls, "__setattr__"))


def _is_ordinary(cls: type, codec: Codec) -> bool:
    """Whether instances are no more than their attributes."""
    return (
        type(cls) in (type, ABCMeta)
        and cls is not object
        and all(base in (object, ABC, Generic) or not is_standard(base) for base in cls.__mro__)
        and not (cls in captures or getattr(cls, "__abstractmethods__", None))
        and cls.__module__.partition(".")[0] != "mcheck"
        and not overrides(cls, *_HOOKS)
        and (is_frozen(cls) or not overrides(cls, "__setattr__", "__getstate__", "__setstate__"))
        and codec.info(cls).base is object
    )


def traits_of(cls: type, codec: Codec) -> int:
    if cls is Counter:
        return names.COUNTS
    if cls is object or cls is ModuleType:
        return names.UNIQUE
    if issubclass(cls, Host):
        return names.OWN_EQUALITY if overrides(cls, "__eq__", "__ne__", "__hash__") else 0
    if not _is_ordinary(cls, codec):
        return 0
    traits = names.ORDINARY | (names.OWN_TRUTH if overrides(cls, "__bool__", "__len__") else 0)
    every_field_counts = all(
        field.compare and field.hash is not False
        for field in (dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ())
    )
    if is_generated_for(cls, "__eq__") and every_field_counts and not overrides(cls, "__ne__"):
        traits |= names.EQUAL_BY_FIELDS
    elif overrides(cls, "__eq__", "__ne__"):
        traits |= names.OWN_EQUALITY
    if not codec.info(cls).frozen:
        return traits
    is_a_value = traits & names.EQUAL_BY_FIELDS and is_frozen(cls) and is_generated_for(cls, "__hash__")
    return traits | names.IMMUTABLE if is_a_value else 0
