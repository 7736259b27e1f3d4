"""Random scripts, against every schedule run with no merging."""

import contextlib
import importlib.util
import itertools
import os
import random
import sys
import textwrap

import pytest
from brute_force import TooMany, endings

import mcheck
from mcheck._values.stacks import frames

SYSTEM = """
import contextlib
import functools

class Store:
    def __init__(self): self.value = 0
    def get(self): return self.value
    def put(self, value): self.value = value % 3
    def add(self, more):
        self.value = (self.value + more) % 3
        return self.value
    def __enter__(self): self.value = (self.value + 1) % 3
    def __exit__(self, *error): self.value = self.value * 2 % 3
    def __getitem__(self, key): return self.value + key
    def listed(self): return [self.value]
    def each(self): return iter([self.value, 1])
    def eat(self, items):
        self.value = (self.value + items.pop() + len(items)) % 3
    def checked(self):
        if self.value == 1: raise TimeoutError

def passed_on(function):
    @functools.wraps(function)
    def wrapper(*arguments, **keywords):
        return function(*arguments, **keywords)
    return wrapper

class Client:
    def __init__(self, store): self.store, self.calls = store, []
    @passed_on
    def bump(self):
        self.calls.append(self.store.add(1))
        return len(self.calls)
    def add(self): return self.store.add(1)
    def twice(self): return 2 * self.store.add(1)
    @property
    def value(self): return self.store.get()

def stream(store):
    yield store.get()
    yield 1

@contextlib.contextmanager
def bracket(store):
    was = store.get()
    try:
        yield was
    finally:
        store.put(was)

class System(Protocol):
    def __init__(self):
        self.s = tool(Store(), failures={failures})
        self.client = Client(self.s)
        self.items, self.rows, self.total, self.out = [], {{"a": [0]}}, 0, {{}}
    def summary(self):
        out = sorted(self.out.items())
        return repr((self.s.get(), self.client.calls, self.items, self.rows, self.total, out))
"""

STATEMENTS = [
    "x = self.s.get()",
    "self.s.put(x + 1)",
    "x = self.s[x]",
    "x = self.s.get() * 3 + self.s.add(1)",
    "self.s.put(self.s.get() + 1)",
    "x = sum(self.s.add(1) for _ in range(2))",
    "x = sum([self.s.add(k) * k for k in (1, 2)])",
    "x = sum(list(map(self.s.add, [1, 1])))",
    "x = sorted([1, 2], key=self.s.add)[0]",
    "x = functools.reduce(lambda a, b: a + self.s.get(), [0, 0], x)",
    "x = sum(stream(self.s))",
    "x = self.client.bump()",
    "x += self.client.value",
    "self.client = Client(self.s)",
    "self.items.append(self.s.get())",
    "self.items = [x]",
    "mine = self.items\nself.s.add(1)\nmine.append(x)",
    "mine = [x]\nself.items = mine\nself.s.get()\nmine.append(7)",
    "row = self.rows['a']\nx = self.s.get()\nrow.append(x)",
    "self.rows['a'] = [x]",
    "x = len(max([self.items, self.rows['a']], key=lambda _: self.s.add(1)))",
    "self.total += self.s.add(1)",
    "x += self.total",
    "self.total = x",
    "x += choose([0, 1])",
    "wait_until(lambda: self.total > 0)",
    "wait_until(lambda: self.s.get() != 1)",
    "assert x != 2",
]
# Each is repeated in a loop, so that replays grow long and the same places are reached with other replies.
REPEATED = [
    "self.s.add(1)",
    "y = self.s.add(1)",
    "x = self.s.add(1)",
    "x = (x + self.s.add(1)) % 3",
    "self.client.add()",
    "x = self.client.add()",
    "self.client.twice()",
    "x = self.client.bump()",
    "self.s.add(1)\nx = self.total",
    "self.s.add(1)\nx += len(self.items)",
    "self.s.add(1)\nx += self.rows['a'][-1]",
    "self.s.add(1)\nself.total += 1\nx += self.total",
    "self.s.add(1)\nself.rows['a'] = [x]\nx += 1",
    "self.s.add(1)\nx = (x + choose([0, 1])) % 2 if turn == 2 else x",
    "got = self.s.listed()\ngot.append(1)\nx += sum(got)",
    "x += sum(list(self.s.each()))",
    "self.s.eat([1, 1])",
    "mine = self.items\nself.s.add(1)\nx += len(mine)",
    "try:\n    self.s.checked()\nexcept TimeoutError:\n    x += 1",
    "x += sum(self.s.add(1) for _ in range(1))",
]
RIVALS = [
    "self.s.add(1)\nself.total += 1\nself.s.add(1)\nself.items.append(5)",
    "self.s.add(2)\nself.rows['a'].append(2)\nself.s.put(0)\nself.client.calls.append(0)",
]
BLOCKS = [
    "for _ in range(2):\n{0}",
    "for y in stream(self.s):\n    x += y\n{0}",
    "for y in self.rows['a']:\n    x += y + self.s.get()\n    if x: break\n    x = 1",
    "if x % 2:\n{0}",
    "with self.s:\n{0}",
    "with bracket(self.s) as x:\n{0}",
    "try:\n{0}\nfinally:\n    self.total += 1",
    "try:\n{0}\nexcept TimeoutError:\n    x = 5 + self.s.get()",
    "try:\n    raise KeyError(x)\nexcept KeyError as error:\n{0}\n    x += error.args[0]",
]

