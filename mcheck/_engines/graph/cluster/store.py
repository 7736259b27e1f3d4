"""The store of a search on a cluster. The client's own core keeps no states, and serves to tell traces."""

from __future__ import annotations

import errno
from collections.abc import Sequence
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mcheck._engines.graph.checkpoints.provenance import model_digest
from mcheck._engines.graph.cluster.shard import HALTED, Candidate, Report, Stop
from mcheck._engines.graph.compiling.compiled import Compiled
from mcheck._engines.graph.layout.shape import Reshape
from mcheck._engines.graph.search.session import Session
from mcheck._engines.graph.search.store import Counts, Store
from mcheck._engines.graph.search.summary import Usage
from mcheck._engines.graph.storage.addresses import Addresses
from mcheck._engines.graph.storage.archive import Part
from mcheck._engines.graph.storage.portable import state_data, state_from
from mcheck._runtime.errors import UsageError

if TYPE_CHECKING:
    from mcheck._engines.graph.cluster.pool import WorkerPool


class ShardedStore(Store):
    """A `Store` whose states are on the workers. Each method asks them all, and combines their answers."""

    is_local = False

    def __init__(self, pool: WorkerPool, session: Session, compiled: Compiled) -> None:
        super().__init__(compiled, session.limits)
        self._pool, self._session, self._addresses = pool, session, session.addresses()
        self._reports: list[Report] = []  # as of the last step that every worker finished
        self._sealed = 0  # states

    def _ask(self, name: str, *arguments: Any) -> list[Any]:
        replies = self._pool.ask(name, *arguments, poll=self.limits.poll)
        for reply in replies:
            if reply.shape:
                raise Reshape(reply.shape)
        for reply in replies:
            if reply.error:
                raise reply.error
        # A worker that was only told to stop has no limit to name.
        for reply in sorted(replies, key=lambda reply: (reply.stop != "states", reply.limit == HALTED)):
            if reply.stop:
                if reply.stop != "states":
                    self.limits.stopped = self.limits.stopped or reply.limit
                raise Stop(reply.stop)
        return [reply.value for reply in replies]

    def _values(self, name: str, *arguments: Any) -> list[Any]:
        """For what only a lack of memory can stop."""
        try:
            return self._ask(name, *arguments)
        except Stop:
            raise MemoryError from None

    def _step(self, name: str, *arguments: Any) -> str | None:
        try:
            reports: list[Report] = self._ask(name, *arguments)
        except Stop as stop:
            return str(stop)
        most = self.limits.options.max_states
        if name == "seal" and most and sum(report.counts.states for report in reports) > most:
            return "states"
        if name != "expand":
            self._session.runner.calls += sum(r.calls for r in reports) - sum(r.calls for r in self._reports)
            self._reports = reports
        return None

    def _compile(self) -> None:
        identities = {name: size for _, name, size, _ in self.compiled.layout.identities}
        if set(self._values("compile", self._session.shape, identities)) != {model_digest(self.compiled)}:
            raise UsageError(
                f"{self.compiled.cls.__name__} has other initial states or rules on a worker than here. Does "
                "it read a file or the environment, or is it changed after it is imported?"
            )

    def begin(self) -> None:
        self._compile()
        if self._step("begin"):
            raise MemoryError

    def seal(self) -> int:
        before, self._sealed = self._sealed, self.counts().states
        if self._sealed == before:
            self.audit()
        return self._sealed - before

    def check(self, states: int) -> str | None:
        return self._step("check", states)

    def expand(self) -> str | None:
        return "poll" if self.limits.poll() else self._step("expand") or self._step("seal")

    def _least(self, candidates: Sequence[Candidate | None]) -> bytes | None:
        least = min(filter(None, candidates), key=lambda candidate: candidate[0], default=None)
        return None if least is None else state_from(self.compiled, self._addresses, least[1])

    def witness(self, name: str) -> bytes | None:
        return self._least([report.witnesses.get(name) for report in self._reports])

    def retire(self, name: str) -> None:
        super().retire(name)
        self._values("retire", name)

    def parent(self, level: int, state: bytes) -> bytes | None:
        return self._least(self._values("parent", level, state_data(self.compiled, self._addresses, state)))

    def audit(self) -> None:
        self._values("audit")

    def counts(self) -> Counts:
        return Counts(*map(sum, zip(*[report.counts for report in self._reports], strict=True)))

    def usage(self) -> Usage:
        return reduce(Usage.join, [report.usage for report in self._reports], super().usage())

    def value_counts(self) -> dict[str, int]:
        counts: dict[str, int] = {}
        for report in self._reports:
            counts |= {name: max(count, counts.get(name, 0)) for name, count in report.values.items()}
        return counts

    def notes(self) -> list[str]:
        held = " + ".join(f"{report.counts.states:,}" for report in self._reports)
        sent = sum(report.sent for report in self._reports)
        notes = [f"the workers held {held} states, and sent each other {sent:,} bytes"]
        rules = self.compiled.catalogue.properties.values()
        if later := [rule.name for rule in rules if rule.kind.is_about_paths]:
            notes.append(
                f"{', '.join(later)}: a property of whole paths needs the graph in one process. Save the "
                "search with --checkpoint, then --resume it without workers on a machine that can hold it"
            )
        return notes if self._reports else []

    def save(self, stem: Path, levels: int, addresses: Addresses) -> list[Part]:
        parts: list[Part] = [part for parts in self._values("save", stem, levels) for part in parts]
        if not all((stem.parent / part.file).exists() for part in parts):
            raise OSError(errno.ENOENT, "the workers and this machine do not share the folder")
        return parts

    def load(self, folder: Path, parts: Sequence[Part], levels: int, addresses: Addresses) -> str | None:
        if len(parts) != self._pool.size:
            also = f"with --workers {len(parts)}, or " if len(parts) > 1 else ""
            raise UsageError(
                f"The checkpoint in {folder} is not divided among {self._pool.size} workers. Resume it "
                f"{also}without workers."
            )
        self._compile()
        stop = self._step("load", folder, parts, levels)
        self._sealed = self.counts().states
        return stop

    def levels(self) -> list[int]:
        return [sum(sizes) for sizes in zip(*self._values("levels"), strict=True)]
