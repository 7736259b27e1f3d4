"""The base class of protocols."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from typing import Any

from mcheck._runtime.errors import ModelError, UsageError
from mcheck._runtime.hosts import Host
from mcheck._runtime.stored import stored_as


@stored_as("mcheck._model.protocol:Protocol")
class Protocol(Host):
    """A system to check. Its attributes are the state, and the keywords of `__init__` its parameters.

    `class Broken(Fixed, violates="name")` is a control: the named properties must fail.
    """

    __module__ = "mcheck"
    _mc_violates: tuple[str, ...] = ()

    def __init_subclass__(cls, violates: str | tuple[str, ...] | None = None, **others: Any) -> None:
        super().__init_subclass__(**others)
        cls._mc_violates = names_given(cls, "violates", violates, "a property's name")


def names_given(cls: type, keyword: str, given: object, what: str) -> tuple[str, ...]:
    """The value of a class's keyword that takes one name or several."""
    names: Any = (given,) if isinstance(given, str) else given
    if names is not None and not (
        isinstance(names, tuple | list) and names and all(isinstance(name, str) for name in names)
    ):
        raise ModelError(f"{cls.__name__} has {keyword}={given!r}. Give {what}, or a tuple of names.")
    return tuple(dict.fromkeys(names or ()))


def parameters(cls: type) -> dict[str, Any]:
    """Each parameter's default, or `inspect.Parameter.empty`. `**keywords` brings in the parents'."""
    found: dict[str, Any] = {}
    for base in cls.__mro__[:-1]:
        if "__init__" not in vars(base):
            continue
        taken = list(inspect.signature(vars(base)["__init__"]).parameters.values())[1:]
        for parameter in taken:
            if parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                found.setdefault(parameter.name, parameter.default)
        if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in taken):
            break
    return found


def all_params(cls: type, params: Mapping[str, Any]) -> dict[str, Any]:
    """Every parameter with its value, defaults included."""
    known = parameters(cls)
    for name in params:
        if name not in known:
            listed = f"Its parameters are: {', '.join(known)}." if known else "It has none."
            raise UsageError(f"{cls.__name__} has no parameter named {name!r}. {listed}")
    for name, default in known.items():
        if default is inspect.Parameter.empty and name not in params:
            raise UsageError(
                f"{cls.__name__} needs a value for its parameter {name!r}. Give it a default, pass "
                f"--set {name}=VALUE, or from Python params={{{name!r}: ...}}."
            )
    return known | dict(params)
