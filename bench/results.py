"""Runs a trial, and keeps what was found so that the benchmark can be run a part at a time."""

import json
import os
import platform
import re
from dataclasses import asdict, dataclass
from pathlib import Path

from bench.measure import BenchError, Command, Measurement, alternate
from bench.suites import Trial


@dataclass(frozen=True)
class Value:
    label: str
    number: float
    unit: str
    at_least: float | None
    at_most: float | None

    @property
    def met(self) -> bool | None:
        if self.at_least is not None:
            return self.number >= self.at_least
        return None if self.at_most is None else self.number <= self.at_most


@dataclass(frozen=True)
class Outcome:
    """One trial. Its values come only from its own measurements, never from those of another run."""

    suite: str
    case: str
    machine: str
    measurements: dict[str, Measurement]
    values: list[Value]


def machine() -> str:
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    processor = named[1] if named else platform.machine()
    return f"{processor}, {os.cpu_count()} cores, Python {platform.python_version()}"


def run_trial(suite: str, trial: Trial, commands: dict[str, Command], runs: int) -> Outcome:
    measured = alternate(commands, runs)
    counts = {name: found.states for name, found in measured.items() if name not in trial.other_counts}
    if trial.states is not None:
        counts["expected"] = trial.states
    if len(set(counts.values())) > 1:
        raise BenchError(f"The state counts for {trial.case} disagree: {counts}")
    values = [
        Value(f.label, f.compute(*(measured[name] for name in f.of)), f.unit, f.at_least, f.at_most)
        for f in trial.figures
        if all(name in measured for name in f.of)
    ]
    return Outcome(suite, trial.case, machine(), measured, values)


def load(path: Path) -> list[Outcome]:
    return [
        Outcome(
            saved["suite"],
            saved["case"],
            saved["machine"],
            {name: Measurement(**found) for name, found in saved["measurements"].items()},
            [Value(**value) for value in saved["values"]],
        )
        for saved in (json.loads(path.read_text()) if path.exists() else [])
    ]


def save(path: Path, outcome: Outcome) -> None:
    """Add an outcome to the file, in place of an earlier one of the same trial."""
    outcomes = {(one.suite, one.case): one for one in [*load(path), outcome]}
    path.write_text(json.dumps([asdict(one) for one in outcomes.values()], indent=1) + "\n")
