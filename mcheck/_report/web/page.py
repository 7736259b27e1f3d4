"""The self-contained page on which a counterexample is stepped through.

`page_data` turns a trace into the JSON that `assets/view.js` shows, and `shell` wraps a script around it.
A server can send the same JSON for a path that the user is still choosing.
"""

from __future__ import annotations

import html
import json
import linecache
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mcheck._report.common import wording
from mcheck._report.common.direction import PHRASE
from mcheck._report.common.failures import (
    Failure,
    failures,
    file_name,
    marks,
    race_label,
    short_places,
    step_notes,
)
from mcheck._report.common.wording import inert, inert_lines
from mcheck._report.diagrams.graphviz_io import draw
from mcheck._report.diagrams.nodes import has_nodes, nodes_dot
from mcheck._report.web.state_table import StateTable
from mcheck._results.masked import masked
from mcheck._results.result import Source, Step
from mcheck._results.tracefile import Counterexample
from mcheck._runtime.masking import alike_but_for_marks

_ASSETS = Path(__file__).with_name("assets")
_MOST_SOURCE = 40  # lines on each side
_SCRIPTS = ("elements", "state", "diagram", "divider", "failures", "view")


def page(example: Counterexample, pictures: Mapping[str, bytes]) -> str:
    """`pictures` has the SVG of each view, by name."""
    named = " in ".join(filter(None, [wording.example_title(example), file_name(example)]))
    title = f"{named}: {wording.failure_title(example.property)}"
    return shell(title, page_data(example, pictures), "mcheckSaved(data);")


def shell(title: str, data: object, script: str, *, connect: bool = False) -> str:
    """A page that runs `script` with `data` and `mcheckView` in scope. `connect` lets it call its server."""
    parts = {
        "title": html.escape(inert(title)),
        "connect": "'self'" if connect else "'none'",
        "style": (_ASSETS / "page.css").read_text("utf-8"),
        "phrase": json.dumps(PHRASE).replace("<", "\\u003c"),
        "view": "\n".join((_ASSETS / f"{name}.js").read_text("utf-8") for name in _SCRIPTS),
        "data": json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
        "script": script,
    }
    return re.sub(r"\{\{(\w+)\}\}", lambda name: parts[name[1]], (_ASSETS / "page.html").read_text("utf-8"))


def page_data(example: Counterexample, pictures: Mapping[str, bytes]) -> dict[str, Any]:
    """What the view shows of a path: a frame for the start and for each step, and what it violates."""
    trace, marked = example.trace(), marks(example)
    if pictures and has_nodes(trace):
        pictures = {"graph": draw(nodes_dot(example), "svg"), **pictures}
    for failure in failures(example):
        if failure.trace.loop is not None:
            marked.setdefault(failure.step, []).append(wording.loop_text(failure.trace))
    sources: dict[Source | None, int] = {}
    table = StateTable()
    frames = []
    start = Step("start", {}, trace.initial, choices=trace.initial_choices)
    for index, step in enumerate([start, *trace.steps]):
        notes = step_notes(step) + [(text, 0) for text in wording.left_out(trace) if not index]
        frames.append(
            {
                "title": inert(wording.step_title(step)),
                "fault": wording.is_fault(step),
                "notes": [(inert(text), race_label(race)) for text, race in notes],
                "folded": step.folded,
                "marks": list(map(inert, dict.fromkeys(marked.get(index, [])))),
                "error": _block(*short_places([step.error], trace)) if step.error else "",
                "others": list(map(inert, step.others)),
                "source": sources.setdefault(step.source, len(sources)),
            }
            | (table.advance(step) if index else table.start(trace.initial))
        )
    return {
        "title": inert(wording.example_title(example)),
        "file": inert(file_name(example)),
        "failures": list(map(_failure, failures(example))),
        "race": [
            {"step": number, "label": race_label(event.race)}
            for number, step in enumerate(trace.steps, 1)
            for event in step.events
            if event.race
        ],
        "frames": frames,
        "sources": list(map(_excerpt, sources)),
        "pictures": {view: _inline(svg) for view, svg in pictures.items()},
    }


def _failure(failure: Failure) -> dict[str, Any]:
    message, *details = map(_block, failure.texts())
    return {
        "step": failure.step,
        "title": inert(wording.failure_title(failure.found)),
        "message": message,
        "details": details,
        "source": _excerpt(failure.found.source),
    }


def _block(text: str) -> str:
    return "\n".join(inert_lines(text))


def _inline(svg: bytes) -> str:
    """The drawing without its prologue, namespaces, comments and the tooltips that name nodes."""
    text = svg.decode(errors="replace")
    text = re.sub(r' xmlns(:\w+)?="[^"]*"', "", text[text.index("<svg") :], count=2)
    return re.sub(r"<!--.*?-->\n?|<title>.*?</title>\n?", "", text)


def _excerpt(source: Source | None) -> dict[str, Any] | None:
    """The function around a line, or the line alone if the file has changed or gone."""
    if source is None:
        return None
    lines: list[str] = []
    if source.file.endswith(".py") and os.path.isfile(source.file):
        linecache.checkcache(source.file)
        lines = [line.rstrip() for line in linecache.getlines(source.file)]
    at, wanted = source.line - 1, source.text.strip()
    if wanted and 0 <= at < len(lines) and alike_but_for_marks(wanted, lines[at].strip()):
        lines = [line.expandtabs(4) for line in lines]
        first, end = _function_around(lines, at)
        margin = min(_indent(line) for line in lines[first:end] if line)
        shown = [line[margin:] for line in lines[first:end]]
    else:
        first, shown = at, [wanted.expandtabs(4)]
    place = inert(wording.place(source))
    return {"place": place, "first": first + 1, "line": source.line, "lines": list(map(inert, masked(shown)))}


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _function_around(lines: list[str], at: int) -> tuple[int, int]:
    window = range(max(0, at - _MOST_SOURCE), min(len(lines), at + _MOST_SOURCE))
    headers = [index for index in window if lines[index].lstrip().startswith(("def ", "async def "))]
    if lines[at].lstrip().startswith("@"):
        around = [index for index in headers if index > at][:1]
    else:
        around = [i for i in headers if i == at or (i < at and _indent(lines[i]) < _indent(lines[at]))]
    if not around:
        return max(0, at - 4), at + 5
    header = around[-1]
    first, end = min(header, at), max(header, at) + 1
    while first and lines[first - 1].lstrip().startswith("@"):
        first -= 1
    for index in range(end, window.stop):
        if lines[index]:
            if _indent(lines[index]) <= _indent(lines[header]) and not lines[index].lstrip().startswith(")"):
                break
            end = index + 1
    return first, end
