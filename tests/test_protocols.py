"""The protocols that ship with mcheck behave as they say, and have the counts that other checkers find."""

import re
from itertools import combinations
from math import comb, factorial
from typing import NamedTuple

import pytest
from reference import (
    PROTOCOLS,
    Model,
    assert_agrees,
    assert_traces_replay,
    explore,
    judge,
    load,
    protocols_in,
)
from reference.search import representatives
from shipped import at_defaults, protocol

import mcheck


class Row(NamedTuple):
    """Counts on which Rumur, SPIN and TLC agree, for the models in bench/peers. Orbits are Rumur's and TLC's.

    Their transitions include steps that change nothing, which mcheck leaves out.
    """

    protocol: str
    params: dict
    states: int | None
    transitions: int | None
    depth: int
    orbits: int | None = None
    orbit_transitions: int | None = None

    def __str__(self):
        return "-".join([self.protocol.split("::")[0], *map(str, self.params.values())])


TWO_PHASE, PAXOS, GERMAN = "two_phase::TwoPhase", "paxos::Paxos", "german::German"
FILTER, FILTER_SYM, LOSSY = "filter_lock::FilterLock", "filter_sym::FilterSym", "lossy_vote::LossyVote"
LOSSY_AGENTS = "lossy_vote_agents::LossyVote"
EVERY_STEP_CHANGES_THE_STATE = {FILTER, FILTER_SYM, LOSSY, LOSSY_AGENTS}

TINY = [
    Row(TWO_PHASE, {"n": 3}, 288, 1_145, 10, 80, 317),
    Row(FILTER, {"n": 2}, 36, 72, 7),
    Row(LOSSY, {"n": 2}, 377, 1_274, 10, 111, 372),
]
ROWS = [
    *TINY,
    Row(TWO_PHASE, {"n": 5}, 8_832, 58_145, 16, 314, 2_047),
    Row(TWO_PHASE, {"n": 6}, None, None, 19, 553, 4_327),
    Row(TWO_PHASE, {"n": 7}, 296_448, 2_744_705, 22, 920, 8_409),
    Row(PAXOS, {"n": 3, "values": 2, "ballots": 2}, 3_921, 22_994, 16, 443, 2_577),
    Row(PAXOS, {"n": 3, "values": 2, "ballots": 3}, 185_369, 1_316_583, 24, 17_153, 121_880),
    Row(PAXOS, {"n": 4, "values": 2, "ballots": 2}, 20_609, 140_472, 20, 834, 5_627),
    Row(GERMAN, {"n": 2}, 3_390, 9_912, 18, 852, 2_491),
    Row(GERMAN, {"n": 3}, 58_104, 235_872, 26, 5_235, 21_289),
    Row(FILTER, {"n": 3}, 1_968, 5_904, 24),
    Row(FILTER, {"n": 4}, 133_102, 532_408, 47),
    Row(FILTER_SYM, {"n": 3}, 2_774, 10_110, 23, 486, 1_768),
    Row(FILTER_SYM, {"n": 4}, 525_304, 3_404_480, 42, 22_484, 145_479),
    Row(LOSSY, {"n": 3}, 12_375, 70_752, 14, 1_264, 7_156),
    Row(LOSSY, {"n": 4}, 122_367, 905_872, 18, 4_084, 29_820),
]
ROWS += [row._replace(protocol=LOSSY_AGENTS) for row in ROWS if row.protocol == LOSSY]
ROWS += [Row(LOSSY_AGENTS, {"n": 5}, None, None, 22, 48_504, 486_817)]
FILES = sorted(path.stem for path in PROTOCOLS.glob("[!_]*.py"))


@pytest.mark.parametrize(
    "file", [pytest.param(file, marks=[pytest.mark.slow] * ("langgraph" in file)) for file in FILES]
)
def test_every_protocol_holds_and_every_control_is_caught(file):
    if file.endswith("_langgraph"):
        pytest.importorskip("langgraph")
    results = [at_defaults(cls) for cls in protocols_in(load(PROTOCOLS / f"{file}.py"))]
    assert [result.protocol for result in results if not result.as_expected] == []
    assert any(result.violates for result in results), "a file needs a broken control"


