"""A step that changes only the order of a dict is a step."""

from _far import Far

from mcheck import Protocol, action, at_end, eventually, fault, invariant, require, sometimes, transition


class RoundRobin(Protocol):
    def __init__(self):
        self.workers, self.done = {"a": 0, "b": 0}, False

    @action(fair="weak")
    def rotate(self):
        require(not self.done)
        first = next(iter(self.workers))
        self.workers[first] = self.workers.pop(first)


class Starves(RoundRobin):
    @action
    def finish(self):
        self.done = True

    @eventually
    def finishes(self):
        return self.done


class StarvesByRebuilding(Starves):
    @action(fair="weak")
    def rotate(self):
        require(not self.done)
        self.workers = dict(reversed(self.workers.items()))


class Ends(RoundRobin):
    @fault
    def shut_down(self):
        self.done = True

    @at_end
    def was_shut_down(self):
        return self.done


class NeverIdle(RoundRobin):
    @action(idle=True, fair="weak")
    def give_up(self):
        self.done = True


class NeverGivesUp(NeverIdle):
    @invariant
    def goes_on(self):
        return not self.done


class NeverGivesUpAtOnce(NeverGivesUp):
    pass


class CannotGiveUp(NeverIdle):
    @sometimes
    def finishes(self):
        return self.done


class WaitsForever(NeverIdle):
    @eventually
    def finishes(self):
        return self.done


class MovesLate(Far):
    """Only in the last state is a key put back with the value that it had."""

    def __init__(self):
        super().__init__()
        self.workers = {"a": 0, "b": 0}

    @action
    def touch(self):
        require(not self.workers["a"])
        self.workers["a"] = self.workers.pop("a") + 1 - self.far

    @transition
    def first_stays_first(self, before):
        unchanged = (self.a, self.b, self.workers) == (before.a, before.b, before.workers)
        return not unchanged or next(iter(self.workers)) == next(iter(before.workers))


LOOPS = {"finishes": "violated", "reference": False}
EXPECTED = {
    "RoundRobin": {"no_exceptions": "holds", "reference": False},
    "Starves": LOOPS,
    "StarvesByRebuilding": LOOPS,
    "NeverIdle": {"no_exceptions": "holds", "reference": False},
    "NeverGivesUp": {"goes_on": "holds", "reference": False},
    "NeverGivesUpAtOnce": {"goes_on": "holds", "options": {"keep_going": False}},
    "CannotGiveUp": {"finishes": "violated", "reference": False},
    "WaitsForever": LOOPS,
    "Ends": {"was_shut_down": "holds", "options": {"keep_going": False}},
    "MovesLate": {"first_stays_first": {"verdict": "violated", "steps": 101}, "reference": False},
}
