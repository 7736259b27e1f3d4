"""Attributes that are removed, managed by a descriptor, or reached through `__dict__`."""

import copy
import weakref
from dataclasses import dataclass
from types import SimpleNamespace

from mcheck import Protocol, action, invariant, require

GONE = {"states": 2, "still_there": {"verdict": "violated", "steps": 1}}
EXPECTED = {
    "AssignedThenDeleted": GONE,
    "AssignedThenPopped": GONE,
    "Validated": {"states": 2, "no_exceptions": {"verdict": "violated", "steps": 2}},
    "RolledBack": {"states": 3, "no_exceptions": "holds"},
    "KeysAsAttributes": {"states": 2, "untouched": {"verdict": "violated", "steps": 1}, "reference": False},
    "SlotsInVars": {"refused": ["__slots__"]},
    "HoldsANamespace": {"refused": ["alias", "__dict__", "dict(vars("]},
    "HoldsThatOfAnError": {"refused": ["alias", "__dict__"]},
    "HoldsThatOfAFunction": {"refused": ["alias", "__dict__"]},
    "HoldsThatOfAFrozenValue": {"refused": ["alias", "__dict__"]},
    "HoldsAProxy": {"refused": ["alias", "for another object"]},
    "HoldsItsOwnNamespace": {"refused": ["saved", "__dict__", "dict(vars("]},
}


class AssignedThenDeleted(Protocol):
    def __init__(self):
        self.scratch = {0}

    @action
    def tidy(self):
        self.scratch = 1
        del self.scratch

    @invariant
    def still_there(self):
        return hasattr(self, "scratch")


class AssignedThenPopped(AssignedThenDeleted):
    def tidy(self):
        self.scratch = 1
        vars(self).pop("scratch")


class NonNegative:
    def __set_name__(self, owner, name):
        self.name = name

    def __get__(self, obj, owner=None):
        return self if obj is None else obj.__dict__[self.name]

    def __set__(self, obj, value):
        if value < 0:
            raise ValueError(self.name)
        obj.__dict__[self.name] = value


class Validated(Protocol):
    balance = NonNegative()

    def __init__(self):
        self.balance = 1

    @action
    def spend(self):
        require(self.balance > -2)
        self.balance -= 1


class RolledBack(Protocol):
    def __init__(self):
        self.log = []

    @action
    def append(self):
        saved = copy.deepcopy(self.__dict__)
        self.log.append(0)
        if len(self.log) > 2:
            self.__dict__ = saved


class Record(dict):
    def __init__(self, **values):
        super().__init__(**values)
        self.__dict__ = self


class KeysAsAttributes(Protocol):
    def __init__(self):
        self.record = self.alias = Record(value=0)

    @action
    def touch(self):
        self.alias["value"] = 1

    @invariant
    def untouched(self):
        return self.record.value == 0


class HoldsANamespace(KeysAsAttributes):
    def __init__(self):
        self.record = SimpleNamespace(value=0)
        self.alias = vars(self.record)


class HoldsThatOfAnError(KeysAsAttributes):
    def __init__(self):
        self.record = ValueError()
        self.alias = vars(self.record)


class HoldsThatOfAFunction(KeysAsAttributes):
    def __init__(self):
        self.record = lambda: 0
        self.alias = vars(self.record)


@dataclass(frozen=True)
class Sealed:
    value: int = 0


class HoldsThatOfAFrozenValue(KeysAsAttributes):
    def __init__(self):
        self.record = Sealed()
        self.alias = vars(self.record)


class HoldsAProxy(KeysAsAttributes):
    def __init__(self):
        self.record = Sealed()
        self.alias = weakref.proxy(self.record)


class HoldsItsOwnNamespace(Protocol):
    @action
    def save(self):
        self.saved = vars(self)


class SlotsInVars(Protocol):
    __slots__ = ("count",)

    def __init__(self):
        self.count = 0

    @invariant
    def is_listed(self):
        return "count" in vars(self)  # refused
