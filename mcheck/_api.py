"""What the commands do, as Python functions."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from mcheck._engines import choice
from mcheck._engines.callers import recorded
from mcheck._engines.limits import INTERRUPTED, TERMINATED
from mcheck._engines.options import Options, Walks, new_seed
from mcheck._results.result import Result, Skip, displays
from mcheck._runtime.errors import UsageError
from mcheck._spec.protocol import Protocol, parameters
from mcheck._spec.scenario import Checkable, Scenario, class_behind

if TYPE_CHECKING:
    from mcheck._real.schedule import Ran
    from mcheck._report.common.saved import Saved
    from mcheck._results.graph import StateGraph
    from mcheck._results.result import Replay

__tracebackhide__ = True  # pytest would print the arguments of these frames, and a parameter may be a secret

P = TypeVar("P", bound=Protocol)
Subject = type[Checkable] | Callable[..., None]  # a class, or a `@scenario` function


@recorded
def verify(
    protocol: Subject,
    params: Mapping[str, Any] | None = None,
    *,
    out: str | os.PathLike[str] | None = None,
    **options: Any,
) -> Result:
    """Check every schedule of a protocol or a scenario, and return the result, which is true if all is as
    expected.

    Options are spelt as on the command line: `keep_going=True`, `max_states=10**6`, `no_symmetry=True`.
    Nothing is printed, and nothing is written unless `out` names a folder for counterexamples.
    A protocol that cannot be checked raises `ModelError`.
    """
    return _search(choice.verify, protocol, params, out, options)


@recorded
def simulate(
    protocol: Subject,
    params: Mapping[str, Any] | None = None,
    *,
    seed: int | None = None,
    runs: int | None = None,
    depth: int | None = None,
    out: str | os.PathLike[str] | None = None,
    **options: Any,
) -> Result:
    """Like `verify`, along `runs` random walks of at most `depth` steps. Finding nothing is incomplete."""
    sizes = {name: value for name, value in (("runs", runs), ("depth", depth)) if value is not None}
    walks = Walks(new_seed() if seed is None else seed, **sizes)
    return _search(partial(choice.simulate, walks=walks), protocol, params, out, options)


def _search(
    engine: Callable[..., Result],
    subject: Subject,
    params: Mapping[str, Any] | None,
    out: str | os.PathLike[str] | None,
    options: dict[str, Any],
) -> Result:
    protocol = _check_call(subject, params)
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


@recorded
def check(
    protocol: Subject,
    params: Mapping[str, Any] | None = None,
    *,
    out: str | os.PathLike[str] | None = "mcheck-out",
    **options: Any,
) -> Result:
    """Like `verify`, but raise AssertionError with the readable trace unless all is as expected.

    An incomplete run fails, unless the scenario skipped itself. A failure's counterexamples are saved under
    `out`, unless that is None.
    """
    result = verify(protocol, params, **options)
    if result.as_expected:
        return result
    if result.skip:
        _pass_on(result.skip)
    from mcheck._report.text.results import report

    try:
        saved, problem = {} if out is None else _save(protocol, result, out), ""
    except UsageError as error:
        saved, problem = {}, f"\n{error}"
    raise AssertionError(report(result, saved) + problem)


def _pass_on(skip: Skip) -> None:
    """Skip the caller's test, as the scenario asked to be."""
    __tracebackhide__ = True
    module, name = skip.how.split(".")
    how = getattr(import_module(module), name)
    raise how(*filter(None, [skip.reason]))  # the functions among these raise by themselves


