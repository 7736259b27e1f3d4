"""What a name means on each kind of object, as answers to the machine's questions."""

from __future__ import annotations

import operator
from enum import Enum, EnumType
from functools import partial
from types import (
    ClassMethodDescriptorType,
    FunctionType,
    MemberDescriptorType,
    MethodDescriptorType,
    ModuleType,
)
from typing import Any

from mcheck import _native
from mcheck._engines.graph.translating import prelude
from mcheck._engines.graph.translating.codegen import classes
from mcheck._engines.graph.translating.codegen.constants import Constants
from mcheck._engines.graph.translating.oracle import foreign
from mcheck._engines.graph.translating.oracle.functions import Functions
from mcheck._engines.graph.translating.oracle.slots import Slots
from mcheck._engines.graph.translating.prelude import names
from mcheck._engines.graph.translating.prelude.names import Lookup, Reference, Type, Untranslatable, integer
from mcheck._runtime.hosts import MISSING, Host, member_of, own_dict, owner_of, slot_names
from mcheck._spec.agent import Agent

_Answer = tuple[Reference, Reference]
_ABSENT = integer(Lookup.MISSING), names.NONE
_METHODS = (FunctionType, classmethod, staticmethod)
_EQUALITIES = ("eq", "ne", "equals")
_OPERATIONS = {"len": len, "bool": operator.truth, "equals": prelude.equals}
_OWN = (type, ModuleType, range, slice)


def _unusual(owner: type, name: str) -> Untranslatable:
    return Untranslatable(f"uses {owner.__name__}.{name}")


