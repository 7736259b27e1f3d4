"""A process in progress: straight-line code that pauses, so that other steps can run."""

from __future__ import annotations

import linecache
from collections.abc import Callable, Coroutine, Hashable
from dataclasses import dataclass
from types import FrameType
from typing import Any, NamedTuple, NoReturn, Protocol, TypeVar

from mcheck._runtime.errors import Disabled
from mcheck._runtime.execution import Run, refuse, require
from mcheck._runtime.places import place

T = TypeVar("T")
UNKNOWN: Any = object()
BLOCKED: Any = object()


class Request(Protocol):
    """A tool call that has been made, and has yet to be carried out."""

    tool: Any
    arguments: tuple[Any, ...]
    keywords: dict[str, Any]
    line: tuple[str, int] | None

    def spelling(self, spell: Callable[[Any], str] = repr) -> str: ...

    def perform(self) -> Any: ...


@dataclass(frozen=True)
class Wait:
    """What a process is waiting for, when it is not a tool's reply."""

    line: tuple[str, int] | None
    reason: str = ""  # why it will never go on

    def __str__(self) -> str:
        text = linecache.getline(*self.line).strip() if self.line else ""
        for start in ("wait_until(lambda: ", "wait_until("):
            if start in text and text.endswith(")"):
                return text.partition(start)[2][:-1]
        return text or "its condition"


class Task(NamedTuple):
    """One instance of a `@process` method."""

    key: Hashable  # in the ledger
    actor: Any  # its name in traces
    function: Callable[..., Any]
    host: Any
    keywords: dict[str, Any]


class Process:
    """A task in progress. A subclass says how it is suspended: on a thread, or by replay."""

    recalls = False  # whether `recall` is worth asking
    is_stepped = False  # whether it is a protocol's, so that nothing of a tool may be kept across a call
    last_loop: Any = None  # the event loop that has its cancelled calls, which outlive it

    def __init__(self, task: Task, run: Run) -> None:
        self.task = task
        self.run = run  # of the step in progress
        self.loop: Any = None  # the event loop that it is running on
        self.coroutine: Coroutine[Any, Any, Any] | None = None  # of an `async def`
        self.atomic = 0  # how many tool calls and conditions it is inside
        self.pending: Request | Wait | None = None  # what its next step begins with
        self.is_stepped = True
        self._opening = True  # it has yet to reach its first call
        self._chose_first = False  # this step began with a choice, and has not ended at its first call

    def step(self) -> None:
        """Take the next step in the state that `run` was given."""
        raise NotImplementedError

    def _suspend(self, frame: FrameType | None, operands: object) -> None:
        """End this step, and return in the next one."""
        raise NotImplementedError

    def _touched_state(self) -> bool:
        """Whether the opening code read or wrote any state but tools."""
        raise NotImplementedError

    def _has_chosen(self) -> bool:
        return bool(self.run.widths)

    def pick(self, options: list[Any], label: str | None) -> int:
        return self.run.pick(options, label)

    def at_home(self, work: Callable[[], T]) -> T:
        """Do something on the thread that made the tools, to which some of them are tied."""
        return work()

    def note(self, call: Request, outcome: tuple[str, object]) -> None:
        """Take note of what a tool "gave" or "raised"."""

    def recall(self, name: str) -> Any:
        """Pause at a call of this method and give its reply, if that is known. Otherwise give UNKNOWN."""
        return UNKNOWN

    def pause(
        self, pending: Request | Wait | None = None, frame: FrameType | None = None, operands: object = None
    ) -> None:
        """End the step here, unless it is the first and has done nothing that others could notice.

        With a `frame`, that frame's callers and `operands` are all there is to the process's state.
        Without one, its history identifies it.
        """
        if self.run.aborted:
            self.run.abort(self.run.aborted)
        self.pending = pending
        self._chose_first = False
        if self._opening:
            self._opening = False
            # An opening choose() is kept apart from a wait, or the options that block would be lost.
            if not self._touched_state() and not (type(pending) is Wait and self._has_chosen()):
                self._chose_first = self._has_chosen()
                return
        self._suspend(frame if self.loop is None or self.loop.simple else None, operands)

    def cancelled_calls(self) -> list[Request]:
        """Those that may yet take effect."""
        return [orphan.call for orphan in self.last_loop.orphans()] if self.last_loop else []

    def hold_up(self, pending: Request | Wait, frame: FrameType | None, operands: object = None) -> None:
        """Pause for something that blocks the whole process. Cancelled calls may take effect meanwhile."""
        while calls := self.cancelled_calls():
            self.pause(pending, frame, (operands, calls))
            ending = "the wait ends" if type(pending) is Wait else "the blocking call returns"
            if not self.last_loop.land_orphan(ending):
                return
        self.pause(pending, frame, operands)

    def make_call(self, call: Request, frame: FrameType | None) -> Any:
        """End the step, and begin the next one with this call."""
        self.hold_up(call, frame)
        reply = self.attempt(call)
        return self.make_call(call, frame) if reply is BLOCKED else reply

    def attempt(self, call: Request) -> Any:
        """Carry a call out. Gives BLOCKED if it cannot be, and the step has an opening choice to keep."""
        if not self._chose_first:
            return call.perform()
        run, involved, self._chose_first = self.run, (call.tool, call.arguments, call.keywords), False
        before = run.likeness(involved)
        try:
            return call.perform()
        except Disabled:
            if run.is_optional:
                raise
        run.aborted = None
        if run.likeness(involved) != before:
            refuse(
                f"begins with choose() and then calls {call}, which changes something before its require() "
                "fails. Test first, or put wait_until(lambda: True) before the call."
            )
        run.note_blocked()
        return BLOCKED

    def stuck(self, reason: str) -> NoReturn:
        """End the step, with no step to follow it."""
        self.pause(Wait(None, reason))
        require(False)
        raise AssertionError("require() returned")

    def give_up(self, reason: str) -> NoReturn:
        """End the search as incomplete. Until it ends, the process takes steps that do nothing."""
        self._stop_search(reason)
        while True:
            self.pause()

    def _stop_search(self, reason: str) -> None:
        pass

    def assume(self, fact: str) -> None:
        """Add a line to the result's `assumed`."""

    def hindrance(self) -> str:
        """Why the process is unfinished, in a state where it can change nothing."""
        pending, actor = self.pending, self.task.actor
        where = f" ({place(*pending.line)})" if pending and pending.line else ""
        if isinstance(pending, Wait):
            return f"{actor} never finishes: {pending.reason or f'it waits for ever until {pending}{where}.'}"
        at = f" at {pending}{where}" if pending else ""
        return f"{actor} never finishes: it gets no further{at}, and no other step changes that."
