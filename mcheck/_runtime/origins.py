"""Whose code is this? Every test of that is here."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable
from functools import cache
from itertools import takewhile
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any, Literal

Origin = Literal["mcheck", "standard", "installed", "user"]

_OURS = os.path.dirname(os.path.dirname(__file__)) + os.sep
_STANDARD = os.path.dirname(os.__file__) + os.sep

# Packages for logging, importing and debugging. The purity audit lets them do as they please.
REPORTERS = frozenset(
    {"logging", "warnings", "_py_warnings", "loguru", "structlog", "importlib", "_frozen_importlib"}
    | {"bdb", "pdb", "pydevd", "_pydevd_bundle", "debugpy", "coverage"}
)

# Top-level packages whose own use of the clock, of `random` and of `uuid` never reaches a state, or is
# under an integration's control. The user's code that they call is audited as usual.
trusted_packages: set[str] = set()

_forwarding: set[str] = set()  # the files that `forwards_calls` was told of


@cache
def origin(filename: str) -> Origin:
    """Whose code a file holds."""
    if filename.startswith(_OURS):
        return "mcheck"
    if f"{os.sep}site-packages{os.sep}" in filename or f"{os.sep}dist-packages{os.sep}" in filename:
        return "installed"
    return "standard" if filename.startswith((_STANDARD, "<frozen ")) else "user"


def is_standard(cls: type) -> bool:
    """Whether a class comes with Python."""
    module = sys.modules.get(cls.__module__)
    file = getattr(module, "__file__", None)
    return origin(file) == "standard" if file else cls.__module__ in sys.builtin_module_names


def module_origin(module: object) -> Origin:
    """Whose a module is. Anything that is no module counts as the user's."""
    scope = vars(module) if isinstance(module, ModuleType) else {}
    if file := scope.get("__file__") or next(iter(scope.get("__path__") or ()), None):
        return origin(str(file))
    return "standard" if str(scope.get("__name__")).partition(".")[0] in sys.stdlib_module_names else "user"


def is_generated(code: CodeType) -> bool:
    """Whether `dataclasses`, `namedtuple` or `attrs` wrote this code."""
    if code.co_filename == "<string>":
        return code.co_qualname.startswith("__create_fn__") or code.co_names == ("_tuple_new",)
    return code.co_filename.startswith("<attrs ")


def author(code: CodeType, scope: dict[str, Any]) -> Origin:
    """Like `origin`, but code that a library compiled from a string is the library's."""
    whose = origin(code.co_filename)
    if whose == "user" and code.co_filename.startswith("<") and type(file := scope.get("__file__")) is str:
        return origin(file)
    return whose


def is_compiled_by_a_library(function: FunctionType) -> bool:
    """Whether it was made from a string, and is a global of a library's module under its own name."""
    return function.__code__.co_filename.startswith("<") and any(
        type(module) is ModuleType
        and vars(module).get(function.__name__) is function
        and module_origin(module) != "user"
        for module in list(sys.modules.values())
    )


def library_among(filenames: Iterable[str]) -> str | None:
    """The library that the user's code has called, from the files of a stack, innermost first.

    That is the innermost installed package, or else the outermost module of Python's own.
    """
    standard = None
    for filename in takewhile(lambda filename: origin(filename) != "user", filenames):
        if origin(filename) == "installed":
            return filename.rpartition(f"-packages{os.sep}")[2].split(os.sep)[0].removesuffix(".py")
        if filename.startswith(_STANDARD):
            standard = filename.removeprefix(_STANDARD).split(os.sep)[0].removesuffix(".py")
    return standard


def package_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def is_library(frame: FrameType) -> bool:
    """Whether a frame belongs to Python, to mcheck or to a library that an integration vouches for."""
    return origin(frame.f_code.co_filename) in ("standard", "mcheck") or package_of(frame) in trusted_packages


def is_users(filename: str) -> bool:
    """Whether a file is the user's own, and has lines that can be shown."""
    return origin(filename) == "user" and not filename.startswith("<string")


def is_users_module(name: str) -> bool:
    return name in sys.modules and module_origin(sys.modules[name]) == "user"


def is_standard_module(name: str) -> bool:
    """Whether a module comes with Python. It need not be imported."""
    return name.partition(".")[0] in sys.stdlib_module_names and not is_users_module(name)


def forwards_calls(filename: str) -> None:
    """Say that a module of mcheck's only passes on calls that the user's code makes."""
    _forwarding.add(filename)


def is_forwarding(frame: FrameType) -> bool:
    """Whether what this frame does should be put down to its caller."""
    return is_forwarding_code(frame.f_code)


def is_forwarding_code(code: CodeType) -> bool:
    return code.co_filename in _forwarding
