"""Runs a step again in other ways, to test what its cached path takes for granted.

A path is reused in every state that agrees with its reads. So what another order read is added to them:
otherwise the one state in which the order matters could share a path with a state in which it does not.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice, permutations, product
from math import factorial, prod
from typing import Any, NoReturn

from mcheck._engines.graph.steps.evaluator import Evaluator, Outcome
from mcheck._engines.graph.steps.instances import Instance, RuleStats
from mcheck._engines.graph.tracking.trials import (
    ATTRIBUTES,
    RECORDED,
    Record,
    SetOrderError,
    Trial,
    splits,
)
from mcheck._native import EVERY_ORDER, MOST_JOINT_ORDERS_IN_PYTHON, is_in_sample, other_orders
from mcheck._runtime.errors import ModelError
from mcheck._values.terms import Term, tagged

_THOROUGH_STATES = 64  # until a search has more, every miss is audited in full
_UNINSTRUMENTED_MISSES = 4_000  # and so many of a rule with no probes to say when it reaches a new line
_WATCHED = Trial(audited=True)


class OrderAuditor:
    """Answers a miss, and tests that the answer is repeatable and follows from no order or printed name."""

    def __init__(self, evaluator: Evaluator) -> None:
        self.evaluator = evaluator
        self.layout = evaluator.layout
        self.thorough = True
        self._states = 0
        self.spares_nothing = bool(self.layout.shape.loose)  # since Python does promise some order in doubt
        self.widest = 0  # the largest collection whose order could have mattered

    def outcome(self, instance: Instance, suspected: bool = False) -> Outcome:
        """An instance's audited outcome in the explorer's state. If `suspected`, no order is left out."""
        evaluator, stats = self.evaluator, instance.family.stats
        stats.misses += 1
        full = (
            self.thorough
            or suspected
            or is_in_sample(stats.misses)
            or (stats.uninstrumented and stats.misses <= _UNINSTRUMENTED_MISSES)
        )
        while True:
            version = self.layout.version
            evaluator.met_new_code = evaluator.runner.uninstrumented = False
            outcome = evaluator.attempt(instance, _WATCHED if full else RECORDED)
            full = full or evaluator.met_new_code
            stats.uninstrumented = stats.uninstrumented or evaluator.runner.uninstrumented
            record = outcome.record
            record.sets = record.sets or self._reads_a_set(record)
            if suspected or (
                record.skipped and not record.sensitive and self._skips_a_fault(instance, outcome)
            ):
                full = record.sensitive = record.tied = evaluator.met_new_code = True
            if version == self.layout.version and (
                full or record.sensitive or record.named or record.sets or stats.uninstrumented
            ):
                self._audit(instance, outcome, full)
            if version == self.layout.version:  # else it looked at all of something that has since grown
                return outcome

    def _reads_a_set(self, record: Record) -> bool:
        """Whether there may be one inside a value. Its own slots hold a set that an attribute is."""
        slots = self.layout.slots
        return any(slots[~read if read < 0 else read].holds_sets() for read in record.reads)

    def _skips_a_fault(self, instance: Instance, outcome: Outcome) -> bool:
        """Whether a member that `any` or `all` did not come to would raise, or have an effect."""
        try:
            other = self.evaluator.attempt(instance, Trial(looks_on=True))
        except ModelError:  # as when a property raises
            return True
        _merge(outcome.record, other.record)
        return bool(self.evaluator.effect(other) != self.evaluator.effect(outcome))

    def one_run(self, instance: Instance) -> Outcome:
        """With no other orders. It is watched only if it reaches new code."""
        return self.evaluator.attempt(instance, RECORDED)

    def _audit(self, instance: Instance, outcome: Outcome, full: bool) -> None:
        evaluator, stats, record = self.evaluator, instance.family.stats, outcome.record
        if record.wide[0] > stats.wide[0]:
            stats.wide = record.wide
        if full:
            again = evaluator.attempt(instance, RECORDED if instance.kind is None else Trial(plain=True))
            if evaluator.effect(again) != evaluator.effect(outcome):
                self._compare(instance, outcome, RECORDED, self._variants(stats, record, True))
                raise instance.error(
                    "gave two different results in one state. Does it depend on a counter, a cache, id() or "
                    "something else outside the state? Keep all that it needs in attributes, and define "
                    "classes at the top of the file."
                )
        if record.widest and (full or record.sensitive):
            self._compare(instance, outcome, RECORDED, self._variants(stats, record, full))
        if record.sensitive and record.keys:
            self._try_every_order_of_dicts(instance, outcome)
        if stats.uninstrumented or record.sets:
            # Code that is not rewritten may walk a set in any run, and only a loose one shows that.
            # Loose sets are of another class, which code can tell, so they are compared among themselves.
            loose = evaluator.attempt(instance, Trial(loose=True))
            if full or loose.record.sensitive:
                variants = self._variants(stats, loose.record, full)
                self._compare(instance, loose, Trial(loose=True), variants)
                _merge(record, loose.record)
        for naming in self._spread(stats, record.named, True, full)[0]:
            other = evaluator.attempt(instance, Trial(naming=naming))
            if evaluator.effect(other) != evaluator.effect(outcome):
                raise instance.error(
                    "depends on the printed name of a symmetric identity, so the identities are not "
                    "interchangeable. Keep the identity itself, as in ('lock', node), use choose() to pick "
                    "one, or pass --no-symmetry.",
                    next(iter(other.record.lines), None),
                )
            _widen(outcome, other)

    def _try_every_order_of_dicts(self, instance: Instance, outcome: Outcome) -> None:
        """Settle the split dicts whose order is known to vary, if they are small, with no further search.

        Those that are settled leave the record's `walked`. If one passes its order on to another dict, that
        is noticed as the other is stored.
        """
        evaluator, record = self.evaluator, outcome.record
        if record.tied or record.skipped:
            record.walked.update(record.keys)
        varied = {
            which: list(keys)
            for which, keys in record.keys.items()
            if which in record.walked
            and not (which[0].by_identity or which[0].sparse)
            and which[0].is_reordered()
        }
        count = prod(factorial(min(len(keys), 9)) for keys in varied.values())
        if not varied or count > MOST_JOINT_ORDERS_IN_PYTHON:
            return
        effect, settled = evaluator.effect(outcome), set(varied)
        # The first is the recorded order, unless a dict has enough keys for the run to have met them in lots.
        start = int(all(len(keys) == 2 for keys in varied.values()))
        for joint in islice(product(*map(permutations, varied.values())), start, None):
            ranks = {
                which: {key: at for at, key in enumerate(keys)}
                for which, keys in zip(varied, joint, strict=True)
            }
            try:
                other = evaluator.attempt(instance, Trial(ranks=ranks))
            except ModelError:  # in an order that may never come about
                other = None
            if other is None or evaluator.effect(other) != effect:
                shape = self.layout.shape
                self.layout.reshape(
                    replace(shape, ordered=shape.ordered | {cell.attribute for cell, _ in varied})
                )
            _widen(outcome, other)
            record.inner |= other.record.inner
            record.walked |= other.record.keys.keys() - record.keys.keys()
            settled -= {
                which
                for which in varied
                if not other.record.keys.get(which, {}).keys() <= ranks[which].keys()
            }
        record.walked -= settled

    def _variants(self, stats: RuleStats, record: Record, full: bool) -> Iterator[int]:
        if record.sensitive:
            self.widest = max(self.widest, record.widest)
        self.spares_nothing = self.spares_nothing or ATTRIBUTES in record.dicts
        together, is_split = self._spread(stats, record.widest, record.sensitive, full)
        return chain(together, splits(record) if is_split else ())

    def _spread(self, stats: RuleStats, size: int, sensitive: bool, full: bool) -> tuple[list[int], bool]:
        """The variants that the core's policy asks for, and whether it asks for the splits as well."""
        if size < 2:
            return [], False
        run = size, sensitive, full, self.evaluator.met_new_code, self.thorough or self.spares_nothing
        first, stop, charge, is_split = other_orders(stats.misses, stats.credit, self._states, *run)
        stats.credit += charge
        return [1, *range(first, stop)], is_split

    def _compare(self, instance: Instance, outcome: Outcome, base: Trial, variants: Iterator[int]) -> None:
        evaluator = self.evaluator
        effect, sensitive = evaluator.effect(outcome), outcome.record.sensitive
        for variant in variants:
            other = evaluator.attempt(instance, base._replace(variant=variant))
            if evaluator.effect(other) != effect:
                if self._raises_as_python_would(instance, outcome):
                    return
                self._blame(
                    instance,
                    effect,
                    base._replace(variant=variant),
                    other.record.dicts | outcome.record.dicts,
                )
            if sensitive:
                _widen(outcome, other)

    def _raises_as_python_would(self, instance: Instance, outcome: Outcome) -> bool:
        """A set of integers has the same order in every run, so real objects can confirm the exception."""
        if (
            outcome.record.dicts
            or self.layout.identities
            or all(one.writes is not None for one in outcome.branches)
        ):
            return False
        _, branches, record = self.evaluator.attempt(instance, Trial(only="sets"))  # with plain sets
        is_open = record.open_order or record.lent or instance.family.stats.uninstrumented
        return not is_open and any(one.writes is None for one in branches)

    def _blame(self, instance: Instance, effect: Any, trial: Trial, dicts: dict[Any, None]) -> NoReturn:
        """Refuse a step that depends on the order of a set, or start again with a dict's order kept."""

        def differs(only: Any) -> bool:
            return bool(
                self.evaluator.effect(self.evaluator.attempt(instance, trial._replace(only=only))) != effect
            )

        if dicts and not differs("sets"):
            cells = [cell for cell in dicts if differs(cell)] or list(dicts)
            if ATTRIBUTES in cells:
                raise instance.error(
                    "depends on the order in which steps have added attributes to the protocol or an agent, "
                    "which a state does not keep. Set each in __init__ and never delete it, or use sorted()."
                )
            for cell in cells:
                if cell.by_identity:
                    raise instance.error(
                        f"depends on which identity comes first in {cell.name}, so the identities are not "
                        "interchangeable. Use choose() to try each one, or pass --no-symmetry."
                    )
            shape = self.layout.shape
            self.layout.reshape(replace(shape, ordered=shape.ordered | {cell.attribute for cell in cells}))
        lines = self.evaluator.attempt(instance, trial._replace(only="sets")).record.lines
        line = next((line for line in lines if line and differs(line)), next(iter(lines), None))
        fact = (
            "depends on which identity comes first, so the identities are not interchangeable. Use "
            "choose() to try each one, keep them in a set, or use plain numbers if their order matters."
            if lines.get(line) and self.layout.identities
            else "depends on the order of a set, which Python does not promise. Use choose() to try every "
            "member, or sorted() to fix an order."
        )
        error = instance.error(fact, line)
        other = self.evaluator.effect(self.evaluator.attempt(instance, trial._replace(only="sets")))
        raise SetOrderError(*error.args) if self._unordered(effect) == self._unordered(other) else error

    def _unordered(self, effect: Any) -> Any:
        """An effect as the states that it leads to, without the order of their dicts."""

        def after(writes: Any) -> Term:
            state = self.evaluator.vectors[0][:]
            for slot, number in writes:
                state[slot] = number
            return self.layout.contents(state.tobytes())

        return effect[0], {None if writes is None else after(writes) for writes in effect[1]}

    def note_size(self, states: int) -> None:
        self.thorough = states <= _THOROUGH_STATES
        self._states = states

    def note_initial(self, facts: dict[Any, Any]) -> None:
        if self.layout.identities:
            for key, term in facts.items():
                keys = [key[3]] if key[0] == "item" else []
                keys += [entry[1] for held in tagged(term, "dict") for entry in held[1]]
                if any(tagged(("tuple", *keys), "id")):
                    self.layout.slot(key).cell.by_identity = True

    def assumed(self, uninstrumented: list[str]) -> list[str]:
        """What the audits could only sample."""
        assumed = []
        if not self.thorough:
            assumed.append(
                "steps are pure and independent of order: tested on all code reached, in a sample of states"
            )
        if self.widest > EVERY_ORDER:
            assumed.append(
                f"the order of over {EVERY_ORDER} members does not matter: a sample of orders was tried"
            )
        if uninstrumented:
            assumed.append(
                f"sets made inside {', '.join(uninstrumented)} are used in no order: some source was not "
                "available"
            )
        return assumed


def _merge(record: Record, other: Record) -> None:
    record.reads |= other.reads
    record.tags |= other.tags


def _widen(outcome: Outcome, other: Outcome) -> None:
    """Narrow a path to the states in which both executions go as they did, and agree."""
    _merge(outcome.record, other.record)
    ours, theirs = (
        {frozenset(writes.items()) for writes, _ in side.branches if writes} for side in (outcome, other)
    )
    if ours != theirs:
        every = [*ours, *theirs]
        common = frozenset.intersection(*every) if len(ours) == len(theirs) == 1 else frozenset()
        outcome.record.reads |= dict.fromkeys(sorted(slot for writes in every for slot, _ in writes - common))
