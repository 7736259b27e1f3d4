"""What `mcheck.verify` says about real LangGraph graphs."""

import operator
import subprocess
import sys
import threading
import time
from dataclasses import dataclass, field
from typing import Annotated, TypedDict

import pytest

import mcheck
from mcheck import ModelError, Protocol, at_end, choose, invariant, process, sometimes, tool

pytest.importorskip("langgraph")

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool as langchain_tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.runtime import get_runtime
from langgraph.store.memory import InMemoryStore
from langgraph.types import RetryPolicy, Send, interrupt

from mcheck.langgraph import GraphRun


class State(TypedDict):
    log: Annotated[list, operator.add]


class Counter:
    def __init__(self):
        self.value = 0

    def get(self):
        return self.value

    def put(self, value):
        self.value = value

    async def bump(self):
        self.value += 1
        return self.value


def parallel(*nodes, **options):
    builder = StateGraph(State)
    for number, node in enumerate(nodes):
        builder.add_node(f"n{number}", node, **options)
        builder.add_edge(START, f"n{number}")
    return builder


def protocol_of(graph, given=None, failures=0, **options):
    """`graph` is a compiled graph, or a function from the counter to one."""

    class Checked(Protocol):
        def __init__(self):
            self.counter = tool(Counter(), failures=failures, error=ConnectionError)
            self.desk = GraphRun()

        @process
        async def main(self):
            made = graph(self.counter) if callable(graph) else graph
            await self.desk.run(made, given or {"log": []}, context=self.counter, **options)

    return Checked


def assert_ends(cls, outcome, expected):
    """The end states have exactly these outcomes."""

    class Checked(cls):
        @at_end
        def nothing_else(self):
            assert outcome(self) in expected, outcome(self)

    for number, each in enumerate(expected):
        setattr(Checked, f"ends_{number}", at_end(lambda self, each=each: outcome(self) != each))
    result = mcheck.verify(Checked, keep_going=True)
    failed = {found.name: found.message for found in result.properties if found.verdict != "holds"}
    assert sorted(failed) == [f"ends_{number}" for number in range(len(expected))], failed


def log(protocol):
    return protocol.desk.state["log"]


def increment(state, runtime):
    runtime.context.put(runtime.context.get() + 1)


def test_parallel_synchronous_nodes_race():
    assert_ends(protocol_of(parallel(increment, increment).compile()), lambda p: p.counter.value, [1, 2])


def test_parallel_synchronous_nodes_start_in_either_order():
    def build(counter):
        started = []
        return parallel(*(lambda _, n=n: started.append(n) or {"log": started[:1]} for n in "ab")).compile()

    assert_ends(protocol_of(build), log, [["a", "a"], ["b", "b"]])


def test_many_synchronous_nodes_race_and_the_assumption_is_stated():
    class Checked(protocol_of(parallel(increment, increment, lambda _: None).compile())):
        @at_end
        def both_count(self):
            return self.counter.value == 2

    result = mcheck.verify(Checked)
    assert result["both_count"].verdict == "violated"
    assert any("share data only through tools" in fact for fact in result.assumed)


def test_sends_race():
    async def worker(name, runtime):
        return {"log": [f"{name}{await runtime.context.bump()}"]}

    builder = StateGraph(State).add_node("worker", worker)
    builder.add_conditional_edges(START, lambda _: [Send("worker", name) for name in "ab"])
    assert_ends(protocol_of(builder.compile()), log, [["a1", "b2"], ["a2", "b1"]])


def test_every_failure_is_retried_without_sleeping():
    async def node(state, runtime):
        await runtime.context.bump()

    graph = parallel(node, retry_policy=RetryPolicy(initial_interval=3600, max_interval=3600)).compile()
    expected = [(1, 1), (1, 2), (2, 2)]
    assert_ends(protocol_of(graph, failures=1), lambda p: (p.counter.value, len(p.desk.nodes)), expected)


def test_jitter_lets_either_retry_come_first():
    def build(counter):
        attempts = []

        async def node(state, config):
            attempts.append(config["metadata"]["langgraph_node"])
            if len(attempts) < 3:
                raise ConnectionError
            return {"log": attempts[2:3]}

        return parallel(node, node, retry_policy=RetryPolicy()).compile()

    assert_ends(protocol_of(build), log, [["n0", "n0"], ["n1", "n1"]])


def test_a_failed_assertion_is_not_retried_away():
    async def node(state, runtime):
        assert await runtime.context.bump() > 1, "the first try"

    found = mcheck.verify(protocol_of(parallel(node, retry_policy=RetryPolicy()).compile()))["no_exceptions"]
    assert found.verdict == "violated"
    assert "the first try" in found.message


def test_a_resumed_node_may_get_another_answer_from_the_model():
    def node(state):
        plan = choose("xy")
        return {"log": [plan, interrupt(plan)]}

    graph = parallel(node).compile(checkpointer=InMemorySaver())
    expected = [(asked, [done, answer]) for asked in "xy" for done in "xy" for answer in (True, False)]
    cls = protocol_of(graph, answers=[True, False])
    assert_ends(cls, lambda p: (p.desk.reviews[0].question, log(p)), expected)
    assert not graph.checkpointer.storage


