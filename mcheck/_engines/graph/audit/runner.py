"""The graph engine's executor: it runs rewritten code, under audit."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

from mcheck._engines.graph.audit.auditor import PurityAuditor
from mcheck._engines.graph.audit.library_sets import library_sets
from mcheck._engines.graph.audit.patches import patches
from mcheck._engines.graph.layout.shape import Shape, reshape
from mcheck._engines.graph.rewriting.assignments import check_opened
from mcheck._engines.graph.rewriting.instrument import Instruments
from mcheck._engines.graph.tracking.tracked import Tracked
from mcheck._engines.graph.tracking.trials import RECORDED, Execution
from mcheck._real.executor import Executor
from mcheck._runtime.errors import Abort, Disabled
from mcheck._runtime.execution import Run
from mcheck._values.assigned import Forgetting


class Stale(Abort):
    """An execution met code or objects that mcheck had yet to prepare. It has to run again."""


class Runner(Executor):
    """What lasts as long as a run, however often its search starts again."""

    def __init__(self) -> None:
        self.instruments = Instruments()
        super().__init__(self.instruments)
        self.purity = PurityAuditor(self.codec, self.instruments, self.outside)
        self.uninstrumented = False  # set by an audited execution that ran code without hooks
        self._shape = Shape()
        self._varies_libraries = False
        self._forgetting = self.codec.forgetting = Forgetting(self._keep_assigned)

    def keep_to(self, shape: Shape) -> None:
        """Have terms hold what this shape needs them to."""
        codec = self.codec
        codec.ordered_classes, codec.forced = shape.ordered_classes, shape.forced
        if shape.assigned != self._shape.assigned:
            # These hold models that were frozen or thawed the other way.
            codec.forget_values()
            for cache in self.outside.keyed_caches:
                cache.cache_clear()
        self._shape = shape
        codec.forgetting = None if shape.assigned else self._forgetting

    def _keep_assigned(self) -> None:
        reshape(replace(self._shape, assigned=True))

    def _in_force(self) -> list[AbstractContextManager[object]]:
        return [self.instruments, patches, self._forgetting, *super()._in_force()]

    def _watch_libraries(self) -> bool:
        """True if that begins now. It slows every walk of a set, so it waits until a library is used."""
        begins = bool(self.outside.libraries) and not self._varies_libraries
        if begins:
            self._varies_libraries = True
            self._stack.enter_context(library_sets)
        return begins

    def execute(
        self, run: Run, body: Callable[..., Any], *arguments: Any
    ) -> tuple[Any, BaseException | None]:
        if self._shape.wired and isinstance(run, Execution):
            run.keeps_wiring = True
        ended = super().execute(run, body, *arguments)
        if isinstance(run, Tracked):
            check_opened(run)
        return ended

    def _call(
        self, run: Run, body: Callable[..., Any], arguments: tuple[Any, ...]
    ) -> tuple[Any, BaseException | None]:
        self.purity.before(run)
        self._watch_libraries()
        if isinstance(run, Execution):
            is_recorded = type(run) is Tracked and run.trial is RECORDED
            run.is_watched = run.trial.audited or (is_recorded and self.purity.is_wary())
        if not (isinstance(run, Execution) and run.is_watched):
            answer, error = super()._call(run, body, arguments)
            self.purity.after(run)
            return answer, error
        with self.purity.watching(run) as report:
            report.answer, error = super()._call(run, body, arguments)
        report.stale |= self._watch_libraries()
        ended_by = run.aborted or error
        if report.stale and (type(ended_by) is Disabled or not isinstance(ended_by, Abort)):
            raise Stale()
        self.uninstrumented = self.uninstrumented or (report.uninstrumented and not report.stale)
        return report.answer, error
