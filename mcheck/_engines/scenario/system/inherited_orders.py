"""What an execution does with a value that an import or a fixture made under the caller's PYTHONHASHSEED.

A list or a dict that is in the order of a set is put in a chosen order when it is first read. To read a value
that follows the seed in any other way is refused.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from functools import partial, reduce
from typing import Any

from mcheck._engines.scenario.blueprint import Blueprint
from mcheck._engines.scenario.memory.accesses import guarded
from mcheck._engines.scenario.memory.hashes import contents
from mcheck._engines.scenario.steps import ENVIRONMENT, FIXTURES, HASH_SEED, READ, Holder, Inherited, Route
from mcheck._engines.scenario.system.set_order import in_chosen_order
from mcheck._engines.scenario.world.kernel import world
from mcheck._runtime.references import references

_reordered: set[int] = set()


def parts_by_step(value: Any) -> Iterator[tuple[str, Any]]:
    """The data in a value, each part with a name that is the same in every process."""
    for kind, name, part in references(value) if not isinstance(value, type(sys)) else ():
        is_bookkeeping = kind != "item" and name in ("__code__", "pytestmark", "__subclasses__", "_abc_impl")
        if kind not in ("key", "member") and not is_bookkeeping:
            yield f"{kind} {contents(name)}", part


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


def _on_read(holder: Holder, value: Any, routes: list[Route] | None) -> None:
    with world.aside():
        parts = [
            reduce(lambda held, step: dict(parts_by_step(held)).get(step), route, value)
            for route in routes or ()
        ]
    if routes is None or not all(isinstance(part, list | dict) for part in parts):
        what = (
            f"the fixture {holder[1]}" if holder[0] == FIXTURES else f"{'.'.join(holder[1:])} in {holder[0]}"
        )
        world.director.refuse(
            f"uses {what}, which was made before the scenario began from the order of a set or from hash(). "
            "It is different under another PYTHONHASHSEED, and only this one could be checked. Walk "
            "sorted(...) where it is made, or make it inside the scenario."
        )
    for part in parts:
        _reorder(part)


def guard(inherited: Inherited, blueprint: Blueprint) -> None:
    """Call this as an execution begins. A test uses all its fixtures, and mcheck the scenario's methods."""
    methods = [blueprint.cls.__init__, *blueprint.functions()]
    for holder, routes in inherited.items():
        value: Any = blueprint.harness.values if holder[0] == FIXTURES else sys.modules[holder[0]]
        for name in holder[1:]:
            value = (value if type(value) is dict else getattr(value, "__dict__", {})).get(name)
        if holder[0] == FIXTURES or holder == ENVIRONMENT or any(value is method for method in methods):
            _on_read(holder, value, routes)
        else:
            guarded.setdefault(holder[-1], {})[id(value)] = partial(_on_read, holder, value, routes)
