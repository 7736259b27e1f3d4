"""The LangGraph graphs of a trace, with the path that it took through them."""

from __future__ import annotations

import json
from collections import defaultdict
from dataclasses import dataclass, field

import graphviz

from mcheck._report.common import wording
from mcheck._report.diagrams import graphviz_io as g
from mcheck._report.diagrams.trace_dot import failure_lines, heading
from mcheck._results.result import Trace
from mcheck._results.tracefile import Counterexample

_START, _END = "__start__", "__end__"


@dataclass
class _Path:
    """What one process did in one graph."""

    edges: dict[tuple[str, str], bool]  # to whether the edge is conditional
    started: defaultdict[str, list[int]] = field(default_factory=lambda: defaultdict(list))  # in which steps
    supersteps: defaultdict[int, set[str]] = field(default_factory=lambda: defaultdict(set))
    last_step: int = 0  # of the trace, that the process took while in this graph
    calling: tuple[int, set[str]] = (0, set())  # the step of its last tool call, and the nodes running then

    def newest(self) -> set[str]:
        return set(self.supersteps[max(self.supersteps)]) if self.supersteps else set()

    def taken(self) -> set[tuple[str, str]]:
        taken = set()
        ran: set[str] = set()
        for number, nodes in sorted(self.supersteps.items()):
            before = self.supersteps.get(number - 1, {_START})
            for node in nodes:
                # A node that joins several others may have waited longer than one superstep for some.
                sources = {a for a in ran if self.edges.get((a, node)) is False and node not in ran}
                sources |= {a for a in before if (a, node) in self.edges}
                taken |= {(a, node) for a in sources or before}
            ran |= nodes
        return taken


def _edges(text: str | None) -> dict[tuple[str, str], bool]:
    try:
        return {(str(a), str(b)): bool(conditional) for a, b, conditional in json.loads(text or "")}
    except (ValueError, TypeError):
        return {}


def _paths(trace: Trace) -> dict[tuple[str, str | None], _Path]:
    paths: dict[tuple[str, str | None], _Path] = {}
    latest: dict[str, _Path] = {}
    for number, step in enumerate(trace.steps, 1):
        for event in step.events:
            if event.kind == "graph":
                key = (event.source, event.outcome)
                latest[event.source] = paths.setdefault(key, _Path(_edges(event.outcome)))
            elif path := latest.get(event.source):
                path.last_step = number
                if event.kind == "call":
                    path.calling = (number, path.newest())
                if event.kind == "node" and "/" not in event.text and (event.outcome or "").isdecimal():
                    path.started[event.text].append(number)
                    path.supersteps[int(event.outcome or 0)].add(event.text)
    return paths


def has_nodes(trace: Trace) -> bool:
    return any(event.kind == "graph" for step in trace.steps for event in step.events)


def nodes_dot(example: Counterexample) -> str:
    trace = example.trace()
    font = {"fontname": g.FONT, "fontsize": str(g.SIZE)}
    picture = graphviz.Digraph(
        "nodes",
        graph_attr={"label": heading(example), "labelloc": "t", "labeljust": "l", "bgcolor": g.PAPER}
        | {"ranksep": "0.35", "pad": "0.25", **font},
        node_attr={"shape": "box", "style": "rounded,filled", **font},
        edge_attr={"arrowsize": "0.7"},
    )
    for index, ((actor, _), path) in enumerate(_paths(trace).items()):
        with picture.subgraph(name=f"cluster{index}") as cluster:
            cluster.attr(label=g.table([g.row(g.span(actor, g.FAINT))]), color=g.RULE)
            _draw(cluster, f"g{index}n", path, example)
    if lines := failure_lines(example.property, 48):
        picture.node("failure", g.table([g.row(line) for line in lines]), color=g.RED, fillcolor=g.RED_FILL)
    source: str = picture.source
    return source


def _draw(cluster: graphviz.Digraph, prefix: str, path: _Path, example: Counterexample) -> None:
    taken = path.taken()
    edges = path.edges | {edge: True for edge in sorted(taken) if edge not in path.edges}
    ids = {
        name: f"{prefix}{n}" for n, name in enumerate(dict.fromkeys(end for edge in edges for end in edge))
    }
    trace = example.trace()
    fails = example.property.verdict == "violated" and path.last_step == len(trace.steps)
    # A step is a tool call and the code after it, which may go on into the next node.
    by_call = fails and path.calling[0] == path.last_step and not trace.steps[-1].error
    blamed = path.calling[1] if by_call else path.newest()
    for name, id_ in ids.items():
        steps = list(dict.fromkeys(path.started.get(name, [])))
        colour, fill = (g.BLUE, g.BLUE_FILL) if steps or name == _START else (g.RULE, g.PAPER)
        if fails and name in blamed:
            colour, fill = g.RED, g.RED_FILL
        title = name.strip("_") if name in (_START, _END) else wording.clip(name, 40)
        rows = [g.row(g.span(title, g.INK if steps else g.FAINT, bold=bool(steps)))]
        if steps:
            listed = ", ".join(wording.capped(list(map(str, steps)), 6))
            rows.append(g.row(g.span(f"{'steps' if len(steps) > 1 else 'step'} {listed}", g.FAINT)))
        classes = " ".join(f"step{number}" for number in steps)
        cluster.node(id_, g.table(rows), color=colour, fillcolor=fill, **{"class": classes})
    for (a, b), conditional in edges.items():
        look = {"color": g.BLUE, "penwidth": "2"} if (a, b) in taken else {"color": g.RULE}
        cluster.edge(ids[a], ids[b], style="dashed" if conditional else "solid", **look)
