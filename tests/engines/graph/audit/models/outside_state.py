"""Steps that change something outside the state."""

import copy
import functools
import math
from dataclasses import dataclass

import _counter
from _counter import Counter

from mcheck import action, invariant

TOTAL = 0


class RebindsGlobal(Counter):
    def work(self):
        global TOTAL
        TOTAL += 1  # refused: the global TOTAL


class MakesGlobal(Counter):
    def work(self):
        globals()["LATE"] = self.n  # refused: the global LATE


TABLE = {"rows": ([], [])}


class NestedGlobal(Counter):
    def work(self):
        self.size = len(TABLE)
        TABLE["rows"][1].append(1)  # refused: the global TABLE


FLAGS = {"a": True}


class RenamesKey(Counter):
    def work(self):
        FLAGS["b"] = FLAGS.pop("a", True)  # refused: the global FLAGS


SEEN = set()


def note(value):
    SEEN.add(value)  # refused: the global SEEN


class InAHelper(Counter):
    def work(self):
        note(self.n)


class ClassAttributeThroughSelf(Counter):
    log = []

    def work(self):
        self.log.append(1)  # refused: the class attribute ClassAttributeThroughSelf.log


class ClassAttributeThroughType(Counter):
    count = 0

    def work(self):
        type(self).count += 1  # refused: the class attribute ClassAttributeThroughType.count


class _Ticket:
    issued = 0

    def issue(self):
        type(self).issued += 1  # refused: the class attribute _Ticket.issued


class AttributeOfAClassInTheState(Counter):
    def prepare(self):
        self.ticket = _Ticket()

    def work(self):
        self.ticket.issue()


class DefaultArgument(Counter):
    def work(self, memo=[]):  # noqa: B006
        memo.append(1)  # refused: the default argument memo


def visit():
    visit.calls = getattr(visit, "calls", 0) + 1  # refused: the function attribute visit.calls


class FunctionAttribute(Counter):
    def work(self):
        visit()


def make_counter():
    count = 0

    def bump():
        nonlocal count
        count += 1  # refused: the closure variable count

    return bump


bump = make_counter()


class Closure(Counter):
    def work(self):
        bump()


def counted(method):
    calls = []

    @functools.wraps(method)
    def wrapper(self):
        calls.append(1)  # refused: the closure variable calls
        method(self)

    return wrapper


class ClosureOfADecorator(Counter):
    @counted
    def work(self):
        pass


class ClosureOfAClassMadeInInit(Counter):
    def __init__(self):
        super().__init__()
        calls = []

        class Local:
            def call(self):
                calls.append(1)  # refused: the closure variable calls

        self.local = Local()

    def work(self):
        self.local.call()


class OtherModule(Counter):
    def work(self):
        _counter.TALLY += 1  # refused: the global TALLY


class OtherModulesList(Counter):
    def work(self):
        _counter.NOTES.append(1)  # refused: the global NOTES


class ModuleImportedByTheStep(Counter):
    def work(self):
        import _imported_late

        _imported_late.ITEMS.append(1)  # refused: the global ITEMS


class StandardModule(Counter):
    def work(self):
        math.stashed = object()  # refused: the global math.stashed


INITIAL = {"items": []}


class StateThatRefersToAGlobal(Counter):
    def prepare(self):
        self.held = copy.copy(INITIAL)

    def work(self):
        self.held["items"].append(1)  # refused: the global INITIAL


REGISTRY = {}


class GlobalThatRefersToTheState(Counter):
    def prepare(self):
        self.items = REGISTRY["items"] = []

    def work(self):
        self.items.append(1)
        assert len(REGISTRY["items"]) < 2  # refused: also part of the state


CURRENT = None


class GlobalThatRefersToTheProtocol(Counter):
    def prepare(self):
        global CURRENT
        CURRENT = self

    def work(self):
        assert CURRENT.n < 1  # refused: also part of the state


SCRATCH = None


class GlobalThatInitMade(Counter):
    def prepare(self):
        global SCRATCH
        SCRATCH = []

    def work(self):
        SCRATCH.append(1)  # refused: the global SCRATCH


