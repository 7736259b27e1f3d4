"""The one way in which mcheck changes Python or a library, and changes it back."""

from __future__ import annotations

from _thread import RLock
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from typing import Any

from mcheck._native import intercept

_kept: list[Patches] = []  # kept alive, since collecting one would undo its changes


class Patches:
    """A set of changes that is in force for as long as any thread is inside `with patches:`.

    Modules belong to the whole process, and runs can nest or overlap, so uses are counted.
    """

    def __init__(self) -> None:
        self._changes: list[Callable[[], AbstractContextManager[object]]] = []
        self._undo = ExitStack()
        self._users = 0
        self._lock = RLock()

    def replace(self, holder: object, name: str, value: object) -> None:
        """Give an attribute of a module or a class another value."""
        self.add(partial(_replaced, holder, name, value))

    def intercept(self, builtin: Callable[..., Any], handler: Callable[..., Any]) -> None:
        """Call `handler(original, *args, **keywords)` in place of a function that is written in C.

        This reaches every reference to it, such as `from time import sleep`, and calls made from C. For a
        method, give it bound to any instance; `original.__self__` is then the receiver of each call.
        """
        self.add(partial(_intercepted, builtin, handler))

    def add(self, change: Callable[[], AbstractContextManager[object]]) -> None:
        """Any other change, as a function that gives a context manager."""
        self._changes.append(change)

    def keep(self) -> None:
        """Put the changes in force for the rest of the process's life."""
        self.__enter__()
        _kept.append(self)

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                with ExitStack() as undo:
                    for change in self._changes:
                        undo.enter_context(change())
                    self._undo = undo.pop_all()
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._undo.close()


def undo_kept() -> None:
    """Take back the changes that were to stay, in a fork that has no use for them."""
    while _kept:
        _kept.pop().__exit__()


@contextmanager
def _replaced(holder: object, name: str, value: object) -> Iterator[None]:
    earlier = dict(vars(holder))
    setattr(holder, name, value)
    try:
        yield
    finally:
        if name in earlier:
            setattr(holder, name, earlier[name])
        else:
            delattr(holder, name)


@contextmanager
def _intercepted(builtin: Callable[..., Any], handler: Callable[..., Any]) -> Iterator[None]:
    earlier = intercept(builtin, handler)
    try:
        yield
    finally:
        intercept(builtin, earlier)
