"""The values on which `rival_calls.py` tries a callable. Each is an expression over this file's names."""

import _random
import abc
import array
import asyncio
import contextlib
import contextvars
import datetime
import decimal
import functools
import io
import itertools
import operator
import pickle
import queue
import re
import struct
import threading
import types
import weakref
import zlib
import zoneinfo
from collections import OrderedDict, defaultdict, deque

from trials import SCRATCH_FILE

MODULES = (_random, abc, array, asyncio, contextvars, datetime, decimal, functools, io, itertools, operator)
MODULES += (pickle, queue, re, struct, threading, types, weakref, zlib, zoneinfo)
CLASSES = OrderedDict, defaultdict, deque


class Box:
    __slotnames__ = ()  # or pickling would add it, and change what `dir` gives

    def __init__(self, n):
        self.n = n


class Other:
    pass


class Sized(Box):
    """Code in C calls it back."""

    def __len__(self):
        return len(self.n)

    def __index__(self):
        return len(self.n)


class NoLoop:
    """Enough of an event loop for a future with no callbacks."""

    def get_debug(self):
        return False


def walk(values):
    yield from values


async def walk_later(values):
    yield len(values)


def measure(values):
    yield len(values)


managed, managed_later = contextlib.contextmanager(measure), contextlib.asynccontextmanager(walk_later)


def settle(result):
    """Run a coroutine that never waits."""
    if not isinstance(result, types.CoroutineType):
        return result
    try:
        return result.send(None)
    except StopIteration as stop:
        return stop.value


def entered(manager):
    settle(manager.__aenter__() if hasattr(manager, "__aenter__") else manager.__enter__())
    return manager


def advanced(iterator, count):
    for _ in range(count):
        next(iterator)
    return iterator


def opened(mode, buffering=-1):
    with open(SCRATCH_FILE, "w") as file:
        file.write("a\nb\nc\n")
    return open(SCRATCH_FILE, mode, buffering)


def caught():
    try:
        raise KeyError
    except KeyError as error:
        return error


def queued(item):
    (mail := queue.SimpleQueue()).put(item)
    return mail


