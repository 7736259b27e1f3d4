"""Runs the variants of `mcheck bench`, and then each one's counterexamples on the others."""

from __future__ import annotations

import itertools
import math
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from threading import Event

from mcheck._cli.comparing import isolated
from mcheck._cli.support.common import complain
from mcheck._cli.support.plan import PlannedRuns
from mcheck._engines.options import Options
from mcheck._report.comparison.data import Attempt, Comparison, Crossing, Variant
from mcheck._results.tracefile import Counterexample, short_path
from mcheck._runtime.errors import ModelError

_MANY = 20  # variants; with more, starting a Python for each would take longer than most searches


def compare(jobs: Sequence[PlannedRuns], options: Options, repeat: int) -> Comparison:
    """Repeats go round the variants in turn, so that a busy spell does not fall on one of them."""
    comparison = Comparison(_variants(jobs))
    try:
        for _ in range(repeat):
            waiting = [variant for variant in comparison.variants if variant.error is None]
            for variant in _measure_quick_ones(waiting, options) if len(waiting) > _MANY else waiting:
                _measure(variant, options)
        comparison.crossings = _cross(comparison, options)
    except KeyboardInterrupt:
        comparison.interrupted = True
    return comparison


def _variants(jobs: Sequence[PlannedRuns]) -> list[Variant]:
    unique = {(short_path(job.target.path), job.target.name_of(job.protocol)): job for job in jobs}
    classes = [name for _, name in unique]
    names = {(file, name): name if classes.count(name) == 1 else f"{file}::{name}" for file, name in unique}
    variants = []
    for (file, name), job in unique.items():
        # Each target is loaded apart, so classes are told by their names and not by identity.
        parents = {(base.__module__, base.__qualname__) for base in job.protocol.__mro__[1:]}
        bases = frozenset(
            names[key]
            for key, other in unique.items()
            if (other.protocol.__module__, other.protocol.__qualname__) in parents
        )
        violates = job.protocol._mc_violates
        variants += [
            Variant(names[file, name], file, name, run, job.swept, violates, bases) for run in job.runs
        ]
    return variants


def _target(variant: Variant) -> str:
    return f"{variant.file}::{variant.protocol}"


def _measure_quick_ones(variants: list[Variant], options: Options) -> list[Variant]:
    """Share them among a process for each core, and return those that need the machine to themselves."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    size = max(_MANY // 2, math.ceil(len(variants) / (4 * cores)))
    lines = [list(line) for _, line in itertools.groupby(variants, _target)]
    shares = [line[start : start + size] for line in lines for start in range(0, len(line), size)]
    stopping = Event()

    def work(share: list[Variant]) -> list[Variant]:
        while share and not stopping.is_set():
            runs = [(variant.label, variant.params) for variant in share]
            try:
                batch = isolated.in_new_process(
                    isolated.measure_while_quick, _target(share[0]), runs, options
                )
            except ModelError:  # running each alone shows which of them ended the process
                break
            for variant, outcome in zip(share, batch.outcomes, strict=False):
                _record(variant, outcome)
            share = share[len(batch.outcomes) :]
            if not batch.go_on:
                break
        return share

    with ThreadPoolExecutor(cores) as pool:
        try:
            return [variant for left in pool.map(work, shares) for variant in left]
        finally:
            stopping.set()


def _measure(variant: Variant, options: Options) -> None:
    arguments = _target(variant), variant.label, variant.params, options
    try:
        _record(variant, isolated.in_new_process(isolated.measure, *arguments))
    except ModelError as error:
        _record(variant, error)


def _record(variant: Variant, outcome: isolated.Measured | ModelError) -> None:
    if isinstance(outcome, ModelError):
        variant.result, variant.error = None, str(outcome)
        complain(f"while checking {variant.label}:\n{outcome}")
        return
    result, memory = outcome
    if variant.result is None:
        variant.result = result
    variant.seconds.append(result.seconds)
    variant.memory += [memory] if memory else []


def _cross(comparison: Comparison, options: Options) -> list[Crossing]:
    """In a sweep, only a class's first counterexample to each property is tried."""
    crossings: dict[tuple[str, str], Crossing] = {}
    work: dict[str, list[tuple[Crossing, Variant, Counterexample]]] = {}
    for variant in comparison.variants:
        for found in variant.result.properties if variant.result is not None else []:
            if found.trace is None or (variant.name, found.name) in crossings:
                continue
            crossing = Crossing(variant.label, found.name, len(found.trace.steps))
            crossings[variant.name, found.name] = crossing
            for other in comparison.rivals(variant):
                assert other.result is not None
                if any(theirs.name == found.name for theirs in other.result.properties):
                    trial = crossing, other, Counterexample(variant.protocol, found)
                    work.setdefault(_target(other), []).append(trial)
    for target, trials in work.items():
        asked = [(other.label, other.params, example) for _, other, example in trials]
        try:
            attempts = isolated.in_new_process(isolated.attempt, target, asked, options.unconfined)
        except ModelError as error:
            attempts = [Attempt(label, None, None, str(error)) for label, _, _ in asked]
        for (crossing, _, _), attempt in zip(trials, attempts, strict=True):
            crossing.attempts.append(attempt)
    order = {variant.label: index for index, variant in enumerate(comparison.variants)}
    for crossing in crossings.values():
        crossing.attempts.sort(key=lambda attempt: order[attempt.variant])
    return [crossing for crossing in crossings.values() if crossing.attempts]
