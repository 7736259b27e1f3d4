"""In the caller: repeats the preamble under each order, and finds the values that differ."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Hashable
from typing import NamedTuple
from weakref import WeakKeyDictionary

from mcheck._engines.scenario.blueprint import Blueprint
from mcheck._engines.scenario.preamble.caller import preparations
from mcheck._engines.scenario.preamble.modules import behind
from mcheck._engines.scenario.steps import (
    Difference,
    Fingerprint,
    Inherited,
    Job,
    Outcome,
    Preamble,
    Route,
    other_orders,
)

# Enough for every order of four members, and for each single change to the choices of one execution.
_MOST_REPETITIONS = 32
_UNREPEATED = "no value follows the order of a set in {}, which could not be run again"
_SOME_ORDERS = "the sets that imports and fixtures walk were tried in some orders only"

Run = Callable[[Job], Outcome | None]  # None if the job was cut short


class _Findings(NamedTuple):
    walks_a_set: bool
    inherited: Inherited
    unrepeated: dict[str, list[str]]  # the places at which each module or fixture failed
    is_partial: bool = False  # some orders were left out


# A suite pays once for the imports of each test module, and for each shared fixture that walks no set.
_of_imports: WeakKeyDictionary[object, dict[Hashable, _Findings]] = WeakKeyDictionary()
_of_shared_fixtures: WeakKeyDictionary[object, list[str]] = WeakKeyDictionary()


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
    return {
        holder: Difference(routes, outcomes[0].walked_at) for holder, routes in found.items() if routes != []
    }


def _repeated(run: Run, preamble: Preamble, most: int = _MOST_REPETITIONS) -> _Findings:
    jobs, outcomes = [Job(turns=[], repeats=preamble)], []
    for job in jobs:
        if (outcome := run(job)) and outcome.whole:
            outcomes.append(outcome)
            jobs += other_orders(job, outcome)
        if job is jobs[min(most, len(jobs)) - 1]:
            break
    if not outcomes:
        return _Findings(False, {}, {"": ["the imports and fixtures"]})
    unrepeated = {owner: places for each in outcomes for owner, places in each.unrepeated.items()}
    return _Findings(bool(outcomes[0].orders), _differences(outcomes), unrepeated, len(outcomes) < len(jobs))


def _of_modules(blueprint: Blueprint, run: Run, modules: tuple[str, ...]) -> _Findings:
    home = sys.modules.get(blueprint.cls.__module__)
    is_running = blueprint.call and any(each.f_code.co_name == "<module>" for each in blueprint.call.frames)
    if not modules or home is None or "__main__" in modules or is_running:  # it goes on, and may make more
        return _repeated(run, Preamble(modules, modules)) if modules else _Findings(False, {}, {})
    known = _of_imports.setdefault(home, {})
    key = modules, blueprint.options.max_seconds, blueprint.options.unconfined
    if key not in known:
        known[key] = _repeated(run, Preamble(modules, modules))
    return known[key]


def _findings(blueprint: Blueprint, run: Run) -> _Findings:
    fixtures = preparations(blueprint)
    functions = [*blueprint.functions(), *(fixture.function for fixture in fixtures)]
    roots = {blueprint.cls.__module__, *(function.__module__ for function in functions)}
    roots |= {
        str(frame.f_globals.get("__name__")) for frame in (blueprint.call.frames if blueprint.call else ())
    }
    modules = tuple(module.__name__ for module in behind(roots))
    found = _of_modules(blueprint, run, modules)
    if not fixtures:
        return found
    if not found.inherited:
        # Fixtures seldom walk a set, and that can be seen without the imports.
        shared = {f"fixture {each.name}": each.function for each in fixtures if each.is_shared}
        failed = {
            name: _of_shared_fixtures[key] for name, key in shared.items() if key in _of_shared_fixtures
        }
        names = [each.name for each in fixtures if f"fixture {each.name}" not in failed]
        alone = _repeated(run, Preamble(modules, (), names), 1) if names else _Findings(False, {}, {})
        if not alone.walks_a_set:
            failed |= alone.unrepeated
            if "" not in failed:
                _of_shared_fixtures.update({key: failed.get(name, []) for name, key in shared.items()})
            return found._replace(unrepeated=found.unrepeated | failed)
    return _repeated(run, Preamble(modules, modules, [each.name for each in fixtures]))


def inherited_orders(blueprint: Blueprint, run: Run) -> tuple[Inherited, list[str]]:
    """The names whose values follow the hash seed, and what has to be assumed of the rest."""
    found = _findings(blueprint, run)
    places = ", ".join(place for each in found.unrepeated.values() for place in each)
    assumed = [_UNREPEATED.format(places.replace(blueprint.home + os.sep, ""))] if places else []
    return found.inherited, assumed + [_SOME_ORDERS] * found.is_partial
