"""Tools: real objects behind a proxy that turns each use into a call."""

from __future__ import annotations

import inspect
import re
import sys
from collections import OrderedDict, deque
from collections.abc import Callable, Mapping, Sequence
from dis import opmap
from functools import cache
from types import FrameType, FunctionType, MethodType
from typing import Any, TypeVar

from mcheck._runtime.execution import Run, current, refuse
from mcheck._runtime.hosts import Host, member_of
from mcheck._runtime.origins import REPORTERS, author, is_forwarding, is_generated, origin, package_of
from mcheck._runtime.process import UNKNOWN
from mcheck._runtime.stored import stored_as
from mcheck._spec.calls import COPY, DELETE, GET, SET, Call, apply

T = TypeVar("T")

_FORWARDED = """
    call len bool iter next reversed contains getitem setitem delitem enter exit aenter aexit aiter anext
    int float index neg pos abs invert round bytes
"""
_BINARY = """
    eq ne lt le gt ge add sub mul matmul truediv floordiv mod pow lshift rshift or and xor
    radd rsub rmul rmatmul rtruediv rfloordiv rmod rpow rlshift rrshift ror rand rxor
    iadd isub imul imatmul itruediv ifloordiv imod ipow ilshift irshift ior iand ixor
"""
_OPERATORS = frozenset(f"__{word}__" for word in _BINARY.split())
_AWAITING = (opmap["GET_AWAITABLE"], opmap["GET_AITER"])
_CHECKED_IN_C = (list, dict, set, deque, bytearray)
_MATCHED_AS = {Sequence: 1 << 5, Mapping: 1 << 6}  # the flags of a class that `match` goes by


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
        _refuse_as_self(self, sys._getframe(1))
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

        return self if _is_a_librarys_copy() else copy(_contents(self))

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        from copy import deepcopy

        if not (run := _calling_run()):
            return deepcopy(self._mc_object, memo)
        if _is_a_librarys_copy():
            return self
        # The frames of `deepcopy` hold addresses, so they cannot say where a process stands.
        copying = sys._getframe(1)
        is_whole = not memo and copying.f_back and package_of(copying.f_back) != "copy"
        return deepcopy(_when_due(run, Call(run, self, COPY, (), {}), copying if is_whole else None))

    def _mc_method(self, name: str, awaited: bool) -> Any:
        return MethodType(_method(name, awaited), self)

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


def mistaken_tool(error: BaseException | None) -> bool:
    """Whether this is a built-in function's complaint that it was given a tool and not the object."""
    return type(error) is TypeError and re.search(r"""(not|type|a) ['"]?tool\(""", str(error)) is not None


def _refuse_as_self(tool: Tool, caller: FrameType) -> None:
    """In `Store.put(tool)` the method would work on copies of the attributes."""
    code = caller.f_code
    method = getattr(tool._mc_class_held, code.co_name, None)
    is_own = type(method) is FunctionType and method.__code__ is code and code.co_argcount
    if is_own and caller.f_locals.get(code.co_varnames[0]) is tool and _calling_run():
        refuse(
            f"gives {code.co_qualname} a tool as its self. Call the tool's method: tool.{code.co_name}(...)."
        )


def _hash_by_identity(tool: Tool) -> int:
    """For a class that hashes by value. A property takes a tool for the object, and would be misled."""
    run, asking = current.get(), sys._getframe(1)
    while asking.f_back and is_forwarding(asking):
        asking = asking.f_back
    if run and run.mode == "property" and origin(asking.f_code.co_filename) == "user":
        refuse("hashes a tool, which goes by identity though its object does not. Hash copy.copy(tool).")
    return object.__hash__(tool)


def _calling_run() -> Run | None:
    """The run, unless it is one in which a tool is just the object."""
    run = current.get()
    return run if run and (run.mode == "step" or run.process) else None


