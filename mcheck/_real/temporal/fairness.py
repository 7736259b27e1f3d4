"""Whether a loop is fair."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from mcheck._real.instances import RuleInstance


def unfair_to(enabled: Sequence[Sequence[RuleInstance]], taken: Iterable[RuleInstance]) -> list[RuleInstance]:
    """The fair steps that a loop wrongs, given those that are enabled in each of its states."""
    served = {step.condition for step in taken}
    conditions = [{step.condition for step in here} for here in enabled]
    return [
        step
        for step in dict.fromkeys(step for here in enabled for step in here)
        if step.rule.declared.fair and step.condition not in served
        if step.rule.declared.strength == "strong" or all(step.condition in here for here in conditions)
    ]
