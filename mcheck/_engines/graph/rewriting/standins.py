"""Stand-ins for the built-ins that would show the order of a set, an address or a proxy's class."""

from __future__ import annotations

import dataclasses
import functools
import heapq
import itertools
import math
import sys
from collections import Counter, OrderedDict, deque
from collections.abc import Callable
from numbers import Number, Rational
from operator import is_, is_not
from types import BuiltinFunctionType, FrameType, MethodType, MethodWrapperType
from typing import Any, NoReturn

from mcheck._engines.graph.rewriting import assignments
from mcheck._engines.graph.rewriting.caches import remembering
from mcheck._engines.graph.rewriting.probes import Probes
from mcheck._engines.graph.tracking.sides import Sides
from mcheck._engines.graph.tracking.tracked import Tracked
from mcheck._engines.graph.tracking.trials import Execution
from mcheck._runtime.errors import ModelError
from mcheck._runtime.execution import choose, current, refuse
from mcheck._runtime.hosts import Host
from mcheck._runtime.origins import forwards_calls, is_generated
from mcheck._runtime.places import step_frames
from mcheck._spec.capture import capture
from mcheck._values import loose
from mcheck._values.codec import equals_only_itself
from mcheck._values.external.callables import is_users_cache
from mcheck._values.loose import LooseFrozenset, LooseSet

forwards_calls(__file__)

_Call = Callable[..., Any]
_ORDER_INSENSITIVE: tuple[_Call, ...] = (any, all, sum, set, frozenset, len, sorted, min, max, choose)
_BORROWING: tuple[_Call, ...] = (
    *_ORDER_INSENSITIVE,
    list,
    tuple,
    dict,
    enumerate,
    zip,
    iter,
    Counter,
    itertools.combinations,
)

# Given one argument and no key, these give the same result whatever its order, bar ties and rounding.
ORDER_INSENSITIVE = frozenset(function.__name__ for function in _ORDER_INSENSITIVE)
ORDER_INSENSITIVE_CONSUMERS = frozenset(map(id, _ORDER_INSENSITIVE))
# These neither change their first argument nor let anyone else have it.
BORROWERS = frozenset(function.__name__ for function in _BORROWING)
BORROWING = frozenset(map(id, _BORROWING))

_FIRST, _SECOND, _LATER, _ALL = slice(1), slice(1, 2), slice(1, None), slice(None)
_ITERATING: list[tuple[slice, tuple[Any, ...]]] = [
    (_FIRST, (list, tuple, dict, iter, enumerate, bytes, bytearray, deque, Counter, OrderedDict, math.prod)),
    (_FIRST, (itertools.combinations, itertools.combinations_with_replacement, itertools.permutations)),
    (
        _FIRST,
        (itertools.accumulate, itertools.cycle, itertools.groupby, itertools.islice, itertools.pairwise),
    ),
    (_FIRST, (itertools.tee, getattr(itertools, "batched", list))),
    (_SECOND, (filter, functools.reduce, heapq.nlargest, heapq.nsmallest, itertools.starmap)),
    (_SECOND, (itertools.dropwhile, itertools.takewhile, itertools.filterfalse)),
    (_SECOND, (str.join, bytes.join, list.extend, deque.extend, deque.extendleft)),
    (_LATER, (map,)),
    (_ALL, (zip, heapq.merge, itertools.chain, itertools.compress, itertools.product, itertools.zip_longest)),
]
_ITERATING_METHODS = frozenset({"join", "extend", "extendleft", "fromkeys", "update"})
_SET_METHODS: dict[str, _Call] = {"pop": loose.pop, "__iter__": loose.iterate}
_NUMERIC = ("builtins", "fractions", "decimal")
_CACHE = type(functools.cache(len))
_MOST_SKIPPED = 100_000  # members that are looked at after `any` is decided, since an inner loop may not end
_TIED = frozenset({float, complex, *loose.SETS})  # their sum or their sorted order depends on the given one


def _iterating(positions: slice, function: _Call, /, *arguments: Any, **keywords: Any) -> Any:
    given = list(arguments)
    given[positions] = map(loose.ordered, given[positions])
    if given and (function is map or function is itertools.starmap):
        given[0] = type_of(callee(given[0]))
    if (
        "key" in keywords
        and function not in (dict, Counter, OrderedDict)
        and not hasattr(function, "__self__")
    ):
        keywords["key"] = callee(keywords["key"])
    return function(*given, **keywords)


