"""Tells of calls into code without hooks: their arguments, their results, and where a thread is stopped.

No library is known by name. A command to Redis shows because it is a call from watched code into a package.
"""

from __future__ import annotations

import dis
import inspect
import sys
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby, takewhile
from types import CoroutineType, FrameType, FunctionType, MethodType
from typing import Any

from mcheck._engines.scenario.memory.roles import Role, role_of
from mcheck._engines.scenario.memory.unwatched import After
from mcheck._engines.scenario.steps import LIBRARY_STATE, WRITE, Location
from mcheck._engines.scenario.telling.moments import Moment, Record, footprint_of
from mcheck._engines.scenario.telling.naming import WIDTH, function_name, line_of, quoted, watched_frame
from mcheck._engines.scenario.telling.tasks import LOCKS
from mcheck._engines.scenario.world.actors import Wait
from mcheck._engines.scenario.world.kernel import world
from mcheck._native import quietly
from mcheck._results.data import clip
from mcheck._results.result import Event
from mcheck._runtime.origins import package_of
from mcheck._runtime.places import step_frames
from mcheck._runtime.variables import variables_of

_RESUMABLE = inspect.CO_COROUTINE | inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR
_GO_BETWEENS = (Role.STANDARD, Role.PASSING, Role.CARRIER, Role.OURS)
_MANAGING = {"__enter__": "enters", "__aenter__": "enters", "__exit__": "leaves", "__aexit__": "leaves"}
_SYNCHRONISING = ("acquire", "release", "put", "get", "post")  # the operations that show nothing themselves


@dataclass(slots=True)
class _Call:
    """A call from watched code that has not returned."""

    site: str
    function: Any
    arguments: tuple[Any, ...]
    keywords: dict[str, Any]
    caller: int  # the id of its frame
    after: int  # the segment in which it was made
    moment: Moment | None = None  # once it is known to go into a library


def _role(frame: FrameType) -> Role:
    return role_of(frame.f_code, frame.f_globals)


def _is_operator(frame: FrameType) -> bool:
    """Getting an attribute is left out, since frameworks do that all the time."""
    name = frame.f_code.co_name
    return (
        not frame.f_code.co_flags & _RESUMABLE
        and name.startswith("__")
        and not name.startswith("__getattr")
        and name not in ("__get__", "__await__")
    )


def _watched_caller(frame: FrameType) -> FrameType | None:
    caller = next((each for each in step_frames(frame.f_back) if _role(each) not in _GO_BETWEENS), None)
    return caller if caller and _role(caller) is Role.WATCHED else None


