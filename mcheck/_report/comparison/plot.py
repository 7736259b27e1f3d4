"""How states, time and memory grow with a swept parameter."""

from __future__ import annotations

import importlib.util
import io
import math
import statistics
from collections.abc import Callable
from typing import Any

from mcheck._report.common.wording import inert
from mcheck._report.comparison.data import Comparison, Variant
from mcheck._results.tracefile import show_param
from mcheck._runtime.errors import UsageError

_PANELS: dict[str, Callable[[Variant], list[float]]] = {
    "states": lambda variant: [] if variant.result is None else [variant.result.states],
    "seconds": lambda variant: variant.seconds,
    "peak memory, MB": lambda variant: [size / 2**20 for size in variant.memory],
}
_COLOURS = 10  # in matplotlib's cycle; after so many lines the markers change
_MARKERS = "osD^v"
_MOST_MARKED = 25  # points on a line


def plot_ending(file: str) -> str:
    """The format for `file`. Asked before the runs, so that none is wasted."""
    ending = file.lower().rpartition(".")[2]
    if ending not in ("svg", "png", "pdf"):
        raise UsageError(f"Cannot tell a format from the name {file}. End it with .svg, .png or .pdf.")
    if importlib.util.find_spec("matplotlib") is None:
        raise UsageError("--plot needs matplotlib. Install it with: pip install 'mcheck[plot]'")
    return ending


def plot(comparison: Comparison, swept: str, ending: str) -> bytes:
    """A line for each class and each value of the other swept parameters. Unfinished runs are left out."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure
    from matplotlib.lines import Line2D

    lines: dict[str, list[Variant]] = {}
    for variant in comparison.variants:
        if swept in variant.swept and variant.result is not None and not variant.result.stopped:
            others = [f"{name}={show_param(variant.params[name])}" for name in variant.swept if name != swept]
            lines.setdefault(inert(" ".join([variant.name, *others])), []).append(variant)
    kinds = {type(variant.params[swept]) for line in lines.values() for variant in line}
    numeric = kinds <= {int, float}
    drawn = io.BytesIO()
    with rc_context({"text.parse_math": False, "svg.fonttype": "none", "svg.hashsalt": "mcheck"}):
        figure = Figure(figsize=(12, 3.8), layout="constrained")
        for place, (title, measure) in enumerate(_PANELS.items(), 1):
            axes = figure.add_subplot(1, len(_PANELS), place, title=title, xlabel=inert(swept))
            every: list[float] = []
            series = []
            for line in lines.values():
                points = [(variant.params[swept], measure(variant)) for variant in line if measure(variant)]
                series.append(sorted(points) if numeric else [(inert(show_param(x)), ys) for x, ys in points])
            medians = [{x: statistics.median(ys) for x, ys in points} for points in series]
            for index, (points, width) in enumerate(zip(series, _widths(medians), strict=True)):
                xs, look = [x for x, _ in points], _look(index)
                size = width + 3 if len(xs) <= _MOST_MARKED else 0
                axes.plot(xs, [medians[index][x] for x in xs], linewidth=width, markersize=size, **look)
                least, most = [min(ys) for _, ys in points], [max(ys) for _, ys in points]
                axes.fill_between(xs, least, most, alpha=0.2, color=look["color"], linewidth=0)
                every += least + most
            if every and 0 < 50 * min(every) < max(every):
                axes.set_yscale("log")
                axes.yaxis.set_major_formatter("{x:,.12g}")
            else:
                axes.set_ylim(0, 1.1 * max(every, default=1) or 1)
            if kinds == {int}:
                axes.locator_params(axis="x", integer=True)
            axes.grid(alpha=0.3)
        if lines:
            samples = [Line2D([], [], **_look(index)) for index in range(len(lines))]
            figure.legend(samples, list(lines), loc="outside right upper", frameon=False)
        figure.savefig(drawn, format=ending, dpi=130)
    return drawn.getvalue()


def _look(index: int) -> dict[str, Any]:
    return {"color": f"C{index % _COLOURS}", "marker": _MARKERS[index // _COLOURS % len(_MARKERS)]}


def _widths(lines: list[dict[Any, float]]) -> list[float]:
    """Each line is wider than the later ones that run along it, so it shows on both sides of them."""

    def overlap(one: dict[Any, float], other: dict[Any, float]) -> bool:
        shared = [x for x in one if x in other and math.isclose(one[x], other[x], rel_tol=0.01)]
        return 0 < len(shared) >= min(len(one), len(other)) / 4

    layers = [0] * len(lines)
    for index in reversed(range(len(lines))):
        above = [
            layers[later] for later in range(index + 1, len(lines)) if overlap(lines[index], lines[later])
        ]
        layers[index] = max(above, default=-1) + 1
    step = min(3, 12 / max([1, *layers]))
    return [1.5 + step * layer for layer in layers]
