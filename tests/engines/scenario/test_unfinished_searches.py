"""What a search that is too large says, and `sample=`."""

import json
import math
import re
from functools import partial

import pytest
from abstract_threads import execute

import mcheck
from mcheck import ModelError, Scenario
from mcheck._engines.scenario.search.bounded import BoundedSearch
from mcheck._engines.scenario.search.optimal import OptimalSearch

PROGRAM = """
from mcheck import Scenario, at_end, choose, process, scenario, tool

class Large(Scenario{keywords}):
    def __init__(self):
        self.log = tool([])

    @process(me=(1, 2, 3))
    def writer(self, me):
        for _ in range(6):
            self.log.append(me)

    @at_end
    def fine(self):
        return {fine}
"""


@pytest.fixture
def verify(write, python):
    def run(keywords="", *options, fine="True"):
        return python(
            "-m", "mcheck", "verify", write(text=PROGRAM.format(keywords=keywords, fine=fine)), *options
        )

    return run


def test_a_search_that_is_cut_off_says_what_is_left_and_why(verify):
    done = verify("", "--max-states", "1500")
    assert done.returncode == 3 and "not even the executions with no pre-emption" in done.stdout
    assert "branching comes from the replies to the call at p.py:11" in done.stdout
    left = int(re.search(r"roughly ([\d,]+) more executions", done.stdout)[1].replace(",", ""))
    orders = math.factorial(18) // math.factorial(6) ** 3
    assert orders / 1000 < left < orders * 10


def test_a_sample_passes_but_never_reads_as_holds(verify):
    done = verify(", sample=30")
    assert done.returncode == 0 and "30 executions" in done.stdout and "hold" not in done.stdout


def test_a_sample_repeats_exactly_on_any_number_of_cores(verify):
    first, second = (
        json.loads(verify(", sample=40", "--json", "--threads", n).stdout)["results"][0] for n in "12"
    )
    assert (first["verdict"], first["as_expected"], first["executions"]) == ("incomplete", True, 40)
    assert first["transitions"] == second["transitions"]


def test_a_sample_that_a_limit_cuts_short_does_not_pass(verify):
    assert verify(", sample=1000", "--max-states", "200").returncode == 3


def test_a_control_that_a_sample_does_not_catch_does_not_pass(verify):
    assert verify(", sample=5, violates='fine'").returncode == 3


def test_a_bug_far_from_the_first_schedule_is_found_early(verify):
    """It needs the last writer to be first and the first to be last, which depth first comes to late."""
    done = verify(", sample=150", fine="list(self.log)[:6] != [3] * 6 or list(self.log)[-6:] != [1] * 6")
    assert done.returncode == 1, done.stdout


def test_a_search_that_ends_within_its_sample_is_a_proof():
    @mcheck.scenario(sample=50)
    def either():
        assert mcheck.choose([1, 2])

    assert mcheck.verify(either).verdict == "holds"


@pytest.mark.parametrize("sample", [0, 1.5, True])
def test_a_sample_is_a_positive_count(sample):
    with pytest.raises(ModelError, match="1 or more"):
        type("Odd", (Scenario,), {}, sample=sample)


@pytest.mark.parametrize("begin", [OptimalSearch, partial(BoundedSearch, 0)], ids=["optimal", "bounded"])
def test_an_estimate_after_a_tenth_of_a_search_is_of_the_right_size(begin):
    program, search, orders = [[("call", 0)] * 3] * 3, begin(), math.factorial(9) // math.factorial(3) ** 3
    for _ in range(orders // 10):
        job, token = search.next_job()
        search.absorb(token, execute(program, job)[0])
    assert orders / 5 < search.executions_left() < orders * 5
