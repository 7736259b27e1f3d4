"""Hands the methods of asyncio's event loop to the model of it in `loops.py`."""

from __future__ import annotations

import asyncio
import dis
import heapq
import math
import sys
from asyncio import BaseEventLoop, Handle, TimerHandle, selector_events
from functools import partial
from typing import Any

from mcheck._engines.scenario.memory.spins import spins
from mcheck._engines.scenario.rewriting.watching import watcher
from mcheck._engines.scenario.steps import CLOCK, READ, WRITE
from mcheck._engines.scenario.system import futures, outsiders
from mcheck._engines.scenario.system.clocks import Start
from mcheck._engines.scenario.system.loops import Deadline, known_loops, state_of
from mcheck._engines.scenario.system.redirect import patches, replaces
from mcheck._engines.scenario.world.actors import Wait
from mcheck._engines.scenario.world.kernel import CALLED_FROM_OUTSIDE, world
from mcheck._native import quietly
from mcheck._runtime.asyncio.patches import shuffled
from mcheck._runtime.asyncio.waits import awaited
from mcheck._runtime.origins import package_of
from mcheck._runtime.places import user_line

_HANDLER = dis.opmap["PUSH_EXC_INFO"]


@replaces(BaseEventLoop, "_run_once")
def _run_once(_: Any, loop: Any) -> None:
    quietly(state_of(loop).run_once)()


@replaces(BaseEventLoop, "_call_soon")
@quietly
def _call_soon(_: Any, loop: Any, callback: Any, arguments: Any, context: Any, wakes: bool = False) -> Handle:
    state = state_of(loop)
    if not wakes:
        state.note_stranger()
    if isinstance(task := getattr(callback, "__self__", None), asyncio.Task) and task not in state.tasks:
        state.follow(task)
        spins.progress()
    return state.add(Handle(callback, arguments, loop, context)).handle


@replaces(BaseEventLoop, "call_soon_threadsafe")
def _call_from_thread(_: Any, loop: Any, callback: Any, *arguments: Any, context: Any = None) -> Any:
    if state_of(loop).strand is not world.current:
        world.switch(Wait("post", has_effect=False))
    world.touch(world.place(loop, "closed"), READ)
    loop._check_closed()
    state_of(loop).oversleeps = False
    return loop._call_soon(callback, arguments, context, wakes=True)


def _wake(loop: Any) -> None:
    """The model wakes a loop without this, so only a thread that it does not know comes here."""
    if hasattr(world, "director") and outsiders.is_outside():
        line, library = outsiders.waiting_place(state_of(loop).strand or world.current)
        world.director.refuse(CALLED_FROM_OUTSIDE, line, library=outsiders.library_called() or library)


@replaces(BaseEventLoop, "stop")
def _stop(original: Any, loop: Any) -> None:
    state_of(loop).note_stranger()
    original(loop)


@replaces(BaseEventLoop, "call_at")
@quietly
def _call_at(
    _: Any, loop: Any, when: float, callback: Any, *arguments: Any, context: Any = None
) -> TimerHandle:
    seconds = when - Start.uptime - world.timing.seconds()
    loop._check_closed()
    state, handle = state_of(loop), TimerHandle(when, callback, arguments, loop, context)
    spins.progress()
    state.note_stranger()
    if state.oversleeps:
        state.unheard.add(id(handle))
    if seconds < 1e-7:
        state.add(handle, late=True)
    elif seconds < math.inf:
        lane, line = world.current.lane, user_line()
        is_sleep = getattr(callback, "__name__", "") == "_set_result_unless_cancelled"
        text = f"sleep({seconds:.6g})" if is_sleep else f"a timer of {seconds:.6g} s"
        place = world.names.of(lane), line
        fire = partial(state.timer_due, handle, world.actor.child(world.step), lane)
        state.timers[id(handle)] = world.start_timer(seconds, place, text, fire, state.life)
        is_relative = package_of(sys._getframe(2)) == "asyncio"
        heapq.heappush(state.heap, Deadline(when, state.timers[id(handle)] if is_relative else 0, handle))
        # The order of timers with one deadline depends on the order in which they were set.
        world.mark((CLOCK, round(when * 1000)), WRITE)
    return handle


@replaces(Handle, "cancel")
@quietly
def _cancel(original: Any, handle: Any) -> None:
    state = known_loops.get(id(handle._loop))
    if state and id(handle) in state.timers:
        world.cancel_timer(state.timers.pop(id(handle)))
    elif state and not handle._cancelled:
        world.touch(world.place(handle), WRITE)
    original(handle)


@replaces(BaseEventLoop, "close")
def _close(original: Any, loop: Any) -> None:
    world.touch(world.place(loop, "closed"), WRITE)
    original(loop)
    state = state_of(loop)
    while state.timers:
        world.cancel_timer(state.timers.popitem()[1])


@replaces(BaseEventLoop, "is_closed")
def _is_closed(original: Any, loop: Any) -> Any:
    world.touch(world.place(loop, "closed"), READ)
    return original(loop)


@replaces(BaseEventLoop, "is_running")
def _is_running(original: Any, loop: Any) -> Any:
    world.touch(state_of(loop).guard, READ)
    return original(loop)


@replaces(BaseEventLoop, "call_exception_handler")
def _report(original: Any, loop: Any, context: dict[str, Any]) -> None:
    error = context.get("exception")
    if error is not None and loop.get_exception_handler() is None and futures.is_users_error(error):
        world.director.fail(error)
    original(loop, context)


@replaces(asyncio.runners, "_cancel_all_tasks")
def _cancel_leftovers(original: Any, loop: Any) -> None:
    """`asyncio.run` cancels them in the order of a set. That shows only in tasks that clean up."""
    left = state_of(loop).unfinished()
    tidy = [task for task in left if any(_has_handlers(frame.f_code) for _, frame in awaited(task))]
    for task in [*loop.shuffle(tidy), *(task for task in left if task not in tidy)]:
        task.cancel()
    if left:
        loop.run_until_complete(asyncio.gather(*left, return_exceptions=True))
    for task in left:
        if not task.cancelled() and task.exception() is not None:
            loop.call_exception_handler(
                {"message": "a task failed at shutdown", "exception": task.exception()}
            )


def _has_handlers(code: Any) -> bool:
    return watcher.is_watched(code.co_filename) and _HANDLER in code.co_code[::2]


def _refuse_descriptor(*_: Any, **__: Any) -> None:
    world.director.refuse(outsiders.waits("for a socket or a pipe"), library=outsiders.library_called())


def _nothing(*_: Any, **__: Any) -> None:
    pass


for _name in ("_make_self_pipe", "_close_self_pipe"):
    patches.replace(selector_events.BaseSelectorEventLoop, _name, _nothing)
patches.replace(selector_events.BaseSelectorEventLoop, "_write_to_self", _wake)
for _name in ("_add_reader", "_add_writer"):
    patches.replace(selector_events.BaseSelectorEventLoop, _name, _refuse_descriptor)
patches.replace(BaseEventLoop, "shuffle", lambda _, members: shuffled(members, world.assumed.add))
