"""Tool calls, `choose` and `wait_until` in a scenario. `_spec/calls.py` does the calls themselves."""

from __future__ import annotations

import asyncio
import linecache
import sys
from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar, copy_context
from functools import partial
from types import FrameType, SimpleNamespace
from typing import Any, NoReturn, TypeVar

from mcheck._engines.scenario.memory.accesses import Judged, access_attribute
from mcheck._engines.scenario.memory.effects import before_call
from mcheck._engines.scenario.memory.objects import may_change
from mcheck._engines.scenario.memory.spins import spins
from mcheck._engines.scenario.memory.unwatched import After, account_for
from mcheck._engines.scenario.steps import CHANGES, CONTENDED, OPTIONS, PEEK, READ, WRITE, Footprint, Location
from mcheck._engines.scenario.system import threads
from mcheck._engines.scenario.system.loops import Arrival, Entry, Loop, state_of
from mcheck._engines.scenario.system.redirect import patches
from mcheck._engines.scenario.world.actors import PendingCall, Strand, Wait
from mcheck._engines.scenario.world.kernel import Unavailable, as_reads, world
from mcheck._native import call_followed, quietly
from mcheck._real.runs import ValueRun
from mcheck._runtime import execution, process
from mcheck._runtime.asyncio.waits import tool_reply
from mcheck._runtime.errors import Abort, Disabled, Refusal
from mcheck._runtime.process import Process, Request, Task
from mcheck._spec.calls import DELETE, GET, SET, Call
from mcheck._spec.process import is_met
from mcheck._values.codec import Codec, Uncapturable
from mcheck._values.thaw import deep_copy

T = TypeVar("T")
_ATOMIC = "each tool call is atomic"


