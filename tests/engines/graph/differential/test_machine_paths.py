"""Each of the machine's short cuts gives what the reference search does, or leaves the work to Python."""

import ast
import copy

import machine_models
import pytest
from reference import MACHINES, Model, assert_agrees, cost_of, judge, protocols_in, running_on

import mcheck
from mcheck._engines.graph.compiling import starts
from mcheck._engines.graph.search import profile
from mcheck._engines.graph.translating.prelude import names

WITH_AGENTS = machine_models.AHelperThatReadsBothSidesOfAnEdge
WITH_A_DECIMAL = machine_models.ALibraryValueInADomain
PLAIN = [cls for cls in protocols_in(machine_models) if cls not in (WITH_AGENTS, WITH_A_DECIMAL)]


@pytest.mark.parametrize("cls", PLAIN)
def test_a_fast_path_agrees_with_the_reference(cls, monkeypatch):
    monkeypatch.setattr(starts, "_MACHINE_BATCH", 7)
    model = Model(cls)
    expected = judge(model, 5_000)
    for engine in MACHINES:
        with running_on(engine):
            result = mcheck.verify(cls, keep_going=True, profile=True)
        assert_agrees(model, expected, result)
        assert any(cost.native_runs for cost in result.profile)


@pytest.mark.parametrize("engine", MACHINES)
def test_a_helper_that_reads_both_sides_of_an_edge_is_not_remembered(engine):
    with running_on(engine):
        assert len(mcheck.verify(WITH_AGENTS)["avoids_one_edge"].trace.steps) == 234 + 2


def test_a_value_of_a_domain_that_the_machine_cannot_see_into_is_not_taken_to_be_absent():
    assert len(mcheck.verify(WITH_A_DECIMAL)["whole"].trace.steps) == 200


def test_python_checks_the_initial_states_that_the_machine_rules_out(monkeypatch):
    monkeypatch.setitem(names.OPERATORS, ast.Add, names.OPERATORS[ast.Mult])
    assert mcheck.verify(machine_models.ManyInitialStates).verdict == "violated"


def test_there_is_no_cap_on_initial_states():
    class Grid(mcheck.Protocol):
        def __init__(self):
            self.at = [mcheck.choose(range(60)) for _ in range(3)]

    result = mcheck.verify(Grid, profile=True)
    assert result.states == 60**3
    assert cost_of(result, "__init__").calls < 200


@pytest.mark.parametrize("culprit", [1, 8])
@pytest.mark.parametrize("engine", ["python", *MACHINES])
def test_a_loop_that_returns_before_a_member_that_raises_is_refused(engine, culprit):
    class Early(mcheck.Protocol):
        def __init__(self):
            self.n, self.members = 0, {1, 8}

        def has_any(self):
            for member in self.members:  # noqa: SIM110
                if 1 // ((member, self.n) != (culprit, 2_345)):
                    return True
            return False

        @mcheck.action
        def tick(self):
            mcheck.require(self.n < 2_500 and self.has_any())
            self.n += 1

    with running_on(engine), pytest.raises(mcheck.ModelError, match="order of a set"):
        mcheck.verify(Early)


def test_a_value_that_is_nested_very_deep_is_left_to_python():
    class Deep(mcheck.Protocol):
        def __init__(self):
            self.n = 0

        @mcheck.action
        def tick(self):
            self.n, nest = (self.n + 1) % 100, ()
            for _ in range(150_000 if self.n == 90 else 1):
                nest = (nest,)
            copy.deepcopy(nest)

    with pytest.raises(mcheck.ModelError, match=r"(?i)recurs"):
        mcheck.verify(Deep)


class TwoIntegers(mcheck.Protocol):
    def __init__(self):
        self.x = self.y = 0

    @mcheck.action
    def in_the_core(self):
        self.x = (self.x + 1 + 0 * self.y) % 60

    @mcheck.action
    def in_python(self):
        self.y = (self.y + machine_models.left_to_python(9) + 0 * self.x) % 50


def test_the_profile_says_why_a_step_runs_in_python_and_what_it_reads():
    result = mcheck.verify(TwoIntegers, profile=True)
    line = machine_models.left_to_python.__code__.co_firstlineno + 1
    advice = cost_of(result, "in_python").advice
    assert f"machine_models.py:{line} uses `with`" in advice
    assert "x (60 values) and y (50 values)" in advice
    assert not cost_of(result, "in_the_core").advice


def test_the_profile_names_what_a_dear_step_in_the_core_reads(monkeypatch):
    monkeypatch.setattr(profile, "_NOTICEABLE", -1)
    advice = cost_of(mcheck.verify(TwoIntegers, profile=True), "in_the_core").advice
    assert advice.startswith("The core ran it") and "x (60 values) and y (50 values)" in advice
