"""States are the same when their contents are, whatever `==` says."""

from mcheck import Protocol, action, invariant

EXPECTED = {
    "Numbers": {"states": 3, "never_a_float": {"verdict": "violated", "steps": 1}},
    "Members": {"states": 4, "never_a_bool": {"verdict": "violated", "steps": 1}},
}


class Numbers(Protocol):
    def __init__(self):
        self.value = 1

    @action(i=range(3))
    def assign(self, i):
        self.value = (1, True, 1.0)[i]

    @invariant
    def never_a_float(self):
        return type(self.value) is not float


class Members(Protocol):
    """Adding an equal member keeps the old one."""

    def __init__(self):
        self.seen = set()

    @action(i=range(3))
    def add(self, i):
        self.seen.add((1, True, 1.0)[i])

    @invariant
    def never_a_bool(self):
        return not any(member is True for member in self.seen)
