"""What a repeated preamble leaves in the libraries that it imports, once it has walked a set.

A library is not imported again, so its objects are as the real run left them. Two things can show that they
follow the hash seed: a change to one of them, and the order in which the library is given strings that it
already holds, as when a name is registered for the second time.
"""

from __future__ import annotations

import gc
import operator
import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from enum import Enum
from functools import partial
from inspect import getargvalues, isroutine
from types import FrameType, ModuleType
from typing import Any

from mcheck._engines.scenario.preamble.modules import imported_libraries
from mcheck._engines.scenario.steps import LIBRARY, Holder
from mcheck._runtime.origins import REPORTERS, author, is_standard_module, package_of
from mcheck._runtime.references import reachable

# A cache changes no result, and the names with two underscores are Python's own.
_NO_STATE = re.compile(r"__.*|_\w*cache\d*")
_NO_STATE_OF_A_MODULE = re.compile(r"__.*|(\w*_)?cache\d*|_\w*cache\d*", re.IGNORECASE)


def _is_state(name: object, others: re.Pattern[str] = _NO_STATE) -> bool:
    return not (type(name) is str and others.fullmatch(name))


def _contents(obj: Any) -> list[Any]:
    if issubclass(type(obj), type | ModuleType):
        return [value for name, value in list(vars(obj).items()) if _is_state(name, _NO_STATE_OF_A_MODULE)]
    if type(obj) is dict:  # which does not show the collector keys that are strings
        return [each for pair in obj.items() if _is_state(pair[0]) for each in pair]
    return gc.get_referents(obj)


def _data_in(package: str, obj: Any) -> Iterator[Any]:
    """The parts of an object that are the library's own data: no code, and nothing of anyone else's."""
    for part in _contents(obj):
        kind = type(part)
        is_class = issubclass(kind, type)
        owner = str(getattr(part if is_class else kind, "__module__", "")).partition(".")[0]
        is_data = not issubclass(kind, ModuleType | FrameType | Enum | type(Enum)) and not isroutine(part)
        if is_data and (owner == package or (is_standard_module(owner) and not is_class)):
            yield part


def _items(value: Any) -> list[Any]:
    return _contents(value) if type(value) in (tuple, list, dict) else []


def _strings_in(values: Iterable[Any]) -> list[str]:
    """Those among these values, and inside any tuples, lists and dicts among them."""
    return [part for each in reachable([list(values)], _items) for part in _items(each) if type(part) is str]


def _kept_strings(objects: list[tuple[Any, list[Any]]]) -> set[str]:
    """Those that may have been given to the library. A tuple that is in no list or dict is a constant."""
    held = (part for each, parts in objects if type(each) not in (tuple, frozenset) for part in parts)
    return set(_strings_in(part for part in held if type(part) is not tuple))


class Libraries:
    """It is made at the first walk of a set. Until then, every repetition has done the same."""

    def __init__(self, users_modules: Iterable[str]) -> None:
        self._before: dict[str, list[tuple[Any, list[Any]]]] = {}  # each object, with its contents
        self._strings: dict[str, set[str]] = {}
        self._given: dict[str, list[str]] = defaultdict(list)
        for package, modules in imported_libraries(users_modules).items():
            objects = [(each, _contents(each)) for each in reachable(modules, partial(_data_in, package))]
            self._before[package] = objects
            if package not in REPORTERS:  # it makes no difference which logger is asked for first
                self._strings[package] = _kept_strings(objects)
        sys.setprofile(self._on_event)

    def _on_event(self, frame: FrameType, event: str, _: object) -> None:
        known = event == "call" and self._strings.get(package := package_of(frame))
        if known and frame.f_back and author(frame.f_back.f_code, frame.f_back.f_globals) == "user":
            given = _strings_in(getargvalues(frame).locals.values())
            self._given[package] += filter(known.__contains__, given)

    def findings(self) -> dict[Holder, Any]:
        sys.setprofile(None)
        found: dict[Holder, Any] = {}
        for package, objects in self._before.items():
            pairs = ((old, _contents(each)) for each, old in objects)
            changed = [
                new for old, new in pairs if len(old) != len(new) or any(map(operator.is_not, old, new))
            ]
            found[LIBRARY, package] = self._given[package], changed
        return found
