"""What every Graphviz picture shares: the palette, labels in which text stays text, and rendering."""

from __future__ import annotations

import html
import os
import re
import textwrap
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager

from mcheck._report.common.direction import in_order
from mcheck._report.common.wording import capped, inert, inert_lines
from mcheck._runtime.errors import UsageError

FONT = "DejaVu Sans Mono,Menlo,Consolas,monospace"
SIZE = 12

# page.css has a dark counterpart for each of these.
PAPER, PANEL, RULE = "#ffffff", "#f6f8fa", "#d0d7de"
INK, FAINT = "#1f2328", "#656d76"
CHANGED = "#fff8c5"
BLUE, BLUE_FILL = "#0969da", "#ddf4ff"
RED, RED_FILL = "#cf222e", "#ffebe9"
FAULT, FAULT_FILL = "#bc4c00", "#fff1e5"
LOOP = "#8250df"
RACE, RACE_FILL = "#bf3989", "#ffeff7"


class DrawingError(UsageError):
    """Graphviz failed."""


def span(text: str, colour: str = INK, *, bold: bool = False) -> str:
    """Text for an HTML-like label."""
    if not text.strip():  # Graphviz rejects an element with nothing in it
        return " " if text else ""
    # Graphviz expands \N and its like even here, and its parser trips on a bare "]".
    escaped = html.escape(in_order(inert(text))).replace("\\", "\\\\").replace("]", "&#93;")
    escaped = "&#160;" + escaped[1:] if text.startswith("  ") else escaped  # it would drop the first
    return f'<font color="{colour}">{f"<b>{escaped}</b>" if bold else escaped}</font>'


def wrap(text: str, width: int, most: int = 6, hang: int = 0) -> list[str]:
    """The later pieces of a line that is too long are indented by `hang` more than its first."""
    lines = [
        piece
        for line in inert_lines(text[: 4 * width * most])
        for piece in ([line] if len(line) <= width else _wrapped(line, width, hang))
        if piece.strip()
    ]
    return capped(lines, most)


def _wrapped(line: str, width: int, hang: int) -> list[str]:
    margin = " " * min(len(line) - len(line.lstrip()) + hang, width // 2)
    # A call that no line can hold breaks after its bracket, and not in the middle of a name.
    line = re.sub(rf"(?<!\S)(?=\S{{{width + 1}}})[\w.]{{1,{width - len(margin) - 1}}}\(", r"\g<0> ", line)
    return textwrap.wrap(line, width, subsequent_indent=margin, break_on_hyphens=False)


def paragraph(text: str, width: int, colour: str = INK, *, bold: bool = False) -> list[str]:
    return [span(line, colour, bold=bold) for line in wrap(text, width)]


def table(rows: list[str], **attributes: object) -> str:
    settings = {"border": 0, "cellborder": 0, "cellspacing": 0, "cellpadding": 1} | attributes
    opening = " ".join(f'{name}="{value}"' for name, value in settings.items())
    return f"<<table {opening}>{''.join(rows) or row(' ')}</table>>"


def row(label: str, fill: str | None = None) -> str:
    background = f' bgcolor="{fill}"' if fill else ""
    return f'<tr><td align="left"{background}>{label}</td></tr>'


def text_width(text: str) -> float:
    """In points. The font is monospaced, with East Asian characters twice as wide."""
    wide = 0 if text.isascii() else sum(unicodedata.east_asian_width(char) in "WF" for char in text)
    return (len(text) + wide) * SIZE * 0.63


def draw(source: str, ending: str) -> bytes:
    """Render DOT as svg, png or pdf, with the Graphviz that comes inside pygraphviz."""
    import pygraphviz

    try:
        graph = pygraphviz.AGraph(string=source)
        with _quiet():
            drawn: bytes = graph.draw(format=ending, prog=graph.graph_attr.get("layout") or "dot")
    except (OSError, ValueError, RuntimeError) as error:
        raise DrawingError(f"Graphviz cannot draw the picture: {error}") from None
    return drawn


@contextmanager
def _quiet() -> Iterator[None]:
    """The font library inside Graphviz prints warnings about the system's settings, straight from C."""
    with open(os.dup(2), "wb") as errors, open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(errors.fileno(), 2)
