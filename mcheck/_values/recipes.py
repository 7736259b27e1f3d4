"""Objects with contents in C, as recipes that rebuild them.

These are pickle's recipes, except where pickle is known to leave something out.
"""

from __future__ import annotations

import copyreg
import ctypes
import gc
import re
import sys
from collections import OrderedDict, deque
from collections.abc import Iterator
from functools import lru_cache, partial, reduce
from inspect import isdatadescriptor
from io import IOBase
from itertools import count, islice, repeat
from operator import attrgetter, length_hint, or_
from types import BuiltinFunctionType, GetSetDescriptorType, MemberDescriptorType, UnionType
from typing import Any, TypeAlias

from mcheck._runtime.errors import Abort
from mcheck._runtime.hosts import fields, own_dict, set_field, slot_names
from mcheck._runtime.origins import is_users_module
from mcheck._runtime.references import ATOMS, same
from mcheck._runtime.stored import stored_as
from mcheck._values.codec import Uncapturable, is_frozen, is_nan, python_base

Recipe: TypeAlias = tuple[Any, ...]

_SHARED_BYTES = 1_000  # numpy makes a larger array inside the very bytes that it is unpickled from
DICT_ITERATORS = {
    type(walk(getattr({0: 0}, part)())): (part, walk is reversed)
    for part in ("keys", "values", "items")
    for walk in (iter, reversed)
}
DEQUE_ITERATORS = (type(iter(deque[int]())), type(reversed(deque[int]())))
_CLAMPING_ITERATORS = (type(iter([0])), type(reversed([0])), type(iter(bytearray())))
ORDERED_ITERATOR = type(iter(OrderedDict[int, int]()))
_UNREADABLE = object()
_WORD = ctypes.sizeof(ctypes.c_size_t)


def recipe_for(obj: Any) -> Recipe | None:
    """A function, its arguments, a state, items, pairs and any attributes. None if it goes by its name."""
    try:
        # Exceptions come first: importing Dask registers a reducer for each, with its traceback.
        recipe = _error(obj) or _endless(obj) or _union(obj) or _iterator(obj) or _array(obj) or _pickled(obj)
    except Uncapturable:
        raise
    except Exception:
        raise _not_captured(obj, "contents") from None
    if isinstance(recipe, str):
        return None
    build, arguments, state, items, pairs = (*recipe, None, None, None)[:5]
    if type(obj) is partial and state:  # it makes its `__dict__` when that is first looked at
        state = (*state[:3], state[3] or None)
    recipe = build, arguments, state, tuple(items or ()), tuple(pairs or ())
    added = _added_attributes(obj, state)
    added += _dropped_attributes(obj, recipe, added)
    return (*recipe, added) if added else recipe


def finish(obj: Any, state: Any, items: Any, pairs: Any, added: Any = ()) -> Any:
    """Carry out the rest of a recipe, on what its function gave."""
    if state is not None and hasattr(obj, "__setstate__"):
        obj.__setstate__(state)
    elif state is not None:
        for part in state if type(state) is tuple else (state,):
            for name, value in (part or {}).items():
                object.__setattr__(obj, name, value)
    for item in items:
        obj.append(item)
    for key, value in pairs:
        obj[key] = value
    for name, value in added:
        set_field(obj, name, value)
    return obj


def _pickled(obj: Any) -> Any:
    reducer = copyreg.dispatch_table.get(type(obj))
    return reducer(obj) if reducer else obj.__reduce_ex__(4)


def _added_attributes(obj: Any, state: Any) -> tuple[tuple[str, Any], ...]:
    """What the user's subclass keeps beside its parent's contents, unless the recipe has it."""
    own = [cls for cls in type(obj).__mro__ if is_users_module(cls.__module__)]
    if not own:
        return ()
    parts = [part for part in (state if type(state) is tuple else (state,)) if type(part) is dict]
    return tuple(
        (name, value)
        for name, value in fields(obj).items()
        if name in own_dict(obj) or any(name in vars(cls) for cls in own)
        if not any(name in part for part in parts)
    )


@lru_cache(maxsize=1024)
def _shown_by(cls: type) -> list[str] | None:
    """The attributes that a class works out in C. None if its recipe is not to be tried out.

    That is so for a value, for what has no contents in C, for what has a recipe of mcheck's or a registered
    one, and if a trial would run the user's code.
    """
    numpy: Any = sys.modules.get("numpy")
    own = {name for base in cls.__mro__ if is_users_module(base.__module__) for name in vars(base)}
    if (
        is_frozen(cls)
        or python_base(cls)
        or (issubclass(cls, BaseException | Iterator | partial) and not issubclass(cls, IOBase))
    ):
        return None
    if cls in copyreg.dispatch_table or own & {
        "__new__",
        "__setstate__",
        "__reduce__",
        "__reduce_ex__",
        "__del__",
    }:
        return None
    if numpy and issubclass(cls, numpy.ndarray):  # the rest is about where it lies in memory
        return None if cls is numpy.ndarray else ["dtype", "flags.writeable"]
    return [
        name
        for base in cls.__mro__
        for name, member in vars(base).items()
        if type(member) in (GetSetDescriptorType, MemberDescriptorType)
        and not (name.startswith("__") or name in slot_names(cls))
    ]


