"""An agent on LangGraph's SQLite checkpointer is killed in the middle of a payment, and resumes.

The checkpoint is written after the node, so a kill between the two runs the node again and pays twice. With
the invoice as an idempotency key, it pays once wherever the kill falls.
"""

import sqlite3
from typing import TypedDict

from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, StateGraph

from mcheck import Scenario, at_end, invariant, process, tool


class State(TypedDict, total=False):
    invoice: str
    paid: bool


def settle(bank, invoice, keyed):
    def pay(state):
        bank.pay(state["invoice"], key=state["invoice"] if keyed else None)
        return {"paid": True}

    saver = SqliteSaver(sqlite3.connect("agent.db", check_same_thread=False))
    graph = StateGraph(State).add_node(pay).add_edge(START, "pay").compile(checkpointer=saver)
    config = {"configurable": {"thread_id": invoice}, "max_concurrency": 1}
    saved = graph.get_state(config)
    if not saved.values.get("paid"):
        graph.invoke(None if saved.next else {"invoice": invoice}, config, durability="sync")


class Bank:
    def __init__(self):
        self.payments = []

    def pay(self, invoice, key):
        if key is None or (invoice, key) not in self.payments:
            self.payments.append((invoice, key))


class Fixed(Scenario, preemptions=0):
    keyed = True

    def __init__(self):
        self.bank = tool(Bank())

    @process(crashes=1)
    def agent(self):
        settle(self.bank, "invoice 1", self.keyed)

    @invariant
    def paid_at_most_once(self):
        return len(self.bank.payments) <= 1

    @at_end
    def paid(self):
        return len(self.bank.payments) >= 1


class Buggy(Fixed, violates="paid_at_most_once"):
    keyed = False
