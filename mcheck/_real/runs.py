"""The runs that real objects take steps under."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace
from types import ModuleType
from typing import Any, Literal, TypeVar

from mcheck._real.describe import Describer
from mcheck._results.data import same, show
from mcheck._results.masked import labels_in, stands_for
from mcheck._results.result import Choice, Event
from mcheck._runtime.errors import Disabled
from mcheck._runtime.execution import Run, refuse
from mcheck._runtime.hosts import Host
from mcheck._runtime.process import Request
from mcheck._runtime.references import reachable, references
from mcheck._spec.agent import Agent
from mcheck._spec.calls import ARRIVES, REQUEST_LOST
from mcheck._spec.protocol import Protocol
from mcheck._spec.symmetric import Symmetric
from mcheck._spec.tool import Tool
from mcheck._values.codec import Codec, Uncapturable
from mcheck._values.freeze import Freezer, immutable_term
from mcheck._values.loose import SETS
from mcheck._values.stacks.looping import Outlook
from mcheck._values.terms import order_key
from mcheck._values.thaw import deep_copy

T = TypeVar("T")

_FAULTS = ("drop", "duplicate", "crash", "stop")
_MESSAGES = ("send", "deliver", "drop", "duplicate")


def call_outcome(reply: Callable[[], str], error: BaseException | None, fate: str) -> str:
    """How a trace says that a tool call ended."""
    outcome = f"raises {type(error).__name__}" if error else reply()
    if fate != ARRIVES:
        return outcome + (" before taking effect" if fate == REQUEST_LOST else " after taking effect")
    return f"{outcome}: {error}" if error and str(error) else outcome


class ValueRun(Run):
    """A run that can compare and copy values, and that puts the members of a set in a fixed order."""

    def __init__(
        self, mode: Literal["init", "step", "property"], script: Iterable[int], codec: Codec
    ) -> None:
        super().__init__(mode, script)
        self.codec = codec

    def arrange(self, members: Iterable[T], order_insensitive: bool = False) -> list[T]:
        return self.sorted(members)

    def _sort_key(self, member: Any) -> Any:
        kind = type(member)
        if kind is int or kind is str:
            return (1 if kind is int else 2, member)
        keys = self.codec.sort_keys
        key = keys.get(id(member))
        if key is None:
            try:
                key = order_key(Freezer(self.codec).freeze(member))
            except Uncapturable:
                return (6, kind.__name__)
            if id(member) in self.codec.known:
                keys[id(member)] = key
        return key

    def sorted(self, members: Iterable[T]) -> list[T]:
        listed = list(members)
        if len(listed) > 1:
            listed.sort(key=self._sort_key)
        return listed

    def listed(self, options: Iterable[T]) -> Iterable[T]:
        if isinstance(options, Symmetric):
            return options._members
        if type(options) in SETS:
            return self.sorted(frozenset(options))
        return options

    def contents(self, value: object) -> Hashable:
        return immutable_term(self.codec, value)

    def likeness(self, value: object) -> Hashable:
        def held_by(obj: Any) -> list[Any]:
            if issubclass(type(obj), Tool):
                return [obj._mc_object]
            if issubclass(type(obj), Protocol | Agent):
                return sorted(vars(obj).items())
            return []

        def leads_to(obj: Any) -> list[Any]:
            is_code = isinstance(obj, type | ModuleType | Host)
            return held_by(obj) if is_code else [one.target for one in references(obj)]

        try:
            held = [held_by(obj) for obj in reachable([value], leads_to)]
            return Freezer(self.codec, exact=True).freeze([value, *filter(None, held)])  # type: ignore[no-any-return]
        except Uncapturable:  # the step is refused for that
            return None

    def copy(self, value: T, kept: list[Any], verb: str = "holds") -> T:
        try:
            return deep_copy(self.codec, value, kept)
        except Uncapturable as error:
            refuse(f"{verb} {error}.")


class RecordingRun(ValueRun):
    """A run that notes what a trace shows: its choices, its messages and its tool calls."""

    outlook: Outlook | None = None  # for a process to fill in

    def __init__(
        self, mode: Literal["init", "step", "property"], script: Iterable[int], describer: Describer
    ) -> None:
        super().__init__(mode, script, describer.codec)
        self.describer = describer
        self.choices: list[Choice] = []
        self.events: list[Event] = []
        self.line: tuple[str, int] | None = None  # where the step is, if not at the start of its function

    def _allowed(self, options: Sequence[Any], label: str | None) -> Sequence[int]:
        """The positions of the options that this run's branches may take."""
        return range(len(options))

    def pick(self, options: Sequence[Any], label: str | None) -> int:
        name = None if label is None else str(label)
        allowed = self._allowed(options, name)
        position = allowed[super().pick(allowed, name)]
        self.choices.append(Choice(name, self.describer.value(options[position]), position))
        return position

    def event(self, kind: str, source: object = "", target: object = "", *detail: Any) -> None:
        """`detail` is the message or a text, then a call's outcome as text, then whether it was a fault."""
        describer = self.describer
        lanes = [
            describer.name(lane) if issubclass(type(lane), Host) else str(lane) for lane in (source, target)
        ]
        what, outcome, fault = detail + ("", None, False)[len(detail) :]
        text = what if isinstance(what, str) and kind not in _MESSAGES else show(describer.value(what))
        result = None if outcome is None else str(outcome)
        self.events.append(Event(kind, lanes[0], lanes[1], text, result, bool(fault) or kind in _FAULTS))

    def reach(self, line: tuple[str, int] | None) -> None:
        self.line = self.line or line

    def note_blocked(self) -> None:
        for position, event in enumerate(self.events):
            if event.kind == "call" and event.outcome is None:
                self.events[position] = replace(event, outcome="has to wait")

    def calling(self, call: Request, caller: object) -> Callable[[Any, BaseException | None, str], None]:
        def spell(value: Any) -> str:
            return show(self.describer.value(value))

        position = len(self.events)
        self.event("call", caller, call.tool, call.spelling(spell))

        def answered(reply: Any, error: BaseException | None, fate: str) -> None:
            outcome = call_outcome(lambda: spell(reply), error, fate)
            self.events[position] = replace(self.events[position], outcome=outcome, fault=fate != ARRIVES)

        return answered


