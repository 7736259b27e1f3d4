"""Python's built-in functions and methods, written in the subset that the machine runs.

Python never calls these: they are translated like the user's code. An exception only has to be raised,
whatever its kind, since the step is then run again in Python. A comprehension or a `Native` says that
the order of a set need not matter, where a `for` statement says that it may.
"""

from __future__ import annotations

import copy
import dataclasses
import functools
import itertools
import operator
import typing
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from types import FunctionType
from typing import Any

from mcheck._compile.translating.names import Native, Untranslatable
from mcheck._model.runtime import choose, require, select

apply = Native("apply")  # (function, list of arguments, dict of keywords)
foreign = Native("foreign")  # (function, *arguments): Python calls it, once for each set of arguments
offer = Native("offer")  # (domain, value): make the instances for a value
identical = Native("identical")  # whether two values are one term
holds_exactly = Native("holds_exactly")  # `in`, by that equality
erase = Native("erase")  # (host, name): delete an attribute, whether it is there or not
fill = Native("fill")  # (instance, *fields): a dataclass's __init__
named_tuple = Native("named_tuple")  # (cls, *fields)
_subclassed = Native("subclassed")  # (cls, new dict or list, its factory or limit)
_setting = Native("setting")  # that factory or limit
_plain_dict, _tally, _as_set = Native("plain_dict"), Native("tally"), Native("as_set")
_best, _sorted_by = Native("best"), Native("sorted_by")  # (new list, list of its keys, descending)
_add_all, _discard_all, _discard = Native("add_all"), Native("discard_all"), Native("discard")
_append, _extend, _insert, _pop = Native("append"), Native("extend"), Native("insert"), Native("pop")
_copy, deepcopy, _combinations = Native("copy"), Native("deepcopy"), Native("combinations")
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
    if not entries:
        return _plain_dict(more)
    for key, value in more.items():
        entries[key] = value
    return entries


def merge_keywords(entries: Any, more: Any) -> Any:
    for key, value in more.items():
        assert key not in entries and type(key) is str
        entries[key] = value
    return entries


def remembered(function: Any, /, *arguments: Any, **keywords: Any) -> Any:
    """A function under `lru_cache`. Only an immutable result is the same as the cached one."""
    return {(function(*arguments, **keywords), arguments, tuple(keywords.values()))}.pop()[0]


# Built-in functions.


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
    members = list(given[0] if len(given) == 1 else given)
    if not members and default is not NOTHING:
        return default
    return _best(members, members if key is None else [key(member) for member in members], descending)


def _min(*given: Any, key: Any = None, default: Any = NOTHING) -> Any:
    return _extreme(given, key, default, False)


def _max(*given: Any, key: Any = None, default: Any = NOTHING) -> Any:
    return _extreme(given, key, default, True)


def _sorted(given: Any, /, *, key: Any = None, reverse: Any = False) -> Any:
    members = list(given)
    return _sorted_by(members, members if key is None else [key(member) for member in members], reverse)


def _sum(members: Any, /, start: Any) -> Any:
    return sum(members, start)


def _counting(members: Any, count: Any) -> Iterator[Any]:
    for member in members:
        yield count, member
        count += 1  # noqa: SIM113


def _enumerate(iterable: Any, start: Any = 0) -> Any:
    assert type(start) is int
    return _counting(iter(iterable), start)


def _in_step(iterators: Any, strict: Any) -> Iterator[Any]:
    while iterators:
        row = []
        for iterator in iterators:
            member = next(iterator, NOTHING)
            if member is NOTHING:
                assert not strict or (not row and all(next(other, NOTHING) is NOTHING for other in iterators))
                return
            row.append(member)
        yield tuple(row)


def _zip(*given: Any, strict: Any = False) -> Any:
    return _in_step([iter(members) for members in given], strict)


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
    if not isinstance(members, (list, tuple, range, str)):
        raise Untranslatable("reverses something other than a sequence")
    return _backwards(members, len(members) - 1)


