"""The set of patches that a server puts in force, and the two ways of adding to it."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import partial, wraps
from types import ModuleType
from typing import Any, TypeVar

from mcheck._engines.scenario.world.kernel import world
from mcheck._native import defined_in
from mcheck._runtime.patching import Patches

F = TypeVar("F", bound=Callable[..., Any])

patches = Patches()


def _when_live(handler: Callable[..., Any], original: Any, /, *arguments: Any, **keywords: Any) -> Any:
    if not world.is_live():
        return original(*arguments, **keywords)
    failed = world.narrator and world.narrator.attempt()
    try:
        return handler(original, *arguments, **keywords)
    except Exception as error:  # the code may catch it, and then fail or pass for that reason
        world.director.check_limits(error)
        if failed and isinstance(error, OSError):
            failed(original.__name__, error)
        raise


def _built_in(holder: object, name: str) -> Any:
    """A notebook or a mock may have put something else under its name."""
    home = {"os": "posix", "io": "_io"}.get(getattr(holder, "__name__", ""))
    defined = defined_in(sys.modules[home] if home else holder, name) if type(holder) is ModuleType else None
    return defined or getattr(holder, name)


def intercepts(holder: object, names: str) -> Callable[[F], F]:
    """Send the scenario's calls of these built-ins to `handler(original, ...)`. Missing ones are skipped."""

    def add(handler: F) -> F:
        for name in names.split():
            if hasattr(holder, name):
                patches.intercept(_built_in(holder, name), partial(_when_live, handler))
        return handler

    return add


def replaces(holder: object, name: str) -> Callable[[F], F]:
    """The same for a function or a method that is written in Python."""

    def add(handler: F) -> F:
        original = getattr(holder, name)

        @wraps(original)
        def replacement(*arguments: Any, **keywords: Any) -> Any:
            if world.is_live():
                return handler(original, *arguments, **keywords)
            return original(*arguments, **keywords)

        patches.replace(holder, name, replacement)
        return handler

    return add
