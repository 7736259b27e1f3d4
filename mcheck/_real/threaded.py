"""A process on real objects: a thread that runs only while the step that woke it waits."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from contextvars import copy_context
from copy import copy
from functools import cache, lru_cache, partial
from types import FrameType
from typing import Any, ClassVar, TypeVar

from mcheck._real.runs import RecordingRun, ValueRun
from mcheck._runtime.errors import Abandoned, Disabled
from mcheck._runtime.execution import Run, current
from mcheck._runtime.handoff import Handoff
from mcheck._runtime.hosts import fields
from mcheck._runtime.places import call_user_code
from mcheck._runtime.process import Process, Request, Task, Wait
from mcheck._spec.process import DONE, is_method, run_task
from mcheck._spec.rules import LEDGER, World
from mcheck._spec.tool import Tool, only_tools
from mcheck._values.stacks.looping import Outlook
from mcheck._values.stacks.positions import Stack, StackFreezer, position_of, stack_of
from mcheck._values.terms import Term

T = TypeVar("T")


class _StepInProgress:
    """Stands for whichever run is taking the process's step, in contexts that outlive one step."""

    def __init__(self, process: Process) -> None:
        object.__setattr__(self, "_process", process)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._process.run, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._process.run, name, value)


class _Watch:
    """Notices the use of any state but tools, by giving the hosts a watching class for a while."""

    of: ClassVar[dict[int, _Watch]] = {}  # by the id of a host

    def __init__(self, hosts: dict[Hashable, Any]) -> None:
        self.touched = False
        self.containers: list[tuple[Any, Any]] = []  # of tools, each with what it held when it was read
        watched = [host for key, host in hosts.items() if key != LEDGER and not issubclass(type(host), Tool)]
        self._classes: list[tuple[Any, Any]] = [(host, type(host)) for host in watched]
        for host, cls in self._classes:
            self.of[id(host)] = self
            object.__setattr__(host, "__class__", _watching(cls))

    def stop(self) -> bool:
        """Whether any state but tools was used."""
        while self._classes:
            host, cls = self._classes.pop()
            object.__setattr__(host, "__class__", cls)
            del self.of[id(host)]
        return self.touched or any(_ids(now) != _ids(then) for now, then in self.containers)


def _ids(container: Any) -> list[int]:
    """A tool's `==` goes by its contents."""
    return [*map(id, container), *map(id, container.values() if type(container) is dict else ())]


@lru_cache(maxsize=64)
def _watching(cls: Any) -> type:
    is_code = cache(partial(is_method, cls))

    def note(host: Any, touched: bool) -> None:
        if touched and (watch := _Watch.of.get(id(host))):
            watch.touched = True

    def get(host: Any, name: str) -> Any:
        if name == "__dict__":
            note(host, True)
        elif not is_code(name) and name not in cls._mc_fixed:
            value = fields(host).get(name)
            note(host, not only_tools(value))
            if type(value) in (dict, list) and (watch := _Watch.of.get(id(host))):
                watch.containers.append((value, copy(value)))
        return cls if name == "__class__" else cls.__getattribute__(host, name)

    def put(host: Any, name: str, value: Any) -> None:
        note(host, not is_code(name))
        cls.__setattr__(host, name, value)

    def delete(host: Any, name: str) -> None:
        note(host, True)
        cls.__delattr__(host, name)

    members = {"__getattribute__": get, "__setattr__": put, "__delattr__": delete, "__slots__": ()}
    return type(cls)(cls.__name__, (cls,), members | {"__module__": cls.__module__})  # type: ignore[no-any-return]


class _Errand:
    """Work that one thread has another do, in a copy of its own context."""

    def __init__(self, work: Callable[[], Any]) -> None:
        self._work, self._context = work, copy_context()
        self.is_done = False
        self._value: Any = None
        self._errors: list[BaseException] = []

    def run(self) -> None:
        try:
            self._value = self._context.run(self._work)
        except BaseException as error:
            self._errors.append(error)
        self.is_done = True

    def result(self) -> Any:
        if self._errors:
            raise self._errors.pop()
        return self._value


