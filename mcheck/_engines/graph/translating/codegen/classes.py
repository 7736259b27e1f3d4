"""Which classes the machine can stand in for, and what their instances are like."""

from __future__ import annotations

import dataclasses
import sys
from abc import ABC, ABCMeta
from collections import Counter, defaultdict, deque, namedtuple
from enum import Enum, EnumType
from types import (
    BuiltinFunctionType,
    FunctionType,
    MemberDescriptorType,
    MethodDescriptorType,
    MethodType,
    ModuleType,
)
from typing import Any, Generic

from mcheck import _native
from mcheck._engines.graph.translating.prelude import names
from mcheck._runtime.hosts import MISSING, Host, member_of, owner_of, slot_names, slots_of
from mcheck._runtime.origins import author, is_generated, is_standard, module_origin, origin
from mcheck._spec.capture import captures
from mcheck._values.codec import Codec
from mcheck._values.freeze import is_captured

METACLASSES = (type, ABCMeta, EnumType)
TUPLE_FIELD = type(vars(namedtuple("Pair", "first"))["first"])
_HOOKS = ("__new__", "__getattr__", "__getattribute__", "__del__", "__class__", "__get__", "__call__")
_COPYING = ("__reduce__", "__reduce_ex__", "__copy__", "__deepcopy__", "__getstate__", "__setstate__")
_COMPARING = frozenset({"__eq__", "__ne__", "__hash__", "__bool__", "__len__"})
_IN_PLACE = [f"__i{name}__" for name in _native.OPERATORS]
# The machine has its own form for an instance of one of these, or none at all.
_NATIVE: tuple[type, ...] = (
    *(int, bool, float, str, bytes, type(None), range, slice, tuple, frozenset, list, set, dict, deque),
    *(
        Counter,
        defaultdict,
        type({}.keys()),
        FunctionType,
        MethodType,
        BuiltinFunctionType,
        MethodDescriptorType,
    ),
)
_SHOWING = ("__str__", "__repr__", "__format__")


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
    owner = owner_of(cls, name)
    is_generated = is_made_by_dataclass(member_of(cls, name)) and "__dataclass_fields__" in vars(owner)
    return is_generated and field_names(owner) == field_names(cls)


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
        and (dataclasses.is_dataclass(cls) or all(map(_is_users_or_empty, cls.__mro__)))
        and not overrides(cls, *_HOOKS)
        and slots_of(cls).keys() == {*slot_names(cls)}
        and codec.info(cls).base is object
    )


def _is_users_or_empty(base: type) -> bool:
    return base in (object, ABC, Generic) or module_origin(sys.modules.get(base.__module__)) == "user"


def is_plain_class(obj: Any) -> bool:
    """Whether this is a class, and its metaclass leaves it to compare and to test as classes do."""
    meta = type(obj)
    return meta in METACLASSES or (
        issubclass(meta, type)
        and all(owner_of(meta, name) in (None, object, type) for name in (*_COMPARING, "__getattribute__"))
    )


def is_foreign(cls: type, codec: Codec) -> bool:
    """Whether the machine can hold instances, and has Python do all that is done with them."""
    return (
        is_plain_class(cls)
        and not (cls in _NATIVE or cls in (object, ModuleType) or issubclass(cls, type | Host))
        and not (is_named_tuple(cls) or is_plain_enum(cls) or is_captured(cls))
        and cls.__module__.partition(".")[0] not in ("mcheck", "weakref")
        and owner_of(cls, "__class__") is object
        and type(member_of(cls, "__getattribute__")) is not FunctionType
        and not codec.info(cls).finalised
    )


def compares_by_hash(cls: type) -> bool:
    """Whether equal instances, and those of other classes that equal them, are found by a dict.

    That is so for the standard library's values, and for frozen records whose `==` a library has written.
    It is not so for numpy's scalars.
    """
    written = [member_of(cls, name) for name in _COMPARING if type(member_of(cls, name)) is FunctionType]
    declared = [*getattr(cls, "__dataclass_fields__", {}).values(), *getattr(cls, "__attrs_attrs__", ())]
    return (
        cls.__hash__ is not None
        and all(getattr(field, "compare", getattr(field, "eq", 0)) for field in declared if field.hash)
        and not any(is_users_code(function) for function in written)
        and (is_standard(owner_of(cls, "__eq__")) or type(member_of(cls, "__eq__")) is FunctionType)
    )


def can_be_an_atom(cls: type) -> bool:
    return not (issubclass(cls, tuple | frozenset) or overrides(cls, "__call__", *_IN_PLACE))


def is_users_code(function: FunctionType) -> bool:
    code = function.__code__
    return author(code, function.__globals__) == "user" and not is_generated(code)


def is_plain_model_field(cls: Any, name: str) -> bool:
    """Whether this is a field of a pydantic model, which is assigned with no validation."""
    owner = owner_of(cls, "__setattr__")
    if (owner.__module__, owner.__name__) != ("pydantic.main", "BaseModel"):
        return False
    field, config = cls.model_fields.get(name), cls.model_config
    is_checked = not field or field.frozen or config.get("frozen") or config.get("validate_assignment")
    return not is_checked and member_of(cls, name) is MISSING


def _foreign_traits(cls: type, codec: Codec) -> int:
    if not is_foreign(cls, codec):
        return 0
    return (
        names.UNIQUE
        | (names.OWN_EQUALITY if overrides(cls, "__eq__", "__ne__") else 0)
        | (names.OWN_TRUTH if overrides(cls, "__bool__", "__len__") else 0)
        | (names.CATCHABLE if issubclass(cls, Exception) and not issubclass(cls, StopIteration) else 0)
    )


def traits_of(cls: type, codec: Codec) -> int:
    if cls is Counter:
        return names.COUNTS
    if cls is object or cls is ModuleType:
        return names.UNIQUE
    if issubclass(cls, Host):
        return names.OWN_EQUALITY if overrides(cls, "__eq__", "__ne__", "__hash__") else 0
    if not _is_ordinary(cls, codec):
        return _foreign_traits(cls, codec)
    traits = names.ORDINARY | (names.OWN_TRUTH if overrides(cls, "__bool__", "__len__") else 0)
    if overrides(cls, *(_COPYING[:4] if is_frozen(cls) else (*_COPYING, "__setattr__"))):
        traits |= names.UNIQUE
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
    return traits | names.IMMUTABLE if is_a_value else _foreign_traits(cls, codec)
