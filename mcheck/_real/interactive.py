"""A protocol that a person walks through, one step at a time."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from mcheck._real.cursor import Cursor, Outcome
from mcheck._real.model import Model
from mcheck._real.monitor import Obligations, PropertyMonitor, monitor_for
from mcheck._real.routes import Move
from mcheck._real.traces import trace_of
from mcheck._real.violations import blank_properties, violation
from mcheck._results.result import PropertyResult
from mcheck._runtime.errors import UsageError
from mcheck._spec.kinds import Kind

MOST_OFFERS = 500  # initial states, or steps in one state
_STALE = "The protocol has no such path. If its file has changed, start again."


class Status(NamedTuple):
    """How one property stands at some state of a walk."""

    blank: PropertyResult
    failed_at: int | None  # the first state in which it was violated, or a @sometimes was true
    owed_since: int | None


class Stop(NamedTuple):
    """One state of a walk."""

    moves: list[Move]  # that can be taken from it
    raised: bool  # the step to it did, so it is no state
    is_end: bool
    same_as: int | None  # the latest earlier state that it equals
    properties: list[Status]


class InteractiveSession:
    """A path is the number of an initial state, and then the position of each step among those on offer."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.starts = list(islice(model.starts(), MOST_OFFERS))
        self._monitors = [monitor_for(model, name) for name in blank_properties(model.catalogue)]
        self._offers: dict[tuple[int, ...], list[Outcome]] = {}  # by path

    def walk(self, path: Sequence[int]) -> tuple[PropertyResult, list[Stop]]:
        """The trace, under a property that it violates if there is one, and each state on the way."""
        if path[0] >= len(self.starts):
            raise UsageError(_STALE)
        obligations: dict[PropertyMonitor, Obligations] = dict.fromkeys(self._monitors, ())
        failed_at: dict[PropertyMonitor, int] = {}
        stops: list[Stop] = []
        with Cursor(self.model, self.starts[path[0]]) as cursor:
            for depth, pick in enumerate([*path[1:], None]):
                raised = cursor.route.raises
                offers = [] if raised else self._offered(cursor, tuple(path[: depth + 1]))
                is_end = not raised and not cursor.required_step()
                here = None if raised else cursor.states[-1]
                visits = [at for at, state in enumerate(cursor.states[:-1]) if state == here]
                breaches, statuses = {}, []
                for monitor in self._monitors:
                    owed, breach = monitor.look(cursor, obligations[monitor])
                    if is_end:
                        breach = monitor.look_at_end(cursor, owed) or breach
                    for loop in visits:
                        breach = breach or monitor.look_at_loop(cursor, loop, owed)
                    if breach:
                        breaches[monitor] = breach
                        failed_at.setdefault(monitor, depth)
                    obligations[monitor] = owed
                    since = min((each.since for each in owed if each), default=None)
                    statuses.append(Status(monitor.blank, failed_at.get(monitor), since))
                stops.append(
                    Stop(
                        [offer.move for offer in offers], raised, is_end, max(visits, default=None), statuses
                    )
                )
                if pick is not None:
                    if pick >= len(offers):
                        raise UsageError(_STALE)
                    cursor.follow(offers[pick])
        enabled = [[move.instance for move in stop.moves] for stop in stops[:-1]]
        for monitor, breach in breaches.items():
            if monitor.blank.kind is not Kind.SOMETIMES:
                return violation(self.model, monitor.blank, breach, enabled), stops
        return replace(self._monitors[0].blank, trace=trace_of(self.model, cursor.route)[0]), stops

    def _offered(self, cursor: Cursor, path: tuple[int, ...]) -> list[Outcome]:
        if path not in self._offers:
            self._offers[path] = [outcome for step in cursor.actions() for outcome in cursor.moves(step)]
        return self._offers[path]
