"""Runs an async process, with a choice wherever a real loop would be at the mercy of timing.

Callbacks run in asyncio's own order. What varies is which outside event comes next: a reply to a pending
tool call, or a timer. One may come when the loop is idle, or at the end of any turn while it is busy.
A reply that comes in a busy turn is treated as if it had been read just before that turn, so the task
that it wakes runs last in it.
"""

from __future__ import annotations

import asyncio
import sys
from collections.abc import Callable, Coroutine, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, NoReturn, TypeVar

from mcheck._runtime.asyncio import waits
from mcheck._runtime.asyncio.atomic import at_once
from mcheck._runtime.asyncio.base import BaseLoop, FromNow, refuse_outside, task_of
from mcheck._runtime.asyncio.jobs import Job, abandon
from mcheck._runtime.asyncio.patches import patches, shuffled
from mcheck._runtime.errors import Refusal
from mcheck._runtime.execution import choose, current, emit
from mcheck._runtime.integrations import Integration, registered
from mcheck._runtime.origins import is_library
from mcheck._runtime.places import place, user_line
from mcheck._runtime.process import BLOCKED, Process, Request

T = TypeVar("T")

MAX_STEPS = 400  # of one process
MAX_DELAYS = 25  # times that timers go ahead of a pending call, in one process
MAX_TURNS = 10_000  # in one step
MAX_STARTS = 2  # up to so many jobs start at every possible point

_WAKE_SLEEPER = asyncio.futures._set_result_unless_cancelled  # type: ignore[attr-defined]
_SLEEP = asyncio.sleep.__code__
_COUNTERS = ("gather.<locals>._done_callback", "TaskGroup._on_task_done")


def _is_sleep(handle: Any) -> bool:
    return handle._callback is _WAKE_SLEEPER


@dataclass(eq=False)
class Pending:
    """A tool call that a task or a job waits for, or with no call a job that has not started."""

    who: str
    turn: int
    call: Request | None
    waiter: asyncio.Future[Any] | Job

    @property
    def is_orphan(self) -> bool:
        """The caller was cancelled. The request is on its way all the same, and may yet take effect."""
        return isinstance(self.waiter, asyncio.Future) and self.waiter.cancelled()

    def __str__(self) -> str:
        if self.is_orphan:
            return f"the cancelled call of {self.who} takes effect"
        return f"the call of {self.who} returns" if self.call else f"{self.who} starts"


