"""A sequence diagram in DOT. Graphviz has no such layout, so every position is set here, in points.

The classes of its shapes are for the page, and `web/assets/diagram.js` says what they mean.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace

import graphviz

from mcheck._report.common import wording
from mcheck._report.common.diff import Change, step_changes
from mcheck._report.common.failures import Failure, failures, marks
from mcheck._report.diagrams import graphviz_io as g
from mcheck._report.diagrams.abridge import drawn_rows, drawn_states, gap_text
from mcheck._report.diagrams.arrows import Box, route
from mcheck._report.diagrams.lanes import CHANNEL, GUTTER, MEASURES, Lanes, half_width, lane_name
from mcheck._report.diagrams.sequence import Diagram, Row, diagram
from mcheck._report.diagrams.trace_dot import change_lines, failure_lines, heading
from mcheck._results.result import Step
from mcheck._results.tracefile import Counterexample

_LINE = 16  # the height of a line of text
_FAILURE_CHARS = 48, 72  # in a line of the failure's box, which is otherwise as wide as the diagram
_LONGEST_NOTE = MEASURES[0].note
_MOST_NOTES = 6
_MOST_CLASSES = 1000  # of one shape; Graphviz reads no attribute of over 16,384 characters
_WIDEST = 880  # what the page has room for on a screen 1280 pixels wide

_Note = tuple[str, str]  # a line of the margin, as plain text and as a label


def sequence_dot(example: Counterexample, *, whole: bool = True) -> str:
    """A very long trace loses its middle unless `whole`."""
    trace = example.trace()
    content = diagram(trace)
    previous = {after: before for before, after in itertools.pairwise(drawn_states(example, whole))}
    steps = {
        number: drawn_rows(dict(rows), whole)
        for number, rows in itertools.groupby(enumerate(content.rows), lambda pair: pair[1].step)
        if number in previous
    }
    content = replace(content, rows=[row for rows in steps.values() for row in rows.values()])
    changes, marked = step_changes(trace), marks(example)
    gaps = {after: gap_text(trace, before, after) for after, before in previous.items() if before < after - 1}
    banners = [*gaps.values(), *(text for texts in marked.values() for text in texts)]
    for measure in MEASURES:
        lanes = Lanes(content, measure)
        notes = {
            number: _notes(trace.steps[number - 1], changes[number - 1], list(rows.values()), measure.note)
            for number, rows in steps.items()
        }
        margin = [wording.inert(text) for lines in notes.values() for text, _ in lines]
        margin += [line for text in banners for line in g.wrap(text, measure.note)]
        width = lanes.right + 2 * half_width(margin)
        if width <= _WIDEST:
            break
    sheet = _Sheet(content, lanes, width, heading(example))
    for number in (0, *steps):
        if number in gaps:
            folded = [at for at in range(previous[number] + 1, number) if trace.steps[at - 1].folded]
            sheet.banner(gaps[number], g.FAINT, folded)
        if number:
            sheet.step(number, steps[number], notes[number])
        for text in marked.get(number, []) if number < len(trace.steps) else []:
            sheet.banner(text, g.LOOP)
        for failure in failures(example):
            if failure.step == number:
                sheet.failure(failure)
    return sheet.source()


def _notes(step: Step, changes: list[Change], rows: list[Row], width: int) -> list[_Note]:
    """The margin beside a step."""

    def note(text: str, colour: str) -> list[_Note]:
        return [(line, g.span(line, colour)) for line in g.wrap(text, width, hang=2)]

    notes = [note(wording.clip(choice, _LONGEST_NOTE), g.BLUE) for choice in wording.choice_texts(step)]
    if step.error:
        notes.append(note(wording.clip(wording.error_summary(step.error), _LONGEST_NOTE), g.RED))
    notes += [change_lines(change, width, _LONGEST_NOTE) for change in changes]
    waiting: dict[str, list[str]] = {}
    for send in (send for row in rows for send in row.pending):
        waiting.setdefault(send.text, []).append(send.target)
    for message, targets in waiting.items():
        message = wording.clip(message, MEASURES[0].box)
        notes.append(note(f"not yet delivered: {message} to {', '.join(targets)}", g.FAINT))
    if len(notes) > _MOST_NOTES:
        notes[_MOST_NOTES - 1 :] = [note(f"... {len(notes) - _MOST_NOTES + 1:,} more", g.FAINT)]
    return [line for lines in notes for line in lines]


def _labels(row: Row, lines: list[str], colour: str) -> list[str]:
    """The first line of a racing row says so."""
    return [
        g.span(line, g.RACE, bold=True) if row.race and not at else g.span(line, colour)
        for at, line in enumerate(lines)
    ]


def _classes(row: Row) -> str:
    return f"step{row.step}{' race' if row.race else ''}"


def _fitted(x: float, y: float, lines: list[str]) -> Box:
    return Box(x, y, half_width(lines), len(lines) * _LINE / 2 + 3)


class _Sheet:
    """The drawing so far. `y` grows downwards."""

    def __init__(self, content: Diagram, lanes: Lanes, width: float, title: str) -> None:
        font = {"fontname": g.FONT, "fontsize": str(g.SIZE)}
        self.graph = graphviz.Digraph(
            "sequence",
            graph_attr={"layout": "nop2", "splines": "line", "outputorder": "edgesfirst", "pad": "0.15"}
            | {"label": title, "labelloc": "t", "labeljust": "l", "bgcolor": g.PAPER, **font},
            node_attr={"shape": "plain", **font},
            edge_attr={"color": g.BLUE, "arrowsize": "0.8", "penwidth": "1.3"},
        )
        self.names = (f"n{number}" for number in itertools.count())
        self.boxes: dict[int, tuple[str, Box]] = {}  # the node and place of each row that is drawn
        self.rules: list[tuple[float, str]] = []  # the height and colour of each
        self.y = self.end_of_lanes = 22.0
        self.lanes, self.x, self.right, self.width = lanes, lanes.x, lanes.right, width
        self.heads = {lane: self._head(lane, lane in content.tools) for lane in content.lanes}

    def node(self, x: float, y: float, label: str, classes: str = "", **attributes: str) -> str:
        name = next(self.names)
        if classes:
            attributes["class"] = classes
        self.graph.node(name, label, pos=f"{x:.1f},{-y:.1f}", **attributes)
        return name

    def point(self, x: float, y: float) -> str:
        return self.node(x, y, "", shape="point", width="0", style="invis")

    def box(
        self, place: Box, lines: list[str], classes: str, colour: str, fill: str, *, flush: bool = False
    ) -> str:
        """The lines are centred as a block, or if `flush` start at the left side."""
        size = {"width": f"{place.half_width / 36:.3f}", "height": f"{place.half_height / 36:.3f}"}
        look = {"shape": "box", "style": "rounded,filled", "color": colour, "fillcolor": fill}
        label = g.table(
            [g.row(line) for line in lines], width=round(2 * place.half_width - 16) if flush else 0
        )
        return self.node(place.x, place.y, label, classes, margin="0.05,0", **size, **look)

    def _head(self, lane: str, tool: bool) -> tuple[str, Box]:
        name, fill = lane_name(lane), g.CHANGED if tool else g.PANEL
        place = _fitted(self.x[lane], 0, [name])
        return self.box(place, [g.span(name, bold=True)], "lane step0", g.FAINT, fill), place

    def banner(self, text: str, colour: str, stands_for: Sequence[int] = ()) -> None:
        """The page puts its cursor here for the steps in `stands_for`."""
        lines = g.wrap(text, self.lanes.measure.note)
        place = _fitted(self.right + half_width(lines), self.y + len(lines) * _LINE / 2 + 8, lines)
        classes = " ".join(["margin aside", *(f"step{number}" for number in stands_for[:_MOST_CLASSES])])
        self.box(place, [g.span(line, colour, bold=True) for line in lines], classes, colour, g.PAPER)
        self.rules.append((self.y, g.LOOP if colour == g.LOOP else g.RULE))
        self.y += len(lines) * _LINE + 16

    def step(self, number: int, rows: dict[int, Row], notes: list[_Note]) -> None:
        top = self.y
        self.rules.append((top, g.RULE))
        texts = {index: self.lanes.lines(row) for index, row in rows.items()}
        height = sum(len(lines) * _LINE + 10 for lines in texts.values())
        bottom = top + max(height, len(notes) * _LINE) + 14
        self.y = (top + bottom - height) / 2
        for index, row in rows.items():
            (self._arrow if row.kind in ("call", "reply") else self._box_row)(index, row, texts[index])
            self.y += len(texts[index]) * _LINE + 10
        self.y = self.end_of_lanes = bottom
        middle, aside = (top + bottom) / 2, f"aside step{number}"
        self.node(GUTTER / 2 - 4, middle, g.table([g.row(g.span(str(number), g.FAINT, bold=True))]), aside)
        if notes:
            width = self.width - self.right
            cells = [f'<tr><td align="left" width="{width:.0f}">{label}</td></tr>' for _, label in notes]
            self.node(self.right + width / 2, middle, g.table(cells), f"margin {aside}")

    def _box_row(self, index: int, row: Row, lines: list[str]) -> None:
        colour, fill = (g.FAULT, g.FAULT_FILL) if row.fault else (g.BLUE, g.BLUE_FILL)
        if row.kind == "box" and not row.fault:
            colour, fill = g.FAINT, g.PANEL
        if row.race:
            colour, fill = g.RACE, g.RACE_FILL
        x, y = self.x.get(row.lane, (GUTTER + self.right - CHANNEL) / 2), self.y + len(lines) * _LINE / 2 + 5
        labels = _labels(row, lines, g.FAULT if row.fault else g.INK)
        place = _fitted(x, y, lines)
        if not row.lane:  # it is a band across all lanes, which messages pass under
            self.box(place._replace(half_width=x - GUTTER), labels, _classes(row), colour, fill, flush=True)
            return
        node = self.box(place, labels, _classes(row), colour, fill)
        if row.kind == "arrival" and (row.sent is None or row.sent in self.boxes):
            origin, start = self.heads[row.peer] if row.sent is None else self.boxes[row.sent]
            passed = range(0 if row.sent is None else row.sent + 1, index)
            between = [self.boxes[at][1] for at in passed if at in self.boxes]
            channel = self.lanes.channels[row.lane][start.x >= x] + 4 * (index % 4 - 1.5)
            look = {"style": "dashed" if row.fault else "solid", "arrowhead": "tee" if row.lost else "normal"}
            look |= {"pos": route(start, place, between, channel), "class": f"message step{row.step}"}
            self.graph.edge(origin, node, color=colour, **look)
        self.boxes[index] = node, place

    def _arrow(self, index: int, row: Row, lines: list[str]) -> None:
        reply = row.kind == "reply"
        y = self.y + len(lines) * _LINE + 6
        ends = [self.point(self.x[row.lane], y), self.point(self.x[row.peer], y)]
        self.boxes[index] = ends[0], Box(self.x[row.lane], y, 0, 0)
        look = {"color": g.FAULT if row.fault else g.FAINT if reply else g.BLUE}
        look |= {"color": g.RACE, "penwidth": "2.5"} if row.race else {}
        look["class"] = f"step{row.step}"
        self.graph.edge(*(ends[::-1] if reply else ends), style="dashed" if reply else "solid", **look)
        colour = g.FAULT if row.fault else g.FAINT if reply else g.INK
        label = g.table(
            list(map(g.row, _labels(row, lines, colour))), bgcolor=g.RACE_FILL if row.race else g.PAPER
        )
        # Across many lanes, the words stay by the caller.
        span = self.x[row.peer] - self.x[row.lane]
        reach = min(abs(span) / 2, half_width(lines) + 50)
        x = self.x[row.lane] + math.copysign(reach, span)
        self.node(x, y - 4 - len(lines) * _LINE / 2, label, _classes(row))

    def failure(self, failure: Failure) -> None:
        """It ends a step, so it stands under that step's lane, where the reader is looking."""
        least, most = _FAILURE_CHARS
        chars = max(least, min(most, int(self.width / g.text_width("x")) - 2))
        lines = failure_lines(failure, chars)
        half, half_height = half_width(["x" * chars]), len(lines) * _LINE / 2 + 10
        under = next((box.x for _, box in reversed(self.boxes.values())), 0)
        x = max(half, min(under, self.width - half))
        self.rules.append((self.y, g.RULE))
        place = Box(x, self.y + 12 + half_height, half, half_height)
        self.box(place, lines, f"aside step{failure.step}", g.RED, g.RED_FILL, flush=True)
        self.y += 2 * half_height + 24

    def source(self) -> str:
        drawn, self.graph.body = self.graph.body, []  # the grid goes first, to lie under the arrows
        for y, colour in dict.fromkeys([*self.rules, (self.end_of_lanes, g.RULE)]):
            ends = self.point(0, y), self.point(self.width, y)
            self.graph.edge(
                *ends, penwidth="0.5" if colour == g.RULE else "1.5", arrowhead="none", color=colour
            )
        for x in self.x.values():
            ends = self.point(x, 0), self.point(x, self.end_of_lanes)
            self.graph.edge(*ends, penwidth="2", arrowhead="none", color=g.RULE)
        self.graph.body += drawn
        source: str = self.graph.source
        return source
