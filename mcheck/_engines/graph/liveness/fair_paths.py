"""Asks the core for fair paths, and gives them real names.

On a graph reduced by symmetry, a step that names an identity is another instance in each member of an
orbit. Unless it shares a fairness group, such a step is taken to be unfair there, which only adds loops: a
pass stands, and a loop is a counterexample if it is still fair with real names. Otherwise the answer needs
the full graph.
"""

from __future__ import annotations

from array import array
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from itertools import dropwhile

from mcheck._engines.graph.liveness.cases import Case, Table, cases_of, implied_condition
from mcheck._engines.graph.liveness.normal_form import TRUE, Node, join
from mcheck._engines.graph.search import paths
from mcheck._engines.graph.search.paths import StatePath
from mcheck._engines.graph.search.search import Search
from mcheck._engines.graph.search.traces import enabled_along, route_of
from mcheck._engines.graph.steps.instances import Instance
from mcheck._real.monitor import Ending, PathMonitor
from mcheck._real.temporal.fairness import unfair_to
from mcheck._real.violations import violation
from mcheck._results.result import PropertyResult
from mcheck._runtime.errors import ModelError
from mcheck._spec.kinds import Kind

_STRENGTHS = {None: 0, "weak": 1, "strong": 2}


class NeedsFullGraph(Exception):
    """The reduced graph cannot decide a property."""


class FairPaths:
    """The fair paths of a search whose graph is built."""

    def __init__(self, search: Search) -> None:
        self.search, self.compiled, self.core = search, search.compiled, search.core
        self.size = sum(search.levels[: search.expanded])  # of the graph

    def fairness(self) -> tuple[bytes, bytes]:
        """For each step, its strength and the first step of its group."""
        steps, firsts = self.compiled.steps, dict[object, int]()
        strengths = [
            _STRENGTHS[step.rule.declared.strength] if self._is_trusted(step) else 0 for step in steps
        ]
        leaders = [
            firsts.setdefault(step.condition if strengths[step.step] else step, step.step) for step in steps
        ]
        return bytes(strengths), array("I", leaders).tobytes()

    def _is_trusted(self, step: Instance) -> bool:
        is_renamed = self.compiled.symmetric and step.condition is step and step.has_identity()
        return step.kind is Kind.ACTION and not is_renamed

    def lift(self, why: str, lasso: Sequence[int], loop: int | None) -> StatePath | None:
        """None for a loop that is unfair with real names, in a search that cannot prove anything anyway."""
        with self.search.limits.lifted():
            path = paths.lift_lasso(self.compiled, lasso, loop)
            passed = path.states[path.loop : len(path.taken)] if why == "loops" else []
            owed = [[step for step, _ in self.compiled.successors(at, optional_too=False)] for at in passed]
        if why != "loops" or not unfair_to(owed, path.taken[path.loop :]):
            return path
        if self.search.complete:
            raise NeedsFullGraph
        return None

    def find(
        self, node: Node, label: Callable[[int], bytes], finite: bool = False
    ) -> tuple[StatePath, Ending] | None:
        """A fair path on which a formula is true, or with `finite` a beginning that makes it true."""
        for why, lasso, loop in _Inquiry(self, label, finite).answers(node, shown=True):
            while loop and lasso[2 * loop - 2 : 2 * loop] == lasso[-3:-1]:  # the loop could begin earlier
                lasso, loop = lasso[:-2], loop - 1
            if path := self.lift(why, lasso, loop):
                return path, "" if finite else "ends" if loop is None else "loops"
        return None

    def allow(self, node: Node, label: Callable[[int], bytes], finite: bool = False) -> bool:
        """Whether `find` would give a path. Under symmetry, only the path shows whether its loop is fair."""
        if self.compiled.symmetric and not finite:
            return self.find(node, label) is not None
        return any(_Inquiry(self, label, finite).answers(node, shown=False))

    @cached_property
    def exist(self) -> bool:
        """Whether any stays within the constraints."""
        fairness, leaders = self.fairness()
        return (
            not self.search.cut
            or self.core.eventually(bytes(self.size), None, fairness, None, 0, leaders)[0] != "holds"
        )

    def violation(
        self, monitor: PathMonitor, blank: PropertyResult, path: StatePath, ending: Ending
    ) -> PropertyResult:
        """The result for a path that the core found, as real objects explain it."""
        with self.search.limits.lifted():
            breach = monitor.breach(route_of(self.compiled, path), ending)
            if breach is None:
                raise ModelError(
                    f"{self.compiled.cls.__name__}.{blank.name} fails in the search, but not on real "
                    "objects. Does it depend on something outside the state, or on the order of a set or "
                    "dict? If not, this is a bug in mcheck."
                )
            return violation(self.compiled.model, blank, breach, enabled_along(self.compiled, path))


_Answer = tuple[
    str, Sequence[int], int | None
]  # why a path was accepted, the path, and where its loop begins


class _Inquiry:
    """Puts the cases of a formula to the core. OverflowError means that it is too large for an automaton."""

    def __init__(self, fair: FairPaths, label: Callable[[int], bytes], finite: bool) -> None:
        self._core, self._fairness, self._label, self._finite = fair.core, fair.fairness(), label, finite
        self._held: dict[int, bytes] = {}  # the labels of the last question, which the next may share

    def answers(self, node: Node, shown: bool) -> Iterator[_Answer]:
        for rest, cases in cases_of(node).items():
            if rest == TRUE:  # one at a time, so that few labels are held
                yield from filter(None, (self._ask(rest, [case], shown) for case in cases))
                continue
            cases = list(dropwhile(partial(self._is_ruled_out, rest), cases))
            if cases and (answer := self._ask(rest, cases, shown)):
                yield answer

    def _is_ruled_out(self, rest: Node, case: Case) -> bool:
        """Whether even a weaker question, which needs less of a product or none, has no path."""
        weaker = case._replace(condition=join("and", [case.condition, implied_condition(rest)]))
        if weaker != Case() and not self._ask(TRUE, [weaker]):
            return True
        is_only_later = rest[0] == "eventually" and case.after == case.stay == TRUE
        return is_only_later and not self._ask(rest[1], [case], anywhere=True)

    def _ask(
        self, rest: Node, cases: list[Case], shown: bool = False, anywhere: bool = False
    ) -> _Answer | None:
        table = Table(lambda number: self._held.get(number) or self._label(number))
        first, *others = map(table.number, [rest, *(part for case in cases for part in case)])
        self._held = table.labels
        why, _, lasso, loop, _ = self._core.accepts(
            tuple(table.entries), first, others, anywhere, self._finite, shown, *self._fairness
        )
        return None if why == "holds" else (why, lasso, loop)
