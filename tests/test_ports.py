"""The ports in bench/models/ports have the verdicts and counts of the specifications that they come from.

Each count is the one that TLC 2.15 gave on the original specification in tlaplus/Examples at 32a32c7, with
the constants of its configuration changed to these sizes. TLC found no error in any of them.
"""

import pytest
from reference import ROOT, load
from reference.loading import load_source

import mcheck

PORTS = ROOT / "bench" / "models" / "ports"
COUNTS = [
    ("alternating_bit::AlternatingBit", {"room": 2}, 240),
    ("bcast_byz::Broadcast", {"n": 3, "t": 0, "f": 0}, 112),
    ("chang_roberts::ChangRoberts", {"n": 6}, 40_261),
    ("elevator::Elevator", {}, 50_653),
    ("huang::Huang", {}, 29_016),
    ("key_value_store::KeyValueStore", {}, 130_624),
    ("span_tree::SpanTree", {}, 66_028),
    ("coffee_can::CoffeeCan", {"beans": 20}, 230),
    ("ewd998::Refines", {"n": 2}, 6_876),  # it inherits the properties of EWD998 and Live
    ("lamport_mutex::LamportMutex", {"n": 2, "max_clock": 6}, 1_043),
    ("lamport_mutex_channels::ConstantChannels", {"n": 3, "max_clock": 2}, 511),
    ("lamport_mutex_channels::ListedChannels", {"n": 3, "max_clock": 2}, 511),
    ("token_ring::TokenRing", {"n": 4, "m": 4}, 256),
    ("temporal::AlternatingBit", {"room": 2}, 240),
    ("temporal::Broadcast", {"n": 3, "t": 0, "f": 0}, 112),
    ("temporal::CoffeeCan", {"beans": 20}, 230),
    ("temporal::Grouped", {"n": 2}, 6_876),
    ("temporal::RefinesWithTwo", {}, 6_876),
    ("temporal::TokenRing", {"n": 4, "m": 4}, 256),
]


@pytest.fixture(autouse=True)
def ports_import_each_other(monkeypatch):
    monkeypatch.syspath_prepend(PORTS)


def port(name):
    file, cls = name.split("::")
    return getattr(load(PORTS / f"{file}.py"), cls)


@pytest.mark.parametrize(("name", "params", "states"), COUNTS, ids=[name for name, _, _ in COUNTS])
def test_a_port_holds_with_the_states_of_its_original(name, params, states):
    result = mcheck.verify(port(name), params=params)
    assert (result.verdict, result.states) == ("holds", states)


def test_paxos_commit_with_one_manager_holds_with_the_states_of_its_original(tmp_path):
    source = (PORTS / "paxos_commit.py").read_text()
    assert '("r1", "r2")' in source  # its size is a constant
    result = mcheck.verify(load_source(source.replace('("r1", "r2")', '("r1",)'), tmp_path).WithTypeOK)
    assert (result.verdict, result.states) == ("holds", 1_461)


def test_a_weakly_fair_receiver_can_lose_every_message():
    """This control is the port's own, and has no original."""
    result = mcheck.verify(port("alternating_bit::WeakReceive"))
    assert result["sent_leads_to_received"].verdict == "violated"
