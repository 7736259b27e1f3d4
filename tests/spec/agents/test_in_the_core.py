"""The core's machine runs the network as Python does.

Python checks the first run along each line of code, so the cases here differ only in their data, and late.
"""

import pytest
from reference import (
    MACHINES,
    AgentModel,
    assert_agrees,
    assert_the_machine_was_right,
    judge,
    load,
    load_plain,
    load_source,
    running_on,
)

import mcheck
from mcheck import Agent, Network, Protocol, action, at_end, invariant, on, require
from mcheck._engines.graph.compiling.compiled import Compiled

EVERYTHING = """
from typing import NamedTuple
from mcheck import Agent, Network, Protocol, action, fault, invariant, on, require, sometimes, timer

class Ask(NamedTuple):
    n: int

class Node(Agent):
    def __init__(self):
        self.heard = set()

    def begin(self):
        self.broadcast(Ask(1))
        self.set_timer("ring", 1)

    @on(Ask)
    def ask(self, message, sender):
        self.heard.add(sender)
        self.cancel_timer("ring")

    @timer
    def ring(self):
        self.broadcast(Ask(2), to=(peer for peer in self.heard))

class System(Protocol):
    def __init__(self):
        self.net = Network({network})
        self.nodes = self.net.spawn(Node, 2, symmetric={symmetric})

    @action(node=lambda s: s.nodes, budget=2)
    def start(self, node):
        require(not self.nodes[node].stopped and not self.net.in_flight)
        self.nodes[node].begin()

    @action(idle=True)
    def tick(self):
        self.net.tick()

    @fault(node=lambda s: s.nodes, budget={cuts})
    def cut(self, node):
        self.net.partition([node])

    @action
    def mend(self):
        self.net.heal()

    @invariant
    def only_to_peers(self):
        return all(sender != recipient for sender, recipient, _ in self.net.in_flight)

    @sometimes
    def asks_again(self):
        return sum(message.n for _, _, message in self.net.in_flight) >= 2
"""


@pytest.mark.parametrize(
    ("network", "symmetric", "cuts"),
    [
        ("drops=1, duplicates=1", True, 0),
        ("'fifo', drops=1, duplicates=1", False, 0),
        ("crashes=1", True, 1),
        ("'fifo', stops=1, skew=1", True, 0),
    ],
)
def test_no_step_of_a_network_is_left_to_python(network, symmetric, cuts, tmp_path, monkeypatch):
    path, reasons = tmp_path / "everything.py", []
    text = EVERYTHING.format(network=network, symmetric=symmetric, cuts=cuts)
    path.write_text(text.replace("@fault(node=lambda s: s.nodes, budget=0)", ""))
    monkeypatch.setattr(Compiled, "fell_back", lambda _, step, reason: reasons.append(reason))
    model = AgentModel(load_plain(path).System)
    expected = judge(model, 2_000)
    for engine in MACHINES:
        with running_on(engine):
            result = mcheck.verify(load(path).System, keep_going=True, profile=True)
        assert_agrees(model, expected, result)
        assert not reasons
        assert [cost.name for cost in result.profile if not cost.native_runs] == ["System.__init__"]


LATE = """
from mcheck import Agent, Network, Protocol, action, on, require

class Other(Agent):
    def __init__(self):
        self.n = 0

    @on(int, tuple)
    def ignore(self, message, sender):
        pass

class Counter(Agent):
    def __init__(self, other):
        self.n, self.other = 0, other
        self.send(self.id, 0)

    @on(int)
    def count(self, message, sender):
        late = message == 170
        if message < 200:
            self.send(self.id, message + 1)
        {line}

class System(Protocol):
    def __init__(self):
        self.net = Network(drops=None)
        self.net.spawn(Counter, other=self.net.spawn(Other)["other1"])
"""