# These are made afresh for each case. An argument may be one of them, or hold some.
HELD = {
    "L": "[1, 2]",
    "D": "{1: 2, 'n': 3}",
    "S": "{1, 2}",
    "Q": "deque([1, 2])",
    "R": "OrderedDict({1: 2, 2: 3})",
    "F": "defaultdict(list, {1: [2]})",
    "B": "bytearray(b'1234')",
    "O": "Box(1)",
    "I": "iter((1, 2, 3))",
    "T": "io.StringIO('a b')",
    "Y": "io.BytesIO(pickle.dumps(1))",
    "K": "type('Made', (), {'n': 1, '__module__': 'made'})",
    "A": "abc.ABCMeta('Abstract', (), {'__module__': 'made'})",
}
CONSTANTS = ["0", "1", "2", "0.5", "1j", "'n'", "b'12'", "None", "range(2)", "(1, 2)", "frozenset([1])"]
CONSTANTS += ["len", "int", "operator.add", "slice(1)"]
SAMPLES = [
    *HELD,
    *CONSTANTS,
    *("[L]", "[L, [3, 4]]", "(L,)", "{1: L}", "deque([L])", "Box(L)", "Sized(L)", "[O]", "[I]", "(A,)"),
    *("iter(L)", "iter(D)", "iter([L])", "reversed(L)", "enumerate(L)", "zip(L, I)", "map(len, [L])"),
    *(
        "walk(L)",
        "itertools.chain(L)",
        "iter(L.pop, 1)",
        "D.keys()",
        "D.items()",
        "{1: L}.items()",
        "L.append",
    ),
    *("types.MappingProxyType(D)", "memoryview(B)", "array.array('b', [1])", "functools.partial(len, L)"),
    *("weakref.ref(O)", "weakref.proxy(O)", "weakref.proxy(Q)", "K()", "KeyError(L)", "queued(1)"),
    *("contextvars.Context()", "contextvars.ContextVar('v', default=L)", "asyncio.Future(loop=NoLoop())"),
]
# What another thread may do to `w`, which is an argument or something that one holds.
WRITES = [
    *("w.append(3)", "w.clear()", "w.pop(-1)", "w[0] = 7", "w[1] = 7", "w[5] = 7", "del w[1]", "w.add(3)"),
    *("w.discard(1)", "w.move_to_end(1)", "w.default_factory = None", "w.__next__()", "w.n = 7", "del w.n"),
    *("w.__class__ = Other", "w.read(1)", "w.write('x')", "w.register(Box)", "w.register(int)", "w.put(3)"),
    *("w.get_nowait()", "w.cancel()"),
]
# Every callable is tried on these, besides those that are drawn.
USUAL = [
    "L",
    "D",
    "S",
    "O",
    "L; 1",
    "Q; 1",
    "D; 1",
    "R; 1",
    "S; 1",
    "S; {1, 3}",
    "D; {1: 5}",
    "O; 'n'",
    "K(); K",
]
# Arguments that no trial would hit on, by the name of the callable
HINTS = {
    "__build_class__": ["lambda: None; 'Made'; K"],
    "__import__": ["'math'"],
    "_abc_instancecheck": ["A; O"],
    "_abc_subclasscheck": ["A; int"],
    "_normal_dist_inv_cdf": ["0.5; 0.5; 0.5"],
    "_recreate_cm": ["managed(L)"],
    "_remove_dead_weakref": ["{1: weakref.ref(O)}; 1"],
    "__aenter__": ["managed_later(L)"],
    "__aexit__": ["entered(managed_later(L)); None; None; None"],
    "__enter__": ["managed(L)"],
    "__exit__": ["entered(managed(L)); None; None; None"],
    "__init__": ["managed(L); measure; (L,); {}"],
    "__instancecheck__": ["A; O"],
    "__subclasscheck__": ["A; int"],
    "aiter": ["walk_later(L)"],
    "anext": ["walk_later(L)"],
    "calcsize": ["'b'"],
    "compile": ["B; 'text'; 'eval'", "''; 0; [1]; 0; {}; ()"],
    "decimal": ["'1'"],
    "decompress": ["bytearray(zlib.compress(b'1'))"],
    "reset": ["VARIABLE; VARIABLE.set(1)"],
    "digit": ["'1'"],
    "eval": ["'n'; {}; D"],
    "exec": ["'n += 1'; {}; D"],
    "hmac_digest": ["B; B; 'sha256'"],
    "hmac_new": ["b'1'; B; 'sha256'"],
    "is_normalized": ["'NFC'; 'n'"],
    "iter_unpack": ["'b'; B"],
    "loads": ["bytearray(pickle.dumps(1))"],
    "lookup": ["'SPACE'"],
    "new": ["'sha256'; B"],
    "normalize": ["'NFC'; 'n'"],
    "numeric": ["'1'"],
    "pack_into": ["'b'; B; 0; 1"],
    "pbkdf2_hmac": ["'sha256'; B; B; 1"],
    "print": ["L; file=T"],
    "run": ["contextvars.Context(); len; L"],
    "scanstring": ["'\"'; 0"],
    "scrypt": ["B; salt=B; n=2; r=1; p=1"],
    "template": ["'n'; ['a']"],
    "unpack": ["'4b'; B"],
    "unpack_from": ["'b'; B"],
    "a2b_uu": ["bytearray(b'!80  ')"],
    "dump": ["L; Y"],
    "get": ["contextvars.ContextVar('v', default=L)"],
    "reduce": ["operator.add; L"],
    "setattr": ["O; 'n'; L"],
    "__setattr__": ["O; 'n'; L"],
    "setitem": ["L; 0; 2"],
    "matmul": ["type('Matrix', (), {'__matmul__': max, '__module__': 'made'})(); L"],
    "imatmul": ["type('Matrix', (), {'__matmul__': max, '__module__': 'made'})(); L"],
}

