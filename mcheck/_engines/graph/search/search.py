"""Breadth-first search, one whole level at a time, so that its result never depends on threads."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from mcheck._engines.graph.compiling.compiled import Compiled
from mcheck._engines.graph.search import paths
from mcheck._engines.graph.search.endless import PATIENCE_SECONDS, endless_counter
from mcheck._engines.graph.search.growth import Growth, SavedGrowth
from mcheck._engines.graph.search.overflow import CAPACITY, SUSPICIOUS, overflow
from mcheck._engines.graph.search.paths import StatePath
from mcheck._engines.graph.search.store import Counts, Lost, Store
from mcheck._engines.graph.search.summary import Usage
from mcheck._engines.limits import Limits
from mcheck._engines.verdicts import is_settled
from mcheck._spec.kinds import Kind, When

_AFTER_OVERFLOW = 200_000  # states still searched for a violation once the network is known to fill


class Witness(NamedTuple):
    """A stored state in which a property fails, or a @sometimes is true."""

    level: int
    state: bytes


class Mark(NamedTuple):
    """A search between levels, with the last of them checked and not yet expanded."""

    levels: int
    transitions: int
    end_states: int
    found: dict[str, Witness]
    overflow: str
    growth: SavedGrowth
    cut: tuple[int, int]


class Search:
    """Drives the core one level at a time, and keeps the first witness of each property."""

    def __init__(self, compiled: Compiled, limits: Limits, store: Store | None = None) -> None:
        self.compiled, self.core, self.limits, self.options = compiled, compiled.core, limits, limits.options
        self.store = store or Store(compiled, limits)
        self.found: dict[str, Witness] = {}
        self.levels: list[int] = []  # the size of each level whose states are checked
        self.expanded = 0  # how many levels' successors are
        self.states = self.transitions = self.end_states = 0
        self.cut = self._cut_last = 0  # states that fail a constraint: in all, and in the last level
        self.complete = False
        self.stopped: str | None = None
        self.overflow: str | None = None  # how the network fills without bound
        self.growth = Growth(self.store.value_counts)
        self.mark: Mark | None = None  # the last place from which the search could go on
        self._next_look: float = PATIENCE_SECONDS
        self._earlier = Counts(), Usage({}, [])  # of the runs that this one resumes

    @property
    def depth(self) -> int:
        return max(0, len(self.levels) - 1)

    @property
    def counted_states(self) -> int:
        """Those within the constraints."""
        return max(0, self.states - self.cut)

    @property
    def counted_depth(self) -> int:
        """That of the last state within the constraints."""
        return max(0, self.depth - (bool(self.levels) and self._cut_last == self.levels[-1]))

    def run(self, resume: Callable[[], bool] = bool, between_levels: Callable[[], object] = bool) -> None:
        """`resume` gives True if it has called `restore` or `halt`."""
        self.limits.position = lambda: (self._states_so_far() - self.cut, self.depth, self.growth.leader())
        try:
            going = resume() or self._begin()
            while going and not self.stopped:
                self.mark = Mark(
                    len(self.levels),
                    self.transitions,
                    self.end_states,
                    dict(self.found),
                    self.overflow or "",
                    self.growth.saved(),
                    (self.cut, self._cut_last),
                )
                between_levels()
                going = not self._settled() and bool(size := self._expand()) and self._check(size)
        except MemoryError:
            self.halt("memory")
        except Lost as lost:
            self.stopped, self.complete = str(lost), False
        self.limits.release()

    def _begin(self) -> bool:
        stop = self.store.begin()
        size = self.store.seal()
        if stop or size > (self.options.max_states or size):
            self.halt(stop or "states")
        return not self.stopped and self._check(size)

    def restore(self, mark: Mark, levels: list[int], usage: Usage) -> None:
        """Go on from a mark. The store has its levels already."""
        self.levels, self.states, self.expanded = list(levels), sum(levels), len(levels) - 1
        self.transitions, self.end_states = mark.transitions, mark.end_states
        self.found, self.overflow = mark.found, mark.overflow or None
        self._earlier = Counts(0, mark.transitions, mark.end_states, mark.cut[0]), usage
        self.cut, self._cut_last = mark.cut
        self.store.is_alone = False
        self.growth.restore(mark.growth)
        self.compiled.auditor.note_size(self.states)
        for name in self.found:
            self.store.retire(name)

    def usage(self) -> Usage:
        return self.store.usage().join(self._earlier[1])

    def halt(self, reason: str) -> None:
        if reason == "states":
            self.stopped = f"--max-states {self.options.max_states}"
            self.states = self._states_so_far(self.options.max_states)
        else:
            self.stopped = self.limits.stopped or self.limits.out_of_memory
            self.states = self._states_so_far()

    def _states_so_far(self, stored: int | None = None) -> int:
        """A state of an unchecked level may lie beyond a constraint, so with one it is left out."""
        if self.compiled.model.rules(Kind.CONSTRAINT):
            return sum(self.levels)
        return stored or self.store.counts().states

    def growth_notes(self, violated: bool) -> list[str]:
        return self.growth.notes(self.levels, self._cut_last, violated or bool(self.violated()))

    def _check(self, size: int) -> bool:
        """Judge the states of the new level. False if the search ends here."""
        self.states += size
        if stop := self.store.check(self.states):
            self.halt(stop)
            return False
        self.levels.append(size)
        self._cut_last = self._earlier[0].cut + self.store.counts().cut - self.cut
        self.cut += self._cut_last
        self.growth.observe(self.states)
        self._collect(When.STATE)
        if (
            self.overflow
            and (CAPACITY in self.found or self.states > _AFTER_OVERFLOW)
            and not self._settled()
        ):
            self.stopped = "the network fills without bound"
        if self.limits.seconds > self._next_look and not self._settled():
            self._look_for_endless_counter()
        return not self.stopped

    def _look_for_endless_counter(self) -> None:
        """Whoever sets a limit has decided how far to go."""
        options, self._next_look = self.options, self.limits.seconds * 2
        if not self.store.is_local or options.max_states or options.max_depth or options.max_seconds:
            return
        if name := endless_counter(self.compiled, self.core.state(self.core.stats()["states"] - 1)):
            self.stopped = f"{name} seems to grow without bound (to search on, give --max-seconds)"

    def _expand(self) -> int:
        """Make the next level and give its size, or 0 if the search ends here."""
        if stop := self.store.expand():
            self.halt(stop)
            return 0
        size = self.store.seal()
        if size and self.depth == self.options.max_depth:
            self._collect(When.END)
            self.stopped = None if self._settled() else f"--max-depth {self.depth}"
            return 0
        self.expanded += 1
        now, earlier = self.store.counts(), self._earlier[0]
        self.transitions = earlier.transitions + now.transitions
        self.end_states = earlier.end_states + now.end_states
        self._collect(When.END, When.EDGE, When.STEP)
        self.complete = not size
        return size

    def _collect(self, *judged: When) -> None:
        for name, when in self.compiled.when.items():
            state = self.store.witness(name) if when in judged and name not in self.found else None
            if state is not None:
                self.found[name] = Witness(self.depth, state)
                self.store.retire(name)
                if name in (SUSPICIOUS, CAPACITY) and not self.overflow:
                    with self.limits.lifted():
                        self.overflow = overflow(self.compiled, self.path_to(self.found[name]))

    def violated(self) -> list[str]:
        return [name for name in self.found if self.compiled.is_safety(name)]

    def _settled(self) -> bool:
        return not self.options.keep_going and is_settled(self.compiled.catalogue.violates, self.violated())

    def path_to(self, witness: Witness) -> StatePath:
        """A shortest path to a state."""
        orbits = [witness.state]
        for level in reversed(range(witness.level)):
            parent = self.store.parent(level, orbits[-1])
            if parent is None:
                raise paths.asymmetric(self.compiled)
            orbits.append(parent)
        return paths.lift(self.compiled, orbits[::-1])

    def build_graph(self, levels: int) -> None:
        actions = [instance for instance in self.compiled.steps if instance.rule.kind is Kind.ACTION]
        actions = [step for step in actions if not (step.kind is None and step.family.fixed)]
        self.core.limit(0, self.limits.room(self.core.stats()["memory"]))
        self.core.build_graph(levels, [step.step for step in sorted(actions, key=lambda step: step.order())])
