"""Constraints, fairness groups, refinements, and what is said about formulas."""

from collections import OrderedDict

import pytest

import mcheck
from mcheck import (
    Agent,
    Fairness,
    Network,
    Protocol,
    Symmetric,
    action,
    at_end,
    choose,
    constraint,
    eventually,
    invariant,
    ltl,
    process,
    refines,
    require,
    tool,
    wait_until,
)


class Counter(Protocol):
    def __init__(self, top=3):
        self.top, self.n = top, 0

    @action(fair="weak")
    def tick(self):
        self.n += 1

    @constraint
    def small(self):
        return self.n <= self.top


def counter_with(**members):
    return type("Subject", (Counter,), members)


def test_a_constraint_bounds_the_counts_and_says_how_often():
    result = mcheck.verify(Counter)
    assert (result.verdict, result.states, result.transitions, result.depth, result.cut) == (
        "holds",
        4,
        4,
        3,
        1,
    )
    assert "small cut the search at 1 state" in result.notes[0]


def test_an_invariant_is_checked_just_past_the_bound():
    result = mcheck.verify(counter_with(low=invariant(lambda self: self.n < 4)))
    assert len(result["low"].trace.steps) == 4


def test_a_bound_makes_no_end_state_and_no_liveness_violation():
    result = mcheck.verify(
        counter_with(far=eventually(lambda self: self.n == 9), farther=ltl.eventually(lambda s: s.n == 10))
    )
    assert result.verdict == "holds"
    assert sum("no fair path stays within the constraint" in note for note in result.notes) == 2
    assert "never checked" in mcheck.verify(counter_with(done=at_end(lambda self: False)))["done"].message


def test_a_formula_that_fails_before_the_bound_is_violated_though_the_path_leaves():
    found = mcheck.verify(counter_with(low=ltl.always(lambda s: s.n < 2)))["low"]
    assert (len(found.trace.steps), found.message) == (
        2,
        "`s.n < 2` is false after step 2, whatever happens next",
    )


def test_a_constraint_survives_a_checkpoint_and_workers(tmp_path):
    mcheck.verify(Counter, {"top": 9}, checkpoint=tmp_path / "saved", max_depth=4)
    for result in (
        mcheck.verify(Counter, {"top": 9}, resume=tmp_path / "saved"),
        mcheck.verify(Counter, {"top": 9}, workers=2),
    ):
        assert (result.verdict, result.states, result.cut, result.depth) == ("holds", 10, 1, 9)


class Blinking(Protocol):
    """One way out is open in each state of a loop, but neither stays open."""

    leaving = Fairness("weak")

    def __init__(self):
        self.lit, self.out = False, False

    @action
    def blink(self):
        require(not self.out)
        self.lit = not self.lit

    @action(lit=(False, True), fair=leaving)
    def leave(self, lit):
        require(self.lit == lit)
        self.out = True

    @eventually
    def gets_out(self):
        return self.out

    stays_out = ltl.eventually(ltl.always(lambda s: s.out))


class EachAlone(Blinking):
    @action(lit=(False, True), fair="weak")
    def leave(self, lit):
        super().leave(lit)


def test_a_group_is_one_condition_for_all_its_instances():
    assert mcheck.verify(Blinking).verdict == "holds"
    result = mcheck.verify(EachAlone)
    assert [result[name].trace.loop for name in ("gets_out", "stays_out")] == [0, 0]
    assert "`s.out` never stays true" in result["stays_out"].message


def test_a_counterexample_recurs_in_a_replay_and_not_on_the_fix(tmp_path):
    mcheck.verify(EachAlone, out=tmp_path)
    (trace,) = tmp_path.glob("*stays_out*.json")
    with pytest.raises(AssertionError, match="stays_out recurs"):
        mcheck.replay(trace, EachAlone)
    assert "no counterexample" in mcheck.replay(trace, Blinking).reason


@pytest.mark.parametrize("undecided", [mcheck.simulate, lambda cls: mcheck.verify(cls, workers=2)])
def test_where_a_formula_cannot_be_decided_it_is_incomplete(undecided):
    assert undecided(Blinking)["stays_out"].verdict == "incomplete"


def test_a_premise_that_is_never_true_is_reported():
    class Idle(Blinking):
        answered = ltl.leads_to(lambda s: s.lit is None, lambda s: False)
        opening = ltl.implies(lambda s: s.out, lambda s: False)

    result = mcheck.verify(Idle)
    assert result.verdict == "holds" and not result["stays_out"].message
    assert result["answered"].message == "only because its premise `s.lit is None` is never true"
    assert result["opening"].message.endswith("is never true at the start")


class Mutex(Protocol):
    def __init__(self, n=2):
        self.nodes, self.holder = Symmetric("node", n), None

    @action(node=lambda s: s.nodes, fair="weak")
    def enter(self, node):
        require(self.holder is None)
        self.holder = node

    @action(fair="weak")
    def leave(self):
        self.holder = None


