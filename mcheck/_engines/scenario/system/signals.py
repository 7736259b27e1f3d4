"""Signals that a scenario sends to itself, and alarms on its clock. None of them is a real signal."""

from __future__ import annotations

import _signal
import os
import signal
import sys
import threading
from asyncio import unix_events
from functools import partial
from typing import Any

from mcheck._engines.scenario.steps import EVERYTHING, READ, STANDARD, WRITE
from mcheck._engines.scenario.system import interpreter, pids
from mcheck._engines.scenario.system.redirect import intercepts, replaces
from mcheck._engines.scenario.world.actors import Wait
from mcheck._engines.scenario.world.kernel import world
from mcheck._runtime.origins import origin
from mcheck._runtime.places import code_of

_HARMLESS_BY_DEFAULT = {signal.SIGCHLD, signal.SIGCONT, signal.SIGURG, signal.SIGWINCH}
_handlers: dict[int, Any] = {}


class _Alarm:
    timer: int | None = None
    deadline = interval = 0.0


class _SitesUnderAlarm(frozenset[str]):
    """A handler runs on the thread that it interrupts, so no race shows where. Any site will do."""

    was_threaded = False

    def __contains__(self, site: object) -> bool:
        if str(site).startswith("<"):  # it stands for something other than a place in the code
            return super().__contains__(site)
        timer = world.timing.timers.get(_Alarm.timer) if _Alarm.timer is not None else None
        self.was_threaded |= len(world.strands) > 1
        is_near = timer is not None and world.timing._is_within_reach(timer)
        return is_near or (self.was_threaded and super().__contains__(site))


def note_handlers() -> None:
    """In the caller: its handlers are the scenario's first, except the one that stops a search at Ctrl-C."""
    for number in signal.valid_signals():
        code = code_of(handler := _signal.getsignal(number))
        _handlers[number] = (
            signal.default_int_handler if code and origin(code.co_filename) == "mcheck" else handler
        )


@intercepts(_signal, "signal")
def _set_handler(original: Any, number: int, handler: Any) -> Any:
    if world.current is not world.main and not world.current.is_process:
        raise ValueError("signal only works in main thread of the main interpreter")
    is_valid = callable(handler) or handler in (signal.SIG_DFL, signal.SIG_IGN)
    if number not in _handlers or number in (signal.SIGKILL, signal.SIGSTOP) or not is_valid:
        return original(number, handler)  # which raises
    world.mark((STANDARD, f"signal {number}"), WRITE if world.main else READ)
    return _install(number, handler)


def _install(number: int, handler: Any) -> Any:
    earlier, _handlers[number] = _handlers[number], handler

    def put_back() -> None:
        if _handlers[number] is handler:
            _handlers[number] = earlier

    if life := world.current.life:  # the next life starts without it. The latest is taken back first
        life.on_kill.insert(0, put_back)
    return earlier


@intercepts(_signal, "getsignal")
def _get_handler(original: Any, number: int) -> Any:
    world.mark((STANDARD, f"signal {number}"), READ)
    return _handlers[number] if number in _handlers else original(number)


def _handle(number: int) -> None:
    handler = _handlers[number]
    if callable(handler):
        handler(int(number), sys._getframe(1))
    elif handler != signal.SIG_IGN and number not in _HARMLESS_BY_DEFAULT:
        interpreter.end(f"the signal {signal.Signals(number).name}")


def _send(number: int) -> None:
    """Python runs a handler on the main thread, where it interrupts any wait."""
    if world.main is None:
        world.director.refuse(
            f"sends {signal.Signals(number).name} to itself, but with several processes no thread is the "
            "main one. Call the handler directly, or start the threads from one @process."
        )
    world.mark(EVERYTHING, WRITE)
    world.outcome.irreducible = True
    # A main thread that has finished still runs handlers as it waits for the others. One of them stands in.
    receiver = world.main if world.main in world.strands else world.strands[0]
    if world.is_live() and world.current is receiver:
        _handle(number)
    else:
        receiver.interruptions.append(partial(_handle, number))


@intercepts(_signal, "raise_signal")
def _raise(original: Any, number: int) -> None:
    if number not in _handlers:
        return original(number)  # type: ignore[no-any-return]  # 0, or an error
    if number in signal.pthread_sigmask(signal.SIG_BLOCK, ()):
        world.director.refuse("sends a signal that it has blocked, which is not modelled. Call the handler.")
    if world.threaded:
        world.switch(Wait("signal"))
    _send(number)


@intercepts(os, "kill")
def _kill(original: Any, pid: int, number: int) -> Any:
    return _signal.raise_signal(number) if pids.check(pid) else original(pid, number)


@intercepts(_signal, "pthread_kill")
def _kill_thread(original: Any, ident: int, number: int) -> Any:
    is_ours = ident == threading.main_thread().ident or any(each.ident == ident for each in world.strands)
    return _signal.raise_signal(number) if is_ours else original(ident, number)


@intercepts(_signal, "pause")
def _pause(_: Any) -> None:
    world.switch(Wait("pause", lambda: False, reason=lambda: "a signal", ends_at_signal=True))


def _start_alarm(seconds: float, interval: float) -> None:
    def ring() -> None:
        _start_alarm(interval, interval)
        _send(signal.SIGALRM)

    if _Alarm.timer is not None:
        world.cancel_timer(_Alarm.timer)
    _Alarm.deadline, _Alarm.interval = world.timing.seconds() + seconds, interval
    text, life = f"an alarm of {seconds:g} s", world.main.life if world.main else None
    _Alarm.timer = world.start_timer(seconds, "alarm", text, ring, life) if seconds else None


@intercepts(_signal, "getitimer")
def _get_timer(_: Any, which: int) -> tuple[float, float]:
    world.mark((STANDARD, "alarm"), READ)
    is_set = which == signal.ITIMER_REAL and _Alarm.timer in world.timing.timers
    return (_Alarm.deadline - world.timing.seconds(), _Alarm.interval) if is_set else (0.0, 0.0)


@intercepts(_signal, "setitimer")
def _set_timer(_: Any, which: int, seconds: float, interval: float = 0.0) -> tuple[float, float]:
    """Code takes no time, so a timer of the processor's time never rings."""
    earlier = _get_timer(None, which)
    if which == signal.ITIMER_REAL:
        world.mark((STANDARD, "alarm"), WRITE)
        _start_alarm(seconds, interval)
        if seconds and world.timing.stall_left and not isinstance(world.racy, _SitesUnderAlarm):
            sites = world.racy = _SitesUnderAlarm(world.racy)
            sites.was_threaded, world.threaded = world.threaded, True
    return earlier


@intercepts(_signal, "alarm")
def _alarm(_: Any, seconds: int) -> int:
    left, _ = _set_timer(None, signal.ITIMER_REAL, seconds)
    return max(round(left), left > 0)


@replaces(unix_events._UnixSelectorEventLoop, "add_signal_handler")
def _add_to_loop(_: Any, loop: Any, number: int, callback: Any, *arguments: Any) -> None:
    loop._check_signal(number)
    loop._signal_handlers[number] = callback
    _install(number, lambda *_: loop.call_soon_threadsafe(callback, *arguments))


@replaces(unix_events._UnixSelectorEventLoop, "remove_signal_handler")
def _remove_from_loop(_: Any, loop: Any, number: int) -> bool:
    if loop._signal_handlers.pop(number, None) is None:
        return False
    _handlers[number] = signal.default_int_handler if number == signal.SIGINT else signal.SIG_DFL
    return True
