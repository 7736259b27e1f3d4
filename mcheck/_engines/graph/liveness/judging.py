"""Gives each property of whole paths to the check for its kind."""

from __future__ import annotations

from dataclasses import replace

from mcheck._engines.graph.compiling.compiled import Compiled
from mcheck._engines.graph.liveness.eventually import eventually
from mcheck._engines.graph.liveness.fair_paths import FairPaths
from mcheck._engines.graph.liveness.formulas import FormulaCheck
from mcheck._results.result import PropertyResult
from mcheck._spec.kinds import Kind
from mcheck._spec.rules import Rule


def needs_real_names(compiled: Compiled, rule: Rule) -> bool:
    """Whether a property follows one identity, or compares the two ends of a step, where edges rename."""
    if not (compiled.symmetric and rule.kind.is_about_paths):
        return False
    if rule.kind is Kind.FORMULA:
        lowerings = compiled.catalogue.formulas[rule.name]
        kinds = {atom.kind for lowering in lowerings for atom in lowering.rules}
        return Kind.STEP_ATOM in kinds or any(lowering.names_identities for lowering in lowerings)
    return rule.kind is Kind.REFINES or any(
        goal.has_identity() for goal in compiled.instances(rule.name, b"")
    )


def judge(fair: FairPaths, rule: Rule, blank: PropertyResult) -> tuple[PropertyResult, list[str]]:
    """The verdict, and what it assumes. One that holds has a message if it says little."""
    if rule.kind is Kind.REFINES:
        from mcheck._engines.graph.liveness.refinement import refinement  # which loads numpy

        return refinement(fair, blank)
    if rule.kind is Kind.FORMULA:
        found = FormulaCheck(fair, rule).verdict(blank)
        operators = {part.operator for part in fair.compiled.catalogue.claim(rule.name).walk()}
        needs_paths = not operators <= {"now", "step", "and", "or", "forall", "exists", "always"}
    else:
        found, needs_paths = eventually(fair, rule, blank), True
    if found.verdict == "holds" and needs_paths and not fair.exist:
        found = replace(found, message="only because no fair path stays within the constraint")
    return found, []
