"""Where the lanes of a sequence diagram stand, and how wide its text may be, in points."""

from __future__ import annotations

import math
from typing import NamedTuple

from mcheck._report.common import wording
from mcheck._report.common.diff import clip_middle
from mcheck._report.common.failures import race_label
from mcheck._report.diagrams import graphviz_io as g
from mcheck._report.diagrams.sequence import Diagram, Row

GUTTER = 36  # left of the lanes, for step numbers
CHANNEL = 24  # between two lanes, for the messages that go round boxes
_PADDING = 7  # between a box's text and its side
_LEAST_WIDTH = 84  # of a lane, so that an arrow to the next has some length
_LONGEST_NAME = 28
_MOST_LINES = 4  # of a row, at the widest measure


class Measure(NamedTuple):
    """The characters in a line of a box, of an arrow's label and of the margin."""

    box: int
    arrow: int
    note: int
    overlap: bool = True  # whether the boxes of neighbouring lanes may reach past each other


# From the widest down. Below the last, most messages would break in the middle of a word.
MEASURES = (
    Measure(28, 40, 56, overlap=False),
    Measure(28, 32, 40, overlap=False),
    Measure(28, 32, 40),
    Measure(20, 26, 36),
    Measure(15, 20, 32),
)


def lane_name(lane: str) -> str:
    return clip_middle(wording.inert(lane), _LONGEST_NAME)


def half_width(lines: list[str]) -> float:
    """Of a box around these lines."""
    return max(map(g.text_width, lines), default=0) / 2 + _PADDING


class Lanes:
    """`x` has the middle of each lane, `channels` the free strips on its two sides, and `right` their end."""

    def __init__(self, content: Diagram, measure: Measure) -> None:
        self.measure = measure
        heads = {lane: max(_LEAST_WIDTH / 2, half_width([lane_name(lane)])) for lane in content.lanes}
        halves = dict(heads)
        arrows: dict[frozenset[str], float] = {}
        for row in content.rows:
            if row.kind in ("call", "reply"):
                pair = frozenset((row.lane, row.peer))
                arrows[pair] = max(arrows.get(pair, 0), 2 * half_width(self.lines(row)) + 12)
            elif row.lane:
                halves[row.lane] = max(halves[row.lane], half_width(self.lines(row)))
        overlap = measure.overlap and not any(row.kind == "arrival" for row in content.rows)

        def distance(one: str, other: str) -> float:
            # A row has one box. So if no message has to pass, it need only keep off the next lane's line.
            sharing = max(heads[one] + heads[other], halves[one], halves[other]) + 12
            apart = sharing if overlap else halves[one] + halves[other] + CHANNEL
            return max(apart, arrows.get(frozenset((one, other)), 0))

        self.x: dict[str, float] = {}
        for lane, half in halves.items():
            self.x[lane] = max([GUTTER + half, *(x + distance(lane, other) for other, x in self.x.items())])
        reach = {lane: half + CHANNEL / 2 for lane, half in halves.items()}
        self.channels = {lane: (x - reach[lane], x + reach[lane]) for lane, x in self.x.items()}
        across = [GUTTER + 2 * half_width(self.lines(row)) for row in content.rows if not row.lane]
        self.right = max([GUTTER, *across, *(x + halves[lane] for lane, x in self.x.items())]) + CHANNEL

    def lines(self, row: Row) -> list[str]:
        """A narrower measure takes more lines, and so cuts no more of the text."""
        which = "arrow" if row.kind in ("call", "reply") or not row.lane else "box"
        width, widest = getattr(self.measure, which), getattr(MEASURES[0], which)
        lines = g.wrap(row.text, width, math.ceil(_MOST_LINES * widest / width)) or ["-"]
        return [race_label(row.race), *lines] if row.race else lines
