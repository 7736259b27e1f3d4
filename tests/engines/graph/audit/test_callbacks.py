"""The user's code is audited even if only a library calls it, and only in one state of a large graph."""

import importlib
import logging
import os
import subprocess
import sys
import textwrap
import types
from importlib.machinery import EXTENSION_SUFFIXES

import pytest

import mcheck
from mcheck import Protocol, action, require

LIBRARY = """
import importlib

HOOKS = {}

def emit(event, value=None):
    return HOOKS.get(event, bool)(value)

def plug(event):
    return event == (17, 9) and importlib.import_module("plugin").hook(None)
"""

GRID = """
import functools, logging, logging.handlers, io
import registry
from mcheck import Protocol, action, invariant, require

{setup}

class Grid(Protocol):
    def __init__(self):
        self.a = self.b = 0

    @action(name="ab")
    def count(self, name):
        require(getattr(self, name) < 24)
        setattr(self, name, getattr(self, name) + 1)

    @invariant
    def fine(self):
        at = self.a, self.b
        {check}
"""


@pytest.fixture
def verify(tmp_path, monkeypatch):
    (tmp_path / "site-packages").mkdir()
    (tmp_path / "site-packages" / "registry.py").write_text(LIBRARY)
    monkeypatch.syspath_prepend(tmp_path / "site-packages")
    monkeypatch.syspath_prepend(tmp_path)

    def verify(check, setup="", plugin=""):
        (tmp_path / "plugin.py").write_text(textwrap.dedent(plugin))
        (tmp_path / "grid.py").write_text(GRID.format(check=check, setup=textwrap.dedent(setup)))
        importlib.invalidate_caches()
        return mcheck.verify(importlib.import_module("grid").Grid)

    yield verify
    for name in ("registry", "plugin", "grid"):
        sys.modules.pop(name, None)
    logging.getLogger("grid").handlers.clear()


HOOKS = {
    "order of a set": "def hook(_):\n    return next(iter({'x', 'y'})) == 'x'",
    "changes the global CALLS": "CALLS = []\ndef hook(_):\n    CALLS.append(1)",
    "reads the clock": "import datetime\ndef hook(_):\n    return datetime.datetime.now().year < 0",
}


@pytest.mark.parametrize("fault", HOOKS)
def test_a_function_that_only_a_library_holds_is_audited_at_its_first_call(verify, fault):
    plugin = f"{HOOKS[fault]}\nimport registry\nregistry.HOOKS[17, 9] = hook"
    with pytest.raises(mcheck.ModelError, match=rf"plugin\.py:\d.*{fault}"):
        verify("return not registry.emit(at)", "import plugin", plugin)


