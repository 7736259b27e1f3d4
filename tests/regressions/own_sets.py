"""A step makes a set, and a library walks it."""

import graphlib
import json

import pydantic

from mcheck import Protocol, action, require


class Plan(pydantic.BaseModel):
    steps: list[str]


class Validated(Protocol):
    def __init__(self):
        self.jobs, self.first = {"a": True, "b": True, "c": False}, None

    def pick(self):
        return Plan(steps={job for job, is_ready in self.jobs.items() if is_ready}).steps[0]

    @action
    def plan(self):
        require(self.first is None)
        self.first = self.pick()


class OfKeys(Validated):
    def pick(self):
        return Plan(steps=self.jobs.keys() - ["c"]).steps[0]


class Dumped(Validated):
    def pick(self):
        return json.dumps({"ready": set(self.jobs)}, default=list)


class Sorted(Validated):
    def pick(self):
        return next(graphlib.TopologicalSorter({"c": {"a", "b"}}).static_order())


class AtTheStart(Validated):
    def __init__(self):
        self.jobs, self.first = {"a": True, "b": True}, None
        self.first = self.pick()


class Backwards(AtTheStart):
    """Whatever the hash seed, Python walks this set in the opposite of sorted order."""

    def pick(self):
        return json.dumps({"ready": {number for number in (8, 0)}}, default=list)  # noqa: C416


class Counted(Validated):
    def pick(self):
        return len(Plan(steps=set(self.jobs)).steps)


EXPECTED = {
    **{
        key: {"refused": ["order of a set"]}
        for key in ["Validated", "OfKeys", "Dumped", "Sorted", "AtTheStart", "Backwards"]
    },
    "Counted": {"states": 2},
}
