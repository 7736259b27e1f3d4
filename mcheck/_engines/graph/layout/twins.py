"""Finds out whether `is` between equal strings or integers means in a search what it means on real objects.

A state keeps only the contents of such a value, and loads the first object that had them. That is exact
for as long as no *twin* is stored: another object with the same contents.
"""

from __future__ import annotations

from typing import Any

from mcheck._runtime.errors import Refusal
from mcheck._values.terms import Term

SCALARS = (str, int, bytes)
_FIRST_VALUE = {
    "attribute": 3,
    "item": 3,
    "shared": 3,
    "split": 3,
    "const": 2,
}  # tags and names are no values


class Twins:
    """Is told of all that is stored, and of each such `is`, and refuses a value that has both."""

    def __init__(self) -> None:
        self._first: dict[Any, Any] = {}
        self._doubled: set[Any] = set()
        self._compared: dict[Any, str] = {}  # with the place

    def store(self, *terms: Term, is_copy: bool = False) -> None:
        """`is_copy` says that they were read from a file or from another process."""
        pending = list(terms)
        while pending:
            part = pending.pop()
            if type(part) is frozenset:
                pending += part
            elif type(part) is tuple:
                pending += part[_FIRST_VALUE.get(part[0], 1) :]
            elif type(part) in SCALARS and (self._first.setdefault(part, part) is not part or is_copy):
                self._doubled.add(part)
                self._check(part)

    def compare(self, value: Any, where: str) -> None:
        self._compared.setdefault(value, where)
        self._check(value)

    def _check(self, value: Any) -> None:
        if value in self._doubled and value in self._compared:
            raise Refusal(
                f"has two objects that equal {value!r:.60}, which the `is` at {self._compared[value]} "
                "could tell apart, but a state keeps only the contents of an immutable value. Use ==, or an "
                "Enum for constants."
            )