def test_parallel_interrupts_each_get_their_own_answers():
    async def once(state):
        return {"log": [interrupt("a")]}

    async def twice(state):
        return {"log": [interrupt("b") + interrupt("c")]}

    cls = protocol_of(parallel(once, twice).compile(), answers=lambda q: [q, q.upper()] if q < "c" else [q])
    expected = [(3, [first, second]) for first in "aA" for second in ("bc", "Bc")]
    assert_ends(cls, lambda p: (len(p.desk.reviews), log(p)), expected)


def test_subgraphs_and_breakpoints_are_followed():
    async def ask(state):
        return {"log": [interrupt("?")]}

    graph = parallel(parallel(ask).compile()).compile(interrupt_before=["n0"])
    expected = [([answer], ("n0", "n0/n0") * 2) for answer in "ab"]
    assert_ends(protocol_of(graph, answers=["a", "b"]), lambda p: (log(p), p.desk.nodes), expected)


def test_properties_see_the_state_after_every_superstep():
    builder = StateGraph(State).add_sequence([(name, lambda _: {"log": [1]}) for name in "abc"])

    cls = protocol_of(builder.add_edge(START, "a").compile())
    for size in range(5):
        setattr(cls, f"never_{size}", invariant(lambda self, n=size: self.desk.state.get("log") != [1] * n))
    result = mcheck.verify(cls, keep_going=True)
    assert [result[f"never_{size}"].verdict for size in range(5)] == ["violated"] * 4 + ["holds"]


def test_a_second_run_continues_the_thread():
    graph = parallel(lambda state: {"log": [len(state["log"])]}).compile(checkpointer=InMemorySaver())

    class Checked(protocol_of(graph)):
        @process
        async def main(self):
            await self.desk.run(graph, {"log": ["hi"]})
            assert await self.desk.run(graph, {"log": ["bye"]}) == {"log": ["hi", 1, "bye", 3]}

        @sometimes
        def is_seen_between_the_runs(self):
            return self.desk.finished and log(self) == ["hi", 1]

    assert_ends(Checked, lambda p: p.desk.finished, [True])


@dataclass
class Box:
    held: object = field(repr=False)


class Boxed(MessagesState):
    box: Box


def test_objects_in_the_state_may_hold_messages_and_need_not_print_them():
    nodes = [(f"n{n}", lambda state, n=n: {"box": Box(state["messages"][n])}) for n in range(2)]
    graph = StateGraph(Boxed).add_sequence(nodes).add_edge(START, "n0").compile()

    class Checked(protocol_of(graph, {"messages": ["a", "b"]})):
        @sometimes
        def holds_the_second(self):
            return "box" in self.desk.state and self.desk.state["box"].held.content == "b"

    assert mcheck.verify(Checked).verdict == "holds"


class AnyModel(BaseChatModel):
    patient: bool
    _llm_type = "any"

    def _generate(self, messages, *_, **__):
        calls = [{"name": name, "args": {}, "id": f"{name}{len(messages)}"} for name in ("add_one", "bump")]
        options = [calls[:1], []] if self.patient else [calls, []] if len(messages) == 1 else [[]]
        return ChatResult(generations=[ChatGeneration(message=AIMessage("", tool_calls=choose(options)))])


@langchain_tool
def add_one() -> str:
    """Add one."""
    increment(None, get_runtime())
    return "ok"


@langchain_tool
async def bump() -> str:
    """Add one, in a single call."""
    await get_runtime().context.bump()
    return "ok"


def agent(patient):
    async def think(state):
        return {"messages": [await AnyModel(patient=patient).ainvoke(state["messages"])]}

    builder = StateGraph(MessagesState).add_node("think", think).add_node("tools", ToolNode([add_one, bump]))
    builder.add_edge(START, "think").add_edge("tools", "think")
    return builder.add_conditional_edges("think", tools_condition).compile()


def test_an_agent_with_messages_and_parallel_tools():
    cls = protocol_of(agent(False), {"messages": ["hi"]})
    assert_ends(cls, lambda p: (p.counter.value, len(p.desk.state["messages"])), [(0, 2), (1, 5), (2, 5)])


def test_a_loop_that_need_not_end_is_a_violation_that_names_its_nodes():
    cls = protocol_of(agent(True), {"messages": ["hi"]}, max_visits=2)
    found = mcheck.verify(cls)["no_exceptions"]
    assert found.verdict == "violated"
    assert "think -> tools -> think" in found.message


def test_asking_again_for_ever_is_a_violation():
    async def insist(state):
        while interrupt("sure?") != "yes":
            pass

    result = mcheck.verify(protocol_of(parallel(insist).compile(), answers=["yes", "no"], max_visits=2))
    assert "n0 came up more than 2 times" in result["no_exceptions"].message


