"""Fits a `@scenario` function into the test that it is: its settings, its folder and its teardowns.

The test's body runs only in executions, which are forks. A teardown that checks what the body did has to run
there too. It still runs in the caller afterwards, to free what is real, and there it finds nothing done.
"""

from __future__ import annotations

import _random
import ctypes
import inspect
import math
import random
import re
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from mcheck._api import check
from mcheck._runtime.errors import TeardownRefused
from mcheck._runtime.patching import Patches
from mcheck._runtime.walks import Record
from mcheck._spec.fixtures import running_case, set_ups
from mcheck._spec.scenario import Harness, Prepared, Scenario, Teardown

_SHARED_RANDOM = random.seed.__self__  # type: ignore[attr-defined]
_CLOCKS = time.time, time.monotonic  # a test may mock them
_CHECKS = re.compile(r"\bassert|\.assert|\bfail\(|\braise\b")


@dataclass
class Test:
    """What a test runner knows of the test that it is calling. The pytest plugin fills it in."""

    options: dict[str, Any] = field(default_factory=dict)  # for `check`
    is_itself: bool = False  # the function is the test, and not one that the test calls
    folder: str | None = None
    finalizers: list[Callable[[], Any]] = field(default_factory=list)  # the runner's own. The last runs first
    is_prepared: bool = False  # by a fixture of the user's, or by another decorator
    loop: Any = None  # that async fixtures have run on
    report: Callable[[], None] | None = None  # raises if a plugin has noted a failure without raising
    warn: Callable[[str], None] = warnings.warn


class Seeding:
    """Notices whether a test's fixtures seed `random`. The plugin turns it on for them."""

    patches, is_done = Patches(), False


def _seed(original: Any, value: Any = None) -> None:
    if original.__self__ is _SHARED_RANDOM:
        Seeding.is_done = value is not None
    original(value)


Seeding.patches.intercept(_random.Random().seed, _seed)


def _prepared() -> Prepared:
    """The times are rounded up to a millisecond, so that sums of round durations stay round."""
    now, uptime = (math.ceil(clock() * 1000) / 1000 for clock in _CLOCKS)
    return Prepared(now, uptime, random.getstate() if Seeding.is_done else None)


def _fixture_of(finalizer: Any) -> Any:
    """The definition of the pytest fixture that a finalizer tears down, if it is that of a fixture."""
    fixture = getattr(getattr(finalizer, "func", None), "__self__", None)
    return fixture if hasattr(fixture, "_finalizers") else None


def _disarm(finalizer: Any) -> None:
    """Keep a fixture's teardown from running, as it would when one that it depends on is torn down."""
    if fixture := _fixture_of(finalizer):
        # Freeing its generator would run the `finally` blocks in it, so that is kept alive for good.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(list(fixture._finalizers)))
        fixture._finalizers.clear()


def _makes_checks(teardown: Any) -> bool:
    """Whether the source of a teardown has an assert or the like."""
    with suppress(OSError, TypeError):
        source = inspect.getsource(fixture.func if (fixture := _fixture_of(teardown)) else teardown)
        return bool(_CHECKS.search(source.rpartition("yield")[2]))
    return False


class _Teardowns:
    """The teardowns of one test. Each is known by the id of its function, which a fork keeps."""

    def __init__(self, test: Test, case: Any) -> None:
        self._test, self._case = test, case
        self._methods = [getattr(case, name) for name in ("asyncTearDown", "tearDown") if hasattr(case, name)]
        self._left_out: set[int] = set()  # those that no execution can run
        loop = case._asyncioRunner.get_loop() if getattr(case, "_asyncioRunner", None) else test.loop
        prepared = _prepared() if test.is_prepared or set_ups(case) else None
        self.harness = Harness(test.folder, self._in_execution, prepared, loop)

    def _in_execution(self, without: frozenset[int]) -> Iterator[Teardown]:
        left_out = self._left_out | without
        for finalizer in self._test.finalizers:
            if id(finalizer) in left_out:
                _disarm(finalizer)
        return (teardown for teardown in self._all() if teardown[0] not in left_out)

    def _all(self) -> Iterator[Teardown]:
        """In the order in which they run. The body, and each of them, may add more."""
        test, case = self._test, self._case
        yield from ((id(case), method) for method in self._methods)
        while case and case._cleanups:
            function, arguments, keywords = case._cleanups.pop()
            yield id(function), partial(function, *arguments, **keywords)
        if test.report:
            yield id(test.report), test.report
        while test.finalizers:
            yield id(test.finalizers[-1]), test.finalizers.pop()

    def leave_out(self, refused: TeardownRefused) -> None:
        """Leave to the caller alone a teardown that reaches the world, unless it also checks something."""
        test, case, number = self._test, self._case, refused.teardown
        cleanups = [function for function, _, _ in case._cleanups] if case else []
        known = [each for each in (*cleanups, test.report, *test.finalizers) if id(each) == number]
        known += self._methods if number == id(case) else []
        if not known or number in self._left_out:
            raise refused
        if known != [test.report] and any(map(_makes_checks, known)):
            advice = "This teardown also checks what the test did, so do the two in separate ones."
            raise TeardownRefused(f"{refused} {advice}", number) from None
        self._left_out.add(number)
        test.warn(f"A teardown runs only once, and does not see what the test did: {refused}")

    def have_passed(self) -> None:
        """The executions have judged them. In the caller, an assert about what the body did would fail."""
        finalizers, case, unsafe = self._test.finalizers, self._case, self.harness.unsafe

        def tidy(number: int, teardown: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> None:
            try:
                if number not in unsafe or _fixture_of(teardown):
                    teardown(*arguments, **keywords)
            except BaseException as error:
                is_real = isinstance(error, OSError) and number in self.harness.removing
                if is_real or number in self._left_out or isinstance(error, KeyboardInterrupt | SystemExit):
                    raise

        for finalizer in finalizers:
            if id(finalizer) in unsafe:
                _disarm(finalizer)
        if unsafe:
            self._test.warn(
                "A teardown ran only in the executions. Outside them, where the test's body has not run, it "
                "would change something else. Make the settings that it depends on in a fixture."
            )
        finalizers[:] = [partial(tidy, id(finalizer), finalizer) for finalizer in finalizers]
        if case:
            call = case._callCleanup
            case._callTearDown = partial(tidy, id(case), case._callTearDown)
            case._callCleanup = lambda each, /, *rest, **named: tidy(id(each), call, each, *rest, **named)


@contextmanager
def subtest(*_: Any, **__: Any) -> Iterator[None]:
    """It lets a failure out, where the real one would report it to a test runner that is not there."""
    from mcheck._engines.scenario.running.skips import skip_behind

    try:
        yield
    except BaseException as error:
        if not skip_behind(error):
            raise


def check_as_test(cls: type[Scenario], params: dict[str, Any], arguments: tuple[Any, ...]) -> None:
    """Check one call of a `@scenario` function, whose class is made for that call."""
    __tracebackhide__ = True
    test = Record.running[-1].describe(cls.__name__) if Record.running else Test()
    case = running_case()
    if not (case and arguments and arguments[0] is case and case._testMethodName == cls.__name__):
        case = None  # this function is not its test
    teardowns = _Teardowns(test, case)
    if case or test.is_itself:
        cls._mc_harness = teardowns.harness
    if case:
        case.subTest = subtest
    while True:
        try:
            result = check(cls, params, **test.options)
            break
        except TeardownRefused as refused:
            teardowns.leave_out(refused)
    if result.verdict != "violated":
        teardowns.have_passed()
