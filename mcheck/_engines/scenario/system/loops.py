"""asyncio's own event loop, with its waiting replaced by the scheduler.

Each callback is a step. All the callbacks that stem from one event (a reply, a timer, another thread's
`call_soon_threadsafe`) are one actor. They run in asyncio's order, and the scheduler decides between which
two turns each event arrives. A *relaxed* execution keeps that order only within each actor. It may be
impossible, but every real execution is among the relaxed ones, and reordering those is easy: see
`search/optimal.py`.
"""

from __future__ import annotations

import asyncio
import dis
import math
from asyncio import BaseEventLoop, Handle, TimerHandle, selector_events, unix_events
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from mcheck._engines.scenario.memory.calls import before_call
from mcheck._engines.scenario.memory.spins import spins
from mcheck._engines.scenario.rewriting.watching import watcher
from mcheck._engines.scenario.steps import AFTER, CLOCK, CONTENDED, EVERYTHING, PART, READ, WRITE, Line
from mcheck._engines.scenario.system import futures
from mcheck._engines.scenario.system.clocks import UPTIME
from mcheck._engines.scenario.system.redirect import patches, replaces
from mcheck._engines.scenario.world.actors import Actor, Offer, PendingCall, Strand, Wait, number_for
from mcheck._engines.scenario.world.kernel import LIBRARY_STATE, world
from mcheck._runtime.asyncio.patches import shuffled
from mcheck._runtime.asyncio.waits import awaited
from mcheck._runtime.places import user_line

_FAIR_TURNS = 25  # in which the same callbacks run, after which the loop gives way
_HANDLER = dis.opmap["PUSH_EXC_INFO"]


@dataclass(eq=False)
class Entry:
    """A callback that is ready, or that will be when its event arrives."""

    handle: Handle
    actor: Actor
    cause: int  # the step that made it
    depth: int = 0  # in turns since its actor's event
    late: bool = False  # it is a timer with no delay, and so the last of its turn
    call: PendingCall | None = None  # that it answers
    lane: Any = None  # the task that it is shown under


@dataclass(eq=False)
class Arrival:
    """A reply, or the timers of one instant."""

    actor: Actor
    entries: list[Entry]
    call: PendingCall | None = None
    is_ready: Callable[[], bool] = field(default=lambda: True)
    turn: int = 0  # in which it came to be
    origin: Entry | None = None  # the callback that made the call, for as long as the loop keeps running


