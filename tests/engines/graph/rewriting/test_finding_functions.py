"""A run finds the functions to rewrite, and to restore. Only one that uses a library searches the heap."""

import copyreg
import gc

import pytest
from reference import load_source

import mcheck
from mcheck._engines.graph.rewriting.instrument import Instruments
from mcheck._values.stacks import frames

SOURCE = """\
import pickle
from mcheck import Protocol, action, invariant, require

def makers():
    def nested(): return 1
    class Local:
        def method(self): return 2
    return [nested, Local.method, lambda: 3, lambda s: s.name]

class One: pass
class Other: pass

def spelling(members):
    return lambda obj: (str, (next(iter(set(members))),))

def noting(calls):
    return lambda obj: (str, (calls and calls.add(1),))

class Keeping(Protocol):
    def __init__(self):
        self.x, self.add = 0, lambda n: n + 1

    @action
    def step(self):
        require(self.x < 3)
        self.x = self.add(self.x)

    @invariant
    def small(self):
        return self.x < 3

class Calling(Protocol):
    def __init__(self):
        self.x = 0

    @action
    def step(self):
        self.x = pickle.dumps(One()), pickle.dumps(Other())

class Late(Protocol):
    def __init__(self):
        self.x, self.y = 0, None

    @action
    def step(self):
        require(self.x < 400)
        self.x += 1
        self.y = TABLE["rows"][self.x == 333][0]()

TABLE = {"rows": [[lambda: None], [lambda: next(iter({"a", "b"}))]]}
"""


@pytest.fixture
def module(tmp_path):
    return load_source(SOURCE, tmp_path)


@pytest.fixture(autouse=True)
def no_heap(monkeypatch):
    for name in ("get_objects", "get_referrers"):
        monkeypatch.setattr(gc, name, None)


def test_a_verification_with_no_library_never_searches_the_heap_and_gives_code_back(module):
    code = module.Keeping.step.__code__
    assert mcheck.verify(module.Keeping).verdict == "violated"
    assert module.Keeping.step.__code__ is code


def test_every_kind_of_function_made_during_a_run_gets_its_own_code(module):
    codes = [function.__code__ for function in module.makers()]
    with Instruments() as instruments:
        instruments.cover(module.makers.__code__)
        made = module.makers()
        assert not any(instruments.is_uninstrumented(function.__code__) for function in made)
    assert all(function.__code__ is code for function, code in zip(made, codes, strict=True))


def test_a_function_deep_in_a_table_is_rewritten_before_its_first_call(module):
    with pytest.raises(mcheck.ModelError, match="order of a set"):
        mcheck.verify(module.Late)


@pytest.mark.parametrize("readable", [True, False])
@pytest.mark.parametrize(
    ("maker", "harmless", "harmful", "refusal"),
    [("spelling", "a", "ab", "order of a set"), ("noting", None, {0}, "closure variable calls")],
)
def test_closures_that_only_a_library_holds_are_rewritten_and_watched(
    module, monkeypatch, readable, maker, harmless, harmful, refusal
):
    monkeypatch.undo()  # A library may hold any function, which only a search of the heap can rule out.
    if not readable:  # an unknown version of Python
        monkeypatch.setattr(frames, "READABLE", False)
    make = getattr(module, maker)
    monkeypatch.setitem(copyreg.dispatch_table, module.One, make(harmless))
    monkeypatch.setitem(copyreg.dispatch_table, module.Other, make(set(harmful)))
    code = copyreg.dispatch_table[module.Other].__code__
    with pytest.raises(mcheck.ModelError, match=refusal):
        mcheck.verify(module.Calling)
    assert copyreg.dispatch_table[module.Other].__code__ is code
