"""Methods. A class here has those of the built-in one that the machine does not do by itself."""

from __future__ import annotations

import sys
from collections import Counter, defaultdict, deque
from typing import Any

from mcheck._engines.graph.translating.prelude.names import Native, Untranslatable
from mcheck._engines.graph.translating.prelude.primitives import (
    NOTHING,
    add_all,
    as_set,
    discard_all,
    foreign,
    is_iterator,
    list_append,
    list_extend,
    list_insert,
    list_pop,
    named_tuple,
    put_all,
    set_discard,
    setting,
    shallow_copy,
    subclassed,
)

# Python makes an exception by calling the real method, mostly on an empty container.
_INDEX = {cls: cls.index for cls in (tuple, list, deque)}
_LIST_REMOVE, _SET_REMOVE, _DICT_POP = list.remove, set.remove, dict.pop
_DEQUE_REMOVE, _DEQUE_POP, _POPLEFT = deque.remove, deque.pop, deque.popleft
_SUBSET_STOPS_EARLY = sys.version_info >= (3, 12)


class Tuple:
    def index(self: Any, value: Any, /) -> Any:
        for position in range(len(self)):
            if value in (self[position],):
                return position
        return foreign(_INDEX[type(self)], self, value)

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
    append, extend, insert, pop, copy = list_append, list_extend, list_insert, list_pop, shallow_copy

    def remove(self: Any, value: Any, /) -> None:
        if value not in self:
            foreign(_LIST_REMOVE, [], value)
        del self[self.index(value)]

    def clear(self: Any) -> None:
        del self[:]

    def reverse(self: Any) -> None:
        self[:] = self[::-1]

    def sort(self: Any, *, key: Any = None, reverse: Any = False) -> None:
        members = self[:]
        if key is not None:
            del self[:]  # as the key function finds it
        members = sorted(members, key=key, reverse=reverse)
        assert key is None or not self
        self[:] = members


class Deque(Tuple):
    copy = shallow_copy

    def append(self: Any, member: Any, /) -> None:
        list_append(self, member)
        if setting(self) is not None and len(self) > setting(self):
            list_pop(self, 0)

    def appendleft(self: Any, member: Any, /) -> None:
        list_insert(self, 0, member)
        if setting(self) is not None and len(self) > setting(self):
            list_pop(self)

    def extend(self: Any, members: Any, /) -> None:
        for member in members:
            self.append(member)

    def pop(self: Any) -> Any:
        return list_pop(self) if self else foreign(_DEQUE_POP, deque())

    def popleft(self: Any) -> Any:
        return list_pop(self, 0) if self else foreign(_POPLEFT, deque())

    def remove(self: Any, value: Any, /) -> None:
        if value not in self:
            foreign(_DEQUE_REMOVE, deque(), value)
        del self[self.index(value)]

    def clear(self: Any) -> None:
        while self:
            list_pop(self)

    def rotate(self: Any, steps: Any = 1, /) -> None:
        """A whole turn stands for none, since even that ends a loop over the deque."""
        for _ in range(steps % len(self) or len(self) if self else steps * 0):
            list_insert(self, 0, list_pop(self))


def _until_all_met(wanted: Any, iterator: Any) -> Any:
    """Python takes no more from an iterator once it has met every member of the set."""
    met = set()
    for member in iterator:
        if member in wanted:
            met.add(member)
            if len(met) == len(wanted):
                break
    return met


class Frozenset:
    copy = shallow_copy

    def union(self: Any, /, *others: Any) -> Any:
        result = self.copy()
        for other in others:
            result = result | set(other)
        return result

    def intersection(self: Any, /, *others: Any) -> Any:
        result = self.copy()
        for other in others:
            result = result & (_until_all_met(result, other) if is_iterator(other) else set(other))
        return result

    def difference(self: Any, /, *others: Any) -> Any:
        result = self.copy()
        for other in others:
            result = result - set(other)
        return result

    def symmetric_difference(self: Any, other: Any, /) -> Any:
        return self ^ set(other)

    def issubset(self: Any, other: Any, /) -> Any:
        stops_early = _SUBSET_STOPS_EARLY and is_iterator(other)
        return self <= (_until_all_met(self, other) if stops_early else set(other))

    def issuperset(self: Any, other: Any, /) -> Any:
        return all(member in self for member in other)

    def isdisjoint(self: Any, other: Any, /) -> Any:
        return not (
            any(one in self for one in other)
            if is_iterator(other) or not isinstance(other, (set, frozenset))
            else self & other
        )

    def __sub__(self: Any, other: Any) -> Any:
        return set(self) - as_set(other)

    def __and__(self: Any, other: Any) -> Any:
        return set(self) & as_set(other)

    def __or__(self: Any, other: Any) -> Any:
        return set(self) | as_set(other)

    def __le__(self: Any, other: Any) -> Any:
        return self <= as_set(other)

    def __ge__(self: Any, other: Any) -> Any:
        return self >= as_set(other)


