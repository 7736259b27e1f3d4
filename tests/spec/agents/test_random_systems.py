"""mcheck's network and a plain one give the same answers on random systems of agents."""

import os
import random

import pytest
from random_systems import system
from reference import MACHINES, AgentModel, TooBig, assert_agrees, judge, load, load_plain, running_on

import mcheck

FEWEST_STATES, MOST_STATES = 8, 80
SEEDS = range(max(1, round(float(os.environ.get("MCHECK_EXAMPLES", "1")))))
FAULTS = ["drops", "duplicates", "crashes", "stops"]
SETTINGS = {
    "reliable": {},
    **{f"{fault}={budget}": {fault: budget} for fault in FAULTS for budget in (1, None)},
    "drops=2": {"drops": 2},
    "partition": {"cuts": True},
    "timers": {"timers": True},
    "skew=1": {"timers": True, "skew": 1},
    "skew=2": {"timers": True, "skew": 2},
    "timers and crashes": {"timers": True, "crashes": 1},
    "skew and stops": {"timers": True, "skew": 1, "stops": 1},
    "drops and duplicates": {"drops": 1, "duplicates": 1},
    "crashes and stops": {"crashes": 1, "stops": 1},
    "partition and drops": {"cuts": True, "drops": 1},
}


def draw(rng, directory, order, cuts=False, timers=False, **network):
    """The first random system of a useful size: its file, its plain model and what that gives."""
    for attempt in range(200):
        path = directory / f"system_{attempt}.py"
        path.write_text(system(rng, {"order": order, **network}, timers, cuts, symmetric=rng.random() < 0.6))
        model = AgentModel(load_plain(path).System)
        try:
            expected = judge(model, MOST_STATES * (1 + attempt // 4))
        except TooBig:
            continue
        if expected.states >= FEWEST_STATES:
            return path, model, expected
    raise AssertionError("no system of a useful size was drawn")


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("order", ["any", "fifo"])
@pytest.mark.parametrize("setting", SETTINGS)
def test_verdicts_counts_and_traces_are_those_of_a_plain_network(setting, order, seed, tmp_path):
    path, model, expected = draw(
        random.Random(f"{setting} {order} {seed}"), tmp_path, order, **SETTINGS[setting]
    )
    for symmetry in (True, False) if expected.orbits < expected.states else (True,):
        assert_agrees(model, expected, mcheck.verify(load(path).System, keep_going=True, symmetry=symmetry))
    for engine in MACHINES:
        with running_on(engine):
            assert_agrees(model, expected, mcheck.verify(load(path).System, keep_going=True))
