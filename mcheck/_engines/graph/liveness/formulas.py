"""Decides a formula: is there a fair path on which it is false?"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

from mcheck._engines.graph.liveness.fair_paths import FairPaths
from mcheck._engines.graph.liveness.normal_form import is_propositional, normal_form
from mcheck._real.executor import model_error
from mcheck._real.monitor import FormulaMonitor
from mcheck._results.result import PropertyResult
from mcheck._spec.claims import Claim
from mcheck._spec.kinds import Kind
from mcheck._spec.rules import Rule


class FormulaCheck:
    """One formula on one graph."""

    def __init__(self, paths: FairPaths, rule: Rule) -> None:
        self._paths, self._rule, compiled = paths, rule, paths.compiled
        self._claim = compiled.catalogue.claim(rule.name)
        self._steps = {step.rule: step.step for step in compiled.instances(rule.name, b"")}
        self._unasked = set(self._steps.values())

    def _label(self, step: int) -> bytes:
        self._unasked.discard(step)
        core, kind = self._paths.core, self._paths.compiled.steps[step].kind
        return core.edge_label(step) if kind is Kind.STEP_ATOM else core.label(step)

    def verdict(self, blank: PropertyResult) -> PropertyResult:
        """On part of the graph only a violation can be found."""
        paths, search = self._paths, self._paths.search
        # A path that leaves the graph has no fair end here, but its beginning may be bad enough.
        for finite in [False] + [True] * (bool(search.cut) or not search.complete):
            try:
                found = paths.find(normal_form(self._claim, False, self._steps, finite), self._label, finite)
            except OverflowError:
                raise model_error(
                    self._rule.title,
                    self._rule.function,
                    "is too large to turn into an automaton. Put ltl.forall outermost, and use all() and "
                    "any() inside one function of the state.",
                ) from None
            if found:
                return paths.violation(FormulaMonitor(paths.compiled.model, blank.name), blank, *found)
        if not search.complete:
            return blank
        for step in sorted(self._unasked):  # a function that the verdict did not need may still raise
            self._label(step)
        return replace(blank, verdict="holds", message=self._vacuity())

    def _vacuity(self) -> str:
        """Why a formula that holds says little, if it does."""
        claims = [lowering.claim for lowering in self._paths.compiled.catalogue.formulas[self._rule.name]]
        groups: dict[tuple[_Place, str], list[_Premise]] = {}  # a quantifier has a premise for each value
        for claim in claims:
            for premise in _premises(claim, (), lambda wanted: wanted):
                groups.setdefault((premise.place, str(premise.claim)), []).append(premise)
        for (place, _), group in groups.items():
            if not any(one.claim and self._can_be(one.reached) for one in group):
                is_whole = not any(operator == "and" for operator, _ in place)
                whole, first = "only because" if is_whole else "in part only because", group[0]
                if first.claim is None:
                    return f"{whole} its domain is empty"
                if first.reached is first.claim:
                    return f"{whole} its premise `{first.claim}` is never true at the start"
                is_ever = any(one.claim and self._can_be(_later(one.claim)) for one in group)
                return f"{whole} its premise `{first.claim}` is never true{' where it counts' * is_ever}"
        return ""

    def _can_be(self, claim: Claim) -> bool:
        node = normal_form(claim, True, self._steps)
        is_one_state = is_propositional(node[1] if node[0] == "eventually" else node, ("now",))
        try:
            return self._paths.allow(node, self._label, finite=is_one_state)
        except OverflowError:  # it is too large, which takes nothing from the verdict
            return True


_Place = tuple[tuple[str, int], ...]  # each operator on the way into a formula, with the operand taken


class _Premise(NamedTuple):
    """What has to be true for part of a formula to say anything."""

    place: _Place
    claim: Claim | None  # None for a quantifier with no values
    reached: Claim  # true of a path on which it is true where it stands


def _later(claim: Claim) -> Claim:
    return claim if claim.operator == "eventually" else Claim("eventually", (claim,))


def _premises(claim: Claim, place: _Place, reach: Callable[[Claim], Claim]) -> Iterator[_Premise]:
    """Outermost first. `reach` turns a claim about the point where this one stands into one about a path."""
    operator, operands = claim.operator, list(claim.operands)
    if operator == "or" and operands[0].operator != "not" and operands[1].operator == "not":
        operands.reverse()
    if operator == "or" and operands[0].operator == "not":  # an implication, spelt out
        operator, operands = "implies", [operands[0].operands[0], operands[1]]
    is_temporal = operator in ("always", "eventually", "until", "leads_to")
    premise = operands[0] if operator in ("implies", "leads_to") else None

    def inside(wanted: Claim) -> Claim:
        if premise and wanted is not premise:
            wanted = Claim("and", (premise, _later(wanted) if is_temporal else wanted))
        return reach(_later(wanted) if is_temporal else wanted)

    if premise:
        yield _Premise(place, premise, inside(premise))
    if operator == "forall" and not operands:
        yield _Premise(place, None, claim)
    for position, operand in enumerate(operands):
        if operator != "not" and operand is not premise:
            step = operator, 0 if operator in ("forall", "exists") else position
            yield from _premises(operand, (*place, step), inside)
