"""The kinds of attribute that generated protocols hold, and what their code can do with each.

Templates use $a for the attribute, $k for a plain number from 0 to 2, $v for any expression that gives
one, $c for a condition and $m for one of 0, 1 and their look-alikes. `x`, `p`, `q` and `w` become
parameters: a number, two nodes and a colour. A leading ! marks code that can raise. Every kind has
finitely many values, and nothing depends on the order of a set, a dict or identities.
"""

from typing import NamedTuple

PRELUDE = """\
import enum
import heapq
import json
from collections import Counter, OrderedDict, defaultdict, deque
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import cached_property
from typing import NamedTuple

import numpy

from mcheck import Protocol, Symmetric, choose, require, select
from mcheck import action, at_end, eventually, invariant, sometimes, transition


@dataclass(frozen=True)
class Msg:
    kind: object
    body: object


class Pair(NamedTuple):
    left: object
    right: object


@dataclass
class Record:
    count: object = 0
    tags: set = field(default_factory=set)


class Box:
    def __init__(self, item):
        self.item = item

    def put(self, item):
        self.item = item

    def __eq__(self, other):
        return True


class Slim:
    __slots__ = ("item", "extra")

    def __init__(self, item):
        self.item = item


def counter():
    count = 0

    def add(amount):
        nonlocal count
        count = (count + amount) % 3
        return count

    return add


@dataclass(frozen=True)
class Basket:
    items: list

    @cached_property
    def first(self):
        return self.items[0]


class Money(Decimal):
    pass


def failure(cause):
    error = ValueError()
    error.__context__ = None if cause is None else KeyError(cause)
    return error


class Mode(enum.Enum):
    A = 0
    B = 1
    C = 2
"""


class Kind(NamedTuple):
    starts: list[str]  # statements of __init__
    values: list[str]  # expressions that give 0, 1 or 2
    tests: list[str]
    writes: list[str]
    domains: list[str]  # collections of numbers from 0 to 2
    may_be_refused: bool


def kind(starts, values, tests, writes, domains="", may_be_refused=False):
    """Alternatives are separated by line ends and by ` ~ `; a backslash and n is a line end inside one."""

    def split(text):
        parts = (part.strip() for line in text.splitlines() for part in line.split(" ~ "))
        return [part.replace("\\n", "\n") for part in parts if part]

    return Kind(*map(split, (starts, values, tests, writes, domains)), may_be_refused)


SCALARS = [
    kind(
        "$a = 0 ~ $a = choose([0, 1])", "$a", "$a == $k ~ $a < 2", "$a = $v ~ $a = ($a + 1) % 3", "range($a)"
    ),
    kind(  # more values than fit the slot at first
        "$a = 0", "$a % 3", "$a < 9 ~ $a > 4", "$a = min($a + 1, 11) ~ $a = $a * 2 % 11 ~ $a //= 3"
    ),
    kind(
        "$a = 1 ~ $a = False ~ $a = choose([1, True, 1.0])",
        "int($a)",
        "$a is True ~ type($a) is float ~ $a == 1 ~ repr($a) == '-0.0'",
        "$a = $m ~ $a = not $a ~ $a = float($a) ~ $a = -0.0",
    ),
    kind(
        "$a = Mode.A", "$a.value", "$a is Mode.B", r"$a = Mode($v) ~ match $a:\n    case Mode.A: $a = Mode.C"
    ),
    kind("$a = ''", "len($a)", "'1' in $a ~ $a < '1'", "$a = ($a + str($k))[-2:] ~ $a = $a[1:]"),
    kind(
        "$a = Pair(0, 0) ~ $a = (0, 0)",
        "$a[0] ~ !$a.right",
        "$a == (0, $k) ~ isinstance($a, Pair)",
        "$a = Pair($v, $a[0]) ~ $a = tuple($a) ~ $a = $a[::-1]",
    ),
    kind(  # comes and goes
        "pass ~ $a = 0",
        "getattr(self, '$n', 2) ~ !$a ~ vars(self).get('$n', 1)",
        "hasattr(self, '$n') ~ '$n' in self.__dict__",
        r"""$a = $v ~ !del $a ~ if hasattr(self, '$n'): del $a ~ setattr(self, '$n', $k)
        self.__dict__.pop('$n', None) ~ try: $a = ($a + 1) % 3\nexcept AttributeError: $a = 0""",
    ),
    kind(  # changes type
        "$a = None ~ $a = set() ~ $a = {0: 0}",
        "len($a or ()) % 3",
        "$a is None ~ type($a) is dict ~ !$k in $a ~ $a is not None and $k in $a",
        r"""$a = None ~ $a = {$k} ~ $a = {$k: 1} ~ $a = [$k] ~ !$a.add($k) ~ !$a[0] = 1 ~ $a = frozenset({$k})
        if isinstance($a, set): $a.add($k) ~ try: $a[$k] = 0\nexcept (TypeError, IndexError): $a = {}""",
    ),
]

