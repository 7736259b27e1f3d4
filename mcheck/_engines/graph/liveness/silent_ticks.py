"""Finds time that passes unseen by a bound.

While no timer runs, `Network.tick` changes nothing, so the graph has no edge for it. Yet time passes.
"""

from __future__ import annotations

from bisect import bisect_right
from collections import deque
from itertools import accumulate

from mcheck._engines.graph.liveness.fair_paths import FairPaths
from mcheck._engines.graph.search.search import Witness
from mcheck._engines.graph.search.traces import route_of
from mcheck._engines.graph.steps.instances import Instance
from mcheck._engines.graph.tracking.trials import RECORDED
from mcheck._native import Stopped
from mcheck._spec.kinds import Kind

_READ_BY_A_TICK = ("network", "_ahead")  # and by nothing else that an action can call


class SilentTicks:
    """Those of the action that a bound counts."""

    def __init__(self, paths: FairPaths, counting: str | None) -> None:
        self._paths, self._compiled = paths, paths.compiled
        self._ticks = [
            step
            for step in paths.compiled.steps
            if step.kind is Kind.ACTION and step.rule.name == counting and not step.rule.process
            if "network" in paths.compiled.layout.kinds.values()
        ]
        # By step and the slots that a run read: whether it ticked in silence, for each of their values.
        self._known: dict[Instance, dict[tuple[int, ...], dict[tuple[int, ...], bool]]] = {}

    def while_owed(self, reached: bytes, owed: bytes | None) -> str | None:
        """Says where one can happen while a goal is owed, if it can. The arguments are labels of states."""
        search, core, size = self._paths.search, self._paths.core, self._paths.size
        if not self._ticks:
            return None
        starts = range(search.levels[0]) if owed is None else (at for at in range(size) if owed[at])
        pending, seen = deque(starts), bytearray(reached)
        while pending:
            index = pending.popleft()
            if index >= size or seen[index]:
                continue
            if self._compiled.poll():
                raise Stopped
            seen[index], state = 1, core.state(index)
            if search.cut and self._compiled.unmet_constraint(state):
                continue
            if any(self._can_pass(tick, state) for tick in self._ticks):
                return self._where(index)
            found = (core.find(after) for _, _, after in core.successors(state) if after is not None)
            pending.extend(at for at in found if at is not None and not seen[at])
        return None

    def _can_pass(self, tick: Instance, state: bytes) -> bool:
        steps = self._compiled.steps
        required = (steps[step] for step, _, _ in self._paths.core.required(state))
        if tick.rule.declared.idle and any(not step.rule.declared.idle for step in required):
            return False
        vector, known = self._compiled.layout.unpack(state), self._known.setdefault(tick, {})
        for slots, answers in known.items():
            if (answer := answers.get(tuple(vector[at] for at in slots))) is not None:
                return answer
        self._compiled.evaluator.enter(state)
        _, branches, record = self._compiled.evaluator.attempt(tick, RECORDED)
        layout = self._compiled.layout
        vector, cells = layout.unpack(state), {layout.slots[at].cell for at in record.reads}
        answer = any(cell.attribute == _READ_BY_A_TICK for cell in cells) and any(
            writes is not None and all(vector[at] == number for at, number in writes.items())
            for writes, _ in branches
        )
        if not record.tags:  # which would stand for all the keys of a container
            slots = (*record.reads, *(at for writes, _ in branches for at in writes or ()))
            known.setdefault(slots, {})[tuple(vector[at] for at in slots)] = answer
        return answer

    def _where(self, index: int) -> str:
        search = self._paths.search
        level = bisect_right(list(accumulate(search.levels)), index)
        with search.limits.lifted():
            path = search.path_to(Witness(level, search.core.state(index)))
            moves = route_of(self._compiled, path).moves
        steps = ", ".join(self._compiled.model.label(move.instance) for move in moves)
        return f"after {steps}" if steps else "at the start"
