"""A protocol as the core sees it: numbered steps that are learned when it asks."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain, pairwise
from time import perf_counter
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, NoReturn

from mcheck import _native
from mcheck._engines.graph.audit.runner import Runner
from mcheck._engines.graph.compiling.starts import InitialStates, InitRunner
from mcheck._engines.graph.layout.shape import Attribute, Shape
from mcheck._engines.graph.layout.slots import Cell, Layout
from mcheck._engines.graph.processes.resume import resume
from mcheck._engines.graph.rewriting.probes import Probes
from mcheck._engines.graph.steps.evaluator import Branch, Evaluator, Outcome
from mcheck._engines.graph.steps.instances import Family, Instance, Probe, RuleStats
from mcheck._engines.graph.steps.orders import OrderAuditor
from mcheck._engines.graph.tracking.tracked import ProxySet
from mcheck._engines.graph.tracking.trials import RECORDED, Record, Suspicion
from mcheck._native import Core
from mcheck._real.executor import model_error
from mcheck._real.model import Model
from mcheck._runtime.hosts import fields
from mcheck._spec.catalogue import Catalogue
from mcheck._spec.decorators import MAX_INSTANCES
from mcheck._spec.kinds import Kind, When
from mcheck._spec.rules import BUILT_IN, Call, Keys, Rule
from mcheck._values.terms import ABSENT, Term, kinds_in, rename, tagged

if TYPE_CHECKING:
    from mcheck._engines.graph.translating.machine import Machine

Answer = list[list[int] | Literal[False] | None] | bool
Lesson = tuple[Sequence[int] | None, Answer, Sequence[int]]  # reads, outcome and tags
_CORE_KINDS = {
    When.STEP: _native.ACTION,
    When.STATE: _native.STATE,
    When.END: _native.END,
    When.EDGE: _native.EDGE,
    When.PATH: _native.LABEL,
    When.PATH_EDGE: _native.EDGE,
    When.IMAGE: _native.ACTION,
    When.LIMIT: _native.STATE,
}
_CORE_FLAGS = {When.PATH_EDGE: _native.ASKED, When.IMAGE: _native.ASKED, When.LIMIT: _native.LIMITING}
_FOR_PATHS = (When.PATH, When.PATH_EDGE, When.IMAGE)
_PATIENCE = 16_384  # paths that an instance may learn before it has to show that they are reused
_WARM_UP = 12  # calls of a rule in Python before it is worth translating
_VALUES_LOOKED_AT = 200  # of one slot, for new kinds
_MOST_SAMPLES = 100
_FEW_VALUES = 3  # while no key of its domain has taken more, a bound cannot be near


class Use(NamedTuple):
    """A run in Python whose answer the search took."""

    state: bytes
    before: bytes | None
    record: Record


class Uses(NamedTuple):
    """What such runs have done."""

    walked: set[tuple[str, Cell]]  # notes on the cells whose dicts they may have seen the order of
    read: set[int]  # slots

    def add(self, use: Use) -> None:
        self.walked.update(("walked", cell) for cell, _ in use.record.walked)
        self.walked.update(("walked inside", cell) for cell in use.record.inner)
        self.read.update(use.record.reads)


class Compiled:
    """One protocol under one shape, with the core that searches it.

    The core knows each instance by a number. When it meets a state in which it does not know what an
    instance does, which is a *miss*, it calls `learn`.
    """

    def __init__(
        self,
        runner: Runner,
        cls: type,
        params: Mapping[str, Any],
        shape: Shape,
        *,
        symmetry: bool,
        threads: int = 1,
        only: Collection[str] | None = None,
        paths: bool = True,
        poll: Callable[[], bool] = bool,
    ) -> None:
        """`only` names the properties to check, in place of those that the protocol asks for.

        Without `paths`, properties of whole paths get no steps, so not even their domains are evaluated.
        """
        self.runner, self.cls, self.params, self.poll = runner, cls, params, poll
        runner.purity.symmetric = False
        runner.keep_to(shape)
        if shape.identity:
            runner.codec.forget_values()
        initialiser = InitRunner(runner, cls, params)
        self.hosts, first = initialiser.first(shape)
        self.catalogue = Catalogue(cls, self.hosts.world, only)
        self.model = Model(runner, cls, params, self.hosts, self.catalogue)  # for naming steps, and traces
        runner.outside.adopt(*self.catalogue.functions())

        renames = symmetry and not shape.full_graph
        sets = sorted({*runner.codec.identity_sets.items(), *shape.identities}) if renames else []
        sets = [(name, size) for name, size in sets if size]
        identities = [("id", name, size, index) for name, size in sets for index in range(size)]
        self.symmetric = runner.purity.symmetric = any(size > 1 for _, size in sets)
        self.core = Core(self, threads=threads, symmetry=[size for _, size in sets])
        self.layout = Layout(self.core, runner.codec, shape, identities if renames else None, self.hosts)
        self.proxy_set = ProxySet(self.layout, self.hosts, resume)
        self.proxy_set.change_outside = runner.purity.change_so_far
        runner.outside.adopt(*self.proxy_set.classes)
        self.evaluator = Evaluator(runner, self.proxy_set)
        self.auditor = OrderAuditor(self.evaluator)
        self._lay_out(first)
        self.initial = InitialStates(
            initialiser, self.proxy_set, None if shape.is_in_python else lambda: self.machine
        )
        self._doubts_order = False  # whether the machine found that order matters to the next miss

        self.teach = self.work_out  # or what takes its place while helpers share a level
        self.sharable_seconds = 0.0  # spent on misses that they could have answered

        self.late_uses = Uses(set(), set())  # of rules that are past being translated
        self._early_uses: dict[Instance, list[Use]] = {}  # of rules that may yet be translated
        self._doubted: list[tuple[Instance, Use]] = []  # of those that have been

        self.steps: list[Instance] = []
        # Each state in which an instance reached new code or wrote a new kind of value, with that instance.
        self.firsts: list[tuple[bytes, Instance]] = []
        self._samples: list[
            tuple[Instance, bytes, bytes | None, Any]
        ] = []  # of those runs, with their effects
        self._kinds_held: set[tuple[Attribute, Term]] = set()
        self._looked_at: dict[int, int] = {}  # by slot: the last value whose kinds are among those
        self.groups = {"no_exceptions": _native.RAISED}
        self.when = {"no_exceptions": When.STEP}  # for each group
        self.rule_stats: dict[tuple[str, str], RuleStats] = {}
        self.families = [self._family(number, rule) for number, rule in enumerate(self.catalogue.rules)]
        self._dormant = [family for family in self.families if family.rule.kind is Kind.BOUND]
        # A formula that follows one identity is left to a search without symmetry.
        lowerings = [each for of_name in self.catalogue.formulas.values() for each in of_name]
        left = {rule for each in lowerings if self.symmetric and each.names_identities for rule in each.rules}
        if not paths:
            left.update(rule for rule in self.catalogue.rules if rule.kind.when in _FOR_PATHS)
        for family in self.families:
            if family.rule.kind is not Kind.BOUND and family.rule not in left:
                self._open(family)

    @cached_property
    def machine(self) -> Machine:
        from mcheck._engines.graph.translating.machine import Machine

        return Machine(self.proxy_set, self.runner)

    def _lay_out(self, first: dict[Term, Term]) -> None:
        """Value 0 of a slot is what the first initial state holds, if every renaming of that state does."""
        layout = self.layout
        if layout.twins:
            layout.twins.store(*first, *first.values())
        defaults = layout.defaults = dict(first)
        moving = {key: term for key, term in first.items() if any(tagged(("tuple", key, term), "id"))}
        swaps = self._swaps()
        while strays := [
            key
            for key, term in moving.items()
            if any(defaults.get(rename(key, swap), ABSENT) != rename(term, swap) for swap in swaps)
        ]:
            for key in strays:
                del defaults[key], moving[key]
        for key, host in self.hosts.world.hosts.items():
            for name in fields(host):
                for bindings in self.proxy_set.bindings:
                    self.proxy_set.cell(bindings[self.hosts.terms[key]], name)
        for key in first:
            layout.slot(key)
        self.auditor.note_initial(first)

    def _family(self, number: int, rule: Rule) -> Family:
        if rule.kind is not Kind.ACTION:
            self.groups.setdefault(group_name(rule), len(self.groups))
            self.when[group_name(rule)] = rule.kind.when
        stats = self.rule_stats.setdefault((rule.title, rule.name), RuleStats(len(self.rule_stats) + 1))
        return Family(number, rule, stats, self.proxy_set, self._register)

    def _open(self, family: Family) -> None:
        family.open()
        given = set(range(len(family.domains))).difference(probe.position for probe in family.probes)
        for position in given:
            if not self._is_closed(family.known[position]):
                fact = (
                    f"has only some symmetric identities in its domain {family.names[position]}, so they are "
                    "not interchangeable. Give it the whole set, or pass --no-symmetry."
                )
                raise model_error(family.rule.title, family.rule.function, fact)
        for probe in family.probes:
            self._register(probe)
            if family.fixed:
                self.evaluator.enter(self.initial[0])
                family.offer(probe.position, self.auditor.outcome(probe).answer)
                if not self._is_closed(family.known[probe.position]):
                    why = f"a domain of {family.rule.title} singles out identities"
                    self.layout.reshape(replace(self.layout.shape, full_graph=why))

    def _swaps(self) -> list[dict[Term, Term]]:
        """Renamings from which all others follow."""
        return [{a: b, b: a} for a, b in pairwise(self.layout.identities) if a[1] == b[1]]

    def _is_closed(self, terms: Collection[Term]) -> bool:
        swaps = self._swaps()
        moving = [term for term in terms if swaps and any(tagged(("tuple", term), "id"))]
        return all(rename(term, swap) in terms for term in moving for swap in swaps)

    def _register(self, instance: Instance) -> None:
        rule, declared = instance.rule, instance.rule.declared
        if len(self.steps) >= MAX_INSTANCES:
            largest = max(self.families, key=lambda family: len(family.instances))
            fact = f"takes the protocol past {MAX_INSTANCES:,} instances. Give its domains fewer values."
            raise model_error(largest.rule.title, largest.rule.function, fact)
        kind, flags = _CORE_KINDS[rule.kind.when], _CORE_FLAGS.get(rule.kind.when, 0)
        group = -1 if flags or kind in (_native.ACTION, _native.LABEL) else self.groups[group_name(rule)]
        if instance.kind is None and instance.family.fixed:
            kind, group = _native.STATE, -1
        elif instance.kind is Kind.ACTION:
            flags = (_native.OPTIONAL if declared.optional else 0) | (_native.IDLE if declared.idle else 0)
        instance.step = self.core.add_step(kind, flags, group)
        self.steps.append(instance)
        if instance.family.stats.translated:
            self._translate(instance)

    def _translate(self, instance: Instance) -> bool:
        """Python's paths are dropped, since the machine's read less and cost little."""
        is_constant_probe = instance.kind is None and instance.family.fixed
        is_call = type(instance.rule.body) is Call and instance.kind is not None
        if (
            (instance.rule.host is None and not is_call)
            or is_constant_probe
            or not self.machine.translate(instance)
        ):
            return False
        self.core.forget(instance.step)
        self._doubted += [(instance, use) for use in self._early_uses.pop(instance, ())]
        return True

    def _note_use(self, instance: Instance, use: Use) -> None:
        """The machine sees what code does with an order and Python cannot, so its word is waited for."""
        if (
            instance.family.stats.translated
            or self.layout.shape.is_in_python
            or instance.kind is Kind.REFINES
        ):
            self.late_uses.add(use)
        else:
            self._early_uses.setdefault(instance, []).append(use)

    def uses(self) -> Uses:
        """All that Python's runs may have seen the order of."""
        uses = Uses(set(self.late_uses.walked), set(self.late_uses.read))
        for use in chain(*self._early_uses.values(), (use for _, use in self._doubted)):
            uses.add(use)
        return uses

    def repeat_early_runs(self) -> None:
        """Have the machine do what Python did before a rule was translated, or hand it back."""
        while self._doubted:
            instance, use = self._doubted.pop()
            if instance.rule.kind is Kind.ACTION and not (instance.kind is None and instance.family.fixed):
                self.core.successors(use.state)
            else:
                self.core.holds(instance.step, use.state, use.before)

    def wake_bounds(self) -> None:
        """Begin to check the bounds that could be near. Until then they cost nothing."""
        for family in list(self._dormant):
            keys: Keys = family.domains[0]
            cell = self.layout.cell(self.hosts.terms[keys.host], keys.name)
            if any(len(slot.terms) > _FEW_VALUES + 1 for slot in (cell.header, *cell.everything.slots)):
                self._dormant.remove(family)
                self._open(family)

    # What the core calls.

    def _run(
        self, step: int, state: bytes, before: bytes | None, run: Callable[[Instance], Outcome]
    ) -> Outcome:
        instance, started, calls = self.steps[step], perf_counter(), self.runner.calls
        self.evaluator.enter(state, before)
        seen = Probes.marked
        outcome = run(instance)
        if self._writes_a_new_kind(outcome) or Probes.marked > seen:
            self.firsts.append((before or state, instance))
            if self.runner.outside.libraries and len(self._samples) < _MOST_SAMPLES:
                self._samples.append((instance, state, before, self.evaluator.effect(outcome)))
        instance.family.stats.calls += self.runner.calls - calls
        instance.family.stats.seconds += perf_counter() - started
        return outcome

    def repeat_samples(self) -> None:
        """Refuse if a step does something else now that all the others have run."""
        for instance, state, before, effect in self._samples:
            self.evaluator.enter(state, before)
            if self.evaluator.effect(self.auditor.one_run(instance)) != effect:
                raise instance.error(
                    "gave two different results in one state, before and after other steps had run. Does a "
                    f"step change something that {' or '.join(sorted(self.runner.outside.libraries))} keeps "
                    "for itself? Keep that in the state, or check the code as a Scenario."
                )

    def _writes_a_new_kind(self, outcome: Outcome) -> bool:
        """Whether an attribute gets a value of a class that it has not had before."""
        known = len(self._kinds_held)
        for writes, _ in outcome.branches:
            for index, number in (writes or {}).items():
                slot = self.layout.slots[index]
                if self._looked_at.get(index, -1) < number == len(slot.terms) - 1 < _VALUES_LOOKED_AT:
                    self._looked_at[index] = number
                    self._kinds_held.update(
                        (slot.cell.attribute, kind) for kind in kinds_in(slot.terms[number])
                    )
        return len(self._kinds_held) > known

    def learn(self, step: int, state: bytes, before: bytes | None, /) -> Lesson:
        instance, suspected, self._doubts_order = self.steps[step], self._doubts_order, False
        reads, result, tags = self.teach(instance, state, before, suspected)
        stats = instance.family.stats
        if stats.calls > _WARM_UP and not (stats.translated or self.layout.shape.is_in_python):
            stats.translated = True
            if sum([self._translate(other) for other in self.steps if other.family.stats is stats]):
                return None, result, ()
        instance.paths += 1
        if reads is None or (
            instance.paths >= _PATIENCE and instance.paths * 8 >= self.core.stats()["states"]
        ):
            return None, result, ()
        stats.paths += 1
        return reads, result, tags

    def work_out(self, instance: Instance, state: bytes, before: bytes | None, suspected: bool) -> Lesson:
        """Run an instance under its audits."""
        stats = instance.family.stats
        seconds = stats.seconds
        outcome = self._run(instance.step, state, before, partial(self.auditor.outcome, suspected=suspected))
        result, record = self._result(instance, outcome), outcome.record
        stats.reads.update(record.reads)
        self._note_use(instance, Use(state, before, record))
        if self.is_sharable(instance, before):
            self.sharable_seconds += stats.seconds - seconds
        return list(record.reads), result, list(record.tags)

    def is_sharable(self, instance: Instance, before: bytes | None) -> bool:
        """Whether a helper may answer this miss. Probes make instances, and an edge's state may be new."""
        return before is None and instance.kind is not None and instance.family.stats.translated

    def take_credit(self, instance: Instance, reads: Sequence[int], calls: int) -> None:
        """Count a miss that a helper has answered as one of our own."""
        stats = instance.family.stats
        stats.reads.update(reads)
        self.late_uses.read.update(reads)
        stats.calls += calls
        self.runner.calls += calls

    def vouch(self, step: int, state: bytes, before: bytes | None, /) -> Lesson:
        """The machine has tried other orders itself, and what it runs is pure, so one run is enough."""
        outcome = self._run(step, state, before, self.auditor.one_run)
        return None, self._result(self.steps[step], outcome), ()

    def fell_back(self, step: int, reason: tuple[str, str | None, int, bool], /) -> None:
        why, file, line, doubts_order = reason
        self._doubts_order = doubts_order or type(why) is Suspicion
        self.steps[step].family.stats.fallbacks[why, (file, line) if file else None] += 1

    def disagreed(self, step: int, /) -> NoReturn:
        """If no order of a set explains it, the machine is wrong, and nothing that it did can be trusted."""
        instance = self.steps[step]
        self.auditor.outcome(instance, suspected=True)
        self.layout.reshape(replace(self.layout.shape, in_python=instance.rule.title))

    def rename(self, slot: int, value: int, a: int, b: int, /) -> tuple[int, int]:
        return self.layout.rename(slot, value, a, b)

    def _result(self, instance: Instance, outcome: Outcome) -> Answer:
        if instance.kind in (Kind.ACTION, Kind.REFINES):
            required: list[list[int] | Literal[False] | None] = []
            optional: list[list[int] | None] = []
            for writes, run in outcome.branches:
                numbers = None if writes is None else [number for pair in writes.items() for number in pair]
                (optional if run.is_optional else required).append(numbers)
            return [*required, False, *optional] if optional else required
        if not isinstance(instance, Probe):
            return bool(outcome.answer) != (instance.kind is Kind.SOMETIMES)
        family = instance.family
        if isinstance(outcome.answer, Cell):
            family.follow(instance.position, outcome.answer)
        elif not family.fixed:
            family.offer(instance.position, outcome.answer)
        elif outcome.answer != family.known[instance.position].keys():
            raise instance.error(
                "changes from one state to another, but has to be the same in all. Give every value that "
                "can occur, and test inside whether it applies."
            )
        return [] if family.rule.kind is Kind.ACTION and not family.fixed else True

    # Single states.

    def branches(self, instance: Instance, state: bytes) -> Iterator[tuple[Branch, bytes | None]]:
        """Each branch of an action with its successor, run afresh so that its choices are known."""
        self.evaluator.enter(state)
        for branch in self.evaluator.attempt(instance, RECORDED).branches:
            successor = self.layout.unpack(state)
            for slot, number in (branch.writes or {}).items():
                successor[slot] = number
            yield branch, None if branch.writes is None else successor.tobytes()

    def successors(self, state: bytes, optional_too: bool = True) -> list[tuple[Instance, bytes | None]]:
        """The enabled steps and where they lead, in an order that follows from contents alone."""
        moves = self.core.successors(state) if optional_too else self.core.required(state)
        found = [(self.steps[step], successor) for step, _, successor in moves]
        return sorted(found, key=lambda move: (move[0].order(), self.core.content_hash(move[1] or b"")))

    def instances(self, name: str, state: bytes, before: bytes | None = None) -> Iterator[Instance]:
        """The instances of a property or bound, with all that this state's domains call for."""
        for family in self.families:
            if family.rule.kind is not Kind.ACTION and group_name(family.rule) == name:
                if not family.fixed and family not in self._dormant:
                    for probe in family.probes:
                        self.core.holds(probe.step, state, before)
                yield from sorted(family.instances, key=Instance.order)

    def unmet_constraint(self, state: bytes) -> Instance | None:
        names = dict.fromkeys(map(group_name, self.model.rules(Kind.CONSTRAINT)))
        return next(filter(None, (self.failing(name, state) for name in names)), None)

    def is_safety(self, name: str) -> bool:
        """Whether a witness for this group is a violation, and not a @sometimes reached or a bound."""
        rule = self.catalogue.properties.get(name)
        return name in BUILT_IN or (rule is not None and rule.kind is not Kind.SOMETIMES)

    def failing(self, name: str, state: bytes, before: bytes | None = None) -> Instance | None:
        instances = self.instances(name, state, before)
        return next((found for found in instances if not self.core.holds(found.step, state, before)), None)


def group_name(rule: Rule) -> str:
    """A property's name. Those of mcheck's own predicates are no names that a method could have."""
    return f"{rule.kind} {rule.name}" if rule.kind in (Kind.BOUND, Kind.AFTER, Kind.CONSTRAINT) else rule.name


def same(one: bytes, other: bytes) -> bool:
    """Whether two vectors are one state. The older one may have fewer slots."""
    return one.rstrip(b"\0") == other.rstrip(b"\0")
