"""Random formulas on random small graphs, against an evaluation of every short lasso by the definitions."""

import os
import random

import pytest
from reference import load_source

import mcheck

SEEDS = range(max(1, round(16 * float(os.environ.get("MCHECK_EXAMPLES", "1")))))
FORMULAS, LONGEST = 12, 6
ARITY = {"not": 1, "always": 1, "eventually": 1, "and": 2, "or": 2, "implies": 2, "until": 2, "leads_to": 2}
FAIRNESS = [None, None, "weak", "strong", "weak_group", "strong_group", "optional"]


class Graph:
    """Each action maps a state to the states that it may choose."""

    def __init__(self, rng):
        self.states = states = range(rng.randint(2, 4))
        self.starts = rng.sample(states, rng.randint(1, 2))
        self.actions = [
            {s: tuple(rng.sample(states, rng.choice([0, 0, 1, 1, 2]))) for s in states}
            for _ in range(rng.randint(1, 3))
        ]
        self.fair = [rng.choice(FAIRNESS) for _ in self.actions]
        self.cut = rng.choice([None, None, None, states[-1]]) if self.starts != [states[-1]] else None

    def enabled(self, s):
        return [] if s == self.cut else [a for a, table in enumerate(self.actions) if set(table[s]) - {s}]

    def is_end(self, s):
        return s != self.cut and all(self.fair[a] == "optional" for a in self.enabled(s))

    def is_fair(self, states, taken):
        for a, fair in enumerate(self.fair):
            if fair not in (None, "optional"):
                group = {
                    b for b, other in enumerate(self.fair) if b == a or (other == fair and "group" in fair)
                }
                wanted = (all if "weak" in fair else any)(group & set(self.enabled(s)) for s in states)
                if wanted and not group & set(taken):
                    return False
        return True

    def words(self):
        """Each fair lasso or path to an end, as its states and the point that follows the last."""
        pending = [([s], []) for s in self.starts]
        while pending:
            states, taken = pending.pop()
            if self.is_end(states[-1]):
                yield tuple(states), len(states) - 1
            for loop, s in enumerate(states[:-1]):
                if s == states[-1] and self.is_fair(states[loop:], taken[loop:]):
                    yield tuple(states[:-1]), loop
            for a in self.enabled(states[-1]) if len(taken) < LONGEST else ():
                pending += [([*states, t], [*taken, a]) for t in self.actions[a][states[-1]]]

    def source(self, formulas):
        lines = [
            "from mcheck import Fairness, Protocol, action, choose, constraint, ltl",
            "class Random(Protocol):",
            "    weak_group, strong_group = Fairness('weak'), Fairness('strong')",
            f"    def __init__(self): self.s = choose({self.starts})",
            f"    @constraint\n    def within(self): return self.s != {self.cut}",
        ]
        for a, (table, fair) in enumerate(zip(self.actions, self.fair, strict=True)):
            option = (
                "optional=True"
                if fair == "optional"
                else f"fair={fair if 'group' in str(fair) else repr(fair)}"
            )
            lines.append(
                f"    @action({option})\n    def a{a}(self): self.s = choose({tuple(table.values())}[self.s])"
            )
        return "\n".join(lines + [f"    f{n} = {spell(f)}" for n, f in enumerate(formulas)]) + "\n"


def draw(rng, states, depth):
    if not depth or rng.random() < 0.1:
        if rng.random() < 0.25:
            return "step", tuple((s, t) for s in states for t in states if rng.random() < 0.5)
        return "now", tuple(s for s in states if rng.random() < 0.55)
    operator = rng.choice([*ARITY, "always", "eventually"])
    return operator, *(draw(rng, states, depth - 1) for _ in range(ARITY[operator]))


def draw_pattern(rng, states, depth):
    """Formulas as people write them, which the engine decides with a small automaton or none."""
    if depth:
        operator = rng.choice(["and", "and", "or", "implies", "implies"])
        return operator, *(draw_pattern(rng, states, rng.randrange(depth)) for _ in range(2))
    p, q = (draw(rng, states, int(rng.random() < 0.25)) for _ in range(2))
    often, stays = ("always", ("eventually", p)), ("eventually", ("always", p))
    responses = [("leads_to", q, goal) for goal in (p, p, often, ("always", p), ("until", q, p))]
    return rng.choice([often, often, often, stays, stays, p, ("always", p), ("eventually", p), *responses])


def spell(formula):
    operator, *operands = formula
    if operator == "now":
        return f"ltl.now(lambda x: x.s in {operands[0]})"
    if operator == "step":
        return f"ltl.step(lambda x, y: (x.s, y.s) in {operands[0]})"
    spelt = list(map(spell, operands))
    form = {"not": "(~{})", "and": "({} & {})", "or": "({} | {})"}.get(operator)
    return form.format(*spelt) if form else f"ltl.{operator}({', '.join(spelt)})"


def is_true(formula, states, loop, at=0):
    operator, f, g = (*formula, None)[:3]
    onwards = [*range(at, len(states)), *range(loop, len(states))]

    def holds(part, point):
        return is_true(part, states, loop, point)

    match operator:
        case "now":
            return states[at] in f
        case "step":
            return states[at] != states[onwards[1]] and (states[at], states[onwards[1]]) in f
        case "not":
            return not holds(f, at)
        case "and":
            return holds(f, at) and holds(g, at)
        case "or":
            return holds(f, at) or holds(g, at)
        case "implies":
            return not holds(f, at) or holds(g, at)
        case "always":
            return all(holds(f, point) for point in set(onwards))
        case "eventually":
            return any(holds(f, point) for point in set(onwards))
        case "leads_to":
            return holds(("always", ("implies", f, ("eventually", g))), at)
    return next((holds(g, point) for point in onwards if holds(g, point) or not holds(f, point)), False)


@pytest.mark.parametrize("drawn", [draw, draw_pattern])
@pytest.mark.parametrize("seed", SEEDS)
def test_a_formula_is_violated_exactly_when_a_fair_path_breaks_it(seed, drawn, tmp_path):
    rng = random.Random(seed)
    graph = Graph(rng)
    formulas = [drawn(rng, graph.states, rng.randint(1, 3)) for _ in range(FORMULAS)]
    result = mcheck.verify(load_source(graph.source(formulas), tmp_path).Random)
    words = set(graph.words())
    for number, formula in enumerate(formulas):
        found = result[f"f{number}"]
        if found.verdict == "holds":
            assert all(is_true(formula, *word) for word in words), spell(formula)
            continue
        states, loop = [state["s"] for state in found.trace.states()], found.trace.loop
        taken = [int(step.action[1:]) for step in found.trace.steps]
        assert states[0] in graph.starts
        for a, s, t in zip(taken, states, states[1:], strict=False):
            assert a in graph.enabled(s) and t in graph.actions[a][s]
        if loop is not None:
            assert states[loop] == states[-1] and graph.is_fair(states[loop:], taken[loop:])
            assert not is_true(formula, states[:-1], loop), spell(formula)
        elif "whatever happens next" in found.message:
            assert graph.cut is not None
            for rest in [
                [],
                *([s] for s in graph.states),
                *([s, t] for s in graph.states for t in graph.states),
            ]:
                assert not any(is_true(formula, states + rest, at) for at in range(len(states + rest)))
        else:
            assert graph.is_end(states[-1]) and not is_true(formula, states, len(states) - 1), spell(formula)
