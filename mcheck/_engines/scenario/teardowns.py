"""Finds the teardowns of a test that are not safe to run in the caller, where the test's body has not run.

A body may point a setting at `tmp_path`, and a teardown remove what that setting names. So one more execution
runs the teardowns without the body, to see whether any of them then changes something else outside.
"""

from __future__ import annotations

from collections.abc import Callable

from mcheck._engines.scenario.steps import Job, Outcome
from mcheck._runtime.errors import TeardownRefused
from mcheck._spec.scenario import Harness


def rehearse(run: Callable[[Job], Outcome], harness: Harness, removals: set[tuple[int, int]]) -> None:
    """`removals` is the union of `Outcome.removals` over the real executions."""
    harness.removing.update(number for number, _ in removals)
    while True:
        try:
            rehearsed = run(Job(rehearses_without=frozenset(harness.unsafe)))
            stopped_in = rehearsed.teardown  # as when it waits for something that the body would have done
        except TeardownRefused as refused:
            stopped_in = refused.teardown
        if not stopped_in:
            break
        harness.unsafe.add(stopped_in)
    harness.unsafe.update(number for number, digest in rehearsed.removals if (number, digest) not in removals)
