"""Random walks, for a protocol with too many states to search. They can find a violation, never a pass."""

from __future__ import annotations

import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from mcheck._engines.graph.audit.runner import Runner
from mcheck._engines.graph.compiling.compiled import group_name
from mcheck._engines.graph.search.session import Session
from mcheck._engines.graph.search.summary import summarise
from mcheck._engines.graph.search.traces import counterexample
from mcheck._engines.graph.shrink import Shrinker
from mcheck._engines.limits import Limits
from mcheck._engines.options import Options, Progress, Walks
from mcheck._engines.verdicts import is_settled
from mcheck._real.replay import confirm
from mcheck._real.violations import blank_properties
from mcheck._results.result import Result
from mcheck._runtime.errors import UsageError
from mcheck._spec.kinds import Kind
from mcheck._spec.protocol import all_params

DEPTH = 100
_MOST_AT_ONCE = 4_096  # walks in one call to the core
_MOST_STARTS = 1_000_000
_STARTS_A_WALK = 16  # in a sample, so that few walks share one
_UNUSED = ("threads", "max_states", "max_depth", "checkpoint", "resume", "workers", "scheduler")


def simulate(
    cls: type,
    params: Mapping[str, Any],
    options: Options,
    progress: Callable[[Progress], None] | None = None,
    *,
    walks: Walks,
) -> Result:
    all_params(cls, params)
    for name in _UNUSED:
        if getattr(options, name) is not None:
            raise UsageError(
                f"{name} has no effect on a simulation. Limit it with runs, depth or max_seconds."
            )
    limits = Limits(replace(options, symmetry=False, threads=1), progress)
    with Runner() as runner, limits.interruptible():
        session = Session(runner, cls, params, limits)
        result = session.persist(lambda: _Simulation(session, walks).result())
    confirm(result, cls, params, runner.codec.outside)
    return result


class _Simulation:
    """Has the core take the walks, and shrinks each one that meets a violation."""

    def __init__(self, session: Session, walks: Walks) -> None:
        self.session, self.limits, self.walks = session, session.limits, walks
        self.depth = walks.depth or DEPTH
        self.compiled = session.compile(symmetry=False, paths=False)
        self.compiled.proxy_set.stop = self._give_up
        self.properties = blank_properties(self.compiled.catalogue)
        self.violated: list[str] = []
        self.notes: list[str] = []
        self.runs = self.steps = 0

    def _give_up(self, reason: str) -> None:
        """A process that may have no end only ends its own part in this walk."""
        if reason not in self.notes:
            self.notes.append(reason)

    def _is_settled(self) -> bool:
        return not self.limits.options.keep_going and is_settled(
            self.compiled.catalogue.violates, self.violated
        )

    def _starts(self, seeds: random.Random) -> Sequence[int]:
        """The initial states that the core draws from. Of very many, a fair sample serves as well."""
        initial, enough = self.compiled.initial, _STARTS_A_WALK * self.walks.runs
        if initial.has(_MOST_STARTS):
            self.notes.append(f"walks began only in the first {_MOST_STARTS:,} initial states")
        numbers = range(min(initial.found, _MOST_STARTS))
        return sorted(seeds.sample(numbers, enough)) if len(numbers) > enough else numbers

    def _walk(self) -> None:
        compiled, walks, seeds = self.compiled, self.walks, random.Random(self.walks.seed)
        numbers = self._starts(seeds)
        starts = [compiled.initial[number] for number in numbers]
        names = {group: name for name, group in compiled.groups.items()}
        self.limits.position = lambda: (self.runs + self.steps, self.depth, "")
        for rule in compiled.model.rules(Kind.BOUND):  # a walk's depth is bound enough
            compiled.core.retire(compiled.groups[group_name(rule)])
        while self.runs < walks.runs and not self._is_settled() and not self.limits.poll():
            count = min(walks.runs - self.runs, self.runs + 1, _MOST_AT_ONCE)
            self.limits.bound(compiled.core, 0)
            runs, steps, finding = compiled.core.walk(starts, seeds.getrandbits(64), count, self.depth)
            self.limits.release()
            self.runs, self.steps = self.runs + runs, self.steps + steps
            compiled.auditor.note_size(self.steps)
            if finding:
                group, start, taken = finding
                with self.limits.lifted():
                    self._judge(names[group], numbers[start], taken)
                compiled.core.retire(group)

    def _judge(self, name: str, start: int, taken: list[tuple[int, int]]) -> None:
        if not self.compiled.is_safety(name):
            self.properties[name] = replace(self.properties[name], verdict="holds")
            self.runs -= 1  # that walk was cut short, so another takes its place
            return
        path = Shrinker(self.compiled, name).shrink(start, taken)
        self.properties[name] = counterexample(self.compiled, path, self.properties[name])
        self.violated.append(name)
        self.notes.append(
            f"{name} failed on walk {self.runs:,}, after {len(taken):,} steps; the trace is shrunk, but may "
            "not be the shortest"
        )

    def result(self) -> Result:
        walks, stopped = self.walks, None
        try:
            self._walk()
        except MemoryError:
            stopped = self.limits.out_of_memory
        if not self._is_settled():
            stopped = (
                stopped or self.limits.stopped or f"{self.runs:,} random walk{'s' if self.runs != 1 else ''}"
            )
        notes = [f"simulated with --seed {walks.seed} --runs {walks.runs} --depth {self.depth}", *self.notes]
        if not self.violated:
            notes.append("random walks prove nothing; a state is counted each time that it is visited")
        if later := [name for name, found in self.properties.items() if found.kind.is_about_paths]:
            notes.append(
                f"{', '.join(later)}: a simulation does not check @eventually, formulas or refinements"
            )
        return summarise(
            self.session,
            self.compiled,
            list(self.properties.values()),
            states=self.runs + self.steps,
            transitions=self.steps,
            depth=self.depth,
            stopped=stopped,
            notes=notes,
        )
