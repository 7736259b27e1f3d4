"""Gives a class to the engine that checks its kind. An engine is imported only when it is needed."""

from __future__ import annotations

import gc
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module
from typing import TYPE_CHECKING, Any

from mcheck._engines.options import Options, Progress, Walks
from mcheck._results.masked import discreet, with_unset_noted
from mcheck._runtime.errors import UsageError
from mcheck._spec.scenario import Scenario, on_definition

if TYPE_CHECKING:
    from mcheck._results.result import Replay, Result
    from mcheck._results.tracefile import Counterexample

Reporter = Callable[[Progress], None] | None
_PYTHONS_THRESHOLDS = (700, 2_000)  # of the garbage collector, by version


def _load_scenario_engine() -> None:
    """Its import takes note of `time.sleep` and the like, which has to be before a test mocks them."""
    import_module("mcheck._engines.scenario.verify")


on_definition.append(_load_scenario_engine)


@contextmanager
def _rare_collections() -> Iterator[None]:
    """A search makes many objects and few cycles. A threshold that the application has chosen is kept."""
    earlier = gc.get_threshold()[0]
    if earlier not in _PYTHONS_THRESHOLDS:
        yield
        return
    gc.set_threshold(20_000)
    try:
        yield
    finally:
        gc.set_threshold(earlier)


@discreet
def verify(cls: type, params: Mapping[str, Any], options: Options, progress: Reporter = None) -> Result:
    if issubclass(cls, Scenario):
        from mcheck._engines.scenario import verify as scenarios

        return scenarios.verify(cls, params, options, progress)
    with _rare_collections():
        from mcheck._engines.graph import verify as protocols

        return protocols.verify(cls, params, options, progress)


@discreet
def simulate(
    cls: type, params: Mapping[str, Any], options: Options, progress: Reporter = None, *, walks: Walks
) -> Result:
    if issubclass(cls, Scenario):
        from mcheck._engines.scenario import verify as scenarios

        return scenarios.simulate(cls, params, options, progress, walks=walks)
    from mcheck._engines.graph import simulate as protocols

    return protocols.simulate(cls, params, options, progress, walks=walks)


@discreet
def replay(
    example: Counterexample, cls: type, params: Mapping[str, Any], *, unconfined: bool = False
) -> Replay:
    if issubclass(cls, Scenario):
        from mcheck._engines.scenario import replay as scenarios
        from mcheck._engines.scenario.verify import verify as search

        return with_unset_noted(
            scenarios.replay(example, cls, params, search, unconfined=unconfined), example
        )
    if example.trace().schedule is not None:
        raise UsageError(f"The trace is of a Scenario, and {cls.__name__} is a Protocol. Verify it instead.")
    from mcheck._real import replay as protocols

    return with_unset_noted(protocols.replay(example, cls, params), example)


def require_protocol(cls: object, what: str) -> None:
    """Refuse a scenario where only a state graph will do."""
    if isinstance(cls, type) and issubclass(cls, Scenario):
        raise UsageError(
            f"{cls.__name__} is a Scenario, which keeps no states, so {what} needs a Protocol. Use verify or "
            "simulate instead."
        )
