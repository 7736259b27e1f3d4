"""A comparison as a table for the terminal, or as Markdown."""

from __future__ import annotations

import re
import statistics
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from mcheck._report.common import wording
from mcheck._report.common.paint import Paint
from mcheck._report.common.wording import count, inert
from mcheck._report.comparison.bands import bands, labels
from mcheck._report.comparison.data import Attempt, Comparison, Crossing, Variant
from mcheck._results.result import PropertyResult
from mcheck._spec.kinds import Kind


class _Cell(NamedTuple):
    text: str
    style: str = ""


def text(comparison: Comparison, paint: Paint, width: int) -> str:
    """A row for each band, unless that is wider than `width` and a column for each is narrower."""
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
        for who, why in _attempts(crossing, comparison):
            lines += [f"  {paint(*who)}", *([f"    {paint(why)}"] if why else [])]
    remarks = [paint(*remark) for remark in _remarks(comparison)]
    return "\n".join([*lines, *([""] if remarks else []), *remarks])


def markdown(comparison: Comparison) -> str:
    head, *rows = ([_escaped(cell.text) for cell in row] for row in _table(comparison))
    rule = ["---"] * (len(head) - 3) + ["--:"] * 3
    lines = [f"| {' | '.join(row)} |" for row in (head, rule, *rows)]
    for crossing in comparison.crossings:
        lines += ["", f"**{_escaped(_title(crossing))}**", ""]
        for who, why in _attempts(crossing, comparison):
            lines.append(f"- {_escaped(who.text + (f', {why}' if why else ''))}")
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
    size = " or ".join(dict.fromkeys("executions" if result.executions else "states" for result in results))
    rows = [[_Cell(name, "bold") for name in ("variant", *names, size or "states", "time", "memory")]]
    for band in bands(comparison.variants):
        rows.append([_Cell(labels(band)[0], "bold"), *_cells(band, names)])
    return rows


def _cells(band: Sequence[Variant], names: Sequence[str]) -> list[_Cell]:
    results = [variant.result for variant in band if variant.result is not None]
    if not results:
        missing = _Cell("error", "bad") if band[0].error else _Cell("not run", "yellow")
        return [missing] * len(names) + [_Cell("-")] * 3
    known = {found.name for found in results[0].properties}
    return [
        *(_verdict([result[name] for result in results]) if name in known else _Cell("-") for name in names),
        _Cell(
            _extent([result.executions or result.states for result in results])
            + ("+" if results[0].stopped else "")
        ),
        _figure([seconds for variant in band for seconds in variant.seconds], 2, "s"),
        _figure([size / 2**20 for variant in band for size in variant.memory], 0, "MB"),
    ]


def _extent(numbers: Sequence[int], noun: str = "") -> str:
    least, most = min(numbers), max(numbers)
    return (f"{least:,} to " if least != most else "") + (count(most, noun) if noun else f"{most:,}")


def _verdict(band: Sequence[PropertyResult]) -> _Cell:
    """Of one property, whose results along a band differ only in their numbers."""
    found = band[0]
    if found.verdict == "incomplete":
        return _Cell("undecided", "yellow")
    worst_cases = [one.worst_case for one in band if one.worst_case is not None]
    worst = f", worst case {_extent(worst_cases)}" if worst_cases else ""
    if found.verdict == "holds" and found.message:
        return _Cell("holds vacuously", "yellow")
    if found.verdict == "holds":
        return _Cell(f"holds{worst}", "new")
    if found.trace is None:
        return _Cell("never reached" if found.kind is Kind.SOMETIMES else "never checked", "red")
    how = "violated by a loop," if found.trace.loop is not None else "violated in"
    steps = _extent([len(one.trace.steps) for one in band if one.trace], "step")
    return _Cell(f"{how} {steps}{worst}", "red")


def _figure(values: Sequence[float], digits: int, unit: str) -> _Cell:
    if not values:
        return _Cell("-")
    spread = f" ({min(values):,.{digits}f}-{max(values):,.{digits}f})" if len(values) > 1 else ""
    return _Cell(f"{statistics.median(values):,.{digits}f} {unit}{spread}")


def _title(crossing: Crossing) -> str:
    return f"{crossing.variant}'s counterexample to {crossing.property} ({count(crossing.steps, 'step')})"


def _outcome(attempt: Attempt) -> _Cell:
    if attempt.lacks_step:
        return _Cell("a step is missing from", "yellow")
    if attempt.blocked is None:
        return _Cell("cannot finish on", "yellow")
    return _Cell("blocked by", "new") if attempt.blocked else _Cell("not blocked by", "red")


def _reason(attempt: Attempt) -> str:
    where = "" if attempt.step is None else f"at {wording.state_name(attempt.step)}: "
    return where + wording.clip(attempt.reason.partition("\n")[0], 200)


def _attempts(crossing: Crossing, comparison: Comparison) -> Iterator[tuple[_Cell, str]]:
    """Who does what with it, and why. Variants with one outcome share a line."""
    variants = {variant.label: variant for variant in comparison.variants}
    alike: dict[tuple[str, _Cell], list[Attempt]] = {}
    for attempt in crossing.attempts:
        alike.setdefault((variants[attempt.variant].name, _outcome(attempt)), []).append(attempt)
    groups: dict[tuple[_Cell, str], list[Variant]] = {}
    for (_, outcome), attempts in alike.items():
        why = _reason(attempts[0])
        if any(_reason(attempt) != why for attempt in attempts):  # it may depend on the swept value
            why = f"in {attempts[0].variant}, {why}"
        groups.setdefault((outcome, why), []).extend(variants[attempt.variant] for attempt in attempts)
    for ((verb, style), why), members in groups.items():
        yield _Cell(f"{verb} {wording.some(labels(members), 8)}", style), why


def _remarks(comparison: Comparison) -> Iterator[_Cell]:
    uncaught: dict[tuple[str, str], list[Variant]] = {}
    for band in bands(comparison.variants):
        results = [variant.result for variant in band if variant.result is not None]
        if results and results[0].stopped:
            states = _extent(
                [result.executions or result.states for result in results],
                "execution" if results[0].executions else "state",
            )
            where = f"{states}, depth {_extent([result.depth for result in results])}"
            yield _Cell(f"incomplete: {labels(band)[0]} stopped at {where} ({results[0].stopped})", "yellow")
        for found in results[0].properties if results else []:
            if found.verdict == "holds" and found.message:
                yield _Cell(f"note: in {labels(band)[0]}, {found.name} holds {found.message}", "yellow")
            if found.name in band[0].violates and found.verdict == "holds":
                uncaught.setdefault((band[0].name, found.name), []).extend(band)
    for (_, name), controls in uncaught.items():
        yield _Cell(
            f"note: the control {wording.some(labels(controls), 3)} does not violate {name}", "yellow"
        )
    yield from (_Cell(f"warning: {warning}", "warn") for warning in comparison.warnings())
    yield from (_Cell(f"worse than the baseline: {line}", "bad") for line in comparison.regressions or [])
    if comparison.regressions == []:
        yield _Cell("nothing is worse than the baseline", "good")
