"""No verdict and no replay follows PYTHONHASHSEED."""

import gc
import json
import re
import weakref
from pathlib import Path
from xml.etree import ElementTree

import pytest

import mcheck

CASES = Path(__file__).with_name("cases") / "hash_seeds.py"
INHERITED = CASES.with_name("inherited_orders.py")
GIVEN = Path(__file__).with_name("suites") / "given_orders.py"
REPLAY_ALL = """
import pathlib, mcheck
for trace in pathlib.Path("mcheck-out").glob("*.json"):
    try:
        mcheck.replay(trace)
    except AssertionError as error:
        print("recurs" in str(error))
"""


@pytest.mark.slow
@pytest.mark.parametrize("cases", [CASES, INHERITED], ids=lambda path: path.stem)
def test_another_seed_gives_the_same_search_and_replays_its_traces(python, cases):
    def searched(seed):
        done = python("-m", "mcheck", "verify", cases, "--json", env={"PYTHONHASHSEED": seed})
        assert done.returncode == 0, done.stderr
        return [(each["verdict"], each["states"]) for each in json.loads(done.stdout)["results"]]

    results = searched("1")
    assert results == searched("2")
    violated = sum(verdict == "violated" for verdict, _ in results)
    assert python("-c", REPLAY_ALL, env={"PYTHONHASHSEED": "3"}).stdout.split() == ["True"] * violated


def test_a_use_that_shows_no_order_costs_no_executions():
    @mcheck.scenario
    def sums():
        sizes = {"ann": 1, "bob": 2, "cy": 3}
        names = set(sizes)
        assert sorted(names) == list(sizes) and max(names) == "cy" and all(sizes[name] for name in names)

    assert mcheck.check(sums).executions == 1


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("_uses_a_member", "FIRST"),
        ("_uses_a_longer_list", "HEADED"),
        ("_uses_a_text", "PATTERN"),
        ("_uses_a_hash", "SHARD"),
        ("_uses_an_enum", "Name"),
        ("_uses_an_iterator", "TURNS"),
        ("_uses_the_middle", "HAS_BOB_IN_THE_MIDDLE"),
        ("_uses_a_function", "chosen"),
        ("_HasADefault", "_HasADefault.work"),
    ],
)
def test_a_value_from_an_import_that_cannot_be_reordered_is_refused(python, name, value):
    done = python("-m", "mcheck", "verify", f"{INHERITED}::{name}")
    assert f"uses {value} in inherited_orders" in done.stderr and "sorted(...)" in done.stderr


