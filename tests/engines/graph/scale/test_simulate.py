import pytest
import scale_models
from reference import PROTOCOLS, Model, assert_traces_replay, judge
from scale_support import TWO_PHASE, example, finish, start

from mcheck import ModelError, Protocol, action, choose, eventually, invariant
from mcheck._api import simulate


def walk(cls, params=None, seed=1, runs=2_000, depth=100, **options):
    return simulate(cls, params, seed=seed, runs=runs, depth=depth, **options)


@pytest.mark.parametrize("seed", range(2))
def test_the_split_brain_among_seven_agents_is_found_and_shrunk(seed):
    cls = example("majority_vote::NaiveVote")
    result = walk(cls, {"n": 7}, seed)
    assert result.as_expected
    assert f"--seed {seed}" in result.notes[0]
    # Each of two rounds takes its start, three more votes and a commit.
    assert len(result["agreement"].trace.steps) == 10
    assert_traces_replay(Model(cls, {"n": 7}), result)


def test_each_kind_of_violation_is_found_and_none_is_shorter_than_can_be():
    model = Model(scale_models.EveryKind)
    result = walk(scale_models.EveryKind, keep_going=True)
    for name, finding in judge(model).properties.items():
        if not finding.holds:
            # A walk from the other initial state takes three more steps.
            assert finding.length <= len(result[name].trace.steps) <= finding.length + 3
    assert_traces_replay(model, result)


def test_finding_nothing_is_never_a_pass():
    result = walk(example("two_phase::TwoPhase"), runs=500)
    assert (result.verdict, result.as_expected, result.stopped) == ("incomplete", False, "500 random walks")
    assert {p.name: p.verdict for p in result.properties} == {
        "consistent": "incomplete",
        "can_commit": "holds",
        "no_exceptions": "incomplete",
    }


def test_liveness_is_left_undecided_and_the_result_says_so():
    result = walk(scale_models.EarlyInstances, runs=10)
    assert result["arrives"].verdict == "incomplete"
    assert "arrives: a simulation does not check @eventually, formulas or refinements" in result.notes


def test_the_domain_of_a_property_that_is_not_checked_is_never_evaluated():
    class Unasked(scale_models.Grid):
        @eventually(part=lambda s: 1 // 0)
        def arrives(self, part):
            return True

    assert walk(Unasked, runs=10)["arrives"].verdict == "incomplete"


def test_a_step_that_comes_to_depend_on_an_order_late_in_a_walk_is_refused():
    class Late(Protocol):
        def __init__(self):
            self.n, self.names, self.best = 0, {"a", "b", "c"}, ""

        @action
        def rank(self):
            self.n += 1
            self.best = min(self.names, key=lambda name: ord(name) * (self.n != 3_001))

    with pytest.raises(ModelError, match="order of a set"):
        walk(Late, runs=1, depth=4_000)


class ManyStarts(Protocol):
    def __init__(self):
        self.start, self.moved = choose(range(3_000)), False

    @action
    def move(self):
        self.moved = True

    @invariant
    def began_early(self):
        return not self.moved or self.start < 2_000


def test_a_few_walks_begin_anywhere_among_many_initial_states():
    starts = set()
    for seed in range(4):
        trace = walk(ManyStarts, seed=seed, runs=40)["began_early"].trace
        assert len(trace.steps) == 1
        starts.add(trace.initial["start"])
    assert len(starts) > 1 and min(starts) >= 2_000


@pytest.mark.parametrize("name", ["split_brain::LastWriteWins", "lossy_vote_agents::ForgetfulVoter"])
def test_processes_and_agents_are_walked(name):
    assert walk(example(name), runs=50_000).as_expected


def test_a_time_limit_ends_endless_walking():
    assert walk(scale_models.Grid, runs=10**15, max_seconds=0.2).stopped == "--max-seconds 0.2"


@pytest.mark.parametrize(
    "wrong", [{"runs": 0}, {"seed": -1}, {"depth": "3"}, {"max_states": 5}, {"workers": 2}]
)
def test_a_wrong_option_is_refused_by_name(wrong):
    with pytest.raises(ModelError, match=next(iter(wrong))):
        walk(scale_models.Grid, **wrong)


def test_the_printed_seed_repeats_a_simulation_under_another_hash_seed(tmp_path):
    common = ("simulate", f"{PROTOCOLS / 'majority_vote.py'}::NaiveVote", "--set=n=5", "--out", tmp_path)
    nothing = start("simulate", TWO_PHASE, "--runs=20")
    status, first = finish(start(*common, env={"PYTHONHASHSEED": "1"}))
    assert status == 0
    assert list(tmp_path.glob("*.json"))
    _, again = finish(start(*common, *first["notes"][0].split()[2:], env={"PYTHONHASHSEED": "2"}))
    assert (again["properties"], again["notes"]) == (first["properties"], first["notes"])
    assert finish(nothing)[0] == 3