class Threaded(Process):
    """A process on real objects. Its place is simply where its thread is."""

    def __init__(self, task: Task, run: ValueRun, world: World) -> None:
        super().__init__(task, run)
        self._hosts, self._codec = world.hosts, run.codec
        self._thread = Handoff(self._live)
        self._watch: _Watch | None = None
        self._errand: _Errand | None = None  # for the waiting thread to run
        self._next_errand: _Errand | None = None  # and for it to begin the next step with
        self._context = copy_context()  # as it was when the process began
        self._stack: Stack | None = None  # while it is paused where its frames can be read
        self._last_seen: Term = None  # the latest position that could be read
        self._steps_since = 0

    def step(self) -> None:
        thread = self._thread
        if thread.finished or thread.running:
            self.run.abort(Disabled())
        self.run.process = self
        self._watch = self._watch or _Watch(self._hosts)
        self._errand = self._next_errand
        while True:
            if self._errand:
                self._errand.run()
                self._errand = None
            thread.resume()
            if not self._errand:
                break
        error, thread.error, self.run.process = thread.error, None, None
        if error:
            raise error
        if thread.finished:
            self._hosts[LEDGER].processes[self.task.key] = DONE

    def position(self) -> Term:
        """Where it stands. Its locals are frozen now, since other steps may have changed what they hold."""
        if self._thread.finished or not self._thread.started:
            return "ended" if self._thread.finished else None
        here = position_of(StackFreezer(self._codec, None), self._stack)
        return here or ("after", self._last_seen, self._steps_since)

    def _live(self) -> None:
        current.set(_StepInProgress(self))  # type: ignore[arg-type]
        try:
            call_user_code(run_task, (self,))
        except BaseException as error:
            if self.run.aborted:
                self.run.let_go(error)
            raise
        finally:
            self._touched_state()
            if outlook := self._outlook:
                outlook.end_branch()

    @property
    def _outlook(self) -> Outlook | None:
        return self.run.outlook if isinstance(self.run, RecordingRun) else None

    def pause(
        self, pending: Request | Wait | None = None, frame: FrameType | None = None, operands: object = None
    ) -> None:
        if self._outlook and not self.run.aborted:
            self._outlook.pausing(self)
        try:
            super().pause(pending, frame, operands)
        finally:  # A step whose call is blocked also has an outlook.
            if self._outlook:
                self._outlook.resuming(self)

    def at_home(self, work: Callable[[], T]) -> T:
        return work() if self._errand else self._result_of(_Errand(work))

    def make_call(self, call: Request, frame: FrameType | None) -> Any:
        """The next step carries the call out before it wakes this thread, which saves two switches."""
        if self._opening or self.cancelled_calls():
            return super().make_call(call, frame)
        errand = self._next_errand = _Errand(call.perform)
        try:
            self.pause(call, frame)
        finally:
            self._next_errand = None
        return self._result_of(errand)

    def _result_of(self, errand: _Errand) -> Any:
        if not errand.is_done:
            self._errand = errand
            self._thread.park()
        return errand.result()

    def _touched_state(self) -> bool:
        return self._watch is not None and self._watch.stop()

    def _suspend(self, frame: FrameType | None, operands: object) -> None:
        if frame and isinstance(self.run, RecordingRun):  # only those runs are ever asked where they stand
            self._stack = stack_of(self, frame, operands, self._context)
        if here := self._stack and position_of(StackFreezer(self._codec, None), self._stack):
            self._last_seen, self._steps_since = here, 0
        else:
            self._steps_since += 1
        self._thread.park()
        self._stack = None
        if self.run.aborted:
            self.run.abort(self.run.aborted)

    def abandon(self) -> None:
        """Unwind it, if it is paused. One that was interrupted may never pause again, and is left."""
        if not self._thread.running:
            self.run = Run("step")
            self.run.process, self.run.aborted = self, Abandoned()
            self._thread.finish()
            self._thread.error = None


def resume(world: World, task: Task, run: ValueRun) -> Process:
    """The task's thread in this world, ready to take a step under this run."""
    if task.key not in world.processes:
        world.processes[task.key] = Threaded(task, run, world)
    process: Process = world.processes[task.key]
    process.run = run
    return process
