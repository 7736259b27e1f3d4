"""Reads of a library's objects, and awaits through its coroutines, lose no outcome to the reduction."""

import random

import pytest
from generated_programs import BY_BLOCKS, outcomes, reduced, unreduced
from trials import imported

from mcheck._engines.scenario.search.optimal import OptimalSearch

LIBRARY = """
class Shelf:
    def __init__(self):
        self.count, self.items, self.other = float("-1"), [], 0

    def bump(self):
        self.count -= 0.5  # in two parts, so that the new number has the address of the old
        self.count -= 0.5

    def add(self):
        self.items.append(len(self.items))

    def idle(self):
        pass

    async def around(self, work):
        await work
        self.bump()
"""
PROGRAM = """
import asyncio
from mcheck import Scenario, at_end, process, tool
from mcheck._engines.scenario.world.kernel import world
from shelves import Shelf

class Service:
    async def ping(self):
        pass

class Shared(Scenario):
    def __init__(self, program=()):
        self.program, self.seen = program, [[] for _ in program]
        self.shelf, self.service = Shelf(), tool(Service())

    async def run(self, me):
        for operation in self.program[me]:
            await self.service.ping()
            if operation == "count":
                self.seen[me].append(self.shelf.count)
            elif operation == "size":
                self.seen[me].append(len(self.shelf.items))
            else:
                getattr(self.shelf, operation)()

    @process
    async def main(self):
        await asyncio.gather(self.shelf.around(self.run(0)), self.run(1))

    @at_end
    def report(self):
        world.assumed.add(f"outcome {self.seen}")
        return True
"""


@pytest.fixture
def shared(tmp_path):
    (tmp_path / "site-packages").mkdir()
    with (
        imported(tmp_path / "site-packages" / "shelves.py", LIBRARY),
        imported(tmp_path / "sharing.py", PROGRAM) as module,
    ):
        yield module.Shared


@pytest.mark.parametrize("seed", range(4))
def test_the_outcomes_are_those_of_every_execution(shared, seed):
    rng = random.Random(seed)
    program = [
        rng.choices(["bump", "add", "idle", "count"], k=2),
        rng.choices(["count", "count", "size"], k=3),
    ]
    plain, bounded, blocks = outcomes(shared, program, unreduced(0), reduced(0), BY_BLOCKS)
    assert len(plain) > 1 and plain == bounded == blocks, program


def test_a_later_read_commutes_with_a_library_that_leaves_its_object_alone(shared):
    executions = []

    class Counting(OptimalSearch):
        def absorb(self, leaf, outcome):
            executions.append(outcome)
            super().absorb(leaf, outcome)

    outcomes(shared, [["idle"] * 3, ["size"] * 3], (lambda: Counting(by_blocks=True), frozenset()))
    assert len(executions) < 20  # the ways to interleave three steps with three
