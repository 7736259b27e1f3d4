"""Leaves out of a state pydantic's record of which fields were assigned, for as long as nothing reads it.

`x.items |= y` assigns the field and `x.items.update(y)` does not, so the record would tell apart states that
are the same to nearly all code. A thawed model gets a `Forgotten` in its place. Python and pydantic's
extension module both reach the record through its slot, so a descriptor in front of that sees every read.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache
from typing import Any, ClassVar

from mcheck._runtime.hosts import fields
from mcheck._runtime.patching import Patches
from mcheck._values.external.ownership import Machinery

ASSIGNED = "__pydantic_fields_set__"
# These only add to the record, or hand it on to a copy. The lambdas are those that set an attribute.
_KEEPERS = frozenset(
    {"__setattr__", "_model_field_setattr_handler", "_setattr_handler", "<lambda>"}
    | {"__copy__", "__deepcopy__", "model_copy"}
)


class Forgotten(set[str]):
    """Stands for a record that the state has not kept."""

    __slots__ = ()
    on_read: ClassVar[Callable[[], object]]  # not in an instance, which must refer to no other data


class _WatchedSlot(Machinery):
    """Behaves as the slot does, and tells of each read of a forgotten record."""

    def __init__(self, slot: Any) -> None:
        self._slot = slot

    def __get__(self, model: object, owner: type | None = None) -> Any:
        record = self._slot.__get__(model, owner)
        if isinstance(record, Forgotten):
            reader = sys._getframe(1)
            is_pydantics = reader.f_globals.get("__name__") in ("pydantic.main", "pydantic.root_model")
            if not (reader.f_code is fields.__code__ or (is_pydantics and reader.f_code.co_name in _KEEPERS)):
                type(record).on_read()
        return record

    def __set__(self, model: object, record: object) -> None:
        self._slot.__set__(model, record)

    def __delete__(self, model: object) -> None:
        self._slot.__delete__(model)


@cache
def _watching(owner: type) -> Patches:
    patches = Patches()
    patches.replace(owner, ASSIGNED, _WatchedSlot(vars(owner)[ASSIGNED]))
    return patches


class Forgetting(ExitStack):
    """Makes forgotten records, and watches their slots until it is closed."""

    def __init__(self, on_read: Callable[[], object]) -> None:
        super().__init__()
        self._record: type[Forgotten] = type("Forgotten", (Forgotten,), {"__slots__": (), "on_read": on_read})
        self._watched: set[type] = set()

    def record_for(self, cls: type) -> Forgotten:
        if cls not in self._watched:
            self._watched.add(cls)
            self.enter_context(_watching(next(base for base in cls.__mro__ if ASSIGNED in vars(base))))
        return self._record()
