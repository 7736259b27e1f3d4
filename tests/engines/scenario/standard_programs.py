"""Programs of two or three threads, drawn from the standard library, and what real threads make of them."""

import importlib
import io
import operator
import random
import re
import threading
from collections import ChainMap, Counter, OrderedDict, UserDict, UserList, defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import islice, permutations

import trials
from trials import attempt, describe

# Every public name of these is tried. None of them can reach a file, a process, the network, the terminal, a
# signal or the interpreter. They are listed, and not the others, so that a new Python adds nothing harmful.
MODULES = """
    array base64 binascii bisect cmath collections colorsys copy csv dataclasses decimal difflib fnmatch
    fractions functools graphlib hashlib heapq hmac html ipaddress itertools json math operator re reprlib
    statistics string struct textwrap unicodedata urllib.parse zlib
"""
NAMES = {name.partition(".")[0]: __import__(name) for name in MODULES.split()}
CONSTANTS = [
    "0",
    "1",
    "2",
    "'a'",
    "'z'",
    "'n'",
    "b'a'",
    "None",
    "len",
    "str",
    "operator.add",
    "[4]",
    "{'z': 4}",
]
_UNREPEATABLE = re.compile(r"MemoryError|RecursionError|(?<![\d.])\d{14,15}\b")  # the last is an `id`
RUNS = 80  # of one program


@dataclass(order=True)
class Job:
    n: int
    tags: list = field(default_factory=list)


class Shared:
    """Some of the values hold others, or walk them."""

    def __init__(self):
        self.numbers, self.words, self.members = [3, 1, 2], ["a", "c", "b"], {1, 2}
        self.counts, self.recent = {"a": 1, "b": 2}, deque([1, 2], 3)
        self.rows, self.table = [self.numbers, [5, 6, 7]], {"a": self.numbers, "b": [0]}
        self.job = Job(1, self.words)
        self.jobs = [self.job, Job(2), Job(0)]
        self.counter, self.ordered = Counter(a=2, b=1), OrderedDict(a=1, b=2)
        self.groups, self.chain = defaultdict(list, a=[1]), ChainMap({}, self.counts)
        self.user_dict, self.user_list = UserDict(a=1, b=2), UserList([2, 1])
        self.text, self.binary, self.buffer = io.StringIO("1\n2\n"), io.BytesIO(b"ab\n"), bytearray(b"abcd")
        self.cursor, self.texts = iter(self.numbers), map(str, self.recent)
        self.doubles = (2 * each for each in self.numbers)


def finished(result):
    """A lazy result does its work in the thread that asked for it."""
    is_lazy = isinstance(result, Iterator) and not isinstance(result, io.IOBase)
    return list(islice(result, 8)) if is_lazy else result


def outcome(shared, names, results):
    return describe([results, [getattr(shared, name) for name in names]])


def on_threads(threads, names):
    """The program as a scenario runs it."""
    shared, results = Shared(), [[] for _ in threads]

    def work(thread, result):
        result.append(attempt(thread, shared))

    workers = [threading.Thread(target=work, args=pair) for pair in zip(threads, results, strict=True)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    return outcome(shared, names, [result for [result] in results])


def _public(holder):
    names = getattr(holder, "__all__", None) or dir(holder)
    return [name for name in names if not name.startswith("_") and callable(getattr(holder, name, None))]


VALUES = list(vars(Shared()))
FUNCTIONS = [f"{name}.{each}" for name in MODULES.split() for each in _public(importlib.import_module(name))]
METHODS = [f"s.{name}.{each}" for name, value in vars(Shared()).items() for each in _public(value)]
METHODS += [f"type(s.{name})" for name in VALUES]
# What statements do, and no public method
STATEMENTS = [
    "setattr",
    "next",
    *(f"operator.{each.__name__}" for each in (operator.setitem, operator.delitem)),
]


def _thread(call):
    return eval(f"lambda s: finished({call})", NAMES | {"finished": finished})


def _succeeds(call):
    """And does the same each time, with no event that the audit hook rejects."""
    thread, seen, kept = _thread(call), set(), []
    trials.rejected.clear()
    for _ in range(2):
        kept.append(shared := Shared())
        try:
            seen.add(describe(thread(shared)))
        except Exception:
            return False
    return len(seen) == 1 and not trials.rejected


def _mentioned(call):
    return [name for name in VALUES if any(f"s.{name}{end}" in call for end in ".,)")]


def _changes(call, name):
    shared = Shared()
    attempt(_thread(call), shared)
    return describe(getattr(shared, name)) != describe(getattr(Shared(), name))


def _draw(rng, callees, is_wanted, likely=()):
    """A call that succeeds and is wanted, or None. Each callee gets many tries, or the lenient would win."""
    values = [f"s.{name}" for name in VALUES]
    pools = [CONSTANTS, values, [f"s.{name}" for name in likely] or values]
    for callee in rng.choices(callees, k=60):
        for _ in range(25):
            arguments = [rng.choice(rng.choice(pools)) for _ in range(rng.choice((0, 1, 1, 2, 2, 3)))]
            call = f"{callee}({', '.join(arguments)})"
            if _mentioned(call) and _succeeds(call):
                if is_wanted(call):
                    return call
                if callee not in STATEMENTS:
                    break
    return None


def _rival(rng, call):
    """A call that changes one of the values of another, or anything else that uses it."""
    name = rng.choice(_mentioned(call))
    if rng.random() < 0.7:
        return _draw(rng, METHODS + STATEMENTS * 20, partial(_changes, name=name), [name])
    return _draw(rng, FUNCTIONS + METHODS, lambda other: name in _mentioned(other), [name])


def _may_race(calls, names):
    """Whether the order of the whole calls matters, or two of them change one value."""
    found = set()
    for order in permutations(range(len(calls))):
        shared = Shared()
        results = {at: attempt(_thread(calls[at]), shared) for at in order}
        found.add(outcome(shared, names, [results[at] for at in sorted(order)]))
    return len(found) > 1 or any(sum(_changes(call, name) for call in calls) > 1 for name in names)


def real_outcomes(run, calls, names):
    """`run` is the runner on real threads."""
    threads, found = [_thread(call) for call in calls], set()
    for seed in range(RUNS):
        shared = Shared()
        found.add(outcome(shared, names, run([partial(thread, shared) for thread in threads], seed)))
    return sorted(found)


def generate(run, seed):
    """A program's calls, the values that they use, and its outcomes. Use `trials.confined`."""
    rng = random.Random(seed)
    while True:
        first = _draw(rng, rng.choice([FUNCTIONS, FUNCTIONS, METHODS]), bool)
        calls = [first, *(first and _rival(rng, first) for _ in range(rng.choice((1, 1, 1, 2))))]
        if None not in calls and _may_race(calls, names := _mentioned(" ".join(calls))):
            trials.rejected.clear()
            outcomes = real_outcomes(run, calls, names)
            if not trials.rejected and not _UNREPEATABLE.search(str(outcomes)):
                return calls, names, outcomes
