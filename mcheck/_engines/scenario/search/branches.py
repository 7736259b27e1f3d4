"""What the bounded search keeps of its executions, and of the alternatives that leave them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from mcheck._engines.scenario.search.forecast import Stratum
from mcheck._engines.scenario.search.strategy import Diverged
from mcheck._engines.scenario.steps import CALL, CHANGES, FILES, YIELDS, Line, Point, Step, moves


@dataclass(eq=False)
class Path:
    """What is kept of an execution, for the branches that leave it."""

    plan: list[int]
    starts: list[int]  # where each step begins in the plan
    signs: list[int]  # a hash of what was on offer at each step
    lines: list[Line | None]
    splits: dict[int, int]  # as in `Job`
    yields: list[int]  # the steps at which a sweeper let the processes start
    effects: list[
        int
    ]  # before each step and at the end: a hash of the calls and changes to files, in their order
    cost: int = 0  # these three are of the branch that it came from
    delays: int = 0
    stratum: Stratum = 0, 0


class Branch(NamedTuple):
    cost: int  # pre-emptions, its own included
    seen: int  # how many branches like it came before
    serial: int
    path: Path | None
    depth: int
    actor: int
    choices: tuple[int, ...]
    orphans: Sequence[Parked] = ()  # that could land in its place
    split_at: int = 0  # the point at which its step is to end, if any

    @property
    def delays(self) -> int:
        """How often it leaves the default schedule (Emmi, Qadeer and Rakamarić, POPL 2011)."""
        return self.path.delays + 1 if self.path else 0

    @property
    def stratum(self) -> Stratum:
        return (self.depth, len(self.choices)) if self.path else (-1, 0)


class Alternative(NamedTuple):
    actor: int
    cost: int  # the whole of it
    choices: tuple[int, ...] = ()
    point: Point | None = None  # at which to split the step


@dataclass(eq=False)
class Parked:
    path: Path
    depth: int
    alternatives: list[Alternative]
    orphans: Sequence[Parked] = ()  # for the branches that these become
    orphan: int = 0  # the one that this is, if it is one


def path_of(steps: list[Step], branch: Branch) -> Path:
    """The path of an execution. It is an error if that has not followed the branch that it came from."""
    path = Path(
        plan=[],
        starts=[],
        signs=[hash((step.options, step.line)) for step in steps],
        lines=[step.line for step in steps],
        splits={depth: step.split_at for depth, step in enumerate(steps) if step.split_at},
        yields=[depth for depth, step in enumerate(steps) if step.flags & YIELDS],
        effects=[0],
        cost=branch.cost,
        delays=branch.delays,
        stratum=branch.stratum,
    )
    for step in steps:
        path.starts.append(len(path.plan))
        path.plan += moves(step.actor, step.choices)
        has_effect = step.flags & CALL or step.footprint.get((FILES, None), 0) & CHANGES
        path.effects.append(hash((path.effects[-1], step.line)) if has_effect else path.effects[-1])
    if branch.path:
        _compare(branch, branch.path, path)
    return path


def _compare(branch: Branch, before: Path, now: Path) -> None:
    for depth in range(branch.depth + 1):
        is_last = depth == branch.depth
        if depth == len(now.signs) or (not is_last and before.signs[depth] != now.signs[depth]):
            raise Diverged(before.lines[depth], now.lines[min(depth, len(now.lines) - 1)])
    start = before.starts[branch.depth]
    wanted = before.plan[:start] + moves(branch.actor, branch.choices)
    if now.plan[: len(wanted)] != wanted:
        raise Diverged(before.lines[branch.depth], now.lines[branch.depth])
