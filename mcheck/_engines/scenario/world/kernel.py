"""The heart of an execution: it lets one thread run at a time, and cuts what they do into steps.

Every execution is a fork, so there is one `world`, and each execution finds it new. There is no scheduling
thread: a thread that comes to a switch works out who is next, and wakes that one if it is another.
"""

from __future__ import annotations

import sys
from _thread import get_ident
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from functools import partial
from types import FrameType
from typing import Any

from mcheck._engines.scenario import steps
from mcheck._engines.scenario.board import Board
from mcheck._engines.scenario.rewriting.watching import watcher
from mcheck._engines.scenario.steps import (
    CHANGES,
    EVERYTHING,
    FLAGS,
    MOST_STEPS,
    NOW,
    PART,
    PEEK,
    READ,
    SITES_PER_STEP,
    WRITE,
    Footprint,
    Line,
    Location,
    Outcome,
    Point,
    conflict,
)
from mcheck._engines.scenario.world.actors import Actor, Life, Offer, Strand, Wait
from mcheck._engines.scenario.world.audience import Director, Narrator
from mcheck._engines.scenario.world.names import Names
from mcheck._engines.scenario.world.races import Races
from mcheck._engines.scenario.world.schedulers import Following, Scheduler
from mcheck._engines.scenario.world.timing import Timing
from mcheck._native import call_followed, quietly
from mcheck._runtime.errors import Abort
from mcheck._runtime.places import call_user_code, user_line

_LONGEST_STREAK = 1_000  # steps of one thread, after which it gives way
_LONGEST_STEP = _LONGEST_STREAK * SITES_PER_STEP  # after which a thread gives way although nothing races
# After so many steps, or so much work, a timer fires although code is running, which may be waiting for it.
_STEPS_PER_INSTANT, _WORK_PER_INSTANT = 10_000, 1_000_000
_POINTS_LISTED = 100  # for one step. After them, only the first at each place in the code is
_FAIRNESS = "a loop that goes round and round without blocking gives way to the others now and then"
_FIRST_CALL = call_user_code.__code__  # beneath it, the main thread still has the frames of the caller
CALLED_FROM_OUTSIDE = (
    "is called from a thread that an extension module has started, which mcheck does not schedule. Put that "
    "library behind a tool()."
)


class Unavailable(Abort):
    """A property or a condition would have had to wait, so it has no answer in this state."""


_waits_inside: dict[tuple[int, int], Wait] = {}  # by the id of some code, and an offset in it


def _wait_inside(frame: FrameType) -> Wait:
    name = f"{frame.f_globals.get('__name__')}.{frame.f_code.co_qualname}"
    line = (frame.f_lineno or 0) - frame.f_code.co_firstlineno + 1
    return Wait(f"inside {name}, line {line}", has_effect=False, inside=name)


