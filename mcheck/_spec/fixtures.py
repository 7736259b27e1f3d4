"""The code that has prepared a test, in a form in which it can be run again."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

from mcheck._runtime.origins import origin
from mcheck._runtime.places import code_of

_suspended: list[Any] = []


class Fixture(NamedTuple):
    """Some code of the user's that has prepared a test."""

    name: str
    function: Callable[..., Any]
    repeat: Callable[[dict[str, Any]], Any]  # makes its value again, given those of all fixtures by name
    is_shared: bool = False  # later tests get the same value
    is_parameter: bool = False  # `repeat` gives a list, with the value of each test that is made from it


class Fixtures(NamedTuple):
    """All that has prepared one test."""

    users: list[Fixture]  # in the order in which they ran
    values: dict[str, Any]  # of those and all other fixtures, by name


running: list[Callable[[], Fixtures]] = []  # while pytest calls a test


def first_value(made: Any) -> Any:
    """What a fixture gives, from the result of calling it. A generator is kept, or it would tear down."""
    _suspended.append(made)
    if inspect.isgenerator(made):
        return next(made)
    if inspect.isasyncgen(made) or inspect.iscoroutine(made):
        import asyncio

        _suspended.append(loop := asyncio.new_event_loop())
        return loop.run_until_complete(made if inspect.iscoroutine(made) else anext(made))
    return made


def set_ups(case: Any) -> list[Fixture]:
    """The methods that prepare a `unittest` case, as one fixture whose value is the case."""
    methods = [getattr(case, name, None) for name in ("setUpClass", "setUp", "asyncSetUp")]
    own = [
        each
        for each in methods
        if each and (code := code_of(each)) and origin(code.co_filename) != "standard"
    ]

    def repeat(_: dict[str, Any]) -> Any:
        for method in own:
            first_value(method())
        return case

    return [Fixture("setUp", own[-1], repeat)] if own else []


def of_running_test(case: Any) -> Fixtures:
    """`case` is the `unittest.TestCase` whose test is running, if there is one."""
    users, values = running[-1]() if running else Fixtures([], {})
    return Fixtures([*users, *set_ups(case)], values | ({"setUp": case} if case else {}))
