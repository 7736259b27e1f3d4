"""Scenarios from the command line and from pytest."""

import json
from pathlib import Path

TESTS = """
import pytest
import mcheck

@pytest.fixture
def log():
    return []

@pytest.mark.parametrize("most", [1, 2])
@mcheck.scenario
async def test_retry(log, most, tmp_path):
    (tmp_path / "file").write_text("x")
    bank = mcheck.tool(log, failures=1)
    try:
        bank.append("paid")
    except TimeoutError:
        bank.append("paid")
    assert len(log) <= most

class TestInAClass:
    @mcheck.scenario(preemptions=1)
    def test_method(self, log):
        assert log == []
"""


def test_a_race_is_told_saved_and_replayed_on_its_fix(mcheck):
    assert mcheck("new", "hooks", "--style", "scenario").exit_code == 0
    done = mcheck("verify", "hooks.py")
    assert done.exit_code == 0, done.output
    assert "these two accesses race: first reads `event not in self.seen`" in done.output
    assert "(nothing changed)" not in done.output
    [trace] = map(str, Path("mcheck-out").glob("*.json"))
    assert list(Path("mcheck-out").glob("*.sequence.svg"))
    assert mcheck("replay", trace).exit_code == 1
    fixed = mcheck("replay", trace, "--against", "Hooks")
    assert (fixed.exit_code, "does not recur" in fixed.output) == (0, True)
    [result] = json.loads(mcheck("verify", "hooks.py::Hooks", "--json").stdout)["results"]
    assert result["executions"] >= 2 and result["preemptions"] is None
    assert "needs a Protocol" in mcheck("graph", "hooks.py", "-o", "graph.svg").output


def test_the_saved_picture_of_a_long_loop_loses_its_middle(mcheck, write):
    body = "log = mcheck.tool([])\n    for n in range(200): log.append(n)\n    assert False"
    write("long.py", f"import mcheck\n@mcheck.scenario\ndef loops():\n    {body}\n")
    assert mcheck("verify", "long.py").exit_code == 1
    [picture] = (path.read_text() for path in Path("mcheck-out").glob("*.sequence.svg"))
    assert "200 rows not drawn" in picture  # of 200 calls and their replies
    assert [f"append({n})" in picture for n in (0, 100, 199)] == [True, False, True]


def test_variants_are_compared(mcheck, python):
    mcheck("new", "hooks", "--style", "scenario")
    done = python("-m", "mcheck", "bench", "hooks.py")
    assert done.returncode == 0, done.stderr
    assert "WithoutTheLock" in done.stdout and "executions" in done.stdout


def test_pytest_runs_the_short_form_with_fixtures(write, python):
    write("test_it.py", TESTS)
    done = python(
        "-m", "pytest", "-q", "-p", "mcheck._pytest_plugin", env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    )
    assert "1 failed, 2 passed" in done.stdout, done.stdout
    assert "assert 2 <= 1" in done.stdout