SETS = [
    kind(
        "$a = set() ~ $a = {0} ~ $a = {0, 1, 2}",
        "len($a) % 3 ~ max($a, default=0) ~ !min($a) ~ sum(e for e in $a if e != $k) % 3",
        """$k in $a ~ $k not in $a ~ bool($a) ~ $a <= {0, $k} ~ $a == {$k} ~ $a.isdisjoint({$k})
        any(e > $k for e in $a) ~ all(e != $k for e in $a) ~ bool(frozenset({0, 1}) - $a)""",
        r"""$a.add($v) ~ $a.add($k) ~ $a.discard($k) ~ !$a.remove($k) ~ $a.clear() ~ $a ^= {$k} ~ $a |= {$k}
        $a = {(e + 1) % 3 for e in $a} ~ $a.update([$k, $k]) ~ $a.remove(choose($a)) ~ $a -= {$k}
        held = $a\nheld.add($k) ~ for e in select($a, lambda e: e >= $k): $a.remove(e) ~ $a = set($a)
        $a.add($k)\nif len($a) > 2: $a.discard($k) ~ $a.discard($k)\n$a.add(len($a) % 3)""",
        "$a ~ sorted($a) ~ $a - {0}",
    ),
    kind(
        "$a = set() ~ $a = {True}",
        "sum(type(e) is bool for e in $a) ~ len([e for e in $a if type(e) is float])",
        "$m in $a ~ any(e is True for e in $a if e == 1) ~ bool(select($a, lambda e: type(e) is int))",
        r"$a.add($m) ~ $a.add($m) ~ $a.discard($m) ~ $a.discard(1)\n$a.add($m) ~ $a = {int(e) for e in $a}",
    ),
    kind(
        "$a = set() ~ $a = {(0, 0)}",
        "len({e[1] for e in $a if e[0] == $k}) ~ sum(isinstance(e, Pair) for e in $a if e[0] == 0)",
        "($k, 0) in $a ~ Pair($k, 1) in $a ~ any(left == $k and right for left, right in $a)",
        "$a.add(($k, 0)) ~ $a.add(Pair($k, 0)) ~ $a.add((0, True)) ~ $a.add((0, 1)) ~ $a.discard(($k, 0))",
    ),
]

