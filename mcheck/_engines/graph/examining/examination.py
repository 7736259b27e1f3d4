"""Decides which parts of a finished graph are compared with real objects.

The search trusts a copy of the state, so whatever copying loses could make a property hold that does not.
A small graph is covered whole. In a large one, each state where a step first reached some code or wrote a
new kind of value comes first, and then random schedules. The budget is in transitions and not in seconds,
so that a result is the same on every run.
"""

from __future__ import annotations

import heapq
import sys
from bisect import bisect_right
from collections import Counter, deque
from functools import cached_property
from inspect import isroutine
from itertools import accumulate
from operator import ne
from random import Random
from types import ModuleType
from typing import Any

from mcheck._engines.graph.compiling.compiled import same
from mcheck._engines.graph.examining.comparing import NO_STEP, Comparer, Difference, Place
from mcheck._engines.graph.search.paths import StatePath
from mcheck._engines.graph.search.search import Search, Witness
from mcheck._engines.graph.steps.instances import Instance
from mcheck._real.observing import Observer, StepName
from mcheck._results.data import canonical
from mcheck._runtime.origins import is_users_module
from mcheck._runtime.places import code_of
from mcheck._spec.kinds import Kind

# Costs are in steps taken on real objects. Comparing one transition means running a schedule up to it.
_SMALL = 30_000  # the most that covering a whole graph may cost
_PER_TRANSITION, _PER_PROCESS_STEP, _CHARACTERS_PER_STEP = 25, 6, 20
# A large graph gets so many transitions, and one more for so many of the search's, and of its calls of
# Python. That comes to about a tenth of the run.
_LEAST, _PER_TRANSITIONS, _PER_CALLS = 16, 2_000_000, 600
_SECOND_LOOKS = 60  # transitions out of states that were reached again in another way
_MOST_STARTS, _SAMPLED_STARTS = 2_000, 8
_MOST_FIRSTS, _AFTER_LIBRARIES, _OTHERS = 100, 12, 30
_SCANNED = 20_000  # states that the core may go through again to find the way to one
_LONGEST_CAREFUL = 200  # steps of a path that is compared one step at a time
_GUESSES = 400  # states that may be tried on the way to one, where there are more