def test_the_timeout_of_a_node_may_fire():
    async def slow(state, runtime):
        await runtime.context.bump()

    if "timeout" not in StateGraph.add_node.__code__.co_varnames:
        pytest.skip("this version of LangGraph has no timeouts")
    result = mcheck.verify(protocol_of(parallel(slow, timeout=5).compile()))
    assert "NodeTimeoutError" in result["no_exceptions"].message


def test_two_conversations_interleave():
    graph = parallel(increment).compile()

    class Checked(Protocol):
        def __init__(self):
            self.counter, self.desks = tool(Counter()), {me: GraphRun() for me in "AB"}

        @process(me="AB")
        async def main(self, me):
            await self.desks[me].run(graph, {"log": []}, context=self.counter)

    assert_ends(Checked, lambda p: p.counter.value, [1, 2])


def nested_parallel(state):
    return parallel(increment, increment).compile().invoke(state)


REFUSED = {
    "reads the clock": lambda: protocol_of(parallel(lambda _: {"log": [time.time() > 0]}).compile()),
    "no answer to it": lambda: protocol_of(parallel(lambda _: interrupt("?")).compile()),
    "compile": lambda: protocol_of(parallel(increment)),
    "store=": lambda: protocol_of(parallel(increment).compile(store=InMemoryStore())),
    "List the possible answers": lambda: protocol_of(parallel(increment).compile(), answers="yes"),
    "max_visits=0": lambda: protocol_of(parallel(increment).compile(), max_visits=0),
    "synchronous invoke": lambda: protocol_of(parallel(nested_parallel).compile()),
}


@pytest.mark.parametrize("words", REFUSED)
def test_what_cannot_be_checked_is_refused(words):
    with pytest.raises(ModelError, match=words):
        mcheck.verify(REFUSED[words]())


def test_a_node_that_changes_a_closure_is_refused():
    calls = []
    with pytest.raises(ModelError, match="calls"):
        mcheck.verify(protocol_of(parallel(lambda _: calls.append(1)).compile()))


def test_memory_that_would_outlive_a_replay_is_refused():
    store, graph = InMemoryStore(), parallel(lambda _: None).compile(checkpointer=InMemorySaver())
    with pytest.raises(ModelError, match="writes to an InMemoryStore"):
        mcheck.verify(protocol_of(parallel(lambda _: store.put(("a",), "b", {})).compile()))

    class Direct(Protocol):
        @process
        def main(self):
            graph.invoke({"log": []}, {"configurable": {"thread_id": "1"}})

    with pytest.raises(ModelError, match="checkpointer that was made outside"):
        mcheck.verify(Direct)


def test_a_graph_that_is_invoked_directly_is_pointed_to_graph_run():
    graph = parallel(increment).compile()

    class Direct(Protocol):
        @process
        async def main(self):
            await graph.ainvoke({"log": []})

    with pytest.raises(ModelError, match=r"test_graph_runs\.py:\d+\) .* Use `await GraphRun\.run"):
        mcheck.verify(Direct)


def test_a_graph_in_the_state_is_refused():
    class Checked(protocol_of(None)):
        def __init__(self):
            self.graph = parallel(increment).compile()

    with pytest.raises(ModelError, match="keeps a compiled graph in the state"):
        mcheck.verify(Checked)


def test_one_graph_run_for_two_processes_is_refused():
    graph = parallel(increment).compile()

    class Checked(protocol_of(graph)):
        @process
        async def other(self):
            await self.desk.run(graph, {"log": []}, context=self.counter)

    with pytest.raises(ModelError, match="another process"):
        mcheck.verify(Checked)


def test_a_thread_lock_held_across_a_call_is_refused_and_does_not_hang(monkeypatch):
    monkeypatch.setattr("mcheck._runtime.handoff._PATIENCE", 0.2)
    lock = threading.Lock()

    def locked(state, runtime):
        with lock:
            increment(state, runtime)

    with pytest.raises(ModelError, match="threading lock"):
        mcheck.verify(protocol_of(parallel(locked, locked).compile()))
    assert not lock.locked()


def test_the_library_is_unchanged_outside_mcheck():
    def node(state):
        return {"log": [threading.current_thread() is threading.main_thread()]}

    builder = parallel(node, node).add_edge("n0", END)
    assert builder.compile().invoke({"log": []}) == {"log": [False, False]}


def test_without_the_extra_it_says_how_to_install_it():
    code = "import sys; sys.modules['langgraph'] = None; import mcheck.langgraph"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "pip install 'mcheck[langgraph]'" in done.stderr


def test_a_scenario_gets_the_library_as_it_is_although_the_integration_is_loaded():
    from langgraph.store.memory import InMemoryStore

    class Remembers(mcheck.Scenario):
        def __init__(self):
            self.store, self.notes = InMemoryStore(), tool([])

        @process
        async def write(self):
            self.notes.append("saving")
            await self.store.aput(("users",), "ann", {"seat": 1})

        @at_end
        def saved(self):
            return self.store.get(("users",), "ann").value == {"seat": 1}

    assert mcheck.verify(Remembers).verdict == "holds"
