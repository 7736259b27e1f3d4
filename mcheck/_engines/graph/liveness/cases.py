"""Splits a formula into questions for the core, leaving as little as possible to an automaton."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from mcheck._engines.graph.liveness.normal_form import (
    ATOMS,
    FALSE,
    JUNCTIONS,
    TRUE,
    Node,
    is_condition,
    is_propositional,
    join,
    modal,
    partition,
    parts_of,
)

Entry = tuple[int, int, int, bytes | None, bool]
_CONNECTIVES = ("constant", "now", "step", "and", "or", "until", "release")  # as in native/formula.h


class Case(NamedTuple):
    """What the core decides on a graph as it is. The first two parts are all that an @eventually needs."""

    after: Node = TRUE  # true of the first state, or if it begins with "eventually", of some state
    stay: Node = TRUE  # true at that point and all later ones
    condition: Node = TRUE


def cases_of(node: Node) -> dict[Node, list[Case]]:
    """A path satisfies the formula if it satisfies a key, which needs an automaton, and one of its cases."""
    cases: dict[Node, list[Case]] = {}
    for alternative in _alternatives(node):
        rest, case = _case(alternative)
        cases.setdefault(rest, []).append(case)
    return cases


def _alternatives(node: Node) -> list[Node]:
    """Only one operand of an "and" is split, so there are no more of these than the formula has parts."""
    tag, *parts = node
    if tag == "or":
        return [alternative for part in parts for alternative in _alternatives(part)]
    if tag == "eventually" and not is_propositional(parts[0]):
        ways = [modal(tag, alternative) for alternative in _alternatives(parts[0])]
        return [alternative for way in ways for alternative in parts_of("or", way)]
    if tag != "and":
        return [node]
    # An implication's conclusion comes last. The core makes the choices in a condition that is a premise.
    splits = [
        (_alternatives(part), at)
        for at, part in enumerate(parts)
        if not (is_propositional(part) or (is_condition(part) and part is not parts[-1]))
    ]
    ways, at = max(reversed(splits), key=lambda split: len(split[0]), default=([], None))
    return [node] if at is None else [join(tag, [*parts[:at], way, *parts[at + 1 :]]) for way in ways]


def _fits_at_once(node: Node) -> bool:
    """Whether it is about one state, or is always(p) for a propositional p."""
    return is_propositional(node[1]) if node[0] == "always" else is_propositional(node, ("now",))


def _fits_later(node: Node) -> bool:
    return node[0] == "eventually" and all(map(_fits_at_once, parts_of("and", node[1])))


def _case(node: Node) -> tuple[Node, Case]:
    conditions, parts = partition(is_condition, parts_of("and", node))
    fitting = [part for part in parts if _fits_at_once(part) or _fits_later(part)]
    is_later = not (fitting and _fits_at_once(fitting[-1]))
    if not is_later:
        taken, parts = partition(_fits_at_once, parts)
    elif fitting:
        taken = list(parts_of("and", fitting[-1][1]))
        parts.remove(fitting[-1])
    else:
        settling, conditions = partition(_fits_later, conditions)
        taken = [part[1] for part in settling]
    staying, first = partition(lambda part: part[0] == "always", taken)
    after = ("eventually", join("and", first)) if is_later and taken else join("and", first)
    invariants, parts = partition(lambda part: part[0] == "always", parts)
    bodies = [part[1] for part in invariants]
    rest = join("and", [*parts, *([("always", join("and", bodies))] if bodies else [])])
    return rest, Case(after, join("and", [part[1] for part in staying]), join("and", conditions))


def implied_condition(node: Node) -> Node:
    """A condition that every path meets if the formula is true at any point of it."""
    tag, *parts = node
    if tag in JUNCTIONS:
        return join(tag, map(implied_condition, parts))
    if tag == "always":
        lasting = (modal("eventually", modal(tag, part)) for part in parts_of("and", parts[0]))
        return join("and", filter(is_condition, lasting))
    return TRUE if tag in ATOMS else implied_condition(parts[-1])


class Table:
    """Formulas as the core takes them: each has at most two operands, which come before it."""

    def __init__(self, label: Callable[[int], bytes]) -> None:
        self.entries: list[Entry] = []
        self.labels: dict[int, bytes] = {}
        self._label = label
        self._numbers: dict[Node, int] = {}

    def number(self, node: Node) -> int:
        if node not in self._numbers:
            self.entries.append(self._entry(node))
            self._numbers[node] = len(self.entries) - 1
        return self._numbers[node]

    def _entry(self, node: Node) -> Entry:
        tag, *parts = node
        if tag in ATOMS:
            label = self.labels[parts[0]] = self.labels.get(parts[0]) or self._label(parts[0])
            return _CONNECTIVES.index(tag), 0, 0, label, parts[1]
        if not parts:
            return 0, 0, 0, None, node == TRUE
        if tag in JUNCTIONS:
            parts = [join(tag, half) for half in _halves(parts)]
        elif len(parts) == 1:
            tag, parts = ("until", [TRUE, *parts]) if tag == "eventually" else ("release", [FALSE, *parts])
        return _CONNECTIVES.index(tag), self.number(parts[0]), self.number(parts[1]), None, False


def _halves(nodes: Sequence[Node]) -> tuple[Sequence[Node], Sequence[Node]]:
    """Propositional operands stay together, since an automaton reads all of them as one."""
    plain, temporal = partition(is_propositional, nodes)
    return (plain, temporal) if plain and temporal else (nodes[: len(nodes) // 2], nodes[len(nodes) // 2 :])
