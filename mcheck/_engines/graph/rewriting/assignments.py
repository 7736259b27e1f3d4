"""Refuses writes to a value that a state takes for immutable, where Python itself lets them through.

A state keeps only the contents of such a value, without its identity and without what it has cached. Every
state that holds it is given the same object.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from types import FunctionType
from typing import Any, TypeVar

from mcheck._engines.graph.tracking.tracked import Tracked
from mcheck._engines.graph.tracking.trials import Execution
from mcheck._runtime.errors import Refusal
from mcheck._runtime.execution import current, refuse
from mcheck._runtime.hosts import Host, fields
from mcheck._runtime.origins import forwards_calls
from mcheck._runtime.places import user_line
from mcheck._values.codec import cached_names, is_frozen
from mcheck._values.freeze import immutable_term

forwards_calls(__file__)

T = TypeVar("T")
_CONSTRUCTORS = ("__new__", "__init__", "__post_init__", "__attrs_post_init__", "model_post_init")


def _by_class(question: Callable[[type], T]) -> Callable[[type], T]:
    return lru_cache(maxsize=1024)(question)


_is_frozen = _by_class(is_frozen)


@_by_class
def _is_unprotected(cls: type) -> bool:
    """As a subclass of `str` is, or a plain subclass of a frozen dataclass."""
    inherits_fields = hasattr(cls, "__dataclass_params__") and "__dataclass_params__" not in vars(cls)
    lets_through = inherits_fields or type(cls.__setattr__) is not FunctionType
    return bool(cls.__dictoffset__) and lets_through and is_frozen(cls) and not issubclass(cls, Host)


@_by_class
def _caches_left_out(cls: type) -> frozenset[str]:
    return cached_names(cls) if is_frozen(cls) else frozenset()


def _is_being_built(obj: object) -> bool:
    """Whether the code that called the hook is the object's constructor."""
    frame = sys._getframe(2)
    name, first = frame.f_code.co_name, frame.f_code.co_varnames[:1]
    return name == "__new__" or (name in _CONSTRUCTORS and any(frame.f_locals[one] is obj for one in first))


def assigned(obj: Any) -> Any:
    """An object whose attribute is about to be assigned or deleted."""
    if _is_unprotected(type(obj)) and not _is_being_built(obj):
        _check_new(obj)
    return obj


def _check_new(obj: object) -> None:
    """A step may finish a value that it has just made. A process may have stored it before a pause."""
    run = current.get()
    if not isinstance(run, Execution) or run.mode == "init" or isinstance(obj, type):
        return
    term = run.codec.known.get(id(obj))
    if term and term[0] == "const":
        return  # it is watched, as all that is outside the state is
    if term or run.process or immutable_term(run.codec, obj) is None:
        refuse(
            f"assigns an attribute of a {type(obj).__name__}, which a state keeps as an immutable value. "
            "Build a new one, or make the class an ordinary mutable one."
        )


def opened(obj: Any) -> Any:
    """An object whose `__dict__` or `__init__` is about to be used."""
    if _caches_left_out(type(obj)):
        _refuse_cache(obj, "uses the __dict__ of")
    elif _is_frozen(type(obj)) and isinstance(run := current.get(), Tracked) and not _is_being_built(obj):
        run.opened.setdefault(id(obj), (obj, {**fields(obj)}, user_line()))
    return obj


def check_opened(run: Tracked) -> None:
    """As an execution ends. Most code only reads through `__dict__`."""
    for obj, earlier, line in run.opened.values():
        now = fields(obj)
        if now.keys() != earlier.keys() or any(now[name] is not held for name, held in earlier.items()):
            _check_forced(run, obj, line)


def setting(function: Callable[..., Any], /, *arguments: Any) -> Any:
    """Stands in for `setattr` and `delattr`."""
    if arguments and _is_unprotected(type(arguments[0])) and not _is_being_built(arguments[0]):
        _check_new(arguments[0])
    return function(*arguments)


def forcing(function: Callable[..., Any], /, *arguments: Any) -> Any:
    """Stands in for `object.__setattr__` and `object.__delattr__`."""
    if len(arguments) > 1 and _is_frozen(type(obj := arguments[0])):
        if cached := _caches_left_out(type(obj)):
            if arguments[1] in cached or not _is_being_built(obj):
                _refuse_cache(obj, "forces a change on")
        elif isinstance(run := current.get(), Tracked) and not _is_being_built(obj):
            _check_forced(run, obj, user_line())
    return function(*arguments)


def _check_forced(run: Tracked, obj: object, line: tuple[str, int] | None) -> None:
    """One that states do not share only has to keep its identity, if anything else may have it by now.

    That is so if it has mutable fields, or if a process could have stored it before a pause.
    """
    term, shape = run.codec.known.get(id(obj)), run.layout.shape
    if term and term[0] == "object":
        fact = (
            f"changes a {type(obj).__name__} in place, though it is immutable and states share it. Build a "
            "new one, as dataclasses.replace() does, or make the class mutable."
        )
        run.abort(Refusal(fact, line))
    name = run.codec.info(type(obj)).term[1]
    if name not in shape.forced and (run.has_paused or immutable_term(run.codec, obj, hosts=True) is None):
        run.layout.reshape(replace(shape, forced=shape.forced | {name}))


def _refuse_cache(obj: object, deed: str) -> None:
    if not isinstance(run := current.get(), Execution) or immutable_term(run.codec, obj) is None:
        return
    refuse(
        f"{deed} a {type(obj).__name__}, but a state leaves out the {min(_caches_left_out(type(obj)))} that "
        "such an immutable value has cached, and works it out again. Make it a plain @property."
    )
