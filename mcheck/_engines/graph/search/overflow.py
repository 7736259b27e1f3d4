"""Tells a network that fills without bound from one that is only busy."""

from __future__ import annotations

from mcheck._engines.graph.compiling.compiled import Compiled
from mcheck._engines.graph.search.paths import StatePath
from mcheck._engines.graph.search.traces import route_of

SUSPICIOUS, CAPACITY = "bound suspicious", "bound capacity"
_LONGEST_CYCLE = 24
_MOST_STEPS = 4_000


def overflow(compiled: Compiled, path: StatePath) -> str | None:
    """What fills the network, if repeating the last steps of this path takes it past its capacity."""
    compiled.wake_bounds()
    for length in range(1, min(len(path.taken), _LONGEST_CYCLE) + 1):
        pumped, cycle = path.cut(len(path.taken)), path.taken[-length:]
        seen = set()
        while len(pumped.taken) < len(path.taken) + _MOST_STEPS:
            state = pumped.states[-1]
            if failing := compiled.failing(CAPACITY, state):
                with compiled.model.after(route_of(compiled, pumped)) as stepper:
                    return stepper.explain(failing)
            turn = (len(pumped.taken) - len(path.taken)) % length
            moves = [
                move for move in compiled.successors(state) if move[0] is cycle[turn] and move[1] is not None
            ]
            if not moves or (turn, state.rstrip(b"\0")) in seen:
                break
            seen.add((turn, state.rstrip(b"\0")))
            pumped.add(*moves[0])
    return None
