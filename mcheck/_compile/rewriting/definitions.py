"""Finds the functions that a module defines, by looking at its namespace and not at the heap."""

from __future__ import annotations

import gc
import sys
from collections.abc import Iterable, Iterator
from functools import cached_property, partial, partialmethod, singledispatchmethod
from types import CellType, FunctionType, MethodType, ModuleType
from typing import Any

_WRAPPERS = (property, staticmethod, classmethod, MethodType, partial, CellType)
_WRAPPERS_IN_PYTHON = (cached_property, partialmethod, singledispatchmethod)
_LARGEST_TABLE = 256  # of functions; a larger container is taken for data


def scopes_of(filename: str) -> list[dict[str, Any]]:
    """The globals of the modules that were imported from a file."""
    modules = [module for module in list(sys.modules.values()) if type(module) is ModuleType]
    return [vars(module) for module in modules if vars(module).get("__file__") == filename]


def functions_in(scope: dict[str, Any]) -> Iterator[FunctionType]:
    """Functions and methods, also under decorators and in small tables."""
    pending = _with_tables(scope.values())
    seen: dict[int, object] = {}
    while pending:
        obj = pending.pop()
        if id(obj) in seen:
            continue
        seen[id(obj)], kind = obj, type(obj)
        if kind is FunctionType:
            yield obj
            pending += [*(obj.__closure__ or ()), *vars(obj).values()]
        elif issubclass(kind, type):
            if vars(obj).get("__module__") == scope.get("__name__"):
                pending += _with_tables(vars(obj).values())
        elif issubclass(kind, _WRAPPERS):
            pending += gc.get_referents(obj)
        elif issubclass(kind, _WRAPPERS_IN_PYTHON) or kind.__name__ == "_lru_cache_wrapper":
            pending += vars(obj).values()


def _with_tables(values: Iterable[Any]) -> list[Any]:
    found = list(values)
    tables = [one for one in found if type(one) in (tuple, list, dict) and len(one) <= _LARGEST_TABLE]
    return found + gc.get_referents(*tables)
