"""Peterson's filter lock: mutual exclusion for n processes from plain reads and writes.

A process climbs n - 1 levels. It passes a level when nobody else is as high, or when a later arrival
has become that level's victim. Each step makes one access to shared memory. Processes scan each other
in index order, so they are numbers here; filter_sym.py has the symmetric version.
"""

from mcheck import Protocol, action, invariant, require


class FilterLock(Protocol):
    def __init__(self, n: int = 3) -> None:
        if n < 2:
            raise ValueError("the lock needs at least two processes")
        self.processes = range(n)
        self.pc = dict.fromkeys(self.processes, "climb")  # the step that each takes next
        self.scanning: dict[int, int] = {}  # whose level each scanning process reads next
        self.level = dict.fromkeys(self.processes, 0)  # shared
        self.victim: dict[int, int] = {}  # shared: the last to arrive at each level

    @action(p=lambda s: s.processes)
    def climb(self, p: int) -> None:
        require(self.pc[p] == "climb")
        self.level[p] += 1
        self.pc[p] = "give_way"

    @action(p=lambda s: s.processes)
    def give_way(self, p: int) -> None:
        require(self.pc[p] == "give_way")
        self.victim[self.level[p]] = p
        self.scan_from(p, 0)

    @action(p=lambda s: s.processes)
    def scan(self, p: int) -> None:
        require(self.pc[p] == "scan")
        other = self.scanning[p]
        del self.scanning[p]
        if self.blocks(other, p):
            self.pc[p] = "check"
        else:
            self.scan_from(p, other + 1)

    @action(p=lambda s: s.processes)
    def check(self, p: int) -> None:
        require(self.pc[p] == "check")
        if self.victim[self.level[p]] == p:
            self.scan_from(p, 0)
        else:
            self.pass_level(p)

    @action(p=lambda s: s.processes)
    def leave(self, p: int) -> None:
        require(self.pc[p] == "critical")
        self.level[p] = 0
        self.pc[p] = "climb"

    def blocks(self, other: int, p: int) -> bool:
        return self.level[other] >= self.level[p]

    def scan_from(self, p: int, first: int) -> None:
        other = first + 1 if first == p else first
        if other in self.processes:
            self.pc[p] = "scan"
            self.scanning[p] = other
        else:
            self.pass_level(p)

    def pass_level(self, p: int) -> None:
        self.pc[p] = "critical" if self.level[p] == len(self.processes) - 1 else "climb"

    @invariant(p=lambda s: s.processes, q=lambda s: s.processes)
    def mutual_exclusion(self, p: int, q: int) -> None:
        if p < q and self.pc[p] == "critical":
            assert self.pc[q] != "critical", f"processes {p} and {q} both hold the lock"


class IgnoresEquals(FilterLock, violates="mutual_exclusion"):
    """`>` for `>=`: a process waits only for those above it."""

    def blocks(self, other: int, p: int) -> bool:
        return self.level[other] > self.level[p]
