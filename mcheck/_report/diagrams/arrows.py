"""Routes a message's arrow between two boxes of a sequence diagram without passing behind a third."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

_Point: TypeAlias = tuple[float, float]
_HEAD = 9  # the length of an arrowhead
_CORNER = 10


class Box(NamedTuple):
    """A centre and half the size, with y growing downwards."""

    x: float
    y: float
    half_width: float
    half_height: float


def route(start: Box, end: Box, between: Sequence[Box], channel: float) -> str:
    """A Graphviz spline: straight if the way is clear, or else down `channel`, an x where no box is."""
    way = math.copysign(1, end.x - start.x)
    first = (start.x + way * start.half_width * 0.6, start.y + start.half_height)
    last = (end.x - way * end.half_width * 0.6, end.y - end.half_height)
    if last[1] - first[1] < abs(last[0] - first[0]) / 5:  # so flat that it would run along the box
        first, last = _side(start, end.x), _side(end, start.x)
    if start.x != end.x and not any(_crosses(first, last, box) for box in between):
        return _spline([first, last])
    low = start.y + start.half_height / 2  # clear of an arrowhead that reaches the same side
    return _spline([(_side(start, channel)[0], low), (channel, low), (channel, end.y), _side(end, channel)])


def _side(box: Box, towards: float) -> _Point:
    return box.x + math.copysign(box.half_width, towards - box.x), box.y


def _crosses(first: _Point, last: _Point, box: Box) -> bool:
    slope = (last[0] - first[0]) / max(last[1] - first[1], 1)
    xs = [first[0] + slope * (box.y + sign * (box.half_height + 3) - first[1]) for sign in (-1, 1)]
    return min(xs) < box.x + box.half_width + 3 and max(xs) > box.x - box.half_width - 3


def _towards(start: _Point, end: _Point, distance: float) -> _Point:
    share = min(0.9, distance / (math.dist(start, end) or 1))
    return start[0] + (end[0] - start[0]) * share, start[1] + (end[1] - start[1]) * share


def _spline(path: list[_Point]) -> str:
    """Cubic pieces along the path, rounded at its corners and stopping short of the arrowhead."""
    tip = path[-1]
    path = [*path[:-1], _towards(tip, path[-2], _HEAD)]
    points = [path[0]]
    for (before, corner), (_, after) in itertools.pairwise(itertools.pairwise(path)):
        into = _towards(corner, before, _CORNER)
        points += [points[-1], into, into, corner, corner, _towards(corner, after, _CORNER)]
    points += [points[-1], path[-1], path[-1]]
    return "e," + " ".join(f"{x:.1f},{-y:.1f}" for x, y in [tip, *points])