CONFTEST = """
HOOKED = [name for name in {"ann", "bob"}]

def pytest_generate_tests(metafunc):
    if "hooked" in metafunc.fixturenames:
        metafunc.parametrize("hooked", [HOOKED])
"""
FIXTURES = """
import sqlite3, unittest, pytest, mcheck

NAMES = {"ann", "bob"}

@pytest.fixture(scope="module", params=[1])
def order(request):
    yield list(NAMES) * request.param

@pytest.fixture
def first(order):
    return order[0]

@pytest.fixture
def table():
    db = sqlite3.connect(":memory:")
    db.execute("create table t(name)")
    db.executemany("insert into t values (?)", [[name] for name in NAMES])
    return db

@pytest.fixture
def listing(tmp_path):
    (tmp_path / "names").write_text(" ".join(NAMES))

@pytest.fixture
def steady(tmp_path):
    (tmp_path / "folder").mkdir()
    return sorted(NAMES)

@pytest.fixture
def located(tmp_path, tmp_path_factory):
    return tmp_path / "store", tmp_path_factory.mktemp("more"), sorted(NAMES)

@pytest.fixture
def exported(monkeypatch):
    monkeypatch.setenv("NAMES", ",".join(NAMES))

@pytest.fixture(scope="module")
def shared():
    return []

@pytest.fixture
def filled(shared):
    shared[:] = NAMES

@mcheck.scenario
def test_passed_with_paths(located):
    assert located

@mcheck.scenario
def test_refused_variable(exported):
    pass

@mcheck.scenario
def test_passed_before_it_is_filled(shared):
    assert not shared

@mcheck.scenario
def test_violated_ann_in_a_shared_list(shared, filled):
    assert shared[0] == "ann"

@mcheck.scenario
def test_violated_bob_in_a_shared_list(shared, filled):
    assert shared[0] == "bob"

class TestPlain:
    def setup_method(self):
        self.order = list(NAMES)

    @mcheck.scenario
    def test_violated_ann_in_a_class(self):
        assert self.order[0] == "ann"

    @mcheck.scenario
    def test_violated_bob_in_a_class(self):
        assert self.order[0] == "bob"

@mcheck.scenario
def test_violated_ann(order):
    assert order[0] == "ann"

@mcheck.scenario
def test_violated_bob(order):
    assert order[0] == "bob"

@mcheck.scenario
def test_refused_member(first):
    assert first

@mcheck.scenario
def test_refused_rows(table):
    assert table.execute("select name from t").fetchone()

@mcheck.scenario
def test_refused_file(listing, tmp_path):
    assert (tmp_path / "names").read_text()

@mcheck.scenario
def test_passed(steady, tmp_path):
    assert steady[0] == "ann" and [path.name for path in tmp_path.iterdir()] == ["folder"]

class TestCase(unittest.TestCase):
    def setUp(self):
        self.order = list(NAMES)

    @mcheck.scenario
    def test_violated_ann_in_a_case(self):
        assert self.order[0] == "ann"

    @mcheck.scenario
    def test_violated_bob_in_a_case(self):
        assert self.order[0] == "bob"
"""
LIBRARY = """
def unique(names):
    return [name for name in set(names)]

def members(team):
    return (lambda: (lambda: tuple(team.names))())()

class Registry:
    def __init__(self, names):
        self.names, self.private = names, list({"x", "y"})

    def first(self):
        return next(iter(self.names))
"""
THROUGH_A_LIBRARY = """
import pathlib, types, mcheck, pytest, shelf

NAMES = {"ann", "bob"}
REGISTRY = shelf.Registry(NAMES)

@mcheck.scenario
def is_sorted(order):
    assert list(order) == sorted(order)

def test_violated_by_its_own_set():
    mcheck.check(is_sorted, {"order": shelf.unique(["ann", "bob"])})

def test_refused_for_a_set_that_it_has_kept():
    mcheck.check(is_sorted, {"order": [REGISTRY.first()]})

def test_refused_for_its_own_set_after_a_write():
    pathlib.Path("log").touch()
    mcheck.check(is_sorted, {"order": shelf.unique(["ann", "bob"])})

def test_refused_for_a_set_in_an_object_after_a_write():
    pathlib.Path("log").touch()
    mcheck.check(is_sorted, {"order": [shelf.members(types.SimpleNamespace(names=NAMES)).index("ann")]})

def test_passed_beside_its_own_set_after_a_write():
    pathlib.Path("log").touch()
    shelf.unique(["ann", "cy"])
    mcheck.check(is_sorted, {"order": ["ann", "bob"]})

@pytest.fixture
def cleaned():
    pathlib.Path("log").touch()
    yield
    list({"di", "ed"})

@pytest.mark.parametrize("turn", [1, 2])
def test_passed_after_a_teardown_has_walked(cleaned, turn):
    mcheck.check(is_sorted, {"order": shelf.unique(["ann"])})

@mcheck.scenario
def test_passed_with_an_order_that_it_keeps_to_itself():
    assert REGISTRY.names
"""


