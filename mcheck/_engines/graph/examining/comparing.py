"""Compares the graph with real objects, one state at a time.

A trace does not show everything, such as a process's locals, so one real state may look like several stored
ones. Each is kept as a candidate until something that it does tells it apart.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

from mcheck._engines.graph.compiling.compiled import Compiled
from mcheck._engines.graph.compiling.decoding import decode
from mcheck._real.describe import CONSTANT
from mcheck._real.observing import (
    Arrival,
    Observation,
    Observer,
    Question,
    Schedule,
    Shown,
    StepName,
    name_of,
)
from mcheck._results.data import Data, MapData, SetData, TupleData, canonical, clip, show
from mcheck._runtime.forking import ForkedServer
from mcheck._spec.kinds import Kind, When

NO_STEP: StepName = ("",)  # for `expand` to compare only the properties

_SHOWN_STEPS = 12  # of a schedule, in a message
_WIDTH = 200  # of a value in a message


@dataclass
class Place:
    """A state that real objects have been brought to, and the stored states that it may be."""

    schedule: Schedule
    candidates: list[bytes]
    by: StepName | None = None  # the step that led here
    stutters: bool = False  # whether that step changes nothing, as far as the search could tell


class Difference(Exception):
    """Real objects do not do what the graph says. `schedule` leads to where that shows."""

    def __init__(self, schedule: Schedule, real: str, searched: str) -> None:
        self.schedule, self.real, self.searched = schedule, real, searched


class Comparer:
    """Puts questions to the observer, and raises Difference at a wrong answer."""

    def __init__(self, compiled: Compiled, real: ForkedServer, properties: Collection[str]) -> None:
        """`properties` names those that the search found no witness for."""
        self.compiled, self.real, self.properties = compiled, real, properties
        self.name = cache(partial(name_of, compiled.model))
        self._shown: dict[bytes, tuple[Shown, str]] = {}
        self._labels = {
            self.name(step): step for step in compiled.steps if step.kind and step.kind.when is When.PATH
        }

    def shown(self, state: bytes) -> tuple[Shown, str]:
        """A stored state, and its canonical text. Constants are left out: libraries keep caches in them."""
        if state not in self._shown:
            shown = decode(self.compiled, state, to_compare=True)
            self._shown[state] = shown, canonical(shown)
        return self._shown[state]

    def alike(self, stored: Iterable[bytes | None], real: Shown | None) -> list[bytes | None]:
        """Those of some stored states that look like a real one. None stands for an exception."""
        if real is None:
            return [state for state in stored if state is None]
        text = canonical(real)
        return [state for state in stored if state is not None and self._looks_like(state, real, text)]

    def _looks_like(self, state: bytes, real: Shown, text: str) -> bool:
        shown, ours = self.shown(state)
        return ours == text or (CONSTANT in ours and not any(_unlike("", shown, real)))

    def contrast(self, schedule: Schedule, real: Shown | None, stored: Sequence[bytes | None]) -> Difference:
        """The difference for a real state that looks like none of the stored ones."""
        states = [state for state in stored if state is not None]
        if real is None:
            return Difference(schedule, "that step raises an exception", "it does not")
        if not states:
            return Difference(schedule, "that step can be taken", "it raises" if stored else "it cannot")
        nearest = min((list(_unlike("", self.shown(state)[0], real)) for state in states), key=len)
        path, ours, theirs = nearest[0] if nearest else ("the state", self.shown(states[0])[0], real)
        return Difference(
            schedule, f"{path} is {clip(show(theirs), _WIDTH)}", f"it is {clip(show(ours), _WIDTH)}"
        )

    def moves(self, state: bytes) -> dict[StepName, list[bytes | None]]:
        found: dict[StepName, list[bytes | None]] = {}
        for step, _, successor in self.compiled.core.successors(state):
            found.setdefault(self.name(self.compiled.steps[step]), []).append(successor)
        return dict(sorted(found.items()))

    def expand(
        self, place: Place, others: int, only: StepName | None = None, last: StepName | None = None
    ) -> list[Place]:
        """Compare all that can happen at a place, or one step. Its candidates shrink to those that agree.

        The objects that take the `last` step can go on from there, which saves running a schedule again.
        """
        if is_cut := any(map(self.compiled.unmet_constraint, place.candidates)):
            only = NO_STEP
        successors = {state: self.compiled.core.successors(state) for state in place.candidates}
        moves = {state: self.moves(state) for state in place.candidates}
        declared = [self.compiled.steps[move[0]].rule.declared for move in successors[place.candidates[0]]]
        is_end = not self.compiled.core.required(place.candidates[0])
        names = dict.fromkeys([only] if only else [name for found in moves.values() for name in found])
        question = Question(
            sorted(names, key=lambda name: name == last),
            0 if only else others,
            others if only in (None, NO_STEP) else 0,
            self.properties,
            is_end=not is_cut and len(moves) == 1 and is_end,
            idle=any(each.idle for each in declared) or is_end,
        )
        self.real.ask(Observer.look, place.schedule, question)
        try:
            for name in names:  # while the observer is busy
                for end in filter(None, moves[place.candidates[0]].get(name, ())):
                    self.shown(end)
        finally:
            observation = self.real.answer()
        following: dict[Schedule, Place] = {}
        agreeing, differences = [], []
        for state in place.candidates:
            expected = {name: ends for name, ends in moves[state].items() if name in names}
            try:
                self._compare_properties(place, state, observation)
                found = self._compare_steps(place, state, expected, observation)
            except Difference as difference:
                differences.append(difference)
                continue
            agreeing.append(state)
            for child in found:
                known = following.setdefault(child.schedule, child)
                known.candidates = list(dict.fromkeys([*known.candidates, *child.candidates]))
        if not agreeing:
            raise differences[0]
        place.candidates = agreeing
        return list(following.values())

    def _compare_properties(self, place: Place, state: bytes, observation: Observation) -> None:
        for name, truth in observation.truths.items():
            if name in self._labels:
                expected = self.compiled.core.holds(self._labels[name].step, state)
            else:
                expected = name[1] != Kind.SOMETIMES
            if truth != expected:
                words = ["false", "true"]
                raise Difference(place.schedule, f"{name[2]} is {words[truth]}", f"it is {words[expected]}")

    def _compare_steps(
        self,
        place: Place,
        state: bytes,
        expected: dict[StepName, list[bytes | None]],
        observation: Observation,
    ) -> list[Place]:
        found = []
        for name in sorted(expected.keys() | observation.branches.keys()):
            ends, reached = expected.get(name, []), set()
            distinct = list(dict.fromkeys(ends))
            for position, (schedule, real) in enumerate(observation.branches.get(name, [])):
                # Branches usually come in the same order on both sides, so that one is the likeliest.
                alike = self.alike([*ends[position : position + 1], *distinct], real)
                reached.update(alike)
                if not alike and not self.alike([state], real):
                    raise self.contrast(schedule, real, ends or [state])
                if real is not None:
                    candidates = [end for end in dict.fromkeys(alike) if end is not None] or [state]
                    found.append(Place(schedule, candidates, name, stutters=not alike))
            if not reached.issuperset(ends):
                raise self._missing(
                    place,
                    name,
                    observation.branches.get(name, []),
                    [end for end in ends if end not in reached],
                )
        return found

    def _missing(
        self, place: Place, name: StepName, real: list[Arrival], ends: list[bytes | None]
    ) -> Difference:
        if real:
            return self.contrast(*real[0], ends)
        return Difference(place.schedule, f"{name[2]} cannot be taken next", "it can")

    def report(self, difference: Difference) -> str:
        """Both sides of a difference, on three lines."""
        steps = self.real.call(Observer.story, difference.schedule)
        if len(steps) > _SHOWN_STEPS:
            steps = [f"({len(steps) - _SHOWN_STEPS:,} earlier steps)", *steps[-_SHOWN_STEPS:]]
        return (
            f"  after {', '.join(steps) or '__init__'}\n"
            f"  on real objects: {difference.real}\n"
            f"  in the search:   {difference.searched}"
        )


def _unlike(path: str, stored: Any, real: Any) -> Iterator[tuple[str, Data, Data]]:
    """The smallest parts in which two values differ. A constant is like anything."""
    if stored is CONSTANT or canonical(stored) == canonical(real):
        return
    kind = type(stored)
    if kind is type(real) and getattr(stored, "type_name", None) == getattr(real, "type_name", None):
        if kind in (SetData, MapData) and CONSTANT in canonical(list(stored)):
            return  # its members cannot be paired up
        if isinstance(stored, dict) and stored.keys() == real.keys():
            for key in stored:
                step = f"[{key}]" if kind is MapData else f".{key}"
                yield from _unlike((path + step).lstrip("."), stored[key], real[key])
            return
        if kind in (list, TupleData) and len(stored) == len(real):
            for index, pair in enumerate(zip(stored, real, strict=True)):
                yield from _unlike(f"{path}[{index}]", *pair)
            return
    yield path or "the state", stored, real
