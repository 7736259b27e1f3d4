"""A trace of a process that loops for ever recurs only where it still can never get on."""

from pathlib import Path

import pytest

import mcheck
from mcheck import ModelError, Protocol, action, process, require, tool
from mcheck._real import traps

pytestmark = pytest.mark.usefixtures("write")


class Polls(Protocol):
    def __init__(self):
        self.flags, self.count = tool([False, False]), 0

    @process
    def client(self):
        while not (self.flags[0] or self.flags[1]):
            pass


class AnsweredLate(Polls):
    @action
    def advance(self):
        require(self.count < 70)
        self.count += 1
        self.flags[0] = self.count == 70


class Daemon(Polls):
    @process(daemon=True)
    def client(self):
        super().client()


class Server(Polls):
    @process
    def client(self):
        while True:
            super().client()


class Spinners(Polls):
    patient = True

    @process(me=(0, 1))
    def client(self, me):
        while True:
            while not (self.flags[0] or self.flags[1]) and self.patient:
                pass


class Impatient(Spinners):
    patient = False


def saved(protocol):
    assert "@process(daemon=True)" in mcheck.verify(protocol, out="out")["no_deadlock"].hint
    [trace] = Path("out").glob("*.json")
    return trace


@pytest.mark.parametrize(
    ("broken", "fixed"), [(Polls, AnsweredLate), (Polls, Daemon), (Polls, Server), (Spinners, Impatient)]
)
def test_a_fix_is_recognised(broken, fixed):
    trace = saved(broken)
    with pytest.raises(AssertionError, match="never finishes"):
        mcheck.replay(trace, broken)
    assert not mcheck.replay(trace, fixed).recurs


def test_a_replay_that_cannot_try_every_state_gives_no_verdict(monkeypatch):
    monkeypatch.setattr(traps, "_MOST_TRIED", 10)
    with pytest.raises(ModelError, match="only a search shows"):
        mcheck.replay(saved(Polls), AnsweredLate)


def test_a_schedule_may_leave_a_daemon_unfinished():
    _, log = mcheck.run(Daemon, schedule=["client"])
    assert len(log) == 1


def test_a_pass_names_the_servers_that_it_excuses():
    assert any("client never returns" in fact for fact in mcheck.verify(Server).assumed)
