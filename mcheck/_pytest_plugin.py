"""Collects protocol classes and saved traces as tests. The checker is imported only when one is found."""

from __future__ import annotations

import fnmatch
import re
import sys
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from inspect import signature
from itertools import count
from pathlib import Path
from traceback import walk_tb
from types import ModuleType
from typing import TYPE_CHECKING, Any
from warnings import WarningMessage

import pytest

from mcheck._runtime.origins import module_origin, origin
from mcheck._runtime.walks import Record, listen_again, pause

if TYPE_CHECKING:
    from mcheck._harness import Test
    from mcheck._loader import Target
    from mcheck._spec.fixtures import Fixtures
    from mcheck._spec.scenario import Checkable

_during_test = ExitStack()
_numbers = count(1)


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini("mcheck_files", "glob patterns of protocol files to collect as tests", type="args")
    parser.addini("mcheck_traces", "glob patterns of saved traces to replay as tests", type="args")
    parser.addini("mcheck_out", "where counterexamples are saved", default="mcheck-out")
    parser.addini(
        "mcheck_max_seconds", "a protocol or a scenario fails as incomplete after this long", default=""
    )
    parser.addini(
        "mcheck_unconfined", "run scenarios even where the kernel cannot confine them", "bool", default=False
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "mcheck: a protocol or saved trace that mcheck collected")


def _collect_file(
    file_path: Path, parent: pytest.Collector
) -> Generator[None, list[pytest.Collector], list[pytest.Collector]]:
    collectors = yield
    if file_path.suffix == ".json" and _matches(file_path, parent.config.getini("mcheck_traces")):
        return [TraceFile.from_parent(parent, path=file_path), *collectors]
    if file_path.suffix != ".py":
        return collectors
    is_test_module = _matches(file_path, parent.config.getini("python_files"))
    if not _matches(file_path, parent.config.getini("mcheck_files")):
        # The protocols in a test module are its fixtures, and are often broken on purpose.
        named = parent.session.isinitpath(file_path) and not is_test_module
        if not named or not _looks_like_protocols(file_path):
            return collectors
    if not is_test_module and not re.search(rb"(?m)^(async def test|def test|class Test)", _read(file_path)):
        # pytest imports any file that it is given, and cannot import one called queue.py.
        collectors = [collector for collector in collectors if not isinstance(collector, pytest.Module)]
    return [ProtocolFile.from_parent(parent, path=file_path), *collectors]


def _matches(path: Path, patterns: Sequence[str]) -> bool:
    return any(
        fnmatch.fnmatch(path.as_posix(), f"*/{pattern}") if "/" in pattern else path.match(pattern)
        for pattern in patterns
    )


def _read(path: Path) -> bytes:
    return path.read_bytes().removeprefix(b"\xef\xbb\xbf")


def _looks_like_protocols(path: Path) -> bool:
    """Judged without running the file, which may have nothing to do with mcheck."""
    return re.search(rb"(?m)^\s*(from|import) .*\bmcheck\b|^class .*\bviolates\s*=", _read(path)) is not None


def _options(config: pytest.Config) -> dict[str, Any]:
    limit = config.getini("mcheck_max_seconds")
    return {
        "out": config.rootpath / config.getini("mcheck_out"),
        "max_seconds": float(limit) if limit else None,
        "unconfined": config.getini("mcheck_unconfined"),
    }


def _is_scenario(item: pytest.Item) -> bool:
    is_in_use = "mcheck._harness" in sys.modules  # other projects' tests are not looked into
    return is_in_use and isinstance(item, pytest.Function) and hasattr(item.obj, "_mc_scenario")


def pytest_itemcollected(item: pytest.Item) -> None:
    """A scenario runs its own event loop, so pytest-asyncio finds no coroutine under its mark, and warns."""
    if item.get_closest_marker("asyncio") and _is_scenario(item):
        item.add_marker(pytest.mark.filterwarnings("ignore:The test .* is marked with .@pytest.mark.asyncio"))


def _mentions_mcheck(module: object) -> bool:
    file = vars(module).get("__file__") if isinstance(module, ModuleType) else None
    with suppress(OSError):
        return isinstance(file, str) and module_origin(module) == "user" and b"mcheck" in _read(Path(file))
    return False


