"""A process on real objects: a thread that runs only while the step that woke it waits."""

from __future__ import annotations

import sys
from _thread import allocate_lock, start_new_thread
from collections.abc import Callable, Hashable
from contextvars import copy_context
from copy import copy
from types import FrameType
from typing import Any, TypeVar

from mcheck._model.process import DONE, Process, Task, is_method
from mcheck._model.rules import LEDGER, World
from mcheck._model.runtime import Disabled, Run, current, fields
from mcheck._model.tool import Tool, only_tools
from mcheck._model.unwinding import Abandoned, let_go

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

    def __init__(self, hosts: dict[Hashable, Any]) -> None:
        self._touched = False
        self._containers: list[tuple[Any, Any]] = []  # of tools, each with what it held when it was read
        watched = [host for key, host in hosts.items() if key != LEDGER and not issubclass(type(host), Tool)]
        self._classes = [(host, type(host)) for host in watched]
        watching = {cls: self._watching(cls) for _, cls in self._classes}
        for host, cls in self._classes:
            object.__setattr__(host, "__class__", watching[cls])

    def _watching(self, cls: Any) -> type:
        def get(host: Any, name: str) -> Any:
            if name == "__dict__":
                self._touched = True
            elif not is_method(cls, name) and name not in cls._mc_fixed:
                value = fields(host).get(name)
                self._touched = self._touched or not only_tools(value)
                if type(value) in (dict, list):
                    self._containers.append((value, copy(value)))
            return cls if name == "__class__" else cls.__getattribute__(host, name)

        def put(host: Any, name: str, value: Any) -> None:
            self._touched = self._touched or not is_method(cls, name)
            cls.__setattr__(host, name, value)

        def delete(host: Any, name: str) -> None:
            self._touched = True
            cls.__delattr__(host, name)

        members = {"__getattribute__": get, "__setattr__": put, "__delattr__": delete, "__slots__": ()}
        return type(cls)(cls.__name__, (cls,), members | {"__module__": cls.__module__})  # type: ignore[no-any-return]

    def stop(self) -> bool:
        """Whether any state but tools was used."""
        while self._classes:
            host, cls = self._classes.pop()
            object.__setattr__(host, "__class__", cls)
        return self._touched or any(now != then for now, then in self._containers)


class Threaded(Process):
    def __init__(self, task: Task, run: Run, world: World) -> None:
        super().__init__(task, run)
        self._hosts = world.hosts
        self._go, self._stopped = allocate_lock(), allocate_lock()
        self._go.acquire()
        self._stopped.acquire()
        self._watch: _Watch | None = None
        self._alive = False
        self._errand: Callable[[], None] | None = None  # for the waiting thread to run
        self._error: BaseException | None = None
        world.cleanups.append(self._abandon)

    def step(self) -> None:
        self.run.process = self
        if self._alive:
            self._go.release()
        elif self._watch is None:
            self._watch, self._alive = _Watch(self._hosts), True
            start_new_thread(copy_context().run, (self._live, sys.gettrace()))
        else:
            self.run.abort(Disabled())
        try:
            self._stopped.acquire()
            while self._errand:
                self._errand()
                self._go.release()
                self._stopped.acquire()
        except BaseException:
            self._alive = False  # interrupted, so there is no telling when it will next pause
            raise
        error, self._error, self.run.process = self._error, None, None
        if error:
            raise error
        if not self._alive:
            self._hosts[LEDGER].processes[self.task.key] = DONE

    def _live(self, trace: Any) -> None:
        sys.settrace(trace)
        current.set(_StepInProgress(self))  # type: ignore[arg-type]
        try:
            self.main()
        except BaseException as error:
            self._error = error
            if self.run.aborted:
                let_go(self.run, error)
        finally:
            self._touched_state()
            self._alive = False
            self._stopped.release()

    def at_home(self, work: Callable[[], T]) -> T:
        if self._errand:
            return work()
        context = copy_context()
        results: list[T] = []
        errors: list[BaseException] = []

        def errand() -> None:
            try:
                results.append(context.run(work))
            except BaseException as error:
                errors.append(error)

        self._errand = errand
        self._stopped.release()
        self._go.acquire()
        self._errand = None
        if errors:
            raise errors.pop()
        return results.pop()

    def _touched_state(self) -> bool:
        return self._watch is not None and self._watch.stop()

    def _suspend(self, frame: FrameType | None, operands: object) -> None:
        self._stopped.release()
        self._go.acquire()
        if self.run.aborted:
            self.run.abort(self.run.aborted)

    def _abandon(self) -> None:
        if self._alive:
            self.run = Run("step")
            self.run.process, self.run.aborted = self, Abandoned()
            self._go.release()
            self._stopped.acquire()
            self._error = None


def resume(run: Run, world: World, task: Task) -> Process:
    """The task's thread in this world, ready to take a step under this run."""
    if task.key not in world.processes:
        world.processes[task.key] = Threaded(task, run, world)
    process: Process = world.processes[task.key]
    process.run = run
    return process
