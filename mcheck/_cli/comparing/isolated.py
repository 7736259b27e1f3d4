"""Runs one variant in a process of its own, so that its time and memory are its alone."""

from __future__ import annotations

import dataclasses
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from mcheck._cli.support.progress import progress_line
from mcheck._engines.options import Options
from mcheck._loader import load, with_every_property
from mcheck._results.result import Result
from mcheck._results.tracefile import Counterexample
from mcheck._runtime.errors import ModelError

T = TypeVar("T")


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


def measure(target: str, label: str, params: dict[str, Any], options: Options) -> tuple[Result, int | None]:
    """The result for every property, a control's too, and the peak memory in bytes."""
    from mcheck._engines.graph.verify import verify

    loaded = load(target)
    [protocol] = loaded.classes
    with loaded.active(), progress_line(label, at_once=True) as progress:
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
    target: str, trials: list[tuple[dict[str, Any], Counterexample]]
) -> list[tuple[bool | None, int | None, str]]:
    """For each counterexample: whether the class blocks it with these parameters, where, and why."""
    from mcheck._real.replay import replay

    loaded = load(target)
    outcomes: list[tuple[bool | None, int | None, str]] = []
    with loaded.active():
        for params, example in trials:
            try:
                replayed = replay(example, loaded.classes[0], params, in_full=False)
            except ModelError as error:
                outcomes.append((None, None, str(error)))
            else:
                blocked = False if replayed.recurs else True if replayed else None  # raising blocks nothing
                outcomes.append((blocked, replayed.step, replayed.reason))
    return outcomes


def _peak_memory() -> int | None:
    try:
        # On Linux, getrusage would count the parent's memory from before the exec.
        return int(Path("/proc/self/status").read_bytes().partition(b"VmHWM:")[2].split()[0]) * 1024
    except (OSError, IndexError):
        if sys.platform == "win32":
            return None
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
