"""What the commands do, as Python functions."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mcheck._check.limits import INTERRUPTED, TERMINATED
from mcheck._check.options import Options
from mcheck._check.result import Result
from mcheck._check.run import run
from mcheck._model.errors import UsageError
from mcheck._model.protocol import Protocol, parameters

if TYPE_CHECKING:
    from mcheck._check.graph import StateGraph
    from mcheck._check.replay import Replay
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
    return _search(run, protocol, params, out, options)


def simulate(
    protocol: type[Protocol],
    params: Mapping[str, Any] | None = None,
    *,
    seed: int | None = None,
    runs: int | None = None,
    depth: int | None = None,
    out: str | os.PathLike[str] | None = None,
    **options: Any,
) -> Result:
    """Like `verify`, along `runs` random walks of at most `depth` steps. Finding nothing is incomplete."""
    from mcheck._check import simulate as walking

    sizes = {name: value for name, value in (("runs", runs), ("depth", depth)) if value is not None}
    walks = walking.Walks(walking.new_seed() if seed is None else seed, **sizes)
    return _search(partial(walking.simulate, walks=walks), protocol, params, out, options)


def _search(
    engine: Callable[..., Result],
    protocol: type[Protocol],
    params: Mapping[str, Any] | None,
    out: str | os.PathLike[str] | None,
    options: dict[str, Any],
) -> Result:
    _check_call(protocol, params)
    if out is not None and not isinstance(out, str | os.PathLike):
        raise UsageError(f"out should be the path of a folder, not {out!r}.")
    result = engine(protocol, dict(params or {}), _options(protocol, options))
    if result.stopped == INTERRUPTED:
        raise KeyboardInterrupt
    if result.stopped == TERMINATED:  # put off only until the checkpoint was saved
        raise SystemExit(143)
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


def replay(
    trace: str | os.PathLike[str],
    against: type[Protocol] | str | os.PathLike[str] | None = None,
    params: Mapping[str, Any] | None = None,
) -> Replay:
    """Run a saved trace, and raise AssertionError if its violation recurs or one of its steps raises.

    It runs on the protocol that it was found in, or on `against`: a class, or "FILE::Class". `params`
    replace the trace's. The result says where the protocol parts from the trace, and why.
    """
    __tracebackhide__ = True
    from mcheck._check import replay as replaying
    from mcheck._check.replay_target import load_for
    from mcheck._check.tracefile import load
    from mcheck._report.replay_text import report

    if not isinstance(trace, str | os.PathLike):
        raise UsageError(f"trace should be the path of a saved trace, not a {type(trace).__name__}.")
    example = load(trace)
    with ExitStack() as stack:
        if against is None or isinstance(against, str | os.PathLike):
            target = load_for(example, None if against is None else os.fspath(against))
            stack.enter_context(target.active())
            against = target.classes[0]
        _check_call(against, params)
        replayed = replaying.replay(example, against, replaying.saved_params(example, against, params or {}))
    if not replayed:
        raise AssertionError(report(replayed, example))
    return replayed


def state_graph(
    protocol: type[Protocol], params: Mapping[str, Any] | None = None, **options: Any
) -> StateGraph:
    """Every reachable state and the steps between them. The search goes on past violations.

    It takes the limits of `verify`, such as `max_depth=4`, and `no_symmetry=True`.
    """
    from mcheck._check import graph

    _check_call(protocol, params)
    for name in options.keys() & {
        "keep_going",
        "profile",
        "checkpoint",
        "resume",
        "workers",
        "scheduler",
        "out",
    }:
        raise UsageError(f"{name} has no effect on a state graph. Leave it out.")
    return graph.state_graph(protocol, dict(params or {}), _options(protocol, options))


def _check_call(protocol: object, params: object) -> None:
    if isinstance(protocol, Protocol):
        raise UsageError(f"Pass the class {type(protocol).__name__}, not an instance, with params={{...}}.")
    if not (isinstance(protocol, type) and issubclass(protocol, Protocol)):
        raise UsageError(f"Expected a subclass of mcheck.Protocol, not {protocol!r}.")
    if params is not None and not isinstance(params, Mapping):
        raise UsageError(f"params should be a dict such as {{'n': 3}}, not {params!r}.")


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
