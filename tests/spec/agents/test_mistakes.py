"""A mistake in a system of agents gets an error that names its line and the way out."""

import re
import textwrap

import pytest
from reference import load_source

import mcheck

TEMPLATE = """\
from dataclasses import dataclass
from mcheck import Agent, Network, Protocol, action, invariant, on, timer

@dataclass(frozen=True)
class Ping:
    payload: object = None

@dataclass
class Loose:
    n: int = 0

class Node(Agent):
    {body}

    def __init__(self, others):
        self.others = others
        self.count = 0

    @action({options})
    def start(self):
        {start}

    @on(Ping, Loose)
    def ping(self, message, sender):
        {handler}

    @timer
    def ring(self):
        pass

class System(Protocol):
    def __init__(self):
        self.net = Network({network})
        others = {{}}
        self.nodes = self.net.spawn(Node, 2, symmetric={symmetric}, others=others)
        {init}
"""
SOUND = {
    "body": "pass",
    "options": "budget=1",
    "start": "self.broadcast(Ping())",
    "handler": "self.count = 1",
    "network": "",
    "symmetric": False,
    "init": "pass",
}


def build(directory, **parts):
    parts = {name: textwrap.indent(str(part), " " * 8).strip() for name, part in (SOUND | parts).items()}
    source = TEMPLATE.format(**parts)
    return load_source(source, directory).System, source


def test_the_template_is_sound(tmp_path):
    # Each node has not started, has a ping in flight, or has had it delivered.
    result = mcheck.verify(build(tmp_path)[0])
    assert (result.verdict, result.states) == ("holds", 3 * 3)


MISTAKES = {
    "a mutable message": ({"start": "self.broadcast(Loose())  # here"}, "can be changed.*frozen"),
    "a list inside a message": ({"start": "self.broadcast(Ping([1]))  # here"}, "can be changed.*tuples"),
    "reading another agent": (
        {
            "init": "others.update(self.nodes)",
            "handler": "self.count = self.others[sender].count + 1  # here",
        },
        r"reaches into node\d.count.*message",
    ),
    "writing to another agent": (
        {"init": "others.update(self.nodes)", "handler": "self.others[sender].count = 1  # here"},
        r"reaches into node\d.count.*message",
    ),
    "a misspelt durable name": ({"body": "durable = ('cuont',)  # here"}, "'cuont'.*count"),
    "a durable string": ({"body": "durable = ('count')  # here"}, "tuple of names"),
    "an unknown recipient": ({"start": "self.send('node3', Ping())  # here"}, "'node3'.*'node1', 'node2'"),
    "a symmetric id as a string": (
        {"symmetric": True, "start": "self.send('node1', Ping())  # here"},
        "'node1'.*symmetric",
    ),
    "an unknown recipient in __init__": (
        {"init": "self.nodes['node1'].send('nobody', Ping())  # here"},
        "'nobody'",
    ),
    "an agent for an id": ({"start": "self.send(self, Ping())  # here"}, "Use its id"),
    "a message with no handler": ({"start": "self.broadcast('hello')  # here"}, r"no @on\(str\) handler"),
    "a message's class": ({"start": "self.broadcast(Ping)  # here"}, r"Ping\(\)"),
    "a broadcast to one id": ({"start": "self.broadcast(Ping(), to='node1')  # here"}, r"send\(\)"),
    "a broadcast to one symmetric id": (
        {"symmetric": True, "start": "self.broadcast(Ping(), to=self.id)  # here"},
        r"send\(\)",
    ),
    "colliding ids": ({"init": "self.more = self.net.spawn(Node, 1, others={})  # here"}, "node1.*name="),
    "an unknown timer": ({"start": "self.set_timer('rign', 1)  # here"}, "'rign'.*ring"),
    "a fraction of a tick": ({"start": "self.set_timer('ring', 0.5)  # here"}, "whole number"),
    "a symmetric index": ({"symmetric": True, "start": "self.count = self.index  # here"}, "no index"),
    "assigning the id": ({"start": "self.id = 3  # here"}, "another name"),
    "an unknown order": ({"network": "order='lifo')  # here\n("}, "'any' or 'fifo'"),
    "a negative budget": ({"network": "drops=-1)  # here\n("}, "drops=-1"),
    "partitioning a stranger": ({"init": "self.net.partition(['node7'])  # here"}, "'node7'"),
    "partitioning one id": ({"init": "self.net.partition('node1')  # here"}, r"partition\(\['node1'\]\)"),
    "skew with no timer": ({"init": "self.other = Network(skew=1)  # here"}, "@timer"),
    "a count that could be an argument": (
        {"init": "class Sized(Agent):\n    def __init__(self, n): ...\nself.net.spawn(Sized, n=3)  # here"},
        "count first",
    ),
    "an agent made by hand": ({"init": "self.extra = Node({})  # here"}, "spawn"),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_the_error_names_the_line(mistake, tmp_path):
    parts, wording = MISTAKES[mistake]
    cls, source = build(tmp_path, **parts)
    line = source[: source.index("# here")].count("\n") + 1
    with pytest.raises(mcheck.ModelError, match=wording) as caught:
        mcheck.verify(cls)
    assert re.search(rf"\.py:{line}\b", str(caught.value)), caught.value


@pytest.mark.parametrize("order", ["any", "fifo"])
def test_a_network_that_fills_names_the_message_and_its_sender(order, tmp_path):
    start = "if self.index == 1:\n    self.broadcast(Ping('again'))"
    cls, _ = build(tmp_path, options="fair='weak'", start=start, network=f"order={order!r}")
    result = mcheck.verify(cls)
    assert (result.verdict, result.stopped) == ("incomplete", "the network fills without bound")
    assert "node2 keeps sending Ping(payload='again') to node1" in result.notes[0]


def test_handlers_that_multiply_messages_fill_the_network(tmp_path):
    cls, _ = build(tmp_path, handler="self.send(sender, message)\nself.send(sender, message)")
    assert mcheck.verify(cls).stopped == "the network fills without bound"


@pytest.mark.parametrize("order", ["any", "fifo"])
def test_a_long_but_bounded_backlog_is_not_taken_for_one(order, tmp_path):
    # For each node: 0 to 12 pings sent, and any number of those delivered.
    cls, _ = build(tmp_path, options="budget=12", network=f"order={order!r}")
    result = mcheck.verify(cls)
    assert (result.verdict, result.states) == ("holds", (13 * 14 // 2) ** 2)
