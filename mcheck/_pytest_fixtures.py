"""The fixtures and parameters of a pytest test, and how each is made again in a fork.

pytest's private names are imported in the fork, where to lack one only means that nothing is made again.
"""

from __future__ import annotations

import sys
from collections.abc import Mapping
from copy import copy
from functools import partial, reduce
from typing import Any

import pytest

from mcheck._runtime.origins import origin
from mcheck._runtime.places import code_of
from mcheck._spec.fixtures import Fixture, Fixtures, Parameters, first_value


def _parameters(item: Any) -> dict[str, Any]:
    return item.callspec.params if hasattr(item, "callspec") else {}


def _is_users(function: Any) -> bool:
    code = code_of(function)
    return code is not None and origin(code.co_filename) == "user"


def fixtures_of(item: pytest.Function, position: int) -> Fixtures:
    """`position` is the test's among those that are made from its function."""
    definitions = item._request._fixture_defs  # unlike `funcargs`, it has those that others asked for late
    values: dict[str, Any] = {
        name: each.cached_result[0] for name, each in definitions.items() if each.cached_result
    }
    given = _parameters(item)
    direct = [name for name in given if name in values and not _is_users(definitions[name].func)]
    users = [
        Fixture(
            name,
            each.func,
            partial(_repeat_fixture, item, each),
            is_shared=each.scope != "function",
            knows_the_test=not {"request", *direct}.isdisjoint(each.argnames),
        )
        for name, each in definitions.items()
        if (_is_users(each.func) or name.startswith("_xunit_")) and name in values  # those call setup_method
    ]
    hooks = [each.function for each in item.ihook.pytest_generate_tests.get_hookimpls() if given]
    parameters = Parameters(given, direct, position, partial(_collect, item), list(filter(_is_users, hooks)))
    values |= {"self": item.instance} if item.instance else {}
    values |= {"request": item._request}
    return Fixtures(users, values, parameters, item.function)


def _repeat_fixture(
    item: pytest.Function, definition: Any, values: dict[str, Any], parameters: Mapping[str, Any]
) -> Any:
    from _pytest.fixtures import resolve_fixture_function

    request: Any = copy(item._request)
    request.param = parameters.get(definition.argname)
    given = {name: request if name == "request" else values[name] for name in definition.argnames}
    if "tmp_path_factory" in given:
        given["tmp_path_factory"] = factory = copy(given["tmp_path_factory"])
        factory._basetemp = values["tmp_path"]
    return first_value(resolve_fixture_function(definition, request)(**given))


def _collect(item: pytest.Function) -> list[dict[str, Any]]:
    """The parameters of each test that its function gives, now that the modules have been run again."""
    from _pytest.fixtures import getfixturemarker

    definition: Any
    for definition in item._request._fixture_defs.values():
        if definition.params and _is_users(function := definition.func):
            defined = reduce(getattr, function.__qualname__.split("."), sys.modules[function.__module__])
            definition.params = getfixturemarker(defined).params  # type: ignore[union-attr]
    collector: Any
    for collector in item.listchain():
        if isinstance(collector, pytest.Module | pytest.Class):
            collector._obj, collector.own_markers = None, []  # so that it looks them up again
            collector.obj  # noqa: B018
    collector = item.parent
    function = getattr(collector.obj, item.originalname)
    return list(map(_parameters, collector._genfunctions(item.originalname, function)))
