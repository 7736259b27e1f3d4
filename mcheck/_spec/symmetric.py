"""Interchangeable identities."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from typing import Any, NoReturn, final

from mcheck._runtime.errors import ModelError
from mcheck._runtime.execution import current
from mcheck._runtime.stored import stored_as

MAX_IDENTITIES = 256


class IdentityError(ModelError, TypeError):
    """Code treated interchangeable identities as if they had an order or a number."""


@stored_as("mcheck._model.symmetric:Identity")
@final
class Identity:
    """One member of a `Symmetric` set. It can be compared for equality, hashed and printed."""

    __slots__ = ("_index", "_name", "_size")
    __module__ = "mcheck"

    def __init__(self, name: str, size: int, index: int) -> None:
        self._name, self._size, self._index = name, size, index

    def _number(self) -> int:
        """The index that it shows, which an audit varies."""
        run = current.get()
        return run.number(self._index, self._size) if run else self._index

    def __repr__(self) -> str:
        return f"{self._name}{1 + self._number()}"

    def __format__(self, spec: str) -> str:
        return format(repr(self), spec)

    def __reduce__(self) -> tuple[Any, ...]:
        return _numbered, (self._name, self._size, self._number())

    def __copy__(self) -> Identity:
        return self

    def __deepcopy__(self, memo: object) -> Identity:
        return self

    def _unordered(self, *_: object) -> NoReturn:
        raise IdentityError(
            f"{self} is a symmetric identity: it has no order and no number, because mcheck explores one "
            "naming and takes the others to behave alike. Use choose() to pick one, or use plain numbers "
            "or strings if their order matters."
        )

    __lt__ = __le__ = __gt__ = __ge__ = __int__ = __index__ = __float__ = __neg__ = _unordered
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __mod__ = __pow__ = _unordered
    __floordiv__ = __truediv__ = _unordered


@cache
def _members(name: str, size: int) -> tuple[Identity, ...]:
    return tuple(Identity(name, size, index) for index in range(size))


def identity(name: str, size: int, index: int) -> Identity:
    """The one object for an identity, so that equality and hashing are Python's own."""
    return _members(name, size)[index]


def _numbered(name: str, size: int, number: int) -> Identity:
    return next(member for member in _members(name, size) if member._number() == number)


@stored_as("mcheck._model.symmetric:Symmetric")
@final
class Symmetric:
    """`n` interchangeable identities, printed `name1`, `name2` and so on.

    States that differ only in which identity is which are explored once.
    """

    __slots__ = ("_members", "_name")
    __module__ = "mcheck"

    def __init__(self, name: str, n: int) -> None:
        if not isinstance(name, str) or not name or type(n) is not int or not 0 <= n <= MAX_IDENTITIES:
            raise ModelError(
                f"Symmetric({name!r}, {n!r}) needs a name and a count from 0 to {MAX_IDENTITIES}, "
                "as in Symmetric('node', 3)."
            )
        self._name = name
        self._members = _members(name, n)

    def __iter__(self) -> Iterator[Identity]:
        run = current.get()
        return iter(run.arrange_identities(self._members) if run else self._members)

    def __len__(self) -> int:
        return len(self._members)

    def __contains__(self, item: object) -> bool:
        return type(item) is Identity and item._name == self._name and item._size == len(self._members)

    def __eq__(self, other: object) -> bool:
        return type(other) is Symmetric and (self._name, len(self)) == (other._name, len(other))

    def __hash__(self) -> int:
        return hash((self._name, len(self)))

    def __repr__(self) -> str:
        return f"Symmetric({self._name!r}, {len(self)})"

    def __reduce__(self) -> tuple[Any, ...]:
        return Symmetric, (self._name, len(self))

    def __getitem__(self, index: object) -> NoReturn:
        raise IdentityError(
            f"{self} cannot be indexed: its identities are interchangeable, so none is the first. "
            "Use choose() to pick one."
        )