def _dict(given: Any = (), /, **more: Any) -> Any:
    if hasattr(given, "keys"):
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


def iterate_atom(atom: Any) -> Any:
    return iter(foreign(tuple, atom))


def by_own_truth(self: Any) -> Any:
    truth = self.__bool__() if hasattr(self, "__bool__") else len(self) > 0
    assert type(truth) is bool
    return truth


# The standard library.


def _counter(given: Any = None, /, **more: Any) -> Any:
    if isinstance(given, dict):
        counts = _subclassed(Counter, {key: count for key, count in given.items()}, None)  # noqa: C416
    else:
        counts = _subclassed(Counter, {} if given is None else _tally(given), None)
    if more:
        counts.update(more)
    return counts


def _defaultdict(factory: Any = None, given: Any = (), /, **more: Any) -> Any:
    return _subclassed(defaultdict, {key: value for key, value in dict(given, **more).items()}, factory)  # noqa: C416


def _deque(iterable: Any = (), maxlen: Any = None) -> Any:
    assert maxlen is None or (type(maxlen) is int and maxlen >= 0)
    queue = _subclassed(deque, [], maxlen)
    queue.extend(iterable)
    return queue


def _product(*given: Any, repeat: Any = 1) -> Any:
    assert repeat >= 0
    rows: Any = [()]
    for pool in [tuple(members) for members in given] * repeat:
        rows = [row + (member,) for row in rows for member in pool]  # noqa: RUF005
    return iter(rows)


def _combinations_of(iterable: Any, r: Any) -> Any:
    return _combinations(iterable, r)


def _picks(iterable: Any, size: Any, may_follow: Any) -> Any:
    pool = tuple(iterable)
    assert size is None or size >= 0
    rows: Any = [()]
    for _ in range(len(pool) if size is None else size):
        rows = [row + (at,) for row in rows for at in range(len(pool)) if may_follow(row, at)]  # noqa: RUF005
    return iter([tuple([pool[at] for at in row]) for row in rows])


def _permutations(iterable: Any, r: Any = None) -> Any:
    return _picks(iterable, r, lambda row, at: at not in row)


def _combinations_with_replacement(iterable: Any, r: Any) -> Any:
    return _picks(iterable, r + 0, lambda row, at: not row or at >= row[-1])


def _chain(*given: Any) -> Any:
    return (member for members in given for member in members)


def _from_iterable(given: Any, /) -> Any:
    return (member for members in given for member in members)


def _pairs(members: Any) -> Iterator[Any]:
    last = next(members, NOTHING)
    for member in members:
        yield last, member
        last = member


def _pairwise(members: Any, /) -> Any:
    return _pairs(iter(members))


def _running(members: Any, function: Any, total: Any) -> Iterator[Any]:
    total = next(members, NOTHING) if total is None else total
    if total is not NOTHING:
        yield total
        for member in members:
            total = total + member if function is None else function(total, member)
            yield total


def _accumulate(iterable: Any, func: Any = None, *, initial: Any = None) -> Any:
    return _running(iter(iterable), func, initial)


def _count_from(number: Any, step: Any) -> Iterator[Any]:
    while True:
        yield number
        number += step


def _count(start: Any = 0, step: Any = 1) -> Any:
    assert type(start) is int and type(step) is int
    return _count_from(start, step)


def _islice(members: Any, stop: Any, /) -> Any:
    assert stop >= 0
    return (member for _, member in zip(range(stop), members))  # noqa: B905


def _reduce(function: Any, given: Any, total: Any = NOTHING, /) -> Any:
    members = iter(given)
    total = next(members) if total is NOTHING else total
    for member in members:
        total = function(total, member)
    return total


def _partial(function: Any, /, *first: Any, **named: Any) -> Any:
    return lambda *rest, **more: function(*first, *rest, **{**named, **more})


def _itemgetter(key: Any, /, *others: Any) -> Any:
    return lambda held: tuple([held[one] for one in (key, *others)]) if others else held[key]


