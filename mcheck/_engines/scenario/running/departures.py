"""Names the step at which an execution leaves the one that it branched from, to report on the branching."""

from __future__ import annotations

from mcheck._engines.scenario.steps import CLOCK_ACTORS, LONG_STALL, STALL, Line
from mcheck._engines.scenario.world.actors import Offer
from mcheck._engines.scenario.world.kernel import world
from mcheck._runtime.places import place


def _at(line: Line | None) -> str:
    return f" at {place(*line)}" if line else ""


def describe(offer: Offer, victims: dict[int, str]) -> str:
    """Ask at the end of the step. `victims` has the name of the process that each kill would end."""
    number, strand = offer.actor.number, offer.strand
    if number in victims:
        return f"kills of {victims[number]}"
    if number in CLOCK_ACTORS:
        cause = "stalls" if number in (STALL, LONG_STALL) else "slow calls"
        return f"{cause} that outlast {world.timing.fired[0].text}" if world.timing.fired else cause
    if offer.call:
        return f"the replies to the call{_at(offer.call.line)}"
    if strand is None or (strand.loops and offer.actor is not strand.own):
        return "timers and other events that arrive on an event loop"
    if strand.start_late:
        return f"the cancelled call{_at(strand.line)}, landing late"
    return f"switches to {strand.name.partition(' (thread ')[0]}"


def describe_choice() -> str:
    return f"the choice or the failure{_at(world.current.line)}"
