"""Collects protocol classes and saved traces as tests. The checker is imported only when one is found."""

from __future__ import annotations

import fnmatch
import re
from collections.abc import Generator, Iterator, Sequence
from inspect import signature
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from mcheck._loader import Target
    from mcheck._spec.scenario import Checkable


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini("mcheck_files", "glob patterns of protocol files to collect as tests", type="args")
    parser.addini("mcheck_traces", "glob patterns of saved traces to replay as tests", type="args")
    parser.addini("mcheck_out", "where counterexamples are saved", default="mcheck-out")
    parser.addini(
        "mcheck_max_seconds", "a collected protocol fails as incomplete after this long", default=""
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


# Every pytest loads this module, and one that lacks such hooks has to run as if mcheck were not installed.
if int(pytest.__version__.partition(".")[0]) >= 7 and "wrapper" in signature(pytest.hookimpl).parameters:
    pytest_collect_file = pytest.hookimpl(wrapper=True)(_collect_file)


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


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem: pytest.Function) -> bool | None:
    """Run a `@scenario` function under this plugin's settings. Without the plugin it is just called."""
    cls = getattr(pyfuncitem.obj, "_mc_scenario", None)
    if not isinstance(cls, type):
        return None
    from mcheck._spec.protocol import parameters

    names = list(parameters(cls))
    params = {name: pyfuncitem.funcargs[name] for name in names if name in pyfuncitem.funcargs}
    if pyfuncitem.instance is not None and names and names[0] not in params:
        params[names[0]] = pyfuncitem.instance
    if "tmp_path" in params and not any(Path(str(params["tmp_path"])).iterdir()):
        params["tmp_path"] = Path()  # each execution has an empty folder of its own
    _check(pyfuncitem.config, cls, params)
    return True


def _check(config: pytest.Config, cls: type[Checkable], params: dict[str, Any]) -> None:
    from mcheck._api import check
    from mcheck._runtime.errors import ModelError

    limit = config.getini("mcheck_max_seconds")
    out = config.rootpath / config.getini("mcheck_out")
    try:
        check(cls, params, out=out, max_seconds=float(limit) if limit else None)
    except (AssertionError, ModelError) as error:
        raise pytest.fail.Exception(str(error), pytrace=False) from None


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
            replay(self.path)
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
        with self.target.active():
            _check(self.config, self.protocol, {})

    def reportinfo(self) -> tuple[Path, None, str]:
        return self.path, None, self.name
