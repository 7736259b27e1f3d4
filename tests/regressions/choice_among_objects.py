"""A `choose` in a loop over a set, whose order on real objects is not the search's."""

from mcheck import Protocol, action, at_end, choose, require


class Job:
    def __init__(self, n):
        self.n, self.done = n, False


class Jobs(Protocol):
    def __init__(self):
        self.jobs = {Job(i) for i in range(4)}
        self.phase = 0

    @action
    def work(self):
        require(self.phase == 0)
        self.phase = 1
        for job in self.jobs:
            if choose([False, True]):
                job.done = True

    @action
    def close(self):
        require(self.phase == 1)
        self.phase = 2

    @at_end
    def p(self):
        return {job.n for job in self.jobs if job.done} != {0, 2}


EXPECTED = {"Jobs": {"p": {"verdict": "violated", "steps": 2}, "reference": False}}
