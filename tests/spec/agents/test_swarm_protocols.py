"""The protocols made of agents have the plain network's counts, and fail for the stated reasons."""

import os

import pytest
from reference import PROTOCOLS, AgentModel, assert_traces_replay, census, load, load_plain, protocols_in
from shipped import at_defaults, protocol

import mcheck

# States and orbits, from `reference.census`. MCHECK_RECOUNT=1 counts them again, which takes minutes.
COUNTS = [
    ("bounded_liveness::StoppedAgent", {}, 173, 173),
    ("bounded_liveness::HealingPartition", {}, 784, 784),
    ("bounded_liveness::SkewedClocks", {}, 455, 455),
    ("duplicate_payment::PayOnce", {}, 22_544, 3_882),
    ("job_queue::FastWorkers", {}, 30, 30),
    ("job_queue::IdempotencyKey", {}, 296, 296),
    ("raft_election::RaftElection", {"n": 3, "crashes": 0}, 5_110, 867),
    ("retry_livelock::ReenterWithBackoff", {}, 1_031, 1_031),
    ("round_wrap::DrainBeforeReuse", {}, 7_372, 1_433),
    ("stale_commit::CheckedRound", {}, 70_023, 12_494),
    ("stale_commit::OrderedDelivery", {}, 755, 185),
    ("swarm_vote::PerfectClocks", {}, 250, 51),
    ("swarm_vote::Paxos", {}, 128_620, 21_472),
]
counted = pytest.mark.parametrize(
    ("name", "params", "states", "orbits"), COUNTS, ids=[row[0] for row in COUNTS]
)

# The faults in each control's counterexample.
FAULTS = {
    "bounded_liveness::BoundTooTight": ["drop", "stop"],
    "bounded_liveness::StoppedMajority": ["stop"],
    "bounded_liveness::LastingPartition": ["cut_off", "stop"],
    "duplicate_payment::VoteOnTheValue": [],
    "duplicate_payment::RetriedRequest": [],
    "duplicate_payment::ForgottenVote": ["crash"],
    "job_queue::SlowWorker": [],
    "job_queue::FastClock": ["run_ahead"],
    "job_queue::NeverRedeliver": ["worker_dies"],
    "lossy_vote_agents::ForgetfulVoter": ["crash"],
    "lossy_vote_agents::DuplicatedVote": ["duplicate"],
    "raft_election::CountsDuplicates": ["duplicate"],
    "raft_election::ForgetsItsVote": ["crash"],
    "retry_livelock::RetryForEver": ["drop"],
    "retry_livelock::BackoffAlone": ["drop"],
    "round_wrap::WrappingCounter": [],
    "round_wrap::DrainWithDuplicates": ["duplicate"],
    "stale_commit::StaleCommit": [],
    "stale_commit::OrderedButLossy": ["drop"],
    "swarm_vote::NaiveVote": ["delay", "run_ahead"],
    "swarm_vote::HighestRound": ["delay", "run_ahead"],
    "swarm_vote::ForgetfulPaxos": ["crash", "time_out"],
}


@pytest.mark.slow
@counted
def test_counts_are_those_of_the_plain_network(name, params, states, orbits):
    cls = protocol(name)
    result = mcheck.verify(cls, params=params) if params else at_defaults(cls)
    assert (result.verdict, result.states) == ("holds", orbits)
    if orbits < states:
        assert mcheck.verify(cls, params=params, symmetry=False).states == states


@counted
@pytest.mark.skipif(not os.environ.get("MCHECK_RECOUNT"), reason="takes minutes; set MCHECK_RECOUNT=1")
def test_the_plain_network_gives_the_pinned_counts(name, params, states, orbits):
    assert census(AgentModel(protocol(name, load_plain), params)) == (states, orbits)


@pytest.mark.slow
@pytest.mark.parametrize("file", sorted({name.split("::")[0] for name in FAULTS}))
def test_counterexamples_replay_on_the_plain_network(file):
    path = PROTOCOLS / f"{file}.py"
    for cls, plain in zip(protocols_in(load(path)), protocols_in(load_plain(path)), strict=True):
        result = at_defaults(cls)
        assert [found.name for found in result.properties if found.trace] == result.violates
        assert_traces_replay(AgentModel(plain), result)


@pytest.mark.parametrize("name", FAULTS)
def test_a_control_fails_by_the_faults_that_it_names(name):
    result = at_defaults(protocol(name))
    steps = result[result.violates[0]].trace.steps
    assert sorted({step.action for step in steps if step.fault}) == FAULTS[name]


@pytest.mark.parametrize("params", [{"skew": 0}, {"delays": 0}])
def test_split_brain_needs_both_the_delay_and_the_fast_clock(params):
    assert mcheck.verify(protocol("swarm_vote::NaiveVote"), params=params).verdict == "holds"


def test_paxos_survives_a_crash_with_its_vote_on_disk():
    assert mcheck.verify(protocol("swarm_vote::Paxos"), params={"drops": 0, "duplicates": 0, "crashes": 1})


def test_the_livelock_is_a_loop_of_retries_and_needs_a_lost_vote():
    cls = protocol("retry_livelock::RetryForEver")
    trace = at_defaults(cls)["everyone_commits"].trace
    assert {step.action for step in trace.steps[trace.loop :]} == {"tick", "retry", "on_vote"}
    assert mcheck.verify(cls, params={"drops": 0}).verdict == "holds"


@pytest.mark.parametrize(
    ("name", "ticks"), [("StoppedAgent", 4), ("HealingPartition", 5), ("SkewedClocks", 3)]
)
def test_worst_cases_are_those_of_the_plain_network(name, ticks):
    assert at_defaults(protocol(f"bounded_liveness::{name}"))["some_value_commits"].worst_case == ticks


def test_python_calls_do_not_grow_with_the_states():
    result = mcheck.verify(protocol("lossy_vote_agents::LossyVote"), params={"n": 4}, symmetry=False)
    # A voter has 3 * 3 states and 2 * 2 messages, a proposer 4 states that can get a vote from each voter.
    pairs = 4 * (3 * 3 * 2 * 2) + 2 * (4 * 4)
    assert result.states == 122_367
    assert result.python_calls < 5 * pairs