def test_a_formula_about_each_identity_is_checked_on_the_full_graph():
    class Served(Mutex):
        served = ltl.forall(lambda s: s.nodes, lambda node: ltl.eventually(lambda s: s.holder == node))
        busy = ltl.always(ltl.eventually(lambda s: s.holder is not None))
        hands_over = ltl.always(~ltl.step(lambda before, after: None not in (before.holder, after.holder)))

    result = mcheck.verify(Served)
    assert [result[name].verdict for name in ("served", "busy", "hands_over")] == [
        "violated",
        "holds",
        "holds",
    ]
    assert list(result["served"].args) == ["node"]
    assert result.states == 2 and "served, hands_over: checked without symmetry" in result.notes[-1]


def test_a_formula_on_an_agent_is_about_each_of_them():
    class Worker(Agent):
        def __init__(self):
            self.done = False

        @action
        def work(self):
            self.done = self.index == 0

        finishes = ltl.eventually(lambda s: s.done)

    class Team(Protocol):
        def __init__(self):
            self.net = Network()
            self.workers = self.net.spawn(Worker, 2)

    assert mcheck.verify(Team)["finishes"].args == {"self": "worker2"}


def test_a_formula_sees_processes():
    class Gate(Protocol):
        def __init__(self):
            self.log, self.open = tool([]), False

        @process
        def opener(self):
            self.log.append("opening")
            self.open = True

        @process
        def walker(self):
            wait_until(lambda: self.open)
            self.log.append("through")

        ordered = ltl.until(lambda s: "through" not in s.log, lambda s: s.open)
        closed = ltl.always(lambda s: not s.open)

    result = mcheck.verify(Gate)
    assert (result["ordered"].verdict, result["closed"].verdict) == ("holds", "violated")


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: ltl.now(len) and ltl.now(len), "no truth value"),
        (lambda: ltl.always(True), "functions of the state"),
        (lambda: mcheck.verify(counter_with(f=ltl.always(~ltl.now(lambda s: None)))), "Is a return missing"),
        (lambda: mcheck.verify(counter_with(f=[ltl.now(bool)])), "list of formulas"),
        (lambda: mcheck.verify(Counter, {"top": -1}), "no initial state that meets"),
        (
            lambda: mcheck.verify(type("Other", (Blinking,), {"leaving": Fairness("strong")})),
            "Mark leave again",
        ),
        (lambda: Fairness("fair"), "'weak' or 'strong'"),
        (lambda: refines(int), "takes a Protocol"),
        (lambda: mcheck.verify(counter_with(f=ltl.always(lambda s: s.tick))), "Is a call"),
        (lambda: mcheck.verify(counter_with(f=ltl.forall([1], lambda i: i > 0))), "lambda i: lambda s"),
        (
            lambda: mcheck.verify(
                counter_with(f=ltl.forall(lambda s: range(s.n + 1), lambda i: lambda s: True))
            ),
            "changes from one",
        ),
    ],
)
def test_a_mistake_in_a_formula_is_explained(make, words):
    with pytest.raises(mcheck.ModelError, match=words):
        make()


class Steps(Protocol):
    def __init__(self, top=2):
        self.top, self.n = top, choose([0, 1])

    @action(fair="weak")
    def up(self):
        require(self.n < self.top)
        self.n += 1


def halves(mapping, last=4, idles=False):
    class Halves(Protocol):
        def __init__(self):
            self.k, self.spin = 0, False

        @action
        def tick(self):
            require(self.k < last)
            self.k += 1

        @action
        def idle(self):
            self.spin = idles and not self.spin

        counts = refines(Steps, top=2)(mapping)

    return Halves


