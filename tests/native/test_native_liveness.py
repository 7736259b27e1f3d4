"""The graph and `eventually` on random graphs, against networkx."""

import functools
import itertools
import random
from array import array
from collections import Counter

import networkx as nx
import pytest
from toy import Host, Step, Toy, content_hash, counters, plain_search, random_toy, written

from mcheck._native import ACTION, LABEL, OPTIONAL


def graph_host(toy, levels=None, **options):
    host = Host(toy, **options)
    host.search()
    actions = [number for number, step in enumerate(toy.steps) if step.kind == ACTION]
    host.core.build_graph(levels or len(host.core.levels()), actions)
    return host


@pytest.mark.parametrize("seed", range(20))
def test_edges_and_labels_agree_with_the_plain_search(seed):
    toy = random_toy(seed)
    toy.steps.append(Step(lambda s: s[0] > s[1], LABEL))
    levels = plain_search(toy).levels[: 2 if seed % 2 else None]
    host, inside = graph_host(toy, len(levels), unruly=seed), set().union(*levels)
    offsets, targets, steps, ends = (array(*p) for p in zip("QIIB", host.core.edges(), strict=True))
    states = [host.state(i) for i in range(len(inside))]
    assert len(offsets) == len(states) + 1
    for i, state in enumerate(states):
        moves = toy.moves(state)
        edges = [(steps[k], states[targets[k]]) for k in range(offsets[i], offsets[i + 1])]
        inner = [(step, to) for step, _, to in moves if to in inside]
        assert edges == sorted(inner, key=lambda edge: (edge[0], content_hash(edge[1])))
        assert ends[i] == toy.is_end(moves)
    expected = bytes(dict(s).get(0, 0) > dict(s).get(1, 0) for s in states)
    assert host.core.label(len(toy.steps) - 1) == expected


@pytest.mark.parametrize("seed", range(40))
def test_traps_are_the_attracting_components_of_the_steps_that_have_to_happen(seed):
    toy = random_toy(seed)
    host, levels = graph_host(toy, unruly=seed), plain_search(toy).levels
    depths = {state: depth for depth, level in enumerate(levels) for state in level}
    graph = nx.DiGraph(
        (state, "raised" if to is None else to)
        for state in depths
        for step, _, to in toy.moves(state)
        if not toy.steps[step].flags & OPTIONAL
    )
    traps = [part for part in nx.attracting_components(graph) if graph.subgraph(part).size()]
    entries = [min(trap, key=lambda state: (depths[state], content_hash(state))) for trap in traps]
    assert Counter(map(host.state, host.core.traps())) == Counter(entries)


