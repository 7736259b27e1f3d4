"""A protocol to walk through by hand, one step at a time and without symmetry."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

from mcheck._check.data import Data
from mcheck._check.describe import Describer
from mcheck._check.limits import Limits
from mcheck._check.options import Options
from mcheck._check.result import Choice
from mcheck._check.routes import Route
from mcheck._check.session import Session, all_params
from mcheck._check.stepper import heading
from mcheck._compile.compiled import Compiled
from mcheck._compile.execution import RECORDED, Record
from mcheck._compile.instances import Instance
from mcheck._compile.runner import Runner
from mcheck._compile.shape import Shape
from mcheck._compile.tracked import Tracked

T = TypeVar("T")


class Move(NamedTuple):
    """One branch of an enabled step. `instance.rule` has its name and its declaration."""

    instance: Instance
    actor: str | None
    args: dict[str, Data]
    choices: list[Choice]
    successor: bytes | None  # None if it raises


class _Looking(Tracked):
    def reach_new_code(self) -> bool:
        return False


def decode(compiled: Compiled, state: bytes) -> dict[str, Data]:
    """A vector as the attributes that a trace would show."""
    compiled.explorer.enter(state)
    run = _Looking("property", (), compiled.stage, compiled.explorer.vectors, RECORDED, Record())
    try:
        shown, error = compiled.runner.execute(
            run, Describer(compiled.runner.codec, compiled.stage.world).state
        )
    finally:
        run.release()
    if error:
        raise error
    return shown  # type: ignore[no-any-return]


def moves(compiled: Compiled, state: bytes) -> list[Move]:
    describer, found = Describer(compiled.runner.codec, compiled.cast.world), []
    for instance in dict.fromkeys(instance for instance, _ in compiled.successors(state)):
        for branch, successor in compiled.branches(instance, state):
            choices = [
                Choice(label, describer.value(value), index) for label, value, index in branch.run.picks
            ]
            found.append(Move(instance, *heading(instance, describer), choices, successor))
    return found


def is_end(compiled: Compiled, state: bytes) -> bool:
    return all(instance.rule.declared.optional for instance, _ in compiled.successors(state))


def start(compiled: Compiled, number: int) -> Route:
    return Route(number, [compiled.initial[number]])


def follow(route: Route, move: Move) -> None:
    route.scripts[len(route.taken)] = [choice.index for choice in move.choices]
    route.add(move.instance, move.successor)


class Tour:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._compiled: tuple[Shape, Compiled] | None = None

    def do(self, job: Callable[[Compiled], T]) -> T:
        """Run a job, perhaps more than once. States, instances and routes are good only inside it."""

        def attempt() -> T:
            if self._compiled is None or self._compiled[0] != self._session.shape:
                self._compiled = self._session.shape, self._session.compile(symmetry=False)
            return job(self._compiled[1])

        return self._session.persist(attempt)


@contextmanager
def tour(cls: type, params: Mapping[str, Any]) -> Iterator[Tour]:
    all_params(cls, params)
    with Runner() as runner:
        yield Tour(Session(runner, cls, params, Limits(Options(threads=1))))
