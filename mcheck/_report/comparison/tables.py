"""A comparison as a table for the terminal, or as Markdown."""

from __future__ import annotations

import re
import statistics
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from mcheck._report.common import wording
from mcheck._report.common.paint import Paint
from mcheck._report.common.wording import count, inert
from mcheck._report.comparison.data import Comparison, Crossing, Variant
from mcheck._results.result import PropertyResult
from mcheck._spec.kinds import Kind

_OUTCOMES = {
    True: ("blocked by", "new"),
    False: ("not blocked by", "red"),
    None: ("cannot finish on", "yellow"),
}


class _Cell(NamedTuple):
    text: str
    style: str = ""


def text(comparison: Comparison, paint: Paint, width: int) -> str:
    """A row for each variant, unless that is wider than `width` and a column for each is narrower."""
    rows = _table(comparison)
    turned = [list(column) for column in zip(*rows, strict=True)]
    if _span(rows) > max(width, _span(turned)):
        rows = turned
    widths = _widths(rows)
    lines = [
        "".join(
            paint(*cell) + " " * (room + 2 - len(inert(cell.text)))
            for cell, room in zip(row, widths, strict=True)
        ).rstrip()
        for row in rows
    ]
    for crossing in comparison.crossings:
        lines += ["", paint(_title(crossing), "bold")]
        for who, why in _attempts(crossing):
            lines += [f"  {paint(*who)}", *([f"    {paint(why)}"] if why else [])]
    remarks = [paint(*remark) for remark in _remarks(comparison)]
    return "\n".join([*lines, *([""] if remarks else []), *remarks])


def markdown(comparison: Comparison) -> str:
    head, *rows = ([_escaped(cell.text) for cell in row] for row in _table(comparison))
    rule = ["---"] * (len(head) - 3) + ["--:"] * 3
    lines = [f"| {' | '.join(row)} |" for row in (head, rule, *rows)]
    for crossing in comparison.crossings:
        lines += ["", f"**{_escaped(_title(crossing))}**", ""]
        lines += [f"- {_escaped(who.text + (f', {why}' if why else ''))}" for who, why in _attempts(crossing)]
    for remark in _remarks(comparison):
        lines += ["", f"> {_escaped(remark.text)}"]
    return "\n".join(lines)


def _escaped(words: str) -> str:
    """An underscore inside a word is not emphasis, and is left readable."""
    return re.sub(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", inert(words))


def _widths(rows: list[list[_Cell]]) -> list[int]:
    return [max(len(inert(cell.text)) for cell in column) for column in zip(*rows, strict=True)]


def _span(rows: list[list[_Cell]]) -> int:
    return sum(width + 2 for width in _widths(rows))


def _table(comparison: Comparison) -> list[list[_Cell]]:
    results = [variant.result for variant in comparison.variants if variant.result is not None]
    every = [found for result in results for found in result.properties]
    shown = [found.name for found in every if found.kind is not Kind.BUILT_IN or found.verdict == "violated"]
    names = list(dict.fromkeys(shown or [found.name for found in every])) or ["verdict"]
    rows = [[_Cell(name, "bold") for name in ("variant", *names, "states", "time", "memory")]]
    for variant in comparison.variants:
        rows.append([_Cell(variant.label, "bold"), *_cells(variant, names)])
    return rows


def _cells(variant: Variant, names: Sequence[str]) -> list[_Cell]:
    if (result := variant.result) is None:
        missing = _Cell("error", "bad") if variant.error else _Cell("not run", "yellow")
        return [missing] * len(names) + [_Cell("-")] * 3
    properties = {found.name: found for found in result.properties}
    return [
        *(_verdict(properties[name]) if name in properties else _Cell("-") for name in names),
        _Cell(f"{result.states:,}{'+' if result.stopped else ''}"),
        _figure(variant.seconds, 2, "s"),
        _figure([size / 2**20 for size in variant.memory], 0, "MB"),
    ]


def _verdict(found: PropertyResult) -> _Cell:
    if found.verdict == "incomplete":
        return _Cell("undecided", "yellow")
    worst = "" if found.worst_case is None else f", worst case {found.worst_case:,}"
    if found.verdict == "holds":
        return _Cell(f"holds{worst}", "new")
    if found.trace is None:
        return _Cell("never reached" if found.kind is Kind.SOMETIMES else "never checked", "red")
    how = "violated by a loop," if found.trace.loop is not None else "violated in"
    return _Cell(f"{how} {count(len(found.trace.steps), 'step')}{worst}", "red")


def _figure(values: Sequence[float], digits: int, unit: str) -> _Cell:
    if not values:
        return _Cell("-")
    spread = f" ({min(values):,.{digits}f}-{max(values):,.{digits}f})" if len(values) > 1 else ""
    return _Cell(f"{statistics.median(values):,.{digits}f} {unit}{spread}")


def _title(crossing: Crossing) -> str:
    return f"{crossing.variant}'s counterexample to {crossing.property} ({count(crossing.steps, 'step')})"


def _attempts(crossing: Crossing) -> Iterator[tuple[_Cell, str]]:
    """Who does what with it, and why. Variants with one outcome share a line."""
    groups: dict[tuple[bool | None, str], list[str]] = {}
    for attempt in crossing.attempts:
        reason = wording.clip(attempt.reason.partition("\n")[0], 200)
        where = "" if attempt.step is None else f"at {wording.state_name(attempt.step)}: "
        groups.setdefault((attempt.blocked, where + reason), []).append(attempt.variant)
    for (blocked, why), labels in groups.items():
        verb, style = _OUTCOMES[blocked]
        yield _Cell(f"{verb} {wording.some(labels, 8)}", style), why


def _remarks(comparison: Comparison) -> Iterator[_Cell]:
    for variant in comparison.variants:
        if (result := variant.result) is None:
            continue
        if result.stopped:
            where = f"{count(result.states, 'state')}, depth {result.depth}"
            yield _Cell(f"incomplete: {variant.label} stopped at {where} ({result.stopped})", "yellow")
        for found in result.properties:
            if found.name in variant.violates and found.verdict == "holds":
                yield _Cell(f"note: the control {variant.label} does not violate {found.name}", "yellow")
    yield from (_Cell(f"warning: {warning}", "warn") for warning in comparison.warnings())
    yield from (_Cell(f"worse than the baseline: {line}", "bad") for line in comparison.regressions or [])
    if comparison.regressions == []:
        yield _Cell("nothing is worse than the baseline", "good")