@pytest.mark.parametrize(
    ("line", "wording"),
    [
        ("self.n = (self, self.other)[late].n", "reaches into other1.n"),
        ("(self, self.other)[late].n = 0", "reaches into other1.n"),
        ("self.broadcast(((), ([],))[late], to=['other1'][:late or not message % 90])", "can be changed"),
        ("self.broadcast(((), (self,))[late], to=['other1'][:late or not message % 90])", "can be changed"),
        ("self.broadcast((0, 'text')[late], to=['other1'][:late or not message % 90])", r"no @on\(str\)"),
        ("self.broadcast(0, to=[('other1', 'other2')[late]][:late or not message % 90])", "'other2'"),
        ("self.broadcast(0, to=((), '')[late])", "Give a collection"),
    ],
)
def test_a_mistake_in_a_late_state_is_refused(line, wording, tmp_path):
    with pytest.raises(mcheck.ModelError, match=wording):
        mcheck.verify(load_source(LATE.format(line=line), tmp_path).System)


ORDER = """
from mcheck import Agent, Network, Protocol, action, on, require

class Sink(Agent):
    def __init__(self):
        self.send(self.id, 0)

    @on(int, tuple)
    def take(self, message, sender):
        require(False)

class System(Protocol):
    def __init__(self):
        self.net = Network()
        [self.sink] = self.net.spawn(Sink).values()
        self.n, self.seen = 0, None

    @action
    def count(self):
        require(self.n < 200)
        flight = self.net.in_flight
        self.seen = {use}
        self.n += 1
        self.sink.broadcast(self.n // 170, to=[self.sink.id][:self.n in (1, 170)])
"""


def with_a_late_second_message(use, directory):
    """Two copies of one message have no order. Another message joins them in the 170th state."""
    return load_source(ORDER.format(use=use), directory).System


@pytest.mark.parametrize(
    "use",
    [
        "flight",
        "flight[0]",
        "flight[1:]",
        "flight + flight",
        "flight * 2",
        "[*flight]",
        "{flight}",
        "next(iter(flight))",
        "flight == tuple(sorted(flight))",
        "flight > tuple(sorted(flight))",
        "max(flight, key=lambda one: one.sender)",
        "str(flight)",
    ],
)
def test_a_step_that_uses_the_order_of_messages_in_flight_is_refused(use, tmp_path):
    with pytest.raises(mcheck.ModelError, match="order of a set"):
        mcheck.verify(with_a_late_second_message(use, tmp_path))


@pytest.mark.parametrize("use", ["len(flight)", "sorted(flight)", "set(flight)", "type(flight) is tuple"])
def test_a_step_that_ignores_their_order_is_not(use, tmp_path):
    result = mcheck.verify(with_a_late_second_message(use, tmp_path), keep_going=True)
    assert result.states == 201
    assert_the_machine_was_right(result)


@pytest.mark.parametrize("engine", MACHINES)
def test_a_crash_removes_an_attribute_that_first_appears_after_it_was_translated(engine):
    class Late(Agent):
        durable = ("n",)

        def __init__(self):
            self.n = 0

        @action
        def count(self):
            require(self.n < 100)
            self.n += 1
            if self.n == 90:
                self.mark = True

    class System(Protocol):
        def __init__(self):
            Network(crashes=None).spawn(Late)

    with running_on(engine):
        result = mcheck.verify(System)
    assert result.states == 90 + 2 * 11  # from 90 on, with the mark and without
    assert_the_machine_was_right(result)


@pytest.mark.parametrize("engine", ["python", *MACHINES])
def test_a_broadcast_to_a_set_goes_through_an_agents_own_send_in_sorted_order(engine):
    class Numbering(Agent):
        def __init__(self):
            self.sent, self.got = 0, 0

        def send(self, to, message):
            self.sent += 1
            super().send(to, self.sent)

        @on(int)
        def take(self, message, sender):
            self.got = message

    class System(Protocol):
        def __init__(self):
            self.net = Network()
            self.nodes = self.net.spawn(Numbering, 3, name="n")

        @action(budget=20)
        def tell(self):
            require(not self.net.in_flight)
            self.nodes["n1"].broadcast(None, to={"n3", "n2"})

        @invariant
        def in_turn(self):
            return self.nodes["n3"].got % 2 == 0

        @at_end
        def all_told(self):
            return self.nodes["n2"].got == 39

    with running_on(engine):
        result = mcheck.verify(System)
    assert (result.verdict, result.states) == ("holds", 1 + 20 * 4)
    assert_the_machine_was_right(result)
