"""Each counterexample of the hotel desk happens on a plain run of its graph."""

import asyncio
import functools
import json
import re
from types import SimpleNamespace

import pytest
from reference import PROTOCOLS, load

import mcheck
from mcheck._report.diagrams.nodes import nodes_dot
from mcheck._report.export.render import render
from mcheck._results import tracefile

pytest.importorskip("langgraph")

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

hotel = load(PROTOCOLS / "hotel_desk_langgraph.py")
CONTROLS = hotel.HotelDesk.__subclasses__()


def intent_of(control):
    return "party" if control is hotel.BothTakeTheLastRoom else "room"


@functools.cache
def verified(control):
    """With only the answer of the model that leads to the bug. `test_protocols.py` searches them all."""
    intent = intent_of(control)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(hotel, "any_model", lambda _: intent)
        return mcheck.verify(control)


class Scripted:
    """Makes the calls of real objects happen in the order of a trace, and fail where they failed in it."""

    def __init__(self, calls):
        self.calls, self.turn, self.over = list(calls), asyncio.Condition(), asyncio.Event()

    def wrap(self, real):
        async def call(name, *arguments):
            text = f"{name}({', '.join(map(repr, arguments))})"
            async with self.turn:
                await self.turn.wait_for(lambda: self.calls and self.calls[0].text == text)
                event = self.calls.pop(0)
                self.turn.notify_all()
                if not self.calls:
                    self.over.set()
                result = await getattr(real, name)(*arguments)
            if event.fault:
                raise ConnectionError("the reply was lost")
            return result

        return SimpleNamespace(**{name: functools.partial(call, name) for name in vars(type(real))})


async def plain_run(graph, intent, trace):
    """The library and asyncio as they are, with the trace's answers."""
    choices = [choice for step in trace.steps for choice in step.choices]
    answers = [choice.value for choice in choices if choice.label.startswith("answer to")]
    script = Scripted(event for step in trace.steps for event in step.events if event.kind == "call")
    reservations, office = hotel.Reservations(1), hotel.Office()
    services = hotel.Services(lambda _: intent, script.wrap(reservations), script.wrap(office))
    graph = graph.copy({"checkpointer": InMemorySaver()})

    async def converse():
        for given in [{"guest": "cy"}, *(Command(resume=answer) for answer in answers)]:
            await graph.ainvoke(given, {"configurable": {"thread_id": "1"}}, context=services)

    conversation = asyncio.create_task(converse())
    await asyncio.wait_for(script.over.wait(), 20)
    conversation.cancel()
    desk = SimpleNamespace(reviews=[SimpleNamespace(answer=answer) for answer in answers])
    return SimpleNamespace(reservations=reservations, office=office, desk=desk)


@pytest.mark.slow
@pytest.mark.parametrize("control", CONTROLS, ids=lambda cls: cls.__name__)
def test_the_counterexample_happens_on_a_plain_run(control):
    result = verified(control)
    assert result.as_expected
    (name,) = result.violates
    world = asyncio.run(plain_run(control.graph, intent_of(control), result[name].trace))
    with pytest.raises(AssertionError):
        assert getattr(control, name)(world) is not False


def test_the_page_draws_the_failing_path_from_a_saved_trace(tmp_path):
    result = verified(hotel.BooksAfterDenial)
    example = tracefile.Counterexample.of(result, result["booked_only_if_approved"])
    (tmp_path / "trace.json").write_bytes(tracefile.dumps(example, tmp_path))
    example = tracefile.load(tmp_path / "trace.json")
    dot = nodes_dot(example)
    names = dict(re.findall(r"(g0n\d+) \[label=<.*?<font[^>]*>(?:<b>)?(\w+)", dot))
    edges = {
        (names[a], names[b]): "penwidth" in rest for a, b, rest in re.findall(r"(\w+) -> (\w+) (.*)", dot)
    }
    assert {edge for edge, taken in edges.items() if taken} >= {("agent", "review"), ("review", "book")}
    assert not edges["agent", "book_for_ann"]
    assert not edges["notify", "end"]
    data = re.search(r'type="application/json">(.*?)</script>', render(example, "html").decode())[1]
    assert "book_for_ann" in json.loads(data)["pictures"]["graph"]
