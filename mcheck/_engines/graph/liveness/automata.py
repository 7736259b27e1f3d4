"""Translates a claim to a generalised Büchi automaton, by the tableau of Couvreur.

See "On-the-fly verification of linear temporal logic" (FM 1999). A state is the set of formulas that the rest
of the path owes. A transition that puts off an `until` is outside that formula's acceptance set.
"""

from __future__ import annotations

from array import array
from collections.abc import Iterable
from functools import cache, reduce
from typing import Any, NamedTuple, TypeAlias

from mcheck._spec.claims import Claim
from mcheck._spec.rules import Rule

MOST_ATOMS = 63
_MOST_TERMS = 200_000
_ENDS = 2**32 - 1  # the target of a transition that accepts a path which stays where it is

# Negation normal form: ("atom", bit, truth), ("and", ...), ("or", ...), ("until", f, g) or ("release", f, g).
Node: TypeAlias = tuple[Any, ...]
_TRUE: Node = ("and",)
_FALSE: Node = ("or",)


class TooLarge(Exception):
    """The automaton would be too large to build."""


class _Term(NamedTuple):
    """One way to meet some formulas now."""

    yes: int = 0  # the atoms that have to be true, as bits
    no: int = 0
    owed: frozenset[Node] = frozenset()  # from the next point on
    put_off: frozenset[Node] = frozenset()  # the `until`s among those


class Automaton(NamedTuple):
    """As the core takes it. See native/product.h."""

    transitions: bytes
    accepts: bytes
    sets: int
    ends_anywhere: bool


def normal_form(claim: Claim, truth: bool, bits: dict[Rule, int]) -> Node:
    """The claim, or with a false `truth` its negation."""
    operator = claim.operator
    if claim.atom:
        return ("atom", bits[claim.atom], truth)
    if operator == "not":
        return normal_form(claim.operands[0], not truth, bits)
    if operator == "leads_to":
        answered = Claim("implies", (claim.operands[0], Claim("eventually", claim.operands[1:])))
        return normal_form(Claim("always", (answered,)), truth, bits)
    parts = [normal_form(operand, truth, bits) for operand in claim.operands]
    if operator == "implies":
        return ("or" if truth else "and", normal_form(claim.operands[0], not truth, bits), parts[1])
    if operator == "until":
        return ("until" if truth else "release", *parts)
    if operator in ("always", "eventually"):
        return eventually(parts[0]) if (operator == "eventually") == truth else always(parts[0])
    return ("and" if (operator in ("and", "forall")) == truth else "or", *parts)


def eventually(node: Node) -> Node:
    return ("until", _TRUE, node)


def always(node: Node) -> Node:
    return ("release", _FALSE, node)


def _both(ones: list[_Term], others: list[_Term]) -> list[_Term]:
    if len(ones) * len(others) > _MOST_TERMS:
        raise TooLarge
    joined = (
        _Term(a.yes | b.yes, a.no | b.no, a.owed | b.owed, a.put_off | b.put_off)
        for a in ones
        for b in others
    )
    return _weakest(term for term in joined if not term.yes & term.no)


def _weakest(terms: Iterable[_Term]) -> list[_Term]:
    """A term is needless beside one that asks for less in every way."""
    kept: list[_Term] = []
    for term in sorted(
        dict.fromkeys(terms), key=lambda t: (t.yes | t.no).bit_count() + len(t.owed) + len(t.put_off)
    ):
        if not any(
            not (other.yes & ~term.yes or other.no & ~term.no)
            and other.owed <= term.owed
            and other.put_off <= term.put_off
            for other in kept
        ):
            kept.append(term)
        if len(kept) ** 2 > 20 * _MOST_TERMS:
            raise TooLarge
    return kept


class _Tableau:
    """The ways to meet each formula."""

    def __init__(self, steps: int) -> None:
        self._steps = steps  # the bits of the atoms that are about a step
        self.terms = cache(self._terms)

    def of_all(self, nodes: Iterable[Node], last: bool = False) -> list[_Term]:
        return reduce(_both, (self.terms(node, last) for node in nodes), [_Term()])

    def _terms(self, node: Node, last: bool) -> list[_Term]:
        """With `last`, the path stays in this state for ever, so it takes no step and nothing comes later."""
        tag, *parts = node
        if tag == "atom":
            bit, truth = 1 << parts[0], parts[1]
            if last and bit & self._steps:
                return [] if truth else [_Term()]
            return [_Term(bit, 0) if truth else _Term(0, bit)]
        if tag == "and":
            return self.of_all(parts, last)
        if tag == "or":
            return _weakest(term for part in parts for term in self.terms(part, last))
        first, second = (self.terms(part, last) for part in parts)
        if last:
            return second
        again = frozenset([node])
        if tag == "until":
            return _weakest([*second, *_both(first, [_Term(0, 0, again, again)])])
        return _both(second, [*first, _Term(0, 0, again)])


def automaton_for(node: Node, steps: int, finite: bool = False) -> Automaton:
    """It accepts the paths on which a formula is true, or if `finite`, the beginnings that make it true."""
    tableau, table = _Tableau(steps), array("Q")
    start: tuple[frozenset[Node], frozenset[Node]] = frozenset([node]), frozenset()
    numbers, states = {start: 0}, [start]
    for source, (owed, _) in enumerate(states):
        nodes = sorted(owed, key=repr)
        for term in tableau.of_all(nodes):
            target = term.owed, term.put_off
            if numbers.setdefault(target, len(states)) == len(states):
                states.append(target)
            table.extend((source, term.yes, term.no, numbers[target]))
            if finite and not (term.owed or (term.yes | term.no) & steps):
                table.extend((source, term.yes, term.no, _ENDS))
        for term in () if finite else tableau.of_all(nodes, last=True):
            table.extend((source, term.yes, term.no, _ENDS))
        if len(table) > 4 * _MOST_TERMS:
            raise TooLarge
    if finite:
        return Automaton(table.tobytes(), bytes(8 * len(states)), 1, True)
    untils = sorted({until for _, put_off in states for until in put_off}, key=repr)
    if len(untils) > MOST_ATOMS:
        raise TooLarge
    accepts = [
        sum(1 << bit for bit, until in enumerate(untils) if until not in put_off) for _, put_off in states
    ]
    return Automaton(table.tobytes(), array("Q", accepts).tobytes(), 2 ** len(untils) - 1, False)
