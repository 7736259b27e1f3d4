"""Each scenario in `cases/` says what its verdict is. Adding one edits nothing here."""

import json
from pathlib import Path

import pytest


@pytest.mark.parametrize(
    "path", sorted(Path(__file__).with_name("cases").glob("*.py")), ids=lambda path: path.stem
)
def test_the_verdicts_are_as_declared(path, python):
    """By the command, since every execution is a fork, and that of a small process is the quicker."""
    done = python("-m", "mcheck", "verify", path, "--json", "--max-seconds", "50")
    results = json.loads(done.stdout)["results"]
    assert [result["protocol"] for result in results if not result["as_expected"]] == []
    assert not [result["protocol"] for result in results if "bug in mcheck" in str(result["notes"])]
    assert results and done.returncode == 0, done.stderr
