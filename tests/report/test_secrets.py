"""No way out shows a secret, and a trace without its secrets still replays. Every secret here is made up."""

import json
from pathlib import Path

import pytest

import mcheck as api
from mcheck import Protocol, action, choose, invariant
from mcheck._loader import load
from mcheck._real.interactive import InteractiveSession
from mcheck._real.model import as_written
from mcheck._report.web.explorer import Explorer

KEY, OTHER = "Zq7Wm2Xv8Tb6Nc3Hd5Jk4Lp9Rs1Fg0YyUe6Ia2Oo8", "Bb1Cc2Dd3Ee4Ff5"
PASSWORD = "Vx4Kq8Pz"

PROTOCOL = """
import os
from mcheck import *

KEY = os.environ.get("DEMO_KEY", "none")

class Login(Protocol):
    def __init__(self, header="none"):
        self.header, self.seen, self.raw = header, {}, KEY.encode()
        self.password = os.environ["DATABASE_URL"].split(":")[2].split("@")[0]

    @action(key=(KEY, "guest"))
    def log_in(self, key):
        self.seen[key] = choose(["guest", "x" * 80 + KEY])

    @invariant
    def unseen(self):
        assert not self.seen.get(KEY, "").endswith(KEY) or self.header != "Bearer " + KEY, f"saw {KEY}"

class Broken(Protocol):
    def __init__(self):
        raise ValueError(KEY)

    @action
    def nothing(self): ...
"""

SCENARIO = """
import os, sqlite3
from mcheck import *

class Late(Scenario):
    def __init__(self):
        os.environ["LATE_TOKEN"] = os.environ["SOURCE"]
        self.token = os.environ.pop("LATE_TOKEN")
        self.api = tool([])

    @process(me=[os.environ["DEMO_KEY"]])
    def work(self, me):
        self.api.append("x" * 65 + self.token)
        with open("file", "w") as file:
            file.write("x" * 55 + self.token)
        sqlite3.connect("db").execute("select ?, ?", ("x" * 30, self.token))
        raise KeyError(self.token)
"""

TESTS = """
import os, mcheck

def test_refused():
    class Broken(mcheck.Protocol):
        def __init__(self, key):
            raise ValueError(key)
        @mcheck.action
        def nothing(self): ...
    mcheck.check(Broken, {"key": os.environ["DEMO_KEY"]})

@mcheck.scenario
def test_compared():
    key = os.environ["DEMO_KEY"]
    assert "Bearer " + key == "Bearer " + key[:-2] + "!!"
"""


@pytest.fixture(autouse=True)
def environment(no_secrets, monkeypatch):
    monkeypatch.setenv("DEMO_KEY", KEY)
    monkeypatch.setenv("DATABASE_URL", f"postgres://app:{PASSWORD}@db/shop")


def leaks(*texts):
    """The runs of five characters of any secret in these texts, or in the name or contents of a file."""
    files = [path for path in Path().rglob("*") if path.is_file() and path.suffix not in (".py", ".pyc")]
    everything = "\n".join([*texts, *(f"{path} {path.read_text(errors='ignore')}" for path in files)])
    runs = [secret[at : at + 5] for secret in (KEY, OTHER, PASSWORD) for at in range(len(secret) - 4)]
    return [run for run in runs if run in everything]


def test_no_report_of_a_protocol_has_a_secret(mcheck, write):
    write(text=PROTOCOL)
    header = ("--set", f"header=Bearer {KEY}")
    text = mcheck("verify", "p.py", *header).output
    assert "log_in(key='<masked DEMO_KEY>')" in text and "ValueError: <masked DEMO_KEY>" in text
    [trace] = map(str, Path("mcheck-out").glob("*.json"))
    outputs = [
        mcheck("verify", "p.py", "--json", *header),
        mcheck("verify", "p.py::Login", "--sweep", f"header=a,Bearer {KEY}"),
        mcheck("simulate", "p.py::Login", "--seed", "1", *header),
        mcheck("replay", trace),
        mcheck("render", trace, "-o", "t.mmd", "-o", "t.itf.json", "-o", "t.dot"),
        mcheck("graph", "p.py::Login", "-o", "g.dot", "-o", "g.graphml", *header),
    ]
    assert [done.exit_code for done in outputs] == [2, 1, 1, 1, 0, 0]
    target, params = load("p.py::Login"), {"header": f"Bearer {KEY}"}
    with target.active():
        result = api.verify(target.classes[0], params)
        with as_written(target.classes[0], params) as model:
            explored = json.dumps(Explorer(InteractiveSession(model)).view([0, 1]))
    assert not leaks(text, repr(result), result._repr_html_(), explored, *(done.output for done in outputs))


def test_a_masked_trace_replays_under_any_value(mcheck, write, monkeypatch):
    write(text=PROTOCOL)
    mcheck("verify", "p.py::Login", "--set", f"header=Bearer {KEY}")
    [trace] = map(str, Path("mcheck-out").glob("*.json"))
    for value in (OTHER, "it's"):
        monkeypatch.setenv("DEMO_KEY", value)
        assert "the violation of unseen recurs" in mcheck("replay", trace).output
    monkeypatch.delenv("DEMO_KEY")
    refused = mcheck("replay", trace)
    assert refused.exit_code == 2 and "header='Bearer <masked DEMO_KEY>'" in refused.output
    assert mcheck("replay", trace, "--set", "header=Bearer none").exit_code == 1
    other = mcheck("replay", trace, "--set", "header=none")
    assert other.exit_code == 0 and "found with DEMO_KEY set, and here it is not" in other.output


class Connects(Protocol):
    bad = "b"

    def __init__(self, home="ftp://me:c@host"):
        self.password = None

    @action
    def connect(self):
        self.password = choose([f"ftp://me:{password}@host" for password in "ab"])[9]

    @invariant
    def accepted(self):
        return self.password != self.bad


def test_options_that_differ_in_a_password_are_told_apart(tmp_path):
    class Other(Connects):
        bad = "a"

    assert api.verify(Connects, out=tmp_path).verdict == "violated"
    [trace] = tmp_path.glob("*.json")
    with pytest.raises(AssertionError, match="recurs"):
        api.replay(trace, Connects)
    assert not api.replay(trace, Other).recurs


def test_no_report_of_a_scenario_has_a_secret_that_it_set_itself(mcheck, write, monkeypatch):
    monkeypatch.setenv("SOURCE", OTHER)
    write(text=SCENARIO)
    text = mcheck("verify", "p.py").output
    assert "KeyError: '<masked LATE_TOKEN>'" in text
    [trace] = map(str, Path("mcheck-out").glob("*.json"))
    replayed = mcheck("replay", trace)
    assert replayed.exit_code == 1 and not leaks(text, replayed.output)


def test_pytest_prints_no_secret(write, python):
    write("test_it.py", TESTS)
    done = python("-m", "pytest", "-p", "mcheck._pytest_plugin", env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"})
    assert "2 failed" in done.stdout and not leaks(done.stdout), done.stdout
