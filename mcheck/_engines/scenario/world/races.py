"""Finds the sites at which threads have to be able to switch (Musuvathi and Qadeer, PLDI 2007).

Threads always switch at synchronisation. A site in the code becomes a switch point only once an access there
has conflicted with another thread's, with no synchronisation to order the two. If no execution shows a new
such site, then the steps in between commute with all that could have interrupted them.

Each access is put down to the last site that its thread has passed, since that is where a switch would have
to come. The order between threads is kept in vector clocks (Mattern, 1989).
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

from mcheck._engines.scenario.steps import (
    CHANGES,
    CONFLICTS,
    EVERYTHING,
    PART,
    PEEK,
    READ,
    Footprint,
    Location,
)

Site: TypeAlias = str | None  # None where the thread has just come from a switch point
Stamp: TypeAlias = dict[int, int]  # for each thread, the time up to which its accesses are known to be over

_PROPERTIES = 0  # in place of a thread. They look at the state between any two accesses


class Instant(NamedTuple):
    """When an access was made."""

    thread: int
    time: int
    known: Stamp

    def is_synchronised_after(self, earlier: Instant) -> bool:
        return self.known.get(earlier.thread, 0) >= earlier.time


class Races:
    """Is told of the running thread's accesses, and of each synchronisation that it takes part in."""

    def __init__(self) -> None:
        self.site: Site = None
        self.thread = _PROPERTIES
        self.accesses: dict[tuple[Location, Site], int] = {}  # since that thread last synchronised
        self._time = 0
        self._clocks: dict[int, Stamp] = defaultdict(dict)
        self._stamps: dict[Location, Stamp] = defaultdict(dict)  # by guard
        self._history: dict[Location, dict[tuple[int, Site, int], int]] = defaultdict(dict)  # latest times
        self._judged: Footprint = {}
        self._found: set[Site] = set()

    def note(self, location: Location, mode: int) -> None:
        key = location, self.site
        self.accesses[key] = self.accesses.get(key, 0) | mode

    def note_judged(self, reads: Footprint) -> None:
        """A property depends on these, so it has to be judged between any two writes to them."""
        for location, mode in reads.items():
            self._judged[location] = self._judged.get(location, 0) | mode

    def suspect(self, site: str) -> None:
        self._found.add(site)

    def run(self, thread: int) -> None:
        """Begin a step."""
        if thread != self.thread:
            self._settle()
        self.thread, self.site = thread, None

    def stamp(self) -> Stamp:
        """All that the running thread has done and knows of, for another to `follow`."""
        self._settle()
        self._time += 1
        return self._clocks[self.thread] | {self.thread: self._time}

    def now(self) -> Instant:
        return Instant(self.thread, self._time + 1, dict(self._clocks[self.thread]))

    def follow(self, stamp: Stamp, thread: int | None = None) -> None:
        """Put a thread's further accesses after a stamp. By default it is the running one."""
        self._settle()
        _merge(self._clocks[self.thread if thread is None else thread], stamp)

    def release(self, guard: Location) -> None:
        _merge(self._stamps[guard], self.stamp())

    def acquire(self, guard: Location) -> None:
        if guard in self._stamps:
            self.follow(self._stamps[guard])

    def racy_sites(self) -> set[str]:
        """Ask when the execution is over."""
        self._settle()
        for location, mode in self._judged.items():
            self._found.update(self._rivals(location, mode, _PROPERTIES))
        return set(filter(None, self._found))

    def _rivals(self, location: Location, mode: int, thread: int) -> Iterator[Site]:
        """The sites of the accesses that conflict with this one, and are not known to be before it."""
        clock, rivalry = self._clocks[thread], CONFLICTS[mode]
        for (other, site, other_mode), time in self._history[location].items():
            if other != thread and other_mode & rivalry and clock.get(other, 0) < time:
                yield site

    def _settle(self) -> None:
        if not self.accesses:
            return
        self._time += 1
        for (location, site), mode in self.accesses.items():
            self._add(location, site, mode)
            if location[1] is not None:
                self._add((location[0], None), site, PART if mode & CHANGES else PEEK)
        for site in {site for _, site in self.accesses}:
            self._add(EVERYTHING, site, READ)
        self.accesses.clear()

    def _add(self, location: Location, site: Site, mode: int) -> None:
        if location in self._history and (rivals := set(self._rivals(location, mode, self.thread))):
            self._found |= {site, *rivals}
        self._history[location][self.thread, site, mode] = self._time


def _merge(clock: Stamp, stamp: Stamp) -> None:
    for thread, time in stamp.items():
        if clock.get(thread, 0) < time:
            clock[thread] = time