@pytest.mark.parametrize("fault", HOOKS)
@pytest.mark.usefixtures("verify")
def test_so_is_one_that_a_library_imports(fault, tmp_path):
    """In a process of its own, since this one is full of other code that a library might call."""
    (tmp_path / "plugin.py").write_text(HOOKS[fault])
    (tmp_path / "late.py").write_text(GRID.format(setup="", check="return not registry.plug(at)"))
    done = subprocess.run(
        [sys.executable, "-m", "mcheck", "verify", "late.py"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(tmp_path / "site-packages")},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 2
    assert "plugin.py:" in done.stdout + done.stderr and fault in done.stdout + done.stderr


def test_a_pure_function_that_a_library_holds_gets_its_verdict(verify):
    result = verify("return not registry.emit(at)", "registry.HOOKS[17, 9] = lambda _: True")
    assert len(result["fine"].trace.steps) == 17 + 9


CACHED = """
@functools.lru_cache(typed={typed})
def shown(number):
    return str(number)

NUMBERS = {{(3, 4): 1.0, (17, 9): True}}
registry.HOOKS["show"] = shown
"""
CALLS = ["registry.emit('show', NUMBERS.get(at, 0))", "max([NUMBERS.get(at, 0)], key=shown.__call__)"]


@pytest.mark.parametrize("call", CALLS)
def test_the_keys_that_a_library_gives_to_a_cache_are_compared(verify, call):
    with pytest.raises(mcheck.ModelError, match=r"grid\.py:\d+\) calls shown\(True\).*shown\(1.0\)"):
        verify(f"return {call} != 'True'", CACHED.format(typed=False))


def test_a_typed_cache_may_be_given_to_a_library(verify):
    result = verify(f"return {CALLS[0]} != 'True'", CACHED.format(typed=True))
    assert len(result["fine"].trace.steps) == 17 + 9


def test_a_cache_that_only_a_library_holds_may_not_be_keyed_on_the_state(verify):
    setup = "registry.HOOKS[17, 9] = functools.cache(lambda grid: grid.a > 0)"
    with pytest.raises(mcheck.ModelError, match="cache is keyed on"):
        verify("return registry.emit(at, self)", setup)


HANDLERS = """
class Collects(logging.Handler):
    def __init__(self):
        super().__init__()
        self.lines = []

    def emit(self, record):
        self.lines.append(record.msg)

class Objects(Collects):
    def emit(self, record):
        self.lines.append(record.msg)
        assert len(self.lines) < 10**6

log = logging.getLogger("grid")
log.addHandler(HANDLER := {handler})
"""
LOGS = "log.log(40 * (at == (17, 9)), 'late'); return "


@pytest.mark.parametrize(
    ("handler", "look"),
    [
        ("Collects()", "HANDLER.lines"),
        ("Collects()", "log.handlers[0].lines"),
        ("Collects()", "logging.getLogger('grid').handlers[0].lines"),
        ("logging.handlers.BufferingHandler(10**6)", "HANDLER.buffer"),
        ("logging.StreamHandler(io.StringIO())", "HANDLER.stream.getvalue()"),
        ("Objects()", "[]"),
    ],
)
def test_what_a_handler_collects_is_outside_the_state_if_it_can_be_read(verify, handler, look):
    with pytest.raises(mcheck.ModelError, match=r"grid\.py:\d+\) changes .* outside the state"):
        verify(f"{LOGS}len({look}) < 10**6", HANDLERS.format(handler=handler))


@pytest.mark.parametrize(
    ("handler", "use"), [("Collects()", "None"), ("logging.StreamHandler()", "HANDLER.flush()")]
)
def test_a_handler_that_only_reports_is_left_alone(verify, handler, use):
    result = verify(f"{LOGS}not {use}", HANDLERS.format(handler=handler))
    assert (result.verdict, result.states) == ("holds", 25 * 25)


def test_what_pytest_collects_of_a_log_is_outside_the_state(caplog):
    class Logs(Protocol):
        @action
        def warn(self):
            require(len(caplog.records) < 10**6)
            logging.getLogger("grid").warning("again")

    with pytest.raises(mcheck.ModelError, match="changes the closure variable caplog"):
        mcheck.verify(Logs)


def libraries_named_by(result):
    lines = [line for line in result.assumed if "mcheck cannot see" in line]
    return lines and lines[0].partition("outside the state by ")[2].partition(", and no")[0]


@pytest.mark.parametrize(
    ("setup", "use", "named"),
    [
        ("import getpass", "getpass.getuser", "getpass"),
        ("from sysconfig import get_platform", "get_platform", "sysconfig"),
        ("from os.path import exists", "exists('.')", "os"),
        ("", "at != (0, 0) or open(__file__).close() is None", "open()"),
        ("import math, itertools", "math.isqrt(4) and itertools.count", []),
    ],
)
def test_a_module_is_named_unless_it_is_known_to_hide_nothing(verify, setup, use, named):
    assert libraries_named_by(verify(f"return bool({use})", setup)) == named


def test_an_extension_module_of_the_users_own_is_named(verify, monkeypatch, tmp_path):
    module = types.ModuleType("fast")
    module.__file__, module.LIMIT = str(tmp_path / f"fast{EXTENSION_SUFFIXES[0]}"), 100
    monkeypatch.setitem(sys.modules, "fast", module)
    assert libraries_named_by(verify("return self.a < fast.LIMIT", "import fast")) == "fast"