def _reducing(function: _Call, /, *arguments: Any, **keywords: Any) -> Any:
    """`sorted`, `sum`, `min` or `max`."""
    if "key" in keywords:
        keywords["key"] = callee(keywords["key"])
    if arguments and loose.is_unordered(arguments[0]) and (len(arguments) == 1 or function is sum):
        order_insensitive = len(arguments) == 1 and keywords.get("key") is None and "start" not in keywords
        held = arguments[0]
        arguments = (
            loose.ordered(held, order_insensitive and _TIED.isdisjoint(map(type, loose.raw(held)))),
            *arguments[1:],
        )
    if len(arguments) == 1 and keywords.get("key") is None:
        given, taken = itertools.tee(arguments[0])  # a member can raise before the next one is made
        answer = function(given, **keywords)
        run, listed = current.get(), list(taken)
        if (
            isinstance(run, Execution)
            and run.record.widest
            and (_is_inexact(listed) if function is sum else _has_ties(run, listed))
        ):
            run.note_tie()
        return answer
    return function(*arguments, **keywords)


def collected(member: Any) -> Any:
    """A member on its way into a new set."""
    if isinstance(run := current.get(), Execution):
        run.note_member(member)
    return member


def _collecting(function: _Call, /, *arguments: Any, **keywords: Any) -> Any:
    """`set` or `frozenset`. The members of a set, and the keys of a dict, are all unequal already."""
    if len(arguments) == 1 and not isinstance(arguments[0], set | frozenset | dict | str | range):
        arguments = (map(collected, arguments[0]),)
    return made(function(*arguments, **keywords))


def made(held: Any) -> Any:
    """A new set. It may reach a library inside anything, so an audit makes it loose, as the state's are."""
    if not isinstance(run := current.get(), Execution):
        return held
    run.record.sets = True
    return (LooseSet if type(held) is set else LooseFrozenset)(held) if run.trial.loose else held


def _is_inexact(terms: list[Any]) -> bool:
    """Whether their sum could depend on their order, as that of floats does by rounding."""
    return len(terms) > 1 and not all(issubclass(kind, Rational) for kind in set(map(type, terms)))


def _has_ties(run: Execution, listed: list[Any]) -> bool:
    """Whether some members differ, though neither is less than the other."""
    kinds = set(map(type, listed))
    if len(listed) < 2 or kinds == {int} or kinds == {str}:
        return False
    return not _probe(
        run, "ties", lambda: all(a is b or a < b for a, b in itertools.pairwise(sorted(listed)))
    )


def _probe(run: Execution, subject: str, test: Callable[[], object]) -> bool:
    """Make comparisons that the user's code has not asked for."""
    outer, run.probing = run.probing, subject
    try:
        return test() is True
    except Exception:
        return False
    finally:
        run.probing = outer


def comparing() -> None:
    """A comparison that may have effects is beginning. It must not run just to look for ties."""
    if getattr(current.get(), "probing", "") == "ties":
        raise LookupError


def is_shortcut(left: Any, right: Any, wanted: bool) -> bool:
    """`self is other` in an `__eq__`. It says nothing new if the rest finds an object equal to itself."""
    run = current.get()
    if isinstance(run, Execution) and type(left) is type(right):
        if run.probing == "equality":
            return (left is right and not hasattr(type(left).__eq__, "__code__")) is wanted
        if run.may_be_one(left, right) and (
            equals_only_itself(type(left)) or not _probe(run, "equality", lambda: bool(left == left))
        ):
            run.compare_identity(left, right)
    return (left is right) is wanted


def decider(function: Any) -> Any:
    """What to call in place of a function that is given a generator, and looks like `any` or `all`."""
    run = current.get()
    if not (isinstance(run, Execution) and (function is any or function is all)):
        return callee(function)
    run.deciding.append(run.arranged)  # before the generator is made, which is when a set is put in order
    return _any if function is any else _all


def _decide(function: _Call, members: Any) -> Any:
    """A member after the one that decides would come first in another order, and could raise there."""
    answer = None
    try:
        answer = function(members)
    finally:
        run: Any = current.get()
        is_unordered = bool(getattr(run, "deciding", None)) and run.deciding.pop() < run.arranged
        if is_unordered and answer is None:  # and one that raises could come after one that decides
            run.note_tie()
    if is_unordered and answer is (function is any):
        if run.process:  # going on could make tool calls that never happen
            run.note_tie()
        elif run.trial.looks_on:
            deque(map(bool, itertools.islice(members, _MOST_SKIPPED)), maxlen=0)
        run.record.skipped = True
    return answer


