"""The results of `--sweep` as bands: runs of neighbouring values for which the same things happen."""

from __future__ import annotations

import dataclasses
import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from mcheck._report.common import vacuity, wording
from mcheck._report.common.outcome import Status, status
from mcheck._report.common.paint import PLAIN, Paint
from mcheck._report.text import results as text
from mcheck._results.result import PropertyResult, Result
from mcheck._results.tracefile import show_param

if TYPE_CHECKING:
    from mcheck._report.common.saved import Saved


def bands(results: Sequence[Result], swept: Sequence[str]) -> list[list[Result]]:
    """Merge along the last swept parameter, while the verdicts and the never-fired actions stay the same."""
    merged = itertools.groupby(results, lambda result: (_outer(result, swept), outcome(result)))
    return [list(band) for _, band in merged]


def outcome(result: Result) -> object:
    """What the runs of one band have in common."""
    verdicts = [(found.name, found.verdict) for found in result.properties]
    return status(result), verdicts, sorted(result.never_fired)


def report(
    results: Sequence[Result],
    swept: Sequence[str],
    saved: Sequence[Mapping[str, Saved]],
    paint: Paint = PLAIN,
    warnings: Sequence[str] = (),
) -> str:
    """One protocol's bands, then the first counterexample to each property. `saved` parallels `results`."""
    fixed = {name: value for name, value in results[0].params.items() if name not in swept}
    title = paint(wording.protocol_title(results[0].protocol, fixed), "bold")
    found_bands = bands(results, swept)
    labels = [_label(band, swept) for band in found_bands]
    width = max(map(len, labels))
    lines = []
    for label, band in zip(labels, found_bands, strict=True):
        standing = status(band[0])
        several_cut = standing is Status.INCOMPLETE and len(band) > 1
        headline = "incomplete: stopped at a limit" if several_cut else text.headline(band[0])
        sizes = [result.executions or result.states for result in band]
        least, most = min(sizes), max(sizes)
        unit = "execution" if band[0].executions else "state"
        states = (f"{least:,} to " if least != most else "") + wording.count(most, unit)
        lines.append(
            f"{paint(label.ljust(width), 'bold')}  {paint(headline, text.STYLES[standing])}  "
            + paint(states + (" up to symmetry" if band[0].symmetry else ""), "dim")
        )
        lines += [" " * (width + 2) + line for line in _details(band, paint)]
    assumed = list(dict.fromkeys(line for result in results for line in result.assumed))
    lines += text.remarks(dataclasses.replace(results[0], never_fired=[], notes=[], assumed=assumed), paint)
    lines += [paint(f"warning: {warning}", "warn") for warning in warnings]

    shown = set()
    for result, files in zip(results, saved, strict=True):
        for found in result.properties:
            if found.trace is not None and found.name not in shown:
                shown.add(found.name)
                lines += ["", paint(f"With {_label([result], swept)}:", "bold")]
                lines += text.counterexample(found, files.get(found.name), paint)
    summary = f"{wording.count(len(results), 'run')} in {wording.count(len(found_bands), 'band')}"
    return "\n".join([f"{title}  {summary}", *text.indented(lines)])


def warnings(results: Sequence[Result], swept: Sequence[str], widen: Callable[[Result], Result]) -> list[str]:
    """The values at which a violation vanishes along with something that should happen.

    Each is compared with the nearest value that has the violation. A control checks only some properties and
    a search stops at a violation, so `widen` gives a run's result for all of them.
    """
    wide = functools.cache(lambda index: widen(results[index]))

    def mended_on_the_way(start: int, end: int) -> bool:
        """Whether a value in between has the same fix and gives up nothing for it."""
        fixed = set(vacuity.mended(results[start], results[end]))
        return any(
            fixed <= set(vacuity.mended(results[start], results[index]))
            and not wide(index).stopped
            and not vacuity.loss(wide(start), wide(index))
            for index in range(min(start, end) + 1, max(start, end))
        )

    losses: dict[tuple[str, vacuity.Loss], tuple[list[Result], Result]] = {}
    for outer, group in itertools.groupby(range(len(results)), lambda index: _outer(results[index], swept)):
        line = list(group)
        broken = [index for index in line if any(found.trace for found in results[index].properties)]
        for index in line:
            rivals = [other for other in broken if vacuity.mended(results[other], results[index])]
            if rivals:
                nearest = min(rivals, key=lambda other: abs(other - index))
                loss = vacuity.loss(wide(nearest), wide(index))
                if loss and not mended_on_the_way(nearest, index):
                    loss = loss._replace(fixed=vacuity.mended(results[nearest], results[index]))
                    losses.setdefault((outer, loss), ([], results[nearest]))[0].append(results[index])
    return [
        loss.sentence(f"with {_label(fixes, swept)}", f"with {_label([original], swept)}")
        for (_, loss), (fixes, original) in losses.items()
    ]


def _outer(result: Result, swept: Sequence[str]) -> str:
    return "".join(f"{name}={show_param(result.params.get(name))} " for name in swept[:-1])


def _label(band: Sequence[Result], swept: Sequence[str]) -> str:
    values = ranges([result.params.get(swept[-1]) for result in band])
    return f"{_outer(band[0], swept)}{swept[-1]}={values}"


def ranges(values: Sequence[Any]) -> str:
    """Only whole numbers without a gap make a range; anything else would claim values not checked."""
    pieces = []
    runs = itertools.groupby(
        enumerate(values), lambda pair: pair[1] - pair[0] if type(pair[1]) is int else str(pair[0])
    )
    for _, run in runs:
        first, *rest = (show_param(value) for _, value in run)
        pieces.append(f"{first}..{rest[-1]}" if rest else first)
    return ",".join(pieces)


def _details(band: Sequence[Result], paint: Paint) -> list[str]:
    lines = []
    for same in zip(*(result.properties for result in band), strict=True):
        found: PropertyResult = max(same, key=lambda one: one.worst_case or 0)
        bounded = found.verdict == "holds" and found.worst_case is not None
        if bounded or (found.verdict == "violated" and found.trace is None):
            verdict = text.verdict_text(found, status(band[0]) is not Status.INCOMPLETE)
            lines.append(paint(f"{found.name} {verdict}"))
    notes = wording.capped(list(dict.fromkeys(note for result in band for note in result.notes)), 4)
    return [*lines, *text.remarks(dataclasses.replace(band[0], notes=notes, assumed=[]), paint)]
