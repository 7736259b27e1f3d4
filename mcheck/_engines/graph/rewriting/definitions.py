"""Finds the functions that a module defines, by looking at its namespace and not at the heap."""

from __future__ import annotations

import gc
import sys
from collections.abc import Iterable, Iterator
from types import CellType, FunctionType, ModuleType
from typing import Any

from mcheck._runtime.references import WRAPPERS, reachable, references
from mcheck._values.external.callables import is_cache

_LARGEST_TABLE = 256  # of functions; a larger container is taken for data


def scopes_of(filename: str) -> list[dict[str, Any]]:
    """The globals of the modules that were imported from a file."""
    modules = [module for module in list(sys.modules.values()) if type(module) is ModuleType]
    return [vars(module) for module in modules if vars(module).get("__file__") == filename]


def functions_in(scope: dict[str, Any]) -> Iterator[FunctionType]:
    """Functions and methods, also under decorators and in small tables."""

    def code_in(obj: Any) -> list[Any]:
        kind = type(obj)
        if issubclass(kind, type):
            is_ours = vars(obj).get("__module__") == scope.get("__name__")
            return _with_tables(vars(obj).values()) if is_ours else []
        if kind is FunctionType:
            return [*(obj.__closure__ or ()), *vars(obj).values()]
        is_wrapper = kind is CellType or issubclass(kind, tuple(WRAPPERS)) or is_cache(obj)
        return [reference.target for reference in references(obj)] if is_wrapper else []

    return (obj for obj in reachable(_with_tables(scope.values()), code_in) if type(obj) is FunctionType)


def _with_tables(values: Iterable[Any]) -> list[Any]:
    found = list(values)
    tables = [one for one in found if type(one) in (tuple, list, dict) and len(one) <= _LARGEST_TABLE]
    return found + gc.get_referents(*tables)
