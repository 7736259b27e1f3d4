"""Python's built-in functions and methods, written in the subset that the machine runs.

Python never calls these: they are translated like the user's code. An exception only has to be raised,
whatever its kind, since the step is then run again in Python. A comprehension or a `Native` says that
the order of a set need not matter, where a `for` statement says that it may.
"""

from types import FunctionType

from mcheck._engines.graph.translating.prelude import builtins, library, network
from mcheck._engines.graph.translating.prelude.builtins import by_own_truth, iterate_atom
from mcheck._engines.graph.translating.prelude.library import replaceable_fields
from mcheck._engines.graph.translating.prelude.methods import METHODS, NamedTuple, through_class
from mcheck._engines.graph.translating.prelude.primitives import (
    NOTHING,
    apply,
    deepcopy,
    do_nothing,
    erase,
    fill,
    foreign,
    holds_exactly,
    identical,
    inherited,
    merge,
    merge_keywords,
    named_tuple,
    offer,
    remembered,
)

__all__ = [
    "CLASS_METHODS",
    "FUNCTIONS",
    "METHODS",
    "NOTHING",
    "NamedTuple",
    "apply",
    "by_own_truth",
    "deepcopy",
    "do_nothing",
    "erase",
    "fill",
    "foreign",
    "has",
    "holds_exactly",
    "identical",
    "inherited",
    "iterate_atom",
    "merge",
    "merge_keywords",
    "named_tuple",
    "offer",
    "remembered",
    "replaceable_fields",
    "through_class",
]

FUNCTIONS = builtins.FUNCTIONS | library.FUNCTIONS | network.FUNCTIONS
CLASS_METHODS = builtins.CLASS_METHODS | library.CLASS_METHODS


def has(function: FunctionType) -> bool:
    """Whether a function is one of these, or part of the network."""
    return function.__globals__.get("__package__") == __name__ or network.is_plain(function)
