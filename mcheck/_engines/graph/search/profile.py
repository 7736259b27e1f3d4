"""What each step and property cost, and what would make the dear ones cheaper."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from mcheck._engines.graph.compiling.compiled import Compiled
from mcheck._engines.graph.layout.slots import Cell
from mcheck._engines.graph.steps.instances import RuleStats
from mcheck._real.describe import source_at, source_of
from mcheck._results.result import Cost
from mcheck._runtime.places import place
from mcheck._spec.rules import Rule

_MANY_CALLS = 2_000  # in Python, before any advice is worth giving
_SLOW = 50_000  # misses in Python, before a run says so unasked
_NOTICEABLE = 0.25  # seconds in the core
_NAMED = 3  # attributes in one piece of advice


def _rules(compiled: Compiled) -> Iterator[tuple[Rule, RuleStats]]:
    """One rule for each piece of the user's code that has run."""
    rule_stats = {family.stats: family.rule for family in reversed(compiled.families)}
    return ((rule, stats) for stats, rule in rule_stats.items() if stats.calls)


def _reads(compiled: Compiled, reads: Iterable[int]) -> str:
    """The attributes that most keep paths from being reused, as in "x (1,001 values) and log (12 parts)"."""
    layout = compiled.layout
    counts: dict[Cell, list[int]] = {}
    for slot in {layout.slots[~read if read < 0 else read] for read in reads}:
        if len(slot.terms) > 1:
            counts.setdefault(slot.cell, []).append(len(slot.terms))
    by_name: dict[str, list[int]] = {}
    for cell, sizes in counts.items():
        by_name.setdefault(cell.title, []).extend(sizes)
    ranked = sorted(by_name, key=lambda name: (-sum(size.bit_length() for size in by_name[name]), name))
    parts = [
        f"{name} ({by_name[name][0]:,} values)"
        if len(by_name[name]) == 1
        else f"{name} ({len(by_name[name]):,} parts)"
        for name in ranked[:_NAMED]
    ]
    parts += [f"{len(ranked) - _NAMED} more"] if len(ranked) > _NAMED else []
    return " and ".join([", ".join(parts[:-1]), parts[-1]] if len(parts) > 1 else parts)


def _why_in_python(stats: RuleStats) -> str:
    (why, line), _ = stats.fallbacks.most_common(1)[0]
    return f"The core leaves it to Python because {place(*line) if line else 'it'} {why}."


def _in_python(compiled: Compiled, rule: Rule, stats: RuleStats) -> str:
    reads = _reads(compiled, stats.reads)
    varied = (
        f"Python runs it once for each combination of what it reads, which includes {reads}." if reads else ""
    )
    if rule.process:
        return f"{varied} Processes always run in Python, so give those fewer values.".lstrip()
    return f"{_why_in_python(stats)} {varied}".rstrip() if stats.fallbacks else varied


def _in_the_core(compiled: Compiled, read: bytes, runs: int, states: int) -> str:
    reads = _reads(compiled, [slot for slot, was_read in enumerate(read) if was_read])
    return (
        f"The core ran it {runs / states:.2g} times for each state, because what it reads is seldom the same "
        f"twice{f': {reads}' if reads else ''}. Less work in it, or fewer of those values, would save most."
    )


def _cost(compiled: Compiled, rule: Rule, stats: RuleStats, states: int) -> Cost:
    width, attribute, line = stats.wide
    runs, paths, seconds, read = compiled.core.spending(stats.routine)
    advice = ""
    if stats.calls > _MANY_CALLS and stats.seconds > seconds:
        advice = _in_python(compiled, rule, stats)
    elif seconds > _NOTICEABLE:
        advice = _in_the_core(compiled, read, runs, max(1, states))
    name = rule.title if rule.title.endswith(rule.name) else f"{rule.title} ({rule.name})"
    source = source_at(line) or source_of(rule.function)
    return Cost(
        name,
        stats.calls,
        stats.paths + paths,
        stats.seconds + seconds,
        width,
        attribute,
        source,
        advice,
        runs,
    )


def _initial_cost(compiled: Compiled) -> Cost:
    cls: Any = compiled.cls
    starts, advice = compiled.initial, ""
    if starts.stats.calls > _MANY_CALLS:
        why = _why_in_python(starts.stats) if starts.stats.fallbacks else "Python runs each of them."
        advice = f"It has {starts.found:,} branches. {why}"
    name, source = f"{cls.__name__}.__init__", source_of(cls.__init__)
    return Cost(name, starts.stats.calls, 0, starts.stats.seconds, 0, "", source, advice, starts.native_runs)


def costs(compiled: Compiled, states: int) -> list[Cost]:
    """The dearest first."""
    found = [
        _initial_cost(compiled),
        *(_cost(compiled, rule, stats, states) for rule, stats in _rules(compiled)),
    ]
    return sorted(found, key=lambda cost: -cost.seconds)


def slow_steps(compiled: Compiled, states: int) -> list[str]:
    return [
        f"{rule.title} ran in Python for most states, which is slow. {_in_python(compiled, rule, stats)}"
        for rule, stats in _rules(compiled)
        if stats.misses > max(_SLOW, states // 4)
    ]
