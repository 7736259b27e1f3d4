"""Pieces of Python that the machine has to run by itself, and the definitions that they use.

Each is the body of a function of a, b (integers), xs (a list), s (a set), d (a dict) and ps (a set of pairs).
One without `return` is an expression. A backslash and n is a line end.
"""

DEFINITIONS = """
import copy, dataclasses, enum, functools, heapq, itertools, math, operator
from collections import Counter, defaultdict, deque
from typing import NamedTuple

class Colour(enum.Enum):
    RED = 0
    GREEN = 1

    def other(self):
        return Colour(1 - self.value)

class Point(NamedTuple):
    x: int
    y: int = 7

    def flipped(self):
        return Point(self.y, self.x)

@dataclasses.dataclass(frozen=True, order=True)
class Vote:
    term: int
    voter: object = None

@dataclasses.dataclass
class Entry:
    count: int = 0
    seen: list = dataclasses.field(default_factory=list)

    def __post_init__(self):
        self.count += 1

class Base:
    scale = 2

    def __init__(self, value):
        self.value = value

    @property
    def doubled(self):
        return self.value * self.scale

    @doubled.setter
    def doubled(self, value):
        self.value = value // self.scale

    @classmethod
    def make(cls, value):
        return cls(value)

    @staticmethod
    def plus(a, b=1):
        return a + b

class Derived(Base):
    scale = 3

    def __init__(self, value):
        super().__init__(value + 1)

    def __len__(self):
        return abs(self.value)

    def __add__(self, other):
        return self.value + other

class AtMostOne:
    def __get__(self, obj, owner=None):
        return 0 if obj is None else obj.kept

    def __set__(self, obj, value):
        obj.kept = min(value, 1)

@dataclasses.dataclass
class Lease:
    ticks: int = AtMostOne()

SENTINEL = object()

@functools.cache
def triangle(n):
    return n + triangle(n - 1) if n > 0 else 0

def gathering(first, /, second=5, *rest, third=6, **more):
    return first, second, rest, third, sorted(more.items())

def evens(members):
    for member in members:
        if member % 2 == 0:
            yield member
    yield from range(2)
"""