MESSAGES = kind(
    "$a = set() ~ $a = {Msg('a', 0)}",
    """len([m for m in $a if m.kind == 'a' and m.body >= $k]) % 3
    sum(1 for m in $a if m.kind == 'b') % 3 ~ sum(m.body == $k for m in $a) % 3
    max((m.body for m in $a if m.kind == 'a'), default=0)
    len({m.kind for m in $a if m.body == $k}) ~ len({m.kind: 0 for m in $a if m.body != $k})
    len(select($a, lambda m: m.body == $k)) % 3
    sum(1 for m in $a if m.kind == 'a' and Msg('b', m.body) in $a) % 3
    sum(1 for m in $a if m.kind == 'a' for o in $a if o.body > m.body) % 3
    sum(1 for m in $a if m.body == len($a)) % 3 ~ len([m for m in $a if m.body == $r]) % 3
    !len([m for m in $a if m.kind == 'a' and 2 // m.body]) % 3
    !len(select($a, lambda m: 2 // m.body == 1)) % 3""",
    """Msg('a', $k) in $a ~ any(m.kind == 'a' and m.body == $k for m in $a)
    any(m.kind == 'b' or m.body == $k for m in $a) ~ all(m.body <= $k for m in $a if m.kind == 'a')
    all(m.kind == 'a' and m.body != $k for m in $a) ~ all(m.kind != 'b' or m.body == $k for m in $a)
    not any(m.body == $r for m in $a if m.kind == 'a') ~ any(m.body for m in $a)
    len([m.kind == 'a' and m.body for m in $a]) == 2 ~ any(not (m.kind == 'a' and m.body) for m in $a)""",
    r"""$a.add(Msg('a', $v)) ~ $a.add(Msg('a', $k)) ~ $a.add(Msg('b', $k)) ~ $a.discard(Msg('a', $k))
    $a = {m for m in $a if m.body != $k} ~ $a -= {m for m in $a if m.kind == 'a'}
    $a.remove(choose([m for m in $a if m.kind == 'a']))
    for m in [m for m in $a if m.kind == 'a' and m.body == $k]: $a.add(replace(m, kind='b'))
    $a.add(Msg('b', $k))\nrequire(sum(1 for m in $a if m.kind == 'b') < 3)
    $a.discard(Msg('a', $k))\nrequire(any(m.kind == 'a' for m in $a))
    want = 0\nlazy = (m for m in $a if m.body == want)\nwant = $k\n$a.add(Msg('b', len(list(lazy)) % 3))
    wanted = [0]\nwanted.append($k)\n$a.add(Msg('b', len([m for m in $a if m.body in wanted]) % 3))
    seen = []\n[m for m in $a if seen.append(m) is None and m.kind == 'b']\n$a.add(Msg('a', len(seen) % 3))
    for body in range(2):\n    if any(m.body == body for m in $a): $a.add(Msg('b', body + 1))""",
    "{m.body for m in $a if m.kind == 'a'}",
)

DICTS = [
    kind(
        "$a = {} ~ $a = {0: 0} ~ $a = dict.fromkeys(range(3), 0)",
        "$a.get($k, 0) ~ !$a[$k] ~ len($a) % 3 ~ sum($a.values()) % 3 ~ $a.get($a.get(0, 1), 2)",
        """$k in $a ~ $a.get($k) == 1 ~ $k in $a.values() ~ ($k, 1) in $a.items() ~ $a == {0: $k}
        any(k == v for k, v in $a.items()) ~ json.dumps($a, sort_keys=True) < '{"1"'
        any(k > $k for k in $a)""",
        r"""$a[$k] = $v ~ $a[$k] = 1 ~ $a.pop($k, None) ~ !del $a[$k] ~ $a.setdefault($k, $v) ~ $a.clear()
        $a.update({$k: 2}) ~ $a |= {$k: 0} ~ $a = {k: (v + 1) % 3 for k, v in $a.items()}
        !$a[0] += 1\n$a[0] %= 3 ~ try: $a[0] = $a[$k]\nexcept KeyError: $a[1] = 2 ~ $a[$k] = $a.pop(0, 1)
        match $a:\n    case {0: found}: $a[1] = found\n    case _: $a[0] = $k ~ for k in $a: $a[k] = $k""",
        "$a ~ set($a.values())",
    ),
    kind(
        "$a = {} ~ $a = {1: 1}",
        "sum(type(k) is bool for k in $a) ~ int($a.get($m, 2))",
        "$m in $a ~ $a.get(1) is True",
        r"$a[$m] = 1 ~ $a[1] = $m ~ $a.pop($m, None) ~ $a.pop(1, None)\n$a[$m] = 1",
    ),
    kind(
        "$a = Counter() ~ $a = Counter([0])",
        "$a[$k] ~ $a.total() % 3 ~ len($a) % 3",
        "$k in $a ~ $a[$k] > 0 ~ $a.get($k) is None",
        r"""if $a[$k] < 1: $a[1] = min($a[1] + 1, 2) ~ $a[0] += 1\n$a[0] %= 3 ~ del $a[$k] ~ $a[$k] = 0
        $a = +$a ~ $a -= Counter([$k]) ~ if $a.total() < 2: $a.update([$k])""",
        "$a",
    ),
    kind(  # reading can write, so values and tests use get
        "$a = defaultdict(int)",
        "$a.get($k, 0) ~ len($a) % 3",
        "$k in $a",
        r"$a[$k] ~ $a[0] = ($a[$k] + 1) % 3 ~ $a.pop($k, 0) ~ $a[1] += 1\n$a[1] %= 2 ~ require($a[$k] == 0)",
        "$a",
    ),
    kind(
        "$a = defaultdict(set) ~ $a = defaultdict(lambda: {1})",
        "len($a.get($k, ())) % 3",
        "1 in $a.get($k, ()) ~ any($a.values())",
        "$a[$k].add(1) ~ $a[0].add($k) ~ $a[$k].clear() ~ $a.pop($k, 0) ~ $a[$k] ^= {1}",
    ),
    kind(
        "$a = OrderedDict()",
        "next(iter($a), 0)",
        "$k in $a ~ list($a) == sorted($a)",
        "$a[$k] = 0 ~ !$a.move_to_end($k) ~ if $a: $a.popitem(last=False)",
        "$a",
    ),
]

