"""What the explorer shows for a path: the page's data, with the next steps and properties of each state."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from mcheck._real.interactive import MOST_OFFERS, InteractiveSession, Status, Stop
from mcheck._real.model import Model
from mcheck._real.routes import Move
from mcheck._report.common import wording
from mcheck._report.common.failures import Walk
from mcheck._report.common.wording import clip, inert
from mcheck._report.diagrams.graphviz_io import DrawingError
from mcheck._report.diagrams.pictures import pictures
from mcheck._report.web.page import page_data, shell
from mcheck._results.data import show
from mcheck._results.masked import masked
from mcheck._results.result import Choice, PropertyResult, Step
from mcheck._results.tracefile import show_param
from mcheck._spec.kinds import Kind
from mcheck._spec.protocol import all_params

_ASSETS = Path(__file__).with_name("assets")


class Explorer:
    """The page of `mcheck explore`, and the data that it asks for."""

    def __init__(self, session: InteractiveSession, file: str | None = None) -> None:
        model, self._file = session.model, file
        self._session, self._name, self._params = (
            session,
            model.cls.__name__,
            all_params(model.cls, model.params),
        )
        self.title = wording.protocol_title(self._name, self._params)

    def page(self, command: str) -> str:
        """`command` starts the server again at the same address."""
        panel, style, script = (
            (_ASSETS / f"explorer.{ending}").read_text("utf-8") for ending in ("html", "css", "js")
        )
        data = {"panel": panel, "style": style, "command": inert(masked(command))}
        return shell(self.title, data, f"{script}mcheckExplorer(data);", connect=True)

    def view(self, path: Sequence[int]) -> dict[str, Any]:
        trace, violations, stops = self._session.walk(path)
        described = {name: show_param(value) for name, value in self._params.items()}
        whole = masked(PropertyResult("", Kind.BUILT_IN, "incomplete", trace=trace))
        example = Walk(self._name, whole, self._file, {}, described, violations=masked(violations))
        drawn = {}
        with suppress(DrawingError):
            drawn = pictures(example)
        data = page_data(example, drawn)
        for frame, stop in zip(data["frames"], stops, strict=True):
            frame |= {
                "enabled": [_offer(self._session.model, move) for move in stop.moves[:MOST_OFFERS]],
                "more": max(0, len(stop.moves) - MOST_OFFERS),
                "ending": _ending(stop),
                "properties": [_status(status, stop) for status in stop.properties],
                "others": [],
            }
        starts = [
            {"title": f"start {number}", "notes": _notes(choices)}
            for number, choices in enumerate(self._session.starts, 1)
        ]
        return data | {"path": list(path), "starts": starts}


def _ending(stop: Stop) -> str:
    if stop.raised:
        return "The step raised, so the path ends here."
    if stop.is_end:
        return "This is an end state: nothing more " + ("has to happen." if stop.moves else "can happen.")
    return "" if stop.same_as is None else f"This is the same state as at {wording.state_name(stop.same_as)}."


def _status(status: Status, stop: Stop) -> dict[str, str]:
    kind = status.blank.kind
    if status.failed_at is not None:
        verb, style = ("reached", "holds") if kind is Kind.SOMETIMES else ("violated", "violated")
        words = f"{verb} at {wording.state_name(status.failed_at)}"
    elif status.owed_since is not None:
        words, style = f"owed since {wording.state_name(status.owed_since)}", "mark"
    elif kind is Kind.SOMETIMES:
        words, style = "not reached yet", "faint"
    elif kind is Kind.AT_END and not stop.is_end:
        words, style = "checked at the end", "faint"
    else:
        words, style = "holds so far", "holds"
    return {"name": inert(status.blank.name), "words": words, "style": style}


def _notes(choices: Sequence[Choice]) -> list[str]:
    return [
        inert(clip(wording.choice_text(choice).replace("chose", "choosing", 1), 200))
        for choice in map(masked, choices)
    ]


def _offer(model: Model, move: Move) -> dict[str, Any]:
    rule = move.instance.rule
    actor, args = masked(model.heading(move.instance))
    notes = []
    if rule.shown and not rule.process and "sender" in args:  # a message in flight
        message = show(args["message"]) if "message" in args else "the next message"
        args, notes = {}, [inert(clip(f"{message} from {args['sender']}", 200))]
    title = wording.step_title(Step(rule.name, args, {}, actor=actor))
    notes += _notes(move.choices)
    if move.raises:
        notes.append("raises an exception")
    return {"title": inert(clip(title, 200)), "fault": rule.declared.fault, "notes": notes}
