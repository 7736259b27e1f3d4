"""How states, time and memory grow with a swept parameter."""

from __future__ import annotations

import importlib.util
import io
import statistics
from collections.abc import Callable

from mcheck._report.common.wording import inert
from mcheck._report.comparison.data import Comparison, Variant
from mcheck._results.tracefile import show_param
from mcheck._runtime.errors import UsageError

_PANELS: dict[str, Callable[[Variant], list[float]]] = {
    "states": lambda variant: [] if variant.result is None else [variant.result.states],
    "seconds": lambda variant: variant.seconds,
    "peak memory, MB": lambda variant: [size / 2**20 for size in variant.memory],
}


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
            for line in lines.values():
                points = [(variant.params[swept], measure(variant)) for variant in line if measure(variant)]
                points = sorted(points) if numeric else [(inert(show_param(x)), ys) for x, ys in points]
                xs = [x for x, _ in points]
                axes.plot(xs, [statistics.median(ys) for _, ys in points], marker="o", markersize=4)
                axes.fill_between(xs, [min(ys) for _, ys in points], [max(ys) for _, ys in points], alpha=0.2)
                every += [y for _, ys in points for y in ys]
            if every and 0 < 50 * min(every) < max(every):
                axes.set_yscale("log")
                axes.yaxis.set_major_formatter("{x:,.12g}")
            else:
                axes.set_ylim(0, 1.1 * max(every, default=1) or 1)
            if kinds == {int}:
                axes.locator_params(axis="x", integer=True)
            axes.grid(alpha=0.3)
        if lines:
            figure.legend(figure.axes[0].lines, list(lines), loc="outside right upper", frameon=False)
        figure.savefig(drawn, format=ending, dpi=130)
    return drawn.getvalue()
