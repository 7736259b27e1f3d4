"""A set is walked by code that is not rewritten."""

import statistics
from graphlib import TopologicalSorter
from operator import attrgetter

import networkx
from _far import Far
from pydantic import BaseModel

from mcheck import Protocol, action, invariant, require


class Plan(list):
    pass


class Subclass(Protocol):
    def __init__(self):
        self.first = None

    @action
    def pick(self):
        self.first = Plan({"a", "b"})[0]

    @invariant
    def never_b(self):
        return self.first != "b"


class Deep(Protocol):
    def __init__(self):
        self.n, self.votes, self.winner = 0, {"x"}, None

    @action
    def advance(self):
        require(self.n < 100)
        self.n += 1
        self.votes, self.winner = {"x"} | set("y" * (self.n // 100)), None

    @action
    def pick(self):
        self.winner = (self.n, statistics.mode(self.votes))

    @invariant
    def x_wins(self):
        return self.winner is None or self.winner[1] == "x"


class Local(Subclass):
    def pick(self):
        self.first = statistics.mode({"a", "b"})


def first_task(graph):
    return next(TopologicalSorter(graph).static_order())


class InsideATuple(Far):
    """In the last state alone the set has two members. Neither comes first for sure."""

    def __init__(self):
        super().__init__()
        self.graphs, self.first = ((("z", frozenset("x")),), (("z", frozenset("xy")),)), None

    def chosen(self):
        return first_task(dict(self.graphs[self.far]))

    @action
    def pick(self):
        self.first = self.chosen()


class Team(BaseModel):
    members: set[str]


class InsideAModel(InsideATuple):
    def __init__(self):
        super().__init__()
        self.graphs = [Team(members={"x"}), Team(members={"x", "y"})]

    def chosen(self):
        assert vars(self)  # which only Python can do
        return self.graphs[self.far].model_dump(mode="json")["members"][0]


GRAPHS = [{"z": {"x"}}, {"z": {"x", "y"}}]


class InsideAGlobal(InsideATuple):
    def __init__(self):
        super().__init__()
        self.graphs = None

    def chosen(self):
        return first_task(GRAPHS[self.far])


TEAMS = [Team(members={"x"}), Team(members={"x", "y"})]


class InsideAGlobalModel(InsideAGlobal):
    def chosen(self):
        return TEAMS[self.far].model_dump(mode="json")["members"][0]


class Crew:
    def __init__(self, members):
        self.members = frozenset(members)


CREWS = [Crew("x"), Crew("xy")]


class InsideAGlobalObject(InsideAGlobal):
    def chosen(self):
        return statistics.mode(*map(attrgetter("members"), [CREWS[self.far]]))


class LooksIntoGlobals(InsideAGlobal):
    def chosen(self):
        members = TEAMS[self.far].model_dump(mode="json")["members"]
        return len(members) + ("y" in CREWS[self.far].members) + (type(TEAMS[1].members) is not set)

    @invariant
    def small(self):
        return self.first in (None, 1, 3)


class FromKeys(InsideAGlobal):
    def chosen(self):
        return first_task({"z": dict.fromkeys("xy"[: 1 + self.far]).keys() - ()})


class Counted(InsideATuple):
    def chosen(self):
        return len(list(TopologicalSorter(dict(self.graphs[self.far])).static_order()))

    @invariant
    def small(self):
        return self.first in (None, 2, 3)


class MadeByAValidator(InsideAGlobal):
    def chosen(self):
        return Team(members=list("xy"[: 1 + self.far])).model_dump_json()


class MadeAndPopped(InsideAGlobal):
    def chosen(self):
        return min(networkx.dominating_set(networkx.complete_graph("xyz"[: 1 + 2 * self.far])))


class MadeAndCounted(Counted):
    def chosen(self):
        return 1 + len(networkx.dominating_set(networkx.complete_graph("xyz")))


REFUSED = {"refused": ["order of a set"]}
HOLDS = {"small": "holds", "reference": False}
EXPECTED = {
    **dict.fromkeys(["Subclass", "Deep", "Local"], REFUSED),
    **dict.fromkeys(["InsideATuple", "InsideAModel", "InsideAGlobal", "FromKeys"], REFUSED),
    **dict.fromkeys(
        ["InsideAGlobalModel", "InsideAGlobalObject", "MadeByAValidator", "MadeAndPopped"], REFUSED
    ),
    **dict.fromkeys(["Counted", "LooksIntoGlobals", "MadeAndCounted"], HOLDS),
}
