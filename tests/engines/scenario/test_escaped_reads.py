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

    async def drain(self, stream, stop):
        try:
            async for _ in stream:
                pass
        except OSError:
            self.add()
            await stop

    def size(self):
        return len(self.items)
"""
PROGRAM = """
import asyncio
from mcheck import Scenario, at_end, process, tool
from mcheck._engines.scenario.world.kernel import world
from shelves import Shelf

class Service:
    async def ping(self):
        pass

    async def fail(self):
        raise OSError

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

class Thrown(Shared):
    async def stream(self):
        yield await self.service.fail()

    async def look(self):
        await self.service.ping()
        self.seen = self.shelf.size()

    @process
    async def main(self):
        looking = asyncio.create_task(self.look())
        draining = asyncio.create_task(self.shelf.drain(self.stream(), asyncio.Future()))
        await looking
        await asyncio.sleep(5)
"""


@pytest.fixture
def module(tmp_path):
    (tmp_path / "site-packages").mkdir()
    with (
        imported(tmp_path / "site-packages" / "shelves.py", LIBRARY),
        imported(tmp_path / "sharing.py", PROGRAM) as module,
    ):
        yield module


@pytest.mark.parametrize("seed", range(4))
def test_the_outcomes_are_those_of_every_execution(module, seed):
    rng = random.Random(seed)
    program = [
        rng.choices(["bump", "add", "idle", "count"], k=2),
        rng.choices(["count", "count", "size"], k=3),
    ]
    plain, bounded, blocks = outcomes(module.Shared, program, unreduced(0), reduced(0), BY_BLOCKS)
    assert len(plain) > 1 and plain == bounded == blocks, program


def test_a_librarys_handler_of_an_exception_from_a_stream_is_seen_to_run(module):
    assert outcomes(module.Thrown, [], BY_BLOCKS) == [{"outcome 0", "outcome 1"}]


def test_a_later_read_commutes_with_a_library_that_leaves_its_object_alone(module):
    executions = []

    class Counting(OptimalSearch):
        def absorb(self, leaf, outcome):
            executions.append(outcome)
            super().absorb(leaf, outcome)

    outcomes(module.Shared, [["idle"] * 3, ["size"] * 3], (lambda: Counting(by_blocks=True), frozenset()))
    assert len(executions) < 20  # the ways to interleave three steps with three
