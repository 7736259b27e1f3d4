"""The core's virtual machine computes what CPython does, and leaves to it what raises."""

import copy
import itertools
import random
import textwrap

import library_snippets
import pytest
from expressions import TEMPLATES, expression
from reference import MACHINES, assert_the_machine_was_right, cost_of, examples, load_source, running_on
from snippets import BEYOND, DEFINITIONS, SNIPPETS

import mcheck

_CONTAINERS = [
    ([], set(), {}, set()),
    ([1], {1}, {0: 1}, {(0, 1)}),
    ([2, 0, 1], {0, 1, 2}, {0: 0, 1: 2, 2: 2}, {(0, 0), (0, 2), (1, 1)}),
    ([1, 1, 2, 0], {0, 2}, {2: 1}, {(1, 1), (2, 0)}),
]
INPUTS = [(a, b, *held) for a, b, held in itertools.product((0, 1, 2, -1), (1, 0, 2), _CONTAINERS)]

PROTOCOL = """
from mcheck import Protocol, action, choose, invariant, require

INPUTS = {inputs}
EXPECTED = []

def compute(a, b, xs, s, d, ps):
{body}

class Compute(Protocol):
    def __init__(self):
        self.number = choose(range(len(INPUTS)))
        self.a, self.b, self.xs, self.s, self.d, self.ps = copy.deepcopy(INPUTS[self.number])
        self.result = None

    @action
    def step(self):
        require(self.result is None)
        try:
            self.result = copy.deepcopy([compute(self.a, self.b, self.xs, self.s, self.d, self.ps)])
        except Exception as error:
            self.result = [type(error).__name__]

    @invariant
    def is_what_python_gives(self):
        return self.result is None or spelled(self.result) == EXPECTED[self.number]

def spelled(value):
    if isinstance(value, dict):
        return "dict", sorted((spelled(key), spelled(member)) for key, member in value.items())
    if isinstance(value, set | frozenset):
        return type(value).__name__, sorted(map(spelled, value))
    if isinstance(value, list | tuple):
        return type(value).__name__, [spelled(member) for member in value]
    return "other", [repr(value)]
"""


def check(body, directory, engine, definitions=DEFINITIONS):
    """Gives the number of inputs that raise, and the cost of the step."""
    body = textwrap.indent(body if "return" in body else f"return {body}", "    ")
    module = load_source(definitions + PROTOCOL.format(inputs=INPUTS, body=body), directory)
    raising, module.EXPECTED[:] = 0, []
    for given in INPUTS:
        try:
            result = module.compute(*copy.deepcopy(given))
        except Exception as error:
            result, raising = type(error).__name__, raising + 1
        module.EXPECTED.append(module.spelled([result]))
    with running_on(engine):
        result = mcheck.verify(module.Compute, profile=True)
    assert (result.verdict, result.states) == ("holds", 2 * len(INPUTS)), body
    assert_the_machine_was_right(result)
    return raising, cost_of(result, "step")


@pytest.mark.parametrize("snippet", SNIPPETS, ids=[snippet[:50] for snippet in SNIPPETS])
def test_the_machine_runs_a_piece_of_python_as_python_does(snippet, tmp_path):
    raising, cost = check(snippet, tmp_path, "machine")
    assert raising == 0
    assert cost.calls < len(INPUTS) <= cost.native_runs


@pytest.mark.parametrize("snippet", BEYOND)
def test_what_the_machine_cannot_do_is_left_to_python(snippet, tmp_path):
    _, cost = check(snippet, tmp_path, "machine")
    assert cost.native_runs >= len(INPUTS)


@pytest.mark.parametrize("snippet", library_snippets.SNIPPETS, ids=lambda snippet: snippet[:50])
def test_the_machine_uses_libraries_and_catches_exceptions_as_python_does(snippet, tmp_path):
    raising, cost = check(snippet, tmp_path, "machine", DEFINITIONS + library_snippets.DEFINITIONS)
    assert raising == 0
    assert cost.calls < len(INPUTS) <= cost.native_runs, cost.advice


@pytest.mark.parametrize("snippet", library_snippets.DOUBTFUL, ids=lambda snippet: snippet[:50])
def test_what_a_library_or_a_handler_could_tell_apart_is_done_as_python_does(snippet, tmp_path):
    check(snippet, tmp_path, "machine", DEFINITIONS + library_snippets.DEFINITIONS)


