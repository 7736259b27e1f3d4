"""Breadth-first search over real objects, with no reduction, and the verdicts that follow from it."""

import itertools
from dataclasses import dataclass, field
from typing import NamedTuple

from mcheck import Symmetric
from reference import liveness
from reference.model import Instance, State, is_end


class TooBig(Exception):
    """The protocol has more states than the caller wanted to wait for."""


@dataclass(eq=False)
class Node:
    state: State
    depth: int
    edges: list[tuple[Instance, "Node"]] = field(default_factory=list)  # one for each branch
    enabled: list[Instance] = field(default_factory=list)
    end: bool = False
    raises: bool = False

    @property
    def transitions(self):
        return sum(target is not self for _, target in self.edges)


class Finding(NamedTuple):
    holds: bool
    length: int | None = None  # of a shortest counterexample, for a safety property that has one
    worst_case: int | None = None


@dataclass
class Expected:
    """What a search that keeps going must report. The `orbit` counts are those under symmetry."""

    states: int
    transitions: int
    orbits: int
    orbit_transitions: int
    depth: int
    properties: dict[str, Finding]
    never_fired: set[str]
    as_expected: bool


def explore(model, limit=None):
    """Every reachable state, in order of depth."""
    nodes, known = [], {}

    def node_for(state, depth):
        if state.key not in known:
            if len(nodes) == limit:
                raise TooBig
            known[state.key] = Node(state, depth)
            nodes.append(known[state.key])
        return known[state.key]

    for branch in model.initial():
        node_for(branch.state, 0)
    for node in nodes:  # the list grows, and is the queue
        moves = model.moves(node.state)
        node.end = is_end(moves)
        for instance, branches in moves:
            node.enabled.append(instance)
            for branch in branches:
                if branch.error:
                    node.raises = True
                else:
                    node.edges.append((instance, node_for(branch.state, node.depth + 1)))
    return nodes


def _renamings(states):
    mentioned = set()
    for state in states:
        state.picture(mentioned.add)
    groups = [list(group) for group in {Symmetric(one._name, one._size) for one in mentioned}]
    return [
        dict(zip(itertools.chain(*groups), itertools.chain(*images), strict=True))
        for images in itertools.product(*map(itertools.permutations, groups))
    ]


def census(model):
    """The numbers of states and of orbits, for a symmetric protocol too big to `explore`.

    It expands one state of each orbit, and keeps only the hashes of the others.
    """
    waiting = [branch.state for branch in model.initial()]
    renamings, covered, orbits = _renamings(waiting), set(), 0
    while waiting:
        state = waiting.pop()
        if hash(state.key) not in covered:
            orbits += 1
            covered.update(hash(state.picture(renaming.__getitem__)) for renaming in renamings)
            waiting += [b.state for move in model.moves(state) for b in move.branches if not b.error]
    return len(covered), orbits


def representatives(nodes):
    """One node for each orbit, found by trying every renaming."""
    renamings = _renamings(node.state for node in nodes)
    chosen, covered = [], set()
    for node in nodes:
        if node.state.key not in covered:
            chosen.append(node)
            covered.update(node.state.picture(renaming.get) for renaming in renamings)
    return chosen


def _shortest(lengths):
    length = next(iter(lengths), None)  # nodes come in order of depth
    return Finding(length is None, length)


def _finding(model, nodes, name):
    match model.properties[name].kind:
        case "invariant":
            return _shortest(node.depth for node in nodes if not model.always(name, node.state))
        case "transition":
            return _shortest(
                node.depth + 1
                for node in nodes
                for _, target in node.edges
                if not model.always(name, target.state, node.state)
            )
        case "at_end":
            ends = [node for node in nodes if node.end]
            failures = (node.depth for node in ends if not model.always(name, node.state))
            return _shortest(failures) if ends else Finding(False)
        case "sometimes":
            return Finding(any(model.always(name, node.state) for node in nodes))
        case "eventually":
            holds, worst_case = liveness.eventually(model, nodes, name)
            return Finding(holds, None, worst_case)


def judge(model, limit=None):
    nodes = explore(model, limit)
    found = {name: _finding(model, nodes, name) for name in model.properties}
    found["no_exceptions"] = _shortest(node.depth + 1 for node in nodes if node.raises)
    found["no_deadlock"] = _shortest(n.depth for n in nodes if n.end and model.deadlocked(n.state))
    orbits = representatives(nodes)
    return Expected(
        states=len(nodes),
        transitions=sum(node.transitions for node in nodes),
        orbits=len(orbits),
        orbit_transitions=sum(node.transitions for node in orbits),
        depth=nodes[-1].depth,
        properties=found,
        never_fired=model.step_names(nodes[0].state) - {step.name for node in nodes for step in node.enabled},
        as_expected={name for name, finding in found.items() if not finding.holds} == set(model.violates),
    )
