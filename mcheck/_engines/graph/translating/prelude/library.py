"""The functions of the standard library that protocols often use."""

from __future__ import annotations

import copy
import dataclasses
import functools
import heapq
import itertools
import operator
import typing
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from typing import Any

from mcheck._engines.graph.translating.prelude.primitives import (
    NOTHING,
    combinations,
    deep_copy,
    foreign,
    is_foreign,
    is_iterator,
    own_field,
    replace_field,
    shallow_copy,
    stats,
    subclassed,
)
from mcheck._values.assigned import ASSIGNED


def _counter(given: Any = None, /, **more: Any) -> Any:
    if not is_iterator(given) and isinstance(given, dict):
        counts = subclassed(Counter, {key: count for key, count in given.items()}, None)  # noqa: C416
    else:
        assert is_iterator(given) or not hasattr(given, "items")  # Python looks for any Mapping
        counts = subclassed(Counter, {} if given is None else stats(given), None)
    if more:
        counts.update(more)
    return counts


def _defaultdict(factory: Any = None, given: Any = (), /, **more: Any) -> Any:
    return subclassed(defaultdict, {key: value for key, value in dict(given, **more).items()}, factory)  # noqa: C416


def _deque(iterable: Any = (), maxlen: Any = None) -> Any:
    assert maxlen is None or (type(maxlen) is int and maxlen >= 0)
    queue = subclassed(deque, [], maxlen)
    queue.extend(iterable)
    return queue


def _rows(pools: Any) -> Iterator[Any]:
    """Counts like an odometer. None of these is built whole, since a caller may want only its first row."""
    if not all(pools):
        return
    picks, row = [0] * len(pools), [pool[0] for pool in pools]
    while True:
        yield tuple(row)
        at = len(pools) - 1
        while at >= 0 and picks[at] == len(pools[at]) - 1:
            picks[at], row[at] = 0, pools[at][0]
            at -= 1
        if at < 0:
            return
        picks[at] += 1
        row[at] = pools[at][picks[at]]


def _product(*given: Any, repeat: Any = 1) -> Any:
    assert repeat >= 0
    return _rows([tuple(members) for members in given] * repeat if repeat else [])


def _arrangements(row: Any, left: Any, size: Any) -> Iterator[Any]:
    if not size:
        yield row
    for at in range(len(left) if 0 < size <= len(left) else 0):
        yield from _arrangements(row + (left[at],), left[:at] + left[at + 1 :], size - 1)  # noqa: RUF005


def _permutations(iterable: Any, r: Any = None) -> Any:
    pool = tuple(iterable)
    assert r is None or (type(r) is int and r >= 0)
    return _arrangements((), pool, len(pool) if r is None else r)


def _selections(row: Any, pool: Any, first: Any, size: Any, step: Any) -> Iterator[Any]:
    """`step` is 0 if a member may be taken again, and otherwise 1."""
    if not size:
        yield row
    for at in range(first, len(pool) - step * (size - 1) if size else 0):
        yield from _selections(row + (pool[at],), pool, at + step, size - 1, step)  # noqa: RUF005


def _combinations(iterable: Any, r: Any) -> Any:
    pool = tuple(iterable)
    assert type(r) is int and r >= 0
    return combinations(pool, r) or _selections((), pool, 0, r, 1)


def _combinations_with_replacement(iterable: Any, r: Any) -> Any:
    assert type(r) is int and r >= 0
    return _selections((), tuple(iterable), 0, r, 0)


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


def _islice(members: Any, first: Any, /, *last: Any) -> Any:
    start, stop = (first, *last) if last else (0, first)
    assert 0 <= start <= stop
    return (member for at, member in zip(range(stop), members) if at >= start)  # noqa: B905


def _rise(heap: Any, position: Any) -> None:
    while position > 0 and heap[position] < heap[(position - 1) // 2]:
        parent = (position - 1) // 2
        heap[position], heap[parent], position = heap[parent], heap[position], parent


def _heappush(heap: Any, item: Any, /) -> None:
    assert type(heap) is list
    heap.append(item)
    _rise(heap, len(heap) - 1)


def _heappop(heap: Any, /) -> Any:
    """The gap at the top sinks to a leaf, where the last item fills it. That leaves ties as `heapq` does."""
    assert type(heap) is list
    least, last, gap = heap[0], heap.pop(), 0
    if heap:
        while (child := 2 * gap + 1) < len(heap):
            if child + 1 < len(heap) and not heap[child] < heap[child + 1]:
                child += 1
            heap[gap], gap = heap[child], child
        heap[gap] = last
        _rise(heap, gap)
    return least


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


def _copy(x: Any) -> Any:
    return foreign(copy.copy, x) if is_foreign(x, False) else shallow_copy(x)


def deepcopy(x: Any) -> Any:
    return foreign(copy.deepcopy, x) if is_foreign(x, True) else deep_copy(x)


def assign_model_field(name: Any, model: Any, value: Any) -> None:
    """Lending the whole model for each assignment would cost many times more than the step."""
    replace_field(model, name, value)
    if (assigned := own_field(model, ASSIGNED)) is not None:
        assigned.add(name)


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


FUNCTIONS: dict[Any, Any] = {
    Counter: _counter, defaultdict: _defaultdict, deque: _deque,
    itertools.combinations: _combinations, itertools.product: _product,
    itertools.combinations_with_replacement: _combinations_with_replacement,
    itertools.permutations: _permutations, itertools.chain: _chain, itertools.pairwise: _pairwise,
    itertools.accumulate: _accumulate, itertools.count: _count, itertools.islice: _islice,
    heapq.heappush: _heappush, heapq.heappop: _heappop,
    functools.reduce: _reduce, functools.partial: _partial,
    operator.itemgetter: _itemgetter, operator.attrgetter: _attrgetter, typing.cast: _cast,
    copy.copy: _copy, copy.deepcopy: deepcopy, dataclasses.replace: _replace,
}  # fmt: skip
CLASS_METHODS: dict[tuple[type, str], Any] = {(itertools.chain, "from_iterable"): _from_iterable}