ORDERED = {
    "assert, then return": "for k, v in {(0, 1), (1, 1 - late), (2, 1)}:\n assert v\n if k == 0: return 1",
    "merging dicts": "d = {}\nfor k, v in {(0, 1 + late), (1, 2), (0, 1)}:\n d |= {k: v}\nreturn d[0]",
    "a walrus in any": "return any((found := m) % 2 for m in {1, 4 - late, 6}) and found",
    "a running total": "total = 0\nreturn max([total := total + m for m in {-late, 2}]) + late",
}
LATE_ORDER = """
import mcheck

def compute(late):
{body}

class Late(mcheck.Protocol):
    def __init__(self):
        self.n = self.result = 0

    @mcheck.action
    def step(self):
        mcheck.require(self.n < 2_500)
        self.n += 1
        self.result = compute(self.n // 2_345 - self.n // 2_346)
"""


@pytest.mark.parametrize("name", ORDERED)
def test_a_loop_that_only_looks_orderless_is_refused_where_its_order_shows(name, tmp_path):
    module = load_source(LATE_ORDER.format(body=textwrap.indent(ORDERED[name], "    ")), tmp_path)
    with pytest.raises(mcheck.ModelError, match="order of a set"):
        mcheck.verify(module.Late)


@pytest.mark.parametrize("seed", range(examples(20).max_examples))
def test_the_machine_gives_a_random_expression_its_value_or_its_exception(seed, tmp_path):
    dice = random.Random(seed)
    parts = [expression(dice, dice.choice(list(TEMPLATES)), 3) for _ in range(3)]
    _, cost = check(f"[{', '.join(parts)}]", tmp_path, MACHINES[seed % 2])
    assert cost.native_runs >= len(INPUTS)


@pytest.mark.parametrize("engine", ["python", *MACHINES])
@pytest.mark.parametrize("container", ["set", "dict.fromkeys"])
def test_an_order_that_matters_late_is_still_noticed(container, engine, tmp_path):
    source = f"""
        import mcheck

        class Late(mcheck.Protocol):
            def __init__(self):
                self.count, self.names, self.first = 0, {container}(["b", "a"]), None

            @mcheck.action
            def step(self):
                mcheck.require(self.count < 100)
                self.count += 1
                self.first = "".join(self.names)[: self.count == 90]

            @mcheck.invariant
            def never_b(self):
                return self.first != "b"
    """
    late = load_source(textwrap.dedent(source), tmp_path).Late
    with running_on(engine):
        if container == "set":
            with pytest.raises(mcheck.ModelError, match="order of a set"):
                mcheck.verify(late)
        else:
            assert len(mcheck.verify(late)["never_b"].trace.steps) == 90


class Odometer(mcheck.Protocol):
    def __init__(self):
        self.digits = [0, 0, 0]

    @mcheck.action(i=range(3))
    def turn(self, i):
        self.digits[i] = (list(self.digits)[i] + 1) % 10


def test_a_step_that_reads_the_whole_state_seldom_runs_in_python():
    result = mcheck.verify(Odometer)
    assert result.states == 10**3
    assert result.python_calls < 100


def test_a_wrong_translation_is_noticed_and_not_used(monkeypatch):
    import ast

    from mcheck._engines.graph.translating.prelude import names

    monkeypatch.setitem(names.OPERATORS, ast.Add, names.OPERATORS[ast.Mult])
    result = mcheck.verify(Odometer)
    assert result.states == 10**3
    assert any("Odometer.turn" in note and "bug in mcheck" in note for note in result.notes)


def test_threads_share_the_machine_and_get_the_same_counts():
    class Wide(mcheck.Protocol):
        def __init__(self):
            self.digits, self.seen = [0] * 4, frozenset()

        @mcheck.action(i=range(4))
        def turn(self, i):
            self.digits[i] = (self.digits[i] + 1) % 12
            self.seen = frozenset(digit % 3 for digit in self.digits) - {0}

        @mcheck.invariant
        def fits(self):
            return sum(sorted(self.digits)[1:]) <= 33 and self.seen <= {1, 2}

    result = mcheck.verify(Wide, threads=3)
    assert (result.verdict, result.states, result.transitions) == ("holds", 12**4, 4 * 12**4)
    assert_the_machine_was_right(result)
