"""The numbers that the machine and Python agree on. native/vm/value.h and code.h say what they mean."""

from __future__ import annotations

import ast
from types import SimpleNamespace
from typing import Any, TypeAlias

from mcheck import _native

# How Python names one of the machine's values: an integer as 2n + 1, and a constant as twice its number.
Reference: TypeAlias = int
UNBOUND, NONE, TRUE, FALSE, ABSENT = 0, 2, 4, 6, 8
INT_LIMIT = 1 << 61


def _numbered(names: list[str]) -> Any:
    return SimpleNamespace(**{name: number for number, name in enumerate(names)})


Type = _numbered(_native.TYPES)
Op = _numbered(_native.OPERATIONS)
Lookup = _numbered(_native.LOOKUPS)
Ending = _numbered(_native.ENDINGS)

OPERATORS = {
    kind: _native.OPERATORS.index(name)
    for kind, name in {
        ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.FloorDiv: "floordiv", ast.Mod: "mod",
        ast.Div: "truediv", ast.Pow: "pow", ast.MatMult: "matmul", ast.LShift: "lshift", ast.RShift: "rshift",
        ast.BitAnd: "and", ast.BitOr: "or", ast.BitXor: "xor", ast.USub: "neg", ast.UAdd: "pos",
        ast.Invert: "invert", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge", ast.Eq: "eq",
        ast.NotEq: "ne",
    }.items()
}  # fmt: skip
# Each with whether the test is the comparison itself, and not its negation.
TESTS = {
    ast.Eq: (Op.TEST_EQUAL, True), ast.NotEq: (Op.TEST_EQUAL, False), ast.Is: (Op.TEST_SAME, True),
    ast.IsNot: (Op.TEST_SAME, False), ast.In: (Op.TEST_IN, True), ast.NotIn: (Op.TEST_IN, False),
    ast.Lt: (Op.TEST_LT, True), ast.LtE: (Op.TEST_LE, True), ast.Gt: (Op.TEST_GT, True),
    ast.GtE: (Op.TEST_GE, True),
}  # fmt: skip

# Flags of a value.
FROZEN, VIEW, UNORDERED, FALSY, SINGLETON = 1, 8, 16, 64, 128
# Traits of a class.
ORDINARY, EQUAL_BY_FIELDS, IMMUTABLE, OWN_EQUALITY, OWN_TRUTH, COUNTS, UNIQUE = 1, 2, 4, 8, 16, 32, 64
CATCHABLE = 128
# Modes of an atom, or of an opaque value.
FLOAT, EXACT, OF_A_LIBRARY = 1, 2, 3
# Flags of code.
GATHERS_ARGUMENTS, GATHERS_KEYWORDS, IS_GENERATOR, HAS_LOOPS, RAISES_EXACTLY = 1, 2, 4, 8, 16


def integer(number: int) -> Reference:
    return 2 * number + 1


class Untranslatable(Exception):
    """Only Python can do this. The text completes "The step runs in Python because it ..."."""


class Native:
    """One of the functions in native/vm/builtins.c. Calls with keywords go to `with_keywords`."""

    def __init__(self, name: str, with_keywords: Any = None) -> None:
        self.number = _native.BUILTINS.index(name)
        self.with_keywords = with_keywords

    def __call__(self, *arguments: Any) -> Any:
        raise TypeError("only the machine can call this")


class Translated:
    """Stands among Python's objects for a value that the machine already has."""

    def __init__(self, reference: Reference) -> None:
        self.reference = reference