def pytest_collection_finish(session: pytest.Session) -> None:
    """The record of sets slows each walk a little, which a project that makes no check is spared."""
    is_in_use = "mcheck._spec" in sys.modules or any(isinstance(each, TraceItem) for each in session.items)
    if not (is_in_use or any(map(_mentions_mcheck, list(sys.modules.values())))):
        pause()


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> None:
    Record.test, Record.collection = next(_numbers), getattr(item, "_mc_collection", 0)
    listen_again()
    if not _is_scenario(item):
        return
    if item.get_closest_marker("trio"):
        advice = "Run this test on asyncio, or take @scenario off it."
        pytest.fail(f"{item.name} is marked to run on trio, which mcheck does not schedule. {advice}", False)
    from mcheck._harness import Seeding

    Seeding.is_done = False
    _during_test.enter_context(Seeding.patches)


def pytest_runtest_teardown() -> None:
    _during_test.close()


def _number_tests() -> Generator[None, Any, Any]:
    """Tell each test which of its function's it is, and which walks of sets went into its parameters."""
    outer, Record.test = Record.test, (number := next(_numbers))
    try:
        made = yield
    finally:
        Record.test = outer
    for position, item in enumerate(made if isinstance(made, list) else ()):
        item._mc_position, item._mc_collection = position, number
    return made


class _Running:
    """What a check may ask about the test that it is made in. Nothing is looked up until it does."""

    def __init__(self, item: pytest.Function) -> None:
        self.describe, self.warn = partial(_describe, item), partial(_warn, item)
        self.fixtures = partial(_fixtures, item)


def _fixtures(item: pytest.Function) -> Fixtures:
    from mcheck._pytest_fixtures import fixtures_of

    return fixtures_of(item, getattr(item, "_mc_position", sys.maxsize))


def _call_test(item: pytest.Item) -> Generator[None, None, None]:
    """Tell a `@scenario` function, under whatever other decorators, what pytest knows of its test."""
    if not isinstance(item, pytest.Function):
        return (yield)
    is_scenario = _is_scenario(item)
    if is_scenario and "subtests" in item.funcargs:
        from mcheck._harness import subtest

        with suppress(AttributeError):
            item.funcargs["subtests"].test = subtest  # type: ignore[attr-defined]
    Record.running.append(_Running(item))
    try:
        yield
    except Exception as error:
        if is_scenario and _is_from_check(error):
            raise _failure(item, error) from None
        raise
    finally:
        Record.running.pop()
    caught = getattr(item, "_excinfo", None) or []  # by unittest, which does not let them out
    for at, each in enumerate(caught):
        if is_scenario and _is_from_check(each.value):
            with pytest.raises(BaseException) as caught[at]:
                raise _failure(item, each.value)


def _describe(item: pytest.Function, name: str) -> Test:
    from mcheck._harness import Test

    test = Test(_options(item.config), name == item.originalname, warn=partial(_warn, item))
    if not test.is_itself:
        return test
    fixtures, values, *_ = _fixtures(item)
    test.finalizers = item.session._setupstate.stack[item][0]
    test.report = None if item.get_closest_marker("xfail") else partial(_raise_noted_failure, item)
    # A project may have given that name to a folder that is not pytest's to throw away.
    folder, factory = values.get("tmp_path"), getattr(item.config, "_tmp_path_factory", None)
    if isinstance(folder, Path) and factory and factory.getbasetemp() in folder.resolve().parents:
        test.folder = str(folder)
    code = getattr(item.obj, "__code__", None)
    is_decorated = not code or origin(code.co_filename) != "mcheck"
    test.is_prepared = is_decorated or bool(fixtures)
    loops = (
        value.get_loop() if type(value).__module__ == "asyncio.runners" else value
        for value in values.values()
    )
    test.loop = next((loop for loop in loops if _is_idle_loop(loop)), None)
    return test


def _is_idle_loop(value: object) -> bool:
    asyncio = sys.modules.get("asyncio")
    is_loop = asyncio is not None and issubclass(type(value), asyncio.SelectorEventLoop)
    return is_loop and not value.is_running() and not value.is_closed()  # type: ignore[attr-defined]


def _failure(item: pytest.Item, error: Exception) -> BaseException:
    """What pytest is to see of a check that was not as expected. Only a violation can satisfy `xfail`."""
    report = str(error)
    if not isinstance(error, AssertionError) or "  incomplete: " in report.partition("\n")[0]:
        from _pytest.skipping import xfailed_key

        item.stash[xfailed_key] = False  # type: ignore[misc]  # None would have it worked out again
    return _expected_kind(item, report) or pytest.fail.Exception(report, pytrace=False)


