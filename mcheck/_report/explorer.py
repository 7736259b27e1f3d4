"""What the explorer shows for a path: the page's data, with the next steps and properties of each state."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from mcheck._check import tour
from mcheck._check.data import show
from mcheck._check.replay_watch import Breach, Debts, Watch
from mcheck._check.result import Choice, PropertyResult, Step
from mcheck._check.session import all_params
from mcheck._check.stepper import Stepper
from mcheck._check.summary import blank_properties
from mcheck._check.tracefile import Counterexample, show_param
from mcheck._check.traces import Retelling
from mcheck._compile.compiled import Compiled, same
from mcheck._model.errors import UsageError
from mcheck._report import wording
from mcheck._report.graphviz_io import DrawingError
from mcheck._report.page import page_data, shell
from mcheck._report.render import pictures
from mcheck._report.wording import clip, inert

_ASSETS = Path(__file__).with_name("assets")
_MOST_OFFERS = 500
_STALE = "The protocol has no such path. If its file has changed, start again."


class Explorer:
    """A path is the number of an initial state, and then the position of each step among those enabled."""

    def __init__(self, session: tour.Tour, cls: type, params: Mapping[str, Any]) -> None:
        self._session, self._name, self._params = session, cls.__name__, all_params(cls, params)
        self.title = wording.protocol_title(self._name, self._params)

    def page(self) -> str:
        panel, style, script = (
            (_ASSETS / f"explorer.{ending}").read_text("utf-8") for ending in ("html", "css", "js")
        )
        return shell(
            self.title, {"panel": panel, "style": style}, f"{script}mcheckExplorer(data);", connect=True
        )

    def view(self, path: Sequence[int]) -> dict[str, Any]:
        found, panels, starts = self._session.do(lambda compiled: _Walk(compiled, path).told())
        described = {name: show_param(value) for name, value in self._params.items()}
        example = Counterexample(self._name, found, opaque_params=described)
        drawn = {}
        with suppress(DrawingError):
            drawn = pictures(example)
        data = page_data(example, drawn)
        for frame, panel in zip(data["frames"], panels, strict=True):
            frame |= panel | {"others": []}
        return data | {"path": list(path), "starts": starts}


class _Walk:
    def __init__(self, compiled: Compiled, path: Sequence[int]) -> None:
        if not compiled.initial.has(path[0]):
            raise UsageError(_STALE)
        self.compiled, self.path = compiled, path
        self.route = tour.start(compiled, path[0])
        self.watches = [Watch(compiled, name) for name in blank_properties(compiled)]
        self.debts: dict[Watch, Debts] = dict.fromkeys(self.watches, ())
        self.first: dict[Watch, int] = {}  # the step at which each was violated, or a @sometimes reached
        self.breaches: list[tuple[Watch, Breach]] = []  # in the latest state

    def told(self) -> tuple[PropertyResult, list[dict[str, Any]], list[dict[str, Any]]]:
        panels = []
        for pick in [*self.path[1:], None]:
            raised = len(self.route.states) == len(self.route.taken)
            moves = [] if raised else tour.moves(self.compiled, self.route.states[-1])
            self.breaches = []
            panels.append(
                {
                    "enabled": list(map(_offer, moves[:_MOST_OFFERS])),
                    "more": max(0, len(moves) - _MOST_OFFERS),
                    "ending": "The step raised, so the path ends here." if raised else self._ending(moves),
                    "properties": [self._judge(watch, raised) for watch in self.watches],
                }
            )
            if pick is not None:
                if pick >= len(moves):
                    raise UsageError(_STALE)
                tour.follow(self.route, moves[pick])
        if self.breaches:
            watch, breach = self.breaches[0]
            found = watch.confirmed(breach)
        else:
            found = replace(self.watches[0].blank, trace=Retelling(self.compiled, self.route).trace())
        return found, panels, self._starts()

    def _ending(self, moves: list[tour.Move]) -> str:
        if all(move.instance.rule.declared.optional for move in moves):
            return "This is an end state: nothing more " + ("has to happen." if moves else "can happen.")
        visits = self._visits()
        return f"This is the same state as at {wording.state_name(visits[-1])}." if visits else ""

    def _visits(self) -> list[int]:
        *earlier, state = self.route.states
        return [index for index, other in enumerate(earlier) if same(other, state)]

    def _judge(self, watch: Watch, raised: bool) -> dict[str, str]:
        route, kind, now = self.route, watch.blank.kind, len(self.route.taken)
        self.debts[watch], breach = watch.look(route, self.debts[watch])
        for loop in self._visits() if any(self.debts[watch]) and not raised else ():
            breach = breach or watch.look_at_loop(replace(route, loop=loop), self.debts[watch])
        if breach:
            self.first.setdefault(watch, now)
            self.breaches += [(watch, breach)] * (kind != "sometimes")
        if watch in self.first:
            verb, style = ("reached", "holds") if kind == "sometimes" else ("violated", "violated")
            words = f"{verb} at {wording.state_name(self.first[watch])}"
        elif owed := [debt for debt in self.debts[watch] if debt]:
            words, style = f"owed since {wording.state_name(min(owed).since)}", "mark"
        elif kind == "sometimes":
            words, style = "not reached yet", "faint"
        elif kind == "at_end" and (raised or not tour.is_end(self.compiled, route.states[-1])):
            words, style = "checked at the end", "faint"
        else:
            words, style = "holds so far", "holds"
        return {"name": inert(watch.name), "words": words, "style": style}

    def _starts(self) -> list[dict[str, Any]]:
        starts = []
        for number in filter(self.compiled.initial.has, range(_MOST_OFFERS)):
            with Stepper(self.compiled, number) as stepper:
                starts.append({"title": f"start {number + 1}", "notes": _notes(stepper.initial_choices)})
        return starts


def _notes(choices: Sequence[Choice]) -> list[str]:
    return [
        inert(clip(wording.choice_text(choice).replace("chose", "choosing", 1), 200)) for choice in choices
    ]


def _offer(move: tour.Move) -> dict[str, Any]:
    rule = move.instance.rule
    args, notes = move.args, []
    if rule.shown and not rule.process and "sender" in args:  # a message in flight
        message = show(args["message"]) if "message" in args else "the next message"
        args, notes = {}, [inert(clip(f"{message} from {args['sender']}", 200))]
    title = wording.step_title(Step(rule.name, args, {}, actor=move.actor))
    notes += _notes(move.choices) + ["raises an exception"] * (move.successor is None)
    return {"title": inert(clip(title, 200)), "fault": rule.declared.fault, "notes": notes}