@pytest.mark.parametrize(
    "text", [FIXTURES, GIVEN.read_text(), THROUGH_A_LIBRARY], ids=["fixtures", "inputs", "library"]
)
def test_an_order_that_a_test_is_given_is_a_choice_or_refused(python, text):
    Path("test_orders.py").write_text(text)
    Path("conftest.py").write_text(CONFTEST)
    (installed := Path("site-packages").resolve()).mkdir()
    (installed / "shelf.py").write_text(LIBRARY)
    environment = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONHASHSEED": "0", "PYTHONPATH": str(installed)}
    options = ["-p", "mcheck._pytest_plugin", "--junitxml=report.xml"]
    done = python("-m", "pytest", *options, env=environment, timeout=240)
    if "test_passed_with_a_warning" in text:
        line = next(at for at, each in enumerate(text.splitlines(), 1) if '.index("kim")' in each)
        assert re.search(f"mcheck assumes .* walked at .*test_orders.py:{line}", done.stdout)
    marks = {"violated": "violated: no_exceptions", "refused": "another PYTHONHASHSEED"}
    cases = list(ElementTree.parse("report.xml").iter("testcase"))
    wrong = {}
    for case in cases:
        mark, problems = marks.get(case.get("name").split("_")[1]), [part.get("message") for part in case]
        if not (problems and mark in problems[0] if mark else not problems):
            wrong[case.get("name")] = problems
    assert not wrong
    assert {case.get("name").partition("[")[0] for case in cases} == set(re.findall(r"\btest_\w+", text))


LIBRARY_USES = {
    'logging.getLogger("x").name = next(iter(NAMES))': "logging",
    'for name in NAMES: mimetypes.add_type(f"text/{name}", ".who")': "mimetypes",
    "for name in NAMES: copyreg.add_extension(name, name, 240 + sorted(NAMES).index(name))": "copyreg",
    'for name in NAMES: logging.getLogger(name).setLevel("ERROR")': None,
    'PATTERN = re.compile("|".join(NAMES))': None,
    "SETTINGS = [(os.getenv(name), pathlib.Path(name), json.dumps(name)) for name in NAMES]": None,
}


@pytest.mark.parametrize(("use", "library"), LIBRARY_USES.items())
def test_an_order_that_an_import_leaves_in_a_library_is_refused(python, use, library):
    imports = "import copyreg, json, logging, mcheck, mimetypes, os, pathlib, re"
    Path("uses.py").write_text(
        f'{imports}\nNAMES = {{"ann", "bob"}}\n{use}\n@mcheck.scenario\ndef idle(): pass'
    )
    done = python("-m", "mcheck", "verify", "uses.py")
    if library:
        assert f"uses something that {library} keeps" in done.stderr and "walked at uses.py:3" in done.stderr
    else:
        assert done.returncode == 0, done.stderr


SCRIPT = """
import mcheck

with open("log", "a") as log:
    log.write("imported")
ORDER = list({"ann", "bob"})

@mcheck.scenario
def anything():
    assert ORDER

def first_is(name):
    assert ORDER[0] == name

print(mcheck.verify(anything).verdict)
for name in ("ann", "bob"):
    print(mcheck.verify(mcheck.scenario(first_is), {"name": name}).verdict)
"""


def test_repeating_a_script_changes_nothing_real(python):
    Path("script.py").write_text(SCRIPT.replace('"log"', repr(str(Path("log").resolve()))))
    assert python("script.py").stdout.split() == ["holds", "violated", "violated"]
    assert Path("log").read_text() == "imported"


FIRST_IS_EACH = """
import mcheck

def first_is(name):
    assert ORDER[0] == name

def check(seconds=60):
    for name in ("ann", "bob"):
        result = mcheck.verify(mcheck.scenario(first_is), {"name": name}, max_seconds=seconds)
        print(result.verdict, *[each for each in result.assumed if "run again" in each])
"""
WAYS_TO_AN_ORDER = {
    "under a main guard": 'if __name__ == "__main__":\n    ORDER = list({"ann", "bob"})\n    check()',
    "in main": 'def main():\n    global ORDER\n    ORDER = list({"ann", "bob"})\n    check()\nmain()',
    "as a parameter": "def first_is(name, order=None):\n    assert order[0] == name\n"
    'for name in ("ann", "bob"):\n'
    '    params = {"name": name, "order": list({"ann", "bob"})}\n'
    "    print(mcheck.verify(mcheck.scenario(first_is), params).verdict)",
    "from a relative path": 'ORDER = list(set(open("names").read().split()))\ncheck()',
    "in a coroutine": "import asyncio\nasync def main():\n    global ORDER\n"
    '    ORDER = [name for name in {"ann", "bob"}]\n    check()\nasyncio.run(main())',
    "by a plugin": 'import importlib\nORDER = importlib.import_module("plug" + "in").ORDER\ncheck()',
}


