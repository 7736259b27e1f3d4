"""Linear temporal logic. A formula in a protocol's class body is a property: true of every fair path.

An operand is a formula or a function of the state. Formulas combine with `&`, `|` and `~`. A path that comes
to an end state stays there for ever.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from mcheck._spec.formulas import Formula, Operand, Operator, formula_of, mistake

__all__ = [
    "Formula",
    "always",
    "eventually",
    "exists",
    "forall",
    "implies",
    "leads_to",
    "now",
    "step",
    "until",
]

_Domain = Iterable[Any] | Callable[[Any], Iterable[Any]]


def now(function: Operand) -> Formula:
    """The function is true in the first state."""
    return formula_of(function)


def step(function: Callable[[Any, Any], object]) -> Formula:
    """The next step changes the state, and `function(before, after)` is true. False at an end state."""
    if not callable(function):
        raise mistake(f"ltl.step takes `lambda before, after: ...`, but was given {function!r}.")
    return Formula("step", function=function)


def always(formula: Operand) -> Formula:
    """True now and at every later point."""
    return Formula("always", (formula_of(formula),))


def eventually(formula: Operand) -> Formula:
    """True now or at some later point."""
    return Formula("eventually", (formula_of(formula),))


def until(meanwhile: Operand, goal: Operand) -> Formula:
    """The goal comes true, and `meanwhile` is true at every point before that."""
    return Formula("until", (formula_of(meanwhile), formula_of(goal)))


def leads_to(premise: Operand, goal: Operand) -> Formula:
    """Whenever the premise is true, the goal is true then or later."""
    return Formula("leads_to", (formula_of(premise), formula_of(goal)))


def implies(premise: Operand, conclusion: Operand) -> Formula:
    """If the premise is true now, so is the conclusion."""
    return Formula("implies", (formula_of(premise), formula_of(conclusion)))


def forall(domain: _Domain, body: Callable[[Any], Operand]) -> Formula:
    """`body(x)` for every x. The domain is a collection, or a function of the state that never changes."""
    return _quantified("forall", domain, body)


def exists(domain: _Domain, body: Callable[[Any], Operand]) -> Formula:
    """`body(x)` for some x, which may differ from one path to another."""
    return _quantified("exists", domain, body)


def _quantified(operator: Operator, domain: _Domain, body: Callable[[Any], Operand]) -> Formula:
    if not ((isinstance(domain, Iterable) or callable(domain)) and callable(body)):
        raise mistake(f"ltl.{operator} takes values and a function, as in (range(3), lambda i: ...).")
    return Formula(operator, function=body, domain=tuple(domain) if isinstance(domain, Iterator) else domain)
