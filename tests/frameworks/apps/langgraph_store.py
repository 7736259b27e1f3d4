"""LangGraph: two synchronous nodes run in parallel threads, and each adds a fact to one item of the store."""

import threading
from contextlib import nullcontext
from typing import TypedDict

from langgraph.config import get_store
from langgraph.graph import START, StateGraph
from langgraph.store.memory import InMemoryStore

from mcheck import Scenario, at_end, process


class State(TypedDict):
    user: str


def profile_graph(store, guard):
    def remember(fact):
        def node(state):
            with guard:
                item = get_store().get(("profiles",), state["user"])
                get_store().put(("profiles",), state["user"], {**(item.value if item else {}), fact: True})

        return node

    graph = StateGraph(State)
    for fact in ("vegan", "cyclist"):
        graph.add_node(fact, remember(fact)).add_edge(START, fact)
    return graph.compile(store=store)


class Fixed(Scenario, preemptions=1):
    guard = staticmethod(threading.Lock)

    def __init__(self):
        self.store = InMemoryStore()

    @process
    def request(self):
        profile_graph(self.store, self.guard()).invoke({"user": "ann"})

    @at_end
    def both_remembered(self):
        return len(self.store.get(("profiles",), "ann").value) == 2


class Buggy(Fixed, violates="both_remembered"):
    guard = nullcontext
