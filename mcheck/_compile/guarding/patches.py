"""Replaces a few built-in functions while a search lasts.

A profiler sees neither the arguments of a built-in function nor a call that C code makes, and cannot skip
a call. A patch does all three, in every execution. Anywhere else it is the function that it replaces.
"""

from __future__ import annotations

import builtins
import io
import os
import random
import sys
import time
from _thread import RLock
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from types import BuiltinFunctionType
from typing import Any

from mcheck._compile.guarding.purity import CLOCK, CLOCKS, FILE, RANDOM, Impurity, judge
from mcheck._model.runtime import current

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC | os.O_APPEND


class Patch:
    """An object, since a function would turn into a method when a class holds it."""

    def __init__(
        self, real: Any, name: str, impurity: Impurity | None, applies: Callable[..., object] | None = None
    ) -> None:
        self.real, self.name, self.impurity, self.applies = real, name, impurity, applies
        self.__module__ = real.__module__

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        run = current.get()
        if run is not None and (self.applies is None or self.applies(*args, **keywords)):
            if self.impurity is None:
                return None
            if refusal := judge(run, self.impurity, self.name, sys._getframe().f_back):
                run.abort(refusal)
        return self.real(*args, **keywords)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.real, name)

    def __eq__(self, other: object) -> bool:
        return other is self or other is self.real

    def __hash__(self) -> int:
        return hash(self.real)

    def __repr__(self) -> str:
        return repr(self.real)

    def __reduce__(self) -> Any:
        return self.real.__reduce__()


def _opens_to_write(file: Any = None, mode: Any = "r", *_: Any, **__: Any) -> bool:
    return isinstance(mode, str) and not set(mode).isdisjoint("wax+") and file not in (1, 2, os.devnull)


def _no_time_given(seconds: Any = None, *_: Any) -> bool:
    return seconds is None


def _is_a_delay(seconds: Any = None, *_: Any) -> bool:
    return isinstance(seconds, int | float) and seconds >= 0  # the real one raises the error for the rest


_GENERATOR = random._inst
_PLACES: list[tuple[Any, str, Impurity | None, Callable[..., object] | None]] = [
    (time, "sleep", None, _is_a_delay),
    *[(time, name, CLOCK, None) for name in CLOCKS.split()],
    *[(time, name, CLOCK, _no_time_given) for name in ("localtime", "gmtime", "ctime", "asctime")],
    (time, "strftime", CLOCK, lambda *args: len(args) == 1),
    (os, "urandom", RANDOM, None),
    (random, "_urandom", RANDOM, None),
    *[(holder, name, RANDOM, None) for holder in (random, _GENERATOR) for name in ("random", "getrandbits")],
    (builtins, "open", FILE, _opens_to_write),
    (io, "open", FILE, _opens_to_write),
    (os, "open", FILE, lambda path=None, flags=0, *_, **__: flags & _WRITING and path != os.devnull),
]


class _Patches:
    """Modules belong to the whole process, so searches that overlap share one set of replacements."""

    def __init__(self) -> None:
        self.by_real: dict[Any, Patch] = {}
        self._undo: list[Callable[[], object]] = []
        self._users = 0
        self._lock = RLock()

    def install(self) -> None:
        with self._lock:
            self._users += 1
            for holder, name, impurity, applies in _PLACES:
                real = getattr(holder, name, None)
                if type(real) is BuiltinFunctionType:
                    title = f"{getattr(holder, '__name__', 'random')}.{name}".removeprefix("builtins.")
                    self.by_real.setdefault(real, Patch(real, title, impurity, applies))
                    if holder is _GENERATOR:
                        setattr(holder, name, self.by_real[real])
                        self._undo.append(partial(vars(holder).pop, name, None))
                    else:
                        self.swap_item(vars(holder), name)

    def remove(self) -> None:
        with self._lock:
            self._users -= 1
            while self._undo and not self._users:
                with suppress(LookupError, AttributeError, ValueError):
                    self._undo.pop()()

    def _replaced(self, value: Any) -> Any:
        return self.by_real.get(value, value) if type(value) is BuiltinFunctionType else value

    def swap(self, get: Callable[[], Any], put: Callable[[Any], object]) -> None:
        """Replace a reference that was taken earlier, as by `from time import sleep`, or a tuple of them."""
        old = get()
        if type(old) is tuple and any(self._replaced(part) is not part for part in old):
            new = tuple(map(self._replaced, old))
        else:
            new = self._replaced(old)
        if new is not old and self._users:
            put(new)
            self._undo.append(lambda: get() is new and put(old))

    def swap_item(self, holder: Any, key: Any) -> None:
        self.swap(partial(holder.__getitem__, key), partial(holder.__setitem__, key))

    def swap_attribute(self, holder: Any, name: str) -> None:
        self.swap(partial(getattr, holder, name), partial(setattr, holder, name))

    def swap_partial(self, call: Any) -> None:
        self.swap(lambda: call.func, lambda new: call.__setstate__((new, *call.__reduce__()[2][1:])))


patches = _Patches()