class Members:
    """Says what `obj.name` gives or does, for each kind of object that the machine has."""

    def __init__(self, constants: Constants, functions: Functions, slots: Slots) -> None:
        self._constants, self._functions, self._slots = constants, functions, slots

    def _answer(self, lookup: int, value: Any) -> _Answer:
        return integer(lookup), self._constants.constant(value)

    def member(self, owner: Any, name: Any) -> Reference:
        """How to read an attribute of a host, or of a class's instances."""
        if type(name) is not str:
            raise Untranslatable("raises an exception")
        if issubclass(type(owner), Host):
            return self._constants.tuple_of(*self._of_host(owner, name))
        if not issubclass(type(owner), type):  # an opaque one, which is asked about by itself
            return self._constants.tuple_of(*self._of_foreign(type(owner), name, name in own_dict(owner)))
        is_foreign = self._constants.forms.is_foreign(owner)
        return self._constants.tuple_of(
            *(self._of_foreign if is_foreign else self._of_instances)(owner, name)
        )

    def _of_foreign(self, cls: type, name: str, is_shadowed: bool = False) -> _Answer:
        """Python reads whatever is not plainly a method, or a property of the user's."""
        member = member_of(cls, name)
        is_hidden = name in ("__class__", "__dict__") or (
            issubclass(cls, BaseException) and (name.startswith("__") or type(member) is property)
        )
        if is_hidden or not name.isidentifier():
            raise _unusual(cls, name)
        getter = member.fget if type(member) is property else None
        if type(getter) is FunctionType and self._functions.is_translatable(getter):
            return self._answer(Lookup.GETTER, getter)
        if type(member) is MethodDescriptorType and not is_shadowed:
            return self._answer(Lookup.BIND, member)
        if type(member) in _METHODS and not is_shadowed:
            return self._in_class(cls, name)
        return integer(Lookup.GETTER), self._functions.bound(prelude.foreign, operator.attrgetter(name))

    def _in_class(self, cls: type, name: str) -> _Answer:
        """What an instance gets from its class."""
        member = member_of(cls, name)
        kind = type(member)
        if member is MISSING or kind is MemberDescriptorType:
            return _ABSENT
        if kind is FunctionType:
            return self._answer(Lookup.BIND, member)
        if kind is property and member.fget:
            return self._answer(Lookup.GETTER, member.fget)
        if kind is classmethod:
            return integer(Lookup.SHARED), self._functions.bound(member.__func__, cls)
        if kind is staticmethod or not hasattr(kind, "__get__"):
            return self._answer(Lookup.SHARED, member.__func__ if kind is staticmethod else member)
        return integer(Lookup.SHARED), self._constants.refusal(str(_unusual(cls, name)))

    def _is_stored(self, proxy: Any, name: str) -> bool:
        """Whether a host's attribute is in the state, if it is anywhere."""
        cls = proxy.__class__
        member = member_of(cls, name)
        is_managed = classes.is_managed(cls, name)
        if name.startswith("__") or name in cls._mc_fixed or (is_managed and self._slots.is_shadowed(name)):
            raise _unusual(cls, name)
        return not is_managed and (type(member) not in _METHODS or self._slots.is_shadowed(name))

    def _of_host(self, proxy: Any, name: str) -> tuple[Reference, ...]:
        cls = proxy.__class__
        if name == "__init__":
            return self._in_class(cls, name)
        if name in cls._mc_fixed or (owner_of(cls, name) is Agent and name in ("id", "peers")):
            return self._answer(Lookup.SHARED, getattr(proxy, name))
        if self._is_stored(proxy, name):
            return (
                integer(Lookup.STORED),
                integer(self._slots.attribute(proxy, name)),
                *self._in_class(cls, name),
            )
        return self._in_class(cls, name)

    def _of_instances(self, cls: Any, name: str) -> _Answer:
        member = member_of(cls, name)
        if self._constants.forms.traits(cls) & names.ORDINARY:
            if name in ("__class__", "__dict__") or classes.is_made_by_dataclass(member):
                raise _unusual(cls, name)
            return self._in_class(cls, name)
        if (cls in _OWN and type(member) is not MethodDescriptorType) or cls is type:
            return integer(Lookup.OWN), names.NONE
        if type(cls) is EnumType and type(member) not in (*_METHODS, property, MethodDescriptorType):
            return integer(Lookup.OWN), names.NONE
        if type(member) is MethodDescriptorType and foreign.is_pure(member):
            return self._answer(Lookup.BIND, member)
        if classes.is_named_tuple(cls):
            if type(member) is classes.TUPLE_FIELD:
                return self._answer(Lookup.POSITION, cls._fields.index(name))
            is_standard = getattr(member, "__module__", "collections") == "collections"
            if not (is_standard and name in ("_replace", "_asdict", "index", "count")):
                return self._in_class(cls, name)
            return self._answer(Lookup.BIND, member_of(prelude.NamedTuple, name))
        if type(cls) is EnumType:
            return self._in_class(cls, name)
        stand_in = member_of(prelude.METHODS.get(cls, object), name)
        if stand_in is not MISSING and not name.startswith("__"):
            return self._answer(Lookup.BIND, stand_in)
        if member is MISSING and (cls in prelude.METHODS or cls in foreign.SCALARS) and name != "mapping":
            return _ABSENT
        raise _unusual(cls, name)

    def attribute(self, name: str, obj: Any) -> Reference:
        """An attribute of one immutable object: a module, a class, a range or a member of an Enum."""
        constants, kind = self._constants, type(obj)
        if kind is ModuleType and name in vars(obj):
            return constants.constant(vars(obj)[name])
        if kind in (range, slice) and name in ("start", "stop", "step"):
            return constants.constant(getattr(obj, name))
        if isinstance(obj, Enum):
            is_standard = name in ("name", "value") and owner_of(kind, name) is Enum
            if is_standard or name in vars(obj):
                return constants.constant(getattr(obj, name))
            member = member_of(kind, name)
            if member is not MISSING and not hasattr(type(member), "__get__"):
                return constants.constant(member)
        if not classes.is_plain_class(obj):
            raise _unusual(kind, name)
        return self._of_class(obj, name)

    def _of_class(self, cls: Any, name: str) -> Reference:
        constants, member = self._constants, member_of(cls, name)
        kind = type(member)
        if (cls, name) in prelude.CLASS_METHODS:
            return constants.constant(prelude.CLASS_METHODS[cls, name])
        if name == "__name__" or name in getattr(cls, "_member_map_", ()):
            return constants.constant(getattr(cls, name))
        if kind is MethodDescriptorType and cls in prelude.METHODS:
            of_class = self._functions.bound(prelude.through_class, cls)
            return constants.make(Type.METHOD, [of_class, constants.constant(name)])
        if kind is classmethod:
            return self._functions.bound(member.__func__, cls)
        if kind is staticmethod:
            return constants.constant(member.__func__)
        is_plain = kind in (FunctionType, MethodDescriptorType) or not hasattr(kind, "__get__")
        if kind is ClassMethodDescriptorType:
            return constants.constant(getattr(cls, name))
        if member is MISSING or not is_plain or hasattr(type(member_of(type(cls), name)), "__set__"):
            raise _unusual(cls, name)
        return constants.constant(member)

    def setter(self, owner: Any, name: Any) -> Reference:
        """The number of a host's attribute, None for a field of an instance, or a function to call."""
        is_host = issubclass(type(owner), Host)
        cls = owner.__class__ if is_host else owner
        is_instance = issubclass(type(cls), type) and not is_host
        is_foreign = is_instance and self._constants.forms.is_foreign(cls)
        is_ordinary = is_instance and self._constants.forms.traits(cls) & names.ORDINARY
        if type(name) is not str or not (is_host or is_foreign or is_ordinary):
            raise Untranslatable("assigns an attribute of something other than a plain object")
        if is_foreign and classes.is_plain_model_field(cls, name):
            return self._functions.bound(prelude.assign_model_field, name)
        if is_foreign or (
            is_ordinary and classes.overrides(cls, "__setattr__") and not classes.is_frozen(cls)
        ):
            return self._functions.bound(prelude.foreign, partial(foreign.assign, name))
        member = member_of(cls, name)
        if is_host and self._is_stored(owner, name):
            return integer(self._slots.attribute(owner, name))
        if classes.is_frozen(cls):
            raise Untranslatable("raises an exception")
        if type(member) is property and member.fset:
            return self._constants.constant(member.fset)
        is_plain = name in slot_names(cls) or (cls.__dictoffset__ and not hasattr(type(member), "__set__"))
        if is_host or not is_plain:
            raise _unusual(cls, name)
        return names.NONE

    def operator(self, number: int, operands: tuple[Any, Any]) -> Reference:
        """The function for an operator, given the classes of its operands."""
        in_place, which = divmod(number, len(_native.OPERATORS))
        plain, (cls, other) = _native.OPERATORS[which], operands
        name = f"__i{plain}__" if in_place else f"__{plain}__"
        if self._constants.forms.traits(cls) & names.ORDINARY or (
            type(member_of(cls, name)) is FunctionType
            and (type(cls) is EnumType and name in classes.own_special_methods(cls))
        ):
            if plain == "bool":
                return self._constants.constant(prelude.by_own_truth)
            own = name if classes.overrides(cls, name) else f"__{plain}__"
            member = member_of(cls, own)
            is_written = type(member) is FunctionType and (
                self._functions.is_translatable(member) or classes.is_generated_for(cls, own)
            )
            # A subclass on the right may have the first say.
            if (
                is_written
                and plain not in _EQUALITIES
                and (other in (None, cls) or not issubclass(other, cls))
            ):
                return self._functions.method(cls, own)
        elif cls in prelude.METHODS and not (other and self._constants.forms.is_foreign(other)):
            stand_in = member_of(prelude.METHODS[cls], name)
            if type(stand_in) is FunctionType and cls is not tuple:
                return self._constants.constant(stand_in)
        if plain == "iter":
            return self._constants.constant(prelude.iterate_foreign)
        if plain == "missing":
            raise _unusual(cls, name)
        return self._functions.bound(prelude.foreign, _OPERATIONS.get(plain) or getattr(operator, name))
