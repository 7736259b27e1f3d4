"""Tools: real objects behind a proxy that turns each use into a call."""

from __future__ import annotations

import inspect
import sys
from collections import OrderedDict
from collections.abc import Callable
from functools import cache
from types import FrameType, MethodType
from typing import Any, TypeVar

from mcheck._runtime.execution import Run, current, refuse
from mcheck._runtime.hosts import Host
from mcheck._runtime.origins import is_forwarding, origin
from mcheck._runtime.process import UNKNOWN
from mcheck._runtime.stored import stored_as
from mcheck._spec.calls import DELETE, GET, SET, Call, apply

T = TypeVar("T")

_FORWARDED = """
    call len bool iter next reversed contains getitem setitem delitem enter exit aenter aexit aiter anext
    eq ne lt le gt ge int float index neg pos abs invert round bytes
    add sub mul matmul truediv floordiv mod pow lshift rshift or and xor
    radd rsub rmul rmatmul rtruediv rfloordiv rmod rpow rlshift rrshift ror rand rxor
    iadd isub imul imatmul itruediv ifloordiv imod ipow ilshift irshift ior iand ixor
"""


def tool(obj: T, failures: int | None = 0, error: Callable[..., BaseException] = TimeoutError) -> T:
    """Put a real object in the state, so that each call of it from a process is a step.

    Up to `failures` calls on a path raise `error`, before or after taking effect; None is unlimited.
    """
    run = current.get()
    if run and run.mode != "init" and not run.makes_tools_anywhere:
        refuse("makes a tool. Make every tool in the protocol's __init__.")
    if issubclass(type(obj), Host | type) or inspect.ismodule(obj):
        what = "a tool already" if type(obj) is not obj.__class__ else "not an ordinary object"
        refuse(f"calls tool({obj!r}), which is {what}. Give it an instance, as in tool(Store()).")
    if failures is not None and (type(failures) is not int or failures < 0):
        refuse(f"makes a tool with failures={failures!r}. Give a whole number, 0 or more.")
    if run and any(isinstance(host, Tool) and host._mc_object is obj for host in run.hosts):
        refuse("makes two tools of one object. Make one, and hand it to all who use it.")
    awaited = inspect.iscoroutinefunction(obj)
    proxy: Any = object.__new__(_proxy_class(type(obj), awaited))  # type: ignore[arg-type]
    proxy._mc_object, proxy._mc_failures, proxy._mc_error = obj, failures, error
    if failures:
        proxy._mc_failed = 0
    proxy._mc_failure("")
    if run:
        run.hosts.append(proxy)
    return proxy  # type: ignore[no-any-return]


class Tool(Host):
    """Stands for `_mc_object`. Every name that does not start with `_mc_` is that object's."""

    __slots__ = ("__dict__", "__weakref__", "_mc_error", "_mc_failures")
    _mc_fixed = ("_mc_error", "_mc_failures")
    _mc_keeps_order = True
    _mc_class_held: type
    _mc_error: Any
    _mc_failures: int | None
    _mc_failed: int
    _mc_object: Any

    @staticmethod
    def _mc_title(attribute: str) -> str:
        return "a tool"

    def __getattribute__(self, name: str) -> Any:
        if name.startswith("_mc_") or name in ("__deepcopy__", "__copy__"):
            return object.__getattribute__(self, name)
        cls = type(self)._mc_class_held
        if name == "__class__":
            return cls
        if method := _method_of(cls, name):
            return MethodType(method, self)
        if name.startswith("__") and name != "__dict__":
            return getattr(cls, name)
        return _use(self, GET, (name,), {})

    def __setattr__(self, name: str, value: Any) -> None:
        if name.startswith("_mc_"):
            object.__setattr__(self, name, value)
        else:
            _use(self, SET, (name, value), {})

    def __delattr__(self, name: str) -> None:
        _use(self, DELETE, (name,), {})

    __hash__ = object.__hash__

    def __repr__(self) -> str:
        return _text(self, "__repr__")

    def __str__(self) -> str:
        return _text(self, "__str__")

    def __format__(self, spec: str) -> str:
        return _text(self, "__format__", spec)

    def __copy__(self) -> Any:
        from copy import copy

        return self if _calling_run() else copy(self._mc_object)

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        from copy import deepcopy

        return self if _calling_run() else deepcopy(self._mc_object, memo)

    def _mc_method(self, name: str, awaited: bool) -> Any:
        return MethodType(_method(name, awaited), self)

    def _mc_is_async(self, name: str) -> bool:
        held = self._mc_object
        return inspect.iscoroutinefunction(
            held if name == "__call__" and inspect.isroutine(held) else getattr(held, name)
        )

    def _mc_failure(self, text: str) -> BaseException:
        """A new exception for an injected failure."""
        for arguments in ((text,), ()):
            try:
                error = self._mc_error(*arguments)
            except TypeError:
                continue
            if isinstance(error, BaseException):
                return error
        refuse(
            f"makes a tool with error={self._mc_error!r}. Give an exception class, or a function that makes "
            "an exception, as in error=lambda: ApiError(503, 'busy')."
        )

    def _mc_shown(self, fields: dict[str, Any]) -> Any:
        held = fields["_mc_object"]
        return OrderedDict(held) if type(held) is dict else held  # a plain dict would be taken for fields


