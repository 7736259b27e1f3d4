import re
from pathlib import Path

import pytest

import mcheck as api
from mcheck import (
    Agent,
    ModelError,
    Network,
    Protocol,
    action,
    at_end,
    choose,
    eventually,
    invariant,
    on,
    process,
    require,
    transition,
    wait_until,
)

pytestmark = pytest.mark.usefixtures("write")


def saved(protocol, **params):
    api.verify(protocol, params, out=protocol.__name__)
    [trace] = Path(protocol.__name__).glob("*.json")
    return trace


class Climb(Protocol):
    def __init__(self, top=3):
        self.top, self.x = top, 0

    @action
    def up(self):
        require(self.x < self.top)
        self.x += 1


class Low(Climb):
    @invariant
    def low(self):
        return self.x < 3


class Even(Climb):
    @at_end
    def even(self):
        return self.x % 2 == 0


class Gentle(Climb):
    @transition
    def gentle(self, before):
        return self.x * before.x < 6


class Raises(Climb):
    def up(self):
        super().up()
        assert self.x < 3


class Arrives(Climb):
    @eventually
    def arrives(self):
        return self.x == 4


class Quick(Climb):
    @eventually(within=2)
    def quick(self):
        return self.x == self.top


class Waits(Climb):
    @process
    def waiter(self):
        wait_until(lambda: self.x == 4)


@pytest.mark.parametrize(
    ("protocol", "top", "step", "reason"),
    [
        (Low, 2, 3, "up is stopped by require(self.x < self.top)"),
        (Even, 4, 0, "top is 4, not 3, and the run is not over: up can still happen"),
        (Gentle, 2, 3, "up is stopped by"),
        (Raises, 2, 3, "up is stopped by"),
        (Arrives, 4, 0, "the run is not over"),
        (Quick, 2, 3, "up is stopped by"),
        (Waits, 4, 0, "the run is not over"),
    ],
)
def test_each_kind_of_violation_recurs_until_it_is_fixed(protocol, top, step, reason):
    trace = saved(protocol)
    with pytest.raises(AssertionError, match=r"(?s)recurs.*x: 1 -> 2.*is violated"):
        api.replay(trace, protocol)
    replayed = api.replay(trace, protocol, {"top": top})
    assert (replayed.recurs, replayed.step) == (False, step) and reason in replayed.reason


class Spin(Protocol):
    def __init__(self):
        self.side, self.done, self.turns = 0, False, 0

    @action
    def spin(self):
        require(not self.done)
        self.side = 1 - self.side

    @action
    def finish(self):
        self.done = True

    @eventually
    def finishes(self):
        return self.done


class Fair(Spin):
    @action(fair="weak")
    def finish(self):
        self.done = True


class HalfFair(Spin):
    @action(fair="weak")
    def finish(self):
        require(self.side)
        self.done = True


class Budgeted(Spin):
    @action(budget=5)
    def spin(self):
        super().spin()


class Wraps(Spin):
    def spin(self):
        super().spin()
        self.turns = (self.turns + 1) % 3


class Grows(Spin):
    def spin(self):
        super().spin()
        self.turns += 1


class Bounded(Fair):
    finishes = eventually(within=9)(lambda self: self.done)


def test_a_lasso_recurs_only_if_it_is_still_a_fair_loop():
    trace = saved(Spin)
    assert "a fair step would have to leave it" in api.replay(trace, Fair).reason
    assert "after 2 rounds of the loop" in api.replay(trace, Budgeted).reason
    for protocol, steps in ((Spin, 2), (HalfFair, 2), (Wraps, 6), (Bounded, 2)):
        with pytest.raises(AssertionError, match=f"steps 1 to {steps} repeat for ever"):
            api.replay(trace, protocol)


def test_a_loop_that_never_closes_is_no_pass(monkeypatch):
    monkeypatch.setattr("mcheck._real.replay._MOST_ROUNDS", 5)
    with pytest.raises(ModelError, match="never came back"):
        api.replay(saved(Spin), Grows)


