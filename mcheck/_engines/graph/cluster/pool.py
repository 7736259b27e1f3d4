"""The client's hold on the workers: it asks them all the same thing, and waits for every answer."""

from __future__ import annotations

import asyncio
import uuid
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, wait
from contextlib import ExitStack, suppress
from dataclasses import replace
from time import monotonic
from typing import Any

from distributed import Client

from mcheck._engines.graph.checkpoints.provenance import VERSIONS
from mcheck._engines.graph.cluster.actor import LOST, ShardActor, ShardCall
from mcheck._engines.graph.cluster.shard import Reply
from mcheck._engines.graph.cluster.shipping import Shipment
from mcheck._engines.graph.cluster.store import ShardedStore
from mcheck._engines.graph.compiling.compiled import Compiled
from mcheck._engines.graph.search.session import Session
from mcheck._engines.graph.search.store import Lost
from mcheck._engines.limits import available, cores
from mcheck._engines.options import MAX_THREADS, Options
from mcheck._runtime.errors import UsageError

_CONNECTING, _GATHERING = 10, 60  # seconds to wait for the scheduler, and for its workers


class WorkerPool:
    """The Dask workers of one run, each with an actor that holds a shard."""

    def __init__(self, address: str, options: Options, shipment: Shipment) -> None:
        self._address, self._options, self._shipment = address, options, shipment
        self._members: list[Any] = []
        self._lost = False

    @property
    def size(self) -> int:
        return len(self._members)

    def __enter__(self) -> WorkerPool:
        with ExitStack() as stack:
            try:
                self._client: Any = Client(
                    self._address,
                    timeout=_CONNECTING,
                    direct_to_workers=not self._options.scheduler,
                )
            except (OSError, ValueError) as error:
                raise UsageError(f"Cannot reach a Dask scheduler at {self._address}: {error}") from None
            stack.enter_context(self._client)
            stack.callback(self._dismiss)
            try:
                self._hire()
            except Lost:
                raise UsageError("A worker was lost before the search began. Try again.") from None
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def store(self, session: Session, compiled: Compiled) -> ShardedStore:
        return ShardedStore(self, session, compiled)

    def _present(self) -> dict[str, Any]:
        return dict(self._client.nthreads())

    def _hire(self) -> None:
        wanted = self._options.workers or 1
        try:
            self._client.wait_for_workers(wanted, timeout=_GATHERING)
        except TimeoutError:
            raise UsageError(f"The scheduler at {self._address} has fewer than {wanted} workers.") from None
        threads = self._present()
        self._places = sorted(threads)[: self._options.workers]
        token, count = uuid.uuid4().hex, len(self._places)
        try:
            limits = self._client.run(_memory_limit, workers=self._places)
        except ImportError as error:
            raise UsageError(f"A worker cannot import mcheck ({error}). Install it on each.") from None
        self._futures = [
            self._client.submit(
                ShardActor,
                rank,
                count,
                self._options_for(count, threads[place], limits[place]),
                key=f"mcheck-{token}-{rank}",
                workers=[place],
                actor=True,
            )
            for rank, place in enumerate(self._places)
        ]
        self._members = self._collect(self._futures, bool)
        self._collect([member.meet(self._members) for member in self._members], bool)
        for reply in self.ask("open", self._shipment, VERSIONS):
            if reply.error:
                raise reply.error

    def _options_for(self, count: int, threads: int, memory_limit: int) -> Options:
        """On a cluster of the user's, stay under the level at which Dask would pause a worker."""
        given = self._options
        memory = memory_limit * 7 // 10 if given.scheduler else available() // count
        return replace(
            given,
            threads=given.threads
            or min(MAX_THREADS, threads if given.scheduler else max(1, cores() // count)),
            max_memory=given.max_memory or memory or None,
            max_seconds=None,
        )

    def ask(self, name: str, *arguments: Any, poll: Callable[[], bool] = bool) -> list[Reply]:
        """Each worker's reply. When one of them cannot go on, or `poll` says so, all are told to stop."""
        return self._collect(self._tell("serve", ShardCall(name, arguments)), poll)

    def _tell(self, method: str, *arguments: Any) -> list[Any]:
        try:
            if not self._lost:
                return [getattr(member, method)(*arguments) for member in self._members]
        except RuntimeError:
            self._lost = True
        raise Lost(LOST)

    def _collect(self, calls: list[Any], poll: Callable[[], bool]) -> list[Any]:
        loop = self._client.loop.asyncio_loop
        futures = [asyncio.run_coroutine_threadsafe(_answer(call), loop) for call in calls]
        waiting, looked, halted = set(futures), monotonic(), False
        while waiting:
            done, waiting = wait(waiting, timeout=0.1, return_when=FIRST_COMPLETED)
            try:
                replies = [reply for future in done if isinstance(reply := future.result(), Reply)]
                self._lost = any(isinstance(reply.error, Lost) for reply in replies)
                if monotonic() - looked > 1 and not self._lost:
                    looked, self._lost = monotonic(), not self._present().keys() >= set(self._places)
            except Exception:  # a shard's own errors come inside its reply
                self._lost = True
            if self._lost:
                for future in waiting:
                    future.cancel()
                raise Lost(LOST)
            troubled = any(reply.stop or reply.shape or reply.error for reply in replies)
            if not halted and (poll() or troubled):
                halted = True
                self._collect(self._tell("halt"), bool)
        return [future.result() for future in futures]

    def _dismiss(self) -> None:
        """Leave the user's workers as they were found. Our own are about to be ended."""
        if self._options.scheduler:
            for member in self._members:
                with suppress(Exception):
                    member.halt().result(timeout=2)
                    member.serve(ShardCall("close")).result(timeout=_CONNECTING)


async def _answer(call: Any) -> Any:
    return await call


def _memory_limit(dask_worker: Any) -> int:
    return int(dask_worker.memory_manager.memory_limit or 0)
