"""Each copy of a set hashes its members again, which real objects do not, so hashing must change nothing."""

from mcheck import Protocol, action, invariant, require


class Key:
    def __init__(self, number, owner=None):
        self.number, self.owner = number, owner

    def __eq__(self, other):
        return self.number == other.number

    def __hash__(self):
        return self.number


class Counts(Key):
    calls = 0

    def __hash__(self):
        self.calls = min(self.calls + 1, 3)
        return self.number


class CountsComparisons(Counts):
    def __hash__(self):
        return 0

    def __eq__(self, other):
        self.calls = other.calls = max(self.calls, other.calls) + 1
        return self is other


class Caches(Key):
    cached = None

    def __hash__(self):
        if self.cached is None:
            self.cached = hash(self.number)
        return self.cached


class Marks(Key):
    def __hash__(self):
        self.owner.marked = True
        return self.number


class Logs(Key):
    def __hash__(self):
        self.owner.log[:] = ["hashed"]
        return self.number


class Reads(Key):
    def __hash__(self):
        return self.number + self.owner.offset


class Counted(Protocol):
    kind = Counts

    def __init__(self):
        self.keys, self.turns, self.marked, self.log, self.offset = set(), 0, False, [], 7

    @action
    def add(self):
        require(self.turns < 3)
        self.turns += 1
        self.keys.add(self.kind(self.turns, self))
        self.marked, self.log = False, []

    @invariant
    def all_there(self):
        return len(self.keys) == self.turns


class Compared(Counted):
    kind = CountsComparisons


class Cached(Counted):
    kind = Caches


class Marked(Counted):
    kind = Marks


class Logged(Counted):
    kind = Logs


class Read(Counted):
    kind = Reads


REFUSED = {"refused": ["__hash__ or __eq__ may change the state", "keys"]}
HOLDS = {"states": 4, "all_there": "holds", "reference": False}
EXPECTED = {
    **dict.fromkeys(["Counted", "Compared", "Marked", "Logged"], REFUSED),
    **dict.fromkeys(["Cached", "Read"], HOLDS),
}
