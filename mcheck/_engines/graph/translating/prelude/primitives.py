"""The functions that the machine has in C, and the helpers that generated code calls."""

from __future__ import annotations

from types import FunctionType
from typing import Any

from mcheck._engines.graph.translating.prelude.names import Native, Untranslatable

apply = Native("apply")  # (function, list of arguments, dict of keywords)
foreign = Native("foreign")  # (function, *arguments): Python calls it, once for each set of arguments
offer = Native("offer")  # (domain, value): make the instances for a value
identical = Native("identical")  # whether two values are one term
holds_exactly = Native("holds_exactly")  # `in`, by that equality
erase = Native("erase")  # (host, name): delete an attribute, whether it is there or not
fill = Native("fill")  # (instance, *fields): a dataclass's __init__
named_tuple = Native("named_tuple")  # (cls, *fields)
subclassed = Native("subclassed")  # (cls, new dict or list, its factory or limit)
setting = Native("setting")  # that factory or limit
plain_dict, stats, as_set = Native("plain_dict"), Native("tally"), Native("as_set")
best, sorted_by = Native("best"), Native("sorted_by")  # (new list, list of its keys, descending)
put_all = Native("put_all")  # (dict, dict): update the first, and give it
add_all, discard_all, set_discard = Native("add_all"), Native("discard_all"), Native("discard")
list_append, list_extend, list_insert, list_pop = (
    Native("append"),
    Native("extend"),
    Native("insert"),
    Native("pop"),
)
shallow_copy, deepcopy = Native("copy"), Native("deepcopy")
combinations = Native("combinations")  # None if there are too many to build before the first is asked for
is_iterator = Native("is_iterator")  # the machine knows no class for one, so ask this before `isinstance`
NOTHING: Any = object()


def inherited(cls: type, of: type, name: str) -> Any:
    """What `super()` finds. Python works this one out."""
    found = next(vars(base)[name] for base in of.__mro__[of.__mro__.index(cls) + 1 :] if name in vars(base))
    if found is object.__init__:
        return do_nothing
    if type(found) is not FunctionType or name in ("__new__", "__init_subclass__"):
        raise TypeError
    return found


def do_nothing(self: Any) -> None:
    pass


def merge(entries: Any, more: Any) -> Any:
    if not isinstance(more, dict):
        raise Untranslatable("spreads something other than a dict with **")
    return put_all(entries, more) if entries else plain_dict(more)


def merge_keywords(entries: Any, more: Any) -> Any:
    for key, value in more.items():
        assert key not in entries and type(key) is str
        entries[key] = value
    return entries


def remembered(cache: Any, /, *arguments: Any, **keywords: Any) -> Any:
    """A function under `lru_cache`. Python calls it, cache and all, once for each set of arguments."""
    return foreign(cache, arguments, tuple(keywords.items()))
