"""A step depends only on the members that it is about, so Python is called less than once a state."""

import textwrap

import pytest
from reference import cost_of, load_source, running_on

import mcheck

SIZE = 9
TEMPLATE = """
from collections import Counter
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple
import mcheck
from mcheck import Protocol, action, require, select

class Kind(Enum):
    NOTE = 1

KINDS = {{Kind.NOTE}}

@dataclass(frozen=True)
class Note:
    kind: Kind
    n: int

    def is_about(self, n):
        return self.n == n

    @property
    def label(self):
        return "note", self.n

class Board(Protocol):
    def __init__(self):
        self.notes, self.pairs, self.marks, self.flags = set(), set(), {{}}, [False] * {size}
        self.offset, self.names = 0, {{n: n for n in range({size})}}
        self.__own = set()

    def matches(self, note, n):
        return note.n == n

    @action(n=range({size}))
    def post(self, n):
{guard}
        self.notes |= {{Note(Kind.NOTE, n)}}
        self.pairs.update([("a", n)])
        self.marks["a", n] = 1
        self.flags[n] = True
        self.__own.add(n)
"""

LOOK_UPS = r"""
require(Note(Kind.NOTE, n) not in self.notes and n not in self.__own)
require(self.marks.get(("a", n)) is None and not self.flags[n] and len(self.flags) > n and self.flags)
require(not self.notes or not self.flags[n])
require(not {("a", n)} <= self.pairs and self.pairs.isdisjoint([("a", n)]))
self.pairs = self.pairs | {("a", n)}
""".strip().splitlines()

LOOPS = r"""
require(not select(self.notes, lambda m: m.n == n))
require(not mcheck.select(self.notes, lambda m: m.is_about(n)))
require(not select(self.notes, lambda m: self.matches(m, n)))
require(not select(self.notes, lambda m: m.n == n + self.offset))
def keep(m): return abs(m.n) == n\nrequire(not select(self.notes, keep))
require(not [m for m in self.notes if m.kind is Kind.NOTE and m.n == n and m.is_about(n)])
require(not {m.n for m in self.notes if isinstance(m, Note | int) if m.n in (n, -1)})
require(not any(m.n == self.names[n] for m in self.notes))
require(all(m.n != n for m in self.notes))
require(all(m != Note(Kind.NOTE, n=n) for m in list(self.notes)))
require(not list(filter(lambda m: m.n == n, self.notes)))
require(not any(m.is_about(n) for m in self.notes))
require(not [m for m in self.notes if self.matches(m, n)])
require(not [m for m in self.notes if m.kind in KINDS and m.label == ("note", self.names.get(n))])
require(not [m for m in self.notes if m.n + len(self.flags) == abs(n) + len(self.flags)])
def keep(m): return m.n == n\nrequire(not [m for m in self.notes if keep(m)])
require(all(tag != "a" or not number == n for tag, number in self.pairs))
require(sum(m.n == n for m in self.notes) == 0)
require(sum(1 for k in [n] for pair in self.pairs if pair[1] == k) == 0)
require(next((m for m in self.notes if n <= m.n < n + 1), None) is None)
require(not sum(count for (_, number), count in self.marks.items() if number == n))
require(not [key for key in self.marks if key == ("a", n)])
for m in self.notes:\n    if m.n == n:\n        return
for m in self.notes:\n    if m.n != n:\n        continue\n    require(False)
""".strip().splitlines()


def verified(guard, directory, engine="python"):
    body = textwrap.indent(guard.replace("\\n", "\n"), " " * 8)
    board = load_source(TEMPLATE.format(size=SIZE, guard=body), directory).Board
    with running_on(engine):
        result = mcheck.verify(board, profile=True)
    assert (result.verdict, result.states) == ("holds", 2**SIZE)
    return result


@pytest.mark.parametrize("guard", LOOK_UPS)
def test_a_guard_about_one_member_reads_one_member(guard, tmp_path):
    assert verified(guard, tmp_path).python_calls < 2**SIZE


@pytest.mark.parametrize("guard", LOOK_UPS + LOOPS)
def test_the_machine_runs_such_a_guard_for_few_of_its_instances(guard, tmp_path):
    cost = cost_of(verified(guard, tmp_path, "machine"), "post")
    assert cost.calls + cost.native_runs < 2**SIZE * SIZE / 2


@pytest.mark.parametrize("look", ["select(self.notes, late)", "[m for m in self.notes if late(m)]"])
def test_a_filter_that_rules_every_member_out_is_audited_all_the_same(look, tmp_path):
    guard = rf"def late(m): return m.n == 8 and __import__('time').time() < 0\n{look}"
    with pytest.raises(mcheck.ModelError, match="clock"):
        verified(guard, tmp_path, "machine")


ORDERED = """
from mcheck import Protocol, action, invariant

class First(Protocol):
    def __init__(self):
        self.held, self.first = {start}, None

    @action(n=range(3))
    def put(self, n):
        {put}

    @action
    def look(self):
        self.first = next((n for n in self.held if n > 0), None)

    @invariant
    def smallest_comes_first(self):
        return self.first != 2 or 1 not in self.held
"""


def test_a_narrowed_loop_that_depends_on_the_order_of_a_set_is_refused(tmp_path):
    module = load_source(ORDERED.format(start="set()", put="self.held.add(n)"), tmp_path)
    with pytest.raises(mcheck.ModelError, match=r"(?s)\.py:14.*order of a set"):
        mcheck.verify(module.First, keep_going=True)


def test_a_narrowed_loop_sees_a_dict_in_the_order_of_insertion(tmp_path):
    module = load_source(ORDERED.format(start="{}", put="self.held[n] = 0"), tmp_path)
    # The 16 orders of some of three keys with nothing noted, and again the 14 that have a key above 0.
    assert mcheck.verify(module.First, keep_going=True).states == 16 + 14


@pytest.mark.parametrize(
    "keep", ["self.first = hash(str(n))", "self.first = id(self)", "self.held.add(id(self))"]
)
def test_an_address_or_a_salted_hash_cannot_enter_the_state(keep, tmp_path):
    module = load_source(ORDERED.format(start="set()", put=keep), tmp_path)
    with pytest.raises(mcheck.ModelError, match="differs from one run of Python to the next"):
        mcheck.verify(module.First)


@pytest.mark.parametrize("keep", ["n > 0", "not seen.append(n)"])
def test_the_order_of_a_selection_and_of_the_calls_of_its_test_is_open(keep, tmp_path):
    source = ORDERED.format(start="{1, 2}", put="pass").replace("import Protocol", "import select, Protocol")
    look = f"seen = []; kept = select(self.held, lambda n: {keep}); self.first = (seen or kept)[0]"
    module = load_source(
        source.replace("self.first = next((n for n in self.held if n > 0), None)", look), tmp_path
    )
    with pytest.raises(mcheck.ModelError, match=r"(?s)\.py:14.*order of a set"):
        mcheck.verify(module.First, keep_going=True)
