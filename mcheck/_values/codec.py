"""What freezing and thawing share for one run: constants, classes and cached immutable values."""

from __future__ import annotations

import copyreg
import enum
import sys
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable
from functools import cached_property
from itertools import filterfalse
from struct import calcsize
from types import BuiltinFunctionType, CodeType, MethodType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

from mcheck._runtime.hosts import slot_names
from mcheck._runtime.origins import is_standard, is_users_module, origin
from mcheck._runtime.stored import stored_name
from mcheck._spec.decorators import declarations
from mcheck._values.assigned import Forgetting
from mcheck._values.recent import Recent
from mcheck._values.terms import Term

# Built-in classes whose subclasses are captured as the built-in's contents plus their own attributes.
_BASES = (OrderedDict, defaultdict, deque, dict, list, set, frozenset, tuple, str, int, float, bytes)
_IMMUTABLE_BASES = (frozenset, tuple, str, int, float, bytes)
_HEAP_TYPE, _IMMUTABLE_TYPE = 1 << 9, 1 << 8


class ClassInfo(NamedTuple):
    """How instances of a class are captured. With no `base`, it is by their pickle protocol."""

    term: Term
    base: type | None
    frozen: bool
    cached: frozenset[str]  # the names of its cached properties
    is_users: bool
    declares: tuple[str, ...]  # the steps and properties that are marked in it
    finalised: bool  # whether the user's code gives it a `__del__`

    def uncached(self, names: Iterable[str]) -> list[str]:
        """The names of attributes, in their order, less those of cached properties."""
        return [*filterfalse(self.cached.__contains__, names)]


def python_base(cls: type) -> type | None:
    """The built-in class that a class extends, if all that it adds is Python attributes."""
    for base in cls.__mro__:
        if base in (*_BASES, object, SimpleNamespace):
            pointers = len(slot_names(cls)) + 2
            return base if cls.__basicsize__ <= base.__basicsize__ + pointers * calcsize("P") else None
        if base.__module__ != "typing" and base.__flags__ & (_HEAP_TYPE | _IMMUTABLE_TYPE) != _HEAP_TYPE:
            return None
        if type(vars(base).get("__new__")) is BuiltinFunctionType:  # as that of `time.struct_time` is
            return None
    return None


def is_frozen(cls: Any) -> bool:
    """Whether a state keeps only the contents of an instance, and not its identity."""
    if cls.__hash__ is object.__hash__:  # two equal ones are still two members of a set
        return False
    config = getattr(cls, "model_config", None)
    return bool(
        python_base(cls) in _IMMUTABLE_BASES
        or getattr(getattr(cls, "__dataclass_params__", None), "frozen", False)
        or (isinstance(config, dict) and config.get("frozen"))
        or getattr(cls.__setattr__, "__name__", "") == "_frozen_setattrs"
        or (is_standard(cls) and cls.__hash__ is not None)
        or _is_numpy_value(cls)
    )


def equals_only_itself(cls: Any) -> bool:
    return cls.__eq__ is object.__eq__


def cached_names(cls: type) -> frozenset[str]:
    members = {name: value for parent in cls.__mro__ for name, value in vars(parent).items()}
    return frozenset(name for name, value in members.items() if type(value) is cached_property)


def _is_numpy_value(cls: type) -> bool:
    """A scalar, or the type of an array's items, which would otherwise tie all arrays together."""
    numpy: Any = sys.modules.get("numpy")
    return bool(numpy and issubclass(cls, numpy.dtype | numpy.generic) and not issubclass(cls, numpy.void))


