"""Decides on real objects whether a process is caught in a loop of steps, as no_deadlock means it."""

from __future__ import annotations

from collections.abc import Iterator

from mcheck._real.cursor import Cursor
from mcheck._real.instances import RuleInstance
from mcheck._runtime.errors import ModelError

# States that are tried for a way out. Each costs some runs of the route, so a trap that a search has proved
# gets only a glance, and any other gets what takes about a minute at worst.
_GLANCE, _MOST_TRIED = 60, 1_000


def is_stuck(cursor: Cursor, test: RuleInstance) -> bool:
    """Whether one part of no_deadlock has work left."""
    return all(outcome.is_optional for outcome in cursor.outcomes(test))


def is_trapped(cursor: Cursor, test: RuleInstance, tests: list[RuleInstance], is_proved: bool) -> bool:
    """`test` is that of the process, and `tests` those of all that are not daemons.

    `is_proved` says that a search of the whole graph has found no way out. The cursor ends where it began.
    """
    depth = cursor.depth
    try:
        for count, _ in enumerate(_states_ahead(cursor)):
            if _gets_on(cursor, test, tests):
                return False
            if is_proved and count == _GLANCE:
                break
            if count == _MOST_TRIED:
                raise ModelError(
                    f"{cursor.model.cls.__name__} can still go round the trace's loop, and "
                    f"{cursor.model.heading(test)[0]} does not finish in the first {_MOST_TRIED:,} states "
                    "that follow. It may or may not in a later one, which only a search shows: verify the "
                    "protocol."
                )
        return True
    finally:
        cursor.go_back(depth)


def _states_ahead(cursor: Cursor) -> Iterator[None]:
    """Move the cursor to each state that the steps which have to happen lead to, depth first."""
    seen = {cursor.states[-1]}

    def successors(depth: int) -> Iterator[bool]:
        for step in cursor.actions():
            for outcome in cursor.moves(step):
                if outcome.state and not (outcome.is_optional or outcome.state in seen):
                    seen.add(outcome.state)
                    cursor.follow(outcome)
                    yield True
                    cursor.go_back(depth)

    yield
    stack = [successors(cursor.depth)]
    while stack:
        if next(stack[-1], False):
            yield
            stack.append(successors(cursor.depth))
        else:
            stack.pop()


def _gets_on(cursor: Cursor, test: RuleInstance, tests: list[RuleInstance]) -> bool:
    """Whether the process has finished, or is a server and does more than spin with other servers."""
    if not is_stuck(cursor, test):
        return True
    steps = cursor.actions()
    processes = {(step.rule.title, step.rule.owner, step.terms): step for step in steps if step.rule.process}
    step_of = {one: processes[one.rule.title, one.rule.owner, one.terms] for one in tests}
    if not cursor.outlook(step_of[test]).is_server:
        return False
    unfinished = [step for one, step in step_of.items() if is_stuck(cursor, one)]
    return len(unfinished) < 2 or any(
        cursor.is_enabled(step, optional_too=False)
        and not (step in unfinished and cursor.outlook(step).only_spins)
        for step in steps
    )