def _dropped_attributes(obj: Any, recipe: Recipe, added: Any) -> tuple[tuple[str, Any], ...]:
    """Try a recipe out. Gives the attributes that it loses, and refuses if any of those is kept in C."""
    cls: type = type(obj)
    shown, (build, arguments, state, items, pairs) = _shown_by(cls), recipe
    if shown is None or not (shown or fields(obj)):
        return ()
    if isinstance(build, type) and is_users_module(build.__module__):
        return ()
    try:
        # `__setstate__` may take its argument apart.
        copy = finish(build(*arguments), dict(state) if type(state) is dict else state, items, pairs, added)
    except Exception:
        raise _not_captured(obj, "contents") from None
    for name in list(shown):
        ours, theirs = _shown(obj, name), _shown(copy, name)
        if not _is_alike(ours, theirs):
            raise _not_captured(obj, name)
        if ours is _UNREADABLE or not (type(ours) in ATOMS or is_frozen(type(ours))):
            shown.remove(name)  # it says nothing, and may be slow
    kept = fields(copy)
    return tuple(
        pair for pair in fields(obj).items() if not _is_alike(pair[1], kept.get(pair[0], _UNREADABLE))
    )


def _shown(obj: Any, name: str) -> Any:
    try:
        return attrgetter(name)(obj)
    except Exception:
        return _UNREADABLE


def _is_alike(ours: Any, theirs: Any) -> bool:
    """Mutable objects of one class are taken to be, since the recipe has them."""
    kind = type(ours)
    if kind is tuple and type(theirs) is tuple:
        return len(ours) == len(theirs) and all(map(_is_alike, ours, theirs))
    is_plain = kind in ATOMS or (is_frozen(kind) and not issubclass(kind, tuple))
    return kind is type(theirs) and (not is_plain or bool(ours == theirs) or is_nan(ours))


def _not_captured(obj: Any, part: str) -> Uncapturable:
    return Uncapturable(
        f"a {type(obj).__module__}.{type(obj).__qualname__}, whose {part} cannot be captured. Keep it out of "
        "the state, or say how to save and restore it with mcheck.capture()"
    )


# Exceptions.


def _error(obj: Any) -> Recipe | None:
    """Pickle calls the class with `args`, which few subclasses allow, and drops what was assigned since."""
    cls = type(obj)
    if not issubclass(cls, BaseException):
        return None
    base: Any = next(base for base in cls.__mro__ if type(vars(base).get("__new__")) is BuiltinFunctionType)
    if base.__module__ == "builtins":
        _, given, *rest = base.__reduce__(obj)
        recipe: Any = _rebuild_error, (cls, given), *rest
    else:  # an extension module keeps its contents
        recipe = _pickled(obj)
    build, arguments, *rest = recipe
    state, plain = {**(rest[0] or {} if rest else {}), **fields(obj)}, build(*arguments)
    for name in _members(cls):
        if name not in state and not same(getattr(obj, name, None), getattr(plain, name, None)):
            state[name] = getattr(obj, name, None)
    if obj.__cause__ is not None:
        state["__cause__"] = obj.__cause__
    context = obj.__context__
    if context is not None and context is not sys.exception() and not isinstance(context, Abort):
        state["__context__"] = context
    if obj.__suppress_context__ != (obj.__cause__ is not None):
        state["__suppress_context__"] = obj.__suppress_context__
    return build, arguments, state or None


def _members(cls: type) -> Iterator[str]:
    """What the built-in classes of exceptions keep in C, such as `errno`."""
    for base in cls.__mro__:
        for name, member in vars(base).items():
            if base.__module__ == "builtins" and isdatadescriptor(member) and not name.startswith("__"):
                yield name


@stored_as("mcheck._compile.values.codec:_rebuild_error")
def _rebuild_error(cls: Any, arguments: tuple[Any, ...]) -> Any:
    base = next(base for base in cls.__mro__ if base.__module__ == "builtins")
    error = base.__new__(cls, *arguments)
    base.__init__(error, *arguments)
    return error


# Annotations.


def _union(obj: Any) -> Recipe | None:
    """Pickle's recipe names `reduce`, which a checkpoint may not."""
    is_plain = type(obj) is UnionType and UnionType in copyreg.dispatch_table
    return (_rebuild_union, obj.__args__) if is_plain else None


@stored_as("mcheck._values.recipes:_rebuild_union")
def _rebuild_union(*members: Any) -> Any:
    return reduce(or_, members)


# Iterators.


def _endless(obj: Any) -> Recipe | None:
    """Python 3.14 stopped pickling these. Real code uses `count` for ids, and polls in a loop over either."""
    if type(obj) is repeat:
        times = length_hint(obj, -1)
        return repeat, (gc.get_referents(obj)[-1], *([] if times < 0 else [times]))
    if type(obj) is count and (numbers := re.fullmatch(r"count\((-?\d+(?:, -?\d+)?)\)", repr(obj))):
        return count, tuple(map(int, numbers[1].split(",")))
    return None


