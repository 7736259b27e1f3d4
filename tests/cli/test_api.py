import dataclasses
import os
import re

import pytest

import mcheck as api
from mcheck import ModelError, Protocol, Symmetric, action, invariant

pytestmark = pytest.mark.usefixtures("write")


class Lamps(Protocol):
    def __init__(self, most=3):
        self.most = most
        self.on = dict.fromkeys(Symmetric("lamp", 3), False)

    @action(lamp=lambda s: s.on)
    def light(self, lamp):
        self.on[lamp] = True

    @invariant
    def few(self):
        assert sum(self.on.values()) <= self.most, "too bright"


def test_verify_prints_and_writes_nothing_unless_asked(capfd):
    assert not api.verify(Lamps, params={"most": 1})
    assert (os.listdir(), *capfd.readouterr()) == ([], "", "")
    api.verify(Lamps, params={"most": 1}, out="here")
    assert len(os.listdir("here")) == 4


def test_symmetry_is_switched_off_by_either_spelling():
    assert api.verify(Lamps, symmetry=False).states == api.verify(Lamps, no_symmetry=True).states == 2**3
    assert api.verify(Lamps, no_symmetry=False).states == 4


@pytest.mark.parametrize(
    ("protocol", "options", "words"),
    [
        (Lamps, {"max_state": 1}, "max_states"),
        (Lamps, {"most": 1}, "params={'most': 1}"),
        (Lamps, {"params": 3}, "should be a dict"),
        (Lamps, {"symmetry": True, "no_symmetry": True}, "contradict"),
        (dict, {}, "subclass of mcheck.Protocol"),
    ],
)
def test_a_wrong_call_says_the_way_out(protocol, options, words):
    with pytest.raises(ModelError, match=re.escape(words)):
        api.verify(protocol, **options)


def test_check_returns_the_result_or_fails_with_the_trace_and_its_diagram():
    assert api.check(Lamps).verdict == "holds" and os.listdir() == []
    with pytest.raises(AssertionError, match=r"(?s)False -> True.*too bright") as failure:
        api.check(Lamps, {"most": 1})
    assert os.path.isfile(re.search(r"\S+\.svg", str(failure.value))[0])


def test_check_fails_with_the_trace_even_if_it_cannot_save(write):
    with pytest.raises(AssertionError, match=r"(?s)too bright.*Cannot write"):
        api.check(Lamps, {"most": 1}, out=write("a-file"))


def test_check_fails_when_incomplete():
    with pytest.raises(AssertionError, match="incomplete"):
        api.check(Lamps, max_depth=1)


def test_ctrl_c_reaches_the_caller(monkeypatch):
    stopped = dataclasses.replace(api.verify(Lamps, max_depth=1), stopped="Ctrl-C")
    monkeypatch.setattr("mcheck._engines.graph.verify.verify", lambda *args: stopped)
    with pytest.raises(KeyboardInterrupt):
        api.verify(Lamps)
