"""A protocol that a person walks through, one step at a time."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

from mcheck._real.cursor import Cursor, Outcome
from mcheck._real.model import Model
from mcheck._real.monitor import Obligations, PropertyMonitor, monitor_for
from mcheck._real.routes import Move
from mcheck._real.traces import trace_of
from mcheck._real.violations import Breach, blank_properties, violation
from mcheck._results.result import PropertyResult, Trace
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


class _Place(NamedTuple):
    """All that is known at the end of a path."""

    stop: Stop
    offers: list[Outcome]
    obligations: list[Obligations]  # of each monitor
    breaches: dict[PropertyMonitor, Breach]  # of the properties that fail here for the first time


class InteractiveSession:
    """A path is the number of an initial state, and then the position of each step among those on offer."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.starts = list(islice(model.starts(), MOST_OFFERS))
        self._monitors = [monitor_for(model, name) for name in blank_properties(model.catalogue)]
        self._places: dict[tuple[int, ...], _Place] = {}  # by path

    def walk(self, path: Sequence[int]) -> tuple[Trace, list[PropertyResult], list[Stop]]:
        """The trace, the properties that it violates, and each state on the way.

        The violations are in order. Each has the part of the trace that ends where it first happens.
        """
        if path[0] >= len(self.starts):
            raise UsageError(_STALE)
        places: list[_Place] = []
        with Cursor(self.model, self.starts[path[0]]) as cursor:
            for depth, pick in enumerate(path):
                if places:
                    if pick >= len(places[-1].offers):
                        raise UsageError(_STALE)
                    cursor.follow(places[-1].offers[pick])
                if (so_far := tuple(path[: depth + 1])) not in self._places:
                    self._places[so_far] = self._look(cursor, places[-1] if places else None)
                places.append(self._places[so_far])
        stops = [place.stop for place in places]
        enabled = [[move.instance for move in stop.moves] for stop in stops]
        violations = [
            violation(self.model, monitor.blank, breach, enabled[:depth])
            for depth, place in enumerate(places)
            for monitor, breach in place.breaches.items()
            if monitor.blank.kind is not Kind.SOMETIMES
        ]
        return trace_of(self.model, cursor.route)[0], violations, stops

    def _look(self, cursor: Cursor, before: _Place | None) -> _Place:
        raised = cursor.route.raises
        offers = [] if raised else [outcome for step in cursor.actions() for outcome in cursor.moves(step)]
        is_end = not raised and not cursor.required_step()
        here = None if raised else cursor.states[-1]
        visits = [at for at, state in enumerate(cursor.states[:-1]) if state == here]
        obligations, breaches, statuses = [], {}, []
        for index, monitor in enumerate(self._monitors):
            owed = before.obligations[index] if before else ()
            failed_at = before.stop.properties[index].failed_at if before else None
            if failed_at is None:
                owed, breach = monitor.look(cursor, owed)
                if is_end:
                    breach = monitor.look_at_end(cursor, owed) or breach
                breach = breach or monitor.look_at_last(cursor)
                for loop in visits:
                    breach = breach or monitor.look_at_loop(cursor, loop, owed)
                if breach:
                    breaches[monitor], failed_at = breach, cursor.depth
            obligations.append(owed)
            since = min((each.since for each in owed if each), default=None)
            statuses.append(Status(monitor.blank, failed_at, since))
        stop = Stop([offer.move for offer in offers], raised, is_end, max(visits, default=None), statuses)
        return _Place(stop, offers, obligations, breaches)