def _attrgetter(name: Any, /, *others: Any) -> Any:
    return lambda held: (
        tuple([getattr(held, one) for one in (name, *others)]) if others else getattr(held, name)
    )


def _cast(typ: Any, val: Any) -> Any:
    return val


def _replace(obj: Any, /, **changes: Any) -> Any:
    kept = {
        name: getattr(obj, name) for name in foreign(replaceable_fields, type(obj)) if name not in changes
    }
    return type(obj)(**kept, **changes)


def replaceable_fields(cls: Any) -> tuple[str, ...]:
    """Python works this one out."""
    fields = dataclasses.fields(cls)
    if len(fields) != len(cls.__dataclass_fields__) or not all(field.init for field in fields):
        raise TypeError
    return tuple(field.name for field in fields)


# Methods. A class here has those of the built-in one that the machine does not do by itself.


class Tuple:
    def index(self: Any, value: Any, /) -> Any:
        for position in range(len(self)):
            if value in (self[position],):
                return position
        raise ValueError

    def count(self: Any, value: Any, /) -> Any:
        return sum(value in (member,) for member in self)


class NamedTuple(Tuple):
    def _replace(self: Any, /, **changes: Any) -> Any:
        names = self._fields
        fields = [changes.pop(names[at], self[at]) for at in range(len(names))]
        assert not changes
        return named_tuple(type(self), *fields)

    def _asdict(self: Any) -> Any:
        return dict(zip(self._fields, self, strict=True))


class List(Tuple):
    append, extend, insert, pop, copy = _append, _extend, _insert, _pop, _copy

    def remove(self: Any, value: Any, /) -> None:
        del self[self.index(value)]

    def clear(self: Any) -> None:
        del self[:]

    def reverse(self: Any) -> None:
        self[:] = self[::-1]

    def sort(self: Any, *, key: Any = None, reverse: Any = False) -> None:
        self[:] = sorted(self, key=key, reverse=reverse)


class Deque(Tuple):
    copy = _copy

    def append(self: Any, member: Any, /) -> None:
        _append(self, member)
        if _setting(self) is not None and len(self) > _setting(self):
            _pop(self, 0)

    def appendleft(self: Any, member: Any, /) -> None:
        _insert(self, 0, member)
        if _setting(self) is not None and len(self) > _setting(self):
            _pop(self)

    def extend(self: Any, members: Any, /) -> None:
        for member in members:
            self.append(member)

    def pop(self: Any) -> Any:
        return _pop(self)

    def popleft(self: Any) -> Any:
        return _pop(self, 0)

    def remove(self: Any, value: Any, /) -> None:
        del self[self.index(value)]

    def clear(self: Any) -> None:
        while self:
            _pop(self)

    def rotate(self: Any, steps: Any = 1, /) -> None:
        for _ in range(steps % len(self) if self else steps * 0):
            _insert(self, 0, _pop(self))


class Frozenset:
    copy = _copy

    def union(self: Any, /, *others: Any) -> Any:
        result = self.copy()
        for other in others:
            result = result | set(other)
        return result

    def intersection(self: Any, /, *others: Any) -> Any:
        result = self.copy()
        for other in others:
            result = result & set(other)
        return result

    def difference(self: Any, /, *others: Any) -> Any:
        result = self.copy()
        for other in others:
            result = result - set(other)
        return result

    def symmetric_difference(self: Any, other: Any, /) -> Any:
        return self ^ set(other)

    def issubset(self: Any, other: Any, /) -> Any:
        return self <= set(other)

    def issuperset(self: Any, other: Any, /) -> Any:
        return all(member in self for member in other)

    def isdisjoint(self: Any, other: Any, /) -> Any:
        return not (
            self & other if isinstance(other, (set, frozenset)) else any(one in self for one in other)
        )

    def __sub__(self: Any, other: Any) -> Any:
        return set(self) - _as_set(other)

    def __and__(self: Any, other: Any) -> Any:
        return set(self) & _as_set(other)

    def __or__(self: Any, other: Any) -> Any:
        return set(self) | _as_set(other)

    def __le__(self: Any, other: Any) -> Any:
        return self <= _as_set(other)

    def __ge__(self: Any, other: Any) -> Any:
        return self >= _as_set(other)


