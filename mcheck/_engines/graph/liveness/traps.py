"""Decides the part of no_deadlock that end states do not show.

A *trap* is a set of states that the steps which have to happen go round in, and never leave. A process that
is unfinished there can never finish. That is a deadlock unless the process is a server, which is written
never to return. Several servers are deadlocked too if all that happens in the trap is that they spin.
"""

from __future__ import annotations

from bisect import bisect_right
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import accumulate

from mcheck._engines.graph.compiling.compiled import same
from mcheck._engines.graph.search.hidden_orders import LOOPING
from mcheck._engines.graph.search.paths import StatePath, asymmetric
from mcheck._engines.graph.search.search import Search, Witness
from mcheck._engines.graph.search.traces import enabled_along, route_of
from mcheck._engines.graph.steps.instances import Instance
from mcheck._engines.graph.tracking.trials import Trial
from mcheck._native import Stopped
from mcheck._real.violations import Breach, violation
from mcheck._results.result import PropertyResult
from mcheck._spec.kinds import Kind
from mcheck._spec.rules import LEDGER
from mcheck._values.stacks.looping import Outlook

_Move = tuple[Instance, bytes]


def may_have_traps(search: Search) -> bool:
    """Whether there are processes, and steps that have to happen could form a cycle."""
    rules = search.compiled.catalogue.rules
    if not any(rule.kind is Kind.STUCK and rule.fixed for rule in rules):
        return False
    others = [rule.declared for rule in rules if rule.kind is Kind.ACTION and not rule.process]
    return (
        any(declared.budget is None and not declared.optional for declared in others)
        or LOOPING in search.usage().orders
        or (search.store.is_local and not search.store.is_alone)  # an older checkpoint has no such note
    )


class Traps:
    """Those of a search whose graph is built."""

    def __init__(self, search: Search) -> None:
        self.search, self.compiled, self.core = search, search.compiled, search.core

        def process_of(one: Instance) -> object:
            return one.rule.title, one.rule.owner, one.terms

        steps = {process_of(one): one for one in self.compiled.steps if one.rule.process and one.kind}
        tests = [
            one for one in self.compiled.instances("no_deadlock", self.compiled.initial[0]) if one.rule.fixed
        ]
        self._finished = {steps[process_of(test)]: test for test in tests}  # by the process's step
        self._is_server_at: dict[tuple[Instance, int], bool] = {}  # by position
        self._excused: set[str] = set()  # the servers that some trap leaves unfinished

    def verdict(self, blank: PropertyResult) -> PropertyResult:
        search, core, ends = self.search, self.core, list(accumulate(self.search.levels))
        entries = [Witness(bisect_right(ends, index), core.state(index)) for index in core.traps()]
        for entry in sorted(entries, key=lambda entry: (entry.level, core.content_hash(entry.state))):
            if self._stuck(entry.state):
                with search.limits.lifted():
                    return self._violation(search.path_to(entry), blank)
        return replace(blank, verdict="holds") if search.complete else blank

    def assumed(self) -> list[str]:
        names = ", ".join(sorted(self._excused))
        fact = (
            f"it is no deadlock that a server idles or waits for ever: {names} never returns, as written. "
            "@eventually(after=...) checks that it keeps answering"
        )
        return [fact] if names else []

    def _stuck(self, entry: bytes) -> Instance | None:
        """The process to blame for a trap, if it is a deadlock."""
        unfinished = [one for one, test in self._finished.items() if not self.core.holds(test.step, entry)]
        for process in unfinished:
            if not self._is_server(process, entry):
                return process
        if len(unfinished) > 1 and self._only_spin(unfinished, entry):
            return unfinished[0]
        self._excused.update(process.rule.name for process in unfinished)
        return None

    def _position(self, process: Instance, state: bytes) -> int:
        layout, rule = self.compiled.layout, process.rule
        cell = layout.cell(LEDGER, "processes")
        return layout.unpack(state)[
            cell.items.get((rule.owner, rule.name, *process.values), cell.header).index
        ]

    def _outlook(self, process: Instance, state: bytes) -> Outlook:
        outlook = Outlook()
        self.compiled.evaluator.enter(state)
        self.compiled.evaluator.attempt(process, Trial(outlook=outlook))
        return outlook

    def _is_server(self, process: Instance, state: bytes) -> bool:
        place = process, self._position(process, state)
        if place not in self._is_server_at:
            self._is_server_at[place] = self._outlook(process, state).is_server
        return self._is_server_at[place]

    def _only_spin(self, servers: list[Instance], entry: bytes) -> bool:
        return all(
            step in servers and self._outlook(step, state).only_spins
            for state, _ in self._reached(entry)
            for step in dict(self._moves(state))
        )

    def _moves(self, state: bytes) -> list[_Move]:
        if self.compiled.poll():
            raise Stopped
        moves = self.compiled.successors(state, optional_too=False)
        return [(step, after) for step, after in moves if after is not None]

    def _reached(self, start: bytes) -> Iterator[tuple[bytes, tuple[bytes, Instance] | None]]:
        """Breadth first: each state, with the state and the step that led to it."""
        yield start, None
        pending, seen = deque([start]), {start.rstrip(b"\0")}
        while pending:
            state = pending.popleft()
            for step, after in self._moves(state):
                if after.rstrip(b"\0") not in seen:
                    seen.add(after.rstrip(b"\0"))
                    pending.append(after)
                    yield after, (state, step)

    def _extend(self, path: StatePath, is_wanted: Callable[[Instance, bytes], bool]) -> None:
        """Take the shortest way to a wanted move, and then that move, if there is one."""
        origins = {}
        for state, origins[state] in self._reached(path.states[-1]):
            if way := [move for move in self._moves(state) if is_wanted(*move)][:1]:
                while origin := origins[state]:
                    way.append((origin[1], state))
                    state = origin[0]
                for move in reversed(way):
                    path.add(*move)
                return

    def _violation(self, path: StatePath, blank: PropertyResult) -> PropertyResult:
        compiled, entry, loop = self.compiled, path.states[-1], len(path.taken)
        process = self._stuck(entry)
        if process is None:
            raise asymmetric(compiled)
        self._extend(path, lambda step, _: step is process)
        if len(path.taken) == loop or not same(path.states[-1], entry):
            self._extend(path, lambda _, after: same(after, entry))
        path.loop = loop
        breach = Breach(route_of(compiled, path), self._finished[process])
        return violation(compiled.model, blank, breach, enabled_along(compiled, path))
