"""The hooks' shortcuts in C pass the same sites, and note the same accesses, as the hooks in Python do."""

from itertools import product

import pytest
from trials import imported

from mcheck._engines.options import Options
from mcheck._engines.scenario.blueprint import Blueprint
from mcheck._engines.scenario.memory import shortcuts
from mcheck._engines.scenario.memory.hooks import Hooks
from mcheck._engines.scenario.sandbox.pool import Pool
from mcheck._engines.scenario.steps import Job

HOLDERS = [
    *("[1, 2]", "deque([1, 2])", "{1: 2, (1, 'n'): 3}", "defaultdict(int, {1: 2})", "Counter([1])", "{1, 2}"),
    *(
        "(1, 2)",
        "([],)",
        "[[]]",
        "['a']",
        "'ab'",
        "7",
        "None",
        "Box()",
        "Slim()",
        "Twin()",
        "Box",
        "math",
        "OLDER",
        "OLDER_BOX",
    ),
    *("iter([1])", "enumerate([(1, 2)])", "zip([1], iter('a'))", "{1: 2}.items()", "iter(Box())"),
]
KEYS = ["1", "-1", "9", "'n'", "(1, 'n')", "slice(1)", "[]"]
WITH_A_KEY = [
    *(
        "r = a[k]",
        "a[k] = 0",
        "a[k] += 1",
        "del a[k]",
        "r = k in a",
        "r = k not in a",
        "r = a == k",
        "a += k",
    ),
    *(
        "r = a.get(k)",
        "a.setdefault(k)",
        "a.pop(k)",
        "a.add(k)",
        "a.discard(k)",
        "a.append(k)",
        "r = a * k",
        "r = a.index(k)",
        "r = a.count(k)",
    ),
]
ALONE = [
    *("r = a.n", "a.n = 2", "a.n += 1", "del a.n", "r = a.shared", "r = a.missing", "a.method()", "r = a.pi"),
    *(
        "r = len(a)",
        "r = not a",
        "r = list(a)",
        "r = tuple(a)",
        "r = [*a]",
        "x, y = a",
        "r = min(a)",
        "r = sorted(a)",
        "r = sum(a)",
        "r = any(a)",
        "r = ''.join(a)",
        "a.clear()",
    ),
    *("r = isinstance(a, int)", "r = f'{a}'[:1]", "r = [x for x in a]", "r = [x for x, y in a]", "a.keys()"),
    *("r = list(x for x in a)", "for x in enumerate(a): pass", "for x in reversed(a): pass", "a.upper()"),
    *(
        "r = Box(a).n",
        "r = Point(a).x",
        "r = same(a)",
        "r = 0 < a < 9",
        "r = math.floor(a)",
        "r = str(a)[:1]",
    ),
]
STATEMENTS = [
    *(
        f"a, k = {pair[0]}, {pair[1]}\n    {each}"
        for each in WITH_A_KEY
        for pair in product(HOLDERS[:11], KEYS)
    ),
    *(f"a = {holder}\n    {each}" for each in ALONE for holder in HOLDERS),
    "a = Box()\n    r = a.method\n    r = r()",
    "a = [0]\n    while a[0] < 250: a[0] += 1",
    "a = 0\n    a = (lambda: a)() + 1",
    "a = [0]\n    for x in range(30_000): a[0] = x",
]

