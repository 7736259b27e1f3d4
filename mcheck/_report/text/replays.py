"""A replay as text."""

from __future__ import annotations

from mcheck._report.common import wording
from mcheck._report.common.paint import PLAIN, Paint
from mcheck._report.text.results import indented
from mcheck._report.text.traces import trace_lines
from mcheck._results.result import Replay
from mcheck._results.tracefile import Counterexample


def report(replayed: Replay, example: Counterexample, paint: Paint = PLAIN) -> str:
    title = paint(wording.protocol_title(replayed.protocol, replayed.params), "bold")
    name = example.property.name
    lines = [paint(f"note: {note}", "yellow") for note in replayed.notes]
    lines += ["", *trace_lines(replayed.property, paint)]
    if replayed.recurs:
        headline = paint(f"the violation of {name} recurs", "bad")
    elif not replayed:
        failing = "deadlocks" if replayed.property.name == "no_deadlock" else "raises"
        headline = paint(f"the violation of {name} does not recur, but step {replayed.step} {failing}", "bad")
    else:
        headline = paint(f"the violation of {name} does not recur", "good")
        if replayed.step is None:
            parting = "It does as the trace does"
        else:
            parting = f"It parts from the trace at {wording.state_name(replayed.step)}"
        lines += ["", paint(f"{parting}: ", "bold") + paint(f"{replayed.reason}.")]
        lines.append(paint("That is one path. mcheck verify checks them all.", "dim"))
    return "\n".join([f"{title}  {headline}", *indented(lines)])