SEQUENCES = [
    kind(
        "$a = [0, 0, 0] ~ $a = [0, 1, 2]",
        "$a[$k] ~ $a[-1] ~ max($a) ~ $a[$a[0]] ~ !$a.index($k) ~ $a[True]",
        "$k in $a ~ $a[$k] == 0 ~ $a[:2] == [0, $k]",
        """$a[$k] = $v ~ $a[-1] = $k ~ $a.reverse() ~ $a.sort() ~ $a[0], $a[1] = $a[1], $a[0]
        $a[1:] = [$k, 0]""",
        "set($a)",
    ),
    kind(
        "$a = [] ~ $a = [1]",
        "len($a) ~ !$a[0] ~ !$a[-1] ~ $a.count($k)",
        "bool($a) ~ $k in $a ~ $a == [$k]",
        r"""if len($a) < 2: $a.append($v) ~ if len($a) < 2: $a += [$k] ~ !$a.pop() ~ del $a[:1] ~ !$a[1] = $k
        if len($a) < 2: heapq.heappush($a, $k) ~ if $a: heapq.heappop($a)
        $a = json.loads(json.dumps($a))[1:]
        match $a:\n    case [only]: $a.insert(0, (only + 1) % 3)\n    case _: $a[:] = [$k]""",
        "range(len($a))",
    ),
    kind(
        "$a = deque(maxlen=2) ~ $a = deque([0], maxlen=1)",
        "len($a) ~ !$a[0]",
        "$k in $a ~ bool($a)",
        "$a.append($v) ~ $a.appendleft($k) ~ !$a.popleft() ~ $a.rotate() ~ if $a: $a.pop()",
    ),
]