PROGRAM = """\
import builtins
import math
from collections import Counter, defaultdict, deque
from dataclasses import dataclass

from mcheck import Scenario, process
from mcheck._engines.scenario.memory.spins import spins
from mcheck._engines.scenario.steps import RESERVED
from mcheck._engines.scenario.world.kernel import world
from mcheck._native import known_number


class Box:
    shared = 1

    def __init__(self, n=1):
        self.n = n

    def method(self):
        return self.n

    def __iter__(self):
        yield self.n


class Slim:
    __slots__ = ("n",)


class Twin:
    def __init__(self):
        self.__dict__ = OLDER_BOX.__dict__


@dataclass
class Point:
    x: object


def same(value):
    return value


OLDER, OLDER_BOX = [1, 2], Box()


def report(number, variables, error):
    with world.aside():
        kept = [variables.get("a"), variables.get("r"), Box, Slim, Point, OLDER, vars(OLDER_BOX)]
        kept += [globals(), vars(builtins), vars(math)]
        labels = {known_number(each): at for at, each in reversed(list(enumerate(kept)))}
        labels |= {each: ~each for each in RESERVED}
        accesses = world.races.accesses.items()
        seen = sorted(repr((labels[of], key, *rest)) for ((of, key), *rest), mode in accesses if of in labels)
        modes = sorted(repr((labels[of], key, mode)) for ((of, key), _), mode in accesses if of in labels)
        world.races.accesses.clear()
        result = repr(variables.get("r")).partition(" at 0x")[0]
        counts = world.work, world.step, spins.rounds, world.scheduler.points
        world.assumed.add(f"case {number} {result} {error} {counts} {seen} {modes}")


class Cases(Scenario):
    @process
    def runner(self):
        for case in CASES:
            case()

    @process
    def other(self):
        pass
"""
CASE = """

def case_{number}():
  try:
    {statement}
    report({number}, locals(), None)
  except (TypeError, ValueError, LookupError, AttributeError) as error:
    report({number}, locals(), type(error).__name__)
"""


def _outcomes(cls, jobs):
    with Pool(Blueprint(cls, {}, Options())) as pool:
        outcomes = [pool.outcome(pool.submit(job)) for job in jobs]
    assert all(each.ended and not each.found for each in outcomes)
    return outcomes


def _reports(cls):
    """Under the search's scheduler, and under one that counts the sites and interrupts at some."""
    outcomes = _outcomes(cls, [Job(), Job(seed=1, changes=(300, 900))])
    return [sorted(line for line in each.assumed if line.startswith("case")) for each in outcomes]


def _without_shortcuts(monkeypatch):
    monkeypatch.setattr(shortcuts, "WATCHING", Hooks(switches=True))
    monkeypatch.setattr(shortcuts.Keeper, "terms", lambda _: None)


@pytest.mark.parametrize(
    "statements", [STATEMENTS[-2::-13], pytest.param(STATEMENTS, marks=pytest.mark.slow)], ids=["some", "all"]
)
def test_each_statement_is_accounted_for_alike(statements, tmp_path, monkeypatch):
    text = PROGRAM + "".join(CASE.format(number=at, statement=each) for at, each in enumerate(statements))
    text += f"\n\nCASES = [{', '.join(f'case_{at}' for at in range(len(statements)))}]\n"
    with imported(tmp_path / "statements.py", text) as module:
        quick = _reports(module.Cases)
        _without_shortcuts(monkeypatch)
        slow = _reports(module.Cases)
    for ours, theirs in zip(quick, slow, strict=True):
        assert len(ours) == len(statements)
        pairs = sorted(zip(ours, theirs, strict=True), key=lambda pair: int(pair[0].split()[1]))
        for one, other in pairs:
            assert one == other, statements[int(one.split()[1])]


PRIVATE = """\
from mcheck import Scenario, process


class Sums(Scenario):
    @process(me=(1, 2))
    def worker(self, me):
        row = [1] * 10
        for _ in range(100):
            new = []
            for at, value in enumerate(row):
                new.append(min(value + row[at - 1], 99))
            row = new
"""


def test_what_is_made_and_dropped_in_one_step_is_in_no_footprint(tmp_path, monkeypatch):
    with imported(tmp_path / "private_work.py", PRIVATE) as module:
        [quick] = _outcomes(module.Sums, [Job()])
        _without_shortcuts(monkeypatch)
        [slow] = _outcomes(module.Sums, [Job()])
    largest = [max(len(step.footprint) for step in each.steps) for each in (quick, slow)]
    assert largest[0] < 100 < 100 * 10 < largest[1]