@recorded
def replay(
    trace: str | os.PathLike[str],
    against: Subject | str | os.PathLike[str] | None = None,
    params: Mapping[str, Any] | None = None,
    *,
    unconfined: bool = False,
) -> Replay:
    """Run a saved trace, and raise AssertionError if its violation recurs or one of its steps raises.

    It runs on the protocol that it was found in, or on `against`: a class, or "FILE::Class". `params`
    replace the trace's. The result says where the protocol parts from the trace, and why.
    """
    from mcheck._loader import load_for
    from mcheck._real.replay import saved_params
    from mcheck._report.text.replays import report
    from mcheck._results.tracefile import load

    if not isinstance(trace, str | os.PathLike):
        raise UsageError(f"trace should be the path of a saved trace, not a {type(trace).__name__}.")
    example = load(trace)
    with ExitStack() as stack:
        if against is None or isinstance(against, str | os.PathLike):
            target = load_for(example, None if against is None else os.fspath(against))
            stack.enter_context(target.active())
            against = target.classes[0]
        cls = _check_call(against, params)
        replayed = choice.replay(
            example, cls, saved_params(example, cls, params or {}), unconfined=unconfined
        )
    if not replayed:
        raise AssertionError(report(replayed, example))
    return replayed


def run(protocol: type[P], schedule: Iterable[Any], params: Mapping[str, Any] | None = None) -> Ran[P]:
    """Take these steps in order, on real objects, and return the final state and the log.

    An entry names a process, by its argument (`"A"`) or in full (`"editor(A)"`), or an action. In a tuple,
    the name is followed by the options that the step's choices take; otherwise each takes its first, so
    that tool calls succeed. A step that cannot be taken, or a process left unfinished, raises `ModelError`.
    """
    from mcheck._real.schedule import run as run_schedule

    choice.require_protocol(_check_call(protocol, None), "mcheck.run")
    if not isinstance(schedule, Iterable) or not isinstance(params or {}, Mapping):
        raise UsageError(
            "Give a list of names and a dict: mcheck.run(P, schedule=['A', 'B'], params={'n': 2})."
        )
    return run_schedule(protocol, schedule, dict(params or {}))


@recorded
def state_graph(
    protocol: type[Protocol], params: Mapping[str, Any] | None = None, **options: Any
) -> StateGraph:
    """Every reachable state and the steps between them. The search goes on past violations.

    It takes the limits of `verify`, such as `max_depth=4`, and `no_symmetry=True`.
    """
    from mcheck._engines.graph import state_graph as graph

    choice.require_protocol(_check_call(protocol, params), "a state graph")
    for name in options.keys() & {
        "keep_going",
        "profile",
        "checkpoint",
        "resume",
        "workers",
        "scheduler",
        "unconfined",
        "out",
    }:
        raise UsageError(f"{name} has no effect on a state graph. Leave it out.")
    return graph.state_graph(protocol, dict(params or {}), _options(protocol, options))


def _check_call(protocol: object, params: object) -> type[Checkable]:
    """The class to check."""
    protocol = class_behind(protocol)
    if isinstance(protocol, Protocol | Scenario):
        raise UsageError(f"Pass the class {type(protocol).__name__}, not an instance, with params={{...}}.")
    if not (isinstance(protocol, type) and issubclass(protocol, Protocol | Scenario)):
        raise UsageError(f"Expected a subclass of mcheck.Protocol or mcheck.Scenario, not {protocol!r}.")
    if params is not None and not isinstance(params, Mapping):
        raise UsageError(f"params should be a dict such as {{'n': 3}}, not {params!r}.")
    return protocol


def _save(protocol: Subject, result: Result, out: str | os.PathLike[str]) -> dict[str, Saved]:
    if all(found.trace is None for found in result.properties):
        return {}
    from mcheck._report.export.save import save

    return save(result, Path(out), scope=protocol.__qualname__.rpartition(".")[0])


def _options(protocol: type[Checkable], given: dict[str, Any]) -> Options:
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


def _as_html(result: Result) -> str:
    from mcheck._report.web.notebook import result_html

    return result_html(result)


def _as_text(result: Result) -> str:
    from mcheck._report.text.results import report

    return report(result)


displays.update(html=_as_html, text=_as_text)