class Set(Frozenset):
    add, discard = Native("add"), _discard

    def remove(self: Any, member: Any, /) -> None:
        assert member in self
        _discard(self, member)

    def pop(self: Any) -> Any:
        member = next(iter(self))
        _discard(self, member)
        return member

    def clear(self: Any) -> None:
        _discard_all(self, self)

    def update(self: Any, /, *others: Any) -> None:
        for other in others:
            _add_all(self, other)

    def difference_update(self: Any, /, *others: Any) -> None:
        for other in others:
            _discard_all(self, other)

    def intersection_update(self: Any, /, *others: Any) -> None:
        _discard_all(self, self - self.intersection(*others))

    def __iand__(self: Any, other: Any) -> Any:
        assert isinstance(other, (set, frozenset))
        self.intersection_update(other)
        return self

    def __ixor__(self: Any, other: Any) -> Any:
        assert isinstance(other, (set, frozenset))
        common = self & other
        _add_all(self, other)
        _discard_all(self, common)
        return self


class DictView:
    def isdisjoint(self: Any, other: Any, /) -> Any:
        return _as_set(self).isdisjoint(other)

    def __contains__(self: Any, entry: Any) -> Any:
        return entry in list(self)

    def __sub__(self: Any, other: Any) -> Any:
        return _as_set(self) - set(other)

    def __and__(self: Any, other: Any) -> Any:
        return _as_set(self) & set(other)

    def __or__(self: Any, other: Any) -> Any:
        return _as_set(self) | set(other)

    def __le__(self: Any, other: Any) -> Any:
        return _as_set(self) <= _as_set(other)

    def __ge__(self: Any, other: Any) -> Any:
        return _as_set(self) >= _as_set(other)


class Dict:
    get, setdefault, copy = Native("get"), Native("setdefault"), _copy
    keys, values, items = Native("keys"), Native("values"), Native("items")

    def pop(self: Any, key: Any, default: Any = NOTHING, /) -> Any:
        value = self.get(key, NOTHING)
        if value is NOTHING:
            assert default is not NOTHING
            return default
        del self[key]
        return value

    def popitem(self: Any) -> Any:
        key = list(self)[-1]
        return key, self.pop(key)

    def clear(self: Any) -> None:
        for key in list(self):
            del self[key]

    def update(self: Any, given: Any = (), /, **more: Any) -> None:
        for key, value in given.items() if hasattr(given, "keys") else given:
            self[key] = value
        for key, value in more.items():
            self[key] = value

    def __or__(self: Any, other: Any) -> Any:
        assert type(other) is dict or type(other) is type(self)
        merged = self.copy()
        merged.update(other)
        return merged

    def __ior__(self: Any, other: Any) -> Any:
        self.update(other)
        return self


class Defaultdict(Dict):
    def __missing__(self: Any, key: Any) -> Any:
        value = self[key] = _setting(self)()
        return value


