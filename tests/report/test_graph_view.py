"""Where the picture of a LangGraph graph puts each step."""

import dataclasses
import operator
import re
from typing import Annotated, TypedDict

import pytest

pytest.importorskip("langgraph", reason="the langgraph extra is not installed")

from langgraph.graph import START, StateGraph
from langgraph.types import Send

from mcheck import Protocol, invariant, process, tool, verify
from mcheck._report.diagrams.nodes import nodes_dot
from mcheck._results.tracefile import Counterexample
from mcheck.langgraph import GraphRun


class State(TypedDict):
    done: Annotated[list, operator.add]


class Log:
    def __init__(self):
        self.lines = []

    def add(self, line):
        self.lines.append(line)


def blocking(name, runtime):
    runtime.context.add(name)


async def awaiting(name, runtime):
    runtime.context.add(name)


def counterexample(worker):
    builder = StateGraph(State).add_node("worker", worker)
    builder.add_node("report", lambda state, runtime: runtime.context.add("end")).add_edge("worker", "report")
    builder.add_conditional_edges(START, lambda _: [Send("worker", name) for name in "ab"], ["worker"])

    class Fans(Protocol):
        graph = builder.compile()

        def __init__(self):
            self.log = tool(Log())
            self.desk = GraphRun()

        @process
        async def main(self):
            await self.desk.run(self.graph, {"done": []}, context=self.log)

        @invariant
        def unfinished(self):
            return "end" not in self.log.lines

    result = verify(Fans)
    return Counterexample.of(result, result["unfinished"])


def cursors(example):
    """For each call, the boxes that have the class of its step."""
    boxes = re.findall(r'<b>([^<]+)</b>.* class="?([\w ]+?)"? color', nodes_dot(example))
    return {
        event.text: {name for name, classes in boxes if f"step{number}" in classes.split()}
        for number, step in enumerate(example.trace().steps, 1)
        for event in step.events
        if event.kind == "call"
    }


@pytest.mark.parametrize("worker", [blocking, awaiting])
def test_a_call_is_on_the_branch_that_made_it_and_not_on_the_node_that_follows(worker):
    example = counterexample(worker)
    assert cursors(example) == {
        "add('a')": {"worker #1"},
        "add('b')": {"worker #2"},
        "add('end')": {"report"},
    }

    steps = example.trace().steps  # as an earlier version saved them
    for index, step in enumerate(steps):
        events = [dataclasses.replace(event, text=event.text.partition(" #")[0]) for event in step.events]
        steps[index] = dataclasses.replace(
            step, events=[event for event in events if event.kind != "resumes"]
        )
    assert cursors(example) == {"add('a')": {"worker"}, "add('b')": {"worker"}, "add('end')": {"report"}}
