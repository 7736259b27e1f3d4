"""What a search that was cut off can say: what it covered, how much is left, and where the branching is."""

from __future__ import annotations

from collections import Counter
from math import inf

from mcheck._engines.scenario.blueprint import Blueprint
from mcheck._engines.scenario.search.portfolio import Portfolio

_MOST_CAUSES = 4  # of branching. The rest are seldom worth removing
_UNITS = (("year", 365 * 86_400), ("day", 86_400), ("hour", 3_600), ("minute", 60), ("second", 1))
_COUNTLESS = 10**12  # executions, beyond which the figure means nothing


def _preemptions(bound: int) -> str:
    return f"at most {bound} pre-emption{'' if bound == 1 else 's'}"


def _duration(seconds: float) -> str:
    """In the largest unit of which there are two."""
    name, size = next((unit for unit in _UNITS if seconds >= 2 * unit[1]), _UNITS[-1])
    return f"{max(round(seconds / size), 2):,} {name}s"


def what_is_left(searches: Portfolio, seconds_each: float) -> str:
    """The estimate has one significant digit, and can be off by a factor of ten."""
    left, bound = searches.executions_left()
    goal = "to finish" if bound is None else f"to cover {_preemptions(bound)}"
    if left >= _COUNTLESS:
        return f"far too many executions are left {goal}"
    rounded = int(float(f"{max(left, 2):.0e}"))
    return f"roughly {rounded:,} more executions, or {_duration(left * seconds_each)}, {goal}"


def what_is_covered(searches: Portfolio, blueprint: Blueprint) -> str:
    covered = searches.bounded.covered
    if covered >= 0:
        cls, keyword = blueprint.cls, f"preemptions={covered}"
        line = (
            f"@scenario({keyword})"
            if blueprint.function
            else f"class {cls.__name__}({cls.__bases__[0].__name__}, {keyword})"
        )
        return f"every execution with {_preemptions(covered)} was covered. To settle for that, write {line}"
    delays = searches.bounded.delays_covered
    tried = (
        "only the default schedule and part of its neighbours"
        if not 0 < delays < inf
        else f"each schedule that leaves the default at up to {delays} of the places where it saw a race"
    )
    return (
        f"not even the executions with no pre-emption were all covered. It ran {tried}, and "
        f"{searches.random.issued:,} at random. Use fewer threads, tasks or calls, or settle for a sample "
        "with sample=N"
    )


def what_branches(departures: Counter[str]) -> list[str]:
    """No note if there has been no branching."""
    total = departures.total()
    causes = [f"{cause} ({count / total:.0%})" for cause, count in departures.most_common(_MOST_CAUSES)]
    return [f"most of the branching comes from {'; '.join(causes)}"] if causes else []
