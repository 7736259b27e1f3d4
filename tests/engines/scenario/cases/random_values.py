"""Values from `random`. A class holds, unless it says what it violates."""

import random
import secrets
import string
import time
import uuid

from mcheck import Scenario, at_end, process


class JitterDecides(Scenario, violates="newest_last"):
    delays = {"old": (0, 20), "new": (19, 40)}

    def __init__(self):
        self.log = []

    def delay(self, low, high):
        return random.uniform(low, high)

    @process(me=("old", "new"))
    def writer(self, me):
        time.sleep(10 * self.delay(*self.delays[me]))
        self.log.append(me)

    @at_end
    def newest_last(self):
        return self.log[-1] == "new"


class WholeJitterDecides(JitterDecides, violates="newest_last"):
    def delay(self, low, high):
        return random.Random().randint(low, high)


class JitterCannotDecide(JitterDecides):
    delays = {"old": (0, 20), "new": (21, 40)}


class RarelySampled(Scenario, violates="no_exceptions"):
    @process
    def main(self):
        assert any(random.random() > 0.001 for _ in range(3))


class TheMiddleOne(Scenario, violates="no_exceptions"):
    @process
    def main(self):
        assert random.choice("abc") != "b"


class IdsStayApart(Scenario, preemptions=0):
    def __init__(self):
        self.ids = []

    @process(me="ab")
    def maker(self, me):
        word = "".join(random.choices(string.ascii_letters, k=8))
        numbers = random.random(), random.randrange(10**6), random.getrandbits(64)
        self.ids += [word, *numbers, uuid.uuid4(), secrets.token_hex(), random.gauss()]

    @at_end
    def all_differ(self):
        return len(self.ids) == len(set(self.ids))


class StateIsRestored(Scenario):
    @process
    def main(self):
        for generator in (random, random.Random()):
            saved = generator.getstate()
            drawn = generator.random(), generator.randrange(10)
            generator.setstate(saved)
            assert (generator.random(), generator.randrange(10)) == drawn
        random.seed(42)
        assert random.random() == 0.6394267984578837  # as in every CPython since 3.2


class AnotherThreadTakesTheSeededNumber(Scenario, violates="no_exceptions"):
    @process
    def a_drawer(self):
        random.getrandbits(64)

    @process
    def b_seeder(self):
        random.seed(42)
        assert random.random() == 0.6394267984578837
