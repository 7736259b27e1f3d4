"""Finds the route that a path through the stored states stands for, by running it on real objects."""

from __future__ import annotations

from collections.abc import Iterator

from mcheck._engines.graph.compiling.compiled import Compiled, same
from mcheck._engines.graph.layout.facts import Facts, facts_of
from mcheck._engines.graph.processes.held import without_held
from mcheck._engines.graph.search import paths
from mcheck._engines.graph.search.paths import StatePath
from mcheck._engines.graph.steps.instances import Instance
from mcheck._real.building import init_error
from mcheck._real.routes import Move, Route
from mcheck._real.runs import RecordingRun
from mcheck._real.stepper import Stepper
from mcheck._real.traces import irreproducible
from mcheck._real.violations import Breach, violation
from mcheck._results.result import PropertyResult
from mcheck._runtime.errors import Disabled, Refusal
from mcheck._runtime.execution import branches
from mcheck._spec.rules import LEDGER, Rule
from mcheck._values.thaw import Thawer


def _is_at(compiled: Compiled, stepper: Stepper, state: bytes) -> bool:
    """Whether real objects hold what this vector stands for."""
    layout, ledger = compiled.layout, stepper.hosts.terms[LEDGER]
    real, searched = facts_of(layout, stepper.hosts), layout.facts(state)

    def comparable(facts: Facts) -> Facts:
        """A real process keeps its place on a stack, where a searched one keeps it in the ledger."""
        return {
            key: without_held(layout.slot(key), term, Thawer(layout.codec, stepper.by_term))
            for key, term in facts.items()
            if key[0] == "shared" or key[1] != ledger or key[2] == "spent"
        }

    return real == searched or comparable(real) == comparable(searched)


class _RouteFinder:
    """Finds the choices of each step. A real dict may list options in another order than a stored one."""

    def __init__(self, compiled: Compiled, path: StatePath) -> None:
        self._compiled, self._path, model = compiled, path, compiled.model
        stepper = model.start(RecordingRun("init", compiled.initial.script(path.start), model.describer))
        if stepper is None:
            raise init_error(model.cls, "does not do the same each time.")
        self._stepper = stepper
        self._route = Route(stepper.initial_choices, [], path.loop, path.owed_from)
        self._choosing: set[Rule] = set()  # whose first options have once led astray

    def find(self) -> Route:
        try:
            for position in range(len(self._path.taken)):
                self._route.moves.append(self._move(position))
        finally:
            self._stepper.close()
        return self._route

    def _move(self, position: int) -> Move:
        instance = self._path.taken[position]
        target = next(iter(self._path.states[position + 1 : position + 2]), None)
        for run in self._candidates(position, target):
            try:
                error = self._stepper.perform(run, instance)
                arrived = (
                    error is None and target is not None and _is_at(self._compiled, self._stepper, target)
                )
            except Refusal as refusal:
                raise instance.error(refusal.fact, refusal.line) from None
            if arrived or (target is None and error and not isinstance(error, Disabled)):
                return Move(instance, run.choices, error is not None)
            self._choosing.add(instance.rule)
            self._stepper.close()
            self._stepper = self._compiled.model.after(self._route)
        raise irreproducible(instance, position + 1)

    def _candidates(self, position: int, target: bytes | None) -> Iterator[RecordingRun]:
        """The search's own choices cost a run to find. A process needs them: its locals are not compared."""

        def new_run(script: list[int]) -> RecordingRun:
            return RecordingRun("step", script, self._stepper.describer)

        instance = self._path.taken[position]
        if not (instance.rule.process or instance.rule in self._choosing):
            yield new_run([])
        for branch, successor in self._compiled.branches(instance, self._path.states[position]):
            if successor is target or (
                successor is not None and target is not None and same(successor, target)
            ):
                yield new_run(branch.run.script)
                break
        yield from branches(new_run)


def route_of(compiled: Compiled, path: StatePath) -> Route:
    return _RouteFinder(compiled, path).find()


def enabled_along(compiled: Compiled, path: StatePath) -> list[list[Instance]]:
    """The steps that are enabled before each step of a path."""
    return [
        path.enabled.get(state) or [instance for instance, _ in compiled.successors(state)]
        for state in path.states[: len(path.taken)]
    ]


def counterexample(compiled: Compiled, path: StatePath, blank: PropertyResult) -> PropertyResult:
    """The violation of a safety property at the end of a path, or on a step from there."""
    failing = paths.finish(compiled, path, blank.name)
    breach = Breach(route_of(compiled, path), failing)
    return violation(compiled.model, blank, breach, enabled_along(compiled, path))
