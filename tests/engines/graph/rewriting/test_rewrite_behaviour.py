"""Rewritten code does what the original does, inside a run and outside one."""

import contextlib
import textwrap
import traceback

import pytest
from reference import load_source

from mcheck._engines.graph.rewriting.instrument import Instruments
from mcheck._runtime.execution import Run, current

PRELUDE = """\
from __future__ import annotations
import asyncio, collections, contextlib, functools, heapq, itertools, sys
from dataclasses import dataclass

log = []

def note(value):
    log.append(value)
    return value

class Noisy:
    def __init__(self, truth=True):
        self.truth = truth
    def __bool__(self):
        return note(self.truth)
    def __getattr__(self, name):
        note(name)
        return {1: 2}

class Thing:
    def __init__(self):
        self.d, self.s, self.xs, self.__own = {1: 2}, {1}, [3, 4], {"k": 5}
    def own(self):
        self.__own["k"] += 1
        return self.__own.get("k"), "k" in self.__own, [key for key in self.__own if key], len(self.__own)

class Child(Thing):
    table = {1: [n for n in (1, 2)]}
    def own(self):
        return super().own(), __class__.table[1], type(self).__name__

@dataclass(frozen=True)
class Vote:
    by: frozenset

def sample():
    t = Thing()
"""

SAMPLES = r"""
note(t).d[note(1)] += note(3); return t.d
note(t).d[note(5)] = note(6); del note(t).d[note(1)]; return t.d
return note(1) in note(t).d, note(0) < note(1) in note(t).s, note(2) < note(1) in note(t).s
return Noisy().a[note(1)], Noisy().b.get(note(1), note(2)), 1 in Noisy().c
return bool(Noisy() and Noisy(False) and Noisy()), 1 if Noisy(False) or Noisy() else 2
return Child().own()
return t.missing[0]
return t.d[7]
return t.s.add([])
return t.s.add(1, 2)
return t.xs.get(1)
return len(t.own)
return (t\n    .missing\n    .get(1))
return (", "\n    .join([1]))
t.s |= note({2}); t.s -= {1}; return t.s
t.s |= t.xs
old = t.s; t.s = t.s | {note(2)}; t.s = t.s - {1}; return old, t.s, {2} <= t.s
t.xs = t.xs | {1}
return {1} <= t.xs
return [m for m in list(t.d.items()) if m], [k for k, v in tuple(t.d.items()) if k]
return [*filter(lambda m: m, t.s)], filter(lambda m: m, t.own)
t.gone |= note({1})
n = 1; n += {1, 2}
xs = []; xs += t.s; xs[1:] = t.s; return xs
a, b = t.s
a, b = {1, 2, 3}
a, (b, c), *d = 1, [2, 3], 4; return a, b, c, d
a, (b, c) = 1, 2
for a, b in 5: pass
return [*5]
return [a + b + c for a, (b, c) in [(1, (2, 3)), [4, "ab"]]]
t.s.add(2)\nfor member in t.s: t.s.add(member + 10)
for member in t.s: t.s.clear()
for key in t.d: t.d[key + 1] = 0
return set().pop()
return t.s.pop(), set.pop({4}), t.xs.pop()
return f"{t.s} {t.s!r:>9} {[frozenset(), set()]} {Vote(frozenset({1}))} {1.5:{4}.{2}}", "%s %r" % (t.s, t.d)
return f"{t.s:>9}"
return str({1: t.s}), repr((t.s,)), "{} {x}".format(t.s, x=[t.s]), str(b"a", "ascii"), format(3, "02")
loop = [t.s]; loop.append(loop); return str(loop)
return dict.fromkeys([1], t.s)[1] is t.s, max(t.s, set()) is t.s, next(iter(()), t.s) is t.s
return dict(key=len), sorted(t.xs, key=str, reverse=True), sum(t.s, 5), min(t.s, default=0)
return list(itertools.chain.from_iterable([t.s, t.xs])), list(map(list, [t.s])), collections.Counter(t.s)
return heapq.nsmallest(1, t.s), functools.reduce(max, t.s), list(zip(t.s, t.xs)), list(map(type, t.s))
return next(t.s)
return reversed(t.s)
return list(1, 2)
return type("New", (), {}).__module__ == __name__, type(t.s), hash((1, 2.0)), id(t) == id(t)
any = len = list = lambda held: held\nreturn len(t.s) is t.s, list(t.d) is t.d, [*any(x for x in t.xs)]
def select(held, keep): return held\nreturn select(t.s, None) is t.s
x = 1; return sorted(locals()), eval("x + 1"), sys._getframe().f_code.co_name
def inner(a: t.d[1], *, b: list[int] = 2) -> t.s:\n    "Doc."\nreturn inner.__doc__, inner.__annotations__
def inner(): return 1\nreturn inner.__doc__, inner.__qualname__, (lambda: "text").__doc__
class Local:\n    "Doc."\n    a = [1]\n    b = [n for n in a if n]\nreturn sorted(vars(Local)), Local.__doc__
pair = [lambda: 1, lambda: 2]; return [one() for one in pair]
def walk():\n    got = yield from t.s\n    yield got\nreturn list(walk())
async def main():\n    await asyncio.sleep(0)\n    return [x for x in t.s]\nreturn main().send(None)
match t.xs:\n    case [3, n] if n in t.s: return 0\n    case [Thing.own, _]: return 1\n    case _: return 2
try: t.d[0]\nexcept KeyError as error: return error.args\nfinally: note("done")
try: raise SystemExit\nexcept: return "caught"
for n in t.xs:\n    try: 1 / 0\n    finally: continue\nreturn n
with contextlib.suppress(KeyError): t.d[0]\nreturn "after"
return [m for m in t.s if m == later]\nlater = 1
t.s.clear()\nreturn [m for m in t.s if m == later]\nlater = 1
return [y for m in t.s if (y := m + 1)], y
assert t.s and not t.d, t.xs
""".strip().splitlines()


def outcome(module):
    module.log.clear()
    try:
        result = repr(module.sample())
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [(frame.name, frame.lineno) for frame in frames if frame.filename == module.__file__]
        result = type(error), str(error), lines
    return result, [entry if isinstance(entry, int | str | set) else type(entry) for entry in module.log]


@contextlib.contextmanager
def running(run):
    token = current.set(run)
    try:
        yield
    finally:
        current.reset(token)


@pytest.fixture(scope="module")
def module(tmp_path_factory):
    head, _, start = PRELUDE.rpartition("def sample():")
    bodies = [textwrap.indent(sample.replace("\\n", "\n"), "    ") for sample in SAMPLES]
    functions = [f"def sample{n}():{start}{body}\n" for n, body in enumerate(bodies)]
    return load_source(head + "\n".join(functions), tmp_path_factory.mktemp("samples"))


@pytest.mark.parametrize("number", range(len(SAMPLES)), ids=lambda number: SAMPLES[number][:40])
def test_results_errors_lines_and_evaluation_order_are_unchanged(module, number):
    module.sample = getattr(module, f"sample{number}")
    expected = outcome(module)
    with Instruments() as instruments:
        instruments.cover(module.sample.__code__)
        assert not instruments.is_uninstrumented(module.sample.__code__)
        assert outcome(module) == expected
        with running(Run("step")):
            assert outcome(module) == expected