class Set(Frozenset):
    add, discard = Native("add"), set_discard

    def remove(self: Any, member: Any, /) -> None:
        if member not in self:
            foreign(_SET_REMOVE, set(), member)
        set_discard(self, member)

    def pop(self: Any) -> Any:
        member = next(iter(self))
        set_discard(self, member)
        return member

    def clear(self: Any) -> None:
        discard_all(self, self)

    def update(self: Any, /, *others: Any) -> None:
        for other in others:
            add_all(self, other)

    def difference_update(self: Any, /, *others: Any) -> None:
        for other in others:
            discard_all(self, other)

    def intersection_update(self: Any, /, *others: Any) -> None:
        discard_all(self, self - self.intersection(*others))

    def __iand__(self: Any, other: Any) -> Any:
        assert isinstance(other, (set, frozenset))
        self.intersection_update(other)
        return self

    def __ixor__(self: Any, other: Any) -> Any:
        assert isinstance(other, (set, frozenset))
        common = self & other
        add_all(self, other)
        discard_all(self, common)
        return self


class DictView:
    def isdisjoint(self: Any, other: Any, /) -> Any:
        return as_set(self).isdisjoint(other)

    def __contains__(self: Any, entry: Any) -> Any:
        if isinstance(entry, tuple) and len(entry) == 2:
            set(entry[:1])  # Python looks the key up, which raises if it has no hash
        return entry in list(self)

    def __sub__(self: Any, other: Any) -> Any:
        return as_set(self) - set(other)

    def __and__(self: Any, other: Any) -> Any:
        return as_set(self) & set(other)

    def __or__(self: Any, other: Any) -> Any:
        return as_set(self) | set(other)

    def __le__(self: Any, other: Any) -> Any:
        return as_set(self) <= as_set(other)

    def __ge__(self: Any, other: Any) -> Any:
        return as_set(self) >= as_set(other)


class Dict:
    get, setdefault, copy = Native("get"), Native("setdefault"), shallow_copy
    keys, values, items = Native("keys"), Native("values"), Native("items")
    clear = Native("clear")

    def pop(self: Any, key: Any, default: Any = NOTHING, /) -> Any:
        value = self.get(key, NOTHING)
        if value is NOTHING:
            return foreign(_DICT_POP, {}, key) if default is NOTHING else default
        del self[key]
        return value

    def popitem(self: Any) -> Any:
        key = list(self)[-1]
        return key, self.pop(key)

    def update(self: Any, given: Any = (), /, **more: Any) -> None:
        if not is_iterator(given) and hasattr(given, "keys"):
            put_all(self, given)
        else:
            for key, value in given:
                self[key] = value
        put_all(self, more)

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
        value = self[key] = setting(self)()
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
        for key, count in _counts(given, more):
            assert type(count) is int
            self[key] = count + self[key]

    def subtract(self: Any, given: Any = None, /, **more: Any) -> None:
        for key, count in _counts(given, more):
            self[key] -= count

    def __pos__(self: Any) -> Any:
        return subclassed(Counter, {key: count for key, count in self.items() if count > 0}, None)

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


def _counts(given: Any, more: Any) -> Any:
    """An iterator may look at the Counter that it is added to, so its members come one at a time."""
    if is_iterator(given):
        assert not more
        return ((key, 1) for key in given)
    return [*Counter(given).items(), *more.items()]


def _combined(one: Any, other: Any, function: Any) -> Any:
    assert type(other) is Counter
    keys = [*one, *[key for key in other if key not in one]]
    counts = {key: count for key in keys if (count := function(one[key], other[key])) > 0}
    return subclassed(Counter, counts, None)


def _keeping_positive(counts: Any) -> Any:
    for key in [key for key, count in counts.items() if not count > 0]:
        del counts[key]
    return counts


def through_class(cls: Any, name: Any, first: Any, /, *others: Any) -> Any:
    """A method that is called as `set.union(a, b)`."""
    assert type(first) is cls
    return getattr(first, name)(*others)


RAISING_EXACTLY = (Tuple.index, List.remove, Deque.remove, Deque.pop, Deque.popleft, Set.remove, Dict.pop)
METHODS: dict[type, type] = {
    tuple: Tuple, list: List, deque: Deque, frozenset: Frozenset, set: Set, dict: Dict, Counter: Counts,
    defaultdict: Defaultdict, type({}.keys()): DictView,
}  # fmt: skip
