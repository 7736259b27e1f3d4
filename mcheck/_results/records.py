"""Reads dataclasses from JSON that may be damaged: trace files, checkpoints and baselines."""

from __future__ import annotations

import dataclasses
import functools
import types
import typing
from enum import EnumType
from typing import Any, Literal, NoReturn

_WANTED = {str: "a string", int: "an integer", bool: "true or false", list: "a list", dict: "an object"}


class AnyData:
    """Stands for `Data` among the types of a record's fields, since that alias refers to itself."""


@functools.cache
def field_types(record: type) -> dict[str, Any]:
    return typing.get_type_hints(record, localns={"Data": AnyData})


def malformed(where: str, wanted: str) -> NoReturn:
    raise ValueError(f"{where if len(where) < 120 else where[:117] + '...'} should be {wanted}")


class RecordReader:
    """Checks every value against its field's type. It raises ValueError, with the path to what is wrong."""

    def read(self, raw: Any, kind: Any, where: str = "") -> Any:
        origin, args = typing.get_origin(kind), typing.get_args(kind)
        if kind is Any:
            return raw
        if origin in (types.UnionType, typing.Union):
            return None if raw is None else self.read(raw, args[0], where)
        if origin is Literal or isinstance(kind, EnumType):
            options = args or list(kind)
            return (
                options[options.index(raw)]
                if raw in options
                else malformed(where, f"one of {', '.join(options)}")
            )
        shape: Any = dict if dataclasses.is_dataclass(kind) else list if origin is tuple else origin or kind
        if type(raw) is not shape:
            malformed(where, _WANTED.get(shape, shape.__name__))
        if origin is tuple and len(raw) != len(args):
            malformed(where, f"a list of {len(args)}")
        if origin in (list, tuple):
            kinds = args if origin is tuple else args * len(raw)
            return origin(self.read(item, kinds[at], f"{where}[{at}]") for at, item in enumerate(raw))
        if origin is dict:
            return {name: self.read(item, args[1], f"{where}.{name}") for name, item in raw.items()}
        return self._record(raw, kind, where) if shape is dict else raw

    def _record(self, raw: dict[str, Any], kind: Any, where: str) -> Any:
        values = {}
        for part in dataclasses.fields(kind):
            place = f"{where}.{part.name}".lstrip(".")
            if part.name in raw:
                values[part.name] = self.read(raw[part.name], field_types(kind)[part.name], place)
            elif part.default is dataclasses.MISSING and part.default_factory is dataclasses.MISSING:
                raise ValueError(f"{place} is missing")
        return kind(**values)
