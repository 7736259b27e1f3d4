"""A step that is not deterministic, touches what is outside the state, or relies on an order is refused."""

import random
import time

from mcheck import Protocol, Symmetric, action, invariant

EXPECTED = {
    "Clock": {"refused": ["Clock.step", "clock"]},
    "Dice": {"refused": ["Dice.step", "random"]},
    "Global": {"refused": ["Global.step", "LOG"]},
    "FirstIdentity": {"refused": ["FirstIdentity.step"]},
    "SortsByName": {"refused": ["SortsByName.step"]},
    "WritingProperty": {"refused": ["WritingProperty.fine"]},
}
LOG = []


class _Base(Protocol):
    def __init__(self):
        self.nodes = Symmetric("node", 3)
        self.value = None


class Clock(_Base):
    @action
    def step(self):
        self.value = time.time() > 0  # refused


class Dice(_Base):
    @action
    def step(self):
        self.value = random.random() < 2  # refused


class Global(_Base):
    @action
    def step(self):
        LOG.append(1)
        self.value = 1


class FirstIdentity(_Base):
    @action
    def step(self):
        self.value = next(iter(self.nodes))


class SortsByName(_Base):
    @action
    def step(self):
        self.value = min(self.nodes, key=str)


class WritingProperty(_Base):
    @action
    def step(self):
        self.value = 1

    @invariant
    def fine(self):
        self.value = 2
        return True