def _warn(item: pytest.Item, text: str) -> None:
    """Show it in the summary of warnings. No filter can turn it into an error, since the test has passed."""
    message = WarningMessage(pytest.PytestWarning(text), pytest.PytestWarning, str(item.path), 0)
    details = {"warning_message": message, "when": "runtest", "nodeid": item.nodeid, "location": None}
    item.ihook.pytest_warning_recorded.call_historic(kwargs=details)


def _raise_noted_failure(item: pytest.Item) -> None:
    """Plugins such as pytest-check keep a failure until they are asked for the test's report."""
    report = item.ihook.pytest_runtest_makereport(item=item, call=pytest.CallInfo.from_call(bool, "call"))
    if report.failed:
        pytest.fail(report.longreprtext)


def _is_from_check(error: Exception) -> bool:
    from mcheck._api import check
    from mcheck._runtime.errors import ModelError
    from mcheck._runtime.places import code_of

    raiser = list(walk_tb(error.__traceback__))[-1][0]
    return isinstance(error, ModelError) or raiser.f_code is code_of(check)


def _expected_kind(item: pytest.Item, report: str) -> BaseException | None:
    """For `xfail(raises=...)`: an exception of the kind that failed in the execution, if it is expected."""
    from mcheck._runtime.references import reachable

    marks = (mark.kwargs.get("raises") for mark in item.iter_markers("xfail"))
    expected = [kind for each in marks for kind in (each if isinstance(each, tuple) else [each])]
    for kind in reachable([kind for kind in expected if isinstance(kind, type)], type.__subclasses__):
        if re.search(rf"no_exceptions is violated: {kind.__name__}\b", report):
            with suppress(TypeError):
                return kind.__new__(kind, report)  # type: ignore[no-any-return]
    return None


# Every pytest loads this module, and one that lacks such hooks has to run as if mcheck were not installed.
if int(pytest.__version__.partition(".")[0]) >= 7 and "wrapper" in signature(pytest.hookimpl).parameters:
    pytest_collect_file = pytest.hookimpl(wrapper=True)(_collect_file)
    pytest_pycollect_makeitem = pytest.hookimpl(wrapper=True)(_number_tests)
    pytest_runtest_call = pytest.hookimpl(wrapper=True, trylast=True)(_call_test)


class TraceFile(pytest.File):
    def collect(self) -> Iterator[TraceItem]:
        item = TraceItem.from_parent(self, name="replay")
        item.add_marker("mcheck")
        yield item


class TraceItem(pytest.Item):
    """The test that a saved counterexample no longer recurs."""

    def runtest(self) -> None:
        from mcheck._api import replay
        from mcheck._runtime.errors import ModelError

        try:
            replay(self.path, unconfined=self.config.getini("mcheck_unconfined"))
        except (AssertionError, ModelError) as error:
            raise pytest.fail.Exception(str(error), pytrace=False) from None

    def reportinfo(self) -> tuple[Path, None, str]:
        return self.path, None, self.path.name


class ProtocolFile(pytest.File):
    """A file whose protocols are collected as tests."""

    def collect(self) -> Iterator[ProtocolItem]:
        from mcheck._loader import load
        from mcheck._runtime.errors import ModelError

        try:
            target = load(str(self.path), allow_empty=True)
        except ModelError as error:
            raise self.CollectError(str(error)) from None
        for protocol in target.classes:
            if not (
                hasattr(protocol, "_mc_function") and protocol.__name__.startswith("test")
            ):  # pytest's own
                yield ProtocolItem.from_parent(self, name=protocol.__name__, target=target, protocol=protocol)


class ProtocolItem(pytest.Item):
    """The test that one protocol is as expected."""

    def __init__(self, *, target: Target, protocol: type[Checkable], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.target, self.protocol = target, protocol
        self.add_marker("mcheck")

    def runtest(self) -> None:
        from mcheck._api import check
        from mcheck._runtime.errors import ModelError

        try:
            with self.target.active():
                check(self.protocol, **_options(self.config))
        except (AssertionError, ModelError) as error:
            raise pytest.fail.Exception(str(error), pytrace=False) from None

    def reportinfo(self) -> tuple[Path, None, str]:
        return self.path, None, self.name
