"""Every way of seeing the order of a set takes that order from the run."""

import pytest
from reference import load_source

from mcheck._engines.graph.rewriting.instrument import Instruments
from mcheck._runtime.errors import Refusal
from mcheck._runtime.execution import Run, current

PRELUDE = """\
import functools, heapq, itertools
from collections import Counter, OrderedDict, deque, namedtuple
from dataclasses import dataclass
from itertools import combinations as pairs

Pair = namedtuple("Pair", "left right")

@dataclass(frozen=True)
class Vote:
    by: frozenset

class Voters(set):
    pass

class Named:
    def __hash__(self): return self.digest()
    def digest(self): return hash("name") ^ id(self)

class Brief:
    __hash__ = lambda self: hash("name")

def spread(*members): return members
def through(s): yield from s
"""

ORDERED = r"""
for m in s: return m
return [m for m in s] ~ return {m: 0 for m in s} ~ return [m for _ in "." for m in s] ~ return list(Voters(s))
return [*s] ~ return spread(*s) ~ return list(through(s)) ~ a, *_ = s; return a
_, (a, b, c) = 0, s; return a
for a, b, c in [s]: return a ~ return [a for _, (a, b, c) in [(0, s)]]
xs = []; xs += s; return xs ~ xs = []; xs[:] = s; return xs ~ xs = []; xs.extend(s); return xs
xs = deque(); xs.extendleft(s); return xs ~ c = Counter(); c.update(s); return c ~ return deque(s)
return f"{s}" ~ return f"{[s]!r}" ~ return str(s) ~ return repr({0: s}) ~ return "%s" % (s,)
return format(s)
return "{}".format(s) ~ return str(Vote(frozenset(s))) ~ return str(Pair(s, 0)) ~ return str({frozenset(s)})
return list(s) ~ return tuple(frozenset(s)) ~ to = list; return to(s) ~ return "".join(s)
return str.join("", s)
return sorted(s, key=len) ~ return min(s, key=len) ~ return max(s, key=len)
return heapq.nlargest(1, s, key=len)
return next(iter(s)) ~ return next(s.__iter__()) ~ return list(enumerate(s)) ~ return list(zip("xyz", s))
return list(map(str, s)) ~ return list(map(tuple, [s])) ~ return list(filter(None, s)) ~ return Counter(s)
return list(pairs(s, 2)) ~ return list(itertools.product("x", s)) ~ return list(itertools.islice(s, 1))
return list(itertools.chain.from_iterable([s])) ~ return functools.reduce(str.__add__, s)
return dict.fromkeys(s) ~ return OrderedDict.fromkeys(s) ~ return dict({(m, 0) for m in s})
return s.pop() ~ return set.pop(s) ~ return (s - {"z"}).pop() ~ return list({"a": 0, "b": 0}.keys() & s)
return sum({(m,) for m in s}, ())
"""
REFUSED = """
return hash("a") % 2 ~ return hash(("a", 1)) > 0 ~ return id(s) & 1 ~ return sorted(s, key=hash)
return f"{id(s)}"
return [0][hash("a")] ~ return min(map(id, s)) ~ for m in s: s.remove(m); s.add(m * 2)
"""
ALLOWED = """
return hash(7) % 2 == 1 ~ return hash("a") == hash("a") ~ return id(s) in {id(s)}
return len({Named(), Brief()}) == 2
"""


def samples(text):
    return [sample for line in text.strip().splitlines() for sample in line.split(" ~ ")]


EVERY = samples(ORDERED) + samples(REFUSED) + samples(ALLOWED)


class Sorting(Run):
    def __init__(self, reverse=False):
        super().__init__("step")
        self.reverse, self.order_insensitive = reverse, []

    def arrange(self, members, order_insensitive=False):
        self.order_insensitive.append(order_insensitive)
        return sorted(members, key=str, reverse=self.reverse)


@pytest.fixture(scope="module")
def call(tmp_path_factory):
    functions = [f"def sample{n}(s):\n    {sample}\n" for n, sample in enumerate(EVERY)]
    module = load_source(PRELUDE + "\n".join(functions), tmp_path_factory.mktemp("samples"))

    def call(sample, run):
        token = current.set(run)
        try:
            return getattr(module, f"sample{EVERY.index(sample)}")({"a", "b", "c"})
        finally:
            current.reset(token)

    with Instruments() as instruments:
        instruments.cover(module.spread.__code__)
        yield call


@pytest.mark.parametrize("sample", samples(ORDERED))
def test_the_run_decides_the_order_and_is_told_that_it_matters(call, sample):
    run = Sorting()
    assert repr(call(sample, run)) != repr(call(sample, Sorting(reverse=True)))
    assert False in run.order_insensitive


@pytest.mark.parametrize("sample", samples(REFUSED))
def test_what_differs_between_processes_is_refused_with_its_line(call, sample):
    with pytest.raises(Refusal) as refusal:
        call(sample, Sorting())
    filename, line = refusal.value.line
    with open(filename) as file:
        assert file.readlines()[line - 1].strip() == sample


@pytest.mark.parametrize("sample", samples(ALLOWED))
def test_hashes_may_be_compared_and_used_for_hashing(call, sample):
    assert call(sample, Sorting()) is True