def _iterator(obj: Any) -> Recipe | None:
    """Pickle cuts a dict's iterator loose from the dict, and forgets that a deque has changed.

    It also moves an iterator that is past the end of a list back to that end.
    """
    kind = type(obj)
    if kind in DEQUE_ITERATORS and length_hint(obj):
        (queue,) = [part for part in gc.get_referents(obj) if isinstance(part, deque)]
        if _word(obj, 3) != _word(queue, 5):  # CPython's count of changes, as the iterator saw it and now
            raise _overtaken(queue)
    if kind in _CLAMPING_ITERATORS:
        reduced: Recipe = (*obj.__reduce__(), -1)
        walk, (sequence,), position = reduced[:3]
        is_past_end = position + (walk is reversed) > len(sequence)
        return (_rebuild_past_end, (walk, sequence, position)) if is_past_end else None
    if kind not in DICT_ITERATORS and kind is not ORDERED_ITERATOR:
        return None
    held = next((part for part in gc.get_referents(obj) if isinstance(part, dict)), None)
    if held is None:
        return None  # it has ended
    try:
        left = obj.__reduce__()[1][0]
    except RuntimeError:
        raise _overtaken(held) from None
    ways = [DICT_ITERATORS[kind]] if kind in DICT_ITERATORS else DICT_ITERATORS.values()
    for part, backwards in ways:
        arguments = held, kind is ORDERED_ITERATOR, part, backwards, len(held) - len(left)
        if len(left) <= len(held) and list(_rebuild_iterator(*arguments)) == left:
            return _rebuild_iterator, arguments
    raise _overtaken(held)


def _word(obj: object, position: int) -> int:
    return ctypes.c_size_t.from_address(id(obj) + object.__basicsize__ + position * _WORD).value


def key_marks(held: dict[Any, Any]) -> tuple[int, ...]:
    """Numbers that change when a key is added or removed: the size, the table and the room left in it."""
    table = _word(held, 2)
    return dict.__len__(held), table, ctypes.c_size_t.from_address(table + 16).value


def _overtaken(held: object) -> Uncapturable:
    return Uncapturable(
        f"an iterator over a {type(held).__name__} that has changed since, so Python would raise "
        "RuntimeError or skip members at its next use. Iterate over a copy, as in iter(list(...))"
    )


@stored_as("mcheck._values.recipes:_rebuild_iterator")
def _rebuild_iterator(held: Any, ordered: bool, part: str, backwards: bool, taken: int) -> Iterator[Any]:
    view = getattr(OrderedDict if ordered else dict, part)(held)
    iterator: Iterator[Any] = reversed(view) if backwards else iter(view)
    deque(islice(iterator, taken), maxlen=0)
    return iterator


@stored_as("mcheck._values.recipes:_rebuild_past_end")
def _rebuild_past_end(walk: Any, sequence: Any, position: int) -> Any:
    base: Any = list if isinstance(sequence, list) else bytearray
    length = len(sequence)
    base.extend(sequence, [0] * (position + 1))
    iterator = walk(sequence)
    iterator.__setstate__(position)
    base.__delitem__(sequence, slice(length, None))
    return iterator


# Arrays.


def _array(obj: Any) -> Recipe | None:
    """Pickle makes a view an array of its own, a sealed array a writable one, and a big-endian one native."""
    numpy = sys.modules.get("numpy")
    if numpy and isinstance(obj, numpy.void) and obj.base is not None:
        raise Uncapturable("a row that shares its memory with an array. Keep its index, or a .copy()")
    if numpy is None or not isinstance(obj, numpy.ndarray):
        return None
    is_private = sys.getrefcount(obj.base) <= 2 and type(obj.base) is not memoryview
    root, writeable = obj.base, obj.flags.writeable
    if type(obj) is type(root) is numpy.ndarray and root.flags.forc and not root.dtype.hasobject:
        offset = obj.__array_interface__["data"][0] - root.__array_interface__["data"][0]
        return _rebuild_view, (root, obj.shape, obj.dtype, offset, obj.strides, writeable)
    if not (root is None or type(root) is bytes or (is_private and getattr(root, "base", None) is None)):
        raise Uncapturable(f"an array that shares its memory with a {type(root).__name__}. Keep a .copy()")
    if type(obj) is not numpy.ndarray or (writeable and obj.nbytes <= _SHARED_BYTES and obj.dtype.isnative):
        return None
    return _rebuild_array, (obj.__reduce__()[2], writeable)


@stored_as("mcheck._values.recipes:_rebuild_view")
def _rebuild_view(root: Any, shape: Any, dtype: Any, offset: int, strides: Any, writeable: bool) -> Any:
    view = type(root)(shape, dtype, root, offset, strides)
    view.flags.writeable = writeable and root.flags.writeable
    return view


@stored_as("mcheck._values.recipes:_rebuild_array")
def _rebuild_array(state: Any, writeable: bool) -> Any:
    import numpy

    array = numpy.empty(0)
    array.__setstate__(state)
    array = array.astype(state[2], order="A")
    array.flags.writeable = writeable
    return array
