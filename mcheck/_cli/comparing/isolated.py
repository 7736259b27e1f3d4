"""Runs variants in other processes, so that their time and memory are not the command's."""

from __future__ import annotations

import copy
import dataclasses
import pickle
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias, TypeVar

from mcheck._cli.support.progress import progress_line
from mcheck._engines import choice
from mcheck._engines.choice import verify
from mcheck._engines.options import Options, Progress
from mcheck._loader import load, with_every_property
from mcheck._real.model import Model
from mcheck._real.parting import lacks_step
from mcheck._real.replay import replay
from mcheck._real.routes import Route
from mcheck._report.comparison.data import Attempt
from mcheck._results.result import Result
from mcheck._results.tracefile import Counterexample
from mcheck._runtime.errors import ModelError
from mcheck._spec.scenario import Checkable, Scenario

T = TypeVar("T")

Measured: TypeAlias = tuple[Result, int | None]  # with the peak memory, in bytes

_QUICK_SECONDS = 2.0
_SHARED_GROWTH = 16 * 2**20  # bytes that a process may gain and still take another run


class Batch(NamedTuple):
    """The first runs of those that one process was given."""

    outcomes: list[Measured | ModelError]
    go_on: bool  # whether another process should be given the rest


def in_new_process(function: Callable[..., T], *args: Any) -> T:
    """Call a function of this module. Whatever the protocol prints goes to standard error."""
    with tempfile.TemporaryDirectory(prefix="mcheck-") as folder:
        reply = Path(folder, "reply")
        argv = [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()", str(reply)]
        process = subprocess.run(argv, input=pickle.dumps((function, args)), stdout=2, check=False)
        if not reply.exists():
            code = process.returncode
            how = f"was killed by signal {-code}" if code < 0 else f"ended with status {code}"
            raise ModelError(f"Its process {how}. If it ran out of memory, set --max-memory.")
        answer: T | ModelError | KeyboardInterrupt = pickle.loads(reply.read_bytes())
    if isinstance(answer, ModelError | KeyboardInterrupt):
        raise answer
    return answer


def serve() -> None:
    function, args = pickle.load(sys.stdin.buffer)
    try:
        answer = function(*args)
    except ModelError as error:
        answer = ModelError(str(error))
    except KeyboardInterrupt:
        answer = KeyboardInterrupt()
    Path(sys.argv[1]).write_bytes(pickle.dumps(answer))


def measure(target: str, label: str, params: dict[str, Any], options: Options) -> Measured:
    loaded = load(target)
    with loaded.active(), progress_line(label, at_once=True) as progress:
        return _measure(loaded.classes[0], params, options, progress)


def measure_while_quick(target: str, runs: list[tuple[str, dict[str, Any]]], options: Options) -> Batch:
    """Take runs in turn, up to one that proves slow, or until the peak memory would misstate the next."""
    loaded = load(target)
    seconds = min(_QUICK_SECONDS, options.max_seconds or _QUICK_SECONDS)
    options = dataclasses.replace(options, max_seconds=seconds)
    outcomes: list[Measured | ModelError] = []
    peaks: list[int] = []  # after each run
    most_memory = (_peak_memory() or 0) + _SHARED_GROWTH
    with loaded.active(), suppress(KeyboardInterrupt):
        for label, params in runs:
            started = time.monotonic()
            outcome: Measured | ModelError
            try:
                with progress_line(label, at_once=True):
                    outcome = _measure(loaded.classes[0], copy.deepcopy(params), options, None)
            except ModelError as error:
                outcome = ModelError(str(error))
            if time.monotonic() - started >= seconds:
                break
            peaks.append(_peak_memory() or 0)
            if len(peaks) > 1 and peaks[0] and not isinstance(outcome, ModelError):
                outcome = outcome[0], peaks[0] + peaks[-1] - peaks[-2]  # without what the runs between left
            outcomes.append(outcome)
            if peaks[-1] > most_memory:
                return Batch(outcomes, go_on=True)
    return Batch(outcomes, go_on=False)


def _measure(
    protocol: type[Checkable],
    params: dict[str, Any],
    options: Options,
    progress: Callable[[Progress], None] | None,
) -> Measured:
    """The result for every property, a control's too."""
    try:
        result = verify(with_every_property(protocol), params, options, progress)
    except ModelError:
        if not protocol._mc_violates:
            raise
        # A control need not be fit for the properties that it does not name.
        result = verify(protocol, params, options, progress)
    if result.stopped == "Ctrl-C":
        raise KeyboardInterrupt
    return dataclasses.replace(result, params={}), _peak_memory()  # defaults may be the user's objects


def attempt(
    target: str, trials: list[tuple[str, dict[str, Any], Counterexample]], unconfined: bool
) -> list[Attempt]:
    """What becomes of each counterexample on the variant with that label and those parameters."""
    loaded = load(target)
    with loaded.active():
        return [_attempt(loaded.classes[0], *trial, unconfined) for trial in trials]


def _attempt(
    protocol: type[Checkable], label: str, params: dict[str, Any], example: Counterexample, unconfined: bool
) -> Attempt:
    lacks = False

    def look_at_next_step(model: Model, route: Route) -> None:
        nonlocal lacks
        rest = example.trace().steps[len(route.moves) :]
        lacks = bool(rest) and not route.raises and lacks_step(model, route, rest[0])

    try:
        if issubclass(protocol, Scenario) or example.trace().schedule is not None:
            replayed = choice.replay(example, protocol, params, unconfined=unconfined)
        else:
            replayed = replay(example, protocol, params, look_at_next_step, in_full=False)
    except ModelError as error:
        return Attempt(label, None, None, str(error))
    if replayed.recurs:
        return Attempt(label, False, replayed.step, replayed.reason)
    lacks = lacks and bool(replayed.step)
    # Neither raising nor lacking a step shows that the bug is gone.
    return Attempt(label, True if replayed and not lacks else None, replayed.step, replayed.reason, lacks)


def _peak_memory() -> int | None:
    try:
        # On Linux, getrusage would count the parent's memory from before the exec.
        return int(Path("/proc/self/status").read_bytes().partition(b"VmHWM:")[2].split()[0]) * 1024
    except (OSError, IndexError):
        if sys.platform == "win32":
            return None
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