OBJECTS = [
    kind(
        "$a = Box(Box(0)) ~ $a = Slim(Box(0))",
        "$a.item.item",
        "$a.item.item == $k ~ hasattr($a, 'extra')",
        """$a.item.put($v) ~ $a.item = Box($k) ~ $a.extra = 1 ~ !del $a.extra
        $a = Slim(Box($a.item.item)) ~ $a.item.item = ($a.item.item + 1) % 3""",
    ),
    kind(
        "$a = {0: Record(), 1: Record()} ~ $a = [Record(), Record(1)]",
        "$a[0].count ~ len($a[1].tags) % 3 ~ !$a[$k].count",
        "$k in $a[0].tags ~ $a[0] == $a[1]",
        r"""$a[$k % 2].count = $v ~ $a[0].tags.add($k) ~ $a[1] = Record($k) ~ $a[0], $a[1] = $a[1], $a[0]
        record = $a[1]\nrecord.tags ^= {1}\nrecord.count = len($a[1].tags) % 3
        old = $a[0]\n$a[0] = Record()\nold.count = 2 ~ new = Record()\n$a[1] = new\nnew.count = $k""",
    ),
    kind(
        "$a = ([0], {'k': {0}})",
        "$a[0][0] ~ len($a[1]['k']) % 3",
        "$k in $a[1]['k']",
        "$a[0][0] = $v ~ $a[1]['k'].add($k) ~ $a[1]['k'] = {$k} ~ $a = ([$k], $a[1])",
    ),
    kind(  # shared since __init__
        "$a = $a_too = [0] ~ $a = $a_too = {0: 0}",
        "$a[0] ~ $a_too[0]",
        "$a is $a_too ~ $a_too[0] == $k",
        r"$a[0] = $v ~ $a_too[0] = ($a[0] + 1) % 3 ~ $a[0] = $k\n$a_too[0] = ($a_too[0] + 1) % 3",
    ),
    kind(
        r"$a = dict.fromkeys(range(3), Box(0)) ~ $a = [Box(0)] * 3 ~ $a = [Box(0), Box(0)]\n$a.append($a[0])",
        "$a[$k].item",
        "$a[0] is $a[$k]",
        "$a[$k].put($v) ~ $a[0].item = ($a[1].item + 1) % 3",
    ),
    kind(
        r"$a = Box(0)\n$a.me = $a ~ $a = Box(0)\n$a.me = Box(1)\n$a.me.me = $a",
        "$a.me.item ~ $a.me.me.item",
        "$a.me is $a",
        "$a.me.put($v) ~ $a.item = $k",
    ),
]

SHARING = [
    kind(
        r"$a, $a_too = [0], [0] ~ $a = $a_too = [0] ~ $a, $a_too = {0: 0}, {0: 0}",
        "$a[0] ~ $a_too[0]",
        "$a is $a_too ~ $a_too[0] == $k",
        "$a = $a_too ~ $a_too = $a ~ $a[0] = $v ~ $a[0] = 1 ~ $a = $a.copy() ~ $a, $a_too = $a_too, $a",
        may_be_refused=True,
    ),
    kind(
        "$a = {0: Box(0), 1: Box(0)} ~ $a = dict.fromkeys(range(2), Box(0))",
        "$a[0].item ~ $a[1].item",
        "$a[0] is $a[1]",
        "$a[0] = $a[1] ~ $a[0].put($v) ~ $a[1].put(1) ~ $a[1] = Box($k) ~ $a[0] = $a[1] = Box(0)",
        may_be_refused=True,
    ),
]

AWKWARD = [  # to copy
    kind(
        r"$a = numpy.zeros(3, int)\n$a_too = $a[1:] ~ $a, $a_too = numpy.zeros(3, int), numpy.zeros(2, int)",
        "int($a[1]) ~ int($a_too[0])",
        "bool($a_too[1] == $k) ~ $a.flags.writeable",
        r"!$a[$k] = 1 ~ !$a_too[0] = $v ~ $a_too = $a[:2] ~ $a_too = $a[1:].copy()",
    ),
    kind(
        r"$a = counter()\n$a_too = [$a] ~ $a, $a_too = counter(), [counter()]",
        "$a(0) ~ $a_too[0](0)",
        "$a in $a_too ~ $a is $a_too[0]",
        "$a(1) ~ $a_too[0]($k) ~ $a_too[0] = $a ~ $a = counter()",
    ),
    kind(
        "$a = Basket([0])",
        "$a.items[0]",
        "$a.items[0] == $k",
        "$a.items[0] = $v ~ $a.items[0] = $a.first ~ $a = Basket([$a.first])",
    ),
    kind(
        "$a = Money(1) ~ $a = OrderedDict()",
        "getattr($a, 'tag', 0)",
        "hasattr($a, 'tag')",
        "$a.tag = $v ~ $a = Money(1) ~ $a = OrderedDict()",
    ),
    kind(
        "$a = failure(None) ~ $a = failure(0)",
        "($a.__context__ or KeyError(0)).args[0]",
        "$a.__context__ is None",
        "$a = failure($v) ~ $a = failure(None)",
    ),
]

