"""A tool compares, matches and copies as its object does, and each process that is asked for runs."""

import asyncio
import copy
import dataclasses
import enum
import json
import pprint
from collections import Counter
from typing import NamedTuple

from mcheck import Protocol, at_end, choose, invariant, process, require, sometimes, tool, transition

OWN = {"reference": False}
HOLDS = OWN | {"verdict": "holds"}
HANGS = OWN | {"no_deadlock": {"verdict": "violated", "steps": 1}}
WAY_IN = {"refused": ["way into the tool"]}
EXPECTED = {
    "Operators": HOLDS,
    "TwoCalls": OWN | {"torn": "holds"},
    "Json": {"refused": ["json"]},
    "Rollback": OWN | {"nothing_lost": "violated"},
    "PollsACopy": OWN | {"no_deadlock": "violated"},
    "Transaction": WAY_IN,
    "Registry": WAY_IN,
    "SubClient": {"refused": ["async methods"]},
    "ReadOnlyReply": HOLDS,
    "EqualArguments": HOLDS | {"schedules": 120},
    "EqualArgumentsFromTheState": OWN | {"once": "violated"},
    "ChoosesWhatBlocks": HANGS,
    "ChoosesWhatBlocksInATask": HANGS,
    "ChoosesWhatComesLater": HOLDS,
    "ChoosesWhatWritesAndBlocks": {"refused": ["before its require()"]},
}


def facts(numbers, others, mapping, small, large, counts, more):
    found = [numbers == others, numbers != others, numbers < others, numbers + others, numbers in (others,)]
    found += [small <= large, small & large, large - small, counts == more, counts + more]
    match numbers:
        case [first, *rest]:
            found.append((first, rest))
    match mapping:
        case {"missing": value}:
            found.append(("wrong", value))
        case {"a": value}:
            found.append(value)
    return [*found, pprint.pformat([numbers]), copy.copy(mapping), copy.deepcopy([small])]


def operands():
    return [1, 2], [1, 2], {"a": 1, "b": 2}, {1}, {1, 2}, Counter("ab"), Counter("ba")


class Operators(Protocol):
    def __init__(self):
        self.tools = [tool(one) for one in operands()]

    @process
    def in_a_step(self):
        assert facts(*self.tools) == facts(*operands())

    @invariant
    def in_a_property(self):
        return facts(*self.tools) == facts(*operands())

    @transition
    def unchanged(self, before):
        return self.tools == before.tools


class TwoCalls(Protocol):
    """The two are never equal, but can be read at different moments."""

    def __init__(self):
        self.left, self.right, self.equal = tool([0]), tool([1]), None

    @process
    def writer(self):
        self.right[0] = 2
        self.left[0] = 1

    @process
    def reader(self):
        self.equal = self.left == self.right

    @sometimes
    def torn(self):
        return self.equal is True


class Json(Protocol):
    def __init__(self):
        self.memory = tool({"key": "secret"})

    @invariant
    def no_leak(self):
        return "secret" not in json.dumps(self.memory, default=str)  # refused


class Rollback(Protocol):
    def __init__(self):
        self.document = tool({"a": 0, "b": 0})

    @process(me="ab")
    def edit(self, me):
        draft = copy.deepcopy(self.document)
        draft[me] = 1
        self.document.update(draft)

    @at_end
    def nothing_lost(self):
        return self.document == {"a": 1, "b": 1}


class PollsACopy(Rollback):
    @process
    def edit(self):
        while not copy.deepcopy(self.document)["a"]:
            pass


@dataclasses.dataclass
class Page:
    rows: list

    def first(self):
        return self.rows[0]


class Writer(Page):
    def commit(self):
        self.rows.append("row")


class Completions:
    async def create(self):
        return "text"


class Database:
    def __init__(self):
        self.rows, self.completions = ["row"], Completions()

    def begin(self):
        return Writer(self.rows)

    def draft(self):
        return Writer(list(self.rows))

    def page(self):
        return Page(self.rows)

    def adder(self):
        return {"add": Writer(self.rows).commit}

    def receive(self, index):
        require(index < len(self.rows))
        return self.rows[index]

    async def fetch(self, index):
        return self.receive(index)

    def take(self, count):
        self.rows.append(count)
        require(count)

    def add(self):
        self.rows.append("row")


class _Stored(Protocol):
    def __init__(self):
        self.database = tool(Database())


class Transaction(_Stored):
    @process
    def run(self):
        self.database.begin().commit()  # refused


class Registry(_Stored):
    @process
    def run(self):
        self.database.adder()["add"]()  # refused


class SubClient(_Stored):
    @process
    async def run(self):
        await self.database.completions.create()  # refused


class ReadOnlyReply(_Stored):
    @process
    def run(self):
        assert self.database.page().first() == "row"
        self.database.draft().commit()


class Deposit(NamedTuple):
    amount: int


class Withdraw(NamedTuple):
    amount: int


class Code(enum.IntEnum):
    GO = 1


COMMANDS = (Deposit(5), Withdraw(5), 1, 1, Code.GO)


class EqualArguments(Protocol):
    def __init__(self):
        self.log = tool([])

    @process(command=COMMANDS)
    def run(self, command):
        self.log.append(repr(command))

    @at_end
    def each_ran(self):
        return sorted(self.log) == sorted(map(repr, COMMANDS))


class EqualArgumentsFromTheState(Protocol):
    def __init__(self):
        self.deliveries, self.credits = ["event", "event"], tool([])

    @process(event=lambda s: s.deliveries)
    def handle(self, event):
        if event not in self.credits:
            self.credits.append(event)

    @invariant
    def once(self):
        return len(self.credits) <= 1


class ChoosesWhatBlocks(_Stored):
    @process
    def run(self):
        self.database.receive(choose([0, 1]))


class ChoosesWhatBlocksInATask(_Stored):
    @process
    async def run(self):
        await asyncio.create_task(self.database.fetch(choose([0, 1])))


class ChoosesWhatComesLater(ChoosesWhatBlocks):
    @process
    def writer(self):
        self.database.add()


class ChoosesWhatWritesAndBlocks(_Stored):
    @process
    def run(self):
        self.database.take(choose([1, 0]))  # refused