@pytest.mark.parametrize("constant_hash", [False, True])
@pytest.mark.parametrize("values", [2, 3, 4, 5, 8, 9, 17])
def test_full_lanes_with_hundreds_of_successors_lose_no_state_and_no_edge(values, constant_hash):
    """Each step's branches depend on two slots, and some of them change nothing."""
    sizes = (values, 4, 136 // values)

    def step(k, s):
        return [{k: (s[k] + s[(k + 1) % 3] + more) % sizes[k]} for more in range(5)]

    toy = Toy([Step(functools.partial(step, k)) for k in range(3)])
    host = graph_host(toy, constant_hash=constant_hash)
    assert host.summary() == plain_search(toy)
    offsets, targets, steps, _ = (array(*p) for p in zip("QIIB", host.core.edges(), strict=True))
    states = [host.state(i) for i in range(len(offsets) - 1)]
    for i, state in enumerate(states):
        edges = Counter((steps[k], states[targets[k]]) for k in range(offsets[i], offsets[i + 1]))
        assert edges == Counter((step, to) for step, _, to in toy.moves(state))


class Question:
    def __init__(self, seed):
        rng = random.Random(seed)
        size, actions, back = rng.randint(2, 12), rng.randint(2, 5), rng.choice([0, 0.2, 1, 1])

        def target(node):
            if rng.random() < 0.01:
                return None
            return {0: rng.randrange(size) if rng.random() < back else rng.randint(node, size - 1)}

        tables = [
            [[target(n) for _ in range(rng.choice([0, 1, 1, 2]))] for n in range(size)]
            for _ in range(actions)
        ]
        flags = [OPTIONAL * (rng.random() < 0.1) for _ in tables]
        nodes = [written((), {0: n}) for n in range(size)]
        steps = [Step(lambda s, t=t: t[s[0]], flags=f) for t, f in zip(tables, flags, strict=True)]
        self.toy = Toy(steps, nodes[: rng.randint(1, 2)])
        self.goal = {nodes[-1]} | {n for n in nodes if rng.random() < 0.1}
        self.after = rng.choice([None, set(rng.sample(nodes, 2))])
        self.fairness = bytes(0 if f else rng.choice([0, 1, 1, 2, 2, 2]) for f in flags)
        self.counted = rng.choice([None, None, bytes(rng.random() < 0.4 for _ in tables), b"\1" * actions])
        self.within = rng.randrange(4)
        self.moves = functools.cache(self.toy.moves)
        levels = plain_search(self.toy).levels
        self.levels = rng.choice([len(levels)] * 5 + [2])
        self.depth = {state: d for d, level in enumerate(levels[: self.levels]) for state in level}
        self.levels = min(self.levels, len(levels))

    def ask(self, toy, **options):
        host = graph_host(toy, self.levels, **options)
        states = [host.state(i) for i in range(len(self.depth))]
        goal, after = (s and bytes(state in s for state in states) for s in (self.goal, self.after))
        why, worst, path, loop, start = host.core.eventually(
            goal, after, self.fairness, self.counted, self.within
        )
        return why, worst, [states[i] for i in path[::2]], path[1::2], loop, start

    def enabled(self, state):
        return {step for step, _, _ in self.moves(state)}

    def is_fair(self, states, taken):
        enabled = list(map(self.enabled, states))
        owed = [(), set.intersection(*enabled), set.union(*enabled)]
        return all(step in taken or step not in owed[kind] for step, kind in enumerate(self.fairness))

    def has_fair_cycle(self, graph):
        """Try every set of strongly fair actions as the ones that the cycle never enables."""
        strong = [step for step, kind in enumerate(self.fairness) if kind == 2]
        for chosen in itertools.product([False, True], repeat=len(strong)):
            avoided = set(itertools.compress(strong, chosen))
            rest = graph.subgraph(state for state in graph if not self.enabled(state) & avoided)
            for component in nx.strongly_connected_components(rest):
                taken = {step for _, _, step in rest.subgraph(component).edges(keys=True)}
                if taken and self.is_fair(component, taken):
                    return True
        return False

    def expected(self):
        graph = nx.MultiDiGraph()
        graph.add_nodes_from(self.depth)
        for state in self.depth.keys() - self.goal:
            graph.add_edges_from(
                (state, to, step, {}) for step, _, to in self.moves(state) if to in self.depth
            )
        sources = set(self.toy.initial if self.after is None else self.after & self.depth.keys())
        graph = graph.subgraph(sources.union(*(nx.descendants(graph, state) for state in sources))).copy()
        if any(self.toy.is_end(self.moves(state)) for state in set(graph) - self.goal):
            return "ends", None
        if self.counted and any(
            self.counted[step] and nx.has_path(graph, b, a) for a, b, step in graph.edges
        ):
            return "repeats", None
        if self.has_fair_cycle(graph):
            return "loops", None
        if not self.counted:
            return "holds", None
        longest = dict.fromkeys(graph, 0)
        for _, (a, b, step) in itertools.product(graph, graph.edges):
            longest[a] = max(longest[a], longest[b] + self.counted[step])
        worst = max(longest.values(), default=0)
        return "late" if worst > self.within else "holds", worst

    def check_path(self, why, states, steps, loop, start):
        assert states[0] in self.toy.initial
        for (a, b), step in zip(itertools.pairwise(states), steps, strict=True):
            assert (step, b) in [(s, to) for s, _, to in self.moves(a)]
        assert start == 0 if self.after is None else states[start] in self.after
        assert not self.goal & set(states[start : -1 if why == "late" else None])
        assert (loop is None) == (why in ("ends", "late"))
        if why == "ends":
            assert self.toy.is_end(self.moves(states[-1]))
        elif why == "late":
            assert sum(self.counted[step] for step in steps[start:]) == self.within + 1
            assert self.counted[steps[-1]]
        else:
            assert start <= loop < len(steps)
            assert states[loop] == states[-1]
            if why == "loops":
                assert self.is_fair(states[loop:], steps[loop:])
            else:
                assert any(self.counted[step] for step in steps[loop:])


def test_random_questions_agree_with_networkx():
    seen = Counter()
    for seed in range(1000):
        question = Question(seed)
        answer = why, worst, *path = question.ask(question.toy)
        assert (why, worst) == question.expected(), seed
        seen[why] += 1
        if why != "holds":
            question.check_path(why, *path)
            reordered = Toy(question.toy.steps, question.toy.initial[::-1])
            assert question.ask(reordered, unruly=seed) == answer
    assert len(seen) == 5
    assert min(seen.values()) >= 20


def ask(edges, goal, fairness):
    """`edges` has a dict from node to node for each action."""
    host = graph_host(Toy([Step(lambda s, e=e: [{0: e[s[0]]}] if s[0] in e else []) for e in edges]))
    nodes = [dict(host.state(i)).get(0, 0) for i in range(host.core.stats()["states"])]
    why, _, path, loop, _ = host.core.eventually(
        bytes(n == goal for n in nodes), None, bytes(fairness), None, 0
    )
    return why, [nodes[i] for i in path[::2]], loop


def test_a_fair_cycle_nested_twice_is_found():
    moves = [{0: 1, 1: 2, 2: 3}, {1: 0, 2: 1, 3: 2}, {0: 9}, {1: 0}]
    assert ask(moves, 9, [0, 0, 2, 2]) == ("loops", [0, 1, 2, 3, 2], 2)
    assert ask([*moves, {3: 9}], 9, [0, 0, 2, 2, 2])[0] == "holds"
    assert ask([*moves, {3: 9}], 9, [0, 0, 2, 2, 1])[0] == "loops"


def test_a_large_graph_gives_one_short_lasso_on_any_number_of_threads():
    toy = Toy([Step(lambda s, k=k: [{k: (s[k] + 1) % 5}]) for k in range(6)])
    lassos = []
    for threads in (1, 32):
        host = graph_host(toy, threads=threads)
        why, _, path, loop, _ = host.core.eventually(bytes(5**6), None, b"\1" * 6, None, 0)
        assert (why, loop, Counter(path[1::2])) == ("loops", 0, dict.fromkeys(range(6), 5))
        lassos.append([host.state(i) for i in path[::2]])
    assert lassos[0] == lassos[1]


def test_the_worst_case_is_the_longest_path():
    core = graph_host(counters(3, 30), threads=4).core
    goal = bytes(31**3 - 1) + b"\1"
    assert core.eventually(goal, None, bytes(3), b"\1\0\1", 60)[:2] == ("holds", 60)
    assert core.eventually(goal, None, bytes(3), b"\1\0\1", 59)[:2] == ("late", 60)


@pytest.mark.parametrize(
    "args",
    [
        (b"", None, b"\0", None, 0),
        (b"\0\0", b"\0", b"\0", None, 0),
        (b"\0\0", None, b"", None, 0),
        (b"\0\0", None, b"\3", None, 0),
        (b"\0\0", None, b"\0", b"", 0),
        (b"\0\0", None, b"\0", b"\1", -1),
    ],
)
def test_a_bad_question_is_refused(args):
    with pytest.raises(ValueError, match=r"\w"):
        graph_host(counters(1, 1)).core.eventually(*args)


TRUE, FIRST = (0, 0, 0, None, True), (1, 0, 0, b"\1\0", True)


@pytest.mark.parametrize(
    ("formulas", "rest", "cases"),
    [
        ((TRUE,), 1, [0, 0, 0]),
        ((TRUE,), 0, [0, 0]),
        ((TRUE,), 0, [0, 0, 1]),
        ((TRUE, (7, 0, 0, None, True)), 0, [0, 0, 0]),
        ((TRUE, (3, 0, 1, None, True)), 0, [0, 0, 0]),
        ((TRUE, (1, 0, 0, b"\1", True)), 0, [0, 0, 0]),
        ((TRUE, (2, 0, 0, b"\1\0", True)), 0, [0, 0, 0]),
        ((TRUE, FIRST), 0, [0, 0, 1]),
        ((TRUE, FIRST, (5, 0, 1, None, False)), 0, [0, 2, 0]),
    ],
)
def test_a_bad_formula_is_refused(formulas, rest, cases):
    with pytest.raises(ValueError, match=r"\w"):
        graph_host(counters(1, 1)).core.accepts(formulas, rest, cases, False, False, True, b"\0", None)