class ScenarioRun(ValueRun):
    """The one run of an execution. What it is doing depends on the thread that asks."""

    makes_tools_anywhere = keeps_coroutines = True
    is_short_form = False

    def __init__(self) -> None:
        self.setup: Strand | None = None  # the thread of `__init__`, while that runs
        super().__init__("step", (), Codec())

    @property
    def mode(self) -> Any:
        if world.judging or not world.is_live():
            return "property"
        return "init" if world.current is self.setup else "step"

    @mode.setter
    def mode(self, _: Any) -> None:
        pass

    @property  # type: ignore[override]
    def process(self) -> Caller | None:
        if self.mode != "step":
            return None
        strand = world.current
        strand.caller = strand.caller or Caller(strand)
        return strand.caller  # type: ignore[no-any-return]

    @process.setter
    def process(self, _: Any) -> None:
        pass

    def abort(self, reason: Abort) -> NoReturn:
        if isinstance(reason, Refusal):
            world.director.refuse(reason.fact, reason.line)
        if world.current.atomic or self.mode == "init":
            raise reason
        world.director.refuse(
            "calls require(), or choose() with no options, but real code cannot take back a "
            "step. To wait, use "
            "wait_until(lambda: ...)."
        )

    def pick(self, options: Sequence[Any], label: str | None) -> int:
        position = world.choose(len(options))
        if len(options) > 1:
            spins.progress()
        if world.narrator:
            world.narrator.chose(label, options, position)
        return position

    def listed(self, options: Iterable[T]) -> Iterable[T]:
        _read(options)
        with world.aside():
            return super().listed(options)

    def copy(self, value: T, kept: list[Any], verb: str = "holds") -> T:
        """What cannot be copied, such as a lock or a stream, is passed as it is."""
        _read(value)
        with world.aside():
            try:
                return deep_copy(self.codec, value, kept)
            except Uncapturable:
                return value

    def note_use(self, held: object, name: str, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        """Its end is not seen, so a method in C is taken to have changed the object."""
        if world.is_live() and (after := _before_use(held, name, arguments, keywords)):
            after(None)
            world.mark(world.place(held), WRITE)

    def calling(
        self, call: Request, caller: object
    ) -> Callable[[Any, BaseException | None, str], None] | None:
        world.assumed.add(_ATOMIC)
        return world.narrator.calling(call) if world.narrator else None


run = ScenarioRun()


@quietly
def _read(value: Any) -> None:
    if world.is_live() and may_change(value):
        account_for("", value)


class Caller(Process):
    """How one thread, and each task on it, calls tools."""

    def __init__(self, strand: Strand) -> None:
        self.strand = strand
        self.task, self.run = Task(None, strand.name, bool, None, {}), run
        self.loop = SimpleNamespace(simple=False, blocking=self._blocking, pending=self._pending)

    @property
    def atomic(self) -> int:
        return self.strand.atomic

    @atomic.setter
    def atomic(self, depth: int) -> None:
        self.strand.atomic = depth

    def pause(self, pending: Any = None, frame: FrameType | None = None, operands: Any = None) -> None:
        """Wait until the condition of a `wait_until` is true."""
        assert isinstance(pending, process.Wait)
        world.switch(Wait("wait", has_effect=False))
        while True:
            met, footprint = look(partial(self._is_met, operands[0]))
            for location, mode in footprint.items():
                world.touch(location, mode)
            if met:
                world.tell("wait", str(pending))
                world.timing.may_idle = True
                return
            world.switch(Wait("wait", watching=footprint, reason=lambda: f"`{pending}` to be true"))

    def _is_met(self, condition: Callable[[], object]) -> bool:
        """One that needs a lock which is taken is tried again when that is free."""
        try:
            return is_met(self, condition)
        except Unavailable:
            return False

    def at_home(self, work: Callable[[], T]) -> T:
        """Run a call's body."""
        call: Call = work.func.__self__  # type: ignore[attr-defined]
        after = _before_use(call.tool._mc_object, call.name, call.arguments, call.keywords)
        try:
            return work()
        finally:
            if after:
                after(None)

    def _made(self, call: Request) -> PendingCall:
        world.calls_made += 1
        return world.timing.call_made(world.names.of(self.strand.lane), call.line)

    def _blocking(self, call: Call) -> Any:
        wait = Wait("call", call=self._made(call))
        while True:
            world.switch(wait)
            done, reply = _attempt(call)
            if done:
                return reply
            wait = Wait("call", watching=reply, reason=lambda: f"{call} to be possible")

    async def _pending(self, call: Call) -> Any:
        loop = asyncio._get_running_loop()
        if loop is None:
            return self._blocking(call)
        return await tool_reply(Reply(state_of(loop), call, self._made(call)).future)


def _before_use(held: object, name: str, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> After:
    """Account for the use of a tool's object. A method that has no hooks touches it and its arguments."""
    if name in (GET, SET, DELETE):
        access_attribute("", held, arguments[0], READ if name == GET else WRITE)
        return None
    return before_call("", getattr(held, name), arguments, keywords)


def look(work: Callable[[], T]) -> tuple[T, Footprint]:
    """Run code that only looks at the state, and give what it depends on."""
    saved = world.footprint, world.opened, world.judging, world.observers[:], Judged.older_than
    world.footprint, world.opened, world.judging, Judged.older_than = {}, [], True, len(world.names)
    world.observers.clear()
    try:
        answer = call_followed(work)
        Judged.check(world.footprint)
        return answer, as_reads(world.footprint)
    finally:
        world.footprint, world.opened, world.judging, world.observers[:], Judged.older_than = saved


def _is_the_checks_own(call: Call) -> bool:
    """Whether a call only serves an `assert` or reads an attribute for the short form. It never fails."""
    if not call.tool._mc_failures and call.tool._mc_failures is not None:
        return False
    with world.aside():
        is_asserted = call.line is not None and linecache.getline(*call.line).lstrip().startswith("assert ")
    return is_asserted or (call.name == GET and run.is_short_form)


def _attempt(call: Call) -> tuple[bool, Any]:
    """True and the reply, or if the body's `require` fails, False and what that depended on."""
    accesses: Footprint = {}

    def observe(location: Location, mode: int) -> None:
        accesses[location] = accesses.get(location, 0) | mode

    world.timing.call_answered()
    tool, older = call.tool, len(world.names)
    spent = tool._mc_failed if tool._mc_failures else 0
    world.observers.append(observe)
    budget = tool._mc_failures
    if _is_the_checks_own(call):
        tool._mc_failures = 0
    try:
        reply = call.perform()
        world.timing.may_idle = True
        return True, reply
    except Disabled:
        if any(mode & CHANGES and number < older for (number, _), mode in accesses.items()):
            world.director.refuse(
                f"calls {call}, which changes something before its require() fails. Test first."
            )
        if tool._mc_failures:
            tool._mc_failed = spent
        if world.narrator:
            world.narrator.take_back()
        wholes = {(number, None): PEEK for number, _ in accesses}
        return False, as_reads(wholes | accesses)
    finally:
        tool._mc_failures = budget
        if observe in world.observers:
            world.observers.remove(observe)
        if tool._mc_failures:
            world.mark(world.place(tool, "failures"), READ if tool._mc_failed == spent else WRITE)


class Reply:
    """A call that a task awaits. It is carried out in a callback, as when a socket has an answer."""

    def __init__(self, loop: Loop, call: Call, pending: PendingCall) -> None:
        self.loop, self.call, self.pending = loop, call, pending
        self.future: Any = loop.loop.create_future()
        self.lane, self.context = world.current.lane, copy_context()
        self._wait: Wait | None = None
        self._post()
        replies.append(self)

    def _post(self) -> None:
        actor = world.actor.child(world.step)
        handle = asyncio.Handle(self._answer, (), self.loop.loop, self.context)
        entry = Entry(handle, actor, world.step, call=self.pending, lane=self.lane)
        self.arrival = Arrival(actor, [entry], self.pending, lambda: self._wait is None or self._wait.over)
        self.arrival.origin = self.loop.entry
        self.loop.arrivals.append(self.arrival)

    def _answer(self) -> None:
        if self.future.cancelled():
            return
        replies.remove(self)
        self._stop_watching()
        world.mark(world.place(self.future), WRITE)
        world.current.line = self.call.line
        try:
            done, reply = _attempt(self.call)
        except (Exception, asyncio.CancelledError) as error:
            done, settle = True, partial(self.future.set_exception, error)
        else:
            settle = partial(self.future.set_result, reply)
        if not done:
            self._wait = Wait("call", watching=reply)
            world.watchers.append(self._wait)
            world.outcome.irreducible = True
            self._post()
            replies.append(self)
        elif not self.future.done():
            observers = world.observers[:]
            world.observers.clear()  # to a loop that polls, this is no progress
            settle()
            world.observers[:] = observers

    def _stop_watching(self) -> None:
        if self._wait in world.watchers:
            world.watchers.remove(self._wait)

    def orphan(self) -> None:
        """Nobody waits for it any more, but the request is on its way."""
        replies.remove(self)
        self._stop_watching()
        world.flags |= CONTENDED
        self.arrival.entries[0].call = None
        if self.arrival in self.loop.arrivals and not (world.relaxed and self.arrival.is_ready()):
            self.loop.arrivals.remove(self.arrival)
        self.arrival.call = None
        name = world.narrator.lane_name(self.lane) if world.narrator else ""
        strand = Strand(world.actor.child(world.step), name, None, daemon=True)
        strand.line = self.call.line
        strand.start_late = partial(threads.launch_bare, strand, self._land)
        world.orphans.append(strand)
        world.outcome.orphans.append(strand.own.number)

    def _land(self) -> None:
        # Until the very end, not having taken effect yet is the same as never taking effect.
        may_be_lost = world.relaxed or len(world.steps[-1][OPTIONS]) == len(world.orphans) + 1
        if may_be_lost and world.choose(2):
            world.tell("sync", f"has given up on {self.call}, which never takes effect")
            return
        world.tell("sync", "has given up on its call, which now takes effect")
        try:
            self.context.copy().run(_attempt, self.call)
        except AssertionError:
            raise
        except Exception as error:  # it is a reply too, which nobody reads
            if not str(error).endswith(f"{self.call.name} failed"):  # as one that mcheck injects does
                world.assumed.add(
                    f"it does no harm that {self.call.name}() raises {type(error).__name__} when it lands "
                    "late, on a thread of its own"
                )
            return
        if may_be_lost and not any(mode & CHANGES for mode in world.footprint.values()):
            world.forget_only_choice()  # to lose it would be no different


replies: list[Reply] = []  # that have not been given


def notice_cancellations() -> None:
    for reply in [reply for reply in replies if reply.future._state == "CANCELLED"]:
        reply.orphan()


def make_current() -> None:
    """Make the run current in every context, even in one that a library makes from nothing."""
    everywhere: ContextVar[Any] = ContextVar("mcheck run", default=run)
    for name, module in list(sys.modules.items()):
        if name.startswith("mcheck.") and vars(module).get("current") is execution.current:
            patches.replace(module, "current", everywhere)
