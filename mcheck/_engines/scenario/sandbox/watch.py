"""Looks at a running execution from outside, for what it cannot notice itself."""

from __future__ import annotations

import shutil

from mcheck._engines.limits import monotonic
from mcheck._engines.scenario.board import Board
from mcheck._engines.scenario.system.outsiders import thread_states

BETWEEN_LOOKS = 0.05  # seconds
_IDLE_LOOKS = 8  # in a row. A thread may sleep for an instant, but a wait for real lasts


class Watch:
    """Goes by the states of the execution's threads and never by the time that it has taken.

    A thread that a loaded machine holds up is runnable, and one that is suspended is stopped. Neither sleeps.
    """

    def __init__(self, board: Board, folder: str) -> None:
        self._board, self._folder = board, folder
        self._looked = self._measured = monotonic()
        self._idle, self._length = 0, 0
        self._free: int | None = None

    def is_blocked(self, *, was_busy: bool) -> bool:
        """Whether every thread has been asleep in the kernel, in one step, for several looks."""
        if monotonic() - self._looked < BETWEEN_LOOKS:
            return False
        self._looked, length, self._length = monotonic(), self._length, self._board.length
        is_idle = (
            not was_busy
            and length == self._length
            and not self._board.importing
            and set(thread_states(self._board.process)) == {b"S"}
        )
        self._idle = self._idle + 1 if is_idle else 0
        return self._idle >= _IDLE_LOOKS

    def fills_the_disk(self) -> bool:
        """Whether half of the space that was free at the first look has gone. Others need the rest."""
        if monotonic() - self._measured < BETWEEN_LOOKS:
            return False
        self._measured, free = monotonic(), shutil.disk_usage(self._folder).free
        self._free = self._free or free
        return free < self._free // 2