@pytest.mark.parametrize("way", WAYS_TO_AN_ORDER)
def test_a_script_gets_each_order(python, way):
    Path("names").write_text("ann bob")
    Path("plugin.py").write_text('ORDER = list({"ann", "bob"})')
    Path("script.py").write_text(FIRST_IS_EACH + WAYS_TO_AN_ORDER[way])
    assert python("script.py").stdout.split() == ["violated", "violated"]


def test_a_script_without_a_file_is_refused_for_a_walk(python):
    script = """
import mcheck
def is_sorted(order):
    assert order == sorted(order)
print(mcheck.verify(mcheck.scenario(is_sorted), {"order": list({"ann", "bob"})}).verdict)
"""
    assert "(<string>:5) walks a set" in python("-c", script, env={"PYTHONHASHSEED": "0"}).stderr


def test_a_set_from_before_the_record_is_refused_if_it_cannot_be_made_again(python):
    Path("early.py").write_text('with open("log", "w"):\n    ORDER = list({"ann", "bob"})')
    Path("script.py").write_text("from early import ORDER" + FIRST_IS_EACH + "check()")
    assert "early.py:2) makes a set" in python("script.py").stderr


def test_a_command_is_not_refused_for_what_click_holds(python):
    Path("script.py").write_text(
        FIRST_IS_EACH + 'import click\nORDER = ["ann"]\n@click.command()\n'
        '@click.option("--names", default="a b", callback=lambda _, __, text: list(set(text.split())))\n'
        "def main(names):\n    check()\nmain()"
    )
    assert [line.split()[0] for line in python("script.py").stdout.splitlines()] == ["holds", "violated"]


def test_no_state_graph_is_kept_for_a_repetition():
    class Idle(mcheck.Protocol):
        @mcheck.action
        def wait(self):
            pass

    graph = weakref.ref(mcheck.state_graph(Idle))
    gc.collect()
    assert graph() is None


def test_a_denial_that_the_code_catches_is_named(python):
    hidden = 'ORDER = ["ann"]\ntry:\n    open("log", "w").close()\nexcept OSError:\n    pass\ncheck()'
    Path("script.py").write_text(FIRST_IS_EACH + hidden)
    line = (FIRST_IS_EACH + hidden).splitlines().index("try:") + 1
    assert f"holds no value follows the order of a set in script.py:{line}," in python("script.py").stdout


@pytest.mark.slow
def test_an_import_that_never_ends_when_repeated_leaves_time_for_the_search(python):
    endless = (
        'import os\nORDER = ["ann"]\nwhile os.environ.get("SEEN"):\n    pass\nos.environ["SEEN"] = "1"\n'
    )
    Path("script.py").write_text(FIRST_IS_EACH + endless + "check(20)")
    assert [line.split()[0] for line in python("script.py").stdout.splitlines()] == ["holds", "violated"]


def test_a_built_in_that_was_a_key_before_the_record_stays_one(python):
    keys = "[hash, sorted, dict.fromkeys]"
    script = f"known = set({keys}); import mcheck; print(known.issuperset({keys}))"
    assert python("-c", script).stdout.split() == ["True"]


@pytest.mark.parametrize(("mention", "is_recorded"), [("", False), ("# mcheck", True)])
def test_a_project_that_makes_no_check_has_no_record(python, mention, is_recorded):
    Path("test_plain.py").write_text(
        f"""import sys  {mention}
def test_walks():
    order = list({{"ann", "bob"}})
    assert bool(sys.modules["m" "check._runtime.walks"].Record.walks) is {is_recorded}
"""
    )
    environment = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    assert python("-m", "pytest", "-p", "mcheck._pytest_plugin", env=environment).returncode == 0