SEEDS = range(max(1, round(4 * float(os.environ.get("MCHECK_EXAMPLES", "1")))))
numbers = itertools.count()


def source_of(bodies, failures):
    source = SYSTEM.format(failures=failures)
    for number, body in enumerate(bodies):
        lines = textwrap.indent("\n".join(["x = 0", *body, f"self.out[{number}] = x"]), " " * 8)
        source += f"    @process\n    def p{number}(self):\n{lines}\n"
    return source


def compare(folder, source, found):
    ends = sorted({state for how, state in found if how != "raised"})
    source = "from mcheck import Protocol, at_end, choose, process, sometimes, tool, wait_until\n" + source
    if ends:
        source += f"    @at_end\n    def no_other_end(self): return self.summary() in {ends!r}\n"
    for number, state in enumerate(ends):
        source += f"    @sometimes\n    def end{number}(self): return self.summary() == {state!r}\n"
    path = folder / f"script{next(numbers)}.py"
    path.write_text(source)
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = sys.modules[path.stem] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
        result = mcheck.verify(module.System, keep_going=True, threads=1)
    finally:
        del sys.modules[path.stem]
    hows = {how for how, _ in found}
    expected = {name for how, name in [("raised", "no_exceptions"), ("stuck", "no_deadlock")] if how in hows}
    assert {found.name for found in result.properties if found.verdict != "holds"} == expected, source


def random_statement(rng):
    if rng.random() < 0.7:
        return rng.choice(STATEMENTS)
    return rng.choice(BLOCKS).format(textwrap.indent(random_statement(rng), "    "))


@pytest.mark.parametrize(
    "number", [pytest.param(n, marks=[pytest.mark.slow] if n % 4 else []) for n in range(len(REPEATED))]
)
def test_a_long_process_ends_as_it_does_under_brute_force(tmp_path, few_audits, number):
    loop = "for turn in range(5):\n" + textwrap.indent(REPEATED[number], "    ")
    for rival in RIVALS:
        source = source_of([[loop], [rival]], 0)
        compare(tmp_path, source, endings(source, 1000))


@pytest.mark.parametrize("statement", ["self.s.add(1)", "x = (x + self.s.add(1)) % 3"])
def test_a_long_process_whose_call_fails_ends_as_it_does_under_brute_force(tmp_path, few_audits, statement):
    loop = f"for _ in range(4):\n    try:\n        {statement}\n    except TimeoutError:\n        x += 1"
    source = source_of([[loop], ["with contextlib.suppress(TimeoutError):\n    self.s.add(1)"]], 1)
    compare(tmp_path, source, endings(source, 1000))


@pytest.mark.parametrize("seed", SEEDS)
def test_random_scripts_end_as_they_do_under_brute_force(tmp_path, monkeypatch, request, seed):
    if seed % 2 == 0:
        request.getfixturevalue("few_audits")
    rng, found = random.Random(seed), None
    while found is None:
        bodies = [
            [random_statement(rng) for _ in range(rng.randint(1, 3))] for _ in range(rng.choice([2, 2, 3]))
        ]
        source = source_of(bodies, rng.choice([0, 0, 1]))
        with contextlib.suppress(TooMany):
            found = endings(source, 150)
    if seed % 4 == 3:
        monkeypatch.setattr(frames, "READABLE", False)  # as on an unknown Python
    compare(tmp_path, source, found)


@pytest.mark.slow
@pytest.mark.parametrize(
    "statement", [*STATEMENTS, *(block.format("    x += self.s.add(1)") for block in BLOCKS)]
)
def test_each_construct_ends_as_it_does_under_brute_force(tmp_path, statement):
    rival = "self.s.add(1)\nself.items.append(5)\nself.rows['a'].append(1)\nself.total += 1"
    source = source_of([[statement], [rival, "self.client.bump()", "self.items = [6]"]], 0)
    compare(tmp_path, source, endings(source, 1000))
