"""What functions, and the objects that wrap them, hold besides their code."""

from __future__ import annotations

import dis
import gc
import inspect
from collections.abc import Iterator
from itertools import pairwise
from types import CodeType, FunctionType, MappingProxyType, MethodType
from typing import Any

from mcheck._runtime.hosts import Host
from mcheck._runtime.origins import is_generated, origin
from mcheck._runtime.places import code_of
from mcheck._runtime.references import cell_contents
from mcheck._values.external.ownership import Ownership
from mcheck._values.external.snapshot import Variable

_PARTS_OF_A_FIELD = ("default", "default_factory", "converter", "validator", "on_setattr")


def is_cache(obj: object) -> bool:
    return type(obj).__name__ == "_lru_cache_wrapper"


def is_users_cache(obj: Any) -> bool:
    code = code_of(obj) if is_cache(obj) else None
    return code is not None and origin(code.co_filename) == "user"


def is_procedure(function: FunctionType) -> bool:
    """Whether it never returns a value, or is named as a setter, which may return anything."""
    steps = list(dis.get_instructions(function))
    returned = [
        step if step.opname == "RETURN_CONST" else before
        for before, step in pairwise(steps)
        if step.opname in ("RETURN_VALUE", "RETURN_CONST")
    ]
    is_none = all("CONST" in step.opname and step.argval is None for step in returned)
    return function.__name__.startswith(("set", "add", "register")) or (
        is_none and not inspect.isgeneratorfunction(function)
    )


def loads_global(code: CodeType, name: str) -> bool:
    return any(step.opname == "LOAD_GLOBAL" and step.argval == name for step in dis.get_instructions(code))


def may_raise(code: CodeType) -> bool:
    """Whether it asserts, or raises an exception of its own."""
    return any(step.opname == "RAISE_VARARGS" and step.arg for step in dis.get_instructions(code))


def takes_arguments(code: CodeType) -> bool:
    return any(inspect.getargs(code))


def title_of(function: Any) -> str:
    return str(function.__qualname__).rpartition("<locals>.")[2]


def variables_of(function: Any, found_as: Variable) -> Iterator[tuple[object, Variable]]:
    """The closure cells and default arguments of one of the user's functions."""
    code = function.__code__
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        if is_generated(code):
            owner = found_as.title.rpartition(".")[0]
            yield cell, Variable("the default of a field of", owner, owner)
        elif name != "__classdict__":  # what lazy annotations see of their class, which is watched itself
            yield cell, Variable("the closure variable", name, name)
    positional = reversed(code.co_varnames[: code.co_argcount])
    defaults = dict(zip(positional, reversed(function.__defaults__ or ()), strict=False))
    for name, value in (defaults | (function.__kwdefaults__ or {})).items():
        yield value, Variable("the default argument", f"{name} of {title_of(function)}", name, code)


def decorated_by(function: Any, ownership: Ownership) -> list[object]:
    """What a library's function may have been given to call. The rest that it holds is its own business."""
    held = [part for cell in function.__closure__ or () for part in cell_contents(cell)]
    held += vars(function).values()
    held += [part for table in held if type(table) is MappingProxyType for part in table.values()]
    return [
        part
        for part in held
        if type(part) is FunctionType
        or is_cache(part)
        or (type(part) is MethodType and ownership.owns_class(type(part.__self__)))
    ]


def held_by_cache(cache: Any) -> list[object]:
    """The keys and results in an `lru_cache`, among other things. Only the collector is told of them."""
    held = [part for part in gc.get_referents(cache) if part is not vars(cache)]
    size = cache.cache_info().currsize
    table = next((part for part in reversed(held) if type(part) is dict and len(part) == size), {})
    return [*table, *table.values(), *[part for part in held if part is not table]]


def hosts_in_keys(cache: Any) -> list[object]:
    keys = [key for key in held_by_cache(cache) if type(key) is tuple]
    return [part for key in keys for part in key if issubclass(type(part), Host)]


def codes_of(root: Any) -> Iterator[tuple[CodeType, dict[str, Any] | None]]:
    """The code of a function or of a class's methods, each with its globals."""
    members = (
        [part for cls in root.__mro__ for part in vars(cls).values()] if isinstance(root, type) else [root]
    )
    for member in members:
        if type(member) is FunctionType and (code := code_of(member)):
            yield code, member.__globals__ if member.__code__ is code else None


def declared_by_fields(cls: type) -> Iterator[tuple[str, list[object]]]:
    """The defaults and callables that pydantic, attrs and msgspec keep for each field."""
    table = vars(cls)
    declared = [
        *table.get("__pydantic_fields__", {}).items(),
        *table.get("__private_attributes__", {}).items(),
    ]
    declared += [(field.name, field) for field in table.get("__attrs_attrs__", ())]
    for name, field in declared:
        held = [getattr(field, part, None) for part in _PARTS_OF_A_FIELD]
        held += [getattr(rule, "func", None) for rule in getattr(field, "metadata", ())]
        yield name, held
    names, defaults = getattr(cls, "__struct_fields__", ()), getattr(cls, "__struct_defaults__", ())
    for name, default in zip(reversed(names), reversed(defaults), strict=False):
        yield name, [getattr(default, "factory", default)]
