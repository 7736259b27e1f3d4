"""One call of a tool: by value, atomic, and able to fail."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, ItemsView, Iterator, KeysView, ValuesView
from contextlib import suppress
from enum import Enum
from functools import partial
from types import FunctionType
from typing import TYPE_CHECKING, Any, Literal

from mcheck._runtime.errors import Abort, Refusal
from mcheck._runtime.execution import Run, choose, current, refuse
from mcheck._runtime.hosts import Host
from mcheck._runtime.origins import is_users
from mcheck._runtime.places import user_line
from mcheck._runtime.references import parts
from mcheck._spec.replies import callbacks, captured, is_a_client, is_a_way_in, lost_change
from mcheck._spec.symmetric import Identity

if TYPE_CHECKING:
    from mcheck._spec.tool import Tool

GET, SET, DELETE = "__getattribute__", "__setattr__", "__delattr__"
COPY = "__reduce__"  # asks for a copy of the whole object
ARRIVES, REQUEST_LOST, REPLY_LOST = _FATES = (
    "succeeds",
    "fails before taking effect",
    "takes effect, then fails",
)
_ATOMS = frozenset({type(None), bool, int, float, str, bytes, Identity})
_EXITS = ("__exit__", "__aexit__")
_SPELLINGS = {
    GET: "{0}",
    SET: "{0} = {1}",
    DELETE: "del {0}",
    COPY: "copy()",
    "__getitem__": "[{0}]",
    "__setitem__": "[{0}] = {1}",
    "__delitem__": "del [{0}]",
}


class Call:
    """A request that has been made but not yet carried out. It has its own copy of the arguments."""

    __slots__ = ("arguments", "kept", "keywords", "line", "manner", "name", "rebuild", "tool")

    def __init__(self, run: Run, tool: Tool, name: str, arguments: tuple[Any, ...], keywords: dict[str, Any]):
        self.tool = tool
        self.name = name
        self.line = user_line()
        # What comes of a coroutine that the method gives. It is part of an "awaited" call. After an
        # "immediate" one it is run too, as nothing could come in between. A "deferring" one leaves it.
        self.manner: Literal["awaited", "immediate", "deferring"] = "immediate"
        self.kept: Any = None  # what the method has given already, and this call is to await
        self.rebuild: Callable[[Any], Any] = _same  # makes the caller's value of the reply, once there is one
        if name in _EXITS and len(arguments) == 3:
            arguments = (*arguments[:2], None)  # a traceback cannot cross
        elif not (is_plain(arguments) and is_plain(tuple(keywords.values()))):
            arguments, keywords = run.copy((arguments, keywords), [], f"passes to {name}()")
        self.arguments, self.keywords = arguments, keywords

    @property
    def lends(self) -> bool:
        """Whether the tool gets one of the caller's own objects: the exception that ends a `with`."""
        return self.name in _EXITS and not is_plain(self.arguments)

    def copy(self, run: Run) -> Call:
        """The same request, to be carried out once more."""
        call = Call(run, self.tool, self.name, self.arguments, self.keywords)
        call.line, call.manner = self.line, self.manner
        return call

    def spelling(self, spell: Callable[[Any], str] = repr) -> str:
        """The call as it was written, without the tool."""
        given = [
            *map(spell, self.arguments),
            *(f"{key}={spell(item)}" for key, item in self.keywords.items()),
        ]
        if self.name in (GET, SET, DELETE):
            given[0] = self.arguments[0]
        if self.name in _SPELLINGS:
            with suppress(IndexError):
                return _SPELLINGS[self.name].format(*given)
        return f"{self.name}({', '.join(given)})"

    def __str__(self) -> str:
        return f"{self.tool._mc_class_held.__name__}.{self.spelling()}"

    def perform(self) -> Any:
        """Carry the call out, within the step in progress."""
        run = current.get()
        assert run
        if run.aborted:
            run.abort(run.aborted)
        process, fate = run.process, ARRIVES
        caller = process.task.actor if process else run.handling or ""
        report = run.calling(self, caller) if run.mode == "step" else None
        if process and not process.atomic:
            run.reach(self.line)
        reply: Any = None
        error: BaseException | None = None
        handling, run.handling = run.handling, None
        if process:
            process.atomic += 1
        try:
            fate = self._fate(run)
            if fate is not REQUEST_LOST:
                work = partial(self._reply, run, fate)
                reply, self.rebuild = process.at_home(work) if process else work()
        except Refusal as refusal:
            if refusal.line and not is_users(refusal.line[0]):  # an async method has a stack of its own
                refusal.line = self.line if self.line and is_users(self.line[0]) else None
            raise
        except (Abort, KeyboardInterrupt, MemoryError):
            raise
        except BaseException as raised:
            error = raised
            arguments, attributes = run.copy((error.args, vars(error)), [], f"gets from {self.name}()")
            object.__setattr__(error, "args", arguments)
            vars(error).update(attributes)
        finally:
            run.handling = handling
            if process:
                process.atomic -= 1
        if run.aborted:
            run.abort(run.aborted)
        if fate is not ARRIVES:
            error = self.tool._mc_failure(f"{self.name} failed")
        if process:
            process.note(self, ("gave", reply) if error is None else ("raised", error))
        if report:
            report(None if self.rebuild in (_awaited_later, _streamed_later) else reply, error, fate)
        try:
            if error is not None:
                raise error
        finally:
            error = None  # or its traceback would keep this frame, and so the caller's, alive
        return self.rebuild(reply)

    def _fate(self, run: Run) -> str:
        tool = self.tool
        budget = tool._mc_failures
        if budget == 0 or run.mode != "step" or (budget is not None and tool._mc_failed >= budget):
            return ARRIVES
        fate = choose(_FATES, self.name)
        if fate is not ARRIVES:
            run.is_optional = True
            if budget is not None:
                tool._mc_failed += 1
        return fate

    def _reply(self, run: Run, fate: str) -> tuple[Any, Callable[[Any], Any]]:
        """A copy of the result as plain data, and what makes the caller's value of it."""
        held = self.tool._mc_object
        if self.name == COPY:
            return run.copy(held, [], "copies"), _same
        may_defer = self.manner == "deferring" and fate is ARRIVES and "asyncio" in sys.modules
        is_data = type(held) in (dict, list, set) or self.name in (GET, SET, DELETE)
        request = self.copy(run) if may_defer and not is_data else None  # the method may change its arguments
        reply, self.kept = self.kept or self._apply(run, held), None
        rebuild: Callable[[Any], Any] = _same
        if request and (inspect.iscoroutine(reply) or inspect.isasyncgen(reply)):
            return request._deferred(run, reply)
        if inspect.iscoroutine(reply):
            from mcheck._runtime.asyncio import at_once

            reply = at_once(reply)
            rebuild = _same if self.manner == "awaited" else _ready
        if is_plain(reply) or issubclass(type(reply), Host):
            return reply, rebuild
        if type(reply).__module__.endswith(("sqlite3", ".sqlite")) and hasattr(reply, "execute"):
            refuse(
                f"gets a database cursor or connection from {self.spelling()}, but a reply is a copy. Give "
                "tool() a class whose methods run the SQL and return the rows."
            )
        if type(reply).__module__ == "contextlib" and hasattr(reply, "gen"):
            refuse(
                f"gets a context manager from {self.spelling()}, but nothing of a call outlasts its reply. "
                "Make the whole block one method of the tool, or give it a method for each half."
            )
        if reply is held:
            return self.tool, rebuild
        if self.name == GET and _acts_as_method(reply):
            return self.tool._mc_method(self.arguments[0], inspect.iscoroutinefunction(reply)), rebuild
        if rebuild is _same and type(reply).__module__ in (
            "builtins",
            "collections",
            "collections.abc",
            "itertools",
        ):
            reply, rebuild = _unrolled(reply)
        copied = run.copy(reply, [], f"gets from {self.name}()")
        if self.name == GET and is_a_client(reply):
            refuse(
                f"reads {self}, which has async methods, but a reply is a copy, so their calls would never "
                "reach the tool or time out. Give tool() the object that has those methods."
            )
        if is_a_way_in(run, held, reply):
            refuse(
                f"gets a {type(reply).__name__} from {self.spelling()} that is a way into the tool, but a "
                "reply is a copy, so what is done through it would be lost. Have the tool return plain "
                "data, and give it a method for each thing to be done."
            )
        if method := lost_change(
            run, held, reply, self.arguments[0] if self.name == GET else self.name, self.line
        ):
            refuse(
                f"calls {method}() on the {type(reply).__name__} from {self.spelling()}, but a reply is a "
                "copy, so the change would be lost. Give the tool a method for that."
            )
        return copied, rebuild

    def _apply(self, run: Run, held: object) -> Any:
        """Refuses a callback that changes its copy of the caller's data, or is kept and may do so later."""
        given = (*self.arguments, *self.keywords.values())
        watched = callbacks(run, given) if not run.makes_tools_anywhere and any(map(callable, given)) else []
        data = [captured(one) for one in watched]
        before = [list(map(run.likeness, its)) for its in data]
        reply = apply(held, self.name, self.arguments, self.keywords)
        for one, its, earlier in zip(watched, data, before, strict=True):
            if id(one) in parts(held) or list(map(run.likeness, its)) != earlier:
                refuse(
                    f"passes a callback to {self.name}(), but an argument is a copy, and so is the data that "
                    "the callback changes. Have it go through the protocol, as does "
                    "`lambda x: self.got.append(x)`, or have the tool return what it found."
                )
        return reply

    def _deferred(self, run: Run, awaitable: Any) -> tuple[Any, Callable[[Any], Any]]:
        """When what the method has given is awaited, that is another call.

        Unless the run can keep it until then, it is dropped, and the method is called again.
        """
        later = _awaited_later if inspect.iscoroutine(awaitable) else _streamed_later
        if run.keeps_coroutines:
            self.manner, self.kept = "awaited", awaitable
            return self, later
        before, again = run.likeness(self.tool), self.copy(run)
        for unstarted in (awaitable, apply(self.tool._mc_object, self.name, again.arguments, again.keywords)):
            if inspect.iscoroutine(unstarted):
                unstarted.close()
        if run.likeness(self.tool) != before:
            refuse(
                f"calls {self}, which changes the tool and then gives something to await. A call takes "
                "effect at one moment. Make the method, or its decorator's wrapper, an `async def`."
            )
        request = self.tool, self.name, self.arguments, self.keywords
        return request, later


