"""A counterexample as a Graphviz chain of states."""

from __future__ import annotations

import itertools
import math

import graphviz

from mcheck._report.common import wording
from mcheck._report.common.diff import Change, children, clip_middle, step_changes
from mcheck._report.common.wording import clip
from mcheck._report.diagrams import graphviz_io as g
from mcheck._report.diagrams.abridge import drawn_states, gap_text
from mcheck._results.data import Data, show
from mcheck._results.result import PropertyResult, Step
from mcheck._results.tracefile import Counterexample

_WIDTH = 72  # characters in a line
_MOST = 14  # lines of changes or attributes in a box
_NARROW = 4  # a state of this many lines is shown whole in every box
_TALL = 120  # states in one column of a PNG or PDF, whose pages have a greatest size


def trace_dot(
    example: Counterexample, *, branches: bool = False, paged: bool = False, whole: bool = True
) -> str:
    """`branches` adds the steps that were not taken.

    A very long trace is set in columns if `paged`, and loses its middle unless `whole`.
    """
    trace = example.trace()
    states, changes = trace.states(), step_changes(trace, in_flight=True)
    last = len(trace.steps)
    column = max(_TALL // 2, math.isqrt(4 * last)) if paged and last > _TALL else last + 1
    font = {"fontname": g.FONT, "fontsize": str(g.SIZE)}
    graph = graphviz.Digraph(
        "trace",
        graph_attr={"label": heading(example), "labelloc": "t", "labeljust": "l", "bgcolor": g.PAPER}
        | {"ranksep": "0.12", "nodesep": "0.4", "pad": "0.25", **font},
        node_attr={"shape": "plain", **font},
        edge_attr={"color": g.FAINT, "arrowsize": "0.7", **font},
    )
    texts: dict[int, str] = {}  # of values, by id: states share those that did not change
    for previous, index in itertools.pairwise([-1, *drawn_states(trace, whole)]):
        step = trace.steps[index - 1] if index else None
        rows = _rows(example, index, states[index], step, changes[index - 1] if index else [], texts)
        fails = index == last and example.property.verdict == "violated"
        colour = g.RED if fails else g.FAULT if step and wording.is_fault(step) else g.RULE
        box = g.table(rows, border=2 if fails else 1, color=colour, cellpadding=3, bgcolor=g.PAPER)
        graph.node(f"s{index}", box, group=f"c{index // column}", **{"class": f"step{index}"})
        if step is None:
            continue
        origin = f"s{index - 1}"
        if previous < index - 1:
            origin = f"gap{index}"
            graph.node(origin, g.table([g.row(g.span(gap_text(previous, index), g.FAINT))]), group="c0")
            graph.edge(f"s{previous}", origin, style="dotted", weight="10", minlen="2")
        elif index % column == 0:
            origin = f"from{index}"
            graph.node(origin, g.table([g.row(g.span(f"from state {index - 1}", g.FAINT))]))
        fault = {"color": g.FAULT, "style": "dashed", "penwidth": "2"} if wording.is_fault(step) else {}
        graph.edge(origin, f"s{index}", _edge_label(step), weight="10", **fault, **{"class": f"step{index}"})
        if branches and step.others:
            lines = [g.span(clip(other, _WIDTH), g.FAINT) for other in wording.capped(step.others, 6)]
            label = g.table([g.row(line) for line in [g.span("not taken", g.FAINT, bold=True), *lines]])
            graph.node(f"other{index}", label)
            graph.edge(origin, f"other{index}", style="dotted")
    if trace.loop is not None:
        label = g.table([g.row(g.span(" for ever", g.LOOP, bold=True))])
        graph.edge(f"s{last}", f"s{trace.loop}", label, color=g.LOOP, penwidth="2", constraint="false")
    source: str = graph.source
    return source


def heading(example: Counterexample) -> str:
    rows = [g.row(line) for line in g.paragraph(wording.example_title(example), _WIDTH, bold=True)]
    if example.property.verdict != "violated":  # a path that is being explored
        return g.table([*rows, g.row(" ")])
    steps = wording.count(len(example.trace().steps), "step")
    verdict = f"{wording.failure_title(example.property)} in {steps}"
    return g.table([*rows, *map(g.row, g.paragraph(verdict, _WIDTH, g.RED)), g.row(" ")])


def failure_lines(found: PropertyResult, width: int) -> list[str]:
    """The property and why it fails, as lines of a label."""
    if found.verdict != "violated":
        return []
    lines = g.paragraph(wording.failure_title(found), width, g.RED, bold=True)
    lines += g.paragraph(found.message, width, g.RED)
    if found.trace and found.trace.loop is not None:
        lines += g.paragraph(wording.loop_text(found.trace), width, g.LOOP)
    return lines + [line for text in wording.failure_details(found) for line in g.paragraph(text, width)]


def change_lines(change: Change, width: int) -> list[tuple[str, str]]:
    """Each line as plain text and as a label. A change too wide for one has a line for each of its parts."""
    path, old, new = change.parts(width - 6)
    labels = g.span(path), g.span(old, g.FAINT), g.span(new, bold=True)
    if len(path + old + new) <= width:
        return [(path + old + new, "".join(labels))]
    sides = [(text, label) for text, label in zip((old, new), labels[1:], strict=True) if text]
    return [(path, labels[0]), *((f"  {text}", "&#160;&#160;" + label) for text, label in sides)]


def _edge_label(step: Step) -> str:
    fault = wording.is_fault(step)
    title = ("fault: " if fault else "") + wording.step_title(step)
    lines = g.paragraph(title, _WIDTH, g.FAULT if fault else g.BLUE, bold=True)
    notes = [*wording.choice_texts(step), *wording.event_texts(step)]
    lines += [line for note in wording.capped(notes, 6) for line in g.paragraph(note, _WIDTH, g.FAINT)]
    return g.table([f'<tr><td width="6"></td><td align="left">{line}</td></tr>' for line in lines])


def _rows(
    example: Counterexample,
    index: int,
    state: dict[str, Data],
    step: Step | None,
    changes: list[Change],
    texts: dict[int, str],
) -> list[str]:
    trace = example.trace()
    last = index == len(trace.steps)
    title = g.span(f"state {index}" if index else "start", g.FAINT)
    if index == trace.owed_from:
        title += g.span(clip(f", {example.property.name} is owed from here", _WIDTH), g.LOOP)
    if index == trace.loop:
        title += g.span(", the loop starts here", g.LOOP)
    rows = [g.row(title, g.PANEL)]
    if step is None:
        chosen = wording.capped([wording.choice_text(choice) for choice in trace.initial_choices], _MOST)
        rows += [g.row(g.span(clip(text, _WIDTH), g.BLUE)) for text in chosen]
    for change in changes[:_MOST]:
        rows += [g.row(label, g.CHANGED) for _, label in change_lines(change, _WIDTH)]
    if len(changes) > _MOST:
        rows.append(g.row(g.span(f"... {len(changes) - _MOST:,} more changes", g.FAINT), g.CHANGED))

    if step is None or last:
        replaced = {change.path for change in changes if change.kind in ("replace", "create")}
        moved = {name for taken in trace.steps for name in taken.changes}
        replaced |= state.keys() - moved if step else set()  # the first box has these
        names = sorted(state.keys() - replaced, key=lambda name: (name not in moved, name))[: 4 * _MOST]
        lines = [line for name in state if name in names for line in _attribute(name, state[name])]
        rows += [g.row(g.span(line)) for line in wording.capped(lines, _MOST)]
        rows += [g.row(g.span(line, g.FAINT)) for line in wording.left_out(trace) if not index]
    elif len(state) <= _NARROW:
        kept = {name: value for name, value in state.items() if name not in step.changes}
        texts |= {id(value): show(value) for value in kept.values() if id(value) not in texts}
        same = [f"{name} = {texts[id(value)]}" for name, value in kept.items()]
        rows += [g.row(g.span(line, g.FAINT)) for line in same if len(line) <= _WIDTH // 2]
    if step and step.error and wording.error_summary(step.error) not in example.property.message:
        rows += [g.row(line) for line in g.paragraph(wording.error_summary(step.error), _WIDTH, g.RED)]
    if last:
        rows += [g.row(line, g.RED_FILL) for line in failure_lines(example.property, _WIDTH)]
    return rows


def _attribute(path: str, value: Data) -> list[str]:
    parts = {"": value}
    if len(f"{path} = {show(value)}") > _WIDTH and isinstance(value, dict) and 0 < len(value) <= 5:
        parts = children(value)
    return [
        clip(f"{clip_middle(path + key, _WIDTH * 2 // 3)} = {show(item)}", _WIDTH + 16 * bool(key))
        for key, item in parts.items()
    ]
