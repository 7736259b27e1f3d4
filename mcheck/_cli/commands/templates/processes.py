"""Two agents each add a note to a shared list. Can a note be lost?"""

from mcheck import Protocol, at_end, process, tool


class Store:
    """Ordinary code. Import your production class in its place."""

    def __init__(self) -> None:
        self.notes: list[str] = []
        self.version = 0

    def read(self) -> tuple[list[str], int]:
        return self.notes, self.version

    def write(self, notes: list[str], if_version: int | None = None) -> bool:
        if if_version not in (None, self.version):
            return False
        self.notes, self.version = notes, self.version + 1
        return True


class Starter(Protocol):
    """An agent writes only if nobody has written since it read, and otherwise tries again."""

    def __init__(self) -> None:
        self.store = tool(Store())  # other processes may run before each call to a tool

    @process(me=("ann", "bob"))  # one process for each value; mcheck tries every interleaving
    def add_note(self, me: str) -> None:
        while True:
            notes, version = self.store.read()
            if self.store.write([*notes, me], if_version=version):
                return

    @at_end  # true whenever everything has finished
    def nothing_lost(self) -> None:
        assert sorted(self.store.notes) == ["ann", "bob"], "a note was lost"


class LastWriteWins(Starter, violates="nothing_lost"):
    """A control: it is broken on purpose, and mcheck must catch it."""

    def add_note(self, me: str) -> None:
        notes, _ = self.store.read()
        self.store.write([*notes, me])
