"""Decides a formula: is there a fair path on which one of its conjuncts is false?"""

from __future__ import annotations

from dataclasses import replace
from functools import cache

from mcheck._engines.graph.liveness.automata import MOST_ATOMS, TooLarge, normal_form
from mcheck._engines.graph.liveness.fair_paths import FairPaths
from mcheck._engines.graph.search.paths import StatePath
from mcheck._real.executor import model_error
from mcheck._real.monitor import Ending, FormulaMonitor
from mcheck._results.result import PropertyResult
from mcheck._runtime.errors import ModelError
from mcheck._spec.claims import Claim
from mcheck._spec.kinds import Kind
from mcheck._spec.rules import Rule


class FormulaCheck:
    """One formula on one graph."""

    def __init__(self, paths: FairPaths, rule: Rule) -> None:
        self._paths, self._rule, compiled = paths, rule, paths.compiled
        self._claim = compiled.catalogue.claim(rule.name)
        self._steps = {step.rule: step.step for step in compiled.instances(rule.name, b"")}
        self._label = cache(paths.core.label)

    def verdict(self, blank: PropertyResult) -> PropertyResult:
        """On part of the graph only a violation can be found."""
        paths, search = self._paths, self._paths.search
        # A path that leaves the graph has no fair end here, but its beginning may be bad enough.
        for finite in [False] + [True] * (bool(search.cut) or not search.complete):
            for conjunct in self._claim.conjuncts():
                if found := self._find(conjunct, False, finite):
                    return paths.violation(FormulaMonitor(paths.compiled.model, blank.name), blank, *found)
        return replace(blank, verdict="holds", message=self._vacuity()) if search.complete else blank

    def _find(self, claim: Claim, truth: bool, finite: bool = False) -> tuple[StatePath, Ending] | None:
        atoms = list(dict.fromkeys(part.atom for part in claim.walk() if part.atom))
        atoms.sort(key=lambda atom: atom.kind is Kind.STEP_ATOM)
        try:
            if len(atoms) > MOST_ATOMS:
                raise TooLarge
            return self._paths.find(
                normal_form(claim, truth, {atom: bit for bit, atom in enumerate(atoms)}),
                [self._label(self._steps[atom]) for atom in atoms if atom.kind is Kind.ATOM],
                [
                    self._paths.core.edge_label(self._steps[atom])
                    for atom in atoms
                    if atom.kind is Kind.STEP_ATOM
                ],
                finite,
            )
        except TooLarge:
            raise model_error(
                self._rule.title,
                self._rule.function,
                "is too large to turn into an automaton. Put ltl.forall outermost, use all() and any() "
                "inside one function of the state, and state fairness with fair=, not as a premise.",
            ) from None

    def _vacuity(self) -> str:
        """Why a formula that holds says little, if it does."""
        parts = [
            part
            for lowering in self._paths.compiled.catalogue.formulas[self._rule.name]
            for part in lowering.claim.conjuncts(("and",))
        ]
        groups: dict[str, list[Claim]] = {}
        for part in parts:
            if not part.conjuncts():
                return "only because its domain is empty"
            for conjunct in part.conjuncts():
                groups.setdefault(str(conjunct), []).append(conjunct)
        for group in groups.values():
            premises = list(map(_premise, group))
            if all(premise and not self._can_be(*premise) for premise in premises) and premises[0]:
                where = "is never true" if premises[0][1] else "is never true at the start"
                whole = "only because" if len(groups) == 1 else "in part only because"
                return f"{whole} its premise `{premises[0][0]}` {where}"
        return ""

    def _can_be(self, premise: Claim, later: bool) -> bool:
        if premise.operator == "now" and premise.atom:
            label = self._label(self._steps[premise.atom])
            return 1 in (label if later else label[: self._paths.search.levels[0]])
        try:
            return self._find(Claim("eventually", (premise,)) if later else premise, True) is not None
        except ModelError:  # it is too large, which takes nothing from the verdict
            return True


def _premise(claim: Claim) -> tuple[Claim, bool] | None:
    """What has to be true for a claim to say anything, and whether that may come after the start."""
    later = claim.operator in ("always", "leads_to")
    inner = claim.operands[0] if claim.operator == "always" else claim
    return (inner.operands[0], later) if inner.operator in ("implies", "leads_to") else None
