"""Kinds of agent, message and state that the random systems leave out. Counts are worked by hand."""

import enum
from dataclasses import dataclass, field

import pytest

import mcheck
from mcheck import Agent, Network, Protocol, action, at_end, choose, invariant, on, require, sometimes, tool


@dataclass(frozen=True)
class Ping:
    pass


class Colour(enum.Enum):
    RED = 1


class Sender(Agent):
    def __init__(self, messages=(Ping(),)):
        for message in messages:
            self.send("receiver1", message)


class Inbox(Agent):
    def __init__(self):
        self.got = []

    @on
    def anything(self, message, sender):
        self.got.append(repr(message))


def system(receiver, messages=(Ping(),), **network):
    class Pair(Protocol):
        def __init__(self):
            self.net = Network(**network)
            self.net.spawn(Sender, messages=messages)
            [self.receiver] = self.net.spawn(receiver, name="receiver").values()

    return Pair


def test_messages_that_python_calls_equal_stay_apart():
    messages = (1, True, 1.0, Colour.RED)

    class Each(system(Inbox, messages)):
        @at_end
        def all_arrive(self):
            return sorted(self.receiver.got) == sorted(map(repr, messages))

    result = mcheck.verify(Each)
    assert (result.verdict, result.states) == ("holds", 1 + 4 + 4 * 3 + 4 * 3 * 2 + 4 * 3 * 2)


def test_a_bare_on_takes_the_annotation_and_the_nearest_class_wins():
    class Sorter(Inbox):
        @on
        def number(self, message: int | float, sender):
            self.got.append("number")

        @on
        def flag(self, message: "bool", sender):
            self.got.append("flag")

    class Sorted(system(Sorter, (1, 2.5, True, "text"), order="fifo")):
        @at_end
        def by_class(self):
            return self.receiver.got == ["number", "number", "flag", "'text'"]

    assert mcheck.verify(Sorted)


@dataclass
class DataclassCounter(Agent):
    durable = ("kept",)
    kept: int = 0
    lost: list = field(default_factory=list)

    @on(Ping)
    def ping(self, message, sender):
        self.kept += 1
        self.lost.append(1)


class SlottedCounter(Agent):
    __slots__ = ("kept", "lost")
    durable = ("kept",)

    def __init__(self):
        self.kept, self.lost = 0, []

    ping = DataclassCounter.ping


class LateCounter(Agent):
    """Its attributes are the class's until the first message."""

    durable = ("kept",)
    kept, lost = 0, ()

    @on(Ping)
    def ping(self, message, sender):
        self.kept += 1
        self.lost += (1,)


@pytest.mark.parametrize("counter", [DataclassCounter, SlottedCounter, LateCounter])
def test_a_crash_keeps_only_what_is_durable(counter):
    class Crashing(system(counter, (Ping(), Ping()), crashes=None)):
        @at_end
        def keeps(self):
            return self.receiver.kept == 2

        @sometimes
        def forgets(self):
            return self.receiver.kept == 2 and not self.receiver.lost

    # After k pings, from 0 to k are remembered.
    result = mcheck.verify(Crashing)
    assert (result.verdict, result.states) == ("holds", 1 + 2 + 3)


def test_a_crash_goes_back_to_the_choice_that_init_made():
    class Chooser(Agent):
        def __init__(self):
            self.first = self.value = choose([1, 2])

        @on(Ping)
        def ping(self, message, sender):
            self.value = 0

    class Crashing(system(Chooser, crashes=None)):
        @mcheck.transition
        def same_choice(self, before):
            return self.receiver.first == before.receiver.first

    result = mcheck.verify(Crashing)
    assert (result.verdict, result.states) == ("holds", 2 * 3)


class Counter:
    def __init__(self):
        self.count = 0

    def add(self):
        self.count += 1


class Writer(Agent):
    def __init__(self, store):
        self.store = store
        self.send(self.id, Ping())

    @on(Ping)
    def ping(self, message, sender):
        self.store.add()


@pytest.mark.parametrize("wrap", [tool, lambda store: store], ids=["tool", "plain"])
@pytest.mark.parametrize("symmetric", [False, True])
def test_what_agents_are_given_stays_shared_through_a_crash(wrap, symmetric):
    class Shared(Protocol):
        def __init__(self):
            self.net = Network(crashes=1)
            self.store = wrap(Counter())
            self.writers = self.net.spawn(Writer, n=2, symmetric=symmetric, store=self.store)

        @at_end
        def both_count(self):
            return self.store.count == 2

    result = mcheck.verify(Shared)
    assert (result.verdict, result.states) == ("holds", 2 * (3 if symmetric else 4))


def test_a_handler_sees_a_tool_fail_before_or_after_its_effect():
    class Retrier(Writer):
        def ping(self, message, sender):
            try:
                self.store.add()
            except TimeoutError:
                self.send(self.id, message)

    class Retrying(Protocol):
        def __init__(self):
            self.store = tool(Counter(), failures=1)
            self.net = Network()
            self.net.spawn(Retrier, store=self.store)

        @invariant
        def once(self):
            return self.store.count <= 1

    assert len(mcheck.verify(Retrying)["once"].trace.steps) == 2


def test_a_refused_message_is_a_deadlock_that_names_it():
    class Deaf(Agent):
        @on(Ping)
        def ping(self, message, sender):
            require(False)

    found = mcheck.verify(system(Deaf))["no_deadlock"]
    assert found.verdict == "violated"
    assert "Ping() from sender1 to receiver1" in found.message


def test_an_agents_property_is_checked_for_each_agent():
    class Bounded(Agent):
        def __init__(self):
            self.count = 0

        @action(budget=2)
        def bump(self):
            self.count += self.index

        @invariant
        def small(self):
            return self.count < 4

    class Three(Protocol):
        def __init__(self):
            self.agents = Network().spawn(Bounded, 3)

    assert [step.actor for step in mcheck.verify(Three)["small"].trace.steps] == ["bounded3", "bounded3"]


def test_two_networks_have_budgets_of_their_own():
    class Echo(Inbox):
        def __init__(self):
            super().__init__()
            self.send(self.id, Ping())

    class Two(Protocol):
        def __init__(self):
            self.lossy, self.reliable = Network(drops=1), Network()
            self.lossy.spawn(Echo, name="far")
            self.near = self.reliable.spawn(Echo, name="near")

        @at_end
        def near_hears(self):
            return self.near["near1"].got == ["Ping()"]

    result = mcheck.verify(Two)
    assert (result.verdict, result.states) == ("holds", 3 * 2)


@pytest.mark.parametrize("message", range(8))  # a hash of contents picks among equally short traces
def test_a_trace_has_no_duplicate_that_a_plain_delivery_can_replace(message):
    class Unwelcome(system(Inbox, [message], duplicates=1)):
        @invariant
        def nothing_arrives(self):
            return not self.receiver.got

    steps = mcheck.verify(Unwelcome)["nothing_arrives"].trace.steps
    assert [step.fault for step in steps] == [False]


def test_a_result_names_what_the_protocol_set_and_a_crash_takes_back():
    class Client(Agent):
        def __init__(self):
            self.bank, self.paid = None, False

    class Wired(Protocol):
        def __init__(self):
            self.net = Network(crashes=1)
            [self.client] = self.net.spawn(Client).values()
            self.client.bank = "bank1"

        @sometimes
        def forgets(self):
            return self.client.bank is None

    result = mcheck.verify(Wired)
    assert result.verdict == "holds"
    assert any("a crash puts Client.bank back" in fact for fact in result.assumed)
