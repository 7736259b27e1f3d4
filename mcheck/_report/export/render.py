"""A counterexample in the format that a file's ending asks for."""

from __future__ import annotations

from mcheck._report.diagrams.graphviz_io import draw
from mcheck._report.diagrams.nodes import has_nodes, nodes_dot
from mcheck._report.diagrams.pictures import pictures
from mcheck._report.diagrams.sequence import has_events
from mcheck._report.diagrams.sequence_dot import sequence_dot
from mcheck._report.diagrams.trace_dot import trace_dot
from mcheck._report.export.itf import itf
from mcheck._report.export.mermaid import mermaid_sequence, mermaid_states
from mcheck._report.web.page import page
from mcheck._results.tracefile import Counterexample
from mcheck._runtime.errors import UsageError

ENDINGS = ("svg", "png", "pdf", "dot", "html", "mmd", "itf.json")


def ending_of(file: str) -> str:
    for ending in ENDINGS:
        if file.lower().endswith(f".{ending}"):
            return ending
    raise UsageError(f"Cannot tell a format from the name {file}. End it with .{', .'.join(ENDINGS)}.")


def render(example: Counterexample, ending: str, view: str | None = None, *, branches: bool = False) -> bytes:
    """`view` is states, sequence or graph. Left out, it is states, but for Mermaid when there are events."""
    events = has_events(example.trace())
    if view and ending in ("html", "itf.json"):
        raise UsageError(f"--view has no effect on .{ending} files. Leave it out.")
    if view == "sequence" and not events:
        raise UsageError("This trace has no messages or tool calls, so it has no sequence diagram.")
    if view == "graph" and (ending == "mmd" or not has_nodes(example.trace())):
        raise UsageError("--view graph draws a LangGraph trace's nodes, as .svg, .png, .pdf or .dot.")
    if branches and (view in ("sequence", "graph") or ending in ("mmd", "itf.json")):
        raise UsageError("--branches applies only to the Graphviz picture of states. Leave it out.")
    if ending == "html":
        return page(example, pictures(example, branches=branches)).encode()
    if ending == "itf.json":
        return itf(example).encode()
    if ending == "mmd":
        return (mermaid_sequence if events and view != "states" else mermaid_states)(example).encode()
    if view == "sequence":
        source = sequence_dot(example)
    elif view == "graph":
        source = nodes_dot(example)
    else:
        source = trace_dot(example, branches=branches, paged=ending in ("png", "pdf"))
    return source.encode() if ending == "dot" else draw(source, ending)
