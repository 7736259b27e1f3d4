"""Shortens the walk that met a violation, by leaving steps out and trying what remains.

This is delta debugging (Zeller and Hildebrandt, 2002), except that a step which is no longer enabled is
skipped, so leaving one out also drops those that needed it.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import combinations

from mcheck._engines.graph.compiling.compiled import Compiled
from mcheck._engines.graph.search.paths import StatePath, culprit
from mcheck._runtime.errors import ModelError
from mcheck._spec.kinds import When

_Move = tuple[int, int]  # a step and one of its branches
_Moves = dict[_Move, bytes | None]
_EFFORT = 400_000  # steps that may be replayed
_MOST_KEPT = 5_000  # states whose moves are remembered


class Shrinker:
    """Looks for a shorter walk on which one property still fails."""

    def __init__(self, compiled: Compiled, name: str) -> None:
        self._compiled, self._name = compiled, name
        self._known: dict[bytes, tuple[_Moves, bool]] = {}
        self._effort = 0

    def shrink(self, start: int, taken: Sequence[_Move]) -> StatePath:
        """A path to a state that fails, or that a failing step leaves."""
        best = self._attempt(start, taken, len(taken))
        if best is None:
            raise ModelError(
                f"{self._compiled.cls.__name__} behaved differently when a walk was taken again. Does it "
                "depend on something outside its state? If not, this is a bug in mcheck."
            )
        shrinking = True
        while shrinking and best[0]:
            shrinking = False
            for plan in _shorter(*best):
                if self._effort > _EFFORT:
                    break
                if better := self._attempt(start, plan, len(best[0]) - 1):
                    best, shrinking = better, True
                    break
        return StatePath(start, best[1], [self._compiled.steps[step] for step, _ in best[0]])

    def _attempt(
        self, start: int, plan: Sequence[_Move], most: int
    ) -> tuple[list[_Move], list[bytes]] | None:
        """The moves and states up to the first failure, if there is one within `most` steps."""
        taken: list[_Move] = []
        states, pending = [self._compiled.initial[start]], iter(plan)
        while len(taken) <= most:
            self._effort += 1
            moves, fails = self._look(states[-1])
            if fails:
                return taken, states
            move = next((move for move in pending if moves.get(move) is not None), None)
            if move is None and self._compiled.when[self._name] is When.END:
                move = self._towards_an_end(states[-1])
            successor = move and moves[move]
            if move is None or successor is None:
                break
            taken.append(move)
            states.append(successor)
        return None

    def _towards_an_end(self, state: bytes) -> _Move | None:
        steps = self._compiled.steps
        needed = [(step, branch) for step, branch, _ in self._compiled.core.required(state)]
        return min(needed, key=lambda move: (steps[move[0]].order(), move[1]), default=None)

    def _look(self, state: bytes) -> tuple[_Moves, bool]:
        key = state.rstrip(b"\0")
        if key not in self._known:
            if len(self._known) >= _MOST_KEPT:
                self._known.clear()
            moves = {(step, branch): to for step, branch, to in self._compiled.core.successors(state)}
            self._known[key] = moves, culprit(self._compiled, state, self._name) is not None
        return self._known[key]


def _shorter(taken: list[_Move], states: list[bytes]) -> Iterator[list[_Move]]:
    """Plans with fewer steps, the boldest first."""
    last = {state.rstrip(b"\0"): position for position, state in enumerate(states)}
    if len(last) < len(states):
        plan, position = [], 0
        while (position := last[states[position].rstrip(b"\0")]) < len(taken):
            plan.append(taken[position])
            position += 1
        yield plan
    size = len(taken)
    while size:
        for first in reversed(range(0, len(taken), size)):
            yield taken[:first] + taken[first + size :]
        size //= 2
    for one, other in combinations(range(len(taken)), 2):
        yield taken[:one] + taken[one + 1 : other] + taken[other + 1 :]
