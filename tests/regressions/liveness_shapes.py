"""The graphs on which simple liveness algorithms go wrong."""

from mcheck import Protocol, action, choose, eventually, require

EXPECTED = {
    "Diamond": {"arrives": {"verdict": "violated", "worst_case": 3}},
    "JoinAfterGoal": {"arrives": "violated"},
    "SelfLoopBranch": {"arrives": "violated", "transitions": 1},
    "NestedComponent": {"arrives": "violated"},
    "NoNestedComponent": {"arrives": "holds"},
    "UnfairUncountedLoop": {"arrives": {"verdict": "holds", "worst_case": 1}},
}


class _Walk(Protocol):
    edges = {}

    def __init__(self):
        self.at = "start"

    @action
    def walk(self):
        self.at = choose(self.edges.get(self.at, []))

    @eventually
    def arrives(self):
        return self.at == "goal"


class Diamond(_Walk):
    """The join is first reached by the short side."""

    edges = {"start": ["join", "detour"], "detour": ["join"], "join": ["goal"]}

    @eventually(within=2)
    def arrives(self):
        return self.at == "goal"


class JoinAfterGoal(_Walk):
    """The end is first reached through the goal."""

    edges = {"start": ["goal", "a"], "goal": ["end"], "a": ["b"], "b": ["end"]}


class SelfLoopBranch(_Walk):
    @action(fair="strong")
    def walk(self):
        self.at = choose([self.at, "goal"])


class NoNestedComponent(_Walk):
    edges = {"start": ["door"], "door": ["start"]}

    @action(fair="strong")
    def leave(self):
        require(self.at == "door")
        self.at = "goal"


class NestedComponent(NoNestedComponent):
    """The whole component is unfair, but the loop inside it that avoids the door is fair."""

    edges = {"start": ["door", "inner"], "door": ["start"], "inner": ["start"]}


class UnfairUncountedLoop(_Walk):
    edges = {"start": ["other"], "other": ["start"]}

    @action(fair="weak")
    def tick(self):
        self.at = "goal"

    @eventually(within=1, counting="tick")
    def arrives(self):
        return self.at == "goal"
