"""Peterson's filter lock, with each process scanning the others in any order.

Nothing then tells the processes apart, so they can be `Symmetric`, and mcheck explores one state for
all that differ only in who is who. filter_lock.py explains the algorithm.
"""

from mcheck import Identity, Protocol, Symmetric, action, invariant, require


class FilterSym(Protocol):
    def __init__(self, n: int = 3) -> None:
        if n < 2:
            raise ValueError("the lock needs at least two processes")
        self.processes = Symmetric("process", n)
        self.pc = dict.fromkeys(self.processes, "climb")  # the step that each takes next
        self.unread: dict[Identity, set[Identity]] = {p: set() for p in self.processes}
        self.level = dict.fromkeys(self.processes, 0)  # shared
        self.victim: dict[int, Identity] = {}  # shared: the last to arrive at each level

    @action(p=lambda s: s.processes)
    def climb(self, p: Identity) -> None:
        require(self.pc[p] == "climb")
        self.level[p] += 1
        self.pc[p] = "give_way"

    @action(p=lambda s: s.processes)
    def give_way(self, p: Identity) -> None:
        require(self.pc[p] == "give_way")
        self.victim[self.level[p]] = p
        self.start_scan(p)

    @action(p=lambda s: s.processes, other=lambda s: s.processes)
    def scan(self, p: Identity, other: Identity) -> None:
        require(other in self.unread[p])
        if self.level[other] >= self.level[p]:
            self.unread[p].clear()
            self.pc[p] = "check"
        else:
            self.unread[p].remove(other)
            if not self.unread[p]:
                self.pass_level(p)

    @action(p=lambda s: s.processes)
    def check(self, p: Identity) -> None:
        require(self.pc[p] == "check")
        if self.victim[self.level[p]] == p:
            self.start_scan(p)
        else:
            self.pass_level(p)

    @action(p=lambda s: s.processes)
    def leave(self, p: Identity) -> None:
        require(self.pc[p] == "critical")
        self.level[p] = 0
        self.pc[p] = "climb"

    def start_scan(self, p: Identity) -> None:
        self.pc[p] = "scan"
        self.unread[p] = set(self.processes) - {p}

    def pass_level(self, p: Identity) -> None:
        self.pc[p] = "critical" if self.level[p] == len(self.processes) - 1 else "climb"

    @invariant(p=lambda s: s.processes, q=lambda s: s.processes)
    def mutual_exclusion(self, p: Identity, q: Identity) -> None:
        if p != q and self.pc[p] == "critical":
            assert self.pc[q] != "critical", f"{p} and {q} both hold the lock"


class OneLevelShort(FilterSym, violates="mutual_exclusion"):
    """Each level holds back one process, so with a level missing two get through."""

    def pass_level(self, p: Identity) -> None:
        self.pc[p] = "critical" if self.level[p] >= len(self.processes) - 2 else "climb"
