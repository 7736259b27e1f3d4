"""Python guarantees the order of a dict and of attributes, so no sample may decide whether it matters."""

import json
from decimal import Decimal
from types import SimpleNamespace

from _far import SIDE, STATES, Far

from mcheck import Protocol, Symmetric, action, choose, invariant, require


def violated(steps):
    return {"fine": {"verdict": "violated", "steps": steps}, "reference": False}


END = 2 * SIDE
EXPECTED = {
    "Rotates": violated(END + 1),
    "RotatesInPython": violated(END + 1),
    "RotatesInside": violated(END + 1),
    "RotatesInACopy": violated(END + 2),
    "StartsEitherWay": violated(END),
    "Rounded": violated(END + 1),
    "KeepsItsPlace": {"verdict": "holds", "states": STATES, "reference": False},
    "CutShort": {"verdict": "incomplete", "fine": "incomplete", "options": {"max_states": STATES + 100}},
    "NeverLooks": {"verdict": "holds", "states": STATES, "options": {"max_states": STATES + 100}},
    "FewInPython": {"verdict": "holds", "states": 8, "options": {"max_states": 8}},
    "FewInTheCore": {"verdict": "holds", "states": 3**5, "options": {"max_states": 3**5}},
    "TwoInOneOrder": violated(END + 4),
    "PassedOnInTheCore": violated(END + 4),
    "MergedAndCleared": {"verdict": "holds", "states": 64, "options": {"max_states": 64}},
    "PassedOnInPython": violated(END + 4),
    "RaisesInOneOrder": {"refused": ["ZeroDivisionError"]},
    "PicksInOneOrder": {"refused": ["order of a set"]},
    "FilledFromASet": {"verdict": "holds", "states": 4, "reference": False},
    "FilledFromASetAndRead": {"refused": ["order of a set"]},
    "Promoted": violated(2),
    "Mirrors": violated(END + 4),
    "AddedLate": violated(END + 2),
    "MovedToTheEnd": violated(END + 1),
    "FirstOfEquals": violated(END + 1),
    "FirstOfEqualsInACall": violated(END + 1),
    "FirstOfEqualValues": violated(END + 1),
    "OwnAttributes": {"refused": ["order in which steps have added attributes"]},
    "SetAgain": {"refused": ["order in which steps have added attributes"]},
}


class Rotates(Far):
    """Only "bacde" is wrong, and only at the end. It is neither a reversal nor a rotation of the start."""

    def __init__(self):
        super().__init__()
        self.queue = dict.fromkeys("abcde", 0)

    @action
    def swap(self):
        self.queue = {"b": 0, **self.queue}

    def order(self):
        return list(self.queue)

    @invariant
    def fine(self):
        return (self.order(), self.far) != (list("bacde"), 1)


class RotatesInPython(Rotates):
    def order(self):
        return [*json.loads(json.dumps(self.queue))] if self.far else []


class RotatesInside(Rotates):
    def __init__(self):
        super().__init__()
        self.queue = [self.queue]

    def swap(self):
        self.queue[0] = {"b": 0, **self.queue[0]}

    def order(self):
        return list(self.queue[0])


class RotatesInACopy(Rotates):
    """The dict that varies is only ever copied, and the copy is never seen in a second order."""

    def __init__(self):
        super().__init__()
        self.copy = dict(self.queue)

    def swap(self):
        for key in "acde":
            self.queue[key] = self.queue.pop(key)

    @action
    def save(self):
        self.copy = {key: 0 * value for key, value in self.queue.items()}

    def order(self):
        return list(self.copy)


class StartsEitherWay(Rotates):
    def __init__(self):
        super().__init__()
        self.queue = dict.fromkeys(choose(["abcde", "bacde"]), 0)

    def swap(self):
        pass


class Rounded(Far):
    """With 28 digits, the 1 is lost if it comes between the two large parts."""

    def __init__(self):
        super().__init__()
        self.parts = {"up": Decimal("1e28"), "one": Decimal(1), "down": Decimal("-1e28")}

    @action
    def move(self):
        self.parts["one"] = self.parts.pop("one")

    @invariant
    def fine(self):
        return self.far * sum(self.parts.values()) == 0


