"""Fits a `@scenario` function into the test that it is: its settings, its folder and its teardowns.

The test's body runs only in executions, which are forks. A teardown that checks what the body did has to run
there too. It still runs in the caller afterwards, to free what is real, and there it finds nothing done.
"""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from mcheck._api import check
from mcheck._runtime.errors import TeardownRefused
from mcheck._spec.scenario import Harness, Scenario, Teardown


@dataclass
class Test:
    """What a test runner knows of the test that it is calling. The pytest plugin fills it in."""

    name: str = ""
    options: dict[str, Any] = field(default_factory=dict)  # for `check`
    folder: str | None = None
    finalizers: list[Callable[[], Any]] = field(default_factory=list)  # the runner's own. The last runs first
    disarm: Callable[[Any], object] = bool  # keeps one of those from being run by another
    report: Callable[[], None] | None = None  # raises if a plugin has noted a failure without raising
    warn: Callable[[str], None] = warnings.warn


running: list[Test] = []


class _Teardowns:
    """The teardowns of one test. Each is known by the id of its function, which a fork keeps."""

    def __init__(self, test: Test, case: Any) -> None:
        self._test, self._case = test, case
        self.left_out: set[int] = set()  # those that no execution can run

    def known(self) -> set[int]:
        """Those that exist before the body runs."""
        cleanups = [function for function, _, _ in self._case._cleanups] if self._case else []
        return set(map(id, [self._case, *cleanups, self._test.report, *self._test.finalizers]))

    def _all(self) -> Iterator[Teardown]:
        test, case = self._test, self._case
        if case:
            for name in ("asyncTearDown", "tearDown"):
                if hasattr(case, name):
                    yield id(case), getattr(case, name)
            while case._cleanups:
                function, arguments, keywords = case._cleanups.pop()
                yield id(function), partial(function, *arguments, **keywords)
        if test.report:
            yield id(test.report), test.report
        while test.finalizers:
            yield id(test.finalizers[-1]), test.finalizers.pop()

    def in_execution(self) -> Iterator[Teardown]:
        for finalizer in self._test.finalizers:
            if id(finalizer) in self.left_out:
                self._test.disarm(finalizer)
        return (teardown for teardown in self._all() if teardown[0] not in self.left_out)

    def have_passed(self) -> None:
        """The executions have judged them. In the caller, an assert about what the body did would fail."""

        def tidy(number: int, teardown: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> None:
            try:
                teardown(*arguments, **keywords)
            except BaseException as error:
                if number in self.left_out or isinstance(error, KeyboardInterrupt | SystemExit):
                    raise

        finalizers, case = self._test.finalizers, self._case
        finalizers[:] = [partial(tidy, id(finalizer), finalizer) for finalizer in finalizers]
        if case:
            call = case._callCleanup
            case._callTearDown = partial(tidy, id(case), case._callTearDown)
            case._callCleanup = lambda function, /, *rest, **named: tidy(
                id(function), call, function, *rest, **named
            )


def _running_case(arguments: tuple[Any, ...], name: str) -> Any:
    """The `unittest.TestCase` that is running this method as its test, if there is one."""
    unittest, case = sys.modules.get("unittest"), next(iter(arguments), None)
    is_case = unittest and isinstance(case, unittest.TestCase)
    return case if is_case and case._outcome and case._testMethodName == name else None  # type: ignore[union-attr]


def check_as_test(cls: type[Scenario], params: dict[str, Any], arguments: tuple[Any, ...]) -> None:
    """Check one call of a `@scenario` function, whose class is made for that call."""
    __tracebackhide__ = True
    outer = running[-1] if running else Test()
    test = outer if outer.name == cls.__name__ else Test(options=outer.options)
    case = _running_case(arguments, cls.__name__)
    teardowns = _Teardowns(test, case)
    cls._mc_harness = Harness(test.folder, teardowns.in_execution)
    with ExitStack() as stack:
        if case:  # so that `subTest` lets a failure out, and does not report it to a runner that is not there
            stack.callback(setattr, case, "_outcome", case._outcome)
            case._outcome = None
        while True:
            try:
                result = check(cls, params, **test.options)
                break
            except TeardownRefused as refused:
                if refused.teardown not in teardowns.known() - teardowns.left_out:
                    raise
                teardowns.left_out.add(refused.teardown)
                test.warn(f"A teardown runs only once, and does not see what the test did: {refused}")
    if result.verdict == "holds":
        teardowns.have_passed()
