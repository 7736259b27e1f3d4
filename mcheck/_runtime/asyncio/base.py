"""The part of an event loop that involves no choice: callbacks, tasks, timers and what is refused."""

from __future__ import annotations

import asyncio
import sys
import traceback
import weakref
from collections import deque
from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import contextmanager
from contextvars import Context, copy_context
from itertools import count
from math import inf
from typing import Any, NoReturn

from mcheck._runtime.asyncio.clock import Clock
from mcheck._runtime.errors import AS_A_SCENARIO
from mcheck._runtime.execution import current, refuse
from mcheck._runtime.unwinding import MOST_THROWS, unwind_coroutine

# The callbacks by which `gather` and `shield` pass a child's outcome to the future called `outer`.
_RELAYS = ("gather.<locals>._done_callback", "shield.<locals>._inner_done_callback")

_REFUSED = {
    "a real socket": "create_connection create_server create_unix_connection create_unix_server "
    "create_datagram_endpoint connect_accepted_socket getaddrinfo getnameinfo sendfile start_tls sock_accept "
    "sock_connect sock_recv sock_recv_into sock_recvfrom sock_recvfrom_into sock_sendall sock_sendfile "
    "sock_sendto",
    "a real file descriptor": "add_reader add_writer connect_read_pipe connect_write_pipe",
    "a subprocess": "subprocess_exec subprocess_shell",
    "a signal handler": "add_signal_handler",
    "a thread": "run_in_executor set_default_executor",
}


class Future(asyncio.Future[Any]):
    """Hashed by age, so that a set of them has the same order on every run."""

    number = 0

    def __hash__(self) -> int:
        return self.number


class Task(asyncio.Task[Any]):
    """Numbered by age and hashed by that number, so that a set of tasks has the same order on every run."""

    def __init__(self, coroutine: Any, *, loop: BaseLoop, name: Any = None, context: Any = None, **more: Any):
        self.number = next(loop.numbers)
        context = loop.tasks[self] = copy_context() if context is None else context
        try:
            super().__init__(
                coroutine, loop=loop, name=name or f"Task-{self.number}", context=context, **more
            )
        except TypeError:  # not a coroutine
            del loop.tasks[self]
            raise

    def __hash__(self) -> int:
        return self.number

    def cancel(self, msg: Any = None) -> bool:
        """Unlike asyncio's, this does not count as having seen the exception of a task that has failed."""
        return not self.done() and super().cancel(msg)


class FromNow(float):
    """A time that a library made of the present and a delay. On a real clock no two of them are equal."""

    def __add__(self, delay: float) -> FromNow:
        return FromNow(float(self) + delay)


class Collector:
    """Tells whether a finalizer was called by the garbage collector."""

    running = False

    @staticmethod
    def note(phase: str, _: object) -> None:
        Collector.running = phase == "start"


def task_of(handle: Any) -> asyncio.Task[Any] | None:
    """The task that a callback resumes."""
    owner = getattr(handle._callback, "__self__", None)
    return owner if isinstance(owner, asyncio.Task) else None


def refuse_outside(what: str, name: str) -> NoReturn:
    refuse(
        f"uses {what} (loop.{name}), whose timing mcheck cannot control. Put that work behind an async "
        "method of an in-memory object, wrap the object in tool(...), and await the method."
        + (f" {AS_A_SCENARIO}" if "thread" in what else "")
    )