class Counts(Dict):
    def __missing__(self: Any, key: Any) -> Any:
        return 0

    def total(self: Any) -> Any:
        return sum(self.values())

    def elements(self: Any) -> Any:
        return (key for key, count in self.items() for _ in range(count))

    def most_common(self: Any, n: Any = None) -> Any:
        assert n is None or n >= 0
        return sorted(self.items(), key=lambda entry: entry[1], reverse=True)[:n]

    def update(self: Any, given: Any = None, /, **more: Any) -> None:
        for key, count in [*Counter(given).items(), *more.items()]:
            assert type(count) is int
            self[key] = count + self[key]

    def subtract(self: Any, given: Any = None, /, **more: Any) -> None:
        for key, count in [*Counter(given).items(), *more.items()]:
            self[key] -= count

    def __pos__(self: Any) -> Any:
        return _subclassed(Counter, {key: count for key, count in self.items() if count > 0}, None)

    def __add__(self: Any, other: Any) -> Any:
        return _combined(self, other, lambda ours, theirs: ours + theirs)

    def __sub__(self: Any, other: Any) -> Any:
        return _combined(self, other, lambda ours, theirs: ours - theirs)

    def __or__(self: Any, other: Any) -> Any:
        return _combined(self, other, max)

    def __and__(self: Any, other: Any) -> Any:
        return _combined(self, other, min)

    def __iadd__(self: Any, other: Any) -> Any:
        assert type(other) is Counter
        self.update(other)
        return _keeping_positive(self)

    def __isub__(self: Any, other: Any) -> Any:
        assert type(other) is Counter
        self.subtract(other)
        return _keeping_positive(self)

    def __ior__(self: Any, other: Any) -> Any:
        raise Untranslatable("uses |= on a Counter")

    def __le__(self: Any, other: Any) -> Any:
        assert type(other) is Counter
        return all(self[key] <= other[key] for counts in (self, other) for key in counts)

    def __ge__(self: Any, other: Any) -> Any:
        assert type(other) is Counter
        return other <= self


def _combined(one: Any, other: Any, function: Any) -> Any:
    assert type(other) is Counter
    keys = [*one, *[key for key in other if key not in one]]
    counts = {key: count for key in keys if (count := function(one[key], other[key])) > 0}
    return _subclassed(Counter, counts, None)


def _keeping_positive(counts: Any) -> Any:
    for key in [key for key, count in counts.items() if not count > 0]:
        del counts[key]
    return counts


def is_stopped(agent: Any) -> Any:
    return agent.id in agent._mc_net._stopped


def through_class(cls: Any, name: Any, first: Any, /, *others: Any) -> Any:
    """A method that is called as `set.union(a, b)`."""
    assert type(first) is cls
    return getattr(first, name)(*others)


METHODS: dict[type, type] = {
    tuple: Tuple, list: List, deque: Deque, frozenset: Frozenset, set: Set, dict: Dict, Counter: Counts,
    defaultdict: Defaultdict, type({}.keys()): DictView,
}  # fmt: skip
CLASS_METHODS = {(dict, "fromkeys"): _fromkeys, (itertools.chain, "from_iterable"): _from_iterable}
FUNCTIONS: dict[Any, Any] = {
    **{cls: Native(cls.__name__) for cls in (list, tuple, set, frozenset, range, type)},
    **{function: Native(function.__name__) for function in (len, isinstance, getattr, setattr, iter, next)},
    min: Native("min", _min), max: Native("max", _max), sorted: Native("sorted", _sorted), sum: Native("sum", _sum),
    choose: Native("choose", _choose), require: Native("require"), select: _select,
    any: _any, all: _all, bool: _bool, abs: _abs, divmod: _divmod, int: _int, hasattr: _hasattr, dict: _dict,
    enumerate: _enumerate, zip: _zip, map: _map, filter: _filter, reversed: _reversed, str.join: join,
    Counter: _counter, defaultdict: _defaultdict, deque: _deque,
    itertools.combinations: Native("combinations", _combinations_of), itertools.product: _product,
    itertools.permutations: _permutations, itertools.combinations_with_replacement: _combinations_with_replacement,
    itertools.chain: _chain, itertools.pairwise: _pairwise, itertools.accumulate: _accumulate,
    itertools.count: _count, itertools.islice: _islice, functools.reduce: _reduce, functools.partial: _partial,
    operator.itemgetter: _itemgetter, operator.attrgetter: _attrgetter, typing.cast: _cast,
    copy.copy: _copy, copy.deepcopy: deepcopy, dataclasses.replace: _replace,
}  # fmt: skip
