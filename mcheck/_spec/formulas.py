"""Formulas of linear temporal logic, as users build them."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal, NoReturn, TypeAlias

from mcheck._runtime.errors import ModelError
from mcheck._runtime.places import code_of, place, user_line
from mcheck._runtime.sources import definition_of

Operator: TypeAlias = Literal[
    "now", "step", "not", "and", "or", "implies", "always", "eventually", "until", "leads_to", "forall",
    "exists",
]  # fmt: skip


@dataclass(frozen=True, eq=False, repr=False)
class Formula:
    """A claim about a path. In a protocol's class body it is a property: true of every fair path."""

    operator: Operator
    operands: tuple[Formula, ...] = ()
    function: Any = None  # of an atom, or the body of a quantifier
    domain: Any = None

    def __and__(self, other: Operand) -> Formula:
        return Formula("and", (self, formula_of(other)))

    def __rand__(self, other: Operand) -> Formula:
        return Formula("and", (formula_of(other), self))

    def __or__(self, other: Operand) -> Formula:
        return Formula("or", (self, formula_of(other)))

    def __ror__(self, other: Operand) -> Formula:
        return Formula("or", (formula_of(other), self))

    def __invert__(self) -> Formula:
        return Formula("not", (self,))

    def __bool__(self) -> NoReturn:
        raise mistake(
            "A formula has no truth value, so `and`, `or`, `not` and `if` cannot take one. Join formulas "
            "with &, | and ~, or with ltl.implies, ltl.forall and ltl.exists."
        )

    def __repr__(self) -> str:
        if self.function is not None:
            return f"{self.operator}({text_of(self.function)})"
        return spell(self.operator, list(map(repr, self.operands)))

    def walk(self) -> Iterator[Formula]:
        """Itself and all the formulas inside it, but for the bodies of quantifiers."""
        yield self
        for operand in self.operands:
            yield from operand.walk()


Operand: TypeAlias = Formula | Callable[[Any], object]


def mistake(text: str) -> ModelError:
    line = user_line()
    return ModelError(f"{place(*line)}: {text}" if line else text)


def formula_of(operand: object) -> Formula:
    if isinstance(operand, Formula):
        return operand
    if not callable(operand):
        raise mistake(
            f"A formula takes formulas and functions of the state, as in `lambda s: s.done`, but was given "
            f"{operand!r}."
        )
    return Formula("now", function=operand)


def text_of(function: object) -> str:
    """What a lambda says, or a function's name."""
    code = code_of(function)
    found = definition_of(code, rewritten=True) if code and code.co_name == "<lambda>" else None
    if found and isinstance(found.definition, ast.Lambda):
        return ast.unparse(found.definition.body)
    return str(getattr(function, "__name__", "a function"))


def spell(operator: Operator, operands: list[str]) -> str:
    if operator in ("and", "or"):
        return f"({(' & ' if operator == 'and' else ' | ').join(operands)})"
    return f"~({operands[0]})" if operator == "not" else f"{operator}({', '.join(operands)})"