def _use_directly(tool: Tool, name: str, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    if run := current.get():
        run.note_use(tool._mc_object, name, arguments, keywords)
    return apply(tool._mc_object, name, arguments, keywords)


def _contents(tool: Tool) -> Any:
    """The object, or in a step a copy of it, which takes a call."""
    return _use(tool, COPY, (), {}) if _calling_run() else tool._mc_object


def _is_a_librarys_copy() -> bool:
    """A framework that copies its inputs in a step means to keep them, not to read the services in them."""
    asking = sys._getframe(2)
    while asking.f_back and (origin(asking.f_code.co_filename) == "standard" or is_forwarding(asking)):
        asking = asking.f_back
    return _calling_run() is not None and origin(asking.f_code.co_filename) != "user"


def _is_users_method(cls: type, name: str) -> bool:
    method = getattr(cls, name)
    if type(method) is not FunctionType or is_generated(method.__code__):
        return False
    return author(method.__code__, method.__globals__) == "user"


def _use(tool: Tool, name: str, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    run = _calling_run()
    if run and name == "get" and len(arguments) == 2 and _is_matching(sys._getframe(2)):
        # `match` knows a missing key by a default of its own, and would not know a copy of that.
        found = _use(tool, name, (arguments[0], NotImplemented), {})
        return arguments[1] if found is NotImplemented else found
    # Only the user's own operator can be trusted to go through the proxy of its other operand.
    has_two = name in _OPERATORS and arguments and issubclass(type(arguments[0]), Tool)
    if has_two and not (run and _is_users_method(tool._mc_class_held, name)):
        arguments = (_contents(arguments[0]), *arguments[1:])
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
    if package_of(asking) == "json" and issubclass(cls, dict | list | tuple) and current.get():
        refuse(f"gives json a tool, which it does not take for a {cls.__name__}. Give it copy.copy(tool).")
    if has_text and not _is_for_a_report(asking):
        return str(_use(tool, name, arguments, {}))
    return f"tool({cls.__name__})"


def _is_for_a_report(asking: FrameType) -> bool:
    """Whether text is asked for by other than the user's code, or a library that works for it in a run."""
    frame: FrameType | None = asking
    while frame and origin(frame.f_code.co_filename) != "user":
        is_ours = origin(frame.f_code.co_filename) == "mcheck" and not is_forwarding(frame)
        if is_ours or package_of(frame) in (*REPORTERS, "asyncio", "traceback") or not current.get():
            return True
        frame = frame.f_back
    return frame is None


def _is_matching(caller: FrameType) -> bool:
    return caller.f_code.co_code[caller.f_lasti] == opmap["MATCH_KEYS"]


def _is_awaited_at_once(caller: FrameType | None) -> bool:
    """Whether the result of the call that a frame is making goes straight to `await` or `async for`."""
    if not (caller and caller.f_code.co_flags & (inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR)):
        return False
    following = caller.f_code.co_code[caller.f_lasti + 2 : caller.f_lasti + 40 : 2]
    return next(filter(None, following), None) in _AWAITING  # 0 is an instruction's cache


def _when_due(run: Run, call: Call, frame: FrameType | None) -> Any:
    process = run.process
    if process and not process.atomic:
        is_alone = not process.loop or process.loop.simple
        if (
            (process.is_stepped or run.keeps_coroutines)
            and call.manner != "awaited"
            and not (is_alone and _is_awaited_at_once(frame and frame.f_back))
        ):
            call.manner = "deferring"
        if not is_alone:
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
        call.manner = "awaited"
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
    member = member_of(cls, name)
    is_method = isinstance(member, classmethod) or (callable(member) and hasattr(type(member), "__get__"))
    return _method(name, inspect.iscoroutinefunction(getattr(cls, name))) if is_method else None


@cache
def _proxy_class(cls: type, awaited: bool) -> type:
    """Python looks operators up on the class, so each class of object has a class of proxy."""
    members: dict[str, Any] = {"__slots__": (), "_mc_class_held": cls, "__hash__": object.__hash__}
    hashing: Any = cls.__hash__
    if hashing not in (None, object.__hash__):
        members["__hash__"] = _hash_by_identity
    for name in (f"__{word}__" for word in (_FORWARDED + _BINARY).split()):
        if any(vars(base).get(name) for base in cls.__mro__[:-1]):
            members[name] = _method(name, True) if awaited and name == "__call__" else _method_of(cls, name)
    # C code that takes only the real thing puts this name in its TypeError, where `mistaken_tool` finds it.
    name = f"tool({cls.__name__})" if issubclass(cls, _CHECKED_IN_C) else cls.__name__
    proxy = type(name, (Tool,), members | {"__module__": __name__, "__qualname__": cls.__name__})
    for kind, flag in _MATCHED_AS.items():
        if cls.__flags__ & flag:
            kind.register(proxy)
    return proxy