class Pick(Protocol):
    def __init__(self):
        self.floor = choose([0, 1], "floor")
        self.got = None

    @action
    def pick(self):
        self.got = self.answer()

    def answer(self):
        return choose(["fine", "bad"], "answer")

    @invariant
    def good(self):
        return (self.floor, self.got) != (1, "bad")


class Reordered(Pick):
    def answer(self):
        return choose(["bad", "other", "fine"], "answer")


class SometimesChecked(Pick):
    def answer(self):
        checked, answer = choose([True, False]), super().answer()
        return "fine" if checked else answer


class Narrowed(Pick):
    def answer(self):
        return choose(["fine", "other"], "answer")


class Crashes(Pick):
    def answer(self):
        raise KeyError("oops")


def test_choices_go_by_value_and_a_new_choice_is_tried_every_way():
    trace = saved(Pick)
    for protocol in (Reordered, SometimesChecked):
        with pytest.raises(AssertionError, match="recurs"):
            api.replay(trace, protocol)
    assert api.replay(trace, Narrowed).reason == "pick can no longer choose 'bad'"


def test_a_fix_that_raises_or_lacks_the_property_does_not_pass():
    trace = saved(Pick)
    with pytest.raises(AssertionError, match=r"(?s)step 1 raises.*oops"):
        api.replay(trace, Crashes)
    with pytest.raises(ModelError, match="no property named 'good'"):
        api.replay(trace, Climb)


class Deaf(Agent):
    def __init__(self, listens):
        self.listens = listens
        self.send(self.id, "hello")

    @on(str)
    def hear(self, message, sender):
        require(self.listens)


class Stuck(Protocol):
    def __init__(self, listens=bool):
        self.agents = Network().spawn(Deaf, 1, listens=listens())


def test_a_parameter_that_no_file_can_hold_must_be_given_again():
    trace = saved(Stuck, listens=int)
    with pytest.raises(ModelError, match="listens=int"):
        api.replay(trace, Stuck)
    with pytest.raises(AssertionError, match="stuck in flight"):
        api.replay(trace, Stuck, {"listens": int})


FIXED = """

class Fixed(Counter):
    def up(self):
        require(self.x < 3)
        super().up()
"""


@pytest.fixture
def trace(mcheck, write):
    write(after=FIXED)
    return re.search(r"mcheck replay (\S+)", mcheck("verify", "p.py", "--set", "top=4").stdout)[1]


def test_the_command_exits_1_until_the_file_is_fixed(mcheck, write, trace):
    assert mcheck("replay", trace).exit_code == mcheck("replay", trace, "--against", "p.py").exit_code == 1
    run = mcheck("replay", trace, "--against", "p.py::Fixed")
    assert run.exit_code == 0 and "at step 4: up is stopped by require(self.x < 3) (p.py:21)" in run.stdout
    assert mcheck("replay", trace, "--against", "Fixed").stdout == run.stdout
    write(replace=("self.x += 1", "self.x = min(3, self.x + 1)"))
    run = mcheck("replay", trace)
    assert run.exit_code == 0 and "up would change nothing" in run.stdout
    Path("p.py").unlink()
    run = mcheck("replay", trace)
    assert run.exit_code == 2 and "--against" in run.stderr


def test_pdb_stops_inside_the_failing_step_under_another_hash_seed(python, trace):
    typed = "p 'x is', self.x\nn\nn\np 'then', self.x\nq\n"
    run = python("-m", "mcheck", "replay", trace, "--pdb", input=typed, env={"PYTHONHASHSEED": "7"})
    assert (run.returncode, run.stderr) == (1, "")
    assert "p.py(11)up()" in run.stdout and "('x is', 3)" in run.stdout and "('then', 4)" in run.stdout


def test_pytest_replays_the_traces_that_its_settings_name(python, write, trace):
    write("pytest.ini", "[pytest]\nmcheck_traces = mcheck-out/*.json\n")
    run = python(
        "-m",
        "pytest",
        "-q",
        "-p",
        "no:cacheprovider",
        env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_PLUGINS": "mcheck._pytest_plugin"},
    )
    assert "1 failed" in run.stdout and "x reached 4" in run.stdout