@pytest.mark.parametrize(
    "file",
    [
        *["allocator", "dining_philosophers", "filter_lock", "filter_sym", "german"],
        *["lossy_vote", "majority_vote", "paxos", "two_phase"],
    ],
)
def test_counterexamples_replay_on_real_objects(file):
    for cls in protocols_in(load(PROTOCOLS / f"{file}.py")):
        result = at_defaults(cls)
        assert [found.name for found in result.properties if found.trace] == result.violates
        assert_traces_replay(Model(cls), result)


@pytest.mark.parametrize("row", [row for row in ROWS if row.states], ids=str)
def test_states_and_depth_are_those_of_other_checkers(row):
    result = mcheck.verify(protocol(row.protocol), params=row.params, symmetry=False)
    assert (result.verdict, result.states, result.depth) == ("holds", row.states, row.depth)
    if row.protocol in EVERY_STEP_CHANGES_THE_STATE:
        assert result.transitions == row.transitions


@pytest.mark.parametrize("row", [row for row in ROWS if row.orbits], ids=str)
def test_orbits_are_those_of_other_checkers(row):
    result = mcheck.verify(protocol(row.protocol), params=row.params)
    assert (result.verdict, result.states, result.depth) == ("holds", row.orbits, row.depth)
    if row.protocol in EVERY_STEP_CHANGES_THE_STATE:
        assert result.transitions == row.orbit_transitions


@pytest.mark.parametrize("row", TINY, ids=str)
def test_the_reference_finds_the_counts_of_other_checkers(row):
    model = Model(protocol(row.protocol), row.params)
    nodes = explore(model)
    fired = {node: sum(len(move.branches) for move in model.attempts(node.state)) for node in nodes}
    assert (len(nodes), sum(fired.values()), nodes[-1].depth) == (row.states, row.transitions, row.depth)
    if row.orbits:
        orbits = representatives(nodes)
        assert (len(orbits), sum(map(fired.get, orbits))) == (row.orbits, row.orbit_transitions)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "params"),
    [
        ("two_phase", {"n": 2}),
        ("dining_philosophers", {"n": 3}),
        ("allocator", {"n": 2}),
        ("hotel_desk", {}),
        ("error_recovery", {}),
    ],
)
def test_whole_results_are_those_of_the_reference(file, params):
    for cls in protocols_in(load(PROTOCOLS / f"{file}.py")):
        model = Model(cls, params)
        expected = judge(model)
        for symmetry in (True, False):
            result = mcheck.verify(cls, params=params, keep_going=True, symmetry=symmetry)
            assert_agrees(model, expected, result)


def test_the_popular_fix_fails_in_six_steps_with_nothing_lost():
    steps = at_defaults(protocol("majority_vote::HighestRound"))["agreement"].trace.steps
    assert sorted(step.action for step in steps) == sorted(["start_round", "vote", "commit"] * 2)


def hop_outcomes(constraints, hops):
    """Of five things that a hop can do to a constraint, two are accepted, and one of those keeps it."""
    if not hops:
        return 1
    accepted = (comb(constraints, kept) * hop_outcomes(kept, hops - 1) for kept in range(constraints + 1))
    return 5**constraints - 2**constraints + sum(accepted)


def policy_schedules(responders=("fetch", "fetch"), corrected=False):
    """Each responder fetches and sends, and starts again if the one correction came in between."""
    after = {"fetch": "send", "send": None, "stale send": "fetch"}
    count = sum(
        policy_schedules((*responders[:i], after[call], *responders[i + 1 :]), corrected)
        for i, call in enumerate(responders)
        if call
    )
    if not corrected:
        count += policy_schedules(
            tuple("stale send" if call == "send" else call for call in responders), True
        )
    return count or 1


