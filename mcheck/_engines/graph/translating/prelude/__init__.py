"""Python's built-in functions and methods, written in the subset that the machine runs.

Python never calls these: they are translated like the user's code. An exception only has to be raised,
whatever its kind, since the step is then run again in Python. Only those in RAISING_EXACTLY can pass one on
to a handler, and they have Python make it. A comprehension or a `Native` says that the order of a set need
not matter, where a `for` statement says that it may.
"""

from types import FunctionType

from mcheck._engines.graph.translating.prelude import builtins, library, methods, network
from mcheck._engines.graph.translating.prelude.builtins import by_own_truth, iterate_foreign
from mcheck._engines.graph.translating.prelude.library import assign_model_field, deepcopy, replaceable_fields
from mcheck._engines.graph.translating.prelude.methods import METHODS, NamedTuple, through_class
from mcheck._engines.graph.translating.prelude.primitives import (
    NOTHING,
    apply,
    by_name,
    catches,
    do_nothing,
    equals,
    erase,
    fill,
    foreign,
    holds_exactly,
    identical,
    inherited,
    is_caught,
    members_of,
    merge,
    merge_keywords,
    named_tuple,
    offer,
    throw,
    with_names,
)

__all__ = [
    "CLASS_METHODS",
    "FUNCTIONS",
    "METHODS",
    "NOTHING",
    "RAISING_EXACTLY",
    "NamedTuple",
    "apply",
    "assign_model_field",
    "by_own_truth",
    "catches",
    "deepcopy",
    "do_nothing",
    "equals",
    "erase",
    "fill",
    "foreign",
    "has",
    "holds_exactly",
    "identical",
    "inherited",
    "is_caught",
    "iterate_foreign",
    "members_of",
    "merge",
    "merge_keywords",
    "named_tuple",
    "offer",
    "replaceable_fields",
    "through_class",
    "throw",
    "with_names",
]

FUNCTIONS = builtins.FUNCTIONS | library.FUNCTIONS | network.FUNCTIONS
CLASS_METHODS = builtins.CLASS_METHODS | library.CLASS_METHODS
RAISING_EXACTLY: set[object] = {by_name, *builtins.RAISING_EXACTLY, *methods.RAISING_EXACTLY}


def has(function: FunctionType) -> bool:
    """Whether a function is one of these, or part of the network."""
    return function.__globals__.get("__package__") == __name__ or network.is_plain(function)
