"""Breadth-first search, one whole level at a time, so that its result never depends on threads."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from mcheck._check import routes
from mcheck._check.growth import Growth
from mcheck._check.limits import Limits
from mcheck._check.overflow import CAPACITY, SUSPICIOUS, overflow
from mcheck._check.routes import Route
from mcheck._compile.compiled import Compiled, group_name
from mcheck._model.rules import BUILT_IN

_AFTER_OVERFLOW = 200_000  # states still searched for a violation once the network is known to fill


class Witness(NamedTuple):
    level: int
    state: bytes


class Search:
    def __init__(self, compiled: Compiled, limits: Limits) -> None:
        self.compiled, self.core, self.limits, self.options = compiled, compiled.core, limits, limits.options
        self.kinds = {"no_exceptions": "action"}  # of the groups that can have witnesses
        self.kinds |= {
            group_name(rule): rule.kind for rule in compiled.catalogue.rules if rule.kind != "action"
        }
        self.found: dict[str, Witness] = {}
        self.levels: list[int] = []  # the size of each level whose states are checked
        self.expanded = 0  # how many levels' successors are
        self.states = self.transitions = 0
        self.complete = False
        self.stopped: str | None = None
        self.overflow: str | None = None  # how the network fills without bound
        self.growth = Growth(compiled)

    @property
    def depth(self) -> int:
        return max(0, len(self.levels) - 1)

    def run(self) -> None:
        self.limits.position = lambda: (self.core.stats()["states"], self.depth, self.growth.leader())
        try:
            for state in self.compiled.initial:
                self.core.add(state)
            size = self.core.seal()
            if size > (self.options.max_states or size):
                self._halt("states")
            while not self.stopped and self._check(size) and not self._settled() and (size := self._expand()):
                pass
        except MemoryError:
            self._halt("memory")
        self.core.limit(0, 0)

    def _halt(self, reason: str) -> None:
        if reason == "states":
            assert self.options.max_states
            self.stopped, self.states = f"--max-states {self.options.max_states}", self.options.max_states
        else:
            self.stopped = self.limits.stopped or self.limits.out_of_memory
            self.states = self.core.stats()["states"]

    def _check(self, size: int) -> bool:
        """Judge the states of the new level. False if the search ends here."""
        self.states += size
        self.compiled.wake_bounds()
        if stop := self.core.check():
            self._halt(stop)
            return False
        self.levels.append(size)
        self.compiled.auditor.note_size(self.states)
        self.growth.observe(self.states)
        self._collect(("invariant", "sometimes", "bound"))
        if (
            self.overflow
            and (CAPACITY in self.found or self.states > _AFTER_OVERFLOW)
            and not self._settled()
        ):
            self.stopped = "the network fills without bound"
        return not self.stopped

    def _expand(self) -> int:
        """Make the next level and give its size, or 0 if the search ends here."""
        core = self.core
        core.limit(self.options.max_states or 0, self.limits.room(core.stats()["memory"]))
        if stop := "poll" if self.limits.poll() else core.expand():
            self._halt(stop)
            return 0
        size = core.seal()
        if size and self.depth == self.options.max_depth:
            self._collect(("at_end", "stuck"))
            self.stopped = None if self._settled() else f"--max-depth {self.depth}"
            return 0
        self.expanded += 1
        self.transitions = core.stats()["transitions"]
        self._collect(("at_end", "stuck", "transition", "action"))
        self.complete = not size
        return size

    def _collect(self, kinds: Iterable[str]) -> None:
        for name, kind in self.kinds.items():
            if kind in kinds and name not in self.found:
                group = self.compiled.groups[name]
                index = self.core.witness(group)
                if index is not None:
                    self.found[name] = Witness(self.depth, self.core.state(index))
                    self.core.retire(group)
                    if name in (SUSPICIOUS, CAPACITY) and not self.overflow:
                        with self.limits.lifted():
                            self.overflow = overflow(self.compiled, self.route_to(self.found[name]))

    def violated(self) -> list[str]:
        return [name for name in self.found if self.kinds[name] not in ("sometimes", "bound")]

    def _settled(self) -> bool:
        """Whether the answer is known: a surprise was found, or all that a control promised."""
        expected, violated = self.compiled.catalogue.violates, set(self.violated())
        if self.options.keep_going or not violated:
            return False
        return not expected or violated >= set(expected) or bool((violated - set(expected)) & set(BUILT_IN))

    def route_to(self, witness: Witness) -> Route:
        """A shortest path to a state."""
        orbits = [witness.state]
        for level in reversed(range(witness.level)):
            parent = self.core.parent(level, orbits[-1])
            if parent is None:
                raise routes.asymmetric(self.compiled)
            orbits.append(self.core.state(parent))
        return routes.lift(self.compiled, orbits[::-1])

    def build_graph(self, levels: int) -> None:
        actions = [instance for instance in self.compiled.steps if instance.rule.kind == "action"]
        actions = [step for step in actions if not (step.mode == "probe" and step.family.fixed)]
        self.core.limit(0, self.limits.room(self.core.stats()["memory"]))
        self.core.build_graph(levels, [step.step for step in sorted(actions, key=lambda step: step.order())])
