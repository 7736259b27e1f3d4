"""Recognises a counter that has no bound, so that a search which could never finish is stopped early."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from contextlib import suppress

from mcheck._engines.graph.compiling.compiled import Compiled
from mcheck._engines.graph.layout.slots import Slot
from mcheck._runtime.errors import ModelError
from mcheck._values.terms import nested

PATIENCE_SECONDS = 3  # before the first look
_MANY_VALUES = 100
_LEAP = 1_000  # a counter is tried at so many times its value
_RISES, _TRIED_STATES = 12, 2_000  # it has to go on so often, within so many states
_OUT_OF_REACH = 10**8  # a search would never get to a bound beyond this


def endless_counter(compiled: Compiled, state: bytes) -> str | None:
    """An integer that has passed every number in the protocol, and that steps move on from far beyond."""
    numbers = [abs(number) for number in _numbers(compiled) if abs(number) <= _OUT_OF_REACH]
    for slot in list(compiled.layout.slots):
        if len(slot.terms) > _MANY_VALUES and all(type(term) is int for term in slot.terms[1:]):
            furthest = max(slot.terms[1:], key=abs)
            with suppress(ModelError):  # the state is made up, so its faults mean nothing
                if abs(furthest) > 2 * max(numbers, default=0) and _goes_on(
                    compiled, state, slot, furthest * _LEAP
                ):
                    return slot.cell.title
    return None


def _numbers(compiled: Compiled) -> Iterator[int]:
    """Those that the user's code spells or names, and those that the state began with."""
    values = [*compiled.params.values(), *compiled.layout.defaults.values()]
    values += [value for cls in compiled.cls.__mro__ for value in vars(cls).values()]
    for code, scope in compiled.runner.outside.codes.items():
        values += [*code.co_consts, *map(scope.get, code.co_names)]
    return (value for value in nested(*values) if type(value) is int)


def _goes_on(compiled: Compiled, state: bytes, slot: Slot, value: int) -> bool:
    """Depth first wherever the counter moves away from zero."""
    layout = compiled.layout
    start = layout.unpack(state)
    start[slot.index] = layout.number(slot, value)
    pending, seen = deque([(start.tobytes(), abs(value), 0)]), set[bytes]()
    while pending and len(seen) < _TRIED_STATES:
        state, size, rises = pending.popleft()
        if rises == _RISES:
            return True
        for _, _, successor in compiled.core.successors(state):
            if successor is not None and successor not in seen:
                seen.add(successor)
                now = slot.terms[layout.unpack(successor)[slot.index]]
                if type(now) is int and abs(now) > size:
                    pending.appendleft((successor, abs(now), rises + 1))
                elif type(now) is int and abs(now) == size:
                    pending.append((successor, size, rises))
    return False
