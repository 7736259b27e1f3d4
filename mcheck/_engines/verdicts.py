"""From the verdicts on properties to that on a whole run."""

from __future__ import annotations

from collections.abc import Collection

from mcheck._results.result import PropertyResult, Verdict
from mcheck._spec.rules import BUILT_IN


def is_settled(expected: Collection[str], violated: Collection[str]) -> bool:
    """Whether the answer is known: a surprise was found, or all that a control promised."""
    found = set(violated)
    return bool(found and (found >= set(expected) or (found - set(expected)) & set(BUILT_IN)))


def overall(
    properties: list[PropertyResult], expected: Collection[str], stopped: str | None
) -> tuple[Verdict, bool]:
    """The verdict, and whether it is as expected."""
    violated = {found.name for found in properties if found.verdict == "violated"}
    decided = not stopped and all(found.verdict != "incomplete" for found in properties)
    verdict: Verdict = "violated" if violated else "holds" if decided else "incomplete"
    return verdict, violated == set(expected) if expected else verdict == "holds"
