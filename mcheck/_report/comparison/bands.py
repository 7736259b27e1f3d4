"""Names and groups the variants of a sweep, so that a hundred values take a few lines."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from mcheck._report.text import sweeps
from mcheck._results.tracefile import show_param

if TYPE_CHECKING:
    from mcheck._report.comparison.data import Variant

_FEW = 5  # so few values keep a row each, to show how the figures grow


def bands(variants: Sequence[Variant]) -> list[list[Variant]]:
    """Merge along the last swept parameter, as `verify` does."""
    found = []
    for _, group in itertools.groupby(variants, _line):
        line = list(group)
        if len(line) <= _FEW:
            found += [[variant] for variant in line]
        else:
            found += [list(band) for _, band in itertools.groupby(line, _outcome)]
    return found


def labels(variants: Iterable[Variant]) -> list[str]:
    """One for all that differ only in the last swept parameter, such as `Lock(n=2..9,12)`."""
    lines: dict[tuple[str, ...], list[Variant]] = {}
    for variant in variants:
        lines.setdefault(_line(variant), []).append(variant)
    found = []
    for (name, *outer), line in lines.items():
        if swept := line[0].swept:
            values = sweeps.ranges([variant.params[swept[-1]] for variant in line])
            name += f"({', '.join([*outer, f'{swept[-1]}={values}'])})"
        found.append(name)
    return found


def _line(variant: Variant) -> tuple[str, ...]:
    return variant.name, *(f"{name}={show_param(variant.params[name])}" for name in variant.swept[:-1])


def _outcome(variant: Variant) -> object:
    if variant.result is None:
        return bool(variant.error)
    shapes = [
        (found.trace is None, found.trace is None or found.trace.loop is None, found.worst_case is None)
        for found in variant.result.properties
    ]
    vacuous = [found.message for found in variant.result.properties if found.verdict == "holds"]
    return sweeps.outcome(variant.result), shapes, vacuous, variant.result.stopped