PLAIN = [*SCALARS, *SETS, MESSAGES, *DICTS, *SEQUENCES, *OBJECTS]

SYMMETRIC = [
    kind(
        "$a = None ~ $a = choose(self.nodes)",
        "int($a == p)",
        "$a == p ~ $a is None ~ $a != q",
        "$a = p ~ $a = None ~ $a = choose(self.nodes) ~ $a = choose(set(self.nodes) - {$a})",
    ),
    kind(
        "$a = set() ~ $a = set(self.nodes)",
        "len($a) % 3",
        "p in $a ~ q not in $a ~ all(e in $a for e in self.nodes) ~ any(e != p for e in $a)",
        "$a.add(p) ~ $a.discard(q) ~ $a ^= {p} ~ $a = set(self.nodes) - $a ~ $a.remove(choose($a))",
    ),
    kind(
        "$a = dict.fromkeys(self.nodes, 0)",
        "$a[p] ~ max($a.values())",
        "$a[p] == $k ~ $a[p] < $a[q]",
        "$a[p] = $v ~ $a[p] = ($a[p] + 1) % 3 ~ $a[p], $a[q] = $a[q], $a[p] ~ $a = dict.fromkeys($a, $k)",
    ),
    kind(  # identities pointing at each other
        "$a = {} ~ $a = {e: e for e in self.nodes}",
        "len(set($a.values())) % 3",
        "$a.get(p) == q ~ $a.get($a.get(p)) == p ~ p in $a.values()",
        "$a[p] = q ~ $a.pop(p, None) ~ $a[p], $a[q] = $a.get(q, q), $a.get(p, p) ~ !$a[p] = $a[$a[q]]",
    ),
    kind(
        "$a = set()",
        "sum(1 for e in $a if e[0] == p) % 3",
        "(p, q) in $a ~ (q, p) not in $a ~ any(right == p for left, right in $a)",
        """if p != q and len($a) < 3: $a.add((p, q)) ~ $a.discard((p, q))
        $a = {(right, left) for left, right in $a} ~ $a -= set(select($a, lambda e: e[0] == p))""",
    ),
    kind(
        "$a = set()",
        "len($a) % 3",
        "frozenset((p, q)) in $a ~ any(p in e for e in $a)",
        "if p != q: $a ^= {frozenset((p, q))} ~ $a = {e for e in $a if p not in e}",
    ),
    kind(
        "$a = {} ~ $a = dict.fromkeys(self.nodes, choose(self.colours))",
        "len(set($a.values())) % 3",
        "$a.get(p) == w ~ w in $a.values() ~ $a.get(p) == $a.get(q)",
        "$a[p] = w ~ $a[p] = choose(self.colours) ~ $a.pop(p, None) ~ if q in $a: $a[p] = $a[q]",
    ),
    kind(
        "$a = set()",
        "len([m for m in $a if m.kind == w]) % 3",
        "Msg(w, p) in $a ~ any(m.body == p for m in $a)",
        "if len($a) < 2: $a.add(Msg(w, p)) ~ $a.discard(Msg(w, p)) ~ $a.remove(choose($a))",
    ),
    kind(
        "$a = [] ~ $a = deque()",
        "len($a)",
        "p in $a ~ bool($a) and $a[0] == p",
        "if len($a) < 2: $a.append(p) ~ if $a: del $a[0] ~ $a.reverse() ~ !$a.remove(p)",
    ),
    kind(
        "$a = {e: Record(None) for e in self.colours}",
        "len($a[w].tags) % 3",
        "$a[w].count == p ~ p in $a[w].tags",
        "$a[w].count = p ~ $a[w].tags = {p} ~ $a[w] = Record(None)",
    ),
    kind(
        "$a = Box({})",
        "len($a.item) % 3",
        "(p, w) in $a.item",
        "$a.put({(p, w): q}) ~ $a.item.pop((p, w), None) ~ $a = Box({Pair(p, w): None})",
    ),
    SCALARS[0],
]
