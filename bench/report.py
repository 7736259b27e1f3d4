"""Outcomes as Markdown tables and as a chart."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from statistics import geometric_mean

from bench.results import Outcome, Value
from bench.suites import SUITES

CHARTED = ("speed", "ports", "symmetry", "python")  # the suites whose contenders are different checkers
COLOURS = {"mcheck": "#0072b2", "SPIN": "#e69f00", "Rumur": "#999999", "TLC": "#cc79a7"}
COLOURS |= {"Rumur exhaustive": "#999999", "Rumur heuristic": "#cccccc", "minicheck": "#009e73"}


def _table(head: str, rows: Iterable[Iterable[str]]) -> Iterator[str]:
    """`head` names the columns; a name that starts with > is aligned right."""
    names = head.split("|")
    yield "| " + " | ".join(name.lstrip(">") for name in names) + " |"
    yield "|" + "|".join("--:" if name.startswith(">") else "---" for name in names) + "|"
    for row in rows:
        yield "| " + " | ".join(row) + " |"
    yield ""


def _amount(number: float, unit: str) -> str:
    digits = f"{number:,.0f}" if number >= 100 else f"{number:.3g}"
    return digits + {"x": "\N{MULTIPLICATION SIGN}", "%": "%"}.get(unit, f" {unit}")


def _value_cells(value: Value) -> list[str]:
    target = ""
    for words, bound in (("at least", value.at_least), ("at most", value.at_most)):
        if bound is not None:
            target = f"{words} {_amount(bound, value.unit)}: {'met' if value.met else '**missed**'}"
    return [value.label, _amount(value.number, value.unit), target]


def _suite(name: str, outcomes: list[Outcome]) -> Iterator[str]:
    yield f"## {SUITES[name].title}\n"
    rows = [[outcome.case, *_value_cells(value)] for outcome in outcomes for value in outcome.values]
    for label, target in SUITES[name].mean_at_least.items():
        if numbers := [v.number for outcome in outcomes for v in outcome.values if v.label == label]:
            mean = Value(label, geometric_mean(numbers), "x", target, None)
            rows.append([f"geometric mean of {len(numbers)}", *_value_cells(mean)])
    yield from _table("model|figure|>value|target", rows)
    yield from _table(
        "model|run|>states|>median, s|>range, s|>runs|>peak MB|>compiling, s",
        (
            [
                outcome.case,
                contender,
                "" if found.states is None else f"{found.states:,}",
                f"{found.seconds:.2f}",
                f"{min(found.runs):.2f} to {max(found.runs):.2f}",
                str(len(found.runs)),
                f"{found.peak_bytes / 1e6:,.0f}",
                "" if found.compile_seconds is None else f"{found.compile_seconds:.1f}",
            ]
            for outcome in outcomes
            for contender, found in outcome.measurements.items()
        ),
    )


def markdown(outcomes: list[Outcome]) -> str:
    machines = "; ".join(sorted({outcome.machine for outcome in outcomes}))
    lines = [
        f"Measured on {machines}. SPIN's time is that of its search alone, by its own clock; every other",
        "is that of a whole process. Generating and compiling a peer's verifier is listed apart.\n",
    ]
    for name in SUITES:
        if found := [outcome for outcome in outcomes if outcome.suite == name]:
            lines += _suite(name, found)
    return "\n".join(lines)


def chart(outcomes: list[Outcome], path: Path) -> None:
    """Draw a panel for each trial among different checkers, if there is one."""
    charted = [o for name in CHARTED for o in outcomes if o.suite == name and len(o.measurements) > 1]
    if not charted:
        return

    import matplotlib
    from matplotlib.figure import Figure

    heights = [len(outcome.measurements) for outcome in charted]
    figure = Figure(figsize=(7.5, 0.24 * sum(heights) + 0.4 * len(charted) + 0.4), layout="constrained")
    figure.suptitle(
        "Seconds to search every state (shorter is better; each model has its own scale)", size=10
    )
    panels = figure.subplots(len(charted), squeeze=False, height_ratios=heights)[:, 0]
    for axes, outcome in zip(panels, charted, strict=True):
        names = list(outcome.measurements)
        times = [found.seconds for found in outcome.measurements.values()]
        bars = axes.barh(names, times, color=[COLOURS.get(name, "#56b4e9") for name in names])
        axes.bar_label(bars, fmt="%.2f s", padding=3, size=8)
        states = f"{outcome.measurements[names[0]].states:,}"
        counted = "states up to symmetry" if outcome.suite == "symmetry" else "states"
        axes.set_title(f"{outcome.case}: {states} {counted}", loc="left", size=9, weight="bold")
        axes.set(xticks=[], xlim=(0, 1.12 * max(times)), frame_on=False)
        axes.tick_params(length=0, labelsize=8)
        axes.invert_yaxis()
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "mcheck"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})
