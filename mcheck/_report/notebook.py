"""A result as HTML for a notebook: the text report in colour, and each counterexample's diagram."""

from __future__ import annotations

import base64
import html
import re

from mcheck._check.result import Result
from mcheck._check.tracefile import Counterexample
from mcheck._report import text
from mcheck._report.graphviz_io import DrawingError
from mcheck._report.paint import Paint
from mcheck._report.render import pictures
from mcheck._report.wording import failure_title, inert

_LONGEST_DRAWN = 100  # steps; a picture is stored in the notebook's file
_PAINTED = r"\x1b\[([\d;]+)m(.*?)\x1b\[0m"
# Middle tones, which can be read on a light theme and on a dark one.
_CSS = {"1": "font-weight:bold", "2": "opacity:.65", "31": "color:#e5484d", "32": "color:#2da44e"}
_CSS |= {"33": "color:#bf8700", "35": "color:#c45bb5", "36": "color:#2b8fc9"}


def _span(match: re.Match[str]) -> str:
    return f'<span style="{";".join(_CSS[code] for code in match[1].split(";"))}">{match[2]}</span>'


def result_html(result: Result) -> str:
    report = html.escape(text.report(result, paint=Paint(colour=True)))
    parts = [f'<pre style="line-height:1.35">{re.sub(_PAINTED, _span, report)}</pre>']
    for found in result.properties:
        if found.trace is not None and len(found.trace.steps) <= _LONGEST_DRAWN:
            try:
                svg = next(iter(pictures(Counterexample.of(result, found)).values()))
            except DrawingError:
                continue
            source = f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"
            parts.append(f'<img alt="{html.escape(inert(failure_title(found)))}" src="{source}">')
    return f"<div>{''.join(parts)}</div>"