class Loop(BaseLoop):
    """The event loop of one process. It ends a step wherever an event could come from outside, and chooses
    which.
    """

    def __init__(self, process: Process) -> None:
        super().__init__()
        self.process = process
        self._hosted: list[Integration] = []  # one for each run of a framework that is under way
        self._kept: dict[object, Any] = {}
        self._pending: list[Pending] = process.last_loop.orphans() if process.last_loop else []
        self._jobs: list[Job] = []
        self._set_by: dict[int, tuple[str, int]] = {}  # by the id of a timer's handle: its name and turn
        self.steps = self._delays = self._paused_in = self._timed_out_in = 0
        self._asleep = False  # the only task has paused in `sleep`

    # What integrations call.

    @contextmanager
    def hosting(self, integration: Integration) -> Iterator[None]:
        """While a framework runs, it may use the default executor, and its bookkeeping is not explored."""
        self._hosted.append(integration)
        try:
            yield
        finally:
            self._hosted.remove(integration)

    def local(self, key: object, make: Callable[[], T]) -> T:
        """An object that lasts as long as the process does. Each replay of the process makes its own."""
        if key not in self._kept:
            self._kept[key] = make()
        kept: T = self._kept[key]
        return kept

    # What tools and the user's code call.

    @property
    def simple(self) -> bool:
        """Whether the main coroutine's frames fully describe the process."""
        if self.ready or self.timers or self._pending or self._kept or self._generators or self.clock.pinned:
            return False
        if self._closed:
            return False
        main, *others = self.tasks
        return bool(
            main is asyncio.current_task(self)
            and main.get_coro() is self.process.coroutine
            and main.get_name() == "Task-1"
            and not (main.cancelling() or main._callbacks or self._task_factory)
            and all(task.done() and not task._log_traceback for task in others)
            and not any(outer._log_traceback for _, outer in self.relayed)
        )

    def emit(self, kind: str, *detail: object) -> None:
        emit(kind, self.process.task.actor, "", *detail)

    def pending(self, call: Request) -> Coroutine[Any, Any, Any]:
        """Wait for the reply to an async tool call."""
        future = self.create_future()
        self._pending.append(Pending(self._who(), self.turn, call, future))
        return waits.tool_reply(future)

    def blocking(self, call: Request) -> Any:
        """Make a synchronous tool call. It holds up every task, unless it is made from a job."""
        for job in self._jobs:
            if job.is_current():
                self._pending.append(Pending(self._who(), self.turn, call, job))
                return job.wait_for_reply()
        self.check()
        reply = BLOCKED
        while reply is BLOCKED:
            self.pause(call)
            if not self.land_orphan("the blocking call returns"):
                reply = self.process.attempt(call)
        return reply

    def call_later(self, delay: float, callback: Any, *args: Any, context: Any = None) -> Any:  # type: ignore[override]
        if callback is _WAKE_SLEEPER and self.simple and (sleep := sys._getframe(1)).f_code is _SLEEP:
            # Ending the step here, inside the coroutine, lets a loop that polls close its cycle.
            self.process.pause(None, sleep, (delay, args[1:]))
            self._paused_in, self._asleep = self.turn, True
        handle = super().call_later(delay, callback, *args, context=context)
        kind = "sleep" if callback is _WAKE_SLEEPER else "timeout"
        self._set_by[id(handle)] = (f"the {round(delay, 6):g} s {kind} of {self._who()}", self.turn)
        return handle

    def time(self) -> float:
        if not (self.clock.pinned or is_library(sys._getframe(1))) and (line := user_line()):
            self.clock.pin()
            self.process.assume(
                f"after loop.time() is read at {place(*line)}, a call takes no time, or as long as it can"
            )
        is_for_a_delay = self.clock.pinned and is_library(sys._getframe(1))
        return FromNow(super().time()) if is_for_a_delay else super().time()

    def run_in_executor(self, executor: Any, func: Any, *args: Any) -> Any:  # type: ignore[override]
        for integration in registered:
            if not self._hosted and (line := waits.line_awaiting(self, integration.packages[0])):
                self.process.run.abort(Refusal(integration.wrong_entry, line))
        if not self._hosted or executor is not None:
            refuse_outside("a thread", "run_in_executor")
        job = Job(partial(func, *args), self.create_future())
        self._jobs.append(job)
        self._pending.append(Pending(self._who(), self.turn, None, job))
        return job.future

    def shuffle(self, members: list[Any], what: str = "tasks") -> list[Any]:
        """The members of a set, in an order that their addresses could give them."""
        return members if self._closed else shuffled(members, self.process.assume, what)

    def due(self) -> list[Any]:
        """asyncio leaves open the order of timers that were given the very same deadline."""
        handles = super().due()
        for when in dict.fromkeys(self.deadlines.get(id(handle)) for handle in handles):
            tied = [
                at
                for at, handle in enumerate(handles)
                if when is not None and self.deadlines.get(id(handle)) == when
            ]
            for at, handle in zip(
                tied, self.shuffle([handles[at] for at in tied], "equal deadlines"), strict=True
            ):
                handles[at] = handle
        return handles

    def pause(self, call: Request | None = None) -> None:
        """End the step: properties see the state, and other processes may run."""
        self.steps += 1
        self._paused_in = self.turn
        if self.steps > MAX_STEPS:
            self._give_up(f"took {MAX_STEPS} steps")
        self.process.pause(call)

    # Scheduling.

    def run(self, coroutine: Coroutine[Any, Any, T]) -> T:
        """As `asyncio.run`: when the coroutine ends, the tasks that are left are cancelled."""
        main = self.create_task(coroutine)
        self._run_until([main])
        while rest := self.unfinished():
            for task in self.shuffle(rest):
                task.cancel()
            self._run_until(rest)
        generators = self.shuffle(self.take_generators(), "async generators")
        self._run_until([self.create_task(generator.aclose()) for generator in generators])
        self._run_until([job.future for job in self._jobs if not job.finished], jobs=True)
        if coroutine is self.process.coroutine:  # after `asyncio.run` the process goes on, and so do they
            self.settle_orphans()
        result: T = main.result()
        self._raise_unseen()
        return result

    def _run_until(self, futures: list[Any], *, jobs: bool = False) -> None:
        while not all(future.done() for future in futures) or (jobs and self._live()):
            self.ready += self.due()
            if not self.ready:
                self._wait()
            self._asleep = False
            self.run_turn()
            while not all(future.done() for future in futures) and self._interrupt():
                pass
            if self.turn - self._paused_in > MAX_TURNS:
                self._give_up(f"kept its event loop busy for {MAX_TURNS:,} turns")
        if futures and self.ready:
            self.run_turn()  # asyncio's loop stops one turn after its task ends

    def _wait(self) -> None:
        """Nothing is ready, so something has to come from outside."""
        if len(waiting := [pending for pending in self._pending if not pending.call]) > MAX_STARTS:
            self._start_together(waiting)
            return
        events: list[Any] = [*self._live(), *filter(self.clock.may_be_next, self.timers)]
        if not events:
            self._raise_unseen()
            self.settle_orphans()
            self.process.stuck(f"its tasks all wait.\n{waits.describe(self)}")
        events += self.orphans()
        lone_start = len(events) == 1 and isinstance(events[0], Pending) and not events[0].call
        if not lone_start and not self._asleep:
            self.pause(next((pending.call for pending in self._live()), None))
        event = self._choose(events)
        if isinstance(event, int):
            self._fire(event, instantly=False)
        else:
            self._let_time_pass(event)
            self._complete(event)

    def _let_time_pass(self, pending: Pending) -> None:
        if not self.clock.pinned:
            self.clock.drift()
        elif pending.call and self.clock.room() > 0 and choose(["quick", "slow"], "reply") == "slow":
            self.clock.dawdle()

    def _start_together(self, waiting: list[Pending]) -> None:
        self.process.assume(
            f"where over {MAX_STARTS} synchronous nodes or tools run in parallel, they share data only "
            "through tools: their code before the first tool call was tried in two orders only"
        )
        for pending in waiting[:: 1 if choose(["first", "last"], "thread to start first") == "first" else -1]:
            self._complete(pending)

    def _interrupt(self) -> bool:
        """Let an event come at the end of a busy turn. False if none does."""
        if not (self.ready and (self._pending or self.timers)):
            return False
        events: list[Any] = [pending for pending in self._live() if pending.turn < self.turn]
        events += [
            timer
            for timer in self._close_timers()
            if self._set_by[id(self.timers[timer])][1] < self.turn
            if not (_is_sleep(self.timers[timer]) and self._timed_out_in == self.turn)
        ]
        if not events or not any(map(self._could_race, self.ready)):
            return False
        self.pause()
        event = self._choose(events + self.orphans(), "the ready tasks go on")
        if event is None:
            return False
        later = list(self.ready)
        self.ready.clear()
        if isinstance(event, int):
            self._fire(event, instantly=True)
        elif isinstance(event.waiter, Job):
            self.ready += later
            self._complete(event)
            return True
        else:
            self._complete(event)
        woken = list(self.ready)
        self.ready.clear()
        self.ready += later
        for handle in woken:
            self.run_handle(handle)
        return True

    def _could_race(self, handle: Any) -> bool:
        """Whether it can matter that an event comes before this callback and not after it."""
        if handle._cancelled:
            return False
        callback = handle._callback
        if self._hosted:  # a framework takes dozens of turns of bookkeeping from one node to the next
            task = task_of(handle)
            return task is not None and waits.runs_user_code(task)
        if getattr(callback, "__qualname__", "") not in _COUNTERS:
            return True
        (child,) = handle._args  # one that succeeded, and is not the last, is only counted
        return bool(child.cancelled() or child._exception) or not any(
            callback == other for task in self.unfinished() for other, _ in task._callbacks or ()
        )

    def _choose(self, events: list[Any], nothing: str | None = None) -> Any:
        names: dict[str, Any] = {nothing: None} if nothing else {}
        for event in events:
            name = f"{self._set_by[id(self.timers[event])][0]} ends" if isinstance(event, int) else str(event)
            while name in names:
                name += "'"
            names[name] = event
        return names[choose(list(names), "next") if len(names) > 1 else next(iter(names))]

    def _fire(self, timer: int, *, instantly: bool) -> None:
        if self._live():
            self._delay()
        self.clock.advance(timer, instantly=instantly)
        handles = self.due()
        # A sleep can join this turn later, as a reply does. A timeout cannot, since it acts at once.
        while all(map(_is_sleep, handles)) and (
            close := [timer for timer in self._close_timers() if not _is_sleep(self.timers[timer])]
        ):
            if (also := self._choose(close, "no timeout ends in the same turn")) is None:
                break
            self.clock.advance(also, instantly=True)
            handles += self.due()
        for handle in handles:
            self.emit("elapsed", self._set_by[id(handle)][0])
        if all(map(_is_sleep, handles)):
            for handle in handles:  # like a reply, this does nothing but wake a task
                self.run_handle(handle)
        else:
            self.ready += handles
            self._timed_out_in = self.turn + (not instantly)

    def _close_timers(self) -> list[int]:
        """The timers that may or may not be due by now, depending on how long calls took."""
        clock = self.clock
        return [
            timer
            for timer in self.timers
            if clock.may_be_due(timer) and not clock.is_due(timer) and clock.may_be_next(timer)
        ]

    def _complete(self, pending: Pending) -> None:
        position = self._pending.index(pending)
        del self._pending[position]
        self.process.run.is_optional |= pending.is_orphan
        value, error, waiter = None, None, pending.waiter
        try:
            value = self.process.attempt(pending.call) if pending.call else None
        except (Exception, asyncio.CancelledError) as raised:
            error = raised
        if value is BLOCKED:
            self._pending.insert(position, pending)
        elif isinstance(waiter, Job):
            waiter.go_on(value, error)
        elif waiter.cancelled():
            if isinstance(error, AssertionError):
                raise error
        elif error is None:
            waiter.set_result(value)
        else:
            waiter.set_exception(error)
            waiter._log_traceback = False
        self.check()

    def _live(self) -> list[Pending]:
        return [pending for pending in self._pending if not pending.is_orphan]

    def orphans(self) -> list[Pending]:
        return [pending for pending in self._pending if pending.is_orphan]

    def settle_orphans(self) -> None:
        while self.orphans():
            self.pause()
            if not self.land_orphan("no cancelled call takes effect"):
                return

    def land_orphan(self, otherwise: str) -> bool:
        """Choose whether one of the cancelled calls takes effect now."""
        if orphan := self._choose(self.orphans(), otherwise):
            self._complete(orphan)
        return orphan is not None

    def _raise_unseen(self) -> None:
        """asyncio only logs the exception of a task that nobody awaits."""
        for task, holder in [*((task, task) for task in self.tasks), *self.relayed]:
            if holder._log_traceback and (error := holder._exception):
                who = waits.label(self, task) if task in self.tasks else "a future"
                error.add_note(f"Raised in {who}, which nothing awaited.")
                raise error

    def _delay(self) -> None:
        self._delays += 1
        if self._delays > MAX_DELAYS:
            self._give_up(f"ran timers {MAX_DELAYS} times while a call was pending")

    def _give_up(self, fact: str) -> NoReturn:
        self.process.give_up(
            f"{fact}. Does it poll? Wait on an asyncio.Event, or give the loop a bound: "
            f"`for _ in range(3)`.\n{waits.describe(self)}"
        )

    def _who(self) -> str:
        if self._hosted and (name := self._hosted[-1].running_part()):
            return name
        task = asyncio.current_task(self)
        return waits.label(self, task) if task in self.tasks and task else "a callback"

    def abandon(self) -> None:
        orphans = self.orphans()
        abandon(self._jobs)
        super().abandon()
        self._pending = orphans


def drive(coroutine: Coroutine[Any, Any, T], process: Process) -> T:
    """Run a coroutine as the body of a process, on a loop of its own."""
    loop = process.loop = process.last_loop = Loop(process)  # type: ignore[abstract]
    try:
        with patches, loop.running():
            return loop.run(coroutine)
    finally:
        process.loop = None
        if not loop.orphans():
            process.last_loop = None


def running_loop() -> Loop | None:
    """The loop of the process that is running, if it is an async one."""
    loop = asyncio._get_running_loop()
    return loop if isinstance(loop, Loop) else None


class _Runner(ExitStack):
    """What `asyncio.run` uses in a synchronous process."""

    def run(self, coroutine: Any) -> Any:
        process = current.get().process  # type: ignore[union-attr]
        assert process
        return at_once(coroutine) if process.atomic else drive(coroutine, process)


def _runner(**options: Any) -> Any:
    run = current.get()
    return _Runner() if run and run.process and not run.process.loop else asyncio.Runner(**options)


patches.replace(asyncio.runners, "Runner", _runner)
