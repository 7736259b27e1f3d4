"""Accounts for code that has no hooks: functions in C, the standard library, and installed packages.

A call into C or into the standard library reads all that it can reach, and writes whatever a *snapshot* finds
changed or cannot compare. An installed package is too large for that. All of them share one location, which
each of their steps writes, and which stands for every object that has *escaped* to one of them.

`native/scenario/profile.c` says when control passes from one kind of code to another.
"""

from __future__ import annotations

import asyncio
import weakref
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from inspect import CO_OPTIMIZED
from itertools import pairwise
from types import FrameType
from typing import Any, NamedTuple, TypeAlias

from mcheck._engines.scenario.memory.escaped import escaped_reads
from mcheck._engines.scenario.memory.roles import Role, role_of
from mcheck._engines.scenario.steps import CHANGES, IN_LIBRARIES, LIBRARY_STATE, READ, WRITE, Footprint
from mcheck._engines.scenario.world.actors import Wait
from mcheck._engines.scenario.world.kernel import world
from mcheck._native import (
    Snapshot,
    call_followed,
    escape,
    follow_thread,
    generator_of,
    is_ignored,
    observe,
    quietly,
)
from mcheck._runtime.asyncio.waits import awaited
from mcheck._runtime.origins import package_of
from mcheck._runtime.places import step_frames
from mcheck._runtime.variables import variables_of

After: TypeAlias = Callable[[Any], None] | None  # is to be given the result of a call, or None after an error

_FROM_TRACKED = "<a call from threading or asyncio>"  # in place of a site, which their code has not
_MOST_POINTS = 20_000  # in one step. Each takes a few microseconds, and a long computation has millions
_CALLBACK = Wait("read", has_effect=False)
_RETURN = Wait("return", has_effect=False)
_DRAWING = Wait("draw", has_effect=False)


def touch_all(site: str | None, footprint: Footprint) -> None:
    """Add to the step a footprint that was worked out as a whole."""
    for location, mode in footprint.items():
        world.touch(location, mode)
    if escaped := world.names.escaped.intersection(number for number, _ in footprint):
        is_changed = any(mode & CHANGES and number in escaped for (number, _), mode in footprint.items())
        meet_libraries(site, escaped, is_changed=is_changed)
    if site and world.narrator:
        for location, mode in footprint.items():
            world.tell("write" if mode & CHANGES else "read", site, None, location)


# Installed packages

_changed: dict[int, Any] = {}  # by number: the escaped objects in which something new has been stored


def meet_libraries(site: str | None, numbers: Collection[int] = (), *, is_changed: bool = True) -> None:
    """Note an access to something that has escaped, which is these objects and no more if any are given.

    Tracked code has no site. The main search takes a library to leave the insides of queues and locks to it.
    """
    if site is None and not world.is_thorough:
        return
    # The others need to know of any step that could make a difference, and not only of those that have.
    is_for_search = not (world.is_thorough or world.judging or world.observers or world.mortal)
    if not (is_for_search and escaped_reads.note(numbers)) or is_changed:
        world.touch(LIBRARY_STATE, READ)
    elif world.threaded:
        world.races.note(LIBRARY_STATE, READ)


def stored_in(holder: Any, number: int) -> None:
    """Say that something is about to be stored in an object, from where a library may get it."""
    if number in world.names.escaped:
        _changed[number] = holder


def _touch_escaped(numbers: Iterable[int]) -> None:
    """The earlier accesses to these did not know of a library, so this step has to come after them."""
    for number in numbers:
        world.mark((number, None), WRITE)


def _follow_stores() -> None:
    while _changed:
        _touch_escaped(escape(_changed.popitem()[1], True))


def use_libraries(given: Any = None) -> None:
    """Note that an installed package runs, and has been given this."""
    world.current.passing.clear()
    _follow_stores()
    _touch_escaped(escape(given))
    world.touch(LIBRARY_STATE, WRITE)
    site, world.races.site = world.races.site, IN_LIBRARIES
    world.races.note(LIBRARY_STATE, WRITE)
    world.races.site = site