class KeepsItsPlace(Far):
    """Writing a value does not move its key."""

    def __init__(self):
        super().__init__()
        self.row = dict.fromkeys("abcde", 0)

    @action
    def touch(self):
        self.row["b"] = 0
        assert (list(self.row)[1], self.far) != ("c", 1)


class CutShort(Rotates):
    """The states fit the limit, but not once they have their orders."""

    @invariant
    def fine(self):
        return len(self.order()[0]) == 1


class NeverLooks(RotatesInside):
    """Its order varies unseen, so there is no second search to cut short."""

    def swap(self):
        self.queue[0]["b"] = self.queue[0].pop("b")

    @invariant
    def fine(self):
        return sum(self.queue[0].values()) + self.a >= 0


class FewInPython(Protocol):
    """Every order of three keys is tried on the spot, so the 16 states that have them are not searched."""

    def __init__(self):
        self.open = {}

    @action(key="abc")
    def begin(self, key):
        self.open[key] = Decimal(1)

    @invariant
    def fine(self):
        return len(str(self.open)) < 100


class FewInTheCore(Protocol):
    """Each of five keys is absent, open or told. A loop with effects that commute needs no second search."""

    def __init__(self):
        self.open, self.told = {}, set()

    @action(key="abcde")
    def begin(self, key):
        self.open[key] = 1

    @action
    def tell(self):
        for key in self.open:
            self.told.add(key)


class TwoInOneOrder(Far):
    """Only one of the twelve orders that the dicts have together is wrong."""

    def __init__(self):
        super().__init__()
        self.one, self.other = {"a": 1}, {}

    @action(key="bc")
    def put_one(self, key):
        self.one[key] = 1

    @action(key="ab")
    def put_other(self, key):
        self.other[key] = 1

    @invariant
    def fine(self):
        return (list(self.one), list(self.other), self.far) != (list("acb"), list("ab"), 1)


class PassedOnInTheCore(Far):
    """`save` has the same effect in every order, but for the order of a dict inside another value."""

    def __init__(self):
        super().__init__()
        self.open, self.copy = {}, [dict.fromkeys("abc", 1)]

    @action(key="abc")
    def begin(self, key):
        self.open[key] = 1

    @action
    def save(self):
        require(len(self.open) == 3 and self.a > 5)
        for key in self.open:
            self.copy[0][key] = self.copy[0].pop(key)

    @invariant
    def fine(self):
        return (list(self.copy[0]), self.far) != (list("bac"), 1)


