"""Shows a stored state."""

from __future__ import annotations

from mcheck._engines.graph.compiling.compiled import Compiled
from mcheck._engines.graph.tracking.tracked import Tracked
from mcheck._engines.graph.tracking.trials import RECORDED, Record
from mcheck._real.describe import Describer, Inspector
from mcheck._results.data import Data


class _Looking(Tracked):
    """Describing a state may call the user's `__repr__`, which needs no audit."""

    def reach_new_code(self) -> bool:
        return False


def decode(compiled: Compiled, state: bytes, to_compare: bool = False) -> dict[str, Data]:
    """A vector as the attributes that a trace would show, or as they are compared with real objects."""
    codec, world = compiled.runner.codec, compiled.proxy_set.world
    describer = Inspector(codec, world, codec.outside) if to_compare else Describer(codec, world)
    compiled.evaluator.enter(state)
    run = _Looking("property", (), compiled.proxy_set, compiled.evaluator.vectors, RECORDED, Record())
    try:
        shown, error = compiled.runner.execute(run, describer.state)
    finally:
        run.release()
    if error:
        raise error
    return shown  # type: ignore[no-any-return]
