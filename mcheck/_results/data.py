"""Values as results hold them: plain JSON data, whose subclasses remember what the Python value was.

`json.dumps` and `==` see strings, lists and dicts. Reports use the subclasses to print `{1, 2}` for a
set, `rm1` without quotes, and `Vote(round=1)` for an object.
"""

from __future__ import annotations

from collections.abc import Iterable
from itertools import chain
from typing import TypeAlias

from mcheck._runtime.masking import mask

Data: TypeAlias = "bool | int | float | str | list[Data] | dict[str, Data] | None"


class Name(str):
    """Text that stands for a value and is shown without quotes: an identity, an enum member, bytes, nan."""

    __slots__ = ()


class TupleData(list[Data]):
    """A tuple."""


class SetData(list[Data]):
    """A set or frozenset, with its members sorted."""


class MapData(dict[str, Data]):
    """A dict. JSON keys are text, so `pairs` keeps the real ones."""

    def __init__(self, pairs: Iterable[tuple[Data, Data]] = ()) -> None:
        self.pairs = list(pairs)
        super().__init__((key if isinstance(key, str) else show(key), value) for key, value in self.pairs)
        if len(self) < len(self.pairs):  # 1 and "1"
            self.clear()
            for key, value in self.pairs:
                text = show(key)
                while text in self:
                    text += "'"
                self[text] = value


class ObjectData(dict[str, Data]):
    """An instance or named tuple: its fields, and the name of its class."""

    def __init__(self, type_name: str, fields: Iterable[tuple[str, Data]] = ()) -> None:
        super().__init__(fields)
        self.type_name = type_name


def same(one: Data, other: Data) -> bool:
    """Whether two values are shown alike, which 1, 1.0 and True are not, nor dicts in different orders."""
    if one is other:
        return True
    if type(one) is not type(other) or getattr(one, "type_name", None) != getattr(other, "type_name", None):
        return False
    if isinstance(one, dict) and isinstance(other, dict):
        return same(flat(one), flat(other))
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(same, one, other))
    return repr(one) == repr(other) if isinstance(one, float) else one == other


def flat(value: dict[str, Data]) -> list[Data]:
    return list(chain.from_iterable(value.pairs if isinstance(value, MapData) else value.items()))


def clip(text: str, width: int) -> str:
    """What is cut is masked first, since the start of a password is no longer known for one."""
    text = text if len(text) <= width else mask(text)
    return text if len(text) <= width else text[: width - 3] + "..."


def show(value: Data) -> str:
    """The value as a Python programmer would write it, on one line."""
    if isinstance(value, Name):
        return str(value)
    if isinstance(value, ObjectData):
        return f"{value.type_name}({', '.join(f'{name}={show(item)}' for name, item in value.items())})"
    if isinstance(value, dict):
        pairs = value.pairs if isinstance(value, MapData) else value.items()
        return "{" + ", ".join(f"{show(key)}: {show(item)}" for key, item in pairs) + "}"
    if isinstance(value, list):
        items = ", ".join(map(show, value))
        if isinstance(value, SetData):
            return f"{{{items}}}" if value else "set()"
        if isinstance(value, TupleData):
            return f"({items},)" if len(value) == 1 else f"({items})"
        return f"[{items}]"
    return repr(value)


def canonical(value: Data) -> str:
    """Text that is the same for two values that differ at most in the order of their dicts and sets."""
    if isinstance(value, dict):
        pairs = value.pairs if isinstance(value, MapData) else value.items()
        parts = sorted([f"{canonical(key)}:{canonical(item)}" for key, item in pairs])
        return f"{getattr(value, 'type_name', '')}{{{','.join(parts)}}}"
    if isinstance(value, list):
        items = list(map(canonical, value))
        return f"{type(value).__name__[0]}[{','.join(sorted(items) if type(value) is SetData else items)}]"
    return str(value) if type(value) is Name else repr(value)