class FollowingRun(RecordingRun):
    """A run that makes given choices. They go by their values, since options may come in another order.

    It is disabled where it cannot, and it has several branches where several options look the same.
    """

    def __init__(
        self,
        mode: Literal["init", "step", "property"],
        script: Iterable[int],
        describer: Describer,
        wanted: Sequence[Choice],
    ) -> None:
        super().__init__(mode, script, describer)
        self.wanted = wanted

    def _allowed(self, options: Sequence[Any], label: str | None) -> Sequence[int]:
        turn = len(self.choices)
        if turn == len(self.wanted) or not stands_for(self.wanted[turn].label, label):
            self.abort(Disabled())
        choice = self.wanted[turn]
        alike = [at for at, one in enumerate(options) if stands_for(choice.value, self.describer.value(one))]
        if not alike:
            self.abort(Disabled())
        if choice.index in alike and len(alike) > 1 and labels_in(choice.value):
            return [choice.index]  # the others differ from it in what is masked
        return sorted(alike, key=lambda position: position != choice.index)


class RepeatingRun(FollowingRun):
    """Takes a branch again that was taken before in the same state."""

    def _allowed(self, options: Sequence[Any], label: str | None) -> Sequence[int]:
        for choice in self.wanted[len(self.choices) :][:1]:
            if choice.index < len(options) and same(
                self.describer.value(options[choice.index]), choice.value
            ):
                return [choice.index]
        return super()._allowed(options, label)