class Examination:
    """One cross-examination. `run` raises Difference, or gives the line for the result's `assumed`."""

    def __init__(self, search: Search, comparer: Comparer) -> None:
        self._search, self._comparer = search, comparer
        self._compiled, self._core = search.compiled, search.core
        self._visited: set[bytes] = set()  # orbits whose every step has been compared
        self._covered = 0  # their transitions
        self._scanned = 0
        self._level_ends = list(accumulate(search.levels))
        self._calls = search.compiled.runner.calls
        self._random = Random(0)

    def run(self) -> str:
        try:
            covered = self._examine()
        except Difference:
            if not self._comparer.real.call(Observer.steady_hashes):
                raise
            return Examination(self._search, self._comparer).run()
        total = self._search.transitions
        if covered == total:
            return (
                f"copies of the state are exact: compared with real objects on every transition ({total:,})"
            )
        return (
            f"copies of the state are exact: compared with real objects on only {covered:,} of {total:,} "
            "transitions, and on first uses of steps and branches"
        )

    def _examine(self) -> int:
        """Gives the number of transitions that it covered."""
        search, starts = self._search, self._starts()
        if self._is_small():
            self._cover(starts)
            return search.transitions if len(self._visited) == search.states else self._covered
        self._visit_firsts()
        return self._wander(starts)

    @cached_property
    def _cost_of_all(self) -> int:
        search, compiled = self._search, self._compiled
        typical = [compiled.initial[0], *(state for state, _ in compiled.firsts[-1:])]
        size = max(len(self._comparer.shown(state)[1]) for state in typical) // _CHARACTERS_PER_STEP
        depth = search.depth * (_PER_PROCESS_STEP if compiled.catalogue.has_processes else 1)
        return max(search.transitions, search.states) * (_PER_TRANSITION + size + depth)

    def _is_small(self) -> bool:
        return self._cost_of_all <= _SMALL

    def _orbit(self, state: bytes) -> bytes:
        """Without its empty last slots, since older vectors have fewer."""
        orbit = self._core.canonical(state)
        return orbit[: -(-len(orbit.rstrip(b"\0")) // 4) * 4]

    def _level(self, orbit: bytes) -> int | None:
        index = self._core.find(orbit) if self._search.store.is_local else None
        return None if index is None else bisect_right(self._level_ends, index)

    def _is_new(self, place: Place) -> bool:
        return any(self._orbit(state) not in self._visited for state in place.candidates)

    def _visit(self, place: Place, others: int, last: StepName | None = None) -> list[Place]:
        following = self._comparer.expand(place, others, last=last)
        state = next((one for one in place.candidates if self._orbit(one) not in self._visited), None)
        if state is not None:
            self._visited.add(self._orbit(state))
            ends = [end for _, _, end in self._core.successors(state)]
            self._covered += sum(end is not None and not same(end, state) for end in ends)
        return following

    # Initial states.

    def _starts(self) -> list[Place]:
        initial, comparer = self._compiled.initial, self._comparer
        if initial.has(_MOST_STARTS if self._is_small() else _SAMPLED_STARTS):
            numbers = self._random.sample(range(initial.found), _SAMPLED_STARTS)
            return [place for number in numbers if (place := self._start(number))]
        stored: list[bytes | None] = list(initial)
        by_text: dict[str, list[bytes | None]] = {}
        for state in initial:
            by_text.setdefault(comparer.shown(state)[1], []).append(state)
        places = []
        for schedule, real in comparer.real.call(Observer.starts, None, len(stored) + 1):
            alike = by_text.get(canonical(real)) or comparer.alike(stored, real)
            if not alike:
                raise comparer.contrast(schedule, real, stored)
            places.append(Place(schedule, list(dict.fromkeys(filter(None, alike)))))
        return places

    def _start(self, number: int) -> Place | None:
        """None if its script means something else as written, as when `__init__` chooses in a set's order."""
        initial = self._compiled.initial
        for schedule, real in self._comparer.real.call(Observer.starts, [tuple(initial.script(number))], 1):
            if self._comparer.alike([initial[number]], real):
                return Place(schedule, [initial[number]])
        return None

    # A small graph.

    def _cover(self, starts: list[Place]) -> None:
        """Visit every state. Then visit some again by other ways, which the search took to be the same.

        It goes depth first along shortest paths, so that one set of objects serves several states.
        """
        pending, again = deque(starts), deque[Place]()
        while pending and not self._search.limits.poll():
            place = pending.popleft()
            if self._is_new(place) and not place.stutters:
                depth = len(place.schedule.steps) + 1
                moves = self._comparer.moves(place.candidates[0]).items()
                last = next((name for name, ends in moves if self._is_next(ends[-1], depth)), None)
                for child in sorted(
                    self._visit(place, sys.maxsize, last), key=lambda child: child.by == last
                ):
                    if self._is_next(child.candidates[0], depth):
                        pending.appendleft(child)
                    else:
                        pending.append(child)
            elif place.stutters:
                again.appendleft(place)
            else:
                again.append(place)
        self._look_again(again)

    def _is_next(self, state: bytes | None, depth: int) -> bool:
        """Whether a state is yet to be visited, and no path to it is shorter than this."""
        orbit = state and self._orbit(state)
        return orbit is not None and orbit not in self._visited and self._level(orbit) == depth

    def _look_again(self, places: deque[Place]) -> None:
        """Each step that seemed to change nothing comes first, and each step once before any twice."""
        uses: Counter[object] = Counter()

        def rank(place: Place) -> tuple[int, bool]:
            uses[place.by, place.stutters] += 1
            return uses[place.by, place.stutters], not place.stutters

        pending, budget = (
            deque(sorted(sorted(places, key=lambda place: len(place.schedule.steps)), key=rank)),
            _SECOND_LOOKS,
        )
        while pending and budget > 0 and not self._search.limits.poll():
            following = self._comparer.expand(pending.popleft(), _OTHERS)
            pending += [place for place in following if not place.stutters]
            budget -= 1 + len(following)

    # A large graph.

    def _wander(self, starts: list[Place]) -> int:
        """Go down random schedules until the budget is spent. Gives the transitions that were covered."""
        total = self._search.transitions
        nearly_small = int(total * (_SMALL / self._cost_of_all) ** 3)  # so that coverage falls off gradually
        share = _LEAST + total // _PER_TRANSITIONS + self._calls // _PER_CALLS
        budget = min(total, max(share, nearly_small))
        passed, following = list(starts), list(starts)
        for _ in range(4 * budget):
            if self._covered >= budget or not passed or self._search.limits.poll():
                break
            following = [place for place in following if self._is_new(place)] or passed
            place = self._random.choice(following)
            passed.remove(place)
            following = self._visit(place, _OTHERS)
            passed += following
        return min(self._covered, budget)

    def _visit_firsts(self) -> None:
        firsts: dict[bytes, list[Instance]] = {}
        for state, instance in self._compiled.firsts[:_MOST_FIRSTS]:
            firsts.setdefault(self._orbit(state), []).append(instance)
        after_libraries = _AFTER_LIBRARIES
        for orbit, instances in firsts.items():
            if self._search.limits.poll():
                return
            path = self._path_to(orbit)
            place = path and self._follow(path)
            if not place:
                continue
            # The path has real names, so the step may have another argument there than in the stored state.
            rules = {(instance.rule.name, instance.rule.title) for instance in instances}
            steps = {
                name[:3]: name
                for name in self._comparer.moves(place.candidates[0])
                if (name[0], name[2]) in rules
            }
            following = [
                one for name in steps.values() for one in self._comparer.expand(place, _OTHERS, name)
            ]
            if after_libraries and following and any(map(_may_call_libraries, instances)):
                after_libraries -= 1  # it may have changed a setting there, which only later steps show
                self._comparer.expand(following[0], _OTHERS)
            if any(instance.rule.kind is not Kind.ACTION for instance in instances):
                self._comparer.expand(place, _OTHERS, NO_STEP)

    def _path_to(self, orbit: bytes) -> StatePath | None:
        search, level = self._search, self._level(orbit)
        if level is None:
            return None
        earlier = self._level_ends[level] - search.levels[level]
        if self._scanned + earlier <= _SCANNED + search.states // 50:
            self._scanned += earlier
            return search.path_to(Witness(level, orbit))
        return self._guess_path(orbit)

    def _guess_path(self, orbit: bytes) -> StatePath | None:
        """Best first, by how many slots differ from the goal, which is cheaper than going through levels."""
        unpack = self._compiled.layout.unpack
        goal, first = unpack(orbit), self._compiled.initial[0]
        seen = {self._orbit(first)}
        heap: list[tuple[int, int, bytes, tuple[Any, ...]]] = [(1, 0, first, ())]
        for _ in range(_GUESSES):
            if not heap:
                break
            distance, _, state, way = heapq.heappop(heap)
            if not distance:
                path = StatePath(0, [first])
                for move in way:
                    path.add(*move)
                return path
            for step, _, end in self._core.successors(state):
                if end is not None and (image := self._orbit(end)) not in seen:
                    seen.add(image)
                    distance = sum(map(ne, unpack(image), goal))
                    heapq.heappush(
                        heap, (distance, -len(seen), end, (*way, (self._compiled.steps[step], end)))
                    )
        return None

    def _follow(self, path: StatePath) -> Place | None:
        """Bring real objects to a path's end: in one run if first branches lead there, else step by step."""
        comparer, place = self._comparer, self._start(path.start)
        if place is None:
            return None
        names = list(map(comparer.name, path.taken))
        if not self._compiled.catalogue.has_processes:
            arrival = comparer.real.call(Observer.follow, place.schedule, names)
            if arrival and comparer.alike(path.states[-1:], arrival.state):
                return Place(arrival.schedule, path.states[-1:])
        for name, state in zip(names[:_LONGEST_CAREFUL], path.states[1:], strict=False):
            following = self._comparer.expand(place, 0, name)
            place = next(
                (one for one in following if any(same(state, other) for other in one.candidates)), None
            )
            if place is None:
                return None
        return place if len(names) <= _LONGEST_CAREFUL else None


def _may_call_libraries(instance: Instance) -> bool:
    """Whether a step's own code names a module, or a function that is not the user's or mcheck's."""
    function: Any = instance.rule.function
    named = map(getattr(function, "__globals__", {}).get, getattr(code_of(function), "co_names", ()))
    modules = [
        each.__name__ if isinstance(each, ModuleType) else each.__module__
        for each in named
        if isinstance(each, ModuleType) or isroutine(each)
    ]
    return any(not (is_users_module(str(module)) or str(module).startswith("mcheck")) for module in modules)
