"""Splitting a formula into cases keeps its meaning, and the usual formulas need no automaton."""

import os
import random
from types import SimpleNamespace

import pytest
from test_random_formulas import draw, draw_pattern, is_true

from mcheck._engines.graph.liveness.cases import cases_of, implied_condition
from mcheck._engines.graph.liveness.normal_form import TRUE, normal_form

SEEDS = range(max(1, round(4 * float(os.environ.get("MCHECK_EXAMPLES", "1")))))
STATES = range(4)


class Themselves:
    """Each atom is its own label."""

    def __getitem__(self, atom):
        return atom


def claim(formula):
    operator, *operands = formula
    if operator in ("now", "step"):
        return SimpleNamespace(operator=operator, operands=(), atom=formula)
    return SimpleNamespace(operator=operator, operands=tuple(map(claim, operands)), atom=None)


def formula_of(node):
    """In the terms of `is_true`."""
    tag, *parts = node
    if tag in ("now", "step"):
        return parts[0] if parts[1] else ("not", parts[0])
    if not parts:
        return "now", STATES if tag == "and" else ()
    if tag in ("and", "or"):
        return tag, formula_of(parts[0]), formula_of((tag, *parts[1:]))
    if tag == "release":
        return "not", ("until", *(("not", formula_of(part)) for part in parts))
    return tag, *map(formula_of, parts)


def alternatives(node):
    for rest, cases in cases_of(node).items():
        for after, stay, condition in cases:
            if after[0] == "eventually":
                yield "and", rest, condition, ("eventually", ("and", after[1], ("always", stay)))
            else:
                yield "and", rest, condition, after, ("always", stay)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_path_satisfies_a_formula_exactly_when_it_satisfies_a_case(seed):
    rng = random.Random(seed)
    for _ in range(150):
        formula, truth = rng.choice([draw, draw_pattern])(rng, STATES, rng.randint(1, 4)), rng.random() < 0.5
        node = normal_form(claim(formula), truth, Themselves())
        split, implied = formula_of(("or", *alternatives(node))), formula_of(implied_condition(node))
        for _ in range(6):
            states = rng.choices(STATES, k=rng.randint(1, 5))
            word = states, rng.randrange(len(states))
            expected = is_true(formula, *word) == truth
            assert is_true(split, *word) == expected, (formula, truth, word)
            assert is_true(implied, *word) or not expected, (formula, truth, word)


P, Q, R = (("now", (state,)) for state in range(3))
STEP = "step", ((0, 1),)


def often(formula):
    return "always", ("eventually", formula)


def settles(formula):
    return "eventually", ("always", formula)


@pytest.mark.parametrize(
    "formula",
    [
        ("and", ("leads_to", P, Q), ("and", ("always", P), ("eventually", Q))),
        ("leads_to", ("and", P, ("not", Q)), ("or", R, STEP)),
        ("leads_to", P, ("and", ("eventually", Q), ("eventually", R))),
        ("leads_to", P, ("always", Q)),
        ("always", ("and", ("implies", P, ("eventually", Q)), ("implies", Q, often(R)))),
        ("always", ("and", ("eventually", P), ("eventually", Q))),
        ("implies", P, ("eventually", Q)),
        ("implies", ("and", often(P), settles(Q)), ("and", ("leads_to", P, R), settles(R))),
        ("implies", ("implies", often(P), often(STEP)), ("or", settles(Q), settles(R))),
    ],
)
def test_a_usual_formula_needs_no_automaton(formula):
    assert list(cases_of(normal_form(claim(formula), False, Themselves()))) == [TRUE]