class MergedAndCleared(Protocol):
    """None of this shows an order, so the subsets of six keys are searched, and not their arrangements."""

    def __init__(self):
        self.votes = {}

    @action(key="abcdef")
    def vote(self, key):
        self.votes.update({key: 1})

    @action
    def reset(self):
        self.votes.clear()

    @invariant
    def fine(self):
        merged = {"z": 1, **self.votes} | self.votes
        return sum(merged.values()) <= 7 and all(1 // count for count in self.votes.values())


class PassedOnInPython(Far):
    """Nothing that `save` does shows the order of `open`, but for the order of its copy."""

    def __init__(self):
        super().__init__()
        self.open, self.copy = {}, [dict.fromkeys("abc", Decimal(1))]

    @action(key="abc")
    def begin(self, key):
        require(self.far)
        self.open[key] = Decimal(1)

    @action
    def save(self):
        require(len(self.open) == 3)
        self.copy = [dict(self.open)]

    @invariant
    def fine(self):
        return (list(self.copy[0]), self.far) != (list("bac"), 1)


class RaisesInOneOrder(Rotates):
    @invariant
    def fine(self):
        return 1 // ((self.order(), self.far) != (list("bacde"), 1)) == 1


class PicksInOneOrder(Rotates):
    @invariant
    def fine(self):
        is_it = (self.order(), self.far) == (list("bacde"), 1)
        return next(iter({"x", "xy"[is_it]})) == "x"


class FilledFromASet(Protocol):
    """Such a dict has no order to keep, and here none matters."""

    def __init__(self):
        self.open = {name: 0 for name in {"a", "b"}}  # noqa: C420

    @action(name="ab")
    def close(self, name):
        self.open.pop(name, None)

    @invariant
    def fine(self):
        return json.dumps(self.open).count(":") == len(self.open)


class FilledFromASetAndRead(Far):
    def __init__(self):
        super().__init__()
        self.queue = {}

    @action
    def fill(self):
        self.queue = {name: 0 for name in {"a", "b", "c", "d"}}  # noqa: C420

    @invariant
    def fine(self):
        return (list(self.queue), self.a, self.b) != (list("bdac"), SIDE - 3, SIDE - 4)


class Promoted(Protocol):
    """One of two dicts over the same identities gets out of step with the other."""

    def __init__(self):
        self.nodes = Symmetric("node", 3)
        self.sent, self.acked = dict.fromkeys(self.nodes, 0), dict.fromkeys(self.nodes, 0)

    @action(node=lambda s: s.nodes)
    def exchange(self, node):
        self.sent[node] = self.acked[node] = 1

    @action(node=lambda s: s.nodes)
    def promote(self, node):
        self.sent = {node: self.sent[node], **self.sent}

    @invariant
    def fine(self):
        return list(self.sent.values()) == list(self.acked.values())


class Mirrors(Far):
    def __init__(self):
        super().__init__()
        self.primary, self.mirror = SimpleNamespace(), SimpleNamespace()

    @action(side=("primary", "mirror"), field=("host", "port"))
    def configure(self, side, field):
        require(self.far)
        setattr(getattr(self, side), field, 1)

    @invariant
    def fine(self):
        return self.primary != self.mirror or repr(self.primary) == repr(self.mirror)


class AddedLate(Far):
    """The order that the search meets first is wrong at the end, but not on the path that it takes there."""

    def __init__(self):
        super().__init__()
        self.config = SimpleNamespace()

    @action
    def set_host(self):
        require(self.a > 20)
        self.config.host = 1

    @action
    def set_port(self):
        require(self.b > 20)
        self.config.port = 1

    @invariant
    def fine(self):
        return not self.far or list(vars(self.config)) != ["port", "host"]


class MovedToTheEnd(Far):
    """The step that matters changes nothing but the order of an object's attributes."""

    def __init__(self):
        super().__init__()
        self.config = SimpleNamespace(host=1, port=1)

    @action
    def renew(self):
        del self.config.host
        self.config.host = 1

    @invariant
    def fine(self):
        return not self.far or list(vars(self.config)) != ["port", "host"]


class FirstOfEquals(Far):
    """A set keeps whichever of 1 and 1.0 comes first, though no order of its members is ever used."""

    def __init__(self):
        super().__init__()
        self.weights = {"a": 0, "b": 0, "c": 1, "d": 1.0, "e": 0, "f": 0}

    @action
    def renew(self):
        self.weights["c"] = self.weights.pop("c")

    def distinct(self):
        return {self.weights[key] for key in self.weights}

    @invariant
    def fine(self):
        return self.far + isinstance(max(self.distinct()), float) < 2


class FirstOfEqualsInACall(FirstOfEquals):
    def distinct(self):
        return frozenset(weight for weight in self.weights.values())


class FirstOfEqualValues(FirstOfEquals):
    def distinct(self):
        return set(self.weights.values())


class OwnAttributes(Protocol):
    @action(field=("host", "port"))
    def configure(self, field):
        setattr(self, field, 1)

    @invariant
    def fine(self):
        return list(vars(self)) != ["port", "host"]


class SetAgain(OwnAttributes):
    def __init__(self):
        self.host = self.port = 1

    def configure(self, field):
        delattr(self, field)
        setattr(self, field, 1)
