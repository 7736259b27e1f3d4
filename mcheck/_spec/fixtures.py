"""The code that has prepared a test, in a form in which it can be run again."""

from __future__ import annotations

import inspect
import sys
import traceback
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from mcheck._runtime.origins import origin
from mcheck._runtime.places import code_of
from mcheck._runtime.walks import Record

_suspended: list[Any] = []


class Fixture(NamedTuple):
    """Some code of the user's that has prepared a test."""

    name: str
    function: Callable[..., Any]
    # It makes the value again, given those of all fixtures and of the test's parameters, by name.
    repeat: Callable[[dict[str, Any], Mapping[str, Any]], Any]
    is_shared: bool = False  # later tests get the same value
    knows_the_test: bool = True  # it may do something else for another test that has the same fixtures


class Parameters(NamedTuple):
    """Those of one of the tests that are made from a function."""

    values: Mapping[str, Any] = {}
    direct: Sequence[str] = ()  # those that are given as they are, and not to a fixture
    position: int = 0
    collect: Callable[[], list[dict[str, Any]]] = list  # makes the values of each of these tests again
    hooks: Sequence[Callable[..., Any]] = ()  # the functions that may have had a part in that


class Fixtures(NamedTuple):
    """All that has prepared one test."""

    users: list[Fixture]  # in the order in which they ran
    values: dict[str, Any]  # of those and all other fixtures, by name
    parameters: Parameters = Parameters()
    test: Callable[..., Any] | None = None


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


def running_case() -> Any:
    """The `unittest.TestCase` whose test is running, if there is one."""
    if unittest := sys.modules.get("unittest"):
        for frame, _ in traceback.walk_stack(sys._getframe()):
            if frame.f_code.co_name == "run" and frame.f_globals is vars(unittest.case):
                return frame.f_locals["self"]
    return None


def set_ups(case: Any) -> list[Fixture]:
    """The methods that prepare a `unittest` case, as fixtures whose value is the case."""

    def as_fixture(name: str, method: Callable[[], Any]) -> Fixture:
        return Fixture("self", method, lambda *_: (first_value(method()), case)[1], name == "setUpClass")

    methods = {name: getattr(case, name, None) for name in ("setUpClass", "setUp", "asyncSetUp")}
    return [
        as_fixture(name, each)
        for name, each in methods.items()
        if each and (code := code_of(each)) and origin(code.co_filename) != "standard"
    ]


def of_running_test() -> Fixtures:
    found: Fixtures = Record.running[-1].fixtures() if Record.running else Fixtures([], {})
    if case := running_case():
        return found._replace(users=[*found.users, *set_ups(case)], values=found.values | {"self": case})
    return found
