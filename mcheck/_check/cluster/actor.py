"""The Dask actor that holds a share. Its methods run on the worker's event loop, and never block it."""

from __future__ import annotations

import asyncio
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from mcheck._check.cluster.share import HALTED, Post, Reply, Share
from mcheck._check.options import Options
from mcheck._check.store import Lost

LOST = "a worker was lost"


@dataclass(frozen=True)
class Request:
    """A method of `Share` and its arguments, in a form that Dask passes whole."""

    name: str
    arguments: tuple[Any, ...] = ()


def _dismiss(thread: ThreadPoolExecutor, share: Share) -> None:
    share.limits.stopped = HALTED
    thread.submit(share.close)
    thread.shutdown(wait=False)


class Member:
    def __init__(self, rank: int, count: int, options: Options) -> None:
        self._share = Share(rank, count, options)
        self._thread = ThreadPoolExecutor(1, "mcheck")
        self._peers: list[Any] = []
        weakref.finalize(self, _dismiss, self._thread, self._share).atexit = False

    async def meet(self, peers: list[Any]) -> Reply:
        self._peers = list(peers)
        return Reply()

    async def serve(self, request: Request) -> Reply:
        reply = await asyncio.wrap_future(
            self._thread.submit(self._share.do, request.name, *request.arguments)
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
        self._share.inbox.append(Post(sender, [bytes(piece) for piece in words], bytes(batch)))

    async def halt(self) -> None:
        self._share.limits.stopped = self._share.limits.stopped or HALTED
