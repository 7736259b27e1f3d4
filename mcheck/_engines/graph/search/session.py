"""Compiles a protocol for some job, and again whenever the job proves its layout wrong."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from typing import Any, TypeVar

from mcheck._engines.graph.audit.runner import Runner
from mcheck._engines.graph.compiling.compiled import Compiled
from mcheck._engines.graph.layout.shape import Reshape, Shape
from mcheck._engines.graph.storage.addresses import Addresses
from mcheck._engines.limits import Limits, cores
from mcheck._real.executor import model_error
from mcheck._runtime.errors import Refusal

T = TypeVar("T")


class Session:
    """One protocol under one runner, with the shape that its searches have come to so far."""

    def __init__(self, runner: Runner, cls: type, params: Mapping[str, Any], limits: Limits) -> None:
        self.runner, self.cls, self.params, self.limits = runner, cls, params, limits
        self.shape = Shape()
        self._addresses: Addresses | None = None

    def addresses(self) -> Addresses:
        """For states that leave this process. First call it straight after a compilation."""
        self._addresses = self._addresses or Addresses(self.runner, self.cls.__module__)
        return self._addresses

    def compile(self, symmetry: bool, only: Collection[str] | None = None, paths: bool = True) -> Compiled:
        threads, poll = self.limits.options.threads or cores(), self.limits.poll
        return Compiled(
            self.runner,
            self.cls,
            self.params,
            self.shape,
            symmetry=symmetry,
            threads=threads,
            only=only,
            paths=paths,
            poll=poll,
        )

    def persist(self, job: Callable[[], T]) -> T:
        """Do a job that begins with `compile`, as many times as it takes to finish under one shape."""
        while True:
            try:
                result = job()
                self.runner.purity.final_check()
                return result
            except Reshape as reshape:
                if reshape.shape == self.shape:
                    fact = "has a state that mcheck cannot lay out. This is a bug in mcheck."
                    raise model_error(self.cls.__name__, self.cls.__init__, fact) from reshape  # type: ignore[misc]
                self.shape = reshape.shape
            except Refusal as refusal:
                raise model_error(self.cls.__name__, self.cls.__init__, refusal.fact, refusal.line) from None  # type: ignore[misc]
