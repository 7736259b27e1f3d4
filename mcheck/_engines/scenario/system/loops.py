"""asyncio's own event loop, with its waiting replaced by the scheduler.

Each callback is a step. All the callbacks that stem from one event (a reply, a timer, another thread's
`call_soon_threadsafe`) are one actor. They run in asyncio's order, and the scheduler decides between which
two turns each event arrives. A *relaxed* execution keeps that order only within each actor. It may be
impossible, but every real execution is among the relaxed ones, and reordering those is easy: see
`search/optimal.py`.
"""

from __future__ import annotations

import asyncio
import heapq
from asyncio import Handle, TimerHandle
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from mcheck._engines.scenario.memory.effects import before_call
from mcheck._engines.scenario.memory.spins import spins
from mcheck._engines.scenario.memory.unwatched import passing_through
from mcheck._engines.scenario.rewriting.watching import watcher
from mcheck._engines.scenario.steps import AFTER, CONTENDED, EVERYTHING, PART, READ, WRITE, Line
from mcheck._engines.scenario.system import futures
from mcheck._engines.scenario.world.actors import Actor, Offer, PendingCall, Strand, Wait, number_for
from mcheck._engines.scenario.world.kernel import world
from mcheck._engines.scenario.world.races import Stamp
from mcheck._native import call_followed, ignore
from mcheck._runtime.asyncio.waits import awaited

_FAIR_TURNS = 25  # in which the same callbacks run, after which the loop gives way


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
    stamp: Stamp | None = None  # of the thread that has posted it, if that is another


@dataclass(eq=False)
class Arrival:
    """A reply, or the timers of one instant."""

    actor: Actor
    entries: list[Entry]
    call: PendingCall | None = None
    is_ready: Callable[[], bool] = field(default=lambda: True)
    turn: int = 0  # in which it came to be
    origin: Entry | None = None  # the callback that made the call, for as long as the loop keeps running


@dataclass(order=True)
class Deadline:
    """A timer in a loop's heap."""

    when: float
    serial: int  # a real clock would have moved between two calls of `call_later`
    handle: TimerHandle = field(compare=False)