class BaseLoop(asyncio.AbstractEventLoop):
    """Runs callbacks and tasks in asyncio's own order, on a virtual clock. It makes no choices."""

    def __init__(self) -> None:
        self.ready: deque[Any] = deque()
        self.clock = Clock()
        self.timers: dict[int, Any] = {}  # the handles, by the clock's numbers
        self.deadlines: dict[int, float] = {}  # by the id of a handle, those that the user's code worked out
        self.tasks: dict[asyncio.Task[Any], Context] = {}  # all there have been, oldest first
        self.relayed: list[tuple[Any, Any]] = []  # each child that failed, and the future that was told
        self.turn = 0
        self._jitter = 0.0  # how much longer than asked the next timer may take
        self.failure: BaseException | None = None  # ends the process, whatever its code catches
        self._run = current.get()
        self.numbers = count(1)
        self._generators: weakref.WeakKeyDictionary[AsyncGenerator[Any, Any], None]
        self._generators = weakref.WeakKeyDictionary()
        self._collected: list[AsyncGenerator[Any, Any]] = []
        self._task_factory: Any = None
        self._handler: Any = None
        self._closed = False

    # What asyncio calls.

    def call_soon(self, callback: Any, *args: Any, context: Context | None = None) -> Any:  # type: ignore[override]
        handle: Any = asyncio.Handle(callback, args, self, context)
        if (task := task_of(handle)) is not None:
            self.tasks.setdefault(task, handle._context)
        self.ready.append(handle)
        return handle

    call_soon_threadsafe = call_soon  # type: ignore[assignment]

    def call_later(self, delay: float, callback: Any, *args: Any, context: Context | None = None) -> Any:  # type: ignore[override]
        handle = asyncio.TimerHandle(self.clock.seconds() + delay, callback, args, self, context)
        self.deadlines.pop(id(handle), None)
        if delay < inf:
            self.timers[self.clock.set(delay, self._jitter)] = handle
        self._jitter = 0
        return handle

    def call_at(self, when: float, callback: Any, *args: Any, context: Context | None = None) -> Any:  # type: ignore[override]
        handle = self.call_later(when - self.clock.seconds(), callback, *args, context=context)
        if self.clock.pinned and type(when) is not FromNow:
            self.deadlines[id(handle)] = when
        return handle

    def _timer_handle_cancelled(self, handle: asyncio.TimerHandle) -> None:
        for timer in [timer for timer, held in self.timers.items() if held is handle]:
            self._take(timer)

    def time(self) -> float:
        return self.clock.seconds()

    def create_future(self) -> Future:
        future = Future(loop=self)
        future.number = next(self.numbers)
        return future

    def create_task(self, coro: Any, **options: Any) -> Any:
        if self._task_factory is None:
            return Task(coro, loop=self, **options)
        # Each version of Python passes a factory other keywords.
        task = asyncio.BaseEventLoop.create_task(self, coro, **options)  # type: ignore[arg-type]
        self.tasks.setdefault(task, options.get("context") or copy_context())
        if not options.get("name") and task.get_name().startswith(("Task-", "None")):
            task.set_name(f"Task-{len(self.tasks)}")
        return task

    def _check_closed(self) -> None:
        pass

    def set_task_factory(self, factory: Any) -> None:
        self._task_factory = factory

    def get_task_factory(self) -> Any:
        return self._task_factory

    def set_exception_handler(self, handler: Any) -> None:
        self._handler = handler

    def get_exception_handler(self) -> Any:
        return self._handler

    def call_exception_handler(self, context: dict[str, Any]) -> None:
        if not self._closed and "never retrieved" not in context["message"]:  # which finalizers report
            self.fail(context.get("exception") or RuntimeError(context["message"]))

    default_exception_handler = call_exception_handler

    def get_debug(self) -> bool:
        return False

    def set_debug(self, enabled: bool) -> None:
        pass

    def is_running(self) -> bool:
        return not self._closed

    def is_closed(self) -> bool:
        return False  # or asyncio would complain from the finalizers of an abandoned run

    def run_forever(self) -> NoReturn:
        raise RuntimeError("This event loop is already running")

    def run_until_complete(self, future: Any) -> NoReturn:
        self.run_forever()

    def close(self) -> NoReturn:
        raise RuntimeError("Cannot close a running event loop")

    def stop(self) -> NoReturn:
        refuse("stops the event loop, which mcheck runs. Return from the process instead.")

    def fail(self, error: BaseException) -> None:
        """End the process with this exception, whatever its code catches."""
        self.failure = self.failure or error

    def add_jitter(self, seconds: float) -> None:
        """Let the next timer that is set take up to so much longer than it asks."""
        self._jitter = seconds

    # Running.

    def _take(self, timer: int) -> Any:
        self.clock.remove(timer)
        return self.timers.pop(timer)

    def due(self) -> list[Any]:
        """Take the timers whose time has come."""
        return [self._take(timer) for timer in list(self.timers) if self.clock.is_due(timer)]

    def run_handle(self, handle: Any) -> None:
        if not handle._cancelled:
            if getattr(handle._callback, "__qualname__", "") in _RELAYS:
                self._note_relay(handle._callback, handle._args[0])
            handle._context.run(handle._callback, *handle._args)
        self.check()

    def _note_relay(self, relay: Any, child: Any) -> None:
        if error := child._exception:
            outer = relay.__closure__[relay.__code__.co_freevars.index("outer")].cell_contents
            if outer is not None and not outer.done():
                self.relayed.append((child, outer))
            elif isinstance(error, AssertionError):  # asyncio would drop it
                self.fail(error)

    def check(self) -> None:
        """Tasks keep the exceptions that pass through them, so ask whether the execution is over."""
        if self._run and self._run.aborted:
            raise self._run.aborted
        if self.failure:
            raise self.failure

    def run_turn(self) -> None:
        """One iteration, as in asyncio: the callbacks that are ready now, first in, first out."""
        self.turn += 1
        if self.timers:
            self.ready += self.due()
        for _ in range(len(self.ready)):
            self.run_handle(self.ready.popleft())

    def number_of(self, task: Any) -> int:
        return list(self.tasks).index(task) + 1

    def unfinished(self) -> list[asyncio.Task[Any]]:
        return [task for task in self.tasks if not task.done()]

    def take_generators(self) -> list[AsyncGenerator[Any, Any]]:
        """The async generators that were started and not finished."""
        generators = [
            each for each in [*self._generators, *self._collected] if getattr(each, "ag_frame", None)
        ]
        self._generators.clear()
        self._collected.clear()
        return generators

    def _generator_dropped(self, generator: AsyncGenerator[Any, Any]) -> None:
        if self._closed:
            unwind_coroutine(generator.aclose(), copy_context(), start=True)
        elif Collector.running:  # which it does at a different point in every replay
            self._collected.append(generator)
        else:
            self.call_soon(self.create_task, generator.aclose())

    @contextmanager
    def running(self) -> Iterator[None]:
        """Be the running loop, and afterwards leave no task behind, however the block ended."""
        outer, hooks = asyncio._get_running_loop(), sys.get_asyncgen_hooks()
        interrupted = outer and asyncio.current_task(outer)
        if outer and interrupted:  # from Python 3.14 a thread has one current task, whatever its loop
            asyncio._leave_task(outer, interrupted)
        asyncio._set_running_loop(self)
        sys.set_asyncgen_hooks(self._generators.setdefault, self._generator_dropped)
        try:
            yield
        finally:
            self._closed = True
            try:
                self.abandon()
            finally:
                sys.set_asyncgen_hooks(*hooks)
                asyncio._set_running_loop(outer)
                if outer and interrupted:
                    asyncio._enter_task(outer, interrupted)

    def abandon(self) -> None:
        """Unwind every unfinished task now, so that none of its code runs later, in a finalizer."""
        for _ in range(MOST_THROWS):
            tasks, self.tasks = self.tasks, {}
            for task, context in reversed(tasks.items()):
                task._log_destroy_pending = task._log_traceback = False  # type: ignore[attr-defined]
                if not task.done():
                    unwind_coroutine(task.get_coro(), context)
            for generator in self.take_generators():
                unwind_coroutine(generator.aclose(), copy_context(), start=True)
            if not self.tasks:
                break
        self.ready.clear()
        self.relayed.clear()
        self.timers.clear()
        if self._run and self._run.aborted:  # its frames hold coroutines that would warn when dropped
            traceback.clear_frames(self._run.aborted.__traceback__)


def _refuser(what: str, name: str) -> Callable[..., NoReturn]:
    return lambda *_, **__: refuse_outside(what, name)


for _what, _names in _REFUSED.items():
    for _name in _names.split():
        setattr(BaseLoop, _name, _refuser(_what, _name))
