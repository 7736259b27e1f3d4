"""Runs the variants of `mcheck bench`, and then each one's counterexamples on the others."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from mcheck._cli.comparing import isolated
from mcheck._cli.support.common import complain
from mcheck._cli.support.plan import PlannedRuns
from mcheck._engines.options import Options
from mcheck._report.comparison.data import Attempt, Comparison, Crossing, Variant
from mcheck._results.tracefile import Counterexample, short_path
from mcheck._runtime.errors import ModelError


def compare(jobs: Sequence[PlannedRuns], options: Options, repeat: int) -> Comparison:
    """Repeats go round the variants in turn, so that a busy spell does not fall on one of them."""
    comparison = Comparison(_variants(jobs))
    try:
        for _ in range(repeat):
            for variant in comparison.variants:
                if variant.error is None:
                    _measure(variant, options)
        comparison.crossings = _cross(comparison)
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


def _measure(variant: Variant, options: Options) -> None:
    target = f"{variant.file}::{variant.protocol}"
    try:
        result, memory = isolated.in_new_process(
            isolated.measure, target, variant.label, variant.params, options
        )
    except ModelError as error:
        variant.result, variant.error = None, str(error)
        complain(f"while checking {variant.label}:\n{error}")
        return
    if variant.result is None:
        variant.result = result
    variant.seconds.append(result.seconds)
    variant.memory += [memory] if memory else []


def _cross(comparison: Comparison) -> list[Crossing]:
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
                    work.setdefault(f"{other.file}::{other.protocol}", []).append(trial)
    for target, trials in work.items():
        outcomes: Sequence[tuple[Any, Any, str]]
        try:
            asked = [(other.params, example) for _, other, example in trials]
            outcomes = isolated.in_new_process(isolated.attempt, target, asked)
        except ModelError as error:
            outcomes = [(None, None, str(error))] * len(trials)
        for (crossing, other, _), outcome in zip(trials, outcomes, strict=True):
            crossing.attempts.append(Attempt(other.label, *outcome))
    order = {variant.label: index for index, variant in enumerate(comparison.variants)}
    for crossing in crossings.values():
        crossing.attempts.sort(key=lambda attempt: order[attempt.variant])
    return [crossing for crossing in crossings.values() if crossing.attempts]
