"""Which functions are swapped, that they are given back, and what their probes report."""

import ast
import linecache
import threading

import pytest
from reference import load_source

from mcheck._engines.graph.rewriting.instrument import Instruments
from mcheck._runtime.errors import Abort, Disabled
from mcheck._runtime.execution import Run, current

SOURCE = """\
import contextlib, functools
from mcheck import require

def decorate(function):
    @functools.wraps(function)
    def wrapper(): return function()
    return wrapper

@decorate
def decorated(): return 1

def make(n): return lambda: n
closure = make(2)
pair = (lambda: "left", lambda: "right")

class Holder:
    @property
    def value(self): return 3

def branches(n):
    if n == 1:
        return
    for _ in range(n == 2):
        pass
    try:
        1 / (n - 3)
    except ZeroDivisionError:
        pass
    n == 4 and abs(n)
    abs(n) if n == 5 else abs(n)
    match n:
        case 6:
            pass
    [abs(m) for m in [n] if m == 7]

def guarded(n):
    require(n)
    abs(n)

def bare(log):
    try: require(False)
    except: log.append("swallowed")

def base(log):
    try: require(False)
    except BaseException: log.append("swallowed")

def returning(log):
    try: require(False)
    finally: return log.append("swallowed")

def suppressing(log):
    with contextlib.suppress(BaseException): require(False)
    log.append("swallowed")

def cleaning(log):
    try: require(False)
    except:
        log.append("cleaned")
        raise
"""


@pytest.fixture
def module(tmp_path):
    return load_source(SOURCE, tmp_path)


class Counting(Run):
    def __init__(self, audited=True):
        super().__init__("step")
        self.audited, self.reached = audited, 0

    def reach_new_code(self):
        self.reached += 1
        return self.audited


def under(run, function, *arguments):
    token = current.set(run)
    try:
        function(*arguments)
    except Disabled:
        pass
    finally:
        current.reset(token)
    return run


def test_every_live_function_of_a_file_is_swapped_and_given_back(module):
    functions = [module.decorated, module.decorated.__wrapped__, module.closure, *module.pair]
    functions.append(module.Holder.value.fget)
    originals, names = [function.__code__ for function in functions], set(vars(module))
    with Instruments() as instruments:
        assert instruments.cover(module.make.__code__)
        assert not instruments.cover(module.make.__code__)
        assert not any(instruments.is_uninstrumented(function.__code__) for function in functions)
        assert [instruments.original(function.__code__) for function in functions] == originals
        assert [function() for function in functions[:-1]] == [1, 1, 2, "left", "right"]
        late = module.make(4)
        assert not instruments.is_uninstrumented(late.__code__)
        assert set(vars(module)) == names
    assert all(function.__code__ is code for function, code in zip(functions, originals, strict=True))
    assert late.__code__ is module.closure.__code__


def test_a_function_whose_source_was_edited_stays_as_it_was_loaded(module):
    with open(module.__file__, "w") as file:
        file.write(SOURCE.replace("def decorated(): return 1", "def decorated(): return 100"))
    with Instruments() as instruments:
        instruments.cover(module.make.__code__)
        assert instruments.is_uninstrumented(module.decorated.__wrapped__.__code__)
        assert not instruments.is_uninstrumented(module.make.__code__)
        assert module.decorated() == 1


@pytest.mark.parametrize("text", ["", "def broken(:", "\0"])
def test_a_file_that_no_longer_compiles_leaves_its_functions_uninstrumented(module, text):
    with open(module.__file__, "w") as file:
        file.write(text)
    with Instruments() as instruments:
        assert not instruments.cover(module.make.__code__)
        assert instruments.is_uninstrumented(module.make.__code__)


def test_code_without_source_is_uninstrumented():
    code = load_source(SOURCE).make.__code__
    with Instruments() as instruments:
        assert not instruments.cover(code)
        assert instruments.is_uninstrumented(code)


def test_a_notebook_cell_is_found_through_linecache(monkeypatch):
    cell, name, scope = "import math\ndef root(n):\n    return math.isqrt(n)\n", "<cell-1>", {}
    monkeypatch.setitem(linecache.cache, name, (len(cell), None, cell.splitlines(True), name))
    for statement in ast.parse(cell).body:
        exec(compile(ast.Module([statement], []), name, "exec"), scope)
    with Instruments() as instruments:
        assert instruments.cover(scope["root"].__code__, scope)
        assert scope["root"](9) == 3


def test_a_function_whose_asserts_pytest_rewrote_is_covered():
    def positive(n):
        assert n > 0, "not positive"

    with Instruments() as instruments:
        instruments.offer(positive)
        instruments.cover(positive.__code__)
        assert not instruments.is_uninstrumented(positive.__code__)
        with pytest.raises(AssertionError, match="not positive"):
            positive(0)


def test_nested_runs_give_code_back_when_the_last_ends(module):
    original = module.make.__code__
    with Instruments() as outer:
        with Instruments() as inner:
            inner.cover(original)
        assert not outer.is_uninstrumented(module.make.__code__)
    assert module.make.__code__ is original


def test_a_run_in_another_thread_waits_its_turn(module):
    order = []

    def other():
        with Instruments():
            order.append("second")

    thread = threading.Thread(target=other)
    with Instruments():
        thread.start()
        thread.join(0.05)
        order.append("first")
    thread.join()
    assert order == ["first", "second"]


def test_each_branch_is_new_exactly_once(module):
    with Instruments() as instruments:
        instruments.cover(module.branches.__code__)
        for n in range(8):
            assert under(Counting(), module.branches, n).reached, n
            assert not under(Counting(), module.branches, n).reached, n
        instruments.forget_seen()
        assert under(Counting(), module.branches, 0).reached


def test_code_behind_a_require_is_new_when_it_first_passes(module):
    with Instruments() as instruments:
        instruments.cover(module.guarded.__code__)
        assert [bool(under(Counting(), module.guarded, n).reached) for n in (0, 0, 1)] == [True, False, True]


def test_only_an_audited_run_marks_code_as_seen(module):
    with Instruments() as instruments:
        instruments.cover(module.branches.__code__)
        module.branches(0)
        under(Run("step"), module.branches, 0)
        unaudited = under(Counting(audited=False), module.branches, 0).reached
        assert under(Counting(), module.branches, 0).reached == unaudited > 0


@pytest.mark.parametrize(
    ("name", "expected"),
    [("bare", []), ("base", []), ("returning", []), ("suppressing", []), ("cleaning", ["cleaned"])],
)
def test_the_end_of_an_execution_cannot_be_swallowed(module, name, expected):
    log, token = [], current.set(Run("step"))
    try:
        with Instruments() as instruments, pytest.raises(Abort):
            instruments.cover(module.bare.__code__)
            getattr(module, name)(log)
    finally:
        current.reset(token)
    assert log == expected