class Codec:
    """The tables through which one run turns objects into terms and back.

    Classes, functions and objects outside the state are *constants*: a term names them, and thawing gives
    the very same object. Immutable values are thawed once and then shared.
    """

    def __init__(self) -> None:
        self.constants: dict[str, Any] = {}
        self.known: dict[int, Term] = {}  # by id: constants, and immutable values that `values` keeps alive
        self.values: dict[Term, Any] = {}
        self.outside: dict[int, str] = {}  # by id: mutable objects that exist outside the state, by name
        self.setless: set[int] = set()  # those of them that are known to hold no set with several members
        self.hosts: dict[int, Term] = {}  # by id: ("host", key)
        self.namespaces: dict[int, object] = {}  # by id: the `__dict__` of each host
        self.orders: dict[Term, list[Term]] = {}  # the order in which a set of keys or fields was first seen
        self.ordered_classes: frozenset[str] = frozenset()  # whose terms have the order of their attributes
        self.forced: frozenset[str] = frozenset()  # frozen classes whose instances steps change regardless
        self.forgetting: Forgetting | None = None  # set while terms leave out pydantic's assigned fields
        self.sort_keys: dict[int, tuple[Any, ...]] = {}  # of the values in `known`
        self.first_calls: dict[Any, Callable[..., Any]] = {}  # by cache: the first arguments for each key
        self.identity_sets: dict[str, int] = {}
        self.classes: dict[type, ClassInfo] = {}
        self.ordinary: set[type] = set()  # those of them whose instances need no special kind of term
        self.asking = False  # whether `keeps_identity` is at work
        self.keys_reach_hosts = False  # whether a key that is hashed by value has referred to a host
        self.qualify: Callable[[object], str] | None = None  # set once terms may leave the process
        self.numbered = 0  # how many terms have been given a place in some layout
        self.recent = Recent(self.known)  # what was made of large containers
        self._alive: list[object] = []
        self._hosts: dict[int, object] = {}  # to keep their ids their own
        self._taken: set[str] = set()

    def start_over(self) -> None:
        """Let the classes that the next `__init__` defines take the names that the last one's had."""
        self._taken = {name for name in self._taken if "__init__.<locals>" not in name}

    def forget_values(self) -> None:
        """Have immutable values thawed afresh, from the very objects that their terms hold."""
        for value in self.values.values():
            self.known.pop(id(value), None)
        self.values.clear()
        self.sort_keys.clear()
        self.recent = Recent(self.known)

    def constant(self, obj: Any, name: str | None = None) -> Term:
        """The term for an object that is referred to and never copied."""
        if term := self.known.get(id(obj)):
            return term
        name = stem = name or plain_name(obj)
        if self.qualify and (name.startswith("outside:") or "<lambda>" in name):
            name = stem = name + self.qualify(obj)
        count = 1
        while name in self._taken:
            count += 1
            name = f"{stem}#{count}"
        self._taken.add(name)
        self._alive.append(obj)
        self.constants.setdefault(name, obj)
        term = self.known[id(obj)] = ("const", name)
        return term

    def bind(self, name: str, obj: Any) -> bool:
        """Give a constant the name that another process did. False if either has another partner here."""
        if id(obj) not in self.known and name not in self.constants:
            qualify, self.qualify = self.qualify, None
            self.constant(obj, name)
            self.qualify = qualify
        return bool(self.known.get(id(obj)) == ("const", name))

    def add_host(self, host: object, key: Term, namespace: dict[str, Any]) -> None:
        self.namespaces[id(namespace)] = namespace
        self._hosts[id(host)] = host
        self.hosts[id(host)] = ("host", key)

    def is_searched(self, cls: type) -> bool:
        """Whether some host is of this class, or of one that is related to it."""
        classes = {getattr(type(host), "_mc_class", type(host)) for host in self._hosts.values()}
        return not classes or any(issubclass(cls, other) or issubclass(other, cls) for other in classes)

    def remove_host(self, host: object, namespace: dict[str, Any]) -> None:
        self.hosts.pop(id(host), None)
        self._hosts.pop(id(host), None)
        self.namespaces.pop(id(namespace), None)

    def info(self, cls: Any) -> ClassInfo:
        if cls not in self.classes:
            base = python_base(cls)
            if cls in copyreg.dispatch_table or (
                is_standard(cls) and base is object and cls.__reduce__ is not object.__reduce__
            ):
                base = None  # such classes cache what they compute in private fields
            own = [parent for parent in cls.__mro__ if is_users_module(parent.__module__)]
            finalised = any("__del__" in vars(parent) for parent in own)
            declares = tuple(declarations(cls)) if own else ()
            self.classes[cls] = ClassInfo(
                self.constant(cls), base, is_frozen(cls), cached_names(cls), bool(own), declares, finalised
            )
        return self.classes[cls]


def is_constant(obj: object) -> bool:
    """Whether an object of this kind is always referred to, never copied."""
    logging = sys.modules.get("logging")
    return (
        isinstance(obj, type | ModuleType | CodeType | enum.Enum | property)
        or obj is Ellipsis
        or obj is NotImplemented
        or (logging is not None and isinstance(obj, logging.Logger))
    )


def is_nan(obj: Any) -> bool:
    """Such a number equals nothing, but a container finds it by its identity, which a term has to keep."""
    kind = type(obj)
    if kind is float or kind is complex or (kind.__module__ == "numpy" and _is_numpy_value(kind)):
        return bool(obj != obj)
    return kind.__name__ == "Decimal" and kind.__module__ == "decimal" and bool(obj.is_nan())


def is_closure(function: Any) -> bool:
    """Whether a call made this function. `functools.wraps` hides that from its `__qualname__`."""
    code = function.__code__
    return "<locals>" in function.__qualname__ or (
        "<locals>" in code.co_qualname
        and (origin(code.co_filename) == "user" or type(vars(function).get("__wrapped__")) is MethodType)
    )


def plain_name(obj: Any) -> str:
    if name := stored_name(obj):
        return name
    if isinstance(obj, ModuleType):
        return f"{obj.__name__}:"
    if isinstance(obj, CodeType):
        return f"code:{obj.co_qualname}:{obj.co_firstlineno}"
    if isinstance(obj, enum.Enum):
        return f"{plain_name(type(obj))}.{obj.name}"
    if isinstance(getattr(obj, "__qualname__", None), str):
        return f"{getattr(obj, '__module__', None) or 'builtins'}:{obj.__qualname__}"
    return f"{type(obj).__name__}:{getattr(obj, 'name', '')}"


class Uncapturable(Exception):
    """A value cannot be part of a state. The text goes on from "it holds"."""
