"""Steps and properties under other decorators, or on objects that are not searched."""

import functools

from mcheck import Protocol, action, invariant, require


def logged(function):
    def wrapper(*args, **keywords):
        return function(*args, **keywords)

    return wrapper


class _Account(Protocol):
    def __init__(self):
        self.balance = 1

    @action
    def deposit(self):
        require(self.balance < 3)
        self.balance += 1

    @invariant
    def solvent(self):
        return self.balance >= 0


class LostAction(_Account):
    @logged
    @action
    def overdraw(self):
        self.balance = -1


class LostInvariant(_Account):
    @logged
    @invariant
    def capped(self):
        return self.balance < 2


class Card:
    uses = 5

    @invariant
    def not_overused(self):
        return self.uses < 2


class LostOnPart(_Account):
    def __init__(self):
        self.balance, self.card = 1, Card()


class Twice(_Account):
    @invariant
    def capped(self):
        return self.balance < 2

    @invariant
    def capped(self):  # noqa: F811
        return self.balance < 9


class Curried(Protocol):
    def __init__(self):
        self.n = 0

    @action
    def set(self, value=1):
        self.n = value

    set_nine = functools.partialmethod(set, 9)


EXPECTED = {
    "Curried": {"refused": ["partialmethod", "set_nine"]},
    "LostAction": {"solvent": {"verdict": "violated", "steps": 1}, "reference": False},
    "LostInvariant": {"capped": {"verdict": "violated", "steps": 1}, "reference": False},
    "LostOnPart": {"refused": ["Card", "not_overused"]},
    "Twice": {"refused": ["same name"]},
}
