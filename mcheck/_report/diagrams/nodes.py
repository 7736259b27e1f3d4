"""The LangGraph graphs of a trace, with the path that it took through them."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from dataclasses import dataclass, field

import graphviz

from mcheck._report.common import wording
from mcheck._report.common.diff import clip_middle
from mcheck._report.common.failures import failures
from mcheck._report.diagrams import graphviz_io as g
from mcheck._report.diagrams.trace_dot import failure_lines, heading
from mcheck._results.result import Event, Step, Trace
from mcheck._results.tracefile import Counterexample

_START, _END = "__start__", "__end__"


@dataclass(eq=False)
class _Path:
    """What one process did in one graph.

    A *task* is a node, or one branch of a `Send` to it, such as `worker #2`. Each has a box.
    """

    edges: dict[tuple[str, str], bool]  # to whether the edge is conditional
    # By task, the steps in which it started, and those in which it made a call.
    started: defaultdict[str, list[int]] = field(default_factory=lambda: defaultdict(list))
    calls: defaultdict[str, list[int]] = field(default_factory=lambda: defaultdict(list))
    supersteps: defaultdict[int, set[str]] = field(default_factory=lambda: defaultdict(set))  # of tasks
    acting: dict[int, set[str]] = field(default_factory=dict)  # by step: the tasks that the cursor is on

    def newest(self) -> set[str]:
        return set(self.supersteps[max(self.supersteps)]) if self.supersteps else set()

    def node_of(self, task: str) -> str:
        return task if any(task in edge for edge in self.edges) else re.sub(r" #\d+$", "", task)

    def outermost(self, task: str) -> str:
        """The task of this graph that a subgraph's `outer/inner` runs in."""
        is_own = any(self.node_of(task) in edge for edge in self.edges)
        return task if is_own else task.partition("/")[0]

    def follow(self, number: int, step: Step, events: list[Event]) -> None:
        """A step is a call and the code after it, which may go on into the next node. The call counts."""
        callers: set[str] = set()
        begun: set[str] = set()
        named = None
        for event in events:
            task = self.outermost(event.text)
            if event.kind == "resumes":
                named = {task}
            elif event.kind == "call":
                callers |= named or self._likely_callers(step)
                named = None
            elif event.kind == "node":
                begun.add(task)
                if task == event.text and (event.outcome or "").isdecimal():
                    self.started[task].append(number)
                    self.supersteps[int(event.outcome or 0)].add(task)
        for task in callers:
            self.calls[task].append(number)
        self.acting[number] = (begun or callers if step.error else callers or begun) or self.newest()

    def _likely_callers(self, step: Step) -> set[str]:
        """Older traces name the node of a call only where it was one choice among several."""
        chosen = (re.fullmatch(r"the call of (.*) returns'*", str(choice.value)) for choice in step.choices)
        return {self.outermost(match[1]) for match in chosen if match} or self.newest()

    def taken(self) -> set[tuple[str, str]]:
        taken = set()
        ran: set[str] = set()
        for number, tasks in sorted(self.supersteps.items()):
            before = self.supersteps.get(number - 1, {_START})
            for task in tasks:
                edge_from = {a: self.edges.get((self.node_of(a), self.node_of(task))) for a in ran | before}
                # A node that joins several others may have waited longer than one superstep for some.
                sources = {a for a in ran if edge_from[a] is False and task not in ran}
                sources |= {a for a in before if edge_from[a] is not None}
                taken |= {(a, task) for a in sources or before}
            ran |= tasks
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
        shares: defaultdict[_Path, list[Event]] = defaultdict(list)
        for event in step.events:
            if event.kind == "graph":
                key = (event.source, event.outcome)
                latest[event.source] = paths.setdefault(key, _Path(_edges(event.outcome)))
            elif path := latest.get(event.source):
                shares[path].append(event)
        if not shares and step.actor in latest:
            shares[latest[step.actor]] = []
        for path, events in shares.items():
            path.follow(number, step, events)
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
    ends = []
    for index, ((actor, _), path) in enumerate(_paths(trace).items()):
        with picture.subgraph(name=f"cluster{index}") as cluster:
            cluster.attr(label=g.table([g.row(g.span(actor, g.FAINT))]), color=g.RULE)
            ends += _draw(cluster, f"g{index}n", path, example)
    if lines := [line for failure in failures(example) for line in failure_lines(failure, 48)]:
        picture.node("failure", g.table([g.row(line) for line in lines]), color=g.RED, fillcolor=g.RED_FILL)
        for end in ends:  # puts it under the graphs, where it does not widen the picture
            picture.edge(end, "failure:n", style="invis")
    source: str = picture.source
    return source


def _task_edges(path: _Path, taken: set[tuple[str, str]]) -> dict[tuple[str, str], bool]:
    """The graph's edges, copied for each branch of a `Send`, and those taken that it does not declare."""
    tasks: defaultdict[str, list[str]] = defaultdict(list)
    for task in path.started:
        tasks[path.node_of(task)].append(task)
    edges = {
        (source, target): conditional
        for (a, b), conditional in path.edges.items()
        for source in tasks.get(a, [a])
        for target in tasks.get(b, [b])
    }
    return edges | {edge: True for edge in sorted(taken) if edge not in edges}


def _steps_row(verb: str, steps: list[int]) -> list[str]:
    numbers = list(dict.fromkeys(map(str, steps)))
    text = f"{verb} in {'steps' if len(numbers) > 1 else 'step'} {', '.join(wording.capped(numbers, 6))}"
    return [g.row(g.span(text, g.FAINT))] if steps else []


def _draw(cluster: graphviz.Digraph, prefix: str, path: _Path, example: Counterexample) -> list[str]:
    """Gives the names of the boxes that no edge leaves."""
    taken = path.taken()
    edges = _task_edges(path, taken)
    ids = {
        name: f"{prefix}{n}" for n, name in enumerate(dict.fromkeys(end for edge in edges for end in edge))
    }
    blamed = {task for failure in failures(example) for task in path.acting.get(failure.step, ())}
    for name, id_ in ids.items():
        steps = path.started.get(name, [])
        colour, fill = (g.BLUE, g.BLUE_FILL) if steps or name == _START else (g.RULE, g.PAPER)
        if name in blamed:
            colour, fill = g.RED, g.RED_FILL
        title = name.strip("_") if name in (_START, _END) else clip_middle(name, 40)
        rows = [g.row(g.span(title, g.INK if steps else g.FAINT, bold=bool(steps)))]
        rows += _steps_row("starts", steps) + _steps_row("calls", path.calls.get(name, []))
        acts = [0] if name == _START else [number for number, tasks in path.acting.items() if name in tasks]
        classes = " ".join(f"step{number}" for number in acts)
        cluster.node(id_, g.table(rows), color=colour, fillcolor=fill, **{"class": classes})
    for (a, b), conditional in edges.items():
        look = {"color": g.BLUE, "penwidth": "2"} if (a, b) in taken else {"color": g.RULE}
        cluster.edge(ids[a], ids[b], style="dashed" if conditional else "solid", **look)
    return [id_ for name, id_ in ids.items() if all(a != name for a, _ in edges)]
