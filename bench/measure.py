"""Runs commands in alternation, as whole processes, and keeps their times and peak memory."""

import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple


class BenchError(Exception):
    """A run failed, or its answer was wrong, so no figure can be given."""


class Counts(NamedTuple):
    states: int | None = None
    python_calls: int | None = None
    search_seconds: float | None = None  # a peer's own timing, which then stands in for the process's
    more: Mapping[str, int] = {}  # other counts, by name


@dataclass(frozen=True)
class Command:
    """`read` takes the output, and raises BenchError unless the search finished and found nothing wrong."""

    argv: list[str]
    read: Callable[[str], Counts]
    env: dict[str, str] = field(default_factory=dict)
    compile_seconds: float | None = None


@dataclass(frozen=True)
class Measurement:
    """Medians, with every run's time beside them."""

    seconds: float
    peak_bytes: int
    states: int | None
    python_calls: int | None
    compile_seconds: float | None
    runs: list[float]
    more: dict[str, int] = field(default_factory=dict)


class _Sample(NamedTuple):
    seconds: float
    peak_bytes: int
    counts: Counts


def _run(command: Command) -> _Sample:
    with tempfile.TemporaryDirectory() as scratch:
        out, err = Path(scratch, "stdout"), Path(scratch, "stderr")
        with out.open("w") as stdout, err.open("w") as stderr:
            start = time.perf_counter()
            process = subprocess.Popen(
                command.argv, cwd=scratch, env=os.environ | command.env, stdout=stdout, stderr=stderr
            )
            _, status, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        output = out.read_text()
        try:
            if process.returncode:
                raise BenchError(f"it exited with status {process.returncode}")
            counts = command.read(output)
            return _Sample(counts.search_seconds or seconds, usage.ru_maxrss * 1024, counts)
        except BenchError as error:
            tail = (output + err.read_text())[-2000:]
            raise BenchError(f"{' '.join(command.argv)} failed: {error}\n{tail}") from None


def alternate(commands: dict[str, Command], runs: int) -> dict[str, Measurement]:
    """Run each command in turn, `runs` times over, so that a change in the machine's load hits them all."""
    samples: dict[str, list[_Sample]] = {name: [] for name in commands}
    for _ in range(runs):
        for name, command in commands.items():
            samples[name].append(_run(command))
    measured = {}
    for name, taken in samples.items():
        if len({sample.counts.states for sample in taken}) > 1:
            raise BenchError(f"{name} counted different states from one run to the next")
        times = [sample.seconds for sample in taken]
        peak = statistics.median_high(sample.peak_bytes for sample in taken)
        states, calls, _, more = taken[0].counts
        compiling = commands[name].compile_seconds
        measured[name] = Measurement(
            statistics.median(times), peak, states, calls, compiling, times, dict(more)
        )
    return measured