def _is_direct(task: Any) -> bool:
    """An exception that is thrown through an iterator comes back out with no caller's frame to be seen."""
    chain = (link for link, _ in awaited(task))
    return all(getattr(outer, "cr_await", None) is inner for outer, inner in pairwise(chain))


@contextmanager
def passing_through(task: Any) -> Iterator[None]:
    """Around a step of a task. A library's coroutine does nothing for as long as it awaits the user's.

    When the user's ends, the library is seen to run, as after any call that it has made.
    """
    passing = world.current.passing
    links = [(id(frame), role_of(frame.f_code, frame.f_globals)) for _, frame in awaited(task)]
    if any(role is Role.WATCHED for _, role in links):
        world.timing.idle_rounds = 0
    for (outer, role), (inner, inner_role) in pairwise([*links, (0, Role.OURS)] if _is_direct(task) else ()):
        if role is Role.LIBRARY and inner_role not in (Role.WATCHED, Role.LIBRARY):
            passing.clear()
            break
        if role is Role.LIBRARY:
            passing |= {outer, inner}
    try:
        yield
    finally:
        passing.clear()


# Weak references

_death_watches: dict[int, weakref.ref[Any]] = {}  # by the number of the scenario's own reference


def watch_death(reference: Any, target: Any, callback: Any = None) -> None:
    """To let an object die is to write each weak reference to it, and all that a callback in C reaches."""
    number = world.names.of(reference)
    written = dict.fromkeys([(number, None), *_reached_from(callback)], WRITE)

    def die(_: Any) -> None:
        if world.is_live():
            touch_all(None, written)

    if number not in _death_watches and target is not None:
        _death_watches[number] = weakref.ref(target, die)


# Calls that a snapshot follows


class Call:
    """A call of code without hooks, from its start to its end."""

    def __init__(
        self,
        site: str | None,
        roots: tuple[Any, ...],
        footprint: Footprint | None = None,
        is_foreign: bool = False,
    ) -> None:
        """It reaches its `roots`, and has this `footprint` besides. A foreign one goes into an extension."""
        self.text, self.roots, self.footprint, self._is_foreign = site, roots, footprint or {}, is_foreign
        self.site = world.races.site or site or _FROM_TRACKED
        self.snapshot: Snapshot | None = None  # while it has run since it was last accounted for
        self.callbacks = 0
        self.called_back_in = -1  # the step in which the latest of those began
        self.has_drawn = False  # a generator has yielded to it, and it has passed no switch point since
        self._reached: Footprint = {}

    def go_on(self, frame: FrameType | None) -> Snapshot:
        """Take a snapshot, unless there is one. `frame` is the innermost of the call's, if it has any."""
        if self.snapshot is None:
            self.snapshot = Snapshot(world.threaded, self._is_foreign)
            for root in self.roots:
                self.snapshot.add(root)
            for each in step_frames(frame):
                role = role_of(each.f_code, each.f_globals)
                if role is Role.STANDARD:
                    _add_frame(self.snapshot, each)
                elif role in (Role.WATCHED, Role.TRACKED, Role.CARRIER, Role.LIBRARY):
                    break
        return self.snapshot

    def account(self, result: Any = None) -> Snapshot | None:
        """Add to the step what the call has done so far. Give its snapshot, which keeps objects alive."""
        snapshot, self.snapshot = self.snapshot, None
        if snapshot is not None:
            found, escaped, meets_libraries, is_foreign = snapshot.footprint()
            site, world.races.site = world.races.site, self.site
            touch_all(self.text, self.footprint)
            _touch_escaped(escaped)
            if is_foreign:
                use_libraries(result)
                world.tell("use", self.text or "", None, LIBRARY_STATE)
            elif found or self._reached:
                touch_all(self.text, self._reached | found)
                self._reached |= dict.fromkeys(found, READ)
                if meets_libraries:
                    meet_libraries(self.text)
            world.races.site = site
        return snapshot


def _variables(frame: FrameType) -> dict[str, Any]:
    """Code that `eval` runs has a namespace in place of variables, and that may be any object."""
    return variables_of(frame) if frame.f_code.co_flags & CO_OPTIMIZED else {"": frame.f_locals}


