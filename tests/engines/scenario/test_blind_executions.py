"""The random executions that cross-examine a pass find most bugs alone, with no help from any footprint."""

from pathlib import Path

import pytest
from trials import imported

from mcheck import Scenario
from mcheck._engines.options import Options
from mcheck._engines.scenario.blueprint import Blueprint
from mcheck._engines.scenario.sandbox.pool import Pool
from mcheck._engines.scenario.search.sampling import DEFAULT_DEPTH, Sampling

FILES = [
    "inside_the_standard_library",
    "called_back_from_c",
    "what_calls_touch",
    "passing_time",
    "exits_and_kills",
]
RUNS = 40


def runs_to_find(cls):
    """None if they are too many. No job is given a racy site."""
    blueprint = Blueprint(cls, {}, Options(threads=1))
    sampling = Sampling(0, RUNS, DEFAULT_DEPTH, blueprint.bound)
    with Pool(blueprint) as pool:
        while issued := sampling.next_job():
            job, token = issued
            assert not job.racy and not job.plan
            outcome = pool.outcome(pool.submit(job))
            if outcome.found.keys() & set(blueprint.violates):
                return sampling.issued
            sampling.absorb(token, outcome)
    return None


@pytest.mark.slow
def test_most_violations_are_found_blind(tmp_path):
    runs = {}
    for name in FILES:
        text = Path(__file__).with_name("cases").joinpath(f"{name}.py").read_text()
        with imported(tmp_path / f"{name}.py", text) as module:
            classes = [each for each in Scenario.__subclasses__() if each in vars(module).values()]
            runs |= {cls.__name__: runs_to_find(cls) for cls in classes if cls._mc_violates}
    missed = [name for name, count in runs.items() if count is None]
    print(f"found {len(runs) - len(missed)} of {len(runs)} within {RUNS} executions: {runs}")
    assert len(runs) > 30 and len(missed) <= len(runs) / 4, missed
