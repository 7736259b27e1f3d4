"""Numbers for the objects that an execution touches, which unlike addresses are never used twice.

An object keeps its number in its own header (`native/scenario/heap.c`), so nothing here keeps it alive.
"""

from __future__ import annotations

from bisect import bisect

from mcheck._engines.scenario.steps import RESERVED
from mcheck._native import known_number, new_epoch, number_of


class Names:
    """Numbers objects in the order in which they are first touched."""

    of = staticmethod(number_of)
    known = staticmethod(known_number)

    def __init__(self) -> None:
        self.origins: list[tuple[type, int]] = [(object, 0)] * len(RESERVED)  # each one's class and epoch
        self.escaped: set[int] = set()  # those that a library has had, and may have kept
        self._first_epochs: list[int] = []
        self._births = [""]

    def __len__(self) -> int:
        return len(self.origins)

    def epoch(self, number: int) -> int:
        return self.origins[number][1]

    def begin_births(self, label: str) -> None:
        """Say how another execution can recognise the objects that are made from now on."""
        self._first_epochs.append(new_epoch())
        self._births.append(label)

    def kinds(self) -> list[str]:
        """For each number, all that another execution can tell of the object."""
        return [cls.__name__ + self._births[bisect(self._first_epochs, epoch)] for cls, epoch in self.origins]