def _any(members: Any) -> Any:
    return _decide(any, members)


def _all(members: Any) -> Any:
    return _decide(all, members)


def _chaining(function: _Call, /, *arguments: Any) -> Any:
    return function(*[map(loose.ordered, loose.ordered(argument)) for argument in arguments])


def _showing(function: _Call, /, *arguments: Any, **keywords: Any) -> Any:
    return function(
        *map(loose.shown, arguments), **{name: loose.shown(held) for name, held in keywords.items()}
    )


def _identifying(function: _Call, one: Any, other: Any, /) -> Any:
    if type(one) is type(other) and (run := current.get()):
        run.compare_identity(one, other)
    return function(one, other)


def _on_set(function: Any, /, *arguments: Any) -> Any:
    """`set.pop` or `set.__iter__`, called through the class."""
    if len(arguments) == 1 and isinstance(arguments[0], function.__objclass__):
        return _SET_METHODS[function.__name__](*arguments)
    return function(*arguments)


def _on_dict(function: Any, /, *arguments: Any) -> Any:
    """A method that shows the order of a dict, called through that class."""
    if arguments and isinstance(arguments[0], OrderedDict) and len(arguments[0]) > 1:
        refuse(
            f"calls dict.{function.__name__}() on an OrderedDict, which gives an order that ignores "
            "move_to_end() and that a state does not keep. Call the OrderedDict's own method."
        )
    return function(*arguments)


def _sides() -> Sides | None:
    run = current.get()
    return run.sides if isinstance(run, Tracked) else None


class Accident:
    """The result of `id()`, or of a `hash()` that differs between processes. It can only be compared."""

    __slots__ = ("_call", "_value")
    let_through = 0  # how many such results were left as they are, for a `__hash__` or a `__repr__`

    def __init__(self, call: str, value: int) -> None:
        self._call, self._value = call, value

    def __eq__(self, other: object) -> bool:
        if type(other) is Accident and (sides := _sides()):
            sides.check(self._value, other._value)
        return bool(other == self._value)

    def __hash__(self) -> int:
        sides = _sides()
        return (sides and sides.shared_hash(self._value)) or hash(self._value)

    def explain(self) -> str:
        instead = "zlib.crc32(text.encode())" if self._call == "hash" else "a name or a counter"
        return (
            f"the result of {self._call}(), which differs from one run of Python to the next. Use {instead}"
        )

    def _used(self, *_: object) -> NoReturn:
        refuse(f"uses {self.explain()}.")

    __index__ = __int__ = __float__ = __repr__ = __format__ = __neg__ = __abs__ = __invert__ = _used
    __lt__ = __le__ = __gt__ = __ge__ = _used


for _name in (
    "add",
    "sub",
    "mul",
    "mod",
    "divmod",
    "floordiv",
    "truediv",
    "and",
    "or",
    "xor",
    "lshift",
    "rshift",
):
    setattr(Accident, f"__{_name}__", Accident._used)
    setattr(Accident, f"__r{_name}__", Accident._used)


def _never_saved(accident: Accident) -> NoReturn:
    raise ModelError(accident.explain())


capture(Accident, save=_never_saved, restore=_never_saved)


def _hash_is_fixed(value: Any) -> bool:
    """Whether it is made of numbers alone, whose hashes are the same in every run."""
    method: Any = type(value).__hash__
    if method is tuple.__hash__ or method is frozenset.__hash__:
        return all(map(_hash_is_fixed, value))
    if isinstance(value, Number) and getattr(method, "__objclass__", type(value)).__module__ in _NUMERIC:
        return bool(value == value)
    if dataclasses.is_dataclass(value) and hasattr(method, "__code__") and is_generated(method.__code__):
        hashed = [one for one in dataclasses.fields(value) if (one.compare if one.hash is None else one.hash)]
        return all(_hash_is_fixed(getattr(value, one.name)) for one in hashed)
    code = getattr(method, "__code__", None)
    if code and "__hash__" not in code.co_names and Probes in map(type, code.co_consts):
        before = Accident.let_through  # the user's own method is rewritten, so what it hashes is seen
        hash(value)
        return Accident.let_through == before
    return False