_SOURCES = [
    "[1, 2, 3]",
    "(1, 2, 3)",
    "deque([1, 2, 3])",
    "dict.fromkeys('abc')",
    "OrderedDict.fromkeys('abc')",
]
_SOURCES += [f"dict(a=1, b=2, c=3).{view}()" for view in ("values", "items")]
_ITERATORS = [
    *(f"{how}({source})" for how in ("iter", "reversed") for source in _SOURCES),
    *(f"iter({source})" for source in ("{1, 2, 3}", "'abc'", "'äöü'", "b'abc'", "range(3)")),
    *("enumerate(I)", "zip(I, 'abc')", "map(str, I)", "filter(None, I)"),
    *(f"itertools.{name}(I)" for name in ("accumulate", "chain", "groupby", "zip_longest", "product")),
    *(
        f"itertools.{name}(I, 2)"
        for name in ("combinations", "combinations_with_replacement", "permutations")
    ),
    *("itertools.cycle(L)", "itertools.count()", "itertools.repeat(1, 3)", "itertools.islice(I, 3)"),
    *(
        "itertools.dropwhile(callable, I)",
        "itertools.takewhile(bool, I)",
        "itertools.filterfalse(callable, I)",
    ),
    *(
        "itertools.starmap(max, zip(I, range(3)))",
        "itertools.compress(I, [1, 1, 1])",
        "itertools.pairwise('abcd')",
    ),
    *("next(itertools.groupby(I, callable))[1]", "itertools.tee(I)[0]"),
    *(["itertools.batched(I, 1)"] if hasattr(itertools, "batched") else []),
]
# Of each class whose changes the engine finds by comparing, or that it takes never to change
INSTANCES = [
    *_ITERATORS,
    *(f"advanced({each}, 2)" for each in _ITERATORS),
    *(
        "advanced(itertools.cycle(L), 5)",
        "types.CellType(1)",
        "types.SimpleNamespace(n=1)",
        "threading.local()",
    ),
    *("contextvars.Context()", "contextvars.ContextVar('v').set(1)", "weakref.ref(O)", "weakref.proxy(Q)"),
    *("weakref.proxy(K)", "_random.Random(1)", "functools.lru_cache(2)(abs)", "functools.cache(abs)"),
    *("io.StringIO('a\\nb\\n')", "io.BytesIO(b'a\\nb\\n')", "io.IncrementalNewlineDecoder(None, True)"),
    *("io.TextIOWrapper(io.BytesIO(b'a\\nb\\n'))", "io.BufferedReader(io.BytesIO(b'a\\nb\\n'))"),
    *("io.BufferedWriter(io.BytesIO())", "io.BufferedRandom(io.BytesIO(b'a\\nb\\n'))", "opened('rb+', 0)"),
    *CONSTANTS,
    *(
        "True",
        "...",
        "NotImplemented",
        "int | str",
        "list[int]",
        "A._abc_impl",
        "contextvars.ContextVar('v')",
    ),
    *("walk.__code__", "walk(L).gi_frame", "caught().__traceback__", "list.append", "list.__len__"),
    *("vars(dict)['fromkeys']", "types.FunctionType.__code__", "types.FunctionType.__globals__"),
    *(
        "datetime.date(2000, 1, 1)",
        "datetime.datetime(2000, 1, 1)",
        "datetime.time(1)",
        "datetime.timedelta(1)",
        "datetime.UTC",
        "ZONE",
    ),
    *("decimal.Decimal(2)", "re.compile('n')", "re.match('n', 'n')", "struct.Struct('b')"),
]
ZONE = zoneinfo.ZoneInfo.from_file(io.BytesIO(b"TZif" + struct.pack(">16x6l6x", 0, 0, 0, 0, 1, 4) + b"UTC\0"))
VARIABLE = contextvars.ContextVar("variable")
# The arguments and values that a method or an attribute of one of those is tried with
OPERANDS = [
    "",
    "0",
    "1",
    "7",
    "None",
    "True",
    "'n'",
    "b'12'",
    "'\\r'",
    "['n']",
    "[b'1']",
    "bytearray(2)",
    "len",
]
OPERANDS += [
    "VARIABLE",
    "VARIABLE.set, 1",
    "(b'', 1)",
    "_random.Random(2).getstate()",
    "caught().__traceback__",
]
