"""Measures the scenario engine: `python -m bench.stateless [reduction] [overhead] [bugs] [peers]`."""

from __future__ import annotations

import asyncio
import inspect
import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import chdir
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import click

import mcheck
from mcheck._engines.options import Options
from mcheck._engines.scenario.blueprint import Blueprint, instances
from mcheck._engines.scenario.sandbox.pool import Pool
from mcheck._engines.scenario.steps import Job
from mcheck._loader import load

ROOT = Path(__file__).parents[1]
SHIPPED, APPS = ROOT / "protocols" / "scenarios", ROOT / "tests" / "frameworks" / "apps"
DPOR = ROOT / "bench" / "scenarios" / "dpor.py"
# The optimal counts are those of the paper. Five workers finish in 5! orders.
CLASSES = [
    (f"{DPOR}::Readers", {"n": 8}, 256),
    (f"{DPOR}::LastZero", {"n": 5}, 64),
    (f"{DPOR}::Indexer", {"n": 12}, 8),
    (f"{DPOR}::FileSystem", {"n": 19}, 64),
    (f"{SHIPPED}/independent_workers.py::Fixed", {"workers": 5, "calls": 3}, 120),
    (f"{DPOR}::LastZero", {"n": 10}, 3_328),
    (f"{DPOR}::Readers", {"n": 13}, 8_192),
]
Rows = Iterator[tuple[str, ...]]


def _verified(target: str, params: dict[str, Any] | None = None) -> mcheck.Result:
    loaded = load(target)
    with loaded.active():
        return mcheck.verify(loaded.classes[0], params, max_seconds=600)


def _files() -> list[Path]:
    files = sorted(SHIPPED.glob("*.py"))
    if find_spec("fakeredis"):
        return [*files, *sorted(APPS.glob("*.py"))]
    return [path for path in files if path.stem not in ("langgraph_payment", "orchestrator")]


def reduction() -> Rows:
    yield "scenario", "verdict", "executions", "optimal", "ratio", "seconds"
    for target, params, optimal in CLASSES:
        result = _verified(target, params)
        count = result.executions or 0
        yield (
            f"{result.protocol} {params}",
            result.verdict,
            f"{count:,}",
            f"{optimal:,}",
            f"{count / optimal:.2f}",
            f"{result.seconds:.1f}",
        )


def _run_plainly(blueprint: Blueprint) -> None:
    """The same code on real threads, with no checker."""
    scenario = blueprint.cls()

    def run(method: Callable[..., Any], keywords: dict[str, Any]) -> None:
        if inspect.iscoroutine(result := method(scenario, **keywords)):
            asyncio.run(result)

    threads = [
        threading.Thread(target=run, args=(method, keywords))
        for method, declared in blueprint.processes.values()
        for keywords in instances(declared, scenario)
    ]
    for thread in threads:
        thread.start()
        thread.join()


def _milliseconds(work: Callable[[], object]) -> float:
    times = []
    for _ in range(11):
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            start = time.perf_counter()
            work()
            times.append(time.perf_counter() - start)
    return statistics.median(times[1:]) * 1000


def _overhead_of(path: Path) -> tuple[str, ...]:
    loaded = load(str(path))
    with loaded.active():
        cls: Any = loaded.classes[0]
        blueprint = Blueprint(cls, {}, Options(threads=1))
        with Pool(blueprint) as pool:
            checked = _milliseconds(lambda: pool.outcome(pool.submit(Job())))
        plain = _milliseconds(lambda: _run_plainly(blueprint))
    return path.stem, f"{plain:.1f}", f"{checked:.1f}", f"{checked / (5 + 2 * plain):.1f}"


def _apart(function: str, path: Path) -> tuple[str, ...]:
    """Call a function in a new process, since a fork costs more with every framework that is imported."""
    code = (
        f"from bench.stateless import *; from bench.stateless import {function} as f; "
        f"print(*f(Path({str(path)!r})))"
    )
    done = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True, check=True)
    return tuple(done.stdout.splitlines()[-1].split())


def overhead() -> Rows:
    yield "scenario", "plain run (ms)", "execution (ms)", "ratio to 5 ms + 2 plain runs"
    yield from (_apart("_overhead_of", path) for path in _files())


def _time_to_bug(path: Path) -> tuple[str, ...]:
    loaded = load(str(path))
    with loaded.active():
        results = [mcheck.verify(cls) for cls in loaded.classes if cls._mc_violates]
    return (
        path.stem,
        "found" if all(results) else "missed",
        f"{max(result.seconds for result in results):.1f}",
    )


def bugs() -> Rows:
    yield "scenario", "bugs", "seconds to the slowest, after imports"
    yield from (_apart("_time_to_bug", path) for path in _files())


def peers() -> Rows:
    tools = [name for name in ("mcheck", "frontrun", "interleave_test") if find_spec(name)]
    yield "scenario", *tools
    for example in ("check_then_act", "lock_order", "queue_drain"):
        cells = []
        for name in tools:
            command = [sys.executable, str(ROOT / "bench" / "scenarios" / "peers.py"), name, example]
            if name == "frontrun":  # it has to be started by its own launcher
                command.insert(0, str(Path(sys.executable).with_name("frontrun")))
            verdict, seconds = subprocess.check_output(command, text=True).splitlines()[-1].split()
            cells.append(f"{verdict} in {float(seconds):.2f} s")
        yield example, *cells


TABLES = {table.__name__: table for table in (reduction, overhead, bugs, peers)}


@click.command()
@click.argument("tables", nargs=-1, type=click.Choice(list(TABLES)))
def main(tables: tuple[str, ...]) -> None:
    """Print these tables as Markdown, or all of them. Frameworks and peers are measured if installed."""
    os.environ.update(OTEL_SDK_DISABLED="true", LANGSMITH_TRACING="false", OPENAI_AGENTS_DISABLE_TRACING="1")
    for name in tables or TABLES:
        for number, row in enumerate(TABLES[name]()):
            click.echo(f"| {' | '.join(row)} |" + ("" if number else "\n" + "|---" * len(row) + "|"))
        click.echo()


if __name__ == "__main__":
    main()