class Loop:
    """What the scheduler knows of one event loop."""

    def __init__(self, loop: Any) -> None:
        self.loop, self.life, self.maker = loop, world.current.life, world.current
        self.guard = world.place(loop, "turn")  # unavailable in the midst of a callback, and when not running
        self.ready: list[Entry] = []
        self.arrivals: list[Arrival] = []
        self.tasks: dict[Any, None] = {}
        self.timers: dict[int, int] = {}  # by the id of the handle
        self.strand: Strand | None = None  # that is running it
        self.entry: Entry | None = None  # that it is running
        self.turn = self.left = 0  # `left` callbacks remain of this turn
        self.oversleeps = False  # another thread has given it work, and has not woken it
        self.dormant: list[tuple[Entry, Wait]] = []
        self._stopper: Entry | None = None
        self._interrupted = False
        self._last_steps: dict[tuple[Actor, int], int] = {}  # of each actor at each depth
        self._repeats, self._last_turn = 0, [0]
        self._joins: dict[int, dict[Actor, Actor]] = {}  # by what counts: a token from each actor that has
        for handle in loop._ready:
            self.add(handle)
        loop._ready.clear()

    def unfinished(self) -> list[Any]:
        return [task for task in self.tasks if task._state == "PENDING"]

    def context(self) -> tuple[int, ...]:
        return self.left, *(entry.actor.number for entry in self.ready)

    def add(self, handle: Handle, *, late: bool = False) -> Entry:
        strand, running = world.current, self.entry
        if strand is self.strand and running:
            entry = Entry(handle, running.actor, world.step, running.depth + 1, late)
        elif self.strand is None and (self in strand.loops or strand is self.maker):
            entry = Entry(handle, strand.own, world.step, 0, late)
        else:
            entry = Entry(handle, world.actor.child(world.step), world.step, 0, late)
            world.flags |= CONTENDED
            spins.progress()
        position = len(self.ready)
        while not late and position > self.left and self.ready[position - 1].late:
            position -= 1
        self.ready.insert(position, entry)
        return entry

    def note_stranger(self) -> None:
        """Only `call_soon_threadsafe` wakes a loop that is idle. A late call counts as a reply."""
        if self.strand not in (None, world.current) and not world.current.start_late:
            world.mark(EVERYTHING, WRITE)
            world.outcome.irreducible = True
            self.oversleeps |= not (self.entry or self.ready or self.loop._stopping)

    def timer_due(self, handle: TimerHandle, actor: Actor, lane: Any) -> None:
        """Timers that come due together arrive together, under the actor of the first."""
        del self.timers[id(handle)]
        last = self.arrivals[-1] if self.arrivals else None
        if last is None or last.call or last.entries[0].cause != world.step:
            actor.after.append(world.step)
            self.arrivals.append(Arrival(actor, [], turn=self.turn))
        arrival = self.arrivals[-1]
        arrival.entries.append(Entry(handle, arrival.actor, world.step, lane=lane))

    # What can happen next

    def _offers(self) -> list[Offer]:
        strand = self.strand
        for sleeper in [each for each in self.dormant if each[1].over]:
            self.dormant.remove(sleeper)
            world.watchers.remove(sleeper[1])
            self.ready.append(sleeper[0])
        if world.relaxed:
            return self._relaxed_offers()
        ready = [] if self.oversleeps else self.ready
        running = [Offer(ready[0].actor, strand, ready[0], guard=self.guard)] if ready else []
        if self.left:
            return running
        timers: list[Offer] = []
        replies: list[Offer] = []
        for arrival in self.arrivals:
            if arrival.is_ready():
                joins = not arrival.call and arrival.turn == self.turn
                offer = Offer(
                    arrival.actor, strand, arrival, bool(running) and not joins, arrival.call, True, joins
                )
                (timers if joins else replies).append(offer)
        if self.loop._stopping and not running and not self.oversleeps:
            running = [Offer(strand.own, strand)]  # type: ignore[union-attr]
        return [*timers, *running, *replies]

    def _relaxed_offers(self) -> list[Offer]:
        for arrival in [each for each in self.arrivals if each.is_ready()]:
            if origin := arrival.origin:  # a reply is behind all that was ready at the end of its call's turn
                if any(each.actor is origin.actor and each.depth <= origin.depth + 1 for each in self.ready):
                    continue
                turns = (origin.actor, origin.depth), (origin.actor, origin.depth + 1)
                arrival.actor.after.append(max(self._last_steps.get(turn, 0) for turn in turns))
            self.arrivals.remove(arrival)
            self.ready += arrival.entries
        firsts: dict[Actor, Entry] = {}
        for entry in sorted(self.ready, key=lambda each: (each.depth, each.late)):
            firsts.setdefault(entry.actor, entry)
        offers = {
            actor: Offer(actor, self.strand, entry, call=entry.call, guard=self.guard)
            for actor, entry in firsts.items()
        }
        if self.loop._stopping:
            assert self.strand
            actor, depth = (
                (self._stopper.actor, self._stopper.depth) if self._stopper else (self.strand.own, 0)
            )
            if actor not in firsts or firsts[actor].depth > depth:
                offers[actor] = Offer(actor, self.strand, guard=self.guard)
        return sorted(
            offers.values(), key=lambda offer: (offer.call is not None, offer.actor is not world.actor)
        )

    # Running

    def run_once(self) -> None:
        """In place of `_run_once`: run turns until the loop is stopped."""
        strand = self.strand = world.current
        if self not in strand.loops:
            strand.loops.append(self)
        world.open(self.guard)
        wait = Wait("callback", offers=self._offers, has_effect=False)
        try:
            while True:
                world.switch(wait)
                assert strand.offer
                chosen, self.oversleeps = strand.offer.act, False
                if chosen is None:
                    break
                if isinstance(chosen, Arrival):
                    self.arrivals.remove(chosen)
                    self.ready += chosen.entries
                    continue
                if not self.left and not world.relaxed:
                    self._begin_turn()
                self.ready.remove(chosen)
                self.left = max(self.left - 1, 0)
                self._run(strand, chosen)
                self._last_steps[chosen.actor, chosen.depth] = world.step
                if self.loop._stopping:
                    self._stopper = self._stopper or chosen
                    if not self.left and not world.relaxed:
                        break
        finally:
            world.mark(self.guard, WRITE)
            strand.own.after.append(world.step)
            for arrival in self.arrivals:
                arrival.origin = None
            strand.actor, self.strand, self._stopper = strand.own, None, None

    def _begin_turn(self) -> None:
        self.turn += 1
        self.left = len(self.ready)
        callbacks = [entry.handle._callback for entry in self.ready]  # type: ignore[attr-defined]
        turn = [id(getattr(callback, "__self__", callback)) for callback in callbacks]
        self._repeats, self._last_turn = self._repeats + 1 if turn == self._last_turn else 0, turn
        if self._repeats >= _FAIR_TURNS:
            world.give_way()
        for entry in self.ready:
            entry.late = False

    def _run(self, strand: Strand, entry: Entry) -> None:
        handle: Any = entry.handle
        world.steps[-1][AFTER].append(entry.cause)
        world.mark(self.guard, READ)
        world.mark(world.place(handle), READ)
        if handle._cancelled:
            return
        callback = handle._callback
        task = getattr(callback, "__self__", None)
        is_step = isinstance(task, asyncio.Task) and getattr(callback, "__name__", "task_wakeup") in (
            "task_wakeup",
            "__step",
            "__wakeup",
        )
        if is_step and (sleep := spins.dormant.pop(id(task), None)):
            sleep.watching[world.place(task)] = READ  # type: ignore[index]
            self.dormant.append((entry, sleep))
            world.outcome.irreducible = True
            return
        spins.callbacks += 1
        self.entry, self._interrupted = entry, False
        strand.on_pause, strand.lane = self._interrupt, task if is_step else entry.lane or strand
        try:
            if is_step:
                self._run_task(handle, task)
            elif joined := futures.joined_by(callback, handle._args):
                self._run_join(handle, *joined)
            else:
                after = before_call(None, callback, handle._args, None)
                handle._run()
                if after:
                    after(None)
        finally:
            if world.narrator:
                world.narrator.leave_lane()
            self.entry, strand.on_pause, strand.lane = None, None, strand
            if self._interrupted:
                world.open(self.guard)

    def _interrupt(self) -> None:
        """A callback that takes several steps holds the loop as a thread holds a lock."""
        if not self._interrupted:
            self._interrupted = True
            world.mark(self.guard, WRITE)

    def _run_task(self, handle: Any, task: Any) -> None:
        if task not in self.tasks:
            self.follow(task)
        self._touch_task(task)
        handle._run()
        self._touch_task(task)

    def follow(self, task: Any) -> None:
        self.tasks[task] = None
        futures.followed.append(task)

    @staticmethod
    def _touch_task(task: Any) -> None:
        world.mark(world.place(task), WRITE)
        if task._fut_waiter is not None:
            world.mark(world.place(task._fut_waiter), READ if task._fut_waiter._state != "PENDING" else WRITE)
        for _, frame in awaited(task):
            if watcher.role(frame.f_code, frame.f_globals) in ("library", "unreadable"):
                world.mark(LIBRARY_STATE, WRITE)
                return

    def _run_join(self, handle: Any, counter: Any, target: Any) -> None:
        """Run a callback that commutes with its siblings, and what the last of them wakes after them all."""
        known, footprint = set(self.ready), world.footprint
        world.footprint = {}
        handle._run()
        world.footprint = footprint
        world.mark(world.place(handle._args[0]), READ)
        for shared in (counter, target, getattr(counter, "_tasks", None)):
            if shared is not None:
                world.mark(world.place(shared), PART)
        children = self._joins.setdefault(world.names.of(counter), {})
        children[world.actor] = world.actor.child(world.step)
        woken = [entry for entry in self.ready if entry not in known]
        if woken and len(children) > 1:
            parts = children.values()
            actor = Actor(
                number_for(*sorted(part.number for part in parts)), [part.after[0] for part in parts]
            )
            for entry in woken:
                entry.actor, entry.depth = actor, 0
            children.clear()


