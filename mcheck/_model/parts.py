"""What a value refers to, for telling whether two values overlap."""

from __future__ import annotations

import gc
from enum import Enum
from types import FunctionType, ModuleType
from typing import Any

from mcheck._model.runtime import Host

_ATOMS = frozenset({type(None), bool, int, float, str, bytes})
_APART = (type, ModuleType, Host, Enum)


def parts(value: Any) -> dict[int, Any]:
    """The value and all that it holds, by id. Hosts, classes, modules and loggers are not looked into."""
    pending, found = [value], {}
    while pending:
        part = pending.pop()
        kind = type(part)
        if kind in _ATOMS or id(part) in found or issubclass(kind, _APART):
            continue
        found[id(part)] = part
        if kind is FunctionType:
            pending += [*(part.__closure__ or ()), *(part.__defaults__ or ())]
        elif kind.__module__ != "logging":
            pending += gc.get_referents(part)
    return found