def _may_use_addresses(start: FrameType) -> bool:
    """Whether a `__hash__` method is running, under any name, or a `__repr__`: Python's own use addresses."""
    for frame in step_frames(start):
        code = frame.f_code
        if code.co_name in ("__hash__", "__repr__"):
            return True
        if code.co_argcount == 1:
            method = type(frame.f_locals.get(code.co_varnames[0])).__hash__
            if getattr(method, "__code__", None) is code:
                return True
    return False


def _accidental(function: _Call, /, *arguments: Any, **keywords: Any) -> Any:
    sides = _sides()
    collisions = sides and sides.collisions
    value = function(*arguments, **keywords)
    if function is hash and _hash_is_fixed(arguments[0]):
        return value
    if _may_use_addresses(sys._getframe(1)):
        Accident.let_through += 1
        return (function is id and sides and sides.hash_by_identity(value)) or value
    if sides and sides.collisions != collisions:
        refuse("takes the hash() of an object that goes by identity, but `before` is a copy. Use a name.")
    return Accident(function.__name__, value)


def _class_of(obj: object) -> type:
    cls = type(obj)
    if issubclass(cls, Host):
        real: type = vars(cls).get("_mc_class", cls)
        return real
    return set if cls is LooseSet else frozenset if cls is LooseFrozenset else int if cls is Accident else cls


def type_of(function: Any) -> Any:
    """What to call in place of a function that is given one argument and looks like `type`."""
    return _class_of if function is type else function


def _stand_in(how: _Call, *functions: Any) -> dict[int, _Call]:
    return {id(function): functools.partial(how, function) for function in functions}


_STAND_INS = {
    **_stand_in(_reducing, sorted, sum, min, max),
    **_stand_in(_collecting, set, frozenset),
    **_stand_in(_showing, str, repr, ascii, format, str.format),
    **_stand_in(_accidental, hash, id),
    **_stand_in(_identifying, is_, is_not),
    **_stand_in(assignments.setting, setattr, delattr),
    **_stand_in(assignments.forcing, object.__setattr__, object.__delattr__),
    **_stand_in(_on_set, set.pop, set.__iter__, frozenset.__iter__),
}
_DICT_ORDER = ("keys", "values", "items", "popitem", "__iter__", "__reversed__", "__repr__")
for _positions, _functions in _ITERATING:
    _STAND_INS |= _stand_in(functools.partial(_iterating, _positions), *_functions)

# The names under which a method, or a function of a module, may need a stand-in.
CALLED = frozenset(
    {stand_in.args[-1].__name__ for stand_in in _STAND_INS.values()}  # type: ignore[attr-defined]
    | {*_ITERATING_METHODS, *_SET_METHODS, "from_iterable"}
)
_STAND_INS |= _stand_in(_on_dict, *(vars(dict)[name] for name in _DICT_ORDER))


def _method(function: Any) -> Any:
    owner, name = function.__self__, function.__name__
    if isinstance(owner, set | frozenset):
        return functools.partial(_SET_METHODS[name], owner) if name in _SET_METHODS else function
    if name in ("__setattr__", "__delattr__") and getattr(function, "__objclass__", None) is object:
        return functools.partial(assignments.forcing, getattr(object, name), owner)
    if name in _ITERATING_METHODS:
        return functools.partial(_iterating, _FIRST, function)
    if name == "format" and isinstance(owner, str):
        return functools.partial(_showing, function)
    return functools.partial(_chaining, function) if name == "from_iterable" else function


def _inherits_a_loop(cls: Any) -> bool:
    """Whether a subclass of a built-in container is built by its parent's loop over the argument."""
    parents = [parent for parent in cls.__mro__ if id(parent) in _STAND_INS]
    return (
        bool(parents)
        and parents[0] not in (str, set, frozenset)
        and (cls.__new__, cls.__init__) == (parents[0].__new__, parents[0].__init__)
    )


def callee(function: Any) -> Any:
    """What to call in place of a function: itself, unless it has a stand-in."""
    if current.get() is None:
        return function
    if stand_in := _STAND_INS.get(id(function)):
        return stand_in
    kind = type(function)
    if kind is _CACHE:
        return functools.partial(remembering, function) if is_users_cache(function) else function
    if kind is MethodType and is_users_cache(function.__func__):
        return functools.partial(remembering, function.__func__, function.__self__)
    if kind is BuiltinFunctionType or kind is MethodWrapperType:
        return _method(function)
    if isinstance(function, type) and _inherits_a_loop(function):
        return functools.partial(_iterating, _FIRST, function)
    return _method(function) if kind is MethodType and function.__func__ is Counter.update else function
