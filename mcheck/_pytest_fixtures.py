"""The fixtures and parameters of a pytest test, and how each is made again in a fork."""

from __future__ import annotations

import sys
from copy import copy
from functools import cache, partial
from typing import Any

import pytest
from _pytest.fixtures import getfixturemarker, resolve_fixture_function

from mcheck._runtime.origins import origin
from mcheck._runtime.places import code_of
from mcheck._spec.fixtures import Fixture, Fixtures, first_value


def _parameters(item: Any) -> dict[str, Any]:
    return item.callspec.params if hasattr(item, "callspec") else {}


def fixtures_of(item: pytest.Function) -> Fixtures:
    definitions = item._request._fixture_defs  # unlike `funcargs`, it has those that others asked for late
    values: dict[str, Any] = {
        name: each.cached_result[0] for name, each in definitions.items() if each.cached_result
    }
    users = []
    for name, value in _parameters(item).items():
        is_direct = name in values and values[name] is value and not _is_users(definitions[name])
        values[key := name if is_direct else f"{name}'s parameter"] = value
        users.append(Fixture(key, item.function, partial(_repeat_parameter, item, name), is_parameter=True))
    for name, each in definitions.items():
        if (_is_users(each) or name.startswith("_xunit_")) and name in values:  # those call setup_method
            is_shared = each.scope != "function" and not each.params
            users.append(Fixture(name, each.func, partial(_repeat_fixture, item, each), is_shared))
    return Fixtures(users, values | ({"self": item.instance} if item.instance else {}))


def _is_users(definition: Any) -> bool:
    code = code_of(definition.func)
    return code is not None and origin(code.co_filename) == "user"


def _repeat_fixture(item: pytest.Function, definition: Any, values: dict[str, Any]) -> Any:
    request: Any = copy(item._request)
    request.param = values.get(f"{definition.argname}'s parameter")
    given = {name: request if name == "request" else values[name] for name in definition.argnames}
    if "tmp_path_factory" in given:
        given["tmp_path_factory"] = factory = copy(given["tmp_path_factory"])
        factory._basetemp = values["tmp_path"]
    return first_value(resolve_fixture_function(definition, request)(**given))


@cache
def _collected_again(item: pytest.Function) -> list[Any]:
    """The tests that its function gives, now that the modules have been run again."""
    for definition in item._request._fixture_defs.values():
        function = definition.func
        defined = getattr(sys.modules.get(function.__module__), function.__name__, None)
        if definition.params and (marker := getfixturemarker(defined)):
            definition.params = marker.params  # type: ignore[misc]
    collector: Any
    for collector in item.listchain():
        if isinstance(collector, pytest.Module | pytest.Class):
            collector._obj, collector.own_markers = None, []  # so that it looks them up again
            collector.obj  # noqa: B018
    collector = item.parent
    function = getattr(collector.obj, item.originalname)
    return list(collector._genfunctions(item.originalname, function))


def _repeat_parameter(item: pytest.Function, name: str, _: dict[str, Any]) -> list[Any]:
    return [_parameters(each)[name] for each in _collected_again(item)]
