"""A sequence diagram in DOT. Graphviz has no such layout, so every position is set here, in points.

The classes of its shapes are for the page, and `web/assets/diagram.js` says what they mean.
"""

from __future__ import annotations

import itertools
import math
from dataclasses import replace

import graphviz

from mcheck._report.common import wording
from mcheck._report.common.diff import Change, clip_middle, step_changes
from mcheck._report.diagrams import graphviz_io as g
from mcheck._report.diagrams.abridge import drawn_rows, drawn_states, gap_text
from mcheck._report.diagrams.arrows import Box, route
from mcheck._report.diagrams.sequence import Diagram, Row, diagram
from mcheck._report.diagrams.trace_dot import change_lines, failure_lines, heading
from mcheck._results.result import Step
from mcheck._results.tracefile import Counterexample

_LINE = 16  # the height of a line of text
_GUTTER = 40  # left of the lanes, for step numbers
_BOX_CHARS, _ARROW_CHARS, _NOTE_CHARS = 28, 40, 56
_FAILURE_CHARS = 72
_MOST_NOTES = 6


def sequence_dot(example: Counterexample, *, whole: bool = True) -> str:
    """A very long trace loses its middle unless `whole`."""
    trace = example.trace()
    content = diagram(trace)
    previous = {after: before for before, after in itertools.pairwise(drawn_states(trace, whole))}
    drawn = {index: row for index, row in enumerate(content.rows) if row.step in previous}
    sheet = _Sheet(replace(content, rows=list(drawn.values())), heading(example))
    changes = step_changes(trace)
    for number, group in itertools.groupby(drawn.items(), lambda pair: pair[1].step):
        rows = drawn_rows(dict(group), whole)
        if previous[number] < number - 1:
            sheet.banner(gap_text(previous[number], number))
        if number - 1 == trace.owed_from:
            sheet.banner(f"{example.property.name} is owed from here")
        if number - 1 == trace.loop:
            sheet.banner("the loop starts here")
        sheet.step(number, rows, _notes(trace.steps[number - 1], changes[number - 1], list(rows.values())))
    sheet.finish(failure_lines(example.property, _FAILURE_CHARS), len(changes))
    source: str = sheet.graph.source
    return source


def _notes(step: Step, changes: list[Change], rows: list[Row]) -> list[tuple[str, str]]:
    """The margin beside a step, as plain text and as a label."""
    plain = [(choice, g.BLUE) for choice in wording.choice_texts(step)]
    if step.error:
        plain.append((wording.error_summary(step.error), g.RED))
    clipped = [(wording.clip(text, _NOTE_CHARS), colour) for text, colour in plain]
    notes = [[(text, g.span(text, colour))] for text, colour in clipped]
    notes += [change_lines(change, _NOTE_CHARS) for change in changes]
    waiting: dict[str, list[str]] = {}
    for send in (send for row in rows for send in row.pending):
        waiting.setdefault(send.text, []).append(send.target)
    for message, targets in waiting.items():
        text = f"not yet delivered: {wording.clip(message, _BOX_CHARS)} to {', '.join(targets)}"
        notes.append([(line, g.span(line, g.FAINT)) for line in g.wrap(text, _NOTE_CHARS, 3)])
    if len(notes) > _MOST_NOTES:
        more = f"... {len(notes) - _MOST_NOTES + 1:,} more"
        notes[_MOST_NOTES - 1 :] = [[(more, g.span(more, g.FAINT))]]
    return [line for note in notes for line in note]


def _lines(row: Row) -> list[str]:
    return g.wrap(row.text, _ARROW_CHARS if row.kind in ("call", "reply") else _BOX_CHARS, 4) or ["-"]


def _lane_name(lane: str) -> str:
    return clip_middle(wording.inert(lane), _BOX_CHARS)


def _width(lines: list[str]) -> float:
    return max(map(g.text_width, lines), default=0)


def _fitted(x: float, y: float, lines: list[str]) -> Box:
    return Box(x, y, _width(lines) / 2 + 7, len(lines) * _LINE / 2 + 3)


