"""Watches the operands of a comprehension whose syntax shows no effects, and whose order is then ignored.

Syntax cannot tell a dict's `get` from a cache's, or an attribute from a property. So each operand is looked
at as it is used, and if using it may run other code or change it, the order counts after all.
"""

from __future__ import annotations

import dis
from collections import Counter, defaultdict
from functools import cached_property, lru_cache, partial
from traceback import walk_tb
from types import CodeType, FunctionType, MethodType
from typing import Any

from mcheck._engines.graph.tracking.views import VIEWS
from mcheck._runtime.execution import current
from mcheck._runtime.origins import Origin, author, is_generated, is_standard
from mcheck._spec.tool import Tool

_PLAIN = frozenset({type(None), bool, int, float, str, tuple, list, dict, set, frozenset, Counter})
_LOOKUPS = ("get", "keys", "values", "items", "__getitem__", "__missing__", "__contains__")
_NO_OPERATORS = ("__init__", "__post_init__", "__new__", "__repr__", "__setattr__", "__init_subclass__")
_COMPREHENSIONS = ("<genexpr>", "<setcomp>", "<listcomp>")


def watched(value: Any, used: str = "") -> Any:
    """`used` names the attribute that is about to be read."""
    kind = type(value.real if type(value) in VIEWS else value)
    if kind not in _PLAIN and _may_act(kind, used) and (run := current.get()):  # type: ignore[arg-type]
        run.note_tie()
    return value


def note_caught(error: BaseException) -> None:
    """Which member of a comprehension raises first depends on the order."""
    run = current.get()
    if run and any(_has_a_comprehension(frame.f_code) for frame, _ in walk_tb(error.__traceback__)):
        run.note_tie()


@lru_cache(maxsize=4096)
def _has_a_comprehension(code: CodeType) -> bool:
    is_inlined = any(one.opname == "LOAD_FAST_AND_CLEAR" for one in dis.get_instructions(code))
    return is_inlined or code.co_name in _COMPREHENSIONS


def _author(member: object) -> Origin | None:
    if type(member) is not FunctionType or is_generated(member.__code__):
        return None
    return author(member.__code__, member.__globals__)


@lru_cache(maxsize=4096)
def _may_act(kind: type, used: str) -> bool:
    if issubclass(kind, FunctionType | MethodType | partial | Tool) or hasattr(kind, "__next__"):
        return True
    if issubclass(kind, defaultdict) and used == "__getitem__":
        return True
    if issubclass(kind, type):
        return False
    members = {name: member for base in reversed(kind.__mro__) for name, member in vars(base).items()}
    return (
        any(_author(members.get(name)) not in (None, "mcheck") for name in _LOOKUPS)
        or any(_author(members[name]) == "user" for name in members if _is_an_operator(name))
        or _is_computed(members.get(used))
    )


def _is_an_operator(name: str) -> bool:
    return name.startswith("__") and name not in _NO_OPERATORS and not name.startswith("__annotate")


def _is_computed(member: object) -> bool:
    if isinstance(member, property | cached_property):
        function = member.fget if isinstance(member, property) else member.func
        return _author(function) not in ("standard", "mcheck")
    kind = type(member)
    return hasattr(kind, "__get__") and not (is_standard(kind) or kind.__module__.startswith("mcheck."))