def apply(held: Any, name: str, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    """Do to the real object what was asked of its tool."""
    return getattr(held, *arguments) if name == GET else getattr(held, name)(*arguments, **keywords)


def is_plain(value: Any, levels: int = 4) -> bool:
    """Whether it is an atom or a tuple of plain values, and so needs no copy."""
    if type(value) is not tuple:
        return type(value) in _ATOMS
    return _ATOMS.issuperset(map(type, value)) or (
        levels > 0 and all(is_plain(item, levels - 1) for item in value)
    )


def _acts_as_method(attribute: Any) -> bool:
    """Whether calling it could act on the tool, as with `self.put = retrying(self._put)`."""
    if type(attribute) is FunctionType:
        return bool(attribute.__closure__ or attribute.__defaults__)
    return callable(attribute) and not isinstance(attribute, type | Enum)


def _unrolled(reply: Any) -> tuple[Any, Callable[[Any], Any]]:
    """Whatever would go on reading the tool after the call is read to its end at once."""
    if isinstance(reply, KeysView):
        return dict.fromkeys(reply), dict.keys
    if isinstance(reply, ItemsView):
        return dict(reply), dict.items
    if isinstance(reply, ValuesView):
        return dict(enumerate(reply)), dict.values
    if isinstance(reply, Iterator):
        return list(reply), iter
    if inspect.isasyncgen(reply):
        from mcheck._runtime.asyncio import at_once

        return at_once(_drained(reply)), _streamed
    return reply, _same


def _same(value: Any) -> Any:
    return value


async def _resumed(call: Call) -> Any:
    run = current.get()
    process = run and run.process
    return await process.loop.pending(call) if process and not process.atomic else call.perform()


def _awaited_later(request: Any) -> Any:
    if isinstance(request, Call):
        return _resumed(request)
    tool, name, arguments, keywords = request
    return tool._mc_method(name, True)(*arguments, **keywords)


async def _streamed_later(request: Any) -> Any:
    async for item in await _awaited_later(request):
        yield item


async def _ready(value: Any) -> Any:
    return value


async def _drained(stream: Any) -> list[Any]:
    return [item async for item in stream]


async def _streamed(items: list[Any]) -> Any:
    for item in items:
        yield item
