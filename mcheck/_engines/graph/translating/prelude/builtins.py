"""Built-in functions, with mcheck's own."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from mcheck._engines.graph.translating.prelude.names import Native, Untranslatable
from mcheck._engines.graph.translating.prelude.primitives import (
    NOTHING,
    best,
    foreign,
    have_same_contents,
    is_foreign,
    is_iterator,
    members_of,
    merge,
    sorted_by,
    version,
)
from mcheck._runtime.execution import choose, require, select


def _any(members: Any, /) -> Any:
    return any(member for member in members)


def _all(members: Any, /) -> Any:
    return all(member for member in members)


def _bool(value: Any = False, /) -> Any:
    return not not value  # noqa: SIM208


def _abs(number: Any, /) -> Any:
    return (-number if number < 0 else number) if type(number) is int else foreign(abs, number)


def _divmod(a: Any, b: Any, /) -> Any:
    return (a // b, a % b) if type(a) is int and type(b) is int else foreign(divmod, a, b)


def _int(value: Any = 0, /, *base: Any) -> Any:
    return value if type(value) is int and not base else foreign(int, value, *base)


def _hasattr(obj: Any, name: Any, /) -> Any:
    return getattr(obj, name, NOTHING) is not NOTHING


def _extreme(given: Any, key: Any, default: Any, descending: bool) -> Any:
    assert len(given) == 1 or (given and default is NOTHING)
    source = given[0] if len(given) == 1 else given
    if key is not None:  # each key comes before the next member
        pairs = [(member, key(member)) for member in source]
        members, keys = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
    else:
        members = keys = list(source)
    return best(members, keys, descending) if members or default is NOTHING else default


def _min(*given: Any, key: Any = None, default: Any = NOTHING) -> Any:
    return _extreme(given, key, default, False)


def _max(*given: Any, key: Any = None, default: Any = NOTHING) -> Any:
    return _extreme(given, key, default, True)


def _sorted(given: Any, /, *, key: Any = None, reverse: Any = False) -> Any:
    assert isinstance(reverse, int)
    members = list(given)
    return sorted_by(members, members if key is None else [key(member) for member in members], reverse)


def _sum(members: Any, /, start: Any) -> Any:
    return sum(members, start)


def _counting(members: Any, count: Any) -> Iterator[Any]:
    for member in members:
        yield count, member
        count += 1


def _enumerate(iterable: Any, start: Any = 0) -> Any:
    assert type(start) is int
    return _counting(iter(iterable), start)


def _in_step(iterators: Any, strict: Any, first_shared: Any) -> Iterator[Any]:
    while iterators:
        row: list[Any] = []
        for iterator in iterators:
            member = next(iterator, NOTHING)
            if member is NOTHING:
                assert not strict or (not row and all(next(other, NOTHING) is NOTHING for other in iterators))
                assert len(row) <= first_shared  # asked again, Python would take more from that one
                return
            row.append(member)
        yield tuple(row)


def _zip(*given: Any, strict: Any = False) -> Any:
    shared = [at for at in range(len(given)) if is_iterator(given[at])]
    return _in_step([iter(members) for members in given], strict, shared[0] if shared else len(given))


def _map(function: Any, first: Any, /, *others: Any) -> Any:
    if others:
        return (function(*row) for row in zip(first, *others))  # noqa: B905
    return (function(member) for member in first)


def _filter(keep: Any, members: Any, /) -> Any:
    return (member for member in members if (member if keep is None else keep(member)))


def _backwards(members: Any, position: Any) -> Iterator[Any]:
    while 0 <= position < len(members):
        yield members[position]
        position -= 1


def _reversed(members: Any, /) -> Any:
    if is_foreign(members, False):
        return foreign(reversed, members)
    if not isinstance(members, (list, tuple, range, str)):
        raise Untranslatable("reverses something other than a sequence")
    return _backwards(members, len(members) - 1)


def _dict(given: Any = (), /, **more: Any) -> Any:
    if not is_iterator(given) and hasattr(given, "keys"):
        return merge(merge({}, given), more)
    return merge({key: value for key, value in given}, more)  # noqa: C416


def _fromkeys(keys: Any, value: Any = None, /) -> Any:
    return {key: value for key in keys}  # noqa: C420


def _select(members: Any, keep: Any) -> Any:
    return [member for member in members if keep(member)]


def _choose(options: Any, label: Any = None) -> Any:
    return choose(options)


def join(separator: Any, parts: Any, /) -> Any:
    return foreign(str.join, separator, tuple(parts))


def _while_unchanged(held: Any, first: Any, members: Any) -> Iterator[Any]:
    for at in range(len(members) + 1):
        assert version(held) == first and have_same_contents(foreign(members_of, held), members)
        if at < len(members):
            yield members[at]


def iterate_foreign(held: Any) -> Any:
    """Python gives all the members at once, so a loop over something that can change has to watch it."""
    members, first = foreign(members_of, held), version(held)
    return iter(members) if first is None else _while_unchanged(held, first, members)


def by_own_truth(self: Any) -> Any:
    truth = self.__bool__() if hasattr(self, "__bool__") else len(self) > 0
    assert type(truth) is bool
    return truth


FUNCTIONS: dict[Any, Any] = {
    **{cls: Native(cls.__name__) for cls in (list, tuple, set, frozenset, range, type)},
    **{function: Native(function.__name__) for function in (len, isinstance, getattr, setattr, iter, next)},
    min: Native("min", _min), max: Native("max", _max), sum: Native("sum", _sum),
    sorted: Native("sorted", _sorted), choose: Native("choose", _choose), require: Native("require"),
    select: _select, any: _any, all: _all, bool: _bool, abs: _abs, divmod: _divmod, int: _int,
    hasattr: _hasattr, dict: _dict, enumerate: _enumerate, zip: _zip, map: _map, filter: _filter,
    reversed: _reversed, str.join: join,
}  # fmt: skip
RAISING_EXACTLY = (_abs, _divmod, _int)
CLASS_METHODS: dict[tuple[type, str], Any] = {(dict, "fromkeys"): _fromkeys}
