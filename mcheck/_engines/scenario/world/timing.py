"""The one clock of an execution, and the ways in which it can move.

Code takes no time and a tool call can take any, so the clock moves only when every thread is blocked or at a
call. Until code reads it, how long the calls took is left open, as for a protocol (`_runtime/asyncio/clock`).
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from functools import partial

from mcheck._engines.scenario.steps import CLOCK_ACTORS, DAWDLE, DRIFT, OUTLAST, TICK
from mcheck._engines.scenario.world.actors import Actor, Life, Offer, PendingCall, Timer
from mcheck._runtime.asyncio.clock import Clock

ROUNDS_TRIED = 3  # of a repeating timer, after each of which a pending call may be answered
MOST_ROUNDS = 1_000  # that a call can outlast
MOST_DAWDLES = 2
_SHORTEST = 1e-6
_ROUNDS_ASSUMED = (
    f"a call that is slower than a repeating timer ends within {ROUNDS_TRIED} of its rounds, or lasts until "
    f"something else happens, for up to {MOST_ROUNDS:,} rounds"
)


class Timing:
    """Keeps the timers, and offers the scheduler each move of the clock."""

    def __init__(self, choose: Callable[[int], int], assumed: set[str]) -> None:
        self.clock = Clock()
        self.timers: dict[int, Timer] = {}
        self.moves = 0
        self.ever_set = False
        self.holding = False  # some calls are outlasting a timer that repeats
        self.may_idle = True  # whether a wait has ended since time last passed with no timer set
        self.fired: list[Timer] = []  # by the last move
        self._choose, self._assumed = choose, assumed
        self._actors = {number: Actor(number, []) for number in CLOCK_ACTORS}
        self._drifted = False
        self._dawdles = self._rounds = 0
        self._places: set[Hashable] = set()  # of the calls so far
        self._held: list[PendingCall] = []

    def seconds(self) -> float:
        """Since the start. A real timer is always a little late, which `now > deadline` relies on."""
        return self.clock.seconds() + self.moves * _SHORTEST

    def start(
        self, seconds: float, place: Hashable, text: str, fire: Callable[[], None], life: Life | None
    ) -> int:
        self.ever_set = True
        number = self.clock.set(max(seconds, _SHORTEST))
        self.timers[number] = Timer(number, (place, round(seconds, 6)), text, fire, life)
        return number

    def cancel(self, number: int) -> None:
        if self.timers.pop(number, None):
            self.clock.remove(number)

    def call_made(self, place: Hashable) -> PendingCall:
        if place not in self._places:
            self._places.add(place)
            self._release()
        return PendingCall(place)

    def call_answered(self) -> None:
        self._drifted = False

    def offers(self, answers: list[Offer], wanted: bool) -> list[Offer]:
        """All that can happen when nothing can but these answers to calls. `wanted` lets timers fire."""
        calls = [offer.call for offer in answers if offer.call]
        upcoming = next(filter(self._may_be_next, self.timers.values()), None) if wanted else None
        if self.holding:
            if prompt := [offer for offer in answers if offer.call and not offer.call.held]:
                return prompt
            repeats = upcoming and all(call.outlasted[upcoming.place] for call in calls)
            if calls and repeats and self._rounds < MOST_ROUNDS:
                return [self._offer(OUTLAST, 0, self._outlast, calls)]
            self._release()
        if not calls:
            return [self._offer(TICK, 0, self.tick, calls)] if upcoming else []
        return [*answers, *(self._moves_past(calls, upcoming) if wanted and not self._drifted else ())]

    def _moves_past(self, calls: list[PendingCall], upcoming: Timer | None) -> list[Offer]:
        if upcoming is None:
            may = (
                self.clock.pinned and self._dawdles < MOST_DAWDLES and not all(call.dawdled for call in calls)
            )
            return [self._offer(DAWDLE, 1, self._dawdle, calls)] if may else []
        rounds = [call.outlasted[upcoming.place] for call in calls]
        moves = []
        if max(rounds) < ROUNDS_TRIED:
            moves.append(self._offer(TICK, 1, self.tick, calls))
        else:
            self._assumed.add(_ROUNDS_ASSUMED)
        if min(rounds) == max(rounds) == 1:
            moves.append(self._offer(OUTLAST, 0, self._outlast, calls))
        if not self.clock.pinned and not max(rounds):
            moves.append(self._offer(DRIFT, 1, self._drift, calls))
        return moves

    def idling(self) -> list[Offer]:
        """For when nothing else can happen, and something waits for a time that no timer marks."""
        may, self.may_idle = self.may_idle, False
        return [self._offer(DAWDLE, 0, self._dawdle, [])] if may else []

    def forced_tick(self) -> Offer:
        return self._offer(TICK, 0, self.tick, [])

    def _offer(
        self, number: int, cost: int, move: Callable[[list[PendingCall]], None], calls: list[PendingCall]
    ) -> Offer:
        return Offer(self._actors[number], None, partial(move, calls), cost)

    def _may_be_next(self, timer: Timer) -> bool:
        return self.clock.may_be_next(timer.number)

    def tick(self, calls: list[PendingCall]) -> None:
        """Go to the next deadline. After a drift, several may be."""
        candidates = list(filter(self._may_be_next, self.timers.values()))
        first = candidates[self._choose(len(candidates))]
        self.clock.advance(first.number, instantly=False)
        self.moves += 1
        self.fired = [timer for timer in self.timers.values() if self.clock.is_due(timer.number)]
        for timer in self.fired:
            self.cancel(timer.number)
            timer.fire()
        for call in calls:
            call.outlasted.update({timer.place for timer in self.fired})

    def _outlast(self, calls: list[PendingCall]) -> None:
        if not self.holding:
            self.holding, self._held, self._rounds = True, calls, 0
            for call in calls:
                call.held = True
        self._rounds += 1
        self.tick(calls)

    def _release(self) -> None:
        for call in self._held:
            call.held = False
        self.holding, self._held = False, []

    def _drift(self, _: list[PendingCall]) -> None:
        self.fired, self._drifted = [], True
        self.clock.drift()

    def _dawdle(self, calls: list[PendingCall]) -> None:
        self.fired = []
        self._dawdles += 1
        self.clock.dawdle()
        for call in calls:
            call.dawdled = True