class Loop:
    """What the scheduler knows of one event loop."""

    may_overtake = False  # any callback that is ready may be next, so that a trace's race can be reversed

    def __init__(self, loop: Any) -> None:
        self.loop, self.life, self.maker = loop, world.current.life, world.current
        self.guard = world.place(loop, "turn")  # unavailable in the midst of a callback, and when not running
        self.ready: list[Entry] = []
        self.arrivals: list[Arrival] = []
        self.tasks: WeakKeyDictionary[Any, int] = WeakKeyDictionary()  # with the number of each
        ignore(self.tasks)
        self.tasks_made = 0
        self.has_run = False
        self.timers: dict[int, int] = {}  # by the id of the handle
        self.heap: list[Deadline] = []  # as asyncio would have it
        self.strand: Strand | None = None  # that is running it
        self.entry: Entry | None = None  # that it is running
        self.turn = self.left = 0  # `left` callbacks remain of this turn
        self.oversleeps = False  # another thread has given it work, and has not woken it
        self.unheard: set[int] = set()  # the ids of the timers among that work
        self.dormant: list[tuple[Entry, Wait]] = []
        self._stopper: Entry | None = None
        self._interrupted = False
        self._last_steps: dict[tuple[Actor, int], int] = {}  # of each actor at each depth
        self._repeats, self._last_turn = 0, [0]
        self._joins: dict[int, dict[Actor, Actor]] = {}  # by what counts: a token from each actor that has
        for handle in loop._ready:
            self.add(handle)
        loop._ready.clear()

    def number_of(self, task: Any) -> int:
        return self.tasks[task]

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
            entry.stamp = world.races.stamp()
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
            entries: list[Entry] = []
            self.arrivals.append(
                Arrival(actor, entries, None, partial(self._is_woken_by, entries), self.turn)
            )
        arrival = self.arrivals[-1]
        arrival.entries.append(Entry(handle, arrival.actor, world.step, lane=lane))

    def _is_woken_by(self, timers: list[Entry]) -> bool:
        """A loop sleeps until the first deadline that it knew of when it went to sleep."""
        return not self.oversleeps or any(id(entry.handle) not in self.unheard for entry in timers)

    def _in_heap_order(self, arrival: Arrival) -> list[Entry]:
        """Timers with the very same deadline come off asyncio's heap in no simple order."""
        waiting = {id(entry.handle): entry for entry in arrival.entries}
        ordered: list[Entry] = []
        while self.heap and (id(first := self.heap[0].handle) in waiting or first.cancelled()):
            ordered += filter(None, [waiting.pop(id(heapq.heappop(self.heap).handle), None)])
        if waiting and self.heap:  # a call that took a while has put them in another order
            self.heap = [each for each in self.heap if id(each.handle) not in waiting]
            heapq.heapify(self.heap)
        return [*ordered, *waiting.values()]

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
        able = ready if self.may_overtake else ready[:1]
        running = [Offer(entry.actor, strand, entry, guard=self.guard) for entry in able]
        if self.left and not self.may_overtake:
            return running
        timers: list[Offer] = []
        replies: list[Offer] = []
        for arrival in self.arrivals:
            is_overtaking = not arrival.call and any(not offer.call for offer in (*timers, *replies))
            if arrival.is_ready() and not is_overtaking:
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
            self.ready += self._in_heap_order(arrival)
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
        self.has_run = True
        ignore(self.loop._asyncgens)
        if self not in strand.loops:
            strand.loops.append(self)
        world.open(self.guard)
        wait = Wait("callback", offers=self._offers, has_effect=False, place_of=_place_of)
        try:
            while True:
                world.switch(wait)
                assert strand.offer
                chosen, self.oversleeps = strand.offer.act, False
                self.unheard.clear()
                if chosen is None:
                    break
                if isinstance(chosen, Arrival):
                    self.arrivals.remove(chosen)
                    self.ready += self._in_heap_order(chosen)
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
        if entry.stamp:
            world.races.follow(entry.stamp)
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
                call_followed(handle._run)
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
        futures.forget(handle._args)  # a task is woken with what it awaited, and takes its exception
        with passing_through(task):
            call_followed(handle._run)
        self._touch_task(task)
        if task._exception is not None:
            futures.failed.append(task)

    def follow(self, task: Any) -> None:
        self.tasks_made += 1
        self.tasks[task] = self.tasks_made
        if world.narrator:
            world.narrator.task_made(task)

    @staticmethod
    def _touch_task(task: Any) -> None:
        world.mark(world.place(task), WRITE)
        if task._fut_waiter is not None:
            world.mark(world.place(task._fut_waiter), READ if task._fut_waiter._state != "PENDING" else WRITE)

    def _run_join(self, handle: Any, counter: Any, target: Any) -> None:
        """Run a callback that commutes with its siblings, and what the last of them wakes after them all."""
        known, footprint = set(self.ready), world.footprint
        world.footprint = {}
        call_followed(handle._run)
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


def _place_of(offer: Offer) -> Hashable:
    """Which task a step of a loop would resume, and where."""
    entry: Any = offer.act.entries[0] if isinstance(offer.act, Arrival) else offer.act
    if entry is None:
        return None
    callback = entry.handle._callback
    task = entry.lane or getattr(callback, "__self__", None)
    name = getattr(callback, "__qualname__", None), offer.arrives
    return (name, world.names.of(task), task_line(task)) if isinstance(task, asyncio.Task) else name


known_loops: dict[int, Loop] = {}


def state_of(loop: Any) -> Loop:
    if id(loop) not in known_loops:
        known_loops[id(loop)] = Loop(loop)
    return known_loops[id(loop)]


def all_loops() -> list[Loop]:
    return list(known_loops.values())


def task_line(task: Any) -> Line | None:
    """The innermost watched line at which a task is suspended."""
    frames = [frame for _, frame in awaited(task) if watcher.is_watched(frame.f_code.co_filename)]
    return (frames[-1].f_code.co_filename, frames[-1].f_lineno) if frames else None