CHECKED = []


class InAProperty(Counter):
    @invariant
    def fine(self):
        CHECKED.append(1)  # refused: the global CHECKED
        return True


ASKED = []


class InADomain(Counter):
    @action(x=lambda s: ASKED.append(1) or [s.n])  # refused: the global ASKED
    def other(self, x):
        pass


RARE = []


class OnlyLateInTheSearch(Counter):
    limit = 110

    def work(self):
        if self.n == 99:
            RARE.append(1)  # refused: the global RARE


LEVEL = [0]


class LateWithNoNewCode(Counter):
    limit = 110

    def work(self):
        LEVEL[0] = self.n // 99  # refused: the global LEVEL


BIG = list(range(100_000))


class InABigTable(Counter):
    def work(self):
        BIG[77_777] = -1  # refused: the global BIG


@dataclass(frozen=True)
class _Box:
    value: int


class FrozenByForce(Counter):
    def prepare(self):
        self.box = _Box(0)

    def work(self):
        object.__setattr__(self.box, "value", 1)  # refused: _Box in place


DEFAULTS = {"tags": set()}


class AliasInALongStep(Counter):
    def prepare(self):
        self.mine, self.theirs = set(), DEFAULTS["tags"]

    def work(self):
        self.mine.add(1)
        self.theirs.add(1)  # refused: the global DEFAULTS
        self.mine.add(2)


def make_key():
    compared = []

    def compare(a, b):
        compared.append(1)  # refused: the closure variable compared
        return a - b

    return functools.cmp_to_key(compare)


BY_SIZE = make_key()


class ClosureHeldOnlyByALibrary(Counter):
    def work(self):
        self.sizes = sorted([2, 1], key=BY_SIZE)


HANDLED = []


@functools.singledispatch
def handle(value):
    HANDLED.append(value)  # refused: the global HANDLED


class ThroughADispatcher(Counter):
    def work(self):
        handle(self.n)


class _Config:
    _level = 0

    @property
    def level(self):
        self._level += 1  # refused: the global CONFIG
        return 0


CONFIG = _Config()


class StateInAProperty(Counter):
    def work(self):
        self.level = CONFIG.level


ALARM = [False]


class ChangedLateAndTakenBack(Counter):
    limit = 110

    def work(self):
        ALARM[0] = self.n == 99  # refused: the global ALARM

    @invariant
    def quiet(self):
        return not ALARM[0]


RINGING = False


class AssignedLateAndTakenBack(Counter):
    limit = 110

    def work(self):
        global RINGING
        RINGING = self.n == 99  # refused: the global RINGING


class ClassAttributeAssignedLateAndTakenBack(Counter):
    limit = 110
    ringing = False

    def work(self):
        type(self).ringing = self.n == 99  # refused: .ringing


class ByAComputedName(Counter):
    def work(self):
        getattr(_counter, "notes".upper()).append(1)  # refused: the global NOTES


class UnderADunderName(Counter):
    __registry__ = []

    def work(self):
        self.__registry__.append(1)  # refused: __registry__


class FrozenByForceAndPutBack(Counter):
    def prepare(self):
        self.box = _Box(0)

    def work(self):
        object.__setattr__(self.box, "value", 1 - self.n)  # refused: _Box in place


class _Singleton(type):
    made = {}

    def __call__(cls):
        return cls.made.setdefault(cls, super().__call__())  # refused: also part of the state


class _Ledger(metaclass=_Singleton):
    total = 0


class SingletonThatInitMade(Counter):
    def prepare(self):
        self.ledger = _Ledger()

    def work(self):
        assert _Ledger().total == self.n
        self.ledger.total += 1


class _Borg:
    shared = {"total": 0}

    def __init__(self):
        self.__dict__ = self.shared


class SharedAttributes(Counter):
    def prepare(self):
        self.borg = _Borg()  # refused nearby: shares its attributes

    def work(self):
        self.borg.total += 1
