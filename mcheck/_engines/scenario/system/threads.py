"""Starting, joining and ending threads."""

from __future__ import annotations

import _thread
import os
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from queue import SimpleQueue
from threading import Thread
from typing import Any, NoReturn

from mcheck._engines.scenario.memory.spins import spins
from mcheck._engines.scenario.memory.unwatched import follow_this_thread
from mcheck._engines.scenario.rewriting.watching import watcher
from mcheck._engines.scenario.steps import PART, READ, STANDARD, THREAD_IDS, WRITE, Location
from mcheck._engines.scenario.system import outsiders
from mcheck._engines.scenario.system.redirect import intercepts, replaces
from mcheck._engines.scenario.world.actors import Baton, Life, Strand, Wait
from mcheck._engines.scenario.world.kernel import world
from mcheck._runtime.places import call_user_code, user_line

MOST_THREADS = 500  # at once. Every step looks at each of them
_strands: dict[int, Strand] = {}  # by the number of the `Thread`
_started = 0
_IDS: Location = STANDARD, "thread ids"
_CENSUS: Location = STANDARD, "threads"
# A real thread waits for this baton when its strand has ended, since to end would run finalizers out of turn.
_ended: dict[Strand, Baton] = {}
_joined: list[Thread] = []
on_bug: list[Callable[[BaseException], NoReturn]] = []  # is told of an exception in mcheck's own code


def _alive(strand: Strand) -> Location:
    return world.place(strand)


def run(strand: Strand, body: Callable[[], object], tidy: Callable[[], object] = bool) -> None:
    """The life of a real thread: wait for the baton, run the body, and leave."""
    try:
        _ended[strand] = dismissal = Baton()
        act(strand, body, tidy)
        dismissal.take()
    except BaseException as error:
        on_bug[0](error)


def sleep_for_good() -> NoReturn:
    """For the main thread, once its strands have ended."""
    never = Baton()
    while True:
        never.take()


def act(strand: Strand, body: Callable[[], object], tidy: Callable[[], object] = bool) -> None:
    """Be a strand, from its first step to its last."""
    strand.ident, strand.native_id = _thread.get_ident(), _thread.get_native_id()
    strand.baton.take()
    world.resume(strand)
    follow_this_thread()
    try:
        while strand.interruptions:
            call_user_code(strand.interruptions.pop(0), ())
        call_user_code(body, ())
        call_user_code(_free_thread_locals, (strand,))
    except SystemExit as error:
        if strand.is_process:
            world.director.fail(error)
    except BaseException as error:
        world.director.fail(error)
    world.open(_alive(strand))
    if THREAD_IDS in world.racy:
        world.touch(_IDS, PART)
    with world.aside():
        tidy()
    strand.has_ended = True
    world.leave(strand)


def _free_thread_locals(strand: Strand) -> None:
    """Python does this when a thread ends, but not for the main one."""
    for reference in () if strand is world.main or not strand.life else list(strand.thread_locals.values()):
        if (local := reference()) is not None:
            vars(local).clear()


def enlist(strand: Strand) -> Strand:
    """Make a strand one that the scheduler can pick."""
    world.threaded = world.threaded or any(other.life for other in world.strands) or not strand.is_process
    world.timing.can_tell_stalls |= world.threaded
    world.has_had_daemons |= strand.daemon
    world.races.follow(world.races.stamp(), strand.own.number)
    world.strands.append(strand)
    world.names.of(strand)
    world.mark(_CENSUS, PART)
    if len(world.strands) > MOST_THREADS:
        world.director.halt(f"more than {MOST_THREADS} threads at once")
    return strand


def stand_for(thread: Thread, strand: Strand) -> None:
    """Enlist the strand that `join` and `is_alive` of a thread are about."""
    _strands[world.names.of(thread)] = enlist(strand)


def _is_gone(thread: Thread) -> bool:
    strand = _strands[world.names.of(thread)]
    return strand.has_ended and strand not in _ended


def _free_ids() -> None:
    """Let real threads end, so that the system gives their ids to new ones."""
    with world.aside():
        # The caller may have ended too: to hand the baton to a late call, it starts a thread for that.
        for strand in [each for each in _ended if each.has_ended and each.ident != _thread.get_ident()]:
            _ended.pop(strand).give()
            outsiders.Outside.own_threads -= 1
            while os.path.exists(f"/proc/self/task/{strand.native_id}"):
                time.sleep(0)
        # From Python 3.13 on, a thread keeps its id until it is joined.
        for thread in [each for each in _joined if _is_gone(each)]:
            _joined.remove(thread)
            thread.join()


@contextmanager
def _starting() -> Iterator[None]:
    """Around the start of a real thread."""
    outsiders.Outside.own_threads += 1
    if THREAD_IDS in world.racy:
        world.touch(_IDS, WRITE)
        _free_ids()
    try:
        with world.aside():
            yield
    except (RuntimeError, MemoryError):
        world.director.halt("the machine's limit on threads")


