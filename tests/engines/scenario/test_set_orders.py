"""No verdict and no replay follows PYTHONHASHSEED."""

import json
from pathlib import Path

import pytest

import mcheck

CASES = Path(__file__).with_name("cases") / "hash_seeds.py"
REPLAY_ALL = """
import pathlib, mcheck
for trace in pathlib.Path("mcheck-out").glob("*.json"):
    try:
        mcheck.replay(trace)
    except AssertionError as error:
        print("recurs" in str(error))
"""


@pytest.mark.slow
def test_another_seed_gives_the_same_search_and_replays_its_traces(python):
    def searched(seed):
        done = python("-m", "mcheck", "verify", CASES, "--json", env={"PYTHONHASHSEED": seed})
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
