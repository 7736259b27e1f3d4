"""Spares a read of an escaped object its conflict with every step of every library.

Once watched code has read such an object, its digest is taken after each step. A step that changes it is
thereby known to write it, and the other steps of libraries commute with further reads. Of the steps before
that first read nothing is known, so each read conflicts with the last of them that ran a library, and through
it with the rest.
"""

from __future__ import annotations

from collections.abc import Iterable

from mcheck._engines.scenario.steps import CHANGES, LIBRARIES, LIBRARY_STATE, READ, WRITE, Location
from mcheck._engines.scenario.world.kernel import world
from mcheck._native import changed_digests, new_epoch

_MOST_FOLLOWED = 300  # objects, whose digests take about as long as the rest of a step


class EscapedReads:
    """Follows the escaped objects that the user's code has read."""

    def __init__(self) -> None:
        self._digests: dict[
            int, int | None
        ] = {}  # by number. It is None until the step of the first read ends
        self._since: dict[int, Location | None] = {}  # the last step of a library that each digest has missed
        self._given_up: set[int] = set()
        self._last: Location | None = None  # stands for the last step that ran a library

    def note(self, numbers: Iterable[int]) -> bool:
        """Add reads of these objects to the step. False if it has to conflict with all libraries instead."""
        are_followed = True
        for number in numbers:
            if number not in self._since:
                are_followed = False
                if number not in self._given_up and len(self._digests) < _MOST_FOLLOWED:
                    self._digests[number] = None
            elif missed := self._since[number]:
                world.footprint.setdefault(missed, READ)
        return are_followed

    def after_step(self) -> None:
        footprint = world.footprint
        has_run_library = footprint.get(LIBRARY_STATE, 0) & WRITE
        if has_run_library:
            self._last = LIBRARIES, (world.actor.number, world.actor.steps)
            footprint[self._last] = WRITE
        if not self._digests:
            return
        for number, digest in changed_digests(self._digests).items():
            is_explained = footprint.get((number, None), 0) & CHANGES and not has_run_library
            if number in self._since and not is_explained:
                footprint[number, None] = footprint.get((number, None), 0) | WRITE
            self._since.setdefault(number, self._last)
            self._digests[number] = digest
            if digest is None:  # it has died, or cannot be compared
                del self._digests[number], self._since[number]
                self._given_up.add(number)
        new_epoch()  # so that no object which is made from now on can be taken for an earlier one


escaped_reads = EscapedReads()
