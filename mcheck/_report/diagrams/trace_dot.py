"""A counterexample as a Graphviz chain of states."""

from __future__ import annotations

import itertools
import math

import graphviz

from mcheck._report.common import wording
from mcheck._report.common.diff import Change, children, clip_middle, step_changes
from mcheck._report.common.failures import Failure, failures, file_name, marks, race_label, races, step_notes
from mcheck._report.common.wording import clip
from mcheck._report.diagrams import graphviz_io as g
from mcheck._report.diagrams.abridge import drawn_states, gap_text
from mcheck._results.data import Data, show
from mcheck._results.result import Step
from mcheck._results.tracefile import Counterexample

_WIDTH = 72  # characters in a line
_MOST = 14  # lines of changes or attributes in a box
_MOST_SENTENCES = 30  # of a failure's message: a deadlock has one for each thread
_LONGEST_SENTENCE = 16  # lines; only the dump of a large value is longer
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
    for previous, index in itertools.pairwise([-1, *drawn_states(example, whole)]):
        step = trace.steps[index - 1] if index else None
        rows = _rows(example, index, states[index], step, changes[index - 1] if index else [], texts)
        fails = any(failure.step == index for failure in failures(example))
        colour = g.RED if fails else g.FAULT if step and wording.is_fault(step) else g.RULE
        is_racing = step is not None and races(step)
        colour = g.RACE if is_racing and not fails else colour
        box = g.table(
            rows, border=2 if fails or is_racing else 1, color=colour, cellpadding=3, bgcolor=g.PAPER
        )
        graph.node(f"s{index}", box, group=f"c{index // column}", **{"class": f"step{index}"})
        if step is None:
            continue
        origin = f"s{index - 1}"
        if previous < index - 1:
            origin = f"gap{index}"
            graph.node(
                origin, g.table([g.row(g.span(gap_text(trace, previous, index), g.FAINT))]), group="c0"
            )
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
    for end, start in dict.fromkeys((failure.step, failure.trace.loop) for failure in failures(example)):
        if start is not None:
            label = g.table([g.row(g.span(" for ever", g.LOOP, bold=True))])
            graph.edge(f"s{end}", f"s{start}", label, color=g.LOOP, penwidth="2", constraint="false")
    source: str = graph.source
    return source


def heading(example: Counterexample) -> str:
    lines = g.paragraph(wording.example_title(example), _WIDTH, bold=True)
    lines += g.paragraph(file_name(example), _WIDTH, g.FAINT)
    for failure in failures(example):
        verdict = f"{wording.failure_title(failure.found)} in {wording.count(failure.step, 'step')}"
        lines += g.paragraph(verdict, _WIDTH, g.RED)
    return g.table([*map(g.row, lines), g.row(" ")])


def failure_lines(failure: Failure, width: int) -> list[str]:
    """The property and why it fails, as lines of a label."""

    def whole(text: str, colour: str) -> list[str]:
        sentences = wording.capped(wording.inert_lines(text), _MOST_SENTENCES)
        return [
            g.span(line, colour) for one in sentences for line in g.wrap(one, width, _LONGEST_SENTENCE, 2)
        ]

    message, *details = failure.texts()
    lines = g.paragraph(wording.failure_title(failure.found), width, g.RED, bold=True) + whole(message, g.RED)
    if failure.trace.loop is not None:
        lines += whole(wording.loop_text(failure.trace), g.LOOP)
    return lines + [line for text in details for line in whole(text, g.INK)]


def change_lines(change: Change, width: int, longest: int = _WIDTH) -> list[tuple[str, str]]:
    """Each line as plain text and as a label. The parts are cut to `longest`, and wrapped to `width`."""
    path, old, new = change.parts(longest - 6)
    lines: list[tuple[str, str]] = []

    def add(text: str, colour: str, *, bold: bool = False, joins: bool) -> None:
        if joins and len(lines[-1][0] + text) <= width:
            lines[-1] = lines[-1][0] + text, lines[-1][1] + g.span(text, colour, bold=bold)
        elif text:
            pieces = g.wrap("  " * bool(lines) + text, width)
            lines.extend((piece, g.span(piece, colour, bold=bold)) for piece in pieces)

    add(path, g.INK, joins=False)
    is_one_line = len(path + old + new) <= width
    add(old, g.FAINT, joins=is_one_line)
    add(new, g.INK, bold=True, joins=is_one_line or (bool(old) and len(f"  {old}{new}") <= width))
    return lines


def _edge_label(step: Step) -> str:
    fault = wording.is_fault(step)
    title = ("fault: " if fault else "") + wording.step_title(step)
    lines = g.paragraph(title, _WIDTH, g.FAULT if fault else g.BLUE, bold=True)
    notes = step_notes(step)
    plain = wording.capped([text for text, race in notes if not race], 6)
    # A racing access is always shown, and as near to its place among the others as they leave room for.
    shown = [(text, 0) for text in plain]
    for position, note in enumerate(notes):
        if note[1]:
            shown.insert(position, note)
    for text, race in shown:
        lines += (
            g.paragraph(f"{race_label(race)}: {text}", _WIDTH, g.RACE, bold=True)
            if race
            else g.paragraph(text, _WIDTH, g.FAINT)
        )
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
    failing = [failure for failure in failures(example) if failure.step == index]
    title = g.span(f"state {index}" if index else "start", g.FAINT)
    title += "".join(g.span(clip(f", {mark}", _WIDTH), g.LOOP) for mark in marks(example).get(index, []))
    rows = [g.row(title, g.PANEL)]
    if step is None:
        chosen = wording.capped([wording.choice_text(choice) for choice in trace.initial_choices], _MOST)
        rows += [g.row(g.span(clip(text, _WIDTH), g.BLUE)) for text in chosen]
    for change in changes[:_MOST]:
        rows += [g.row(label, g.CHANGED) for _, label in change_lines(change, _WIDTH)]
    if len(changes) > _MOST:
        rows.append(g.row(g.span(f"... {len(changes) - _MOST:,} more changes", g.FAINT), g.CHANGED))

    if step is None or failing or index == len(trace.steps):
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
    if step and step.error:
        summary = wording.error_summary(step.error)
        if not any(summary in failure.found.message for failure in failing):
            rows += [g.row(line) for line in g.paragraph(summary, _WIDTH, g.RED)]
    rows += [g.row(line, g.RED_FILL) for failure in failing for line in failure_lines(failure, _WIDTH)]
    return rows


def _attribute(path: str, value: Data) -> list[str]:
    parts = {"": value}
    if len(f"{path} = {show(value)}") > _WIDTH and isinstance(value, dict) and 0 < len(value) <= 5:
        parts = children(value)
    return [
        clip(f"{clip_middle(path + key, _WIDTH * 2 // 3)} = {show(item)}", _WIDTH + 16 * bool(key))
        for key, item in parts.items()
    ]