_TEXT = r"""
(a // 2, -a // 2, a % 3, -a % 3, a % -3, divmod(a, -2), a << 3, -a >> 1, ~a, a & -2, a | 4, a ** 2, +a)
(True + a, (a > 0) & (b > 0), (a > 0) | b, -(a > 0), (a > 0) * 3, abs(a > 0), int(a > 0), sum([a > 0]))
(a * 2**60 * 16 // 2**60, 2**61 - 1 + a, -2**61 - a, (a << 62) >> 62)
(a / 2, a * 0.5 == b, 1.0 in s, {1.0: 5}.get(a), round(a / 3, 1), math.isqrt(abs(a)), max(a, 1.0), min(1.0, a))
(f"{a}-{b:>3}{'x'!r}", "%d" % a, str(a) + "x", "ab" * a, "abc"[a], "-".join(str(x) for x in xs), "a" < str(b))
("a,b".split(",")[b % 2], str(a).startswith("-"), "1" in str(a), len(str(a)), [c for c in str(a)], ord("a") + a)
(a is None, a == None, (a > 0) is True, xs is xs, isinstance(a > 0, int), isinstance(xs, list | tuple), type(s) is set)
(a and xs, a or None, not d, [] or b, 0 < a < b, a != b != 1, (n := a + 1) * n)
(xs[1:], xs[:-1], xs[::2], xs[a:b], xs[b:a:-1], tuple(xs)[a:], range(5)[a], len(range(a, 5, 2)), xs * a)
(xs < [1, 1], (a, b) >= (b, a), tuple(xs) == xs, [a] == [True], (a, (b,)) < (a, (1,)), s > {1}, s >= {1})
ys = list(xs)\nys.append(a)\nys.insert(b, 9)\nys.extend(ys)\nys.reverse()\nys.remove(9)\nreturn ys, ys.pop(), ys.pop(0)
xs.append(a)\nxs[0] = b\nxs.sort(reverse=a > 0)\ndel xs[-1]\nxs += (4,)\nreturn xs
xs[1:] = [a, b, 3]\ndel xs[:1]\nys = xs\nys.append(0)\nreturn xs, xs.copy(), xs.index(3), xs.count(1)
s.add(a)\ns.discard(b)\ns.update(xs, [7])\ns.difference_update([0])\ns.remove(7)\nreturn s
s &= {0, 1}\ns |= {a}\ns ^= {b}\ns -= {2}\ns.intersection_update(range(2))\nreturn s, len(s), bool(s)
(s.union(xs), s.intersection(xs), s.difference(xs), s.symmetric_difference(xs), s.issubset(xs), s.issuperset(xs))
(frozenset(s) | {a}, s | frozenset([a]), {frozenset(s): 1}.get(frozenset([1])), set.union(s, {a}), s == frozenset(s))
d[a] = b\nd.setdefault(5, a)\nd.update({b: 0}, **{})\nreturn d.pop(5), d.pop(9, None), d, {**d, 1: 8}, d | {0: 3}
d.clear()\ns.clear()\nxs.clear()\nd[a] = 1\nreturn d, s, xs
e = {a: 1, b: 2, 1: 3}\ndel e[a]\ne[a] = 4\nreturn list(e), list(e.values()), list(e.items()), e.popitem(), dict(x=a)
e = dict(zip(xs, xs[1:]))\ne.update((x, a) for x in s)\nreturn e, s.isdisjoint(x + a for x in xs), dict(enumerate(xs))
(d.keys() & s, d.keys() | s, d.keys().isdisjoint(s), (0, 1) in d.items(), d.items() <= ps, len(d.values()))
c = Counter(xs)\nc[a] += 1\nc.subtract([b])\nreturn dict(c), c[9], c.total(), dict(+c), c.most_common(1), list(c.elements())
c, e = Counter(xs), Counter([a, b])\nreturn dict(c + e), dict(c - e), dict(c | e), dict(c & e), c <= e, c == e
c = Counter(xs)\nc -= Counter([a])\nc += Counter([b])\nc.update([1])\nreturn dict(c), Counter(x % 2 for x in xs) == Counter([1])
e = defaultdict(list)\nfor x in xs: e[x % 2].append(x)\ne[a]\nreturn dict(e), e.get(9), 9 in e
q = deque(xs, 2)\nq.append(a)\nq.appendleft(b)\nq.rotate(a)\nreturn list(q), q[0], q.popleft(), len(q)
(min(xs, key=lambda x: -x, default=None), max(a, b, key=abs), sorted(xs, key=lambda x: x % 2), sum(xs, 10), sum([xs], []))
(list(zip(xs, xs[1:])), list(enumerate(xs, a)), list(map(max, xs, [1, 1])), list(filter(None, xs)), any(xs), all(xs))
(list(itertools.combinations(xs, 2)), list(itertools.permutations(xs, 2)), list(itertools.product(xs, repeat=2)))
[list(f(xs, r)) for f in (itertools.permutations, itertools.combinations, itertools.combinations_with_replacement) for r in range(6)]
(list(itertools.combinations(range(11), 4 + a))[::37], list(itertools.product()), list(itertools.product(xs, (), repeat=b)), list(itertools.product(xs, "ab", repeat=b)))
d.update(d)\ne = {9: a}\ne.update(d, z=b)\nd.clear()\nd.update(e)\ne.clear()\nreturn d, e
(list(itertools.combinations_with_replacement(xs, 2)), list(itertools.pairwise(xs)), list(itertools.accumulate(xs)))
(list(itertools.chain(xs, [a])), list(itertools.chain.from_iterable([xs, xs])), list(itertools.islice(itertools.count(a), 2)))
({frozenset(c) for c in itertools.combinations(s, 2)}, functools.reduce(operator.add, xs, a), triangle(a))
(functools.partial(gathering, a, third=b)(1, 2), gathering(*xs, a, **{"k": b}), operator.itemgetter(1, 0)((a, b)))
first, *rest = [a, *xs]\n(p, q), r = (a, b), rest[1:]\np, q = q, p\nreturn first, rest, p, q, r
it = iter([a, b, 3])\nreturn next(it), list(it), next(it, None), list(evens(xs))
total = 0\nfor x in xs:\n if x == a: continue\n if x == b: break\n total += x\nelse:\n total -= 10\nreturn total
n = 0\nwhile n < a:\n n += 1\n if n == b: break\nelse:\n n = -5\nreturn n
fs = [lambda: x for x in xs]\ngs = [lambda x=x: x for x in xs]\nreturn [f() for f in fs], [g() for g in gs]
n = a\ndef bump(by=1):\n nonlocal n\n n += by\nbump()\nbump(by=b)\nreturn n
g = (x + a for x in xs)\na = 10\nxs.append(1)\nreturn list(g), list(g)
p = Point(a)\nreturn p, p.flipped(), p._replace(y=b), p._asdict(), p == (a, 7), p[1], Point(y=a, x=b) < p
v = Vote(a, b)\nreturn v, dataclasses.replace(v, voter=None), v < Vote(b, a), v == Vote(1, 1), v in {Vote(0, 1)}, v == (a, b)
e = Entry(a)\ne.seen.append(b)\nf, g = copy.copy(e), copy.deepcopy(e)\ne.seen.append(1)\nreturn e, f.seen[:], g, e == g
o = Derived.make(a)\no.doubled = b * 6\nreturn o.value, o.doubled, o.plus(a), len(o), bool(o), o + 1, isinstance(o, Base), hasattr(o, "x")
c = Colour(a % 2)\nreturn c, c.other(), c.name, c.value, c is Colour.RED, [k for k in Colour if k != c], Colour["RED"]
match [a, *xs]:\n case [0]: return "alone"\n case [x, 1 | 2 as y, *rest] if x: return x, y, rest\n case _: return None
match Vote(a, b):\n case Vote(0, voter): return voter\n case Vote(term=1, voter=int()): return "one"\nreturn "other"
found = []\nfor x in s:\n if x >= a: found.append(x)\nreturn sorted(found), len(found)
by = {}\nfor x, y in ps: by.setdefault(x, set()).add(y)\nreturn by
for x, y in ps:\n for z in s:\n  if x + y == z + a: return True\nreturn False
log = [0]\nlog.extend(x for x in xs if x not in log)\nxs += (x for x in [a, b, a] if x not in xs)\nreturn log, xs
s.update(x for x in xs if x - 1 not in s)\nc = Counter()\nc.update(x for x in xs if c[x] < 1)\nreturn s, dict(c)
return min(((cost := x) and i for i, x in enumerate([2, a, b])), key=lambda i: cost)
row = [0, 0]\ndef rows():\n for row[0] in xs: yield row\nreturn dict(r for r in rows())
term = -5\nmatch a, b:\n case term, 1: pass\nreturn term
it = iter([a, b, *xs, 1, 2])\nreturn {a, 1}.intersection(it), list(it)
it = iter([a, b, *xs, 1, 2])\nreturn {a, 1}.issubset(it), list(it)
ys = [a, b, 5]\nreturn max(ys, key=lambda y: y + ys.pop()), ys
xs.sort(key=xs.count)\nreturn xs, list(itertools.islice(xs, 1, 3))
for x in [*xs, a, True, 1.0, b, 1]: heapq.heappush(xs, x)\nreturn [heapq.heappop(xs) for _ in range(3)], xs
grid = [[0] * 2 for _ in range(2)]\nsame = [[0]] * 2\ngrid[a % 2][b % 2] += 1\nsame[0][0] = a\nreturn grid, same[1][0]
"""
SNIPPETS = [line.replace("\\n", "\n") for line in _TEXT.strip().splitlines()]

# The machine leaves these to Python, since it would get them wrong.
BEYOND = [
    "it = iter([*xs, a, b])\nz = zip(it, [1])\nreturn list(z), list(z), list(it)",
    "it = iter([*xs, a, b])\nm = map(max, it, [1])\nreturn list(m), list(m), list(it)",
    "m = map(lambda x: 6 // x, [a, b, 3])\ntry: next(m)\nexcept ZeroDivisionError: pass\nreturn list(m)",
    "m = filter(lambda x: 6 // x, [a, b, 3])\ntry: next(m)\nexcept ZeroDivisionError: pass\nreturn list(m)",
    "return (lambda *given, last: (given, last))(*xs, last=xs.pop() if xs else 0)",
    "([], 1) in d.items()",
    "queue = deque(xs)\nfor x in queue: queue.rotate(a)\nreturn list(queue)",
    "a is b is not None, a < b is not None, xs is not None in xs, 1 < a + 5 is not xs not in [xs]",
    "Lease(a).ticks",
    "sorted(xs, reverse=[True, None][a % 2])",
    "[copy.deepcopy(one) is one for one in [[None, SENTINEL][a % 2]]], copy.copy(SENTINEL) is SENTINEL",
]