_loops: dict[int, Loop] = {}


def state_of(loop: Any) -> Loop:
    if id(loop) not in _loops:
        _loops[id(loop)] = Loop(loop)
    return _loops[id(loop)]


def all_loops() -> list[Loop]:
    return list(_loops.values())


def task_line(task: Any) -> Line | None:
    """The innermost watched line at which a task is suspended."""
    frames = [frame for _, frame in awaited(task) if watcher.is_watched(frame.f_code.co_filename)]
    return (frames[-1].f_code.co_filename, frames[-1].f_lineno) if frames else None


@replaces(BaseEventLoop, "_run_once")
def _run_once(_: Any, loop: Any) -> None:
    state_of(loop).run_once()


@replaces(BaseEventLoop, "_call_soon")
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


@replaces(BaseEventLoop, "stop")
def _stop(original: Any, loop: Any) -> None:
    state_of(loop).note_stranger()
    original(loop)


@replaces(BaseEventLoop, "call_at")
def _call_at(
    _: Any, loop: Any, when: float, callback: Any, *arguments: Any, context: Any = None
) -> TimerHandle:
    seconds = when - UPTIME - world.timing.seconds()
    loop._check_closed()
    state, handle = state_of(loop), TimerHandle(when, callback, arguments, loop, context)
    spins.progress()
    if seconds < 1e-7:
        state.add(handle, late=True)
    elif seconds < math.inf:
        lane, line = world.current.lane, user_line()
        is_sleep = getattr(callback, "__name__", "") == "_set_result_unless_cancelled"
        text = f"sleep({seconds:.6g})" if is_sleep else f"a timer of {seconds:.6g} s"
        place = world.names.of(lane), line
        fire = partial(state.timer_due, handle, world.actor.child(world.step), lane)
        state.timers[id(handle)] = world.timing.start(seconds, place, text, fire, state.life)
        if world.narrator:
            world.narrator.timer_set(state.timers[id(handle)])
        # Timers with one deadline run in the order in which they were set.
        world.mark((CLOCK, round(when * 1000)), WRITE)
    return handle


