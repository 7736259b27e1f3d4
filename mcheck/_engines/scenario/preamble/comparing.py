"""In the caller: repeats the preamble under each order, and finds the values that differ."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import suppress
from weakref import WeakKeyDictionary

from mcheck._engines.scenario.blueprint import Blueprint
from mcheck._engines.scenario.preamble.modules import behind
from mcheck._engines.scenario.steps import Fingerprint, Inherited, Job, Outcome, Preamble, Route
from mcheck._engines.scenario.system.set_order import MOST_CHOICES
from mcheck._runtime.errors import ModelError

_ASSUMED = "no value follows the order of a set in {}, which could not be run again"
# The modules and shared fixtures that made no difference, each with the places at which it failed. A suite
# pays for them once.
_steady: WeakKeyDictionary[object, list[str]] = WeakKeyDictionary()


def _reordered(prints: list[Fingerprint | None]) -> list[Route] | None:
    """The ways to the lists and dicts whose order is a set's. None if the value differs in anything else."""
    known = [each for each in prints if each]
    first = known[0]
    if len(known) < len(prints) or any(each.digest != first.digest for each in known):
        return None
    routes = [
        route
        for route in first.orders
        if any(each.orders[route][0] != first.orders[route][0] for each in known)
    ]
    return routes if all(each.orders[route][1] for each in known for route in routes) else None


def _differences(outcomes: list[Outcome]) -> Inherited:
    holders = dict.fromkeys(holder for outcome in outcomes for holder in outcome.fingerprints)
    found = {holder: _reordered([each.fingerprints.get(holder) for each in outcomes]) for holder in holders}
    return {holder: routes for holder, routes in found.items() if routes != []}


def _repeated(run: Callable[[Job], Outcome], preamble: Preamble) -> list[Outcome] | None:
    """Once, or if that walks a set, once for each option of the widest choice. None if any is cut short."""

    def repeat(option: int) -> Outcome:
        return run(Job(turns=[], orders=(option,) * MOST_CHOICES, repeats=preamble))

    with suppress(ModelError):
        first = repeat(0)
        outcomes = [first, *map(repeat, range(1, max((width for _, width in first.orders), default=1)))]
        return outcomes if all(outcome.whole for outcome in outcomes) else None
    return None


def inherited_orders(
    blueprint: Blueprint, run: Callable[[Job], Outcome], is_confined: Callable[[], bool]
) -> tuple[Inherited, list[str]]:
    """The names whose values follow the hash seed, and what has to be assumed of the rest."""
    fixtures = blueprint.harness.fixtures
    functions = [*blueprint.functions(), *(fixture.function for fixture in fixtures)]
    modules = behind({blueprint.cls.__module__, *(function.__module__ for function in functions)})
    parts: dict[str, object] = {module.__name__: module for module in modules}
    names = list(parts)
    parts |= {f"fixture {each.name}": each.function for each in fixtures if each.is_shared}
    failed = {name: _steady[part] for name, part in parts.items() if part in _steady}
    preamble = Preamble(
        names,
        [name for name in names if name not in failed],
        [each.name for each in fixtures if f"fixture {each.name}" not in failed],
    )
    inherited: Inherited = {}
    if preamble.imports or preamble.fixtures:
        # Only a job tells whether the kernel confines. If not, real effects would be repeated.
        is_safe = not blueprint.options.unconfined or (_repeated(run, Preamble()) and is_confined())
        if not (outcomes := is_safe and _repeated(run, preamble)):
            return {}, [_ASSUMED.format("the imports and fixtures")]
        inherited = _differences(outcomes)
        failed |= outcomes[0].unrepeated
    if not inherited:  # a script goes on, and may make more
        _steady.update({part: failed.get(name, []) for name, part in parts.items() if name != "__main__"})
    places = ", ".join(place for each in failed.values() for place in each)
    return inherited, [_ASSUMED.format(places.replace(blueprint.home + os.sep, ""))] if places else []
