"""The functions that the machine has in C, and the helpers that generated code calls."""

from __future__ import annotations

from itertools import islice
from types import FunctionType
from typing import Any

from mcheck._engines.graph.translating.prelude.names import Native, Untranslatable

apply = Native("apply")  # (function, list of arguments, dict of keywords)
throw, is_caught = Native("throw"), Native("is_caught")  # whether a handler waits for an exception from here
is_foreign = Native("is_foreign")  # (value, at any depth): whether only Python knows what it does
version = Native("version")  # of a library's object, which grows when Python changes it
offer = Native("offer")  # (domain, value): make the instances for a value
identical = Native("identical")  # whether two values are one term
have_same_contents = Native("have_same_contents")  # the same for values that can change
holds_exactly = Native("holds_exactly")  # `in`, by that equality
erase = Native("erase")  # (host, name): delete an attribute, whether it is there or not
fill = Native("fill")  # (instance, *fields): a dataclass's __init__
own_field = Native("own_field")  # (instance, name): None if it has no such field
replace_field = Native("replace_field")  # (instance, name, value), past any __setattr__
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
shallow_copy, deep_copy = Native("copy"), Native("deepcopy")
combinations = Native("combinations")  # None if there are too many to build before the first is asked for
is_iterator = Native("is_iterator")  # the machine knows no class for one, so ask this before `isinstance`
NOTHING: Any = object()
_MOST_MEMBERS = 10_000  # Python hands them over all at once, where the step may want only the first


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


def by_name(function: Any, /, *arguments: Any, **keywords: Any) -> Any:
    return foreign(function, *arguments, *keywords.values(), tuple(keywords), with_names)


def with_names(given: tuple[Any, ...]) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """Python undoes what `by_name` did, if it did."""
    if not given or given[-1] is not with_names:
        return given, {}
    *values, names, _ = given
    count = len(values) - len(names)
    return tuple(values[:count]), dict(zip(names, values[count:], strict=True))


# (function, *arguments): Python calls it, once for each value of the arguments.
foreign = Native("foreign", by_name)


def members_of(iterable: Any) -> tuple[Any, ...]:
    """Python works this one out, and the next two."""
    members = tuple(islice(iterable, _MOST_MEMBERS + 1))
    if len(members) > _MOST_MEMBERS:
        raise Untranslatable("loops over very many members of a library's object")
    return members


def equals(one: Any, other: Any) -> bool:
    """The machine takes `!=` for the opposite of `==`, and has containers compare either way round."""
    (answer,) = {bool(one == other), bool(other == one), not one != other}  # noqa: SIM202
    return answer


def catches(wanted: Any, raised: type) -> bool:
    """Whether an `except` clause matches, which goes by inheritance alone."""
    classes = wanted if type(wanted) is tuple else (wanted,)
    if not all(issubclass(cls, BaseException) for cls in classes):
        raise TypeError
    return any(cls in raised.__mro__ for cls in classes)