@pytest.mark.parametrize(
    ("name", "schedules"),
    [
        ("split_brain::CheckedWrites", comb(4, 2)),
        ("parallel_tools::MergeAdditions", factorial(6) // 2**3),
        ("saved_flow::OneHandover", 7 + 1),  # the save goes before, between or after seven calls
        ("cancel_acknowledged::CompareAndSet", 2),
        ("goal_drift::CheckedHandoff", hop_outcomes(2, 5)),
        ("context_drift::VersionedPolicy", policy_schedules()),
    ],
)
def test_processes_cover_the_schedules_that_counting_gives(name, schedules):
    assert at_defaults(protocol(name)).schedules == schedules


REASONS = {
    "goal_drift::NoCheck": "was (dropped|reworded|waived with no reason)",
    "goal_drift::IdsOnly": "was reworded",
    "goal_drift::WaiverWithoutReason": "was waived with no reason",
    "context_drift::MissedHolder": r"\['chat', 'email'\] held the old policy, but \['\w+'\] were told",
    "parallel_tools::LastMergeWins": r"holds \['\w+'(, '\w+')?\]",
    "parallel_tools::ConcatenateCopies": r"('\w+').*\1",
    "saved_flow::FinishThenQueue": r"complete after \['researcher'(, 'writer')?\]",
    "saved_flow::QueueThenFinish": r"('\w+'), \1",
    "hotel_desk::MentionRouter": "cannot book without dates.' was forwarded",
    "hotel_desk::BooksUnchecked": "verdict None",
    "hotel_desk::BooksDespiteViolation": "verdict violation",
}


@pytest.mark.parametrize("name", REASONS)
def test_a_control_fails_for_the_reason_that_it_gives(name):
    result = at_defaults(protocol(name))
    assert re.search(REASONS[name], result[result.violates[0]].message)


@pytest.mark.parametrize(("name", "answer"), [("NoVersionCheck", "True"), ("RejectedButSent", "False")])
def test_a_stale_reply_is_sent_whatever_the_desk_answers(name, answer):
    last = at_defaults(protocol(f"context_drift::{name}"))["nothing_stale_is_sent"].trace.steps[-1]
    assert [event.outcome for event in last.events if event.kind == "call"] == [answer]


@pytest.mark.parametrize(
    ("threshold", "violated"),
    [
        (49, {"unclear_requests_go_nowhere", "forwards_only_what_was_meant"}),
        (50, {"forwards_only_what_was_meant"}),
        (79, {"forwards_only_what_was_meant"}),
        (80, {"asks_for_dates"}),
        (100, {"asks_for_dates"}),
    ],
)
def test_a_high_threshold_hides_the_mention_bug_by_never_asking_for_dates(threshold, violated):
    class Unmarked(protocol("hotel_desk::MentionRouter")):
        pass

    result = mcheck.verify(Unmarked, params={"threshold": threshold}, keep_going=True)
    assert {found.name for found in result.properties if found.verdict == "violated"} == violated


class Graphs(mcheck.Protocol):
    def __init__(self, n=3):
        self.nodes = mcheck.Symmetric("node", n)
        self.edges = set()

    @mcheck.action(edge=lambda s: {frozenset(pair) for pair in combinations(s.nodes, 2)})
    def connect(self, edge):
        self.edges.add(edge)


class Digraphs(Graphs):
    @mcheck.action(a=lambda s: s.nodes, b=lambda s: s.nodes)
    def connect(self, a, b):
        mcheck.require(a != b)
        self.edges.add((a, b))


@pytest.mark.parametrize(("cls", "n", "count"), [(Graphs, 5, 34), (Graphs, 6, 156), (Digraphs, 4, 218)])
def test_orbits_of_graphs_are_the_unlabelled_graphs(cls, n, count):
    """The counts are sequences A000088 and A000273 of the OEIS."""
    assert mcheck.verify(cls, params={"n": n}).states == count
