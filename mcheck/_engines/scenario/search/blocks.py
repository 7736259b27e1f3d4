"""An execution with no pre-emption, seen as a sequence of *blocks*.

A block is all the steps from one free switch to the next. Nothing can come between them, so a search for such
executions can treat each block as one step, with no need to think of a bound.
"""

from __future__ import annotations

from dataclasses import replace
from itertools import pairwise

from mcheck._engines.scenario.steps import (
    CONTENDED,
    EVERYTHING,
    FREE,
    READ,
    RETRY,
    WORLD,
    WRITE,
    Footprint,
    Outcome,
    Step,
)


def in_blocks(outcome: Outcome) -> Outcome:
    """The same outcome, with one step for each block.

    Guards play no part in it. A block that ends by waiting for one has read it, and the block that lets its
    actor go on is a cause of that actor's next.
    """
    steps = outcome.steps
    starts = [at for at, step in enumerate(steps) if step.flags & FREE]
    blocks: list[Step] = []
    block_of: list[int] = []  # by step
    enablers: dict[int, int] = {}  # by each actor that can run: the block since which it can
    for start, end in pairwise([*starts, len(steps)]):
        first = steps[start]
        able = _free_of_charge(first)
        enablers = {actor: enablers.get(actor, len(blocks) - 1) for actor in able}
        causes = [enablers.pop(first.actor, -1), *(block_of[at] for at in first.after if at < start)]
        block = first._replace(
            options=tuple((actor, 0) for actor in able),
            choices=[],
            widths=[],
            footprint=_footprint(steps, start, end, outcome),
            after=[cause for cause in causes if cause >= 0],
            guard=None,
            opened=[],
            flags=FREE | (first.flags & RETRY),
        )
        for step in steps[start:end]:
            if step is not first and len(rivals := _free_of_charge(step)) > 1:
                block.choices.append(rivals.index(step.actor))
                block.widths.append(len(rivals))
                block.footprint[EVERYTHING] = WRITE  # who else is on offer depends on any earlier block
            block.choices.extend(step.choices)
            block.widths.extend(step.widths)
        block_of += [len(blocks)] * (end - start)
        blocks.append(block)
    return replace(outcome, steps=blocks, blocked=[])


def _free_of_charge(step: Step) -> list[int]:
    return [actor for actor, cost in step.options if not cost]


def _footprint(steps: list[Step], start: int, end: int, outcome: Outcome) -> Footprint:
    """A block could have run without the causes of its later steps, so it only conflicts with those."""
    footprint: Footprint = {}
    for step in steps[start:end]:
        for location, mode in step.footprint.items():
            footprint[location] = footprint.get(location, 0) | mode
        footprint[WORLD, step.actor] = WRITE
        for cause in step.after:
            footprint.setdefault((WORLD, steps[cause].actor), READ)
        if step.flags & CONTENDED or step.actor in outcome.orphans:
            footprint[EVERYTHING] = WRITE
    return footprint
