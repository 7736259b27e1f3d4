"""A result as HTML for a notebook: the text report in colour, and each counterexample's diagram."""

from __future__ import annotations

import base64
import html
import io

from rich.console import Console
from rich.terminal_theme import TerminalTheme
from rich.text import Text

from mcheck._report.common.paint import Paint
from mcheck._report.common.wording import failure_title, inert
from mcheck._report.diagrams.graphviz_io import DrawingError
from mcheck._report.diagrams.pictures import pictures
from mcheck._report.text import results as text
from mcheck._results.result import Result
from mcheck._results.tracefile import Counterexample

_LONGEST_DRAWN = 100  # steps; a picture is stored in the notebook's file


# Middle tones, which can be read on a light theme and on a dark one.
_THEME = TerminalTheme(
    (255, 255, 255),
    (128, 128, 128),
    [
        (0, 0, 0),
        (229, 72, 77),
        (45, 164, 78),
        (191, 135, 0),
        (9, 105, 218),
        (196, 91, 181),
        (43, 143, 201),
        (128, 128, 128),
    ],
)


def _coloured(report: str) -> str:
    console = Console(record=True, file=io.StringIO())
    console.print(Text.from_ansi(report), soft_wrap=True, end="")
    layout = '<pre style="line-height:1.35">{code}</pre>'
    return console.export_html(theme=_THEME, inline_styles=True, code_format=layout)


def result_html(result: Result) -> str:
    parts = [_coloured(text.report(result, paint=Paint(colour=True)))]
    for found in result.properties:
        if found.trace is not None and len(found.trace.steps) <= _LONGEST_DRAWN:
            try:
                svg = next(iter(pictures(Counterexample.of(result, found)).values()))
            except DrawingError:
                continue
            source = f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"
            parts.append(f'<img alt="{html.escape(inert(failure_title(found)))}" src="{source}">')
    return f"<div>{''.join(parts)}</div>"
