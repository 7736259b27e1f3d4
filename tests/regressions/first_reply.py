"""A dict's order decides a verdict only deep in the search, where audits are a sample."""

from mcheck import Protocol, action, invariant, require


class FirstReply(Protocol):
    def __init__(self, top=256):
        self.top, self.version, self.replies, self.read = top, 0, {}, None

    @action
    def write(self):
        require(self.version < self.top and not self.replies)
        self.version, self.read = self.version + 1, None

    @action(r="abc")
    def reply(self, r):
        require(r not in self.replies)
        self.replies[r] = self.version % self.top if r == "b" else self.version

    @action
    def finish(self):
        require(len(self.replies) == 3)
        self.read, self.replies = next(iter(self.replies.values())), {}

    @invariant
    def read_is_current(self):
        return self.read in (None, self.version)


EXPECTED = {"FirstReply": {"read_is_current": {"verdict": "violated", "steps": 260}, "reference": False}}
