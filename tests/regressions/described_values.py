"""Functions and exceptions in a state keep all that Python lets a program read from them."""

from collections import defaultdict
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any

from mcheck import Protocol, action, invariant, require


class Later(Protocol):
    """`make` builds a value in one step, and `is_wrong` looks at it in the next."""

    def __init__(self):
        self.held, self.wrong = None, False

    def make(self):
        return 0

    def is_wrong(self, held):
        return False

    @action
    def store(self):
        require(self.held is None)
        self.held = self.make()

    @action
    def look(self):
        require(self.held is not None)
        self.wrong = bool(self.is_wrong(self.held))

    @invariant
    def right(self):
        return not self.wrong


def named(name):
    def handle(amount: list[int] | None, then: Callable[[Annotated[int, "cents"]], Any]) -> int:
        return name

    handle.__name__, handle.__doc__ = name, f"Does {name}."
    return handle


class Named(Later):
    def make(self):
        return named("refund")

    def is_wrong(self, held):
        described = held.__name__, held.__doc__, held.__annotations__["amount"]
        return described == ("refund", "Does refund.", list[int] | None)


class RenamedWrapper(Later):
    def make(self):
        inner = named("refund")
        outer = wraps(inner)(lambda: inner(None, None))
        outer.__name__ = "retry"
        return outer

    def is_wrong(self, held):
        return (held.__name__, held.__doc__) == ("retry", "Does refund.")


def listener():
    def notify():
        return 1

    return notify


class TwoListeners(Later):
    def make(self):
        return [listener(), listener()]

    def is_wrong(self, held):
        return len(set(held)) == 2


class CountedCalls(Later):
    def make(self):
        notify = listener()
        notify.calls = 0
        return notify

    def is_wrong(self, held):
        held.calls = 1 - held.calls
        return not held.calls


class Tallies(Later):
    def make(self):
        return defaultdict(lambda: defaultdict(lambda: 7))

    def is_wrong(self, held):
        return held["a"]["b"] == 7


class AssignedMembers(Later):
    def make(self):
        errors = OSError("full"), SystemExit(0), AttributeError("x"), ValueError()
        errors[0].errno, errors[1].code, errors[2].name, errors[3].__suppress_context__ = 28, 3, "y", True
        return errors

    def is_wrong(self, held):
        return (held[0].errno, held[1].code, held[2].name, held[3].__suppress_context__) == (28, 3, "y", True)


class Busy(Exception):
    def __reduce__(self):
        return Busy, self.args


class OwnRecipe(Later):
    def make(self):
        error = Busy("later")
        error.__cause__, error.attempts = KeyError(), 2
        return error

    def is_wrong(self, held):
        return type(held.__cause__) is KeyError and held.attempts == 2


FOUND = {"right": {"verdict": "violated", "steps": 2}, "reference": False}
EXPECTED = {
    **dict.fromkeys(["Named", "RenamedWrapper", "TwoListeners", "Tallies"], FOUND),
    **dict.fromkeys(["AssignedMembers", "OwnRecipe"], FOUND),
    "CountedCalls": {"right": {"verdict": "violated", "steps": 3}, "reference": False},
    "Later": {"right": "holds", "states": 2},
}
