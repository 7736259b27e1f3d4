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
# The searches of these fixes are long. Without MCHECK_PROOFS=1 they only have to find nothing for a while.
LONG = {
    "janus_join": ["Check"],
    "langgraph_store": ["Fixed"],
    "limits_sweeper": ["Check"],
    "openai_agents_credit": ["SessionFixed"],
    "openai_agents_crew": ["Fixed"],
    "orchestrator": ["Fixed"],
    "redis_lock": ["Fixed"],
    "redis_stock": ["Fixed"],
    "sql_drivers": ["AsyncFixed"],
}

pytestmark = pytest.mark.skipif(not find_spec("fakeredis"), reason="needs the frameworks extra")


def verify(targets, folder, seconds, **environment):
    command = [sys.executable, "-m", "mcheck", "verify", *targets, "--json", "--max-seconds", str(seconds)]
    done = subprocess.run(
        command, cwd=folder, env=os.environ | QUIET | environment, capture_output=True, text=True
    )
    if "langgraph_store" in targets[0] and "went another way" in done.stderr:
        pytest.xfail("a known fault: in some runs, mcheck does not repeat this scenario's executions exactly")
    assert done.returncode != 2, done.stderr
    return json.loads(done.stdout)["results"]


def cut_short(path):
    return [] if os.environ.get("MCHECK_PROOFS") else LONG.get(path.stem, [])


@pytest.mark.parametrize("path", APPS, ids=lambda path: path.stem)
def test_the_bug_is_found_and_its_fix_holds(path, tmp_path):
    names = re.findall(r"(?m)^(?:class|async def) (\w*(?:[Ff]ixed|[Bb]uggy)|OnAFile)\(", path.read_text())
    whole = [f"{path}::{name}" for name in names if name not in cut_short(path)]
    found = verify(whole, tmp_path, 3600)
    assert [result["protocol"] for result in found if not result["as_expected"]] == []
    assert "violated" in {result["verdict"] for result in found}
    for name in cut_short(path):
        assert verify([f"{path}::{name}"], tmp_path, 4)[0]["verdict"] != "violated"


@pytest.mark.parametrize("path", sorted(HERE.glob("libraries/*.py")), ids=lambda path: path.stem)
def test_a_race_inside_a_library_is_found_without_watching_it(path, tmp_path):
    [result] = verify([str(path)], tmp_path, 600)
    assert result["verdict"] == "violated" and result["as_expected"]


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
    is_cut = release == "fixed" and bool(cut_short(path))
    [result] = verify([str(path)], tmp_path, 4 if is_cut else 3600, PYTHONPATH=str(target))
    violated = [found["name"] for found in result["properties"] if found["verdict"] == "violated"]
    assert violated == ([facts["violates"]] if release == "buggy" else [])
    assert is_cut or result["verdict"] != "incomplete"


def test_scenarios_run_under_xdist_and_beside_pytest_asyncio(tmp_path):
    (tmp_path / "test_both.py").write_text(
        "import asyncio, mcheck\n"
        "async def test_plain():\n    await asyncio.sleep(0)\n"
        "@mcheck.scenario(violates='no_exceptions')\n"
        "async def test_checked():\n    assert mcheck.choose([True, False])\n"
    )
    command = [sys.executable, "-m", "pytest", "-q", "-n", "1", "--asyncio-mode=auto"]
    assert "2 passed" in subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout


@pytest.mark.parametrize(
    ("target", "first", "second"),
    [
        ("redis_stock.py", "r.get('stock')", "r.set('stock', 0)"),
        ("sql_drivers.py", "runs SELECT", "runs COMMIT"),
    ],
)
def test_the_pair_that_races_is_named_through_a_library(target, first, second, tmp_path):
    [result] = verify([f"{HERE / 'apps' / target}::Buggy"], tmp_path, 600)
    [trace] = [found["trace"] for found in result["properties"] if found["trace"]]
    one, other = [event["text"] for step in trace["steps"] for event in step["events"] if event["race"]]
    assert one.startswith(first) and other.startswith(second)