def launch(thread: Thread, strand: Strand) -> None:
    """Start the real thread, and return once it is waiting for the baton."""
    body, arrived = thread.run, Baton()

    def live() -> None:
        body()
        if not strand.is_process:
            world.switch(Wait("end", has_effect=False))  # it is alive for a while after its last line

    def enter() -> None:
        del thread.run
        arrived.give()
        run(strand, live, thread._delete)  # type: ignore[attr-defined]
        thread._delete = bool  # type: ignore[attr-defined]  # which `threading` is about to call again

    stand_for(thread, strand)
    with _starting():
        thread.run = enter  # type: ignore[method-assign]
        Thread.start(thread)
        arrived.take()


def launch_bare(strand: Strand, body: Callable[[], object]) -> int:
    """The same without a `Thread`."""
    arrived = Baton()

    def enter() -> None:
        arrived.give()
        run(strand, body)

    with _starting():
        ident = _thread.start_new_thread(enter, ())
        arrived.take()
    return ident


def _new_strand(name: str, daemon: bool) -> Strand:
    global _started
    _started += 1
    spins.progress()
    if (line := user_line()) and watcher.is_watched(line[0]):
        world.show_line(line)
    life: Life | None = world.current.life
    return Strand(world.actor.child(world.step), f"{name} (thread {_started})", life, daemon=daemon)


def _title(thread: Any) -> str:
    """The name that the user gave it, or else that of what it runs."""
    target = getattr(thread, "_target", None) or getattr(thread, "function", None)
    while isinstance(target, partial):
        target = target.func
    if getattr(target, "__module__", None) == "concurrent.futures.thread":
        return "executor"
    if not thread.name.startswith("Thread-"):
        return str(thread.name)
    return str(getattr(target, "__name__", type(thread).__name__)).strip("<>")


@replaces(Thread, "start")
def _start(original: Any, thread: Thread) -> None:
    if not thread._initialized or thread.ident is not None:  # type: ignore[attr-defined]
        with world.aside():
            original(thread)  # which raises
    if world.judging:
        world.director.refuse(
            "starts a thread in a property or a condition, which may only look at the state."
        )
    strand = _new_strand(_title(thread), thread.daemon)
    world.touch(world.place(thread, "started"), WRITE)
    launch(thread, strand)
    follow_this_thread()  # there may be two threads for the first time
    if world.narrator and watcher.is_watched(sys._getframe(2).f_code.co_filename):
        world.tell("sync", f"starts {strand.name}")


@intercepts(_thread, "start_new_thread")
def _start_bare(_: Any, function: Any, arguments: tuple[Any, ...], keywords: Any = None) -> int:
    strand = enlist(_new_strand(getattr(function, "__name__", "a function"), daemon=True))
    return launch_bare(strand, partial(function, *arguments, **keywords or {}))


def _strand_of(thread: Thread) -> Strand | None:
    world.touch(world.place(thread, "started"), READ)
    return _strands.get(world.names.of(thread))


@replaces(Thread, "join")
def _join(original: Any, thread: Thread, timeout: float | None = None) -> None:
    strand = _strand_of(thread)
    if strand is None or strand is world.current:
        with world.aside():
            original(thread, 0)  # which raises, unless the thread is from before the execution
        return
    if THREAD_IDS in world.racy and thread not in _joined:
        _joined.append(thread)
    if timeout is not None and timeout <= 0:
        world.switch(Wait("join", has_effect=False))
    else:
        world.switch(
            Wait(
                "join",
                lambda: strand not in world.strands,
                _alive(strand),
                timeout,
                reason=lambda: f"{strand.name} to end",
                has_effect=False,
            )
        )
    world.touch(_alive(strand), READ)


@replaces(Thread, "is_alive")
def _is_alive(original: Any, thread: Thread) -> bool:
    if world.threaded:
        world.switch(Wait("read", has_effect=False))
    strand = _strand_of(thread)
    if strand is None:
        return thread is threading.main_thread()
    world.touch(_alive(strand), READ)
    if world.narrator and watcher.is_watched(sys._getframe(2).f_code.co_filename):
        world.tell(
            "sync", f"finds that {strand.name} {'is alive' if strand in world.strands else 'has ended'}"
        )
    return strand in world.strands


@replaces(threading, "active_count")
@replaces(threading, "enumerate")
def _census(original: Any) -> Any:
    """A loop that polls it has to be woken when a thread starts or ends."""
    if world.threaded:
        world.switch(Wait("read", has_effect=False))
    world.touch(_CENSUS, READ)
    for strand in world.strands:
        world.touch(_alive(strand), READ)
    return original()


def revive_executors(objects: Iterable[Any]) -> None:
    """A fork has no threads but one, so an executor from before it has to start new workers."""
    for executor in objects:
        if issubclass(type(executor), ThreadPoolExecutor) and vars(executor).get("_threads"):
            executor._threads, executor._work_queue = set(), SimpleQueue()
            executor._idle_semaphore = threading.Semaphore(0)