def _add_frame(snapshot: Snapshot, frame: FrameType) -> None:
    for value in _variables(frame).values():
        snapshot.add(value)
    snapshot.add_frame(frame)


class _Layer(NamedTuple):
    """A part of a thread's stack: a call that a snapshot follows, or something that has interrupted one."""

    call: Call | None
    frame: FrameType | None  # with whose return it ends, if it is Python's


def _let_go(snapshots: list[Snapshot | None]) -> None:
    """The finalizers that this may run are the scenario's code."""
    call_followed(snapshots.clear)


def _running_call() -> Call | None:
    layers = world.current.layers
    return layers[-1].call if layers else None


def _interrupted_call() -> Call | None:
    layers = world.current.layers
    return layers[-2].call if len(layers) > 1 and not layers[-1].call else None


def before_return() -> None:
    """Let threads switch as a callback ends, if they have done so in its midst."""
    call = _interrupted_call()
    if call and world.active and call.called_back_in not in (-1, world.step):
        world.pass_site(call.site, _RETURN)


def _go_on(frame: FrameType | None) -> None:
    """Tell the profile function which layer is on top. `frame` is the one that is about to run."""
    layers = world.current.layers
    call, last = layers[-1] if layers else (None, None)
    observe(call and call.go_on(frame), last, bool(call and call.has_drawn))


def _push(layer: _Layer, frame: FrameType | None = None) -> None:
    world.current.layers.append(layer)
    _go_on(frame)


def _pop(result: Any, frame: FrameType | None) -> None:
    call = world.current.layers.pop().call
    finished = [call.account(result) if call and world.active else None]
    _go_on(frame)
    _let_go(finished)


def open_call(
    site: str | None, roots: tuple[Any, ...], footprint: Footprint | None = None, *, is_foreign: bool = False
) -> After:
    """Follow a call into C, which is about to be made."""
    _push(_Layer(Call(site, roots, footprint, is_foreign), None))
    return _close_call


_close_call = quietly(partial(_pop, frame=None))


def _reached_from(value: Any) -> Footprint:
    return {} if value is None else Call(None, (value,)).go_on(None).footprint()[0]


def account_for(site: str | None, value: Any, mode: int = READ) -> None:
    """For C code that is about to use a value, and whose end will not be seen."""
    call = Call(site, (value,), dict.fromkeys(_reached_from(value) if mode == WRITE else (), WRITE))
    call.go_on(None)
    call.account()


def before_pause() -> None:
    """Complete the step's footprint, as its thread is about to stop."""
    strand = world.current
    if Following.points >= _MOST_POINTS:
        follow_this_thread()
    Following.points = 0
    if strand.layers:
        finished = [layer.call.account() for layer in strand.layers if layer.call]
        strand.layers.append(_Layer(None, None))
        strand.atomic += 1
        _go_on(None)
        _let_go(finished)
        strand.atomic -= 1
    _follow_stores()


def after_pause(frame: FrameType) -> None:
    strand = world.current
    del strand.layers[-1:]
    _go_on(frame)
    if Following.reports_points and world.threaded and not strand.reports_points:
        follow_this_thread()
    # The main search takes a library to guard its own state between the locks that it takes.
    if strand.in_library and world.is_thorough:
        use_libraries()


class Following:
    """What the execution wants of the profile function."""

    is_on = False
    reports_points = False
    points = 0  # that it has reported in this step


def follow_this_thread() -> None:
    if Following.is_on:
        world.current.reports_points = Following.reports_points and world.threaded
        if world.current.reports_points:  # Python 3.12 reports no instruction until some frame has asked
            (_ for _ in ()).gi_frame.f_trace_opcodes = True  # type: ignore[attr-defined]
        with world.aside():
            follow_thread(world.current.reports_points)


_packages: dict[str | None, set[str]] = defaultdict(set)  # without hooks, by the site from which they ran


def packages_at(sites: set[str]) -> set[str]:
    return {package for site in sites & _packages.keys() for package in _packages[site]}


