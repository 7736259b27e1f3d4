"""The dining philosophers: n sit at a round table, and each needs the forks on both sides to eat.

Two things can go wrong. Everyone may wait for ever (deadlock), or one may wait while the others eat
again and again (starvation). Seats have neighbours, so philosophers are numbers and not `Symmetric`.
"""

from mcheck import Protocol, action, at_end, eventually, invariant, require


class DiningPhilosophers(Protocol):
    """Everyone picks up the lower-numbered fork first, so no circle of waiting can form."""

    def __init__(self, n: int = 3) -> None:
        if n < 2:
            raise ValueError("the table needs at least two seats")
        self.seats = range(n)
        self.doing = dict.fromkeys(self.seats, "thinking")
        self.holder: dict[int, int] = {}  # of each fork that is not on the table

    def forks(self, p: int) -> list[int]:
        """A philosopher's forks, in the order picked up."""
        return sorted([p, (p + 1) % len(self.seats)])

    @action(p=lambda s: s.seats, optional=True)  # one may think for ever
    def get_hungry(self, p: int) -> None:
        require(self.doing[p] == "thinking")
        self.doing[p] = "hungry"

    @action(p=lambda s: s.seats, fair="strong")  # a fork that is free again and again gets taken
    def take_fork(self, p: int) -> None:
        require(self.doing[p] == "hungry")
        first, second = self.forks(p)
        fork = second if self.holder.get(first) == p else first
        require(fork not in self.holder)
        self.holder[fork] = p
        if fork == second:
            self.doing[p] = "eating"

    @action(p=lambda s: s.seats, fair="weak")  # nobody eats for ever
    def finish(self, p: int) -> None:
        require(self.doing[p] == "eating")
        for fork in self.forks(p):
            del self.holder[fork]
        self.doing[p] = "thinking"

    @invariant(p=lambda s: s.seats)
    def neighbours_take_turns(self, p: int) -> bool:
        return self.doing[p] != "eating" or self.doing[(p + 1) % len(self.seats)] != "eating"

    @at_end(p=lambda s: s.seats)
    def nobody_is_stuck(self, p: int) -> None:
        assert self.doing[p] == "thinking", f"philosopher {p} waits for a fork that nobody will put down"

    @eventually(p=lambda s: s.seats, after=lambda s, p: s.doing[p] == "hungry")
    def the_hungry_eat(self, p: int) -> bool:
        return self.doing[p] == "eating"


class LeftForkFirst(DiningPhilosophers, violates=("nobody_is_stuck", "the_hungry_eat")):
    """Deadlock: everyone holds a left fork and waits for the right one."""

    def forks(self, p: int) -> list[int]:
        return [p, (p + 1) % len(self.seats)]


class QuickNeighbour(DiningPhilosophers, violates="the_hungry_eat"):
    """Starvation: weak fairness promises a fork only if it stays free, and a neighbour keeps taking it."""

    @action(p=lambda s: s.seats, fair="weak")
    def take_fork(self, p: int) -> None:
        super().take_fork(p)