class LibraryCalls:
    """Makes one moment of each call, and a second of its return if other lanes came in between."""

    def __init__(self, record: Record) -> None:
        self._record = record
        self._on_return = quietly(self._returned)
        self._calls: dict[int, list[_Call]] = defaultdict(list)  # by thread
        self._awaited: dict[int, Moment] = {}  # or an operator, by the id of the frame that waits for it
        self._managing: dict[int, str] = {}  # what each frame last did with an `async with`
        self._made: set[int] = set()  # the objects of libraries that watched code has constructed
        self._inner: dict[int, tuple[str, Moment]] = {}  # by lane: the last command within libraries

    def announce(
        self,
        site: str,
        function: Any,
        arguments: tuple[Any, ...],
        keywords: dict[str, Any] | None,
        before: Callable[[], After],
    ) -> After:
        if not self._record.takes_accesses:
            return before()
        calls = self._calls[world.current.own.number]
        calls.append(
            _Call(site, function, arguments, keywords or {}, id(watched_frame()), self._record.score.now)
        )
        try:
            return partial(self._on_return, calls, before())
        except BaseException:
            calls.pop()
            raise

    def _returned(self, calls: list[_Call], after: After, result: Any) -> None:
        if after:
            after(result)
        call = calls.pop()
        if type(result) is CoroutineType and result.cr_frame and _role(result.cr_frame) is Role.LIBRARY:
            call.moment = call.moment or self._begin(call, LIBRARY_STATE)
        if not call.moment:
            name = result.__name__ if type(result) is CoroutineType else ""
            if name in _MANAGING:  # `contextlib` may be about to resume a library's generator
                self._managing[call.caller] = f"{_MANAGING[name]} `with {call.site}`"
            return
        is_class = issubclass(type(call.function), type)
        if is_class and result is not None:
            self._made.add(world.names.of(result))
        if hasattr(type(result), "__await__") and not is_class:
            self._awaited[call.caller] = call.moment
            return
        # What only makes a library's object, such as a query or a request, is of no interest yet.
        is_making = is_class or (
            type(call.function) is FunctionType and result is not None and not self._shown(result)
        )
        if is_making and result is not None and self._is_undisturbed(call.moment):
            call.moment.withdraw()
        else:
            self._end(call.moment, result)

    def _shown(self, result: Any) -> str | None:
        """A library's object is spelt as its class, which says nothing."""
        text = self._record.naming.spell(result) if result is not None else ""
        return None if text.startswith("<") else text or None

    def _running(self, caller: FrameType | None) -> _Call | None:
        calls = self._calls[world.current.own.number]
        return calls[-1] if calls and calls[-1].caller == id(caller) else None

    def start_of(self, site: str) -> int:
        """What a call into the standard library touches is told later than the segment in which it began."""
        score, calls = self._record.score, self._calls[world.current.own.number]
        call = next((each for each in reversed(calls) if each.site == site), None)
        own = range(call.after + 1, score.now) if call else ()
        start = next((at for at in own if score.stretches[at].lane == score.lane), score.now)
        is_unbroken = all(score.stretches[at].lane == score.lane for at in range(start, score.now))
        return start if is_unbroken else score.now

    def _spelt(self, arguments: Any, keywords: dict[str, Any]) -> str:
        spell = self._record.naming.spell
        given = [*map(spell, arguments), *(f"{name}={spell(each)}" for name, each in keywords.items())]
        return f"({clip(', '.join(given), WIDTH)})"

    def _begin(self, call: _Call, location: Location) -> Moment:
        with world.aside():
            is_named = inspect.isroutine(call.function) or inspect.isclass(call.function)
            name = str(getattr(call.function, "__name__", "")) if is_named else ""
        callee, bracket, _ = call.site.partition(f"{name}(")
        if name in _MANAGING:
            event = Event("sync", text=f"{_MANAGING[name]} `with {call.site}`")
        elif name and bracket:
            event = Event("use", text=callee + name + self._spelt(call.arguments, call.keywords))
        else:
            is_cut = name and call.site.endswith("...")
            event = Event(
                "use", text=name + self._spelt(call.arguments, call.keywords) if is_cut else call.site
            )
        return self._add(event, location)

    def _add(self, event: Event, location: Location) -> Moment:
        footprint, is_optional = footprint_of(location, WRITE), location != LIBRARY_STATE
        return self._record.add(event, location=location, footprint=footprint, is_optional=is_optional)

    def _is_undisturbed(self, moment: Moment) -> bool:
        return self._record.moments[moment.number :] in ([], [moment])

    def _end(self, moment: Moment, result: Any) -> None:
        if not moment.event or not moment.location:
            return
        record, stretches = self._record, self._record.score.stretches
        event, location = moment.event, moment.location
        outcome = event.outcome or (self._shown(result) if event.kind == "use" else None)
        later = record.moments[moment.number :]
        if any(
            each.lane == moment.lane and each.event and each.event.kind in ("sql", "file") for each in later
        ):
            moment.withdraw()  # its statements or its files tell it better
            return
        foreign = next((each for each in reversed(later) if each.lane != moment.lane), None)
        if foreign and event.kind == "use":
            moment.event, lane = replace(event, outcome=None), record.score.lane
            call, moment = moment, self._add(Event("sync", text=f"returns from {event.text}"), location)
            moment.call, call.ends_in = call, record.score.now
            resumed = (at for at in range(foreign.segment, len(stretches)) if stretches[at].lane == lane)
            moment.segment = next(resumed)
        elif foreign and event.text.startswith("enters"):  # it had to wait, or others came first
            began = moment.segment
            moment.withdraw()
            moment = self._add(replace(event, outcome=None), location)
            moment.segment = began
        if foreign is None:
            moment.until = record.score.now
        if outcome:
            moment.conclude(outcome)

    def use(self, site: str, location: Location) -> None:
        """Watched code uses a queue, an extension or the like."""
        if call := self._running(watched_frame()):
            if not (type(call.function) is MethodType and issubclass(type(call.function.__self__), LOCKS)):
                call.moment = call.moment or self._begin(call, location)
        elif site:
            self._add(Event("use", text=site), location)

    def enter(self, frame: FrameType) -> None:
        """A package's frame begins to run, or resumes, beneath one that is not a package's."""
        caller = self._record.takes_accesses and _watched_caller(frame)
        if not caller:
            return
        if self._running(caller):
            self.use("", LIBRARY_STATE)
        elif _is_operator(frame):
            event = Event("use", text=world.races.site or function_name(frame))
            self._awaited[id(caller)] = self._add(event, LIBRARY_STATE)
        elif frame.f_code.co_flags & _RESUMABLE:
            earlier = self._awaited.get(id(caller))
            phrase = self._managing.pop(id(caller), None)
            if phrase and frame.f_code.co_flags & inspect.CO_ASYNC_GENERATOR:
                self._awaited[id(caller)] = self._add(Event("sync", text=phrase), LIBRARY_STATE)
            elif not earlier or earlier.line != line_of(caller):
                self._awaited[id(caller)] = self._add(Event("use", text=function_name(frame)), LIBRARY_STATE)

    def leave(self, frame: FrameType, result: Any) -> None:
        """The same frame returns, yields or raises."""
        caller = _role(frame) is Role.LIBRARY and not world.judging and _watched_caller(frame)
        instruction = dis.opname[frame.f_code.co_code[frame.f_lasti]] if caller else ""
        if type(result).__name__ == "async_generator_wrapped_value":  # it gives an item, and does not wait
            instruction, result = "RETURN_VALUE", None
        if not caller or instruction in ("YIELD_VALUE", "RESUME"):
            return
        call = self._running(caller)
        is_awaited = not call and (frame.f_code.co_flags & _RESUMABLE or _is_operator(frame))
        moment = self._awaited.pop(id(caller), None) if is_awaited else call and call.moment
        if moment and moment.event and not instruction.startswith("RETURN"):
            moment.conclude("raises an exception")
        if moment and is_awaited:
            self._end(moment, result)

    def note_pause(self) -> None:
        """A step ends. A call that it has begun lasts at least until here, unless others came between."""
        moment = next((call.moment for call in self._calls[world.current.own.number][-1:]), None)
        frame = watched_frame() if self._awaited and not moment else None
        moment = moment or self._awaited.get(id(frame))
        score = self._record.score
        if moment and all(
            score.stretches[at].lane == score.lane for at in range(moment.until, score.now + 1)
        ):
            moment.until = score.now

    def note_switch(self, wait: Wait) -> None:
        """The running thread could go on, and another is about to. Say so if it is inside a library."""
        if not wait.inside and wait.operation not in _SYNCHRONISING:
            return
        frames = [
            each for each in step_frames(sys._getframe()) if _role(each) not in (Role.OURS, Role.CARRIER)
        ]
        frame = next((each for each in frames if wait.inside or package_of(each) != "threading"), None)
        if frame and _role(frame) is not Role.WATCHED:
            text = f"is pre-empted inside {function_name(frame)}, at {quoted(line_of(frame))}"
            self._record.say(text)

    def _command(self) -> FrameType | None:
        """The frame in which one part of the running libraries gives an order to another.

        It is a method of an object that watched code has made, or else the entry to the last package but one.
        """
        frames = takewhile(lambda each: _role(each) is not Role.WATCHED, step_frames(sys._getframe()))
        stack = [frame for frame in frames if _role(frame) is Role.LIBRARY]  # from the inside out
        with world.aside():
            owners = [world.names.known(variables_of(frame).get("self")) for frame in stack]
        owner = next((each for each in owners[1:] if each in self._made and each != owners[0]), None)
        if owner is not None and owner != owners[-1]:
            return [frame for frame, each in zip(stack, owners, strict=True) if each == owner][-1]
        entries = [list(run)[-1] for _, run in groupby(stack, package_of)]
        return entries[1] if len(entries) > 2 else None

    def note_lock(self, lock: Location) -> None:
        """The running thread takes a lock inside a library, as a fake server does for each command.

        That is how a library's own commands show, when no watched code gives them.
        """
        if not self._record.takes_accesses or not (frame := self._command()):
            return
        code = frame.f_code
        with world.aside():
            variables = variables_of(frame)
        count = code.co_argcount + code.co_kwonlyargcount
        given = {name: variables.get(name) for name in code.co_varnames[:count] if name != "self"}
        given = {name: each for name, each in given.items() if each is not None and each is not False}
        # A frame does not say how it was called. Commands mostly have a key and a value, and then options.
        arguments = [given.pop(name) for name in list(given)[:2]]
        if (
            code.co_flags & inspect.CO_VARARGS
            and type(more := variables.get(code.co_varnames[count])) is tuple
        ):
            arguments += more
        owner = (
            f"{type(variables['self']).__name__}.{code.co_name}" if "self" in variables else code.co_qualname
        )
        text = owner + self._spelt(arguments, given)
        score = self._record.score
        known, moment = self._inner.get(score.lane, ("", None))
        if moment and known == f"{id(frame)} {text}":  # one command takes several locks
            moment.footprint[lock], moment.until = WRITE, score.now
            return
        caller = next(each for each in step_frames(frame.f_back) if _role(each) is Role.LIBRARY)
        moment = self._add(Event("use", text=text), lock)
        moment.line = line_of(watched_frame() or caller)
        self._inner[score.lane] = f"{id(frame)} {text}", moment
