"""A process looks up a tool before its first call, and steps change where that leads."""

from mcheck import Protocol, at_end, process, tool, wait_until


class Failover(Protocol):
    def __init__(self):
        self.primary, self.standby, self.drained = tool([]), tool([]), None
        self.old = self.primary

    @process
    def write(self):
        self.primary.append(1)

    @process
    def switch(self):
        self.primary = self.standby
        self.drained = len(self.old)

    @at_end
    def nothing_is_left_behind(self):
        return len(self.old) == self.drained


class KeptApart(Failover):
    @process
    def write(self):
        wait_until(lambda: True)
        self.primary.append(1)


class Harmless(Failover):
    @at_end
    def nothing_is_left_behind(self):
        return len(self.old) + len(self.standby) == 1


class RoundRobin(Protocol):
    def __init__(self):
        self.pool = [tool([]), tool([])]

    @process
    def send(self):
        self.pool.append(self.pool.pop(0))
        self.pool[0].append("job")

    @at_end
    def sent_once(self):
        return sum(map(len, self.pool)) == 1


EXPECTED = {
    "Failover": {"refused": ["primary", "wait_until"]},
    "KeptApart": {"nothing_is_left_behind": "violated", "reference": False},
    "Harmless": {"nothing_is_left_behind": "holds", "reference": False},
    "RoundRobin": {"sent_once": "holds", "reference": False},
}
