"""A route: one schedule, as the choices of `__init__` and then each step with its choices."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from mcheck._real.instances import RuleInstance
from mcheck._results.result import Choice


class Move(NamedTuple):
    """One branch of a step."""

    instance: RuleInstance
    choices: list[Choice]
    raises: bool = False


@dataclass
class Route:
    """All that is needed to bring fresh objects to a state. A route holds no state itself."""

    start: list[Choice]
    moves: list[Move] = field(default_factory=list)
    loop: int | None = None  # the earlier state that the last one equals
    owed_from: int | None = None  # the state from which an @eventually is owed

    @property
    def raises(self) -> bool:
        """Whether its last step does, and so leads to no state."""
        return bool(self.moves) and self.moves[-1].raises

    def copy(self, loop: int | None = None, owed_from: int | None = None) -> Route:
        return Route(self.start, list(self.moves), loop, owed_from)