class _Sheet:
    """The drawing so far. `y` grows downwards."""

    def __init__(self, content: Diagram, title: str) -> None:
        font = {"fontname": g.FONT, "fontsize": str(g.SIZE)}
        self.graph = graphviz.Digraph(
            "sequence",
            graph_attr={"layout": "nop2", "splines": "line", "outputorder": "edgesfirst", "pad": "0.25"}
            | {"label": title, "labelloc": "t", "labeljust": "l", "bgcolor": g.PAPER, **font},
            node_attr={"shape": "plain", **font},
            edge_attr={"color": g.BLUE, "arrowsize": "0.8", "penwidth": "1.3"},
        )
        self.names = (f"n{number}" for number in itertools.count())
        self.boxes: dict[int, tuple[str, Box]] = {}  # the node and place of each row that is drawn
        self.channels: dict[str, tuple[float, float]] = {}  # the free strips left and right of each lane
        self.rules: list[float] = []
        self.y = 22.0
        self.x: dict[str, float] = {}
        self.right = float(_GUTTER)
        self._place_lanes(content)
        self.edge_of_notes = self.right
        self.heads = {lane: self._head(lane, lane in content.tools) for lane in content.lanes}

    def _place_lanes(self, content: Diagram) -> None:
        widths = {lane: max(70.0, _width([_lane_name(lane)])) for lane in content.lanes}
        arrows: dict[frozenset[str], float] = {}
        for row in content.rows:
            if row.kind in ("call", "reply"):
                pair = frozenset((row.lane, row.peer))
                arrows[pair] = max(arrows.get(pair, 0), _width(_lines(row)) + 30)
            elif row.lane:
                widths[row.lane] = max(widths[row.lane], _width(_lines(row)))
        for lane, width in widths.items():
            needs = [x + arrows.get(frozenset((lane, other)), 0) for other, x in self.x.items()]
            self.x[lane] = max([self.right + width / 2 + 8, *needs])
            self.right = self.x[lane] + width / 2 + 48
            self.channels[lane] = self.x[lane] - width / 2 - 28, self.x[lane] + width / 2 + 28
        self.right = max(self.right, 280)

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
        name, fill = _lane_name(lane), g.CHANGED if tool else g.PANEL
        place = _fitted(self.x[lane], 0, [name])
        return self.box(place, [g.span(name, bold=True)], "lane step0", g.FAINT, fill), place

    def banner(self, text: str) -> None:
        text = wording.clip(text, _NOTE_CHARS)
        place = _fitted(self.right + g.text_width(text) / 2 + 6, self.y + 16, [text])
        self.box(place, [g.span(text, g.LOOP, bold=True)], "", g.LOOP, g.PAPER)
        self.rules.append(self.y)
        self.edge_of_notes = max(self.edge_of_notes, place.x + place.half_width)
        self.y += 32

    def step(self, number: int, rows: dict[int, Row], notes: list[tuple[str, str]]) -> None:
        top = self.y
        self.rules.append(top)
        height = sum(len(_lines(row)) * _LINE + 10 for row in rows.values())
        bottom = top + max(height, len(notes) * _LINE) + 14
        self.y = (top + bottom - height) / 2
        for index, row in rows.items():
            (self._arrow if row.kind in ("call", "reply") else self._box_row)(index, row)
            self.y += len(_lines(row)) * _LINE + 10
        self.y, middle = bottom, (top + bottom) / 2
        aside = f"aside step{number}"
        self.node(_GUTTER / 2 - 6, middle, g.table([g.row(g.span(str(number), g.FAINT, bold=True))]), aside)
        if notes:
            width = _width([wording.inert(text) for text, _ in notes]) + 10
            cells = [f'<tr><td align="left" width="{width:.0f}">{label}</td></tr>' for _, label in notes]
            self.node(self.right + width / 2, middle, g.table(cells), aside)
            self.edge_of_notes = max(self.edge_of_notes, self.right + width)

    def _box_row(self, index: int, row: Row) -> None:
        lines = _lines(row)
        colour, fill = (g.FAULT, g.FAULT_FILL) if row.fault else (g.BLUE, g.BLUE_FILL)
        if row.kind == "box" and not row.fault:
            colour, fill = g.FAINT, g.PANEL
        x, y = self.x.get(row.lane, (_GUTTER + self.right) / 2), self.y + len(lines) * _LINE / 2 + 5
        labels = [g.span(line, g.FAULT if row.fault else g.INK) for line in lines]
        place = _fitted(x, y, lines)
        node = self.box(place, labels, f"step{row.step}", colour, fill)
        if row.kind == "arrival" and (row.sent is None or row.sent in self.boxes):
            origin, start = self.heads[row.peer] if row.sent is None else self.boxes[row.sent]
            passed = range(0 if row.sent is None else row.sent + 1, index)
            between = [self.boxes[at][1] for at in passed if at in self.boxes]
            channel = self.channels[row.lane][start.x >= x] + 5 * (index % 4 - 1.5)
            look = {"style": "dashed" if row.fault else "solid", "arrowhead": "tee" if row.lost else "normal"}
            look |= {"pos": route(start, place, between, channel), "class": f"message step{row.step}"}
            self.graph.edge(origin, node, color=colour, **look)
        self.boxes[index] = node, place

    def _arrow(self, index: int, row: Row) -> None:
        lines, reply = _lines(row), row.kind == "reply"
        y = self.y + len(lines) * _LINE + 6
        ends = [self.point(self.x[row.lane], y), self.point(self.x[row.peer], y)]
        self.boxes[index] = ends[0], Box(self.x[row.lane], y, 0, 0)
        look = {"color": g.FAULT if row.fault else g.FAINT if reply else g.BLUE}
        look["class"] = f"step{row.step}"
        self.graph.edge(*(ends[::-1] if reply else ends), style="dashed" if reply else "solid", **look)
        colour = g.FAULT if row.fault else g.FAINT if reply else g.INK
        label = g.table([g.row(g.span(line, colour)) for line in lines], bgcolor=g.PAPER)
        # Across many lanes, the words stay by the caller.
        span = self.x[row.peer] - self.x[row.lane]
        reach = min(abs(span) / 2, _width(lines) / 2 + 60)
        x = self.x[row.lane] + math.copysign(reach, span)
        self.node(x, y - 4 - len(lines) * _LINE / 2, label, f"step{row.step}")

    def finish(self, failure: list[str], last: int) -> None:
        drawn, self.graph.body = self.graph.body, []  # the grid goes first, to lie under the arrows
        plain = {"arrowhead": "none", "color": g.RULE}
        for y in [*self.rules, self.y]:
            ends = self.point(0, y), self.point(self.edge_of_notes, y)
            self.graph.edge(*ends, penwidth="0.5", **plain)
        for x in self.x.values():
            self.graph.edge(self.point(x, 0), self.point(x, self.y), penwidth="2", **plain)
        self.graph.body += drawn
        if not failure:
            return
        # It ends the last step, so it stands under that step's lane, where the reader is looking.
        half_width = g.text_width("x" * _FAILURE_CHARS) / 2 + 8
        half_height = len(failure) * _LINE / 2 + 10
        under = next((box.x for _, box in reversed(self.boxes.values())), 0)
        left = max(0, min(under - 100, self.edge_of_notes - 2 * half_width))
        place = Box(left + half_width, self.y + 12 + half_height, half_width, half_height)
        self.box(place, failure, f"aside step{last}", g.RED, g.RED_FILL, flush=True)
