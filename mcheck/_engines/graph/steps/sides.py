"""Refuses a property of a step that tells objects apart by identity across that step.

The state before a step is a copy, so no object in it is the one that the state after it has.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from mcheck._engines.graph.steps.evaluator import Evaluator
from mcheck._engines.graph.steps.instances import Instance
from mcheck._engines.graph.tracking.tracked import ACROSS_A_STEP, Tracked
from mcheck._runtime.execution import current
from mcheck._runtime.patching import Patches
from mcheck._runtime.places import user_line
from mcheck._values.codec import Codec

_Sentinel = type("object", (), {"__slots__": ()})  # the `==` of `object` itself cannot be replaced


@contextmanager
def _with_sentinels(codec: Codec) -> Iterator[None]:
    name = codec.constant(object)[1]
    codec.constants[name] = _Sentinel
    try:
        yield
    finally:
        codec.constants[name] = object


def check_sides(evaluator: Evaluator, instance: Instance, classes: Iterable[type]) -> None:
    """Run it again with `==` watched. These classes get one hash, so that look-ups use `==` too."""
    found: list[tuple[str, tuple[str, int] | None]] = []

    def equals(one: object, other: object) -> Any:
        if isinstance(run := current.get(), Tracked) and run.are_on_two_sides(one, other):
            found.append((type(one).__name__, user_line()))
        return one is other or NotImplemented

    patches = Patches()
    for cls in classes:
        if cls is object:
            cls = _Sentinel
            patches.add(partial(_with_sentinels, evaluator.layout.codec))
        patches.replace(cls, "__eq__", equals)
        patches.replace(cls, "__hash__", lambda _: 0)
    with patches:
        evaluator.run_once(instance)
    if found:
        raise instance.error(ACROSS_A_STEP.format(found[0][0]), found[0][1])
