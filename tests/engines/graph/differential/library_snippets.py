"""Pieces of Python that use libraries or catch exceptions, in the form of those in `snippets`."""

DEFINITIONS = """
from dataclasses import dataclass, field
import collections, contextlib, datetime, sys, types, decimal, json, re, statistics, uuid
from collections import OrderedDict
from decimal import Decimal
from fractions import Fraction
import attrs, networkx, numpy, pydantic

GRAPH = networkx.path_graph(4)
WORD = re.compile("[0-9]")
TABLE = numpy.arange(6).reshape(2, 3)
NOON = datetime.datetime(2030, 1, 1, 12)

class Wrapped(Exception):
    def __str__(self):
        return f"{self.__cause__} {self.__context__}"

class Aware(Exception):
    def __init__(self):
        super().__init__(isinstance(sys.exc_info()[1], KeyError))

class Countdown(collections.abc.Iterator):
    def __init__(self, left):
        self.left = left

    def __bool__(self):
        return self.left > 0

    def __next__(self):
        raise StopIteration

@dataclass(frozen=True)
class HashedApart:
    x: int
    t: int = field(compare=False, hash=True)

class Order(pydantic.BaseModel):
    count: int = pydantic.Field(ge=0)
    items: list[int] = []
    tags: set[int] = set()
    _notes: list = pydantic.PrivateAttr(default_factory=list)

    def add(self, item):
        self.items.append(item)
        self.count += 1

    @property
    def size(self):
        return len(self.items)

class Checked(pydantic.BaseModel, validate_assignment=True):
    level: int = 0

    @pydantic.field_validator("level")
    @classmethod
    def capped(cls, level):
        if level < 0:
            raise ValueError("negative")
        return min(level, 1)

class Ping(pydantic.BaseModel, frozen=True):
    term: int
    route: tuple[int, ...] = ()

@attrs.define
class Account:
    balance: int = attrs.field(default=0, converter=abs)
    log: list = attrs.Factory(list)

@attrs.frozen(order=True)
class Ballot:
    round: int
    owner: int = attrs.field(default=0, eq=False, order=False)

@attrs.define(slots=False, on_setattr=attrs.setters.NO_OP)
class Plain:
    value: int

class Rights(enum.Flag):
    READ = 1
    WRITE = 2

class Name(str):
    def shouted(self):
        return self.upper()

@dataclasses.dataclass(frozen=True)
class Rounded:
    value: int

    def __eq__(self, other):
        return self.value // 2 == other.value // 2

    def __hash__(self):
        return 0

class Adder:
    def __iter__(self):
        return iter([1])

    def __radd__(self, other):
        return "added"

class Declined(Exception):
    def __init__(self, amount):
        super().__init__(f"declined {amount}")
        self.amount = amount

def charge(log, amount):
    log.append("tried")
    if amount < 1:
        raise Declined(amount)
    log.append("charged")
    return amount

def caught(function, *arguments):
    try:
        return function(*arguments)
    except Exception as error:
        return type(error).__name__, str(error)
"""

