"""The Dask actor that holds a shard. Its methods run on the worker's event loop, and never block it."""

from __future__ import annotations

import asyncio
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from mcheck._engines.graph.cluster.shard import HALTED, Post, Reply, Shard
from mcheck._engines.graph.search.store import Lost
from mcheck._engines.options import Options

LOST = "a worker was lost"


@dataclass(frozen=True)
class ShardCall:
    """A method of `Shard` and its arguments, in a form that Dask passes whole."""

    name: str
    arguments: tuple[Any, ...] = ()


def _dismiss(thread: ThreadPoolExecutor, shard: Shard) -> None:
    shard.limits.stopped = HALTED
    thread.submit(shard.close)
    thread.shutdown(wait=False)


class ShardActor:
    """Passes the client's calls to a shard on its own thread, and exchanges states with the other actors."""

    def __init__(self, rank: int, count: int, options: Options) -> None:
        self._shard = Shard(rank, count, options)
        self._thread = ThreadPoolExecutor(1, "mcheck")
        self._peers: list[Any] = []
        weakref.finalize(self, _dismiss, self._thread, self._shard).atexit = False

    async def meet(self, peers: list[Any]) -> Reply:
        self._peers = list(peers)
        return Reply()

    async def serve(self, request: ShardCall) -> Reply:
        reply = await asyncio.wrap_future(
            self._thread.submit(self._shard.do, request.name, *request.arguments)
        )
        if request.name != "expand" or reply.value is None:
            return reply
        try:
            for sent in [self._peers[rank].deliver(*post) for rank, post in reply.value.items()]:
                await sent
        except (OSError, RuntimeError, KeyError):
            return Reply(error=Lost(LOST))
        return Reply()

    async def deliver(self, sender: int, words: list[bytes], batch: bytes) -> None:
        self._shard.inbox.append(Post(sender, [bytes(piece) for piece in words], bytes(batch)))

    async def halt(self) -> None:
        self._shard.limits.stopped = self._shard.limits.stopped or HALTED
