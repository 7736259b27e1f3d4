"""Finds the fixes that pass by doing less: what the broken version reached, they no longer do."""

from __future__ import annotations

from typing import NamedTuple

from mcheck._results.result import Result
from mcheck._spec.kinds import Kind


class Loss(NamedTuple):
    """The properties that now hold, and phrases for what was given up."""

    fixed: tuple[str, ...]
    lost: tuple[str, ...]

    def sentence(self, fix: str, original: str) -> str:
        passes = f"{', '.join(self.fixed)} {'holds' if len(self.fixed) == 1 else 'hold'} {fix}"
        return f"{passes}, perhaps only because {' and '.join(self.lost)}, unlike {original}."


def mended(original: Result, fix: Result) -> tuple[str, ...]:
    """The properties that have a counterexample in `original` and hold in `fix`."""
    holding = {found.name for found in fix.properties if found.verdict == "holds"}
    return tuple(found.name for found in original.properties if found.trace and found.name in holding)


def loss(original: Result, fix: Result, *, derived: bool = False) -> Loss | None:
    """`derived` says that the fix is a subclass of the original, so whatever it lacks was removed."""
    fixed = mended(original, fix)
    verdicts = {found.name: found.verdict for found in fix.properties}
    if not fixed or fix.stopped:
        return None
    lost = []
    for found in original.properties:
        if found.kind is Kind.SOMETIMES and found.verdict == "holds":
            if verdicts.get(found.name) == "violated":
                lost.append(f"{found.name} is never reached")
            elif derived and found.name not in verdicts:
                lost.append(f"{found.name} was removed")
    for action in original.fired:
        if action in fix.never_fired:
            lost.append(f"{action} never fires")
        elif derived and action not in fix.fired:
            lost.append(f"{action} was removed")
    return Loss(fixed, tuple(lost)) if lost else None
