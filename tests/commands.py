"""Fixtures that run the command line in a folder of its own."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from mcheck._cli import cli

COUNTER = """\
from mcheck import Protocol, action, invariant, require


class Counter(Protocol):
    def __init__(self, top=2):
        self.top = top
        self.x = 0

    @action
    def up(self):
        require(self.x < self.top)
        self.x += 1

    @invariant
    def small(self):
        assert self.x < 4, f"x reached {self.x}"
"""


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Works in an empty folder. Writes a file there: by default a counter with the states 0 to `top`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.delenv("FORCE_COLOR", raising=False)

    def write_file(name="p.py", text=COUNTER, before="", after="", replace=("", "")):
        path = Path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes((before + text.replace(*replace) + after).encode())
        return path

    yield write_file
    for name, module in list(sys.modules.items()):
        if str(getattr(module, "__dict__", {}).get("__file__")).startswith(str(tmp_path)):
            del sys.modules[name]


@pytest.fixture
def mcheck(write):
    """Runs the command in this process."""
    return lambda *args: CliRunner().invoke(cli, args, prog_name="mcheck", catch_exceptions=False)


@pytest.fixture
def python(write):
    """Runs a new Python."""

    def run(*args, env=None, timeout=60, **streams):
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
        return subprocess.run(
            [sys.executable, *args], env=os.environ | (env or {}), text=True, timeout=timeout, **streams
        )

    return run