@pytest.mark.parametrize(
    ("cls", "steps", "words"),
    [
        (halves(lambda self: {"n": self.k // 2}), None, ""),
        (halves(lambda self: {"n": 2}), 0, "no initial state of Steps"),
        (
            halves(lambda self: {"n": self.k // 3 * 2}),
            3,
            "tick is no step of Steps\nbefore: n = 0\nafter:  n = 2\nSteps could have done:\n  up: n = 1",
        ),
        (halves(lambda self: {"n": self.k // 2}, last=3), 3, "Steps is not at an end"),
        (halves(lambda self: {"n": self.k // 2}, idles=True), 2, "up is enabled all the time"),
    ],
)
def test_a_refinement_fails_at_the_start_a_step_an_end_or_a_loop(cls, steps, words):
    found = mcheck.verify(cls)["counts"]
    assert (found.trace and len(found.trace.steps)) == steps and words in found.message


@pytest.mark.parametrize(
    ("mapping", "words"),
    [
        (lambda self: {"m": 0}, "the attributes of Steps are: top, n"),
        (lambda self: {}, "leaves out n"),
        (lambda self: self.k, "Return a dict"),
        (lambda self: {"n": 1 // self.k}, "ZeroDivisionError"),
        (lambda self: setattr(self, "k", 9) or {"n": 0}, "may only look"),
    ],
)
def test_a_mistake_in_a_mapping_is_explained(mapping, words):
    with pytest.raises(mcheck.ModelError, match=words):
        mcheck.verify(halves(mapping))


def test_an_abstract_step_that_raises_is_not_taken_for_a_disabled_one():
    class Typo(Steps):
        def up(self):
            self.m += 1

    class Still(Protocol):
        counts = refines(Typo)(lambda self: {"n": 0})

    with pytest.raises(mcheck.ModelError, match="AttributeError"):
        mcheck.verify(Still)


def test_a_failed_assertion_in_a_helper_is_not_a_false_premise():
    def checked(state):
        assert state.n < 2
        return False

    with pytest.raises(mcheck.ModelError, match="AssertionError"):
        mcheck.verify(counter_with(f=ltl.leads_to(lambda s: checked(s), lambda s: False)))


def test_a_domain_under_an_identity_may_not_change_either():
    class Holding(Mutex):
        f = ltl.forall(
            lambda s: s.nodes,
            lambda n: ltl.forall(lambda s: [0] * (s.holder == n), lambda i: lambda s: False),
        )

    with pytest.raises(mcheck.ModelError, match="changes from one"):
        mcheck.verify(Holding)


class Sharing(Protocol):
    def __init__(self):
        self.a = self.b = [0]


class Picking(Protocol):
    def __init__(self):
        self.a = None

    @action
    def pick(self):
        self.a = next(iter({"x", "y"}))


class Growing(Picking):
    def pick(self):
        self.b = 1


@pytest.mark.parametrize(
    ("abstract", "a", "words"),
    [(Sharing, [0], "share an object"), (Picking, None, "order of a set"), (Growing, None, "attribute b")],
)
def test_an_abstract_protocol_that_a_mapping_cannot_follow_is_refused(abstract, a, words):
    class Still(Protocol):
        same = refines(abstract)(lambda self: {"a": a})

    with pytest.raises(mcheck.ModelError, match=words):
        mcheck.verify(Still)


def test_a_mapping_reads_a_tool_as_a_property_does():
    class Appends(Protocol):
        def __init__(self):
            self.log = tool([], failures=1)

        @action(fair="weak")
        def add(self):
            require(len(self.size) < 2)
            self.size += "x"

        size = ""
        counts = refines(Steps)(lambda self: {"n": len(self.size) + self.log.count(1)})

    assert mcheck.verify(Appends).verdict == "holds"


class Waiting(Protocol):
    def __init__(self, kind=dict):
        self.jobs, self.served = kind(), []

    @action(job="ab")
    def put(self, job):
        require(job not in [*self.jobs, *self.served])
        self.jobs[job] = True

    @action
    def serve(self):
        require(self.jobs)
        self.served.append(job := self.next_job())
        del self.jobs[job]

    def next_job(self):
        return next(iter(self.jobs))


@pytest.mark.parametrize(("rule", "verdict"), [(lambda jobs: next(iter(jobs)), "holds"), (min, "violated")])
def test_the_order_of_an_abstract_dict_is_never_lost(rule, verdict):
    def serving(kind):
        class Serving(Waiting):
            in_turn = refines(Waiting, kind=kind)(lambda self: {"jobs": self.jobs, "served": self.served})

            def next_job(self):
                return rule(self.jobs)

        return mcheck.verify(Serving, params={"kind": kind})

    assert serving(OrderedDict).verdict == verdict
    with pytest.raises(mcheck.ModelError, match="order of a dict"):
        serving(dict)


def test_a_mapping_may_give_one_object_in_two_places():
    class Replicas(Protocol):
        def __init__(self):
            self.logs = {"a": [], "b": []}

    class OneLog(Protocol):
        replicated = refines(Replicas)(lambda self: {"logs": dict.fromkeys("ab", [])})  # noqa: RUF024

    assert mcheck.verify(OneLog).verdict == "holds"


def test_a_formula_does_not_quietly_keep_a_method_that_was_overridden():
    class Settles(Steps):
        def settled(self):
            return True

        stays = ltl.always(settled)

    class Unsettled(Settles):
        def settled(self):
            return False

    with pytest.raises(mcheck.ModelError, match=r"lambda s: s\.settled\(\)"):
        mcheck.verify(Unsettled)


def test_a_function_that_the_verdict_does_not_need_still_has_to_give_an_answer():
    class Wide(Protocol):
        def __init__(self):
            self.x = self.y = 0

        @action
        def right(self):
            self.x = (self.x + 1) % 200

        @action
        def up(self):
            self.y = (self.y + 1) % 200

        idle = ltl.implies(
            ltl.always(ltl.eventually(lambda s: s.x < 0)),
            ltl.until(lambda s: 1 // (abs(s.x - 150) + abs(s.y - 77)) >= 0, lambda s: s.x == 1),
        )

    with pytest.raises(mcheck.ModelError, match="raised ZeroDivisionError"):
        mcheck.verify(Wide)