# One on each line. The machine has to run them by itself.
_LIBRARIES = r"""
Fraction(a, 3) + Fraction(1, b + 1), Fraction(a) == a, Fraction(a, 2) == 0.5, Fraction(a, 4).denominator
sum(Fraction(x, 3) for x in s), sorted(Fraction(x, 2) for x in xs), max([Fraction(a, 2), b]), -Fraction(a)
d.get(Fraction(a)), Fraction(2 * a, 2) in s, Fraction(a, 2) in {0.5, -1}, bool(Fraction(a)), Fraction(-1) == -1
str(Decimal(a) / 3), (Decimal("1.10") * b).quantize(Decimal("0.1")), Decimal("1.0") == a, round(Decimal(a) / 2)
[Decimal("1.0") + a, Decimal("1.00") + a], f"{Decimal(a):.2f}", Decimal(a) < Fraction(b, 2)
NOON + datetime.timedelta(hours=a) > NOON, (NOON - datetime.timedelta(days=b)).day, NOON.replace(hour=b).isoformat()
uuid.UUID(int=b).hex, {uuid.UUID(int=b): a}[uuid.UUID(int=b)], complex(a, b) == a
o = Order(count=b, items=xs)\no.add(a)\nreturn o.count, o.items, xs, o.size
o = Order(count=b)\no.items = xs\no.add(a)\nreturn xs, o.items is xs
o = Order(count=b, tags=s)\no.tags |= {a}\nreturn o.tags, s, o == Order(count=b, tags=s), o != o
o = Order(count=b)\no.items = [a]\nreturn o.model_dump(exclude_unset=True)
o = Order(count=b)\no._notes.append(a)\nreturn o._notes, o.model_dump(), sorted(o.model_fields_set)
o = Order(count=b, items=xs)\nn = o.model_copy(update={"count": 7})\nn.add(a)\nreturn o.items, o.count, n.count
o = Order(count=b, items=xs)\nn = copy.deepcopy([o])\nn[0].add(a)\nreturn o.items, n[0].items
o = Order(count=b, items=xs)\nn = copy.copy(o)\nn.add(a)\nreturn o.items, o.count
Order.model_validate({"count": str(b)}).count, isinstance(Order(count=b), Order), isinstance(a, Order | int)
c = Checked()\nc.level = b\nreturn c.level
c = Checked(level=1)\ntry:\n c.level = a\nexcept pydantic.ValidationError:\n return "kept", c.level\nreturn c.level
try:\n return Order(count=a).count\nexcept ValueError:\n return None
{Ping(term=a), Ping(term=b)} == {Ping(term=a)}, Ping(term=a, route=xs).route, Ping(term=a) in [Ping(term=1)]
match Ping(term=a):\n case Order():\n  return 0\n case Ping(term=1):\n  return 1\n case Ping(term=t):\n  return [t]
x = Account(a)\nx.balance -= b\nx.log.append(a)\nreturn x.balance, x.log, x == Account(1, [a]), repr(x)
Ballot(a, 1) == Ballot(b, 2), Ballot(a) < Ballot(b), attrs.evolve(Ballot(a, 5), round=b).owner
Plain(a) == Plain(b), Plain(a) in [Plain(1)], attrs.asdict(Plain(a))
(Rights(b) | Rights.READ).value, Rights.WRITE in Rights(b), Rights(b) == Rights.READ, bool(Rights(b))
Name(a) == "1", Name("x").shouted(), {"1": b}.get(Name(a)), type(Name(a) + "x").__name__
Rounded(a) == Rounded(b), Rounded(a) in [Rounded(b)], Rounded(a) != Rounded(b)
mine = [a]\nmine += Adder()\nreturn mine
v = numpy.array([a, b])\nv[0] += 1\nreturn v.tolist(), int(v.sum()), bool((v > 0).all()), (v == b).tolist()
v = numpy.array([a, b])\nreturn v[0] == v[1] is not None, a in (0, 1) < (b,), a is not None == b
v = numpy.array([a, b])\nw = v\nw += 1\nreturn v.tolist(), [int(x) for x in v], len(v)
m = numpy.zeros((2, 3), int)\nm[1][b] = a\nrow = m[1]\nm[1, 0] += 5\nreturn m.tolist(), row.tolist()
m = numpy.zeros((2, 3), int)\nm[:, b] = a\nreturn numpy.maximum(m[0], TABLE[0]).tolist(), m.shape
x = numpy.int64(a)\nreturn type(0 <= x < 2).__name__, "yes" if x == b else "no", x in [1, 2], int(x + 1)
mine = [a]\nmine += numpy.array([b])\nreturn type(mine).__name__
numpy.float32(0.1) == 0.1 and a, numpy.dtype("int64") == "int64"
list(GRAPH.neighbors(b)), GRAPH.has_edge(a, b), a in GRAPH, len(GRAPH), list(GRAPH.edges), GRAPH.degree[b]
networkx.shortest_path(GRAPH, 0, b) + [a], networkx.shortest_path(GRAPH, 0, b)
cache = OrderedDict(x=a, y=b)\ncache.move_to_end("x")\ncache["z"] = 3\nreturn cache.popitem(last=False), list(cache)
json.dumps(xs), json.loads(json.dumps([a, [b]])), WORD.sub("x", str(a)), statistics.median([a, b, 1]), repr(xs)
mine = [a]\noperator.add([mine], [])[0].append(b)\nreturn mine
mine = list(xs)\nheapq.heapify(mine)\nheapq.heappushpop(mine, a)\nreturn mine
"""
_EXCEPTIONS = r"""
try:\n return d[a]\nexcept KeyError as error:\n return error.args, str(error)
try:\n return xs[b]\nexcept (KeyError, IndexError) as error:\n return str(error)
try:\n x = a // b\nexcept ArithmeticError:\n x = None\nelse:\n x += 1\nreturn x
log = []\ntry:\n charge(log, a)\n charge(log, b)\nexcept Declined as error:\n log.append(error.amount)\nreturn log
log = []\ntry:\n try:\n  charge(log, a)\n finally:\n  log.append("finally")\nexcept Declined:\n log.append("caught")\nreturn log
try:\n try:\n  raise KeyError(a)\n except IndexError:\n  return 1\nexcept LookupError:\n return 2
try:\n try:\n  d[a]\n except KeyError:\n  if b:\n   raise\n  raise ValueError from None\nexcept Exception as error:\n return repr(error)
try:\n try:\n  pass\n except KeyError:\n  return 1\n else:\n  d[a]\nexcept KeyError:\n return 2
try:\n assert a, f"no {b}"\nexcept AssertionError as error:\n return str(error)
with contextlib.suppress(KeyError):\n del d[a]\n return "deleted"\nreturn "absent"
found = []\nfor x in xs:\n try:\n  found.append(d[x])\n except KeyError:\n  if a:\n   continue\n  break\nreturn found
try:\n return [d[x] for x in xs]\nexcept KeyError as error:\n return error.args
x = 5\ntry:\n x = d[a]\nexcept:\n pass\nreturn x
[caught(lambda: int("x" * b + "1")), caught(lambda: xs.index(a)), caught(lambda: list(xs).remove(a))]
[caught(lambda: set(s).remove(a)), caught(lambda: dict(d).pop(a)), caught(lambda: deque(xs).popleft())]
[caught(lambda: (1, 2)[a + 1]), caught(lambda: Colour(a).name), caught(lambda: a + None), caught(lambda: a < "x")]
errors = []\nfor x in (a, a):\n try:\n  raise ValueError(x)\n except ValueError as error:\n  errors.append(error)\nreturn errors[0] == errors[1]
"""
# The machine may leave these to Python. It must not get them wrong.
_DOUBTFUL = r"""
try:\n return sum(d[x] if x else None for x in [0, 9])\nexcept KeyError:\n return "late"
try:\n raise ValueError(a)\nexcept ValueError as error:\n pass\nreturn error
error = 1\ntry:\n d[a]\nexcept KeyError as error:\n pass\nreturn error
mine = []\ntry:\n raise ValueError(mine)\nexcept ValueError as error:\n mine.append(a)\n return str(error)
try:\n raise ValueError from a\nexcept ValueError:\n return 1
try:\n d[9]\nexcept 5:\n return 1
try:\n try:\n  d[9]\n except KeyError:\n  raise ValueError\nexcept ValueError as error:\n return repr(error.__context__)
try:\n return 1\nfinally:\n if a:\n  return 2
try:\n return next(iter(xs))\nexcept StopIteration:\n return None
try:\n return list(d[x] for x in map(abs, xs))\nexcept KeyError:\n return None
try:\n return [next(iter(xs)) for _ in (x for x in [1])]\nexcept RuntimeError:\n return 0
v = numpy.array([a, b, 0])\nfor at, x in enumerate(v):\n v[(at + 1) % 3] += x\nreturn v.tolist()
cache = OrderedDict(x=a)\nfor key in cache:\n del cache[key]\n cache[key] = b\nreturn list(cache)
cache = OrderedDict(x=[a])\ncache["x"].append(b)\nreturn cache["x"]
o = Order(count=b)\no.__dict__["count"] = 9\nreturn o.count
mine = [a]\nlater = itertools.starmap(operator.add, [(mine, [])])\nmine.append(b)\nreturn list(later)
(numpy.array([a]) > 0)[0] is (numpy.array([b]) > 0)[0]
[numpy.float64("nan")].count(numpy.float64("nan")), Decimal("nan") in [Decimal("nan")]
xs[numpy.int64(0)] if xs else d.get(numpy.int64(a))
list(reversed(OrderedDict(x=a, y=b))), hasattr(Order(count=b), "other"), getattr(GRAPH, "graph", None)
sorted(locals())
Counter(types.MappingProxyType({"x": a})), Counter(collections.ChainMap({"x": a}, {"y": b}))
c = Counter(xs)\nc.subtract(collections.UserDict({1: a}))\nreturn c
try:\n raise Wrapped() from KeyError(a)\nexcept Wrapped as error:\n return str(error)
try:\n try:\n  d[9]\n except KeyError:\n  raise Wrapped()\nexcept Wrapped as error:\n return f"{error}"
try:\n raise (KeyError, ValueError)[a % 2]()\nexcept Exception:\n return Aware().args
bool(Countdown(a)), bool(iter(Countdown(b)))
HashedApart(1, a) == HashedApart(1, b)
numpy.set_printoptions(precision=2 + a % 2)\ntext = str(numpy.array([1 / 3]))\nnumpy.set_printoptions(precision=8)\nreturn text
try:\n with contextlib.suppress(KeyError):\n  raise ExceptionGroup("all", [KeyError(a)])\nexcept ExceptionGroup:\n return 1
p = Ping(term=a)\np.term = b\nreturn p.term
o = Order(count=b)\no.other = a\nreturn o.count
o = Order(count=b)\nn = copy.deepcopy([o, o])\nn[0].add(a)\nreturn n[1].items
try:\n xs.size\nexcept AttributeError as error:\n return error.obj is xs
"""
SNIPPETS, DOUBTFUL = (
    [line.replace("\\n", "\n") for line in lines.split("\n") if line]
    for lines in (_LIBRARIES + _EXCEPTIONS, _DOUBTFUL)
)
