"""Digests of values, by which two processes can tell whether they have made the same."""

from __future__ import annotations

import re
import sqlite3
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, time
from hashlib import blake2b
from pathlib import Path, PurePath
from types import FunctionType, MethodType
from typing import Any
from uuid import UUID

from mcheck._engines.scenario.memory.hashes import contents
from mcheck._engines.scenario.preamble.traces import HOLD_DATA
from mcheck._engines.scenario.steps import Fingerprint, Route
from mcheck._engines.scenario.system.inherited_orders import parts_by_step
from mcheck._native import epoch_of
from mcheck._runtime.origins import is_users_module
from mcheck._runtime.references import ATOMS

_ADDRESSES = range(1 << 46, 1 << 48)  # where objects live, so that such a number is taken for an id()
# Python keeps spare objects of these kinds, so that a new one can look old.
_RECYCLED: tuple[type, ...] = (dict, list, tuple, set, type(iter([])), type(iter(())), MethodType)
_VALUES = date, time, PurePath, UUID  # they are a library's objects, but what they say is the user's
_SPECIAL = re.compile(r"(?!item)\w+ '__(?!closure|defaults|kwdefaults)")
_ADDRESS = re.compile(r"0x[0-9a-f]{8,}")


def _is_looked_into(value: Any, with_libraries: bool) -> bool:
    """What a library made before the preamble was repeated is the same in every process."""
    kind = type(value)
    owner = str((value if kind is FunctionType or issubclass(kind, type) else kind).__module__)
    is_new = bool(epoch_of(value)) and (with_libraries or owner in HOLD_DATA)
    return is_new or kind in _RECYCLED or is_users_module(owner)


def _text(value: Any, has_parts: bool) -> str:
    """What there is to a value besides its parts."""
    kind = type(value)
    if issubclass(kind, int) and int.__index__(value) in _ADDRESSES:
        return "an address"
    if issubclass(kind, set | frozenset):
        return contents(value)
    if kind is FunctionType:
        return f"{value.__code__.co_qualname} {value.__code__.co_firstlineno}"
    with suppress(Exception):
        if issubclass(kind, sqlite3.Connection):
            return "".join(value.iterdump())
        if issubclass(kind, str | bytes | int | float) or not (has_parts or issubclass(kind, type)):
            return _ADDRESS.sub("", getattr(value, "pattern", "") if kind is re.Pattern else repr(value))
    return kind.__name__


def fingerprint(root: Any, walks: list[list[Any]], *, with_libraries: bool = True) -> Fingerprint:
    """`walks` has the members of each set that was walked, in the order in which they were given out.

    What libraries keep is their objects, and the attributes with two underscores that they give to others.
    """
    digest, orders = blake2b(digest_size=16), {}
    given = [list(map(contents, walk)) for walk in walks]
    walked = {tuple(sorted(walk)) for walk in given}
    sizes = set(map(len, walked))
    numbers: dict[int, tuple[int, Any]] = {}
    pending: list[tuple[Route, Any]] = [((), root)]
    while pending:
        route, value = pending.pop()
        if type(value) not in ATOMS and id(value) in numbers:
            digest.update(ascii((route[-1:], numbers[id(value)][0])).encode())
            continue
        numbers[id(value)] = len(numbers), value
        is_open = type(value) not in ATOMS and _is_looked_into(value, with_libraries)
        parts = list(parts_by_step(value)) if is_open else []
        parts = [each for each in parts if with_libraries or not _SPECIAL.match(each[0])]
        has_parts = any(not step.startswith("hidden") for step, _ in parts)
        is_plain = type(value) in ATOMS or (not with_libraries and isinstance(value, _VALUES))
        text = _text(value, has_parts) if is_open or is_plain else type(value).__name__
        if is_open and type(value) is not tuple and isinstance(value, list | dict) and len(value) in sizes:
            order = list(map(contents, value))
            if tuple(sorted(order)) in walked:  # its order is kept apart, since an execution can change it
                orders[route] = order, order in given
                parts = sorted(parts, key=lambda part: part[0]) if isinstance(value, dict) else []
                text += str(sorted(order))
        digest.update(ascii((route[-1:], text, len(parts))).encode())
        pending += [((*route, step), part) for step, part in parts]
    return Fingerprint(digest.digest(), orders)


def files_in(folder: Path) -> Iterator[tuple[str, bytes]]:
    for path in sorted(folder.rglob("*")):
        if path.is_file():
            yield str(path.relative_to(folder)), path.read_bytes()
