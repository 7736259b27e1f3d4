"""Tells the user's code and objects, which must stay pure, from the workings of Python and of libraries."""

from __future__ import annotations

import sys
from types import CodeType, FunctionType
from typing import Any

from mcheck._runtime.integrations import registered
from mcheck._runtime.origins import REPORTERS, author, module_origin, origin

_HEAP_TYPE, _IMMUTABLE_TYPE = 1 << 9, 1 << 8
_INERT = REPORTERS | {
    "typing",
    "typing_extensions",
    "re",
    "abc",
    "_abc",
    "rich",
    "tqdm",
    "_pytest",
    "pydantic_core",
    "mcheck",
}
_RESERVED = (
    *("_mc_", "_abc_", "@", "__builtins__", "__warningregistry__", "__slotnames__", "__annotat", "__path__"),
    *("__dataclass_", "__pydantic_", "__attrs_", "__private_attributes__", "__class_vars__"),
    *("_member_map_", "_value2member_map_", "_hashable_values_", "_unhashable_values_"),
)


class Machinery:
    """The base class of the descriptors and views that an engine puts among the user's objects."""

    __slots__ = ()


def is_machinery(name: str, value: object) -> bool:
    """Whether Python, a library or mcheck keeps this entry in the namespace of a module or a class."""
    if type(value) is FunctionType:
        return origin(value.__code__.co_filename) == "mcheck"
    if name.startswith(_RESERVED):
        return True
    if len(name) > 2 and name[0] == name[-1] == "_":
        return type(value) not in (staticmethod, classmethod, list, dict, set, int, str)
    return issubclass(type(value), Machinery)


class Ownership:
    """Knows which code and classes count as the user's in one run. That includes an installed protocol's."""

    def __init__(self) -> None:
        self.files: set[str] = set()  # installed, and yet the protocol's own
        self._classes: dict[type, bool] = {}

    def owns(self, code: CodeType, scope: dict[str, Any]) -> bool:
        return author(code, scope) == "user" or code.co_filename in self.files

    def owns_class(self, cls: type) -> bool:
        if cls not in self._classes:
            module = sys.modules.get(cls.__module__)
            self._classes[cls] = (
                cls.__flags__ & (_HEAP_TYPE | _IMMUTABLE_TYPE) == _HEAP_TYPE
                and (
                    cls.__module__ in ("builtins", "types", "abc")
                    or module_origin(module) == "user"
                    or any(self.owns_class(base) for base in cls.__bases__)
                    or getattr(module, "__file__", None) in self.files
                )
                and not (cls.__module__ in ("types", "abc") and hasattr(module, cls.__name__))
            )
        return self._classes[cls]

    def is_inert(self, obj: object) -> bool:
        """Whether an object is mcheck's own, or serves to print, to log or to annotate."""
        kind = type(obj)
        packages = [str(base.__module__).partition(".")[0] for base in kind.__mro__]
        if "logging" in packages and issubclass(kind, sys.modules["logging"].Handler):
            return False  # Code that names a handler can read what it has collected.
        if not self.owns_class(kind) and packages[0] in _INERT:
            return True
        if any(issubclass(kind, integration.machinery) for integration in registered):
            return True
        streams = (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__)
        return (
            "logging" in packages
            or any(obj is stream for stream in streams)
            or kind.__name__.endswith("_descriptor")
        )


def is_shared_generator(obj: object) -> bool:
    """Whether this is the generator behind the functions of the `random` module."""
    return obj is getattr(sys.modules.get("random"), "_inst", is_shared_generator)