def _note_package(site: str | None, frame: FrameType) -> None:
    if world.threaded and not world.judging and not world.current.atomic and not world.board.importing:
        _packages[site].add("generated code" if frame.f_code.co_filename == "<string>" else package_of(frame))


def _is_at_rest(generator: Any) -> bool:
    """An asynchronous generator counts as running until its `anext` is over, so it cannot be asked."""
    if generator is None:
        return False
    return not (getattr(generator, "gi_running", False) or getattr(generator, "cr_running", False))


class Listener:
    """Is told by the profile function of each frame at the border between two kinds of code."""

    def enter_standard(self, frame: FrameType, _: None) -> None:
        if not world.active or is_ignored(_variables(frame).get("self")):
            return
        if (call := _running_call()) and call.snapshot:
            _add_frame(call.snapshot, frame)
        else:
            call = Call(world.races.site or frame.f_code.co_qualname, ())
            _push(_Layer(call, frame), frame)
        _note_package(call.site, frame)

    def enter_library(self, frame: FrameType, _: None) -> None:
        if world.active and id(frame) not in world.current.passing:
            if _running_call():
                _push(_Layer(None, frame))
            use_libraries(tuple(_variables(frame).values()))
            _note_package(IN_LIBRARIES, frame)
            if world.narrator:
                world.narrator.libraries.enter(frame)

    def cross_border(self, frame: FrameType, result: Any) -> None:
        """A library's frame returns to the user's code, or the user's to a library."""
        if world.timing.holding and role_of(frame.f_code, frame.f_globals) is Role.WATCHED:
            world.timing.idle_rounds = 0
        is_awaiting = isinstance(result, asyncio.Future) and result._asyncio_future_blocking
        if world.active and not (is_awaiting and id(frame) in world.current.passing):
            use_libraries(result)
            if world.narrator:
                world.narrator.libraries.leave(frame, result)

    def hand_over(self, _: FrameType, result: Any) -> None:
        """A library gets something out of a queue or a future."""
        if world.active:
            _touch_escaped(escape(result))

    def call_back(self, frame: FrameType, _: None) -> None:
        """A call is atomic only until it runs Python, even code that touches nothing that is shared."""
        if not world.active or not (call := _running_call()):
            return
        call.callbacks += 1
        # One that calls back just once is often a decorator, whose snapshot must not outlive what it holds.
        finished = [call.account() if call.callbacks == 1 else None]
        _push(_Layer(None, frame))
        _let_go(finished)
        is_from_c = (
            not frame.f_back or role_of(frame.f_back.f_code, frame.f_back.f_globals) is not Role.STANDARD
        )
        if is_from_c or role_of(frame.f_code, frame.f_globals) is Role.WATCHED:
            world.pass_site(call.site, _CALLBACK)
        call.called_back_in = world.step

    def leave(self, frame: FrameType, result: Any) -> None:
        """The frame of the top layer returns."""
        beneath = _interrupted_call()
        # A generator that has yielded is free for another thread to resume, though its frame is still on this
        # one's stack. A switch now would crash the interpreter, so it comes before the `yield` and after.
        has_yielded = _is_at_rest(generator_of(frame))
        if not has_yielded:
            before_return()
        if beneath:
            beneath.has_drawn = has_yielded
        _pop(result, frame.f_back)
        if beneath and beneath.snapshot:
            beneath.snapshot.add(result)
            world.races.site = beneath.site

    def pass_point_after_yield(self, _: FrameType, __: None) -> None:
        """Between two members, another thread can take some of the generator's."""
        if world.active and (call := _running_call()):
            call.has_drawn = False
            if world.threaded:
                world.pass_site(call.site, _DRAWING)

    def pass_point(self, frame: FrameType, _: None) -> None:
        """The interpreter could switch threads here."""
        if world.active and world.threaded:
            call = _running_call()
            Following.points += 1
            if Following.points == _MOST_POINTS:
                world.outcome.has_unlisted_points = True
                with world.aside():
                    follow_thread(False)
            world.pass_point(frame, call.site if call else IN_LIBRARIES)
