"""A `match` statement. Its patterns have no hooks, so they are followed as a call into C is."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from mcheck._engines.scenario.memory.accesses import pause
from mcheck._engines.scenario.memory.objects import may_change
from mcheck._engines.scenario.memory.unwatched import After, open_call
from mcheck._engines.scenario.steps import READ, Footprint, Location
from mcheck._engines.scenario.world.kernel import world
from mcheck._native import call_followed


class Match:
    """One run of the statement, until it has found its case. Threads can switch in each guard."""

    def __init__(self, subject: Any) -> None:
        self._held = [subject]
        self._close: After = None

    def try_patterns(self, site: str | None, accesses: Sequence[Callable[[None], object]]) -> None:
        """Begin those up to the next guard. Each of the `accesses` notes a variable that they use."""
        self.end_patterns()
        [subject] = self._held
        if not accesses and not may_change(subject):
            return
        footprint: Footprint = {}

        def observe(location: Location, mode: int) -> None:
            footprint[location] = footprint.get(location, 0) | mode

        pause(site, READ)
        world.observers.append(observe)
        world.current.atomic += 1
        try:
            for access in accesses:
                with suppress(Exception):  # the pattern will raise it, if it gets that far
                    call_followed(partial(access, None))
        finally:
            world.current.atomic -= 1
            world.observers.remove(observe)
        self._close = open_call(site, (subject,), footprint)

    def end_patterns(self) -> None:
        close, self._close = self._close, None
        if close:
            close(None)

    def end(self) -> None:
        """If the subject dies here, its finalizer is the scenario's code."""
        self.end_patterns()
        call_followed(self._held.clear)
