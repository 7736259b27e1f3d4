"""The hook for objects whose contents mcheck cannot see."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from mcheck._runtime.errors import ModelError

T = TypeVar("T")
S = TypeVar("S")


class Capture(NamedTuple):
    save: Callable[[Any], Any]
    restore: Callable[[Any], Any]


captures: dict[type, Capture] = {}


def capture(cls: type[T], *, save: Callable[[T], S], restore: Callable[[S], T]) -> None:
    """Say how instances of exactly this class are held in a state.

    `save(obj)` gives ordinary values that hold everything a step could observe, and `restore(values)`
    builds a fresh object from them. Two objects are the same state when they save equal contents.
    """
    if not (isinstance(cls, type) and callable(save) and callable(restore)):
        raise ModelError("capture() takes a class and two functions: capture(Cls, save=..., restore=...).")
    captures[cls] = Capture(save, restore)
