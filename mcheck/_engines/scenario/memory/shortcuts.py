"""What the hooks' shortcuts in C have to ask, and where their ledger goes.

A hook in Python takes some microseconds. `native/scenario/shortcuts.c` does the same for the commonest cases,
and `ledger.c` keeps account until the next of mcheck's frames begins.
"""

from __future__ import annotations

import builtins
from collections import Counter, defaultdict, deque
from types import ModuleType
from typing import Any

from mcheck._engines.scenario.memory.accesses import bases_to, guarded, note, route_of
from mcheck._engines.scenario.memory.effects import Shortcut, shortcut_for
from mcheck._engines.scenario.memory.hooks import IN_PLACE, OPERATORS, WATCHING
from mcheck._engines.scenario.memory.objects import PLAIN_ITERATORS, VIEWS
from mcheck._engines.scenario.memory.spins import spins
from mcheck._engines.scenario.steps import Location
from mcheck._engines.scenario.world.kernel import world
from mcheck._native import take_shortcuts
from mcheck._runtime.origins import module_origin
from mcheck._runtime.references import ATOMS

# The exact types that C knows, in the order of their `Sort`. A defaultdict fills in a key that it lacks.
_KINDS = ATOMS, (list, deque), (dict, Counter), (defaultdict,), (set,), VIEWS, PLAIN_ITERATORS, (zip,)
_SPECIAL_NAMES = ("__class__", "__dict__", "ident")  # to `access_attribute`


class Keeper:
    """Its answers hold until the ledger is settled, since only the scenario's code runs meanwhile."""

    def terms(self) -> tuple[bool, bool, int, str | None] | None:
        """Whether sites count, whether this is a callback, how many sites may be passed, and the last one.

        None if someone has to see each access as it is made.
        """
        if (
            not world.is_live()
            or world.judging
            or world.observers
            or world.narrator
            or world.mortal
            or guarded
        ):
            return None
        if world.current.atomic or world.timing.stalled:
            return None
        return world.threaded, bool(world.current.layers), world.passes_left(), world.races.site

    passes_at = staticmethod(world.passes_at)
    rounds_at = staticmethod(spins.rounds_unseen)

    def effect_of(self, callee: Any) -> Shortcut:
        """A module is PURE if to read one of its variables touches nothing else."""
        if type(callee) is not ModuleType:
            return shortcut_for(callee)
        return Shortcut.PURE if module_origin(callee) in ("user", "standard") else Shortcut.SLOW

    def route_of(self, cls: type, name: str) -> bool | tuple[Any, ...]:
        """True if an access touches nothing, and False if it is left to Python.

        Otherwise whether instances have a dict, whether a class has the name, and the classes to look in.
        """
        route, owner, _ = route_of(cls, name)
        if route not in ("data", "method") or name in _SPECIAL_NAMES:
            return route == "ignored"
        return bool(cls.__dictoffset__), owner is not None, *bases_to(cls, owner)

    def settle(
        self,
        ledger: tuple[
            list[tuple[str | None, Location, int]], list[tuple[str, int]], str | None, tuple[int, int, int]
        ],
    ) -> None:
        accesses, passes, last_site, (frame, line, rounds) = ledger
        for world.races.site, location, mode in accesses:
            note("", location, mode)
        for site, count in passes:
            world.count_passes(site, count)
        world.races.site = last_site
        if rounds:
            spins.count_rounds(frame, line, rounds)


def prepare() -> None:
    """Call this once in the fork server, before any code is given its hooks."""
    kinds = {cls: number for number, group in enumerate(_KINDS, 1) for cls in group}
    operators = {name: how.function for name, how in OPERATORS.items()}
    in_place = {name: how.function for name, how in IN_PLACE.items()}
    take_shortcuts(
        WATCHING, Keeper(), kinds, {**operators, "In": True, "NotIn": False}, in_place, vars(builtins)
    )
