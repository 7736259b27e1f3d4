"""One worker's share of a search. It knows nothing of Dask, and all of it runs on one thread."""

from __future__ import annotations

import gc
import threading
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from mcheck._engines.graph.audit.runner import Runner
from mcheck._engines.graph.checkpoints.provenance import VERSIONS, model_digest
from mcheck._engines.graph.cluster.shipping import Shipment, unpacked
from mcheck._engines.graph.layout.shape import Reshape, Shape
from mcheck._engines.graph.search.session import Session
from mcheck._engines.graph.search.store import Counts, Store
from mcheck._engines.graph.search.summary import Usage
from mcheck._engines.graph.storage.archive import Part
from mcheck._engines.graph.storage.portable import Exporter, Importer, state_data, state_from
from mcheck._engines.limits import Limits
from mcheck._engines.options import Options
from mcheck._real.executor import model_error
from mcheck._runtime.errors import Refusal, UsageError

HALTED = "told to stop"
_in_use = threading.Lock()  # a run changes Python for its whole process
_PATIENCE = 10  # seconds for the last run to let go

Candidate = tuple[int, dict[str, Any]]  # a content hash, and the state that has it


@dataclass(frozen=True)
class Reply:
    value: Any = None
    stop: str | None = None  # the core's reason
    limit: str | None = None  # the same, as a phrase
    shape: Shape | None = None  # under which everyone has to start again
    error: Exception | None = None


class Report(NamedTuple):
    counts: Counts
    witnesses: dict[str, Candidate]
    usage: Usage
    values: dict[str, int]
    calls: int
    sent: int  # bytes


class Post(NamedTuple):
    """The successors that one worker found for another in one level."""

    sender: int
    words: list[bytes]
    batch: bytes


class Stop(Exception):
    """Its argument is the core's reason."""


def _go_on(stop: str | None) -> None:
    if stop:
        raise Stop(stop)


class Shard:
    """Stores and expands the states whose content hash falls to one worker. It is called through `do`."""

    def __init__(self, rank: int, count: int, options: Options) -> None:
        self.rank, self.count, self.limits = rank, count, Limits(options)
        self.inbox: list[Post] = []
        self._stack = ExitStack()

    def do(self, name: str, *arguments: Any) -> Reply:
        try:
            return Reply(getattr(self, name)(*arguments))
        except Stop as stop:
            return Reply(stop=stop.args[0], limit=self.limits.stopped or self.limits.out_of_memory)
        except MemoryError:
            return Reply(stop="memory", limit=self.limits.out_of_memory)
        except Reshape as reshape:
            return Reply(shape=reshape.shape)
        except Refusal as refusal:
            cls: Any = self._session.cls
            return Reply(error=model_error(cls.__name__, cls.__init__, refusal.fact, refusal.line))
        except Exception as error:
            return Reply(error=error)

    def open(self, shipment: Shipment, versions: dict[str, str]) -> None:
        for name, version in versions.items():
            if VERSIONS[name] != version:
                raise UsageError(
                    f"A worker has {name} {VERSIONS[name]}, and this is {version}. Make them match."
                )
        if not _in_use.acquire(timeout=_PATIENCE):
            raise UsageError(
                "A worker's process is busy with another search. Wait for that one to end, and give each "
                "worker a process of its own."
            )
        self._stack.callback(_in_use.release)
        cls, params = self._stack.enter_context(unpacked(shipment))
        self._session = Session(self._stack.enter_context(Runner()), cls, params, self.limits)

    def close(self) -> None:
        self._stack.close()
        self.limits.release()
        for name in ("_session", "_store", "_exporter", "_importers", "_addresses"):
            vars(self).pop(name, None)
        gc.collect()  # a core and its model refer to each other

    def compile(self, shape: Shape, identities: dict[str, int]) -> str:
        session = self._session
        session.shape, self.limits.stopped, self.inbox = shape, None, []
        session.runner.codec.identity_sets |= identities
        compiled = session.compile(self.limits.options.symmetry)
        compiled.core.partition(self.rank, self.count)
        self._store = Store(compiled, self.limits, may_fork=False)  # Dask's own threads are busy here
        self._addresses = session.addresses()
        self._store.is_alone = False
        self._exporter = Exporter(compiled, self._addresses)
        self._importers = [Importer(compiled, self._addresses) for _ in range(self.count)]
        self._live, self._sent = set(compiled.groups), 0
        return model_digest(compiled)

    def _candidate(self, state: bytes) -> Candidate:
        return self._store.core.content_hash(state), state_data(self._store.compiled, self._addresses, state)

    def report(self) -> Report:
        store = self._store
        states = {name: store.witness(name) for name in self._live}
        witnesses = {name: self._candidate(state) for name, state in states.items() if state is not None}
        calls = self._session.runner.calls
        return Report(store.counts(), witnesses, store.usage(), store.value_counts(), calls, self._sent)

    def begin(self) -> Report:
        core = self._store.core
        for state in map(core.canonical, self._store.compiled.initial):
            if core.owner(state) == self.rank:
                core.add(state)
        return self.seal()

    def retire(self, name: str) -> None:
        self._live.discard(name)
        self._store.retire(name)

    def check(self, states: int) -> Report:
        _go_on(self._store.check(states))
        return self.report()

    def expand(self) -> dict[int, Post]:
        _go_on(self._store.expand())
        others = [rank for rank in range(self.count) if rank != self.rank]
        words = list(self._exporter.words()) if others else []
        posts = {rank: Post(self.rank, words, self._store.core.outbox(rank)) for rank in others}
        self._sent += sum(len(post.batch) + sum(map(len, words)) for post in posts.values())
        return posts

    def seal(self) -> Report:
        while self.inbox:
            sender, words, batch = self.inbox.pop()
            for piece in words:
                self._importers[sender].hear(piece)
            _go_on(self._store.core.absorb(batch, self._importers[sender].translation))
        self._store.seal()
        return self.report()

    def parent(self, level: int, child: dict[str, Any]) -> Candidate | None:
        self.limits.release()
        with self.limits.lifted():
            state = self._store.parent(level, state_from(self._store.compiled, self._addresses, child))
        return None if state is None else self._candidate(state)

    def audit(self) -> None:
        self._store.audit()

    def save(self, stem: Path, levels: int) -> list[Part]:
        return self._store.save(stem.with_name(f"{stem.name}-{self.rank}"), levels, self._addresses)

    def load(self, folder: Path, parts: Sequence[Part], levels: int) -> Report:
        _go_on(self._store.load(folder, [parts[self.rank]], levels, self._addresses))
        return self.report()

    def levels(self) -> list[int]:
        return self._store.levels()
