"""Formulas, a constraint and a refinement."""

from mcheck import Protocol, action, choose, constraint, invariant, ltl, refines, require


class Supervisor(Protocol):
    def __init__(self):
        self.owner, self.moves = None, 0

    @action(fair="weak")
    def rebalance(self):
        self.owner = choose({"a", "b", "c"} - {self.owner})
        self.moves = min(self.moves + 1, 4)

    assigned = ltl.eventually(ltl.always(lambda s: s.owner is not None))
    settles = ltl.eventually(ltl.always(lambda s: s.owner == "a"))


class Backlog(Protocol):
    def __init__(self):
        self.sent = self.handled = 0

    @action
    def send(self):
        self.sent += 1

    @action
    def handle(self):
        require(self.handled < self.sent)
        self.handled += 1

    @constraint
    def few(self):
        return self.sent < 6

    @invariant
    def in_order(self):
        return self.handled <= self.sent


class Once(Protocol):
    def __init__(self):
        self.runs = 0

    @action
    def run(self):
        require(not self.runs)
        self.runs = 1


class Retrying(Protocol):
    def __init__(self):
        self.tries = self.runs = 0

    @action
    def attempt(self):
        require(self.tries < 4)
        self.tries += 1
        self.runs += self.tries > 2

    @refines(Once)
    def runs_once(self):
        return {"runs": self.runs}
