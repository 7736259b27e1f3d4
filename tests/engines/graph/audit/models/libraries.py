"""Hidden state and impure calls inside installed libraries."""

import datetime
import itertools
import uuid

import networkx
import numpy
from _counter import Counter
from pydantic import BaseModel, Field, TypeAdapter


class _Note(BaseModel):
    text: str = ""
    at: datetime.datetime = Field(default_factory=datetime.datetime.now)


class PydanticReadsTheClock(Counter):
    def work(self):
        _Note()  # refused: reads the clock (datetime.now


class _Job(BaseModel):
    key: uuid.UUID = Field(default_factory=uuid.uuid4)


class PydanticMakesAUuid(Counter):
    def work(self):
        _Job()  # refused: makes a uuid


class _Ticket(BaseModel):
    number: int = Field(default_factory=itertools.count().__next__)


class PydanticCounts(Counter):
    def work(self):
        _Ticket()  # refused: _Ticket.number


NUMBERS = TypeAdapter(list[int])


class PydanticIsGivenTheTime(Counter):  # states: 3
    def work(self):
        self.note = _Note(at=datetime.datetime(2020, 1, 1))
        self.note.text = str(NUMBERS.validate_python(["1"]))


class NumpyRandom(Counter):
    def work(self):
        numpy.random.rand()  # refused: numpy.random


class NumpyGeneratorWithNoSeed(Counter):
    def work(self):
        numpy.random.default_rng()  # refused: random value


WEIGHTS = numpy.zeros(3)


class NumpyArray(Counter):
    def work(self):
        WEIGHTS[0] += 1  # refused: the global WEIGHTS


COSTS = numpy.arange(3)


class NumpyReads(Counter):  # states: 3
    def work(self):
        assert COSTS.sum() == 3 and numpy.random.default_rng(1).random() < 1


LINKS = networkx.path_graph(3)


class GraphChanged(Counter):
    def work(self):
        LINKS.add_edge(0, 2)  # refused: the global LINKS


RING = networkx.cycle_graph(4)


class GraphRead(Counter):  # states: 3
    def work(self):
        assert networkx.shortest_path_length(RING, 0, 2) == RING.degree[0] == len(RING.edges(0))
