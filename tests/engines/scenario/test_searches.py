"""The reductions lose no outcome, on thousands of programs, and the tests notice when they are made to."""

import os

import pytest
from abstract_threads import every_outcome, generate, searched

from mcheck._engines.scenario.search.bounded import BoundedSearch
from mcheck._engines.scenario.search.optimal import OptimalSearch
from mcheck._engines.scenario.steps import READ

SEEDS = range(1000 * int(os.environ.get("MCHECK_EXAMPLES", "1")))


@pytest.mark.parametrize("window", [1, 8])
def test_the_optimal_search_reaches_every_outcome(window):
    for seed in SEEDS:
        program, search = generate(seed + window * 10**6), OptimalSearch()
        assert set(searched(program, search, window)) == every_outcome(program), program
        assert search.finished, program


@pytest.mark.parametrize("window", [1, 8])
def test_the_search_of_blocks_reaches_exactly_the_outcomes_with_no_preemption(window):
    for seed in SEEDS[::5]:
        program, search = generate(seed + window * 10**6, calls=True), OptimalSearch(by_blocks=True)
        assert set(searched(program, search, window)) == every_outcome(program, 0), program
        assert search.finished, program


@pytest.mark.parametrize("bound", [0, 1, 2, None])
def test_the_bounded_search_reaches_exactly_the_outcomes_within_its_bound(bound):
    for seed in SEEDS[::2]:
        program, search = generate(f"{seed} {bound}"), BoundedSearch(bound)
        assert set(searched(program, search, window=4)) == every_outcome(program, bound), program
        assert search.finished


def test_without_its_reductions_the_bounded_search_runs_every_interleaving():
    program = [[("read", 0)] * 2, [("read", 1)] * 2, [("read", 2)]]
    assert len(searched(program, BoundedSearch(None, reduce=False))) == 30  # 5! / (2! 2!)
    assert len(searched(program, BoundedSearch(None))) == 1


FAULTS = {
    "writes count as reads": lambda step: step._replace(footprint=dict.fromkeys(step.footprint, READ)),
    "reads touch nothing": lambda step: step._replace(
        footprint={place: mode for place, mode in step.footprint.items() if mode != READ}
    ),
    "locks touch nothing": lambda step: step._replace(footprint={}) if step.guard or step.opened else step,
}


@pytest.mark.parametrize("search", [OptimalSearch, lambda: BoundedSearch(None)], ids=["optimal", "bounded"])
@pytest.mark.parametrize("spoil", FAULTS.values(), ids=FAULTS)
def test_a_fault_in_the_dependence_is_caught(search, spoil):
    programs = (generate(seed) for seed in SEEDS)
    assert any(set(searched(each, search(), spoil=spoil)) != every_outcome(each) for each in programs)
