"""Scenarios on the real frameworks. Each bug is found and each fix holds. They need the `frameworks` extra.

MCHECK_RELEASES names a folder into which the releases of libraries that had a bug may be installed.
"""

import json
import os
import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

HERE = Path(__file__).parent
SHIPPED = HERE.parents[1] / "protocols" / "scenarios"
QUIET = {"OTEL_SDK_DISABLED": "true", "LANGSMITH_TRACING": "false", "OPENAI_AGENTS_DISABLE_TRACING": "1"}
APPS = [*sorted(HERE.glob("apps/*.py")), SHIPPED / "langgraph_payment.py", SHIPPED / "orchestrator.py"]

pytestmark = pytest.mark.skipif(not find_spec("fakeredis"), reason="needs the frameworks extra")


def results(path, folder, **environment):
    command = [sys.executable, "-m", "mcheck", "verify", str(path), "--json", "--max-seconds", "200"]
    done = subprocess.run(
        command, cwd=folder, env=os.environ | QUIET | environment, capture_output=True, text=True
    )
    assert done.returncode in (0, 1), done.stderr
    return json.loads(done.stdout)["results"]


@pytest.mark.parametrize("path", APPS, ids=lambda path: path.stem)
def test_the_bug_is_found_and_its_fix_holds(path, tmp_path):
    found = results(path, tmp_path)
    assert [result["protocol"] for result in found if not result["as_expected"]] == []
    assert {result["verdict"] for result in found} == {"holds", "violated"}


@pytest.mark.skipif("MCHECK_RELEASES" not in os.environ, reason="installs packages")
@pytest.mark.parametrize("release", ["buggy", "fixed"])
@pytest.mark.parametrize("path", sorted(HERE.glob("releases/*.py")), ids=lambda path: path.stem)
def test_a_reported_bug_is_in_one_release_and_not_in_its_fix(path, release, tmp_path):
    facts = dict(re.findall(r"(?m)^(buggy|fixed|violates): (.*)", path.read_text()))
    target = Path(os.environ["MCHECK_RELEASES"], facts[release], "site-packages")
    if not target.exists():
        subprocess.run(
            [sys.executable, "-m", "pip", "install", "-q", "--target", target, facts[release]], check=True
        )
    [result] = results(path, tmp_path, PYTHONPATH=str(target))
    violated = [found["name"] for found in result["properties"] if found["verdict"] == "violated"]
    assert (result["verdict"], violated) == (
        ("violated", [facts["violates"]]) if release == "buggy" else ("holds", [])
    )


def test_scenarios_run_under_xdist_and_beside_pytest_asyncio(tmp_path):
    (tmp_path / "test_both.py").write_text(
        "import asyncio, mcheck\n"
        "async def test_plain():\n    await asyncio.sleep(0)\n"
        "@mcheck.scenario(violates='no_exceptions')\n"
        "async def test_checked():\n    assert mcheck.choose([True, False])\n"
    )
    command = [sys.executable, "-m", "pytest", "-q", "-n", "1", "--asyncio-mode=auto"]
    assert "2 passed" in subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
