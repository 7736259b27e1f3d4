"""What results amount to for a caller: the exit status."""

from __future__ import annotations

from collections.abc import Iterable
from enum import IntEnum

from mcheck._results.result import Result


class Status(IntEnum):
    OK = 0
    FAILED = 1
    ERROR = 2
    INCOMPLETE = 3


def status(result: Result) -> Status:
    if result.as_expected:
        return Status.OK
    surprising = any(
        found.verdict == ("holds" if found.name in result.violates else "violated")
        for found in result.properties
    )
    cut_short = result.verdict == "incomplete" or result.stopped is not None
    return Status.INCOMPLETE if cut_short and not surprising else Status.FAILED


def is_sample(result: Result) -> bool:
    """Whether a scenario passes only because it has `sample=`."""
    return result.as_expected and result.verdict == "incomplete"


def worst(statuses: Iterable[Status]) -> Status:
    ranking = [Status.OK, Status.INCOMPLETE, Status.FAILED, Status.ERROR]
    return max(statuses, key=ranking.index, default=Status.OK)
