"""What an execution does with a value that an import or a fixture made under the caller's PYTHONHASHSEED.

A list or a dict that is in the order of a set is put in a chosen order when it is first read. To read a value
that follows the seed in any other way is refused.
"""

from __future__ import annotations

import gc
import sys
from collections.abc import Iterator
from functools import cache, partial, reduce
from types import FunctionType, ModuleType
from typing import Any

from mcheck._engines.scenario.blueprint import Blueprint
from mcheck._engines.scenario.memory.accesses import guarded
from mcheck._engines.scenario.memory.hashes import contents
from mcheck._engines.scenario.steps import (
    ENVIRONMENT,
    FIXTURES,
    FOLDER,
    HASH_SEED,
    INPUTS,
    LIBRARY,
    READ,
    Difference,
    Holder,
    Inherited,
    Route,
)
from mcheck._engines.scenario.system.set_order import in_chosen_order
from mcheck._engines.scenario.world.kernel import world
from mcheck._runtime.places import place
from mcheck._runtime.references import references

_MOST_PLACES = 5  # that a message lists
_CACHE = type(cache(bool))
_reordered: set[int] = set()


def parts_by_step(value: Any) -> Iterator[tuple[str, Any]]:
    """The data in a value, each part with a name that is the same in every process.

    An iterator, a cache or another object written in C shows what it holds only to the garbage collector.
    """
    is_hidden = not issubclass(type(value), type | ModuleType | set | frozenset | FunctionType)
    for kind, name, part in references(value) if not issubclass(type(value), ModuleType) else ():
        is_bookkeeping = kind != "item" and name in ("__code__", "pytestmark", "__subclasses__", "_abc_impl")
        if kind not in ("key", "member") and not is_bookkeeping:
            is_hidden = type(value) is _CACHE
            yield f"{kind} {contents(name)}", part
    hidden = (
        (each for each in gc.get_referents(value) if not issubclass(type(each), type)) if is_hidden else ()
    )
    yield from ((f"hidden {at}", each) for at, each in enumerate(hidden))


def part_at(route: Route, value: Any) -> Any:
    return reduce(lambda held, step: dict(parts_by_step(held)).get(step), route, value)


def _reorder(held: Any) -> None:
    world.mark(HASH_SEED, READ)
    if id(held) not in _reordered and len(held) > 1:
        _reordered.add(id(held))
        members = in_chosen_order(sorted(held, key=contents))
        with world.aside():
            if isinstance(held, list):
                held[:] = members
            else:
                for key in members:
                    held[key] = held.pop(key)


def _title(holder: Holder) -> str:
    owner, name = holder[0], ".".join(holder[1:])
    titles = {FIXTURES: f"the fixture {name}", INPUTS: name, LIBRARY: f"something that {name} keeps"}
    return "the files in tmp_path" if holder == FOLDER else titles.get(owner, f"{name} in {owner}")


def is_as_repeated(part: Any, route: Route, members: list[str]) -> bool:
    """A hidden part goes by its position, at which the real value may have something else."""
    is_hidden = any(step.startswith("hidden") for step in route)
    return isinstance(part, list | dict) and (not is_hidden or sorted(map(contents, part)) == members)


def _on_read(holder: Holder, value: Any, difference: Difference) -> None:
    routes, walked_at, is_certain = difference
    with world.aside():
        parts = {route: part_at(route, value) for route in routes or ()}
        is_known = routes is not None and all(is_as_repeated(parts[key], key, routes[key]) for key in parts)
        places = ", ".join(place(*line) for line in walked_at[:_MOST_PLACES])
    if not is_certain:
        world.director.refuse(
            f"uses {_title(holder)}, which holds members of the set that was walked at {places} before the "
            "scenario began. It may be different under another PYTHONHASHSEED, and mcheck could not make it "
            "again to find out. Walk sorted(...) there, or make the value inside the scenario."
        )
    if not is_known:
        world.director.refuse(
            f"uses {_title(holder)}, which was made before the scenario began from the order of a set or "
            "from hash(). It is different under another PYTHONHASHSEED, and only this one could be checked. "
            "Walk sorted(...) where it is made, or make it inside the scenario."
            + (f" Sets are walked at {places}." if places else "")
        )
    for part in parts.values():
        _reorder(part)


def _stands_for(value: Any, method: Any) -> bool:
    return value is method or (type(value) is FunctionType and vars(value).get("__wrapped__") is method)


def guard(inherited: Inherited, blueprint: Blueprint) -> None:
    """Call this as an execution begins.

    Reads of a module's variables can be seen. The rest counts as used: fixtures, inputs, what libraries keep,
    and the scenario's own methods.
    """
    methods = [blueprint.cls.__init__, *blueprint.functions()]
    inputs = blueprint.call.inputs() if inherited and blueprint.call else {}
    scopes = {FIXTURES: blueprint.fixtures.values, INPUTS: inputs, LIBRARY: {}, FOLDER[0]: {}}
    for holder, difference in inherited.items():
        value: Any = scopes[holder[0]] if holder[0] in scopes else sys.modules[holder[0]]
        for name in holder[1:]:
            value = (value if type(value) is dict else getattr(value, "__dict__", {})).get(name)
        if holder[0] in scopes or holder == ENVIRONMENT or any(_stands_for(value, each) for each in methods):
            _on_read(holder, value, difference)
        else:
            guarded.setdefault(holder[-1], {})[id(value)] = partial(_on_read, holder, value, difference)
