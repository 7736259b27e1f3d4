"""Runs the jobs of `mcheck verify` in turn, saving and printing as it goes."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from mcheck._cli.support.common import complain
from mcheck._cli.support.plan import PlannedRuns
from mcheck._cli.support.progress import progress_line
from mcheck._engines.choice import verify
from mcheck._engines.limits import SIGNALLED
from mcheck._engines.options import Options
from mcheck._loader import with_every_property
from mcheck._report.common.outcome import Status, status, worst
from mcheck._report.common.paint import Paint
from mcheck._report.common.wording import protocol_title
from mcheck._report.text import results as text
from mcheck._results.result import Result
from mcheck._runtime.errors import ModelError, UsageError

if TYPE_CHECKING:
    from mcheck._report.common.saved import Saved

_FEW_STATES = 100_000
_ONLY_ONCE = ("checkpoint", "resume", "workers", "scheduler")


@dataclass
class Batch:
    """All the runs of one `mcheck verify` or `mcheck simulate`, with what they have found so far."""

    options: Options
    out: Path
    stream: TextIO
    as_json: bool
    engine: Callable[..., Result] = verify
    results: list[Result] = field(default_factory=list)
    saved: list[dict[str, Saved]] = field(default_factory=list)  # parallels `results`
    given: dict[int, dict[str, Any]] = field(
        default_factory=dict
    )  # by a result's id, since its own are masked
    errors: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    finished: int = 0  # runs that gave a result or an error
    interrupted: bool = False

    def run(self, jobs: Sequence[PlannedRuns]) -> Status:
        """A model error ends only its own run. Ctrl-C skips the rest."""
        paint = Paint.for_stream(self.stream)
        total = sum(len(job.runs) for job in jobs)
        for job in jobs:
            first = len(self.results)
            for params in job.runs:
                if not self.interrupted:
                    self._check(job, params, named=total > 1)
            several = len(self.results) > first + 1 and not self.interrupted
            warnings = self._warnings(job, self.results[first:]) if several else []
            self.warnings += [f"{job.protocol.__name__}: {warning}" for warning in warnings]
            if not self.as_json and len(self.results) > first:
                self._print(self._report(job, first, paint, warnings) + ("\n" if total > 1 else ""))
        if self.as_json:
            from mcheck._report.export.document import document

            self._print(document(self.results, self.saved, self.errors, self.warnings))
        elif total > 1:
            self._print(text.tally(self.results, len(self.errors), total - self.finished, paint))
        statuses = ([Status.ERROR] if self.errors else []) + ([Status.INCOMPLETE] if self.interrupted else [])
        return worst([*statuses, *map(status, self.results)])

    def _check(self, job: PlannedRuns, params: dict[str, Any], *, named: bool) -> None:
        title = protocol_title(job.protocol.__name__, params)
        try:
            with job.target.active(), progress_line(title, at_once=len(job.runs) > 1) as progress:
                result = self.engine(job.protocol, copy.deepcopy(params), self.options, progress)
        except ModelError as error:
            self._fail(f"while checking {title}:\n{error}" if named else str(error))
        except KeyboardInterrupt:
            self.interrupted = True
            complain(f"incomplete: Ctrl-C stopped {title} before it had a result.")
            return
        else:
            self.interrupted = result.stopped in SIGNALLED
            self.results.append(result)
            self.given[id(result)] = params
            self.saved.append(self._save(result))
        self.finished += 1

    def _save(self, result: Result) -> dict[str, Saved]:
        """The counterexample is still printed when its files cannot be written."""
        if any(found.trace is not None for found in result.properties):
            try:
                from mcheck._report.export.save import save

                return save(result, self.out)
            except UsageError as error:
                self._fail(f"--out: {error}")
            except KeyboardInterrupt:
                self.interrupted = True
        return {}

    def _report(self, job: PlannedRuns, first: int, paint: Paint, warnings: Sequence[str]) -> str:
        if len(job.runs) == 1:
            return text.report(self.results[first], self.saved[first], paint)
        from mcheck._report.text import sweeps as sweep

        return sweep.report(self.results[first:], job.swept, self.saved[first:], paint, warnings)

    def _warnings(self, job: PlannedRuns, results: Sequence[Result]) -> list[str]:
        from mcheck._report.text import sweeps as sweep

        # A broken run may have no end of states, and need only go as far as the passing ones did.
        most = self.options.max_states or max(_FEW_STATES, 4 * max(result.states for result in results))
        cleared: dict[str, Any] = dict.fromkeys(_ONLY_ONCE)
        options = replace(self.options, keep_going=True, max_states=most, **cleared)

        def widen(result: Result) -> Result:
            if not result.violates and all(found.verdict != "incomplete" for found in result.properties):
                return result
            params = self.given[id(result)]
            try:
                title = f"all properties of {protocol_title(result.protocol, params)}"
                with job.target.active(), progress_line(title, at_once=True) as progress:
                    wider = verify(
                        with_every_property(job.protocol), copy.deepcopy(params), options, progress
                    )
            except ModelError:
                return result
            if wider.stopped in SIGNALLED:
                raise KeyboardInterrupt
            return wider

        try:
            return sweep.warnings(results, job.swept, widen)
        except KeyboardInterrupt:
            self.interrupted = True
            return []

    def _fail(self, message: str) -> None:
        self.errors.append(message)
        complain(message)

    def _print(self, report: str) -> None:
        print(report, file=self.stream, flush=True)
