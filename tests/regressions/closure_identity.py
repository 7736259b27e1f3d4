"""A closure is one object, wherever the state holds it."""

from mcheck import Protocol, action, invariant, require


class Innocent(Protocol):
    def __init__(self):
        self.listeners, self.handle, self.heard, self.phase = [], None, 0, 0

    @action
    def subscribe(self):
        require(self.phase == 0)

        def listener():
            self.heard += 1

        self.listeners.append(listener)
        self.handle, self.phase = listener, 1

    @action
    def unsubscribe(self):
        require(self.phase == 1)
        self.listeners.remove(self.handle)
        self.phase = 2


class Duplicate(Innocent):
    unsubscribe = None

    @action
    def reconnect(self):
        require(self.phase == 1)
        self.listeners.append(self.handle)  # the bug: it is already there
        self.phase = 2

    @invariant
    def subscribed_once(self):
        return self.listeners.count(self.handle) <= 1


EXPECTED = {
    "Innocent": {"verdict": "holds", "reference": False},
    "Duplicate": {"subscribed_once": {"verdict": "violated", "steps": 2}, "reference": False},
}
