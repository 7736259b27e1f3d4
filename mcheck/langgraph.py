"""Check a LangGraph graph as it is: every answer of the model and the human, every failure, every order."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from itertools import count
from typing import Any, NamedTuple

from mcheck._runtime.asyncio import Loop, running_loop
from mcheck._runtime.errors import ModelError
from mcheck._runtime.execution import choose, current, refuse
from mcheck._runtime.hosts import Host

try:
    from langgraph.checkpoint.memory import InMemorySaver
except ModuleNotFoundError as _missing:
    raise ModelError(
        f"mcheck.langgraph needs LangGraph ({_missing}). Install it with: pip install 'mcheck[langgraph]'"
    ) from None

from langchain_core.runnables.config import merge_configs
from langgraph.pregel import Pregel
from langgraph.types import Command
from langsmith import tracing_context

from mcheck._integrations.langgraph import library, values, watcher
from mcheck._integrations.langgraph.watcher import EndlessLoop

__all__ = ["EndlessLoop", "GraphRun", "Review"]

_INTEGRATION = library.install()
_INTERRUPT = "__interrupt__"


class Review(NamedTuple):
    """One `interrupt(question)` in a node, and what the human answered."""

    node: str
    question: Any
    answer: Any


class GraphRun(Host):
    """One conversation with a graph. Make it in the protocol's `__init__`, and `run` it in a process.

    Properties read its attributes:

    - `state`: the graph's values after the latest superstep;
    - `nodes`: the names of the nodes that have started, in order, again for each retry and resume;
    - `reviews`: a `Review` for each interrupt that has been answered;
    - `finished`: whether the latest `run` has returned.
    """

    def __init__(self) -> None:
        if run := current.get():
            if run.mode != "init":
                refuse("makes a GraphRun. Make it in the protocol's __init__, where properties can see it.")
            run.hosts.append(self)
        self.state: dict[str, Any] = {}
        self.nodes: tuple[str, ...] = ()
        self.reviews: tuple[Review, ...] = ()
        self.finished = False
        self._claimed = False

    def _mc_shown(self, fields: dict[str, Any]) -> dict[str, Any]:
        return {name: values.shown(fields[name]) for name in ("state", "reviews", "finished")}

    async def run(
        self,
        graph: Pregel[Any, Any, Any, Any],
        input: Any,
        *,
        answers: Iterable[Any] | Callable[[Any], Iterable[Any]] = (),
        context: Any = None,
        config: Mapping[str, Any] | None = None,
        max_visits: int = 6,
    ) -> dict[str, Any]:
        """Run a compiled graph to its end, resuming it after every interrupt, and give its final values.

        `answers` has what a human may say to an `interrupt()`, or is a function from the question to that.
        `context` and `config` go to the graph. A node that comes up more than `max_visits` times is
        reported as a loop that need not end. A later call continues the same thread.
        """
        loop = running_loop()
        if loop is None:
            refuse("awaits GraphRun.run outside a process. Await it in an `async def` marked @process.")
        _check(graph, answers, max_visits)
        thread = loop.local(self, lambda: self._claim(loop, graph))
        if thread.busy:
            refuse("runs a GraphRun that is still running. Give each task one of its own.")
        if thread.finished_in == loop.steps:
            loop.pause()  # properties have not yet seen it finished
        self.finished, thread.busy = False, True
        loop.emit("graph", "", values.Edges(graph))
        try:
            with loop.hosting(_INTEGRATION), tracing_context(enabled=False):
                final = await thread.run(graph, input, answers, context, config or {}, max_visits)
        except Exception as error:
            values.drop_ids(error)
            raise
        finally:
            thread.busy = False
            if loop.failure:
                values.drop_ids(loop.failure)
        self.finished, thread.finished_in = True, loop.steps
        return final

    def _claim(self, loop: Loop, graph: Any) -> _Thread:
        if self._claimed:
            refuse("runs a GraphRun that another process has used. Give each process one of its own.")
        self._claimed = True
        return _Thread(self, loop, graph)


def _check(graph: Any, answers: object, max_visits: object) -> None:
    if not isinstance(graph, Pregel):
        advice = "Call its compile() first" if hasattr(graph, "compile") else "Give a compiled StateGraph"
        refuse(f"gives GraphRun.run a {type(graph).__name__}. {advice}.")
    if isinstance(answers, str | bytes | Mapping) or not (callable(answers) or isinstance(answers, Iterable)):
        refuse(f"gives GraphRun.run answers={answers!r}. List the possible answers: answers=[{answers!r}].")
    if type(max_visits) is not int or max_visits < 1:
        refuse(f"gives GraphRun.run max_visits={max_visits!r}. Give a whole number, 1 or more.")
    for part in ("store", "cache"):
        if getattr(graph, part) is not None:
            refuse(
                f"runs a graph compiled with {part}=, whose contents would leak from one explored run into "
                "the next. Compile it without, and keep what the nodes share in a tool(...)."
            )


class _Thread:
    """What lasts from one `run` to the next. Each replay of the process starts with a fresh one."""

    def __init__(self, seen: GraphRun, loop: Loop, graph: Any) -> None:
        self.seen = seen
        self.loop = loop
        self.saver = InMemorySaver(serde=getattr(graph.checkpointer, "serde", None))
        self.busy = False
        self.finished_in = -1  # the step of the process in which the latest run returned
        self._state: dict[str, Any] = {}
        self._published_in = -1  # the step of the process in which the state last changed

    async def run(
        self, graph: Any, given: Any, answers: Any, context: Any, config: Any, max_visits: int
    ) -> dict[str, Any]:
        graph = graph.copy({"checkpointer": self.saver})
        watching = watcher.Watcher(self.loop, max_visits, self._started)
        config = merge_configs({"configurable": {"thread_id": "mcheck"}}, config, {"callbacks": [watching]})
        answers = answers if callable(answers) else list(answers)
        for round_ in count():
            stops = []
            async for mode, chunk in graph.astream(
                given, config, context=context, stream_mode=["values", "updates"]
            ):
                if mode == "updates" and _INTERRUPT in chunk:
                    stops.append(chunk[_INTERRUPT])
                elif mode == "values" and not (isinstance(chunk, dict) and _INTERRUPT in chunk):
                    self._publish(chunk)
            if not stops:
                break
            replies = {}
            for interrupt in {each.id: each for stop in stops for each in stop}.values():
                node = watching.asked(interrupt.id, round_)
                self.loop.check()
                replies[interrupt.id] = self._answer(node, values.settled(interrupt.value), answers)
            given = Command(resume=replies) if replies else None  # none at a breakpoint
        final, outputs = values.settled(self._state), graph.output_channels
        if isinstance(final, dict) and not isinstance(outputs, str):
            final = {name: value for name, value in final.items() if name in outputs}
        return final  # type: ignore[no-any-return]

    def _started(self, node: str) -> None:
        self.seen.nodes += (node,)

    def _publish(self, state: dict[str, Any]) -> None:
        state = values.settled(state)
        if self._published_in == self.loop.steps and values.differ(state, self._state):
            self.loop.pause()  # properties have not yet seen the values that these replace
        self.seen.state, self._state = state, values.settled(state)
        self._published_in = self.loop.steps

    def _answer(self, node: str, question: Any, answers: Any) -> Any:
        options = list(answers(question)) if callable(answers) else answers
        if not options:
            refuse(
                f"reaches interrupt({question!r}) in the node {node}, and has no answer to it. "
                "List what a human may say: GraphRun.run(..., answers=[...])."
            )
        answer = choose(options, f"answer to {node}")
        if isinstance(answer, Command):
            refuse(
                "answers an interrupt with a Command. Give the value that would go in Command(resume=...)."
            )
        self.seen.reviews += (Review(node, question, values.settled(answer)),)
        return values.settled(answer)
