"""The content of a sequence diagram: lanes, and rows in which each delivery knows where it was sent."""

from __future__ import annotations

import re
from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Literal

from mcheck._report.common import wording
from mcheck._results.result import Event, Step, Trace

_ARRIVALS = {"deliver": "{}", "drop": "lost: {}", "duplicate": "duplicate: {}"}
_MARKS = {"crash": "crash, restart", "stop": "stop", "timer": "timeout", "wait": "waited", "node": ""}


@dataclass
class Row:
    """One line of the diagram.

    A `box` sits on `lane`, or spans all lanes if that is empty. An `arrival` is a box that a message from
    `peer` reaches. A `call` is an arrow from `lane` to `peer`, and a `reply` is the arrow back.
    """

    step: int
    kind: Literal["box", "arrival", "call", "reply"]
    lane: str
    text: str
    peer: str = ""
    fault: bool = False
    lost: bool = False
    race: int = 0  # as in its event
    sent: int | None = None  # the row that sent the message; None if it was in flight from the start
    pending: list[Event] = field(default_factory=list)  # sent here, and still in flight at the end


@dataclass(frozen=True)
class Diagram:
    lanes: list[str]
    tools: set[str]
    rows: list[Row]


def has_events(trace: Trace) -> bool:
    return any(step.events for step in trace.steps)


def diagram(trace: Trace) -> Diagram:
    rows: list[Row] = []
    flying: dict[tuple[str, str, str], deque[tuple[int, Event]]] = defaultdict(deque)
    for number, step in enumerate(trace.steps, 1):
        first, events = len(rows), list(_drawn_events(step))
        is_nobodys = _is_nobodys(step, events)
        if is_nobodys:
            rows.append(_own_row(number, step, ""))
        for event in events:
            queue = flying[event.source, event.target, event.text]
            if event.kind != "send":
                own, *reply = _rows(number, event, step.actor or "")
                own.race = event.race
                rows += [own, *reply]
                if event.kind in _ARRIVALS and queue:
                    rows[-1].sent, send = queue[0]
                    if send in rows[queue[0][0]].pending:
                        rows[queue[0][0]].pending.remove(send)
                    if event.kind != "duplicate":
                        queue.popleft()
                continue
            if len(rows) == first or rows[-1].lane != event.source or rows[-1].kind == "reply":
                sends = Row(number, "box", event.source, f"sends {event.text}")
                rows.append(sends if is_nobodys else _own_row(number, step, event.source))
            rows[-1].pending.append(event)
            queue.append((len(rows) - 1, event))
        if len(rows) == first:
            rows.append(_own_row(number, step, step.actor or ""))

    tools = {row.peer for row in rows if row.kind == "call"} - {row.lane for row in rows}
    names = {name for row in rows for name in (row.lane, row.peer, *(send.target for send in row.pending))}
    actors = sorted(names - tools - {""}, key=_natural)
    # Between two callers, a tool is reached by both without an arrow crossing a lane.
    middle = 1 if len(actors) == 2 else len(actors)
    return Diagram([*actors[:middle], *sorted(tools - {""}, key=_natural), *actors[middle:]], tools, rows)


def _drawn_events(step: Step) -> Iterator[Event]:
    """The node of a graph that makes a call is named on the call's arrow, and has no row of its own."""
    caller = ""
    for event in step.events:
        if event.kind == "resumes":
            caller = event.text
        elif event.kind == "call" and caller:
            yield replace(event, text=f"{caller}: {event.text}")
            caller = ""
        elif event.kind != "graph":
            yield event


def _is_nobodys(step: Step, events: list[Event]) -> bool:
    """Whether the protocol itself takes the step, as it does a tick, even if it makes some agents act."""
    if step.actor or not events or events[0].kind not in ("send", "call", "partition", "heal"):
        return False
    return not any(event.source in step.args.values() for event in events if event.source)


def _natural(name: str) -> list[str]:
    """Puts agent2 before agent10."""
    return [part.zfill(12) if part.isdigit() else part for part in re.split(r"(\d+)", name)]


def _own_row(number: int, step: Step, lane: str) -> Row:
    args = {name: value for name, value in step.args.items() if value != lane}
    title = wording.call(step.action.removeprefix(f"{lane}."), args)
    if title == lane and step.source and step.source.text:  # the lane's name would say nothing there
        title = step.source.text.strip()
    return Row(number, "box", lane, title, fault=step.fault)


def _rows(number: int, event: Event, actor: str) -> list[Row]:
    if event.kind in _ARRIVALS and event.source and event.target:
        text, lost = _ARRIVALS[event.kind].format(event.text), event.kind == "drop"
        fault = event.fault or event.kind != "deliver"
        return [Row(number, "arrival", event.target, text, event.source, fault, lost)]
    if event.kind == "call" and event.source and event.target and event.source != event.target:
        rows = [Row(number, "call", event.source, event.text, event.target, event.fault)]
        if event.outcome is not None:
            rows.append(Row(number, "reply", event.source, event.outcome, event.target, event.fault))
        return rows
    if event.kind in _MARKS:
        text = ": ".join(filter(None, [_MARKS[event.kind], event.text]))
        return [Row(number, "box", event.source or event.target, text, fault=event.fault)]
    # Any other kind, known or not, is a plain note on its lane.
    lane = "" if event.kind in ("partition", "heal") else event.source or event.target or actor
    own = event if event.source else replace(event, source=lane, target="")
    text = wording.event_text(own).removeprefix(f"{lane} ")
    return [Row(number, "box", lane, text, fault=event.fault)]
