"""A refinement compares contents at every depth, and a vacuous pass is marked wherever its premise is."""

from collections import Counter, OrderedDict, defaultdict, deque
from enum import IntEnum
from typing import NamedTuple

from mcheck import Protocol, action, ltl, refines, require


def vacuous(message):
    return {"claim": {"verdict": "holds", "message": message}, "reference": False}


NEVER_ASKED = vacuous("only because its premise `s.asked[i]` is never true")
EXPECTED = {
    "Tally": {"spec": "holds", "reference": False},
    "Miscounts": {"spec": {"verdict": "violated", "steps": 1}, "reference": False},
    "CountsDownToZero": {"spec": "holds", "reference": False},
    "ZeroInAPlainDict": {"spec": {"verdict": "violated", "steps": 2}, "reference": False},
    "ZeroBesideACounter": {"spec": {"verdict": "violated", "steps": 1}, "reference": False},
    "InsideAlways": NEVER_ASKED,
    "SpeltOut": NEVER_ASKED,
    "Nested": vacuous("only because its premise `s.lit` is never true where it counts"),
    "InPart": vacuous("in part only because its premise `s.asked[0]` is never true"),
    "NoValues": vacuous("only because its domain is empty"),
    "Means": vacuous(""),
}


class _Spec(Protocol):
    def __init__(self):
        self.box = {"votes": {"a": 0, "b": 0}, "log": [], "voted": set(), "open": True}

    @action(key="ab")
    def vote(self, key):
        require(key not in self.box["voted"])
        self.box["votes"][key] += 1
        self.box["log"].append((key, 1))  # which only the abstract protocol's own list can do
        self.box["voted"].add(key)


class Weight(IntEnum):
    ONE = 1


class Entry(NamedTuple):
    key: str
    weight: Weight


class Tally(Protocol):
    def __init__(self):
        self.votes, self.log = Counter(a=0, b=0), deque()

    @action(key="ab")
    def vote(self, key):
        require(not self.votes[key])
        self.votes[key] += 1.0
        self.log.append(Entry(key, Weight.ONE))

    def counted(self):
        return self.votes if self.log else defaultdict(int, self.votes)

    @refines(_Spec)
    def spec(self):
        voted = frozenset(entry.key for entry in self.log)
        return {"box": OrderedDict(open=1, log=self.log, votes=self.counted(), voted=voted)}


class Miscounts(Tally):
    def counted(self):
        return Counter({key: 1.5 * count for key, count in self.votes.items()})


class _Bag(Protocol):
    def __init__(self, make=Counter):
        self.box = {"held": make(), "seen": {}}

    @action
    def take(self):
        require(not self.box["held"])
        self.box["held"]["a"] = 1

    @action
    def give_back(self):
        require(self.box["held"])
        del self.box["held"]["a"]


class _PlainBag(_Bag):
    def __init__(self):
        super().__init__(dict)


class _Toggles(Protocol):
    def __init__(self):
        self.held = Counter()

    @action
    def toggle(self):
        self.held["a"] = 1 - self.held["a"]


class CountsDownToZero(_Toggles):
    @refines(_Bag)
    def spec(self):
        return {"box": {"held": self.held, "seen": {}}}


class ZeroInAPlainDict(_Toggles):
    @refines(_PlainBag)
    def spec(self):
        return {"box": {"held": self.held, "seen": {}}}


class ZeroBesideACounter(_Toggles):
    @refines(_Bag)
    def spec(self):
        return {"box": {"held": self.held, "seen": dict.fromkeys(self.held, 0)}}


class _Blinks(Protocol):
    def __init__(self):
        self.asked, self.lit = [False, False], False

    @action(fair="weak")
    def blink(self):
        self.lit = not self.lit


def never(s):
    return False


class InsideAlways(_Blinks):
    claim = ltl.always(ltl.forall(range(2), lambda i: ltl.implies(lambda s: s.asked[i], never)))


class SpeltOut(_Blinks):
    claim = ltl.eventually(ltl.always(ltl.exists(range(2), lambda i: ~ltl.now(lambda s: s.asked[i]) | never)))


class Nested(_Blinks):
    claim = ltl.always(ltl.implies(lambda s: not s.lit, ltl.implies(lambda s: s.lit, never)))


class InPart(_Blinks):
    claim = ltl.always(ltl.eventually(lambda s: s.lit) & ltl.leads_to(lambda s: s.asked[0], never))


class NoValues(_Blinks):
    claim = ltl.always(ltl.forall((), lambda i: never))


class Means(_Blinks):
    claim = ltl.implies(lambda s: not s.lit, ltl.leads_to(lambda s: s.lit, lambda s: not s.lit))
