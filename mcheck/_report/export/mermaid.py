"""A counterexample in Mermaid, which pull requests and issue trackers draw in place."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable

from mcheck._report.common import wording
from mcheck._report.common.diff import step_changes
from mcheck._report.common.direction import in_order
from mcheck._report.common.failures import failures, race_label
from mcheck._report.diagrams.sequence import diagram
from mcheck._results.data import show
from mcheck._results.tracefile import Counterexample

_WIDTH = 80
_MOST = 8
_WIDE_BOXES = '%%{init: {"flowchart": {"wrappingWidth": 600}}}%%'


def _text(lines: Iterable[str]) -> str:
    """Anything that could be syntax, HTML or Markdown becomes one of Mermaid's character codes."""
    safe = (wording.inert(wording.clip(line, 2 * _WIDTH)) for line in wording.capped(list(lines), _MOST))
    pattern = r"[^\w ,.=()'+\-/]|(?<![^\W_])_|_(?![^\W_])|^[-+]"
    return (
        "<br/>".join(re.sub(pattern, lambda char: f"#{ord(char[0])};", in_order(line)) for line in safe)
        or "#32;"
    )


def _failure(example: Counterexample) -> list[str]:
    return [
        line
        for failure in failures(example)
        for text in (wording.failure_title(failure.found), *failure.texts())
        for line in text.splitlines()
    ]


def mermaid_states(example: Counterexample) -> str:
    trace = example.trace()
    start = [f"{name} = {show(value)}" for name, value in trace.initial.items()]
    boxes = [[wording.example_title(example), *(wording.clip(line, _WIDTH) for line in start)]]
    for number, changes in enumerate(step_changes(trace), 1):
        boxes.append([f"state {number}", *(change.line(_WIDTH) for change in changes)])
    labels = [_text(box) for box in boxes]
    labels[-1] += f"<br/><b>{_text(_failure(example))}</b>"
    lines = [f's{index}["{label}"]' for index, label in enumerate(labels)]
    for index, step in enumerate(trace.steps):
        fault = wording.is_fault(step)
        label = _text([("fault: " if fault else "") + wording.step_title(step), *wording.choice_texts(step)])
        lines.append(f's{index} {"-.->" if fault else "-->"}|"{label}"| s{index + 1}')
    if trace.loop is not None:
        lines.append(f's{len(trace.steps)} ==>|"repeats for ever"| s{trace.loop}')
    lines.append(f"style s{len(trace.steps)} fill:#ffebe9,stroke:#cf222e,color:#1f2328")
    return "\n    ".join(["flowchart TD", _WIDE_BOXES, *lines]) + "\n"


def mermaid_sequence(example: Counterexample) -> str:
    """Mermaid's arrows are level, so a message is drawn where it arrives and says when it was sent."""
    trace = example.trace()
    content = diagram(trace)
    lanes = {name: f"p{index}" for index, name in enumerate(content.lanes or [example.protocol])}
    everyone = "p0" if len(lanes) == 1 else f"p0,p{len(lanes) - 1}"
    lines = [f"participant {alias} as {_text([name])}" for name, alias in lanes.items()]
    changes = step_changes(trace)
    for number, group in itertools.groupby(content.rows, lambda row: row.step):
        if number - 1 == trace.loop:
            lines.append("loop for ever")
        for row in group:
            lane, peer = lanes.get(row.lane, everyone), lanes.get(row.peer)
            text = ("" if row.kind == "reply" else f"{number}. ") + row.text
            text += " [fault]" if row.fault and row.kind != "arrival" else ""
            text += f" [{race_label(row.race)}]" if row.race else ""
            if row.kind == "arrival":
                text += "" if row.sent is None else f" (sent in {content.rows[row.sent].step})"
                lines.append(f"{peer}{'--x' if row.lost else '-)'}{lane}: {_text([text])}")
            elif row.kind == "call":
                lines.append(f"{lane}->>{peer}: {_text([text])}")
            elif row.kind == "reply":
                lines.append(f"{peer}{'--x' if row.fault else '-->>'}{lane}: {_text([text])}")
            else:
                lines.append(f"Note over {lane}: {_text([text])}")
        notes = wording.choice_texts(trace.steps[number - 1])
        if notes := notes + [change.line(_WIDTH) for change in changes[number - 1]]:
            lines.append(f"Note over {lane}: {_text(notes)}")
    if trace.loop is not None and trace.loop < len(trace.steps):
        lines.append("end")
    failure = f"Note over {everyone}: {_text(_failure(example))}"
    return "\n    ".join(["sequenceDiagram", *lines, "rect rgba(207, 34, 46, 0.2)", failure, "end"]) + "\n"
