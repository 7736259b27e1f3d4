"""Where a search keeps its states. This one is a single core; a cluster has one on each worker."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from mcheck._engines.graph.compiling.compiled import Compiled
from mcheck._engines.graph.search.growth import value_counts
from mcheck._engines.graph.search.helpers import Helpers
from mcheck._engines.graph.search.summary import Usage, usage_of
from mcheck._engines.graph.storage import archive
from mcheck._engines.graph.storage.addresses import Addresses
from mcheck._engines.graph.storage.archive import Part
from mcheck._engines.graph.storage.portable import Exporter, Importer
from mcheck._engines.limits import Limits

_BATCH_BITS = 1 << 23  # of the states that are dumped at a time


class Counts(NamedTuple):
    states: int = 0
    transitions: int = 0
    end_states: int = 0
    cut: int = 0  # of the states, those that fail a constraint


class Lost(Exception):
    """Some of the states can no longer be reached. The text is a phrase for `Result.stopped`."""


class Store:
    """The methods that give a reason to stop give the core's, or None."""

    is_local = True

    def __init__(self, compiled: Compiled, limits: Limits, may_fork: bool = True) -> None:
        self.compiled, self.core, self.limits = compiled, compiled.core, limits
        self.is_alone = True  # whether this process has found all of the search's states
        self._saving: tuple[archive.Writer, Exporter] | None = None
        self._saved = 0  # levels
        self._size = 0  # of the current level
        self._helpers = Helpers(compiled, limits, may_fork)
        self._gave_up = False
        compiled.proxy_set.stop = self._give_up

    def _give_up(self, reason: str) -> None:
        """A process's path was cut, so the level that it is in must never count as done."""
        self._gave_up = True
        self.limits.stopped = self.limits.stopped or reason

    def begin(self) -> str | None:
        most = self.limits.options.max_states
        for vectors, size in self.compiled.initial.batches():
            if (stored := self.counts().states) and self.limits.poll():
                return "poll"
            if most and stored > most:
                return "states"
            self.core.add_all(vectors, size)
        return None

    def seal(self) -> int:
        self._size = self.core.seal()
        return self._size

    def check(self, states: int) -> str | None:
        """`states` counts those of the whole search, the current level's too."""
        self.compiled.wake_bounds()
        stop = self._helpers.sweep(self.core.check, self._size)
        self.compiled.auditor.note_size(states)
        return "poll" if self._gave_up else stop

    def expand(self) -> str | None:
        self.limits.bound(self.core, self.limits.options.max_states or 0)
        stop = "poll" if self.limits.poll() else self._helpers.sweep(self.core.expand, self._size)
        return "poll" if self._gave_up else stop

    def witness(self, name: str) -> bytes | None:
        index = self.core.witness(self.compiled.groups[name])
        return None if index is None else self.core.state(index)

    def retire(self, name: str) -> None:
        self.core.retire(self.compiled.groups[name])

    def parent(self, level: int, state: bytes) -> bytes | None:
        index = self.core.parent(level, state)
        return None if index is None else self.core.state(index)

    def audit(self) -> None:
        """Raise ModelError if a step changed something outside the state."""
        self.compiled.runner.purity.final_check()

    def counts(self) -> Counts:
        stats = self.core.stats()
        return Counts(stats["states"], stats["transitions"], stats["end_states"], stats["cut"])

    def usage(self) -> Usage:
        return usage_of(self.compiled, self.is_alone and self.is_local)

    def value_counts(self) -> dict[str, int]:
        return value_counts(self.compiled.layout)

    def notes(self) -> list[str]:
        return []

    # Checkpoints.

    def save(self, stem: Path, levels: int, addresses: Addresses) -> list[Part]:
        """Write the first levels. With the same stem as last time, only what is new is added."""
        path = stem.with_name(f"{stem.name}.bin")
        if self._saving is None or self._saving[0].path != path:
            self._saving, self._saved = (archive.Writer(path), Exporter(self.compiled, addresses)), 0
        writer, exporter = self._saving
        part = writer.append(self._records(exporter, levels))
        self._saved = levels
        return [part]

    def _records(self, exporter: Exporter, levels: int) -> Iterator[tuple[bytes, bytes]]:
        yield from ((archive.WORDS, words) for words in exporter.words())
        sizes, most = self.core.levels(), 1 + _BATCH_BITS // max(64, self.core.stats()["state_bits"])
        start = sum(sizes[: self._saved])
        for size in sizes[self._saved : levels]:
            for first in range(start, start + size, most):
                yield archive.BATCH, self.core.dump(first, min(first + most, start + size))
            yield archive.LEVEL_END, b""
            start += size

    def load(self, folder: Path, parts: Sequence[Part], levels: int, addresses: Addresses) -> str | None:
        """Fill an empty store with saved levels, and seal each."""
        return self.fill(folder, parts, levels, lambda: Importer(self.compiled, addresses))

    def fill(
        self, folder: Path, parts: Sequence[Part], levels: int, listen: Callable[[], Importer]
    ) -> str | None:
        """Load into this process's core, with a importer for each part."""
        sources = [(archive.records(folder, part), listen()) for part in parts]
        self.limits.bound(self.core, 0)
        for _ in range(levels):
            for records, importer in sources:
                for kind, contents in records:
                    if self.limits.poll():
                        return "poll"
                    if kind == archive.LEVEL_END:
                        break
                    if kind == archive.WORDS:
                        importer.hear(contents)
                    elif stop := importer.absorb(contents):
                        return stop
            self._size = self.core.seal()
        return None

    def levels(self) -> list[int]:
        return self.core.levels()