def only_tools(value: Any) -> bool:
    """Whether a value is a tool, or a plain container of nothing else."""
    if type(value) in (dict, list, tuple):
        return bool(value) and all(map(only_tools, value.values() if type(value) is dict else value))
    return issubclass(type(value), Tool)


def _calling_run() -> Run | None:
    """The run, unless it is one in which a tool is just the object."""
    run = current.get()
    return run if run and (run.mode == "step" or run.process) else None


def _use_directly(tool: Tool, name: str, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    if run := current.get():
        run.note_use(tool._mc_object, name, arguments, keywords)
    return apply(tool._mc_object, name, arguments, keywords)


def _use(tool: Tool, name: str, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    run = _calling_run()
    if run is None:
        return _use_directly(tool, name, arguments, keywords)
    if run.aborted:
        run.abort(run.aborted)
    if run.process and run.process.recalls and (reply := run.process.recall(name)) is not UNKNOWN:
        return reply
    return _when_due(run, Call(run, tool, name, arguments, keywords), sys._getframe(1))


def _text(tool: Tool, name: str, *arguments: str) -> str:
    """The object's own text for a step or a property that asks, and a label for reports and logs."""
    cls, asking = tool._mc_class_held, sys._getframe(2)
    while asking.f_back and is_forwarding(asking):
        asking = asking.f_back
    has_text = any(getattr(cls, name) is not getattr(object, name) for name in ("__repr__", "__str__"))
    if has_text and origin(asking.f_code.co_filename) == "user":
        return str(_use(tool, name, arguments, {}))
    return f"tool({cls.__name__})"


def _when_due(run: Run, call: Call, frame: FrameType) -> Any:
    process = run.process
    if process and not process.atomic:
        if process.loop and not process.loop.simple:
            return process.loop.blocking(call)
        return process.make_call(call, frame)
    return call.perform()


@cache
def _method(name: str, awaited: bool) -> Callable[..., Any]:
    def method(tool: Tool, /, *arguments: Any, **keywords: Any) -> Any:
        return _use(tool, name, arguments, keywords)

    async def async_method(tool: Tool, /, *arguments: Any, **keywords: Any) -> Any:
        run = _calling_run()
        if run is None:
            return await _use_directly(tool, name, arguments, keywords)
        if run.aborted:
            run.abort(run.aborted)
        process = run.process
        if process and process.recalls and (reply := process.recall(name)) is not UNKNOWN:
            return reply
        call = Call(run, tool, name, arguments, keywords)
        if process and process.loop and not process.loop.simple and not process.atomic:
            return await process.loop.pending(call)
        return _when_due(run, call, sys._getframe())

    # The frame's name is what shows that an operator led straight here.
    made: Any = async_method if awaited else method
    made.__name__, made.__qualname__ = name, f"{'async ' if awaited else ''}tool.{name}"
    made.__code__ = made.__code__.replace(co_name=name)
    return stored_as(f"mcheck._model.tool:{made.__qualname__}")(made)  # type: ignore[no-any-return]


@cache
def _method_of(cls: type, name: str) -> Callable[..., Any] | None:
    """The proxy's method for a name, if the class has a method of that name."""
    member = next((vars(base)[name] for base in cls.__mro__ if name in vars(base)), None)
    is_method = isinstance(member, classmethod) or (callable(member) and hasattr(type(member), "__get__"))
    return _method(name, inspect.iscoroutinefunction(getattr(cls, name))) if is_method else None


@cache
def _proxy_class(cls: type, awaited: bool) -> type:
    """Python looks operators up on the class, so each class of object has a class of proxy."""
    members: dict[str, Any] = {"__slots__": (), "_mc_class_held": cls, "__hash__": object.__hash__}
    for name in (f"__{word}__" for word in _FORWARDED.split()):
        if any(vars(base).get(name) for base in cls.__mro__[:-1]):
            members[name] = _method(name, True) if awaited and name == "__call__" else _method_of(cls, name)
    return type(cls.__name__, (Tool,), members | {"__module__": __name__})
