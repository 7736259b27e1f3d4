"""Two agents edit one shared plan, and an update that was acknowledged is lost.

Each editor reads the plan, adds its step and writes the plan back. `VersionedStore` is ordinary code
that knows nothing of mcheck: `tool(...)` wraps it, and the editors may interleave at every call.

The property is that no acknowledged update is lost. "The store holds the last acknowledged write"
sounds as good, but the broken store passes it too: see `WeakProperty`.
"""

from dataclasses import dataclass

from mcheck import Protocol, Symmetric, at_end, process, sometimes, tool


@dataclass(frozen=True)
class Versioned:
    value: tuple[object, ...] = ()
    version: int = 0


class VersionedStore:
    """Accepts a write only if nothing was written since the writer's read."""

    def __init__(self) -> None:
        self.entries: dict[str, Versioned] = {}

    def read_state(self, key: str) -> Versioned:
        return self.entries.get(key, Versioned())

    def write_state(self, key: str, value: tuple[object, ...], version: int) -> bool:
        if version != self.read_state(key).version:
            return False
        self.entries[key] = Versioned(value, version + 1)
        return True


class CheckedWrites(Protocol):
    """A stale write is rejected, and its writer is told."""

    store_class = VersionedStore

    def __init__(self, n: int = 2) -> None:
        self.editors = Symmetric("editor", n)
        self.store = tool(self.store_class())
        self.acked: set[object] = set()
        self.rejected: set[object] = set()

    @process(me=lambda s: s.editors)
    def editor(self, me: object) -> None:
        plan = self.store.read_state("plan")
        if self.store.write_state("plan", (*plan.value, me), plan.version):
            self.acked.add(me)
        else:
            self.rejected.add(me)

    @at_end
    def nothing_lost(self) -> None:
        assert self.acked <= set(self.store.read_state("plan").value), "an acknowledged update is gone"

    @sometimes
    def every_edit_is_accepted(self) -> bool:
        return len(self.acked) == len(self.editors)

    @sometimes
    def a_writer_is_told(self) -> bool:
        return bool(self.rejected)


class UnguardedStore(VersionedStore):
    def write_state(self, key: str, value: tuple[object, ...], version: int) -> bool:
        return super().write_state(key, value, self.read_state(key).version)


class LastWriteWins(CheckedWrites, violates="nothing_lost"):
    """Both read the same plan, and the second write replaces the first."""

    store_class = UnguardedStore


class SilentStore(VersionedStore):
    def write_state(self, key: str, value: tuple[object, ...], version: int) -> bool:
        super().write_state(key, value, version)
        return True


class SilentRejection(CheckedWrites, violates="nothing_lost"):
    """The stale write is rejected, but its writer is not told."""

    store_class = SilentStore


class WeakProperty(Protocol):
    """The store of `LastWriteWins`, passing a property that tests nothing. Give each property a control."""

    def __init__(self, n: int = 2) -> None:
        self.editors = Symmetric("editor", n)
        self.store = tool(UnguardedStore())
        self.last_acked: tuple[object, ...] = ()

    @process(me=lambda s: s.editors)
    def editor(self, me: object) -> None:
        plan = self.store.read_state("plan")
        if self.store.write_state("plan", (*plan.value, me), plan.version):
            self.last_acked = (*plan.value, me)

    @at_end
    def holds_the_last_write(self) -> bool:
        return self.store.read_state("plan").value == self.last_acked

    @sometimes
    def although_an_update_is_lost(self) -> bool:
        plan = self.store.read_state("plan")
        return len(plan.value) < plan.version


class RetryUntilAccepted(CheckedWrites):
    """A rejected editor reads again and retries, so every edit gets in."""

    def editor(self, me: object) -> None:
        while True:
            plan = self.store.read_state("plan")
            if self.store.write_state("plan", (*plan.value, me), plan.version):
                break
            self.rejected.add(me)
        self.acked.add(me)

    @at_end
    def each_edit_is_in_once(self) -> bool:
        steps = self.store.read_state("plan").value
        return len(steps) == len(self.editors) and set(steps) == set(self.editors)
