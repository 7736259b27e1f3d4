"""Tells a network that fills without bound from one that is only busy."""

from __future__ import annotations

from mcheck._check.routes import Route
from mcheck._check.traces import Retelling
from mcheck._compile.compiled import Compiled

SUSPICIOUS, CAPACITY = "bound suspicious", "bound capacity"
_LONGEST_CYCLE = 24
_MOST_STEPS = 4_000


def overflow(compiled: Compiled, route: Route) -> str | None:
    """What fills the network, if repeating the last steps of this route takes it past its capacity."""
    compiled.wake_bounds()
    for length in range(1, min(len(route.taken), _LONGEST_CYCLE) + 1):
        pumped, cycle = route.cut(len(route.taken)), route.taken[-length:]
        seen = set()
        while len(pumped.taken) < len(route.taken) + _MOST_STEPS:
            state = pumped.states[-1]
            if failing := compiled.failing(CAPACITY, state):
                telling = Retelling(compiled, pumped)
                telling.trace()
                with telling.at(len(pumped.taken)) as stepper:
                    return stepper.explain(failing)
            turn = (len(pumped.taken) - len(route.taken)) % length
            moves = [
                move for move in compiled.successors(state) if move[0] is cycle[turn] and move[1] is not None
            ]
            if not moves or (turn, state.rstrip(b"\0")) in seen:
                break
            seen.add((turn, state.rstrip(b"\0")))
            pumped.add(*moves[0])
    return None
