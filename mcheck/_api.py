"""`mcheck.verify` and `mcheck.check`."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mcheck._check.options import Options
from mcheck._check.result import Result
from mcheck._check.run import run
from mcheck._model.errors import UsageError
from mcheck._model.protocol import Protocol, parameters

if TYPE_CHECKING:
    from mcheck._report.save import Saved


def verify(
    protocol: type[Protocol],
    params: Mapping[str, Any] | None = None,
    *,
    out: str | os.PathLike[str] | None = None,
    **options: Any,
) -> Result:
    """Check every schedule of `protocol` and return the result, which is true if all is as expected.

    Options are spelt as on the command line: `keep_going=True`, `max_states=10**6`, `no_symmetry=True`.
    Nothing is printed, and nothing is written unless `out` names a folder for counterexamples.
    A protocol that cannot be checked raises `ModelError`.
    """
    if not (isinstance(protocol, type) and issubclass(protocol, Protocol)):
        if isinstance(protocol, Protocol):
            name = type(protocol).__name__
            raise UsageError(f"Pass the class, not an instance: mcheck.verify({name}, params={{...}}).")
        raise UsageError(f"Expected a subclass of mcheck.Protocol, not {protocol!r}.")
    if params is not None and not isinstance(params, Mapping):
        raise UsageError(f"params should be a dict such as {{'n': 3}}, not {params!r}.")
    if out is not None and not isinstance(out, str | os.PathLike):
        raise UsageError(f"out should be the path of a folder, not {out!r}.")
    result = run(protocol, dict(params or {}), _options(protocol, options))
    if result.stopped == "Ctrl-C":
        raise KeyboardInterrupt
    if out is not None:
        _save(protocol, result, out)
    return result


def check(
    protocol: type[Protocol],
    params: Mapping[str, Any] | None = None,
    *,
    out: str | os.PathLike[str] | None = "mcheck-out",
    **options: Any,
) -> Result:
    """Like `verify`, but raise AssertionError with the readable trace unless all is as expected.

    An incomplete run fails. A failure's counterexamples are saved under `out`, unless that is None.
    """
    __tracebackhide__ = True
    result = verify(protocol, params, **options)
    if result.as_expected:
        return result
    from mcheck._report.text import report

    try:
        saved, problem = {} if out is None else _save(protocol, result, out), ""
    except UsageError as error:
        saved, problem = {}, f"\n{error}"
    raise AssertionError(report(result, saved) + problem)


def _save(protocol: type[Protocol], result: Result, out: str | os.PathLike[str]) -> dict[str, Saved]:
    if all(found.trace is None for found in result.properties):
        return {}
    from mcheck._report.save import save

    return save(result, Path(out), scope=protocol.__qualname__.rpartition(".")[0])


def _options(protocol: type[Protocol], given: dict[str, Any]) -> Options:
    known = [field.name for field in dataclasses.fields(Options)]
    if "no_symmetry" in given:
        off = given.pop("no_symmetry")
        if not isinstance(off, bool):
            raise UsageError(f"no_symmetry should be True or False, not {off!r}.")
        if given.setdefault("symmetry", not off) == off:
            raise UsageError("symmetry and no_symmetry contradict each other. Keep one.")
    for name in given:
        if name in known:
            continue
        if name in parameters(protocol):
            hint = f"It is a parameter of {protocol.__name__}: pass params={{{name!r}: {given[name]!r}}}."
        elif name in ("set", "sweep"):
            hint = "Pass params={...}, in a loop for several values."
        else:
            hint = f"The options are: {', '.join(sorted([*known, 'no_symmetry', 'out']))}."
        raise UsageError(f"There is no option named {name!r}. {hint}")
    return Options(**given)
