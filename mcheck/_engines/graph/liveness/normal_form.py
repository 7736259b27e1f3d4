"""Puts a claim in negation normal form, and brings what it says of the long run to the surface.

Whether something is true again and again, or in the end stays true, depends only on a path's loop, so the
core can decide it with no automaton. The rules that move such parts outwards are those for *eventual* and
*universal* formulas, from Etessami and Holzmann, "Optimizing Büchi automata" (CONCUR 2000).
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias

from mcheck._spec.claims import Claim
from mcheck._spec.rules import Rule

# An atom is ("now" or "step", the number of its label, truth). Any other tag is followed by its operands.
Node: TypeAlias = tuple[Any, ...]
TRUE: Node = ("and",)
FALSE: Node = ("or",)
ATOMS, JUNCTIONS, MODALS = ("now", "step"), ("and", "or"), ("always", "eventually")
_DUAL = {"and": "or", "or": "and", "always": "eventually", "eventually": "always"}


def normal_form(claim: Claim, truth: bool, labels: Mapping[Rule, int], finite: bool = False) -> Node:
    """The claim, or with a false `truth` its negation. With `finite`, what a beginning can show of that."""

    def form(claim: Claim, truth: bool) -> Node:
        operator, operands = claim.operator, claim.operands
        if claim.atom:
            return (operator, labels[claim.atom], truth)
        if operator == "not":
            return form(operands[0], not truth)
        if operator == "leads_to":
            answered = Claim("implies", (operands[0], Claim("eventually", operands[1:])))
            return form(Claim("always", (answered,)), truth)
        if operator == "implies":
            return join("or" if truth else "and", [form(operands[0], not truth), form(operands[1], truth)])
        parts = [form(operand, truth) for operand in operands]
        if operator == "until":
            return ("until" if truth else "release", *parts)
        if operator in MODALS:
            tag = operator if truth else _DUAL[operator]
            return FALSE if finite and tag == "always" else modal(tag, parts[0])
        return join("and" if (operator in ("and", "forall")) == truth else "or", parts)

    return form(claim, truth)


def parts_of(tag: str, node: Node) -> Node:
    """The operands of a node, taken as an "and" or as an "or"."""
    return node[1:] if node[0] == tag else (node,)


def join(tag: str, nodes: Iterable[Node]) -> Node:
    parts = list(dict.fromkeys(part for node in nodes for part in parts_of(tag, node)))
    if (_DUAL[tag],) in parts:
        return (_DUAL[tag],)
    return parts[0] if len(parts) == 1 else (tag, *parts)


def partition(test: Callable[[Node], bool], nodes: Iterable[Node]) -> tuple[list[Node], list[Node]]:
    passed, failed = list[Node](), list[Node]()
    for node in nodes:
        (passed if test(node) else failed).append(node)
    return passed, failed


def _is_made_of(test: Callable[[Node], bool], node: Node) -> bool:
    """Whether all that its "and"s and "or"s join passes a test."""
    return all(_is_made_of(test, part) for part in node[1:]) if node[0] in JUNCTIONS else test(node)


def is_propositional(node: Node, atoms: tuple[str, ...] = ATOMS) -> bool:
    return _is_made_of(lambda part: part[0] in atoms, node)


def is_condition(node: Node) -> bool:
    """Whether it only joins always(eventually(p)) and eventually(always(p)) for propositional p."""
    return _is_made_of(
        lambda part: part[0] in MODALS and part[1][0] == _DUAL[part[0]] and is_propositional(part[1][1]), node
    )


def _absorbs(tag: str, node: Node) -> bool:
    """Whether it is eventual, so that "eventually" adds nothing to it, or likewise universal."""
    return _is_made_of(lambda part: part[0] == tag or (part[0] in MODALS and _absorbs(tag, part[1])), node)


def _ignores_beginning(node: Node) -> bool:
    return all(_absorbs(tag, node) for tag in MODALS)


def modal(tag: str, node: Node) -> Node:
    """always(node) or eventually(node)."""
    if _absorbs(tag, node):
        return node
    if _absorbs(_DUAL[tag], node):
        return _in_the_long_run(tag, node)
    if node[0] in JUNCTIONS:
        apart, rest = partition(_ignores_beginning, node[1:])
        if apart:
            return join(node[0], [modal(tag, join(node[0], rest)), *apart])
    return (tag, node)


def _in_the_long_run(outer: str, node: Node) -> Node:
    """always(eventually(node)), or if `outer` is "eventually", eventually(always(node))."""
    tag, is_recurrence = node[0], outer == "always"
    if node in (TRUE, FALSE):
        return node
    if tag in MODALS:  # along any path, it comes to be true for good or false for good
        return _in_the_long_run(_DUAL[tag], node[1])
    if tag == ("until" if is_recurrence else "release"):
        return _in_the_long_run(outer, node[2])
    if tag in JUNCTIONS:
        distributes = (tag == "or") == is_recurrence
        apart, rest = partition(
            lambda part: not is_propositional(part) if distributes else _settles(part), node[1:]
        )
        if apart:
            return join(tag, [_in_the_long_run(outer, part) for part in (join(tag, rest), *apart)])
    return (outer, (_DUAL[outer], node))


def _settles(node: Node) -> bool:
    return _is_made_of(lambda part: part[0] in MODALS, node)
