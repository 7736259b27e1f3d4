"""The work for a large constant or a long trace, counted in calls."""

import json
from collections import Counter

import pytest

import mcheck
from mcheck import Agent, Network, Protocol, action, choose, eventually, invariant, on, require
from mcheck._engines.graph.compiling.compiled import Compiled
from mcheck._real.describe import Describer
from mcheck._real.stepper import Stepper
from mcheck._values.freeze import Freezer
from mcheck._values.thaw import Thawer

SIZE = 1_100  # too many members for a slot each
TABLES = {
    "dict": lambda: {f"k{i}": i / 2 for i in range(SIZE)},
    "list": lambda: [(i, "a") for i in range(SIZE)],
    "set": lambda: {i / 2 for i in range(SIZE)},
}


@pytest.fixture
def calls(monkeypatch):
    counts = Counter()

    def count(cls, name):
        real = getattr(cls, name)

        def counted(*arguments, **keywords):
            counts[name] += 1
            return real(*arguments, **keywords)

        counted.__code__ = counted.__code__.replace(
            co_filename=real.__code__.co_filename
        )  # not a step's code
        monkeypatch.setattr(cls, name, counted)

    for cls, name in [(Thawer, "thaw"), (Freezer, "term"), (Describer, "value"), (Stepper, "perform")]:
        count(cls, name)
    count(Compiled, "successors")
    count(Compiled, "branches")
    return counts


class Table(Protocol):
    def __init__(self, kind="dict", steps=20):
        self.table, self.x, self.steps = TABLES[kind](), 0, steps

    @action
    def inc(self):
        self.x += 1

    @invariant
    def small(self):
        return len(self.table) > 1 and self.x < self.steps


@pytest.mark.parametrize("kind", TABLES)
def test_further_states_do_not_walk_a_large_constant_again(kind, calls):
    def work(steps):
        calls.clear()
        result = mcheck.verify(Table, params={"kind": kind, "steps": steps})
        assert len(result["small"].trace.steps) == steps
        return calls.copy(), result.python_calls

    (few, runs), (many, more_runs) = work(3), work(33)
    assert few["thaw"] > SIZE and few["term"] > SIZE and few["value"] > SIZE
    assert max((many - few).values()) < 5 * SIZE
    assert more_runs - runs < 30 * 12


CHANGES = {
    "an equal value": ("dict", lambda table: table.update(k600=300)),
    "a member in the middle": ("list", lambda table: table.__setitem__(600, (600, "b"))),
    "a member of a set": ("set", lambda table: table.symmetric_difference_update({300.0, -1.0})),
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_small_change_to_a_large_value_is_seen(name):
    kind, change = CHANGES[name]

    class Changing(Table):
        @action(budget=1)
        def inc(self):
            change(self.table)
            self.x = 20

    [step] = mcheck.verify(Changing, params={"kind": kind})["small"].trace.steps
    assert set(step.changes) == {"table", "x"}


def test_the_mutable_members_of_a_large_value_are_never_shared():
    class Rows(Protocol):
        def __init__(self):
            self.held = ({i: [] for i in range(300)}, [[] for _ in range(300)])

        @action(side=(0, 1))
        def add(self, side):
            require(len(self.held[side][150]) < 2)
            self.held[side][150].append(0)

    assert mcheck.verify(Rows).states == 9


def test_the_order_of_a_large_dict_is_still_audited():
    class Ordered(Table):
        @action
        def inc(self):
            self.table["k0"] = self.table.pop("k0")

        @invariant
        def small(self):
            return next(iter(self.table)) == "k0"

    assert mcheck.verify(Ordered).verdict == "violated"


class Long(Protocol):
    def __init__(self):
        self.x = 0

    @action(fair="weak")
    def inc(self):
        self.x = self.x + 1 if self.x < 600 else 300

    @invariant
    def small(self):
        return self.x < 600


class Choosing(Long):
    @action
    def inc(self):
        self.x += choose([0, 1])


class Looping(Long):
    small = None

    @eventually
    def negative(self):
        return self.x < 0


@pytest.mark.parametrize(("cls", "guesses"), [(Long, 0), (Choosing, 600)])
def test_each_step_of_a_long_trace_is_run_a_few_times(cls, guesses, calls):
    assert len(mcheck.verify(cls)["small"].trace.steps) == 600
    assert calls["perform"] <= 4 * 600 + 1  # to find the choices, to describe, to judge and to confirm
    assert calls["successors"] <= 600 + 1 and calls["branches"] == guesses


def test_a_saved_picture_has_the_ends_of_a_long_trace_and_the_start_of_its_loop(tmp_path):
    mcheck.verify(Looping, out=tmp_path)
    [dot], [page] = tmp_path.glob("*.dot"), tmp_path.glob("*.html")
    drawn = dot.read_text()
    assert drawn.count("\ts") < 450 and "194 steps not drawn" in drawn
    assert "the loop starts here" in drawn and "s601 -> s300" in drawn
    data = page.read_text().partition('type="application/json">')[2].partition("</script>")[0]
    assert len(json.loads(data)["frames"]) == 602


class Player(Agent):
    def __init__(self):
        self.hits = 0

    @action(budget=1)
    def serve(self):
        require(self.index == 0)
        self.broadcast("ball")

    @on(str)
    def hit(self, message, sender):
        self.hits += 1
        self.send(sender, message)

    @invariant
    def fresh(self):
        return self.hits < 200


class Rally(Protocol):
    def __init__(self):
        self.net = Network()
        self.players = self.net.spawn(Player, 2)


def test_a_saved_sequence_diagram_leaves_out_the_same_steps(tmp_path):
    mcheck.verify(Rally, out=tmp_path)
    [picture] = tmp_path.glob("*.sequence.svg")
    drawn = picture.read_text()
    assert "200 steps not drawn" in drawn and 'step301"' in drawn and 'step300"' not in drawn
