"""The instances of a rule, one for each combination of its domains' values, and what their answers mean."""

from __future__ import annotations

import ast
import dis
from collections.abc import AsyncIterator, Awaitable, Iterable, Iterator
from functools import cache
from itertools import islice
from types import CodeType, CoroutineType
from typing import Any

from mcheck._real.executor import model_error, raised
from mcheck._real.runs import ValueRun
from mcheck._runtime.errors import ModelError, Refusal
from mcheck._runtime.execution import refuse
from mcheck._runtime.places import code_of
from mcheck._runtime.sources import definition_of
from mcheck._spec.decorators import MAX_INSTANCES, Fairness
from mcheck._spec.formulas import Formula
from mcheck._spec.kinds import Kind
from mcheck._spec.rules import Rule
from mcheck._spec.tool import Tool
from mcheck._values.freeze import immutable_term
from mcheck._values.terms import Term

_ATOMS = (Kind.ATOM, Kind.STEP_ATOM)
_NUMPYS_TRUTHS = ("bool", "bool_")
_TESTS = ("all", "any", "bool", "isinstance")
_DATA = (int, str, tuple, list, set, frozenset, dict)


class RuleInstance:
    """A rule with a value for each of its domains. `terms` stand for those values in any world."""

    __slots__ = ("rule", "terms", "values")

    def __init__(self, rule: Rule, terms: tuple[Term, ...], values: tuple[Any, ...]) -> None:
        self.rule, self.terms, self.values = rule, terms, values

    @property
    def condition(self) -> object:
        """What a fair step's fairness is owed to: its group, or else this instance alone."""
        fair = self.rule.declared.fair
        return fair if isinstance(fair, Fairness) else self

    def error(self, fact: str, line: tuple[str, int] | None = None) -> ModelError:
        return model_error(self.rule.title, self.rule.function, fact, line)


def domain_terms(run: ValueRun, name: str, domain: Any, held: Any) -> frozenset[Term]:
    """The terms of the values in `held`, which is what the domain gives in the state."""
    if not isinstance(held, Iterable):
        refuse(f"gives {held!r} for {name}. Give a collection of values.")
    values = list(islice(run.listed(held), MAX_INSTANCES + 1))
    if len(values) > MAX_INSTANCES:
        refuse(f"has more than {MAX_INSTANCES:,} values. Use a few typical ones.")
    accept, prepare = getattr(domain, "accept", None), getattr(domain, "prepare", None)
    terms: list[Term] = []
    for value in prepare(values) if prepare else values:
        if accept is None or accept(value):
            terms += immutable_term(run.codec, value, hosts=True) or refuse(mutable_value(name, value))
    return frozenset(terms)


def mutable_value(name: str, value: object) -> str:
    return (
        f"has a {type(value).__name__} among the values of {name}, and that can be changed. A domain holds "
        "immutable values: use its key or index, a tuple, or a frozen dataclass."
    )


def truth(rule: Rule, answer: Any, error: BaseException | None) -> bool:
    """What a property's result means. In a premise, a failed assertion must not pass for "false"."""
    if isinstance(error, AssertionError) and rule.kind not in (*_ATOMS, Kind.AFTER):
        return False
    if error:
        raise raised(error, "A property has to give an answer in every state.")
    if issubclass(type(answer), Tool):  # It can be asked only while the property runs.
        raise Refusal("returns a tool. Return True or False, as bool(...) does.")
    if type(answer) is CoroutineType:
        answer.close()  # It is about to be refused, and Python would add a warning.
    return answer if type(answer) is bool else meaning(answer, *ways_to_answer(rule))


def ways_to_answer(rule: Rule) -> tuple[bool, bool]:
    """The further arguments of `meaning`."""
    code = code_of(rule.function)
    return rule.kind in _ATOMS, code is not None and _asserts(code) and not _may_mean_false(code)


def meaning(answer: Any, is_atom: bool, may_assert: bool) -> bool:
    """What a property has said by returning this. The machine runs this function too."""
    if (is_atom and isinstance(answer, _DATA)) or type(answer).__name__ in _NUMPYS_TRUTHS:
        return bool(answer)
    if is_atom:
        if answer is None:
            raise Refusal("returns None. Is a return missing? To test for None, write `is not None`.")
        if isinstance(answer, Awaitable):
            raise Refusal(
                f"returns a {type(answer).__name__}, which nothing awaits. Use attributes or a plain def."
            )
        if callable(answer) or isinstance(answer, Iterator | AsyncIterator | Formula):
            raise Refusal(
                f"returns a {type(answer).__name__}, not a truth. Is a call, any() or all() missing?"
            )
        return bool(answer)
    if answer is not None:
        raise Refusal(
            f"returns a {type(answer).__name__}. Return True or False, as bool(...) does, or use assert."
        )
    if not may_assert:
        raise Refusal(
            "returns None, which is a pass only for a property that answers by assert alone. Is a return "
            "missing? Return True or False on every path, as bool(...) does."
        )
    return True


@cache
def _asserts(code: CodeType) -> bool:
    return (
        "AssertionError" in code.co_names
        or any(
            instruction.opname == "LOAD_ASSERTION_ERROR"
            or (instruction.opname == "LOAD_COMMON_CONSTANT" and "AssertionError" in instruction.argrepr)
            for instruction in dis.get_instructions(code)
        )
        or any(_asserts(inner) for inner in code.co_consts if isinstance(inner, CodeType))
    )


@cache
def _may_mean_false(code: CodeType) -> bool:
    """Whether a None could be the value of an expression, or what is left after `if ok: return True`."""
    found = definition_of(code, rewritten=True)
    if found is None or not isinstance(found.definition, ast.FunctionDef):
        return False
    answers, pending = [], list[ast.AST](found.definition.body)
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Return) and node.value:
            answers.append(node.value)
        if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            pending += ast.iter_child_nodes(node)
    may_return_true = any(not isinstance(one, ast.Constant) or one.value for one in answers)
    ends_in_assert = any(
        isinstance(node, ast.Assert | ast.Raise) for node in ast.walk(found.definition.body[-1])
    )
    return not all(map(_is_plain_answer, answers)) or (may_return_true and not ends_in_assert)


def _is_plain_answer(node: ast.expr) -> bool:
    match node:
        case ast.BoolOp(values=parts):
            return all(map(_is_plain_answer, parts))
        case ast.IfExp(body=one, orelse=other):
            return _is_plain_answer(one) and _is_plain_answer(other)
        case ast.Call(func=ast.Name(id=name)):
            return name in _TESTS
    return isinstance(node, ast.Constant | ast.Compare | ast.UnaryOp)
