"""Numbers for the objects that an execution touches, which unlike addresses are never used twice."""

from __future__ import annotations

import gc
import sys
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from types import ModuleType
from typing import Any

from mcheck._engines.scenario.steps import RESERVED
from mcheck._native import epoch_of

_RECYCLED = (list, dict, tuple, slice)  # Python reuses their memory, so their age is unknown


class Names:
    """Numbers objects in the order in which they are first touched, and keeps none alive for long."""

    def __init__(self) -> None:
        self.numbers: dict[int, int] = {}  # by id
        self.kinds = [""] * len(RESERVED)  # by number: what another execution can tell of the object
        self.births: dict[int, str] = {}  # by epoch: the step in which its objects were made
        self._weak: list[Any] = []
        self._strong: dict[int, Any] = {}  # those that take no weak reference
        self._sweeps = 0

    def of(self, obj: Any, kind: str | None = None) -> int:
        number = self.numbers.get(id(obj))
        if number is None:
            if type(obj) is ModuleType:
                return self.of(vars(obj), obj.__name__)
            number = self.alias(obj, len(self.kinds))
            birth = "" if type(obj) in _RECYCLED else self.births.get(epoch_of(obj), "")
            self.kinds.append(kind or type(obj).__name__ + birth)
        return number

    def alias(self, obj: Any, number: int) -> int:
        """Give an object the number of another, as an instance's `__dict__` has the instance's."""
        key = id(obj)
        self.numbers[key] = number
        if type(obj).__weakrefoffset__:
            self._weak.append(weakref.ref(obj, partial(self.numbers.pop, key)))
        else:
            self._strong[key] = obj
        return number

    @contextmanager
    def released(self) -> Iterator[None]:
        """Let go of all that the garbage collector tracks, and then take hold again of what has survived."""
        self._let_go()
        keys = {key for key, obj in self._strong.items() if gc.is_tracked(obj)}
        numbers = {key: self.numbers.pop(key) for key in keys}
        for key in keys:
            del self._strong[key]
        try:
            yield
        finally:
            for obj in gc.get_objects():
                if id(obj) in numbers:
                    self.alias(obj, numbers[id(obj)])

    def sweep(self) -> None:
        """Let go of the objects that nothing else refers to, so that their finalizers run."""
        self._sweeps += 1
        if self._sweeps * 100 >= len(self._strong):
            self._sweeps = 0
            self._let_go()

    def _let_go(self) -> None:
        strong, count = self._strong, sys.getrefcount
        for key in [key for key in strong if count(strong[key]) == 2]:
            if key in strong:
                del self.numbers[key], strong[key]