@replaces(Handle, "cancel")
def _cancel(original: Any, handle: Any) -> None:
    state = _loops.get(id(handle._loop))
    if state and id(handle) in state.timers:
        world.timing.cancel(state.timers.pop(id(handle)))
    elif state and not handle._cancelled:
        world.touch(world.place(handle), WRITE)
    original(handle)


@replaces(BaseEventLoop, "close")
def _close(original: Any, loop: Any) -> None:
    world.touch(world.place(loop, "closed"), WRITE)
    original(loop)
    state = state_of(loop)
    while state.timers:
        world.timing.cancel(state.timers.popitem()[1])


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
    world.director.refuse(
        "has an event loop wait for a socket or a pipe. Put the other side behind a tool()."
    )


def _nothing(*_: Any, **__: Any) -> None:
    pass


for _name in ("_make_self_pipe", "_close_self_pipe", "_write_to_self"):
    patches.replace(selector_events.BaseSelectorEventLoop, _name, _nothing)
for _name in ("_add_reader", "_add_writer"):
    patches.replace(selector_events.BaseSelectorEventLoop, _name, _refuse_descriptor)
patches.replace(unix_events._UnixSelectorEventLoop, "add_signal_handler", _nothing)  # no signal ever comes
patches.replace(BaseEventLoop, "shuffle", lambda _, members: shuffled(members, world.assumed.add))
