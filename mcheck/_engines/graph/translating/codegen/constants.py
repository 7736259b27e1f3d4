"""Python's objects as the machine's permanent values."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from enum import Enum
from numbers import Rational
from types import BuiltinFunctionType, FunctionType, MethodDescriptorType, MethodType, ModuleType
from typing import Any

from mcheck import _native
from mcheck._engines.graph.tracking.tracked import ProxySet
from mcheck._engines.graph.translating.codegen import boxes, classes
from mcheck._engines.graph.translating.codegen.forms import Forms, setting_of
from mcheck._engines.graph.translating.prelude import names
from mcheck._engines.graph.translating.prelude.names import (
    FROZEN,
    Native,
    Reference,
    Translated,
    Type,
    Untranslatable,
)
from mcheck._runtime.hosts import member_of, own_dict
from mcheck._runtime.origins import is_standard
from mcheck._spec.network import Parcel
from mcheck._spec.symmetric import Identity, Symmetric
from mcheck._spec.tool import Tool
from mcheck._values.codec import Uncapturable, equals_only_itself, is_closure, is_constant
from mcheck._values.external.callables import is_cache
from mcheck._values.freeze import Freezer
from mcheck._values.terms import Term, parts_by_tag
from mcheck._values.thaw import Thawer

_SCALARS = (str, bytes, int, float)
_SINGLETONS = (Identity, object, FunctionType, BuiltinFunctionType, MethodDescriptorType, ModuleType)
_BUILT_IN = {
    "TUPLE": tuple, "FROZENSET": frozenset, "RANGE": range, "SYMMETRIC": Symmetric, "LIST": list, "SET": set,
    "DICT": dict, "SLICE": slice, "CLASS": type, "DICT_VIEW": type({}.keys()), "INT": int, "BOOL": bool,
    "NONE": type(None),
}  # fmt: skip
_MOST_NESTING = 40


class Template:
    """A value of the state, or a library's reply, that is being converted. Its mutable parts are its own.

    A reply may also refer to the objects that were `lent` to the library.
    """

    def __init__(self, ordered: bool, lent: list[Any] | None = None, side: int = 0) -> None:
        self.ordered, self.is_reply, self.side = ordered, lent is not None, side
        self.seen: dict[int, Any] = {}
        self.lent = {id(obj): obj for obj in lent or ()}
        self.positions = {id(obj): at for at, obj in enumerate(lent or ())}
        self.kinds = {id(obj): (type(obj), setting_of(obj)) for obj in lent or ()}


class Constants:
    """Makes the machine's copy of each constant once."""

    def __init__(self, core: _native.Core, proxy_set: ProxySet) -> None:
        self.core = core
        self._codec, self._renames = proxy_set.layout.codec, bool(proxy_set.layout.identities)
        self._hosts = {id(b.proxy): b for bindings in proxy_set.bindings for b in bindings.values()}
        self._host_numbers = {host: number for number, host in enumerate(proxy_set.bindings[0])}
        self._by_id: dict[int, tuple[Any, Reference]] = {}  # with the object, to keep its id its own
        self._by_value: dict[Any, Reference] = {}
        self._first_equal: dict[Any, Reference] = {}
        self._frozen = {names.NONE, names.TRUE, names.FALSE, names.ABSENT}
        self._refusals: dict[str, Reference] = {}
        self._refusing: set[Reference] = set()
        self.forms = Forms(self._codec)
        self._depth = 0
        self._note_orders = proxy_set.layout.note_orders
        self.mutable: dict[int, Any] = {}  # the mutable objects that are constants, by id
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

    def constant(self, obj: Any) -> Reference:
        """An object from outside the state, which no step may change."""
        if obj is NotImplemented:
            return self.refusal("uses NotImplemented")
        return self.convert(obj, None)

    def template(self, obj: Any, ordered: bool, side: int = 0) -> Reference:
        """A value that a run copies before it changes it. `ordered` says that its dicts' order counts."""
        return self.convert(obj, Template(ordered, side=side))

    def is_frozen(self, reference: Reference) -> bool:
        return bool(reference & 1) or reference in self._frozen

    def _are_frozen(self, references: Sequence[Reference]) -> bool:
        return all(map(self.is_frozen, references))

    def convert(self, obj: Any, template: Template | None) -> Reference:
        kind, key = type(obj), id(obj)
        if kind is int and -names.INT_LIMIT < obj < names.INT_LIMIT:
            return names.integer(obj)
        if kind is bool or obj is None:
            return names.NONE if obj is None else names.TRUE if obj else names.FALSE
        if kind is Symmetric or kind is Parcel or (kind in _SCALARS and obj == obj):
            spelling = (kind, repr(obj) if kind is float else obj)
            if spelling not in self._by_value:
                self._by_value[spelling] = (
                    self._symmetric(obj)
                    if kind is Symmetric
                    else self._atom(obj, 0, names.FLOAT if kind is float else 0)
                )
            return self._by_value[spelling]
        if key in self._by_id:
            return self._by_id[key][1]
        if template and key in template.positions:
            return self.make(Type.LENT, [names.integer(template.positions[key])])
        if key in self._codec.known or key in self._codec.outside or key in self._hosts or _goes_by_name(obj):
            template = None  # it is immutable, or a state only refers to it
        self._depth += 1
        try:
            reference = self._object(obj, template)
        except Untranslatable as why:
            if template:
                raise
            reference = self._opaque(obj, str(why))
        finally:
            self._depth -= 1
        if template is None:
            reference = self._by_id.setdefault(key, (obj, reference))[1]
        return reference

    def _atom(self, obj: Any, flags: int, mode: int = 0) -> Reference:
        """It is told which earlier atom, or which integer, it equals."""
        # An integer is its own hash, but for these.
        whole = next(
            (each for each in (hash(obj), -1, names.INT_LIMIT - 1, 1 - names.INT_LIMIT) if obj == each), None
        )
        is_integer = whole is not None and abs(whole) < names.INT_LIMIT
        same = names.integer(whole or 0) if is_integer else self._first_equal.get(obj, names.UNBOUND)
        flags |= FROZEN | (0 if obj else names.FALSY)
        reference = self.make(Type.ATOM, flags=flags, mode=mode, cls=type(obj), extra=same, handle=obj)
        self._first_equal.setdefault(obj, reference)
        return reference

    def _symmetric(self, obj: Symmetric) -> Reference:
        flags = FROZEN | (names.UNORDERED if self._renames else 0)
        return self.make(Type.SYMMETRIC, [*map(self.constant, obj._members)], flags=flags, handle=obj)

    def _object(self, obj: Any, template: Template | None) -> Reference:
        kind = type(obj)
        if self._depth > _MOST_NESTING:
            raise Untranslatable("uses a value that is nested very deep")
        if classes.is_plain_class(obj):
            traits = self.forms.traits(obj)
            items = [*map(self.constant, classes.field_names(obj))] if traits else []
            return self.make(Type.CLASS, items, flags=FROZEN, mode=traits, handle=obj)
        if binding := self._hosts.get(id(obj)):
            if issubclass(kind, Tool):
                raise Untranslatable("uses a tool")
            if not classes.is_plain_host(obj.__class__):
                raise Untranslatable(f"uses a {kind.__name__}, which has special methods for its attributes")
            number = names.integer(self._host_numbers[binding.host])
            return self.make(
                Type.HOST, flags=FROZEN, mode=binding.side, cls=obj.__class__, extra=number, handle=obj
            )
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
        if self.forms.is_foreign(kind) and (value := self._value(obj)):
            return value
        return self._container(obj, template)

    def _value(self, obj: Any) -> Reference | None:
        """An immutable value of a library's. Equal terms have one reference."""
        kind, freezer = type(obj), Freezer(self._codec)
        if not self._codec.info(kind).frozen or id(obj) in self._codec.outside:
            return None
        try:
            term = freezer.freeze(obj)
        except Uncapturable:
            return None
        if freezer.seen or freezer.refers:
            return None
        self._note_orders(freezer)
        if term not in self._by_value:
            named = [self._codec.constants[name] for _, name in parts_by_tag(term)["const"]]
            kinds = {kind, *(each if isinstance(each, type) else type(each) for each in named)}
            self._check_unshadowed(obj)
            obj = Thawer(self._codec, {}).thaw(term)  # the one that states share, whose term is known
            if classes.can_be_an_atom(kind) and all(map(classes.compares_by_hash, kinds)) and obj == obj:
                is_exact = isinstance(obj, Rational) and is_standard(kind)
                self._by_value[term] = self._atom(obj, 0, names.EXACT if is_exact else names.OF_A_LIBRARY)
            else:
                self._by_value[term] = self._opaque(obj, f"uses a {kind.__name__}", names.OF_A_LIBRARY)
        return self._by_value[term]

    def _opaque(self, obj: Any, why: str, mode: int = 0) -> Reference:
        kind = type(obj)
        is_usable = self.forms.is_foreign(kind) or (
            classes.is_plain_class(kind) and self.forms.traits(kind) & names.ORDINARY
        )
        if not (mode or id(obj) in self._hosts):
            self.mutable[id(obj)] = obj
        cls = kind if is_usable else None
        return self.make(Type.OPAQUE, mode=mode, cls=cls, handle=obj, extra=self.refusal(why))

    def _check_unshadowed(self, obj: Any) -> None:
        """The machine finds a method by the class, and cannot see into this object."""
        if any(callable(member_of(type(obj), name)) for name in own_dict(obj)):
            raise Untranslatable(f"uses a {type(obj).__name__} that has an attribute in place of a method")

    def state_of(self, obj: Any, template: Template) -> tuple[Term, list[Any]]:
        """A lent object has changed if the first of these differs, or if any part is another object."""
        if isinstance(obj, BaseException):
            return None, []
        if form := self.forms.of(obj):
            return (type(obj), setting_of(obj)), form.parts
        packed = boxes.pack(self._codec, obj, self.mutable | template.lent)
        return packed.term, packed.parts

    def reserve(self, obj: Any, template: Template) -> None:
        """Keep anything else from holding what is inside a lent object that has not changed."""
        if not isinstance(obj, BaseException) and not self.forms.of(obj):
            self._pack(obj, template)

    def contents(self, obj: Any, template: Template) -> Reference:
        """A lent object as it is now."""
        form, now = self.forms.of(obj), (type(obj), setting_of(obj))
        if template.kinds[id(obj)] != now or (form and self.forms.is_immutable(form)):
            raise Untranslatable(f"has a library change a {type(obj).__name__} in an unusual way")
        return self._container(obj, template)

    def _container(self, obj: Any, template: Template | None) -> Reference:
        if not (form := self.forms.of(obj)):
            return self._box(obj, template)
        type_, cls, parts = form
        immutable = self.forms.is_immutable(form)
        if not immutable:
            self._claim(obj, template)
        items = [self.convert(part, template) for part in parts]
        keys = items[::2] if type_ == Type.DICT else items if type_ in (Type.SET, Type.FROZENSET) else []
        if not self._are_frozen(keys):
            raise Untranslatable("uses a key that is no plain value")
        flags = FROZEN if immutable and type_ != Type.SLICE and self._are_frozen(items) else 0
        if type_ == Type.DICT and template and not template.ordered:
            flags |= names.UNORDERED
        extra = names.UNBOUND if setting_of(obj) is None else self.convert(setting_of(obj), template)
        handle = None if immutable or template else obj
        return self.make(type_, items, flags=flags, cls=cls, extra=extra, handle=handle)

    def _pack(self, obj: Any, template: Template) -> boxes.Packed:
        packed = boxes.pack(self._codec, obj, self.mutable | template.lent)
        if not template.ordered and any(len(held) > 2 for held in parts_by_tag(packed.term)["ordered"]):
            raise Untranslatable(
                f"uses a {type(obj).__name__}, which could show the order of a dict inside it"
            )
        if template.side and any(equals_only_itself(type(one)) for one in packed.inside if one is not obj):
            raise Untranslatable(
                f"uses a {type(obj).__name__}, which could compare by identity across a step"
            )
        for inner in {id(each): each for each in packed.inside}.values():
            self._claim(inner, template)
        return packed

    def _box(self, obj: Any, template: Template | None) -> Reference:
        kind = type(obj)
        if not (template and self.forms.is_foreign(kind)) or issubclass(
            kind, list | tuple | set | frozenset | Iterator
        ):
            raise Untranslatable(f"uses a {kind.__name__}")
        self._check_unshadowed(obj)
        if not isinstance(obj, BaseException):
            packed = self._pack(obj, template)
            key, sealed, parts = ("sealed", packed.term), boxes.Sealed(packed.term), packed.parts
        elif template.is_reply:
            key, sealed, parts = ("error", id(obj)), boxes.Sealed(error=obj), []
            self.mutable[id(obj)] = obj
        else:
            raise Untranslatable("uses an exception that the state holds")
        if key not in self._by_value:
            self._by_value[key] = self.make(Type.ATOM, flags=FROZEN, handle=sealed)
        items = [self.constant(boxes.SEAL), self._by_value[key]]
        for at, part in enumerate(parts):
            items += [names.integer(at), self.convert(part, template)]
        return self.make(Type.INSTANCE, items, cls=kind)

    def _claim(self, obj: object, template: Template | None) -> None:
        if template is None:
            if id(obj) in self.mutable:  # and yet it has no reference
                raise Untranslatable("uses a value that holds itself")
            self.mutable[id(obj)] = obj
        elif id(obj) in template.seen:
            raise Untranslatable("uses a value that holds one object twice")
        else:
            template.seen[id(obj)] = obj


def _goes_by_name(obj: Any) -> bool:
    return is_constant(obj) or (type(obj) is FunctionType and not is_closure(obj))
