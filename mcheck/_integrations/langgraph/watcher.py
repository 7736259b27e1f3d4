"""Follows one run of a graph through its callbacks."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.errors import GraphInterrupt

from mcheck._runtime.asyncio import Loop
from mcheck._runtime.stored import stored_as


@stored_as("mcheck._model.graphs.watcher:EndlessLoop")
class EndlessLoop(Exception):
    """A graph may go round for ever."""

    __module__ = "mcheck.langgraph"


def node_path(namespace: str) -> str:
    """`outer/inner`, from the library's `outer:id|inner:id`."""
    return "/".join(part.partition(":")[0] for part in namespace.split("|") if not part.isdigit())


def _running_namespace() -> str:
    metadata = (var_child_runnable_config.get() or {}).get("metadata") or {}
    return str(metadata.get("langgraph_checkpoint_ns", ""))


def running_node() -> str | None:
    return node_path(_running_namespace()) or None


def running_task(loop: Loop) -> str | None:
    """Like `running_node`, but with the branches of a `Send` told apart, as in `worker #2/inner`."""
    namespace = _running_namespace()
    return _task_name(loop, namespace) if namespace else None


def _branches(loop: Loop) -> dict[str, int]:
    """The position of each task among the `Send`s of its superstep, by the library's `name:id`."""
    return loop.local(Watcher, dict)


def _task_name(loop: Loop, namespace: str) -> str:
    branches = _branches(loop)
    parts = (part for part in namespace.split("|") if not part.isdigit())
    return "/".join(node_path(part) + (f" #{branches[part]}" if part in branches else "") for part in parts)


class Watcher(BaseCallbackHandler):
    """Notes each node as it starts, and fails a process whose graph keeps going round."""

    run_inline = True
    raise_error = True

    def __init__(self, loop: Loop, max_visits: int, started: Callable[[str], None]) -> None:
        self._loop = loop
        self._max_visits = max_visits
        self._started = started
        self._visits: defaultdict[object, set[object]] = defaultdict(set)
        self._path: list[str] = []
        self._namespaces: dict[object, str] = {}  # of nodes by their runs, and of interrupts by their ids

    def on_chain_start(self, *_: Any, **details: Any) -> None:
        metadata, tags = details.get("metadata") or {}, details.get("tags") or ()
        name = metadata.get("langgraph_node")
        if name != details.get("name") or not any(tag.startswith("graph:step:") for tag in tags):
            return
        namespace, step = metadata["langgraph_checkpoint_ns"], metadata["langgraph_step"]
        if name != "__start__":
            self._namespaces[details["run_id"]] = namespace
            path = node_path(namespace)
            self._path.append(path)
            match metadata.get("langgraph_path"):
                case ("__pregel_push", int(position), *_):
                    _branches(self._loop)[namespace.rpartition("|")[2]] = position + 1
            self._started(path)
            self._loop.emit("node", _task_name(self._loop, namespace), step)
            self._visit(path, namespace.rpartition("|")[0], step)

    def asked(self, interrupt: str, occasion: int) -> str:
        """The node that an interrupt came from."""
        namespace = self._namespaces.get(interrupt, "the graph")
        self._visit(node_path(namespace), namespace, occasion)
        return node_path(namespace)

    def _visit(self, node: str, scope: object, occasion: object) -> None:
        """Count the occasions on which a node has come up, and fail the process at one too many."""
        occasions = self._visits[node, scope]
        occasions.add(occasion)
        if len(occasions) > self._max_visits:
            *_, before, last = [-1, *(index for index, ran in enumerate(self._path) if ran == node)]
            self._loop.fail(
                EndlessLoop(
                    f"The graph can keep repeating {' -> '.join(self._path[max(before, 0) : last + 1])}: "
                    f"{node} came up more than {self._max_visits} times. Give the loop a limit of its own, "
                    "or raise max_visits= if it has a higher one."
                )
            )

    def on_chain_error(self, error: BaseException, **details: Any) -> None:
        if isinstance(error, GraphInterrupt) and (namespace := self._namespaces.get(details["run_id"])):
            for interrupt in error.args[0]:
                self._namespaces.setdefault(interrupt.id, namespace)
        # RetryPolicy would retry a failed assertion, and ToolNode could turn it into a message.
        if isinstance(error, AssertionError):
            self._loop.fail(error)

    on_tool_error = on_llm_error = on_chain_error
