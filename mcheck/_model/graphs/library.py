"""The places where LangGraph reaches for chance, the clock or a thread, put under mcheck's control.

Each stand-in does what the library would have done unless mcheck is running a protocol.
"""

from __future__ import annotations

import asyncio
import concurrent.futures
import random
import time
from collections.abc import Callable
from functools import wraps
from importlib import import_module
from typing import Any

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.pregel import Pregel
from langgraph.store.base import PutOp
from langgraph.store.memory import InMemoryStore

from mcheck._model.capture import capture
from mcheck._model.loop import Loop
from mcheck._model.runtime import current, refuse
from mcheck._model.trust import trusted_packages

_retry = vars(import_module("langgraph.pregel._retry"))
_executor = vars(import_module("langgraph.pregel._executor"))
_thread_pool = _executor["get_executor_for_config"]


class _Jitter:
    """`random`, for retries: every length of the random extra wait is explored."""

    def __getattr__(self, name: str) -> Any:
        return getattr(random, name)

    def uniform(self, least: float, most: float) -> float:
        if current.get() is None:
            return random.uniform(least, most)
        if isinstance(loop := asyncio._get_running_loop(), Loop):
            loop.jitter = most - least
        return least


class _Time:
    """`time`, for retries and for the timeouts of nodes."""

    def __getattr__(self, name: str) -> Any:
        if current.get() is None or name not in ("time", "monotonic", "sleep"):
            return getattr(time, name)
        loop = asyncio._get_running_loop()
        return loop.time if isinstance(loop, Loop) and name != "sleep" else lambda *_: 0.0


class _Inline(concurrent.futures.Executor):
    """For the synchronous `invoke`: saves checkpoints on the spot, and refuses to run nodes in parallel."""

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> concurrent.futures.Future[Any]:
        if any(getattr(each, "__name__", "") in ("run_with_retry", "wait") for each in args[:2]):
            refuse(
                "runs a graph with the synchronous invoke() or stream(), which puts parallel work in threads "
                "whose order mcheck cannot control. Use `await GraphRun.run(graph, ...)`, which explores "
                "synchronous nodes too, and inside a node `await subgraph.ainvoke(...)`."
            )
        future: concurrent.futures.Future[Any] = concurrent.futures.Future()
        try:
            future.set_result(fn(*args, **kwargs))
        except Exception as error:
            future.set_exception(error)
        return future


def _keep_out_of_state(graph: object) -> Any:
    refuse(
        "keeps a compiled graph in the state. Compile it at the top of the file, or build it inside the "
        "@process, and hand it to GraphRun.run there."
    )


def _watch_memory() -> None:
    """The audit does not look inside the library's objects, so refuse writes that would outlive a replay."""
    saver: Any = InMemorySaver
    store: Any = InMemoryStore
    make, put = saver.__init__, saver.put

    def made(self: Any, *args: Any, **kwargs: Any) -> None:
        make(self, *args, **kwargs)
        self._mc_in_step = _in_step()

    def saved(self: Any, *args: Any, **kwargs: Any) -> Any:
        if _in_step() and not getattr(self, "_mc_in_step", False):
            refuse(
                "saves to a checkpointer that was made outside the process, so one explored run would "
                "resume another. Run the graph with GraphRun.run, which gives it a fresh one."
            )
        return put(self, *args, **kwargs)

    def read_only(batch: Any) -> Any:
        def checked(self: Any, ops: Any) -> Any:
            ops = list(ops)
            if _in_step() and any(isinstance(op, PutOp) for op in ops):
                refuse("writes to an InMemoryStore, which mcheck cannot undo. Keep that data in a tool(...).")
            return batch(self, ops)

        return checked

    saver.__init__, saver.put = wraps(make)(made), wraps(put)(saved)
    store.batch, store.abatch = read_only(store.batch), read_only(store.abatch)


def _in_step() -> bool:
    run = current.get()
    return run is not None and run.mode == "step"


def install() -> None:
    trusted_packages.update(("langgraph", "langchain_core", "langsmith", "uuid_utils"))
    _retry["random"], _retry["time"] = _Jitter(), _Time()
    _executor["get_executor_for_config"] = lambda config: (
        _thread_pool(config) if current.get() is None else _Inline()
    )
    _watch_memory()
    for cls in Pregel.__subclasses__():
        capture(cls, save=_keep_out_of_state, restore=_keep_out_of_state)