class World:
    """The threads, the clock and the steps of one execution."""

    director: Director
    current: Strand  # the thread that has the baton
    actor: Actor  # whose step this is
    offer: Offer  # that it took
    board: Board
    pid: int  # the caller's, which every execution takes for its own

    def __init__(self) -> None:
        self.active = False  # whether the scenario's code is running, and not mcheck's own
        self.judging = False  # whether that code is a property or a condition
        self.threaded = False  # whether there have been two threads
        self.mortal = False  # whether a process can be killed
        self.relaxed = self.by_blocks = False  # as in `Job`
        self.is_compared = False  # whether the search compares its footprints with other executions'
        self.is_thorough = False  # as in `Job`, and so are the next two
        self.racy: frozenset[str] = frozenset()
        self.splits: dict[int, int] = {}
        self.is_unlimited = False  # whether it offers what the main search leaves out
        self.has_had_daemons = False
        self.work = 0  # that has been done so far, in sites
        self.main: Strand | None = None  # the thread that code takes for the main one
        self.scheduler = Scheduler()
        self.narrator: Narrator | None = None
        self.outcome = Outcome()
        self.assumed: set[str] = set()
        self.names = Names()
        self.races = Races()
        self.timing = Timing(self.choose, self.assumed)
        self.strands: list[Strand] = []  # that have not ended
        self.orphans: list[Strand] = []  # each will carry out a call whose caller has given up
        self.watchers: list[Wait] = []  # that wait for a change
        self.observers: list[Callable[[Location, int], None]] = []  # of each access by the scenario's code
        self.calls_made = 0
        self.seed_choices: set[tuple[int, int]] = set()  # by step and position: those that stand for the seed
        self.steps: list[list[Any]] = []  # the fields of each `Step`
        self.footprint: Footprint = {}  # these four are of the step in progress
        self.opened: list[Location] = []
        self.flags = 0
        self._choices: list[int] = []
        self._widths: list[int] = []
        self._points: list[Point] = []
        self._points_passed = 0
        self._places: set[int] = set()  # of those points
        self._began_at = 0  # the work at which this step began
        self._last: Strand | None = None  # the thread that a switch would be away from
        self._shown: Line | None = None  # on the board
        self._moved_at = 0, 0  # the step and the work at which the clock last moved
        self.switch: Callable[[Wait], bool] = quietly(self._switch)

    def is_live(self) -> bool:
        """Whether the caller is the scenario's code, on the thread whose turn it is."""
        return self.active and self.current.ident == get_ident()

    @contextmanager
    def aside(self) -> Iterator[None]:
        """Do mcheck's own work, unseen by the world."""
        active, self.active = self.active, False
        try:
            yield
        finally:
            self.active = active

    @property
    def step(self) -> int:
        return len(self.steps) - 1

    # Footprints

    def mark(self, location: Location, mode: int) -> None:
        """Add to the step's footprint an access that the machinery makes."""
        footprint = self.footprint
        footprint[location] = footprint.get(location, 0) | mode
        if location[1] is not None:
            whole = location[0], None
            footprint[whole] = footprint.get(whole, 0) | (PART if mode & CHANGES else PEEK)
        if self.threaded and self.active and not self.judging:
            self.races.note(location, mode)

    def touch(self, location: Location, mode: int) -> None:
        """Add one that the scenario's code makes."""
        self.mark(location, mode)
        for observe in self.observers[:]:
            observe(location, mode)

    def open(self, guard: Location) -> None:
        """Note that the step makes a guard available which was not."""
        if not self.footprint.get(guard, 0) & WRITE:
            self.opened.append(guard)
        self.mark(guard, WRITE)
        if self.threaded and not self.judging:
            self.races.release(guard)

    def choose(self, width: int, *, for_seed: bool = False) -> int:
        """`for_seed` marks a choice that stands for the hash seed. A saved schedule leaves those out."""
        if width < 2 or self.timing.is_forced:
            return 0
        option = self.scheduler.order(width) if for_seed else self.scheduler.choose(width)
        if for_seed:
            self.seed_choices.add((self.step, len(self._choices)))
            self.outcome.orders.append((option, width))
        self._choices.append(option)
        self._widths.append(width)
        self.board.add_move(~option)
        return option

    def may_matter(self, site: str) -> bool:
        """Whether some execution has suspected a site. A saved schedule does not say, so then any may."""
        return site in self.racy or isinstance(self.scheduler, Following)

    def forget_only_choice(self) -> None:
        """If the step has made just one choice, spare the search its other options."""
        if self._choices == [0]:
            self._choices.clear()
            self._widths.clear()

    def show_line(self, line: Line | None) -> None:
        """Leave word of where the user's code is, for a refusal on a thread that runs none of it."""
        if line and line != self._shown:
            if not self._shown or line[0] != self._shown[0]:
                self.board.write("file", line[0])
            self.board.line, self._shown = line[1], line

    def tell(
        self, kind: str, text: str, outcome: str | None = None, location: Location | None = None
    ) -> None:
        if self.narrator and not self.judging:
            self.narrator.event(kind, text, outcome, location)

    def give_way(self) -> None:
        """Be fair: at its next switch, the current thread lets each other actor take a step."""
        self.current.gives_way = True

    # Switching

    def pass_site(self, site: str, wait: Wait) -> None:
        """Watched code is about to make an access. Threads switch before it only if that can matter."""
        strand = self.current
        if self.judging or strand.atomic:
            return
        is_long = self.work - self._began_at >= _LONGEST_STEP
        strand.gives_way |= is_long
        if self.timing.stalled and self.timing.may_start_at((site, wait.operation, user_line())):
            self.flags |= steps.YIELDS
            is_long = True
        if (
            is_long
            or site in self.racy
            or (self.mortal and wait.has_effect)
            or self._is_interrupted(wait, site)
        ):
            self.switch(wait)
        self.races.site = site

    def passes_left(self) -> int:
        """How many more sites can be passed before the step is too long."""
        return _LONGEST_STEP - (self.work - self._began_at)

    def passes_at(self, site: str) -> int:
        """How many more times `pass_site` is sure not to switch at this one, unless the step grows long."""
        return 0 if site in self.racy else self.scheduler.passes_at(site)

    def count_passes(self, site: str, count: int) -> None:
        """Hear of some of those afterwards, in place of `pass_site`."""
        self.work += count
        self.scheduler.count_passes(site, count)

    def pass_point(self, frame: FrameType, site: str | None) -> None:
        """The interpreter could switch threads here, in code without hooks that was called at this site."""
        if self.judging or self.current.atomic:
            return
        place = id(frame.f_code), frame.f_lasti
        wait = _waits_inside.get(place) or _waits_inside.setdefault(place, _wait_inside(frame))
        is_split = self.is_thorough and site in self.racy and self._is_split(hash((wait.inside, place[1])))
        if is_split or self._is_interrupted(wait, wait.operation):
            earlier = self.races.site
            self.flags |= steps.SPLIT if is_split else 0
            self.switch(wait)
            self.races.site = earlier

    def _is_split(self, place: int) -> bool:
        """List a point for the search, and say whether the job ends the step there."""
        self._points_passed += 1
        is_split = self.splits.get(self.step) == self._points_passed
        if is_split or self._points_passed <= _POINTS_LISTED or place not in self._places:
            self._points.append(Point(self._points_passed, len(self._choices), place))
            self._places.add(place)
        else:
            self.outcome.has_unlisted_points = True
        return is_split

    def _is_interrupted(self, wait: Wait, place: str) -> bool:
        """Whether the scheduler wants a switch where the search has none."""
        self.work += 1
        if self.scheduler.interrupts(wait, place):
            return True
        if self.narrator:
            self.narrator.pass_by(wait)
        return False

    def _switch(self, wait: Wait) -> bool:
        """Let others run, and return when the wait is over. False if its time ran out."""
        strand = self.current
        if strand.ident != get_ident():
            self.director.refuse(CALLED_FROM_OUTSIDE)
        can_go = wait.ready() if wait.ready else wait.watching is None
        if can_go and (self.judging or strand.atomic) and not wait.offers:
            return True
        if self.judging:
            for location in [wait.guard] if wait.guard else wait.watching or ():
                self.mark(location, READ)
            raise Unavailable
        if self._survey(strand, sys._getframe(1)) and can_go and not wait.offers:
            return True
        timer = None
        if wait.seconds is not None:
            place = strand.own.number, strand.line
            text = (
                f"{wait.operation}({wait.seconds:g})"
                if wait.operation == "sleep"
                else f"a timeout of {wait.seconds:g} s"
            )
            timer = self.start_timer(
                wait.seconds, place, text, partial(self._time_out, strand, wait), strand.life
            )
        try:
            self._pause(strand, wait)
            while strand.interruptions:  # unless a handler raises, the wait then goes on
                wait.over = wait.over or wait.ends_at_signal
                call_followed(strand.interruptions.pop(0))
                self._pause(strand, wait)
        finally:
            if timer is not None:
                timed_out = timer not in self.timing.timers
                self.cancel_timer(timer)
            if wait in self.watchers:
                self.watchers.remove(wait)
        is_ready = wait.ready() if wait.ready else timer is None or not timed_out
        if is_ready and wait.guard:
            self.races.acquire(wait.guard)
        return is_ready

    def start_timer(
        self, seconds: float, place: Hashable, text: str, fire: Callable[[], None], life: Life | None
    ) -> int:
        self.mark(NOW, READ)
        strand = self.current
        number = self.timing.start(seconds, place, text, fire, life, is_sweeper=strand.daemon and not life)
        if self.narrator:
            self.narrator.timer_set(number)
        return number

    def cancel_timer(self, number: int) -> None:
        if number in self.timing.timers:
            self.mark(NOW, READ)
            self.timing.cancel(number)

    def _time_out(self, strand: Strand, wait: Wait) -> None:
        wait.over = True
        strand.actor.after.append(self.step)

    def _survey(self, strand: Strand, frame: FrameType | None) -> bool:
        """Find the user's line, and whether a library is running. True inside an import."""
        line, in_library = None, False
        while frame and frame.f_code is not _FIRST_CALL:
            role = watcher.role(frame.f_code, frame.f_globals)
            if role == "watched" and not line:
                line = frame.f_code.co_filename, frame.f_lineno
            elif role == "reporter" and frame.f_code.co_filename.startswith("<frozen importlib"):
                return True
            in_library = in_library or (role == "library" and not line)
            frame = frame.f_back
        strand.line, strand.in_library = line, in_library
        self.show_line(line)
        if line:
            self.timing.idle_rounds = 0
        return False

    def _pause(self, strand: Strand, wait: Wait) -> None:
        self.director.before_pause()
        strand.wait = wait
        if strand.on_pause and not (self.by_blocks and not wait.call and strand.offers()):
            strand.on_pause()  # within a block, nobody could tell
        if self.by_blocks:  # where the block ends depends on what it waits for
            for location, mode in ({wait.guard: READ} if wait.guard else wait.watching or {}).items():
                self.footprint[location] = self.footprint.get(location, 0) | mode
        self._end_step()
        if wait.watching is not None and wait not in self.watchers:
            self.watchers.append(wait)
        if self._hand_on() is not strand:
            strand.baton.take()
        self.resume(strand)

    def resume(self, strand: Strand) -> None:
        """On a thread that has just been given the baton: go back to the scenario's code."""
        self.active, self.board.thread = True, strand.native_id
        self.races.run(strand.own.number)
        self.director.after_pause()

    def leave(self, strand: Strand) -> None:
        """End a thread. From then on its real thread must not touch the world, unless as another strand."""
        self.director.before_pause()
        self.strands.remove(strand)
        strand.wait = Wait(strand.wait.operation)  # it is inside nothing any more
        self._end_step()
        if strand.start_late and strand.wait.operation == "start" and self._is_timeless():
            self.footprint[EVERYTHING] = PEEK
        self._hand_on()

    def _is_timeless(self) -> bool:
        """Whether a call that landed late would have done the same before the clock last moved."""
        woke = self.actor.made or len(self.opened) > 1 or self.watchers
        return not woke and NOW not in self.footprint and self.footprint[EVERYTHING] == READ

    def begin(self, strand: Strand) -> None:
        """Give the first step to the first thread."""
        self.current = strand
        self.strands.append(strand)
        self._hand_on()
        strand.baton.give()

    def _end_step(self) -> None:
        self.director.after_step()
        self.active = False
        self.close_step()
        for wait in self.watchers:
            wait.over = wait.over or conflict(wait.watching or {}, self.footprint)

    def close_step(self) -> None:
        self.steps[-1][FLAGS] |= self.flags
        if self.flags & (steps.SPLIT | steps.YIELDS):  # that was the pre-emption, so who is next is free
            self.scheduler.put_last(self.current)
            self._last = None
        if self.narrator:
            self.narrator.end()

    def _hand_on(self) -> Strand:
        """Begin the next step, and wake its thread."""
        while True:
            offers, is_free = self._offers()
            if not offers and self.director.look_again():
                continue
            if not offers:
                self.director.stand_still()
            if len(self.steps) >= MOST_STEPS:
                self.director.run_on()
            offer = self._begin_step(offers, is_free)
            if strand := offer.strand:
                strand.offer, strand.actor = offer, offer.actor
                strand.streak = strand.streak + 1 if strand is self._last else 0
                self._last, waker, self.current = strand, self.current, strand
                if strand in self.orphans:
                    self.orphans.remove(strand)
                    self.strands.append(strand)
                    strand.start_late()  # type: ignore[misc]
                if strand is not waker:
                    strand.baton.give()
                return strand
            if offer.actor.number in steps.CLOCK_ACTORS:
                self._pass_time(offer)
            offer.act()
            self.active = True
            self._end_step()

    def _pass_time(self, offer: Offer) -> None:
        """A stall commutes with the steps that do not use the clock. Other moves have waited for them all."""
        self._last, self._moved_at = None, (self.step, self.work)
        self.mark(NOW, WRITE)
        if offer.actor.number != steps.STALL:
            self.director.pass_time()
            is_awaited = self.watchers or any(each.wait.guard for each in self.strands)
            self.mark(EVERYTHING, WRITE if is_awaited else PART)

    def _begin_step(self, offers: list[Offer], is_free: bool) -> Offer:
        last = self._last
        costs = tuple(
            (offer.actor.number, offer.cost if is_free or self._is_no_switch(offer) else 1)
            for offer in offers
        )
        position = (self.scheduler.pick if is_free else self.scheduler.go_on)(offers, costs)
        offer = offers[position]
        actor, strand = offer.actor, offer.strand
        self.board.add_move(actor.number)
        loops = [loop for each in self.strands for loop in each.loops]
        context = hash((0 if is_free or not last else last.own.number, *(loop.context() for loop in loops)))
        flags = steps.FREE if is_free else 0
        if strand and any(loop.strand is strand for loop in strand.loops):
            flags |= steps.ON_LOOP
        if any(loop.ready or loop.entry for loop in loops if loop.strand):
            flags |= steps.BUSY
        if offer.call:
            flags |= steps.CALL
        if strand and strand.wait.watching is not None:
            flags |= steps.RETRY
        self.actor, self.offer, self.flags, self.opened = actor, offer, 0, []
        self.footprint, self._choices, self._widths = {EVERYTHING: READ}, [], []
        self._points, self._points_passed, self._places = [], 0, set()
        self.work = self._began_at = self.work + SITES_PER_STEP
        self.steps.append([
            actor.number, costs, context, len(self.names), self._choices, self._widths, self.footprint,
            actor.after, offer.guard, self.opened, flags, strand.line if strand else None, self._points,
        ])  # fmt: skip
        actor.after = []
        actor.steps += 1
        if self.is_compared:
            self.names.begin_births(f" of {actor.number} {actor.steps}")
        for each in self.strands:
            if each.owes:
                each.owes.discard(actor.number)
        if self.narrator:
            self.narrator.begin(offers, position)
        return offer

    def _is_no_switch(self, offer: Offer) -> bool:
        if offer.strand is None:
            return not offer.cost
        return offer.strand is self._last and (offer.joins or not offer.arrives)

    def _offers(self) -> tuple[list[Offer], bool]:
        """All that can happen next, the default first, and whether no thread is running on."""
        last = self._last
        first: list[Offer] = []
        rest: list[Offer] = []
        for strand in self.strands:
            if strand not in self.timing.stalled:
                (first if strand is last else rest).extend(strand.offers())
        offers = first + rest
        if last and (last.gives_way or last.streak % _LONGEST_STREAK == _LONGEST_STREAK - 1):
            last.gives_way = False
            last.owes = {offer.actor.number for offer in offers if offer.arrives or offer.strand is not last}
        if any(strand.owes for strand in self.strands):
            offers = self._fairly(offers)
        timing = self.timing
        is_wanted = any(not strand.daemon for strand in self.strands)
        if all(offer.call for offer in offers):
            offers = timing.offers(offers, is_wanted)
            if not offers and any(NOW in (wait.watching or ()) for wait in self.watchers):
                offers, self.outcome.irreducible = timing.idling(), True
        elif timing.timers and self._has_run_long():
            self.assumed.add("code that runs for very long without waiting takes time")
            self.outcome.irreducible = True
            offers = [timing.forced_tick()]
        elif timing.holding:
            offers = [offer for offer in offers if not (offer.call and offer.call.held)]
        elif is_wanted:
            offers = offers + timing.stalls(offers, self.is_unlimited)
        is_free = not any(
            offer.strand is last and not (offer.call or offer.arrives) for offer in offers if last
        )
        if timing.is_forced:
            return offers[:1], is_free
        late = [Offer(strand.own, strand, arrives=True) for strand in self.orphans]
        return offers + late + self.director.more_offers(offers, is_free), is_free

    def _has_run_long(self) -> bool:
        step, work = self._moved_at
        return self.step - step > _STEPS_PER_INSTANT or self.work - work > _WORK_PER_INSTANT

    def _fairly(self, offers: list[Offer]) -> list[Offer]:
        """The offers, less those of threads that have yet to give way (Musuvathi and Qadeer, PLDI 2008)."""
        able = {offer.actor.number for offer in offers}
        for strand in self.strands:
            if strand.owes:
                strand.owes &= able
        fair = [
            offer
            for offer in offers
            if not (offer.strand and offer.strand.owes) or offer.actor.number in offer.strand.owes
        ]
        if fair and len(fair) < len(offers):
            self.assumed.add(_FAIRNESS)
            self.outcome.irreducible = True
        return fair or offers

    def place(self, obj: Any, key: Hashable = None) -> Location:
        return self.names.of(obj), key


def as_reads(footprint: Footprint) -> Footprint:
    """What to watch, in order to notice a change to anything that a footprint depends on."""
    return {
        location: READ if location[1] is not None or modes & (READ | WRITE) else PEEK
        for location, modes in footprint.items()
        if location != EVERYTHING
    }


world = World()
