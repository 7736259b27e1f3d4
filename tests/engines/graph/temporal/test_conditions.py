"""Fairness-like premises and conclusions, against every set of edges that a path could take for ever."""

import os
import random
from itertools import combinations

import networkx as nx
import pytest
from reference import load_source
from test_random_formulas import Graph, draw, is_true, spell

import mcheck
from mcheck import Protocol, action, ltl, require

SEEDS = range(max(1, round(12 * float(os.environ.get("MCHECK_EXAMPLES", "1")))))
MOST_EDGES = 10


def draw_condition(rng, states, depth):
    if depth:
        operator = rng.choice(["and", "or", "implies"])
        return operator, *(draw_condition(rng, states, depth - 1) for _ in range(2))
    outer, inner = rng.sample(["always", "eventually"], 2)
    atom = draw(rng, states, 0)
    return outer, (inner, ("not", atom) if rng.random() < 0.5 else atom)


def edges_of(graph):
    return [(s, t, a) for s in graph.states for a in graph.enabled(s) for t in graph.actions[a][s]]


def loops(graph):
    """For each end state and each fair set of edges that a path can repeat, a loop through just that."""
    whole = nx.MultiDiGraph(edge[:2] for edge in edges_of(graph))
    whole.add_nodes_from(graph.states)
    reached = set(graph.starts).union(*(nx.descendants(whole, s) for s in graph.starts))
    yield from ([s] for s in reached if graph.is_end(s))
    edges = [edge for edge in edges_of(graph) if edge[0] in reached]
    for size in range(1, len(edges) + 1):
        for chosen in combinations(edges, size):
            part = nx.DiGraph(edge[:2] for edge in chosen)
            if nx.is_strongly_connected(part) and graph.is_fair(list(part), [a for *_, a in chosen]):
                tour = zip(chosen, (*chosen[1:], chosen[0]), strict=True)
                yield [s for (_, t, _), (source, _, _) in tour for s in nx.shortest_path(part, t, source)]


@pytest.mark.parametrize("seed", SEEDS)
def test_a_condition_holds_exactly_when_every_fair_loop_meets_it(seed, tmp_path):
    rng = random.Random(seed)
    while not MOST_EDGES - 3 <= len(edges_of(graph := Graph(rng))) <= MOST_EDGES:
        pass
    formulas = [draw_condition(rng, graph.states, rng.randint(1, 4)) for _ in range(10)]
    result = mcheck.verify(load_source(graph.source(formulas), tmp_path).Random)
    every_loop = list(loops(graph))
    for number, formula in enumerate(formulas):
        holds = all(is_true(formula, loop, 0) for loop in every_loop)
        assert result[f"f{number}"].verdict == ("holds" if holds else "violated"), spell(formula)


SEATS = 16  # an automaton for so many premises would have 2**15 states


class Token(Protocol):
    """The token goes round for ever, and may pass over the last seat."""

    def __init__(self):
        self.seat = 0

    @action
    def hand_on(self):
        self.seat = (self.seat + 1) % SEATS

    @action
    def skip(self):
        require(self.seat == SEATS - 2)
        self.seat = 0


def at(seat):
    return ltl.now(lambda s: s.seat == seat % SEATS)


def often(formula):
    return ltl.always(ltl.eventually(formula))


def each(body, seats=SEATS):
    return ltl.forall(range(seats), body)


def leaves(seat):
    return ltl.step(lambda before, after: before.seat == seat)


@pytest.mark.parametrize(
    "premise",
    [
        lambda seat: often(at(seat + 1)),
        lambda seat: often(leaves(seat + 1)),
        lambda seat: ltl.implies(often(at(seat)), often(at(seat + 1))),
        lambda seat: ltl.implies(often(leaves(seat)), often(leaves(seat + 1))),
        lambda seat: ltl.eventually(ltl.leads_to(at(seat), at(seat + 1))),
    ],
)
def test_many_premises_may_be_like_fairness(premise):
    class Assuming(Token):
        every_seat = ltl.implies(each(premise, SEATS - 1), each(lambda seat: often(at(seat))))
        all_but_the_last = ltl.implies(each(premise, SEATS - 2), each(lambda seat: often(at(seat))))

    result = mcheck.verify(Assuming)
    assert (result["every_seat"].verdict, result["every_seat"].message) == ("holds", "")
    assert len(result["all_but_the_last"].trace.steps) == SEATS - 1


def test_many_responses_may_be_premises():
    responses = each(lambda seat: ltl.leads_to(at(-seat - 2), at(-seat - 1)), SEATS - 1)

    class Assuming(Token):
        last_seat = ltl.implies(responses, ltl.eventually(at(-1)))
        never_last = ltl.implies(responses, ltl.always(~at(-1)))

    result = mcheck.verify(Assuming)
    assert (result["last_seat"].verdict, result["never_last"].verdict) == ("holds", "violated")


def test_an_automaton_that_is_too_large_is_refused():
    class Assuming(Token):
        never = ltl.implies(each(lambda seat: ltl.until(~at(seat + 1), at(seat)), 70), ltl.always(at(0)))

    with pytest.raises(mcheck.ModelError, match="too large to turn into an automaton"):
        mcheck.verify(Assuming)
