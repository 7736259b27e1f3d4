"""The one clock of an execution, and the ways in which it can move.

Code takes next to no time and a tool call can take any, so the clock moves when every thread is blocked or at
a call. It also moves in a *stall*, which holds up the threads that could run. Until code reads it, how long
the calls took is left open, as for a protocol (`_runtime/asyncio/clock`).
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable
from functools import partial

from mcheck._engines.scenario.steps import CLOCK_ACTORS, DAWDLE, DRIFT, LONG_STALL, OUTLAST, STALL, TICK, Line
from mcheck._engines.scenario.world.actors import Actor, Life, Offer, PendingCall, Strand, Timer
from mcheck._runtime.asyncio.clock import Clock

ROUNDS_TRIED = 3  # of a repeating timer, after each of which a pending call may be answered
MOST_ROUNDS = 1_000  # that a call can outlast
_MOST_IDLE_ROUNDS = 12  # of those in a row, in the main search, if only a library's maintenance runs in them
MOST_DAWDLES = 2
MOST_STALLS = 1  # in an execution of the main search, since each multiplies it by the number of steps
_LONGEST_RUN = 1  # second, which is the most that the work before a forced tick could really take
_PARTS = 1, 0.3, 0.03  # of what is left, that a long stall may take. Code compares times in many ways
_SHORTEST = 1e-6
# In seconds. A timer as long as the whole `stall=` is out of reach, whatever readings have added.
_MARGIN = 0.001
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
        self.readings = 0  # of the clock, each of which takes a microsecond
        self.readings_now = 0  # since it last moved
        self.stall_left = 0.0  # seconds
        self.has_left_out_stalls = self.has_left_out_rounds = False
        self.idle_rounds = 0  # that calls have outlasted since any of the user's code last ran
        self.may_idle_long: Callable[[], bool] = bool  # is asked when calls begin to outlast a timer
        self._idles_long = False
        self.has_jumped = False  # a timer has fired under running code, sooner than it really could
        self.can_tell_stalls = False  # there have been two threads, or watched code has read the clock
        self.stalled: set[Strand] = set()  # the threads that a long stall is holding up
        self.could_stall = False  # whether some timer has been within reach of a stall
        self.has_close_timers = False  # whether a stall could have let one overtake another
        self.ever_set = False
        self.holding = False  # some calls are outlasting a timer that repeats
        self.may_idle = True  # whether a wait has ended since time last passed with no timer set
        self.fired: list[Timer] = []  # by the last move
        self._choose, self._assumed = choose, assumed
        self._actors = {number: Actor(number, []) for number in CLOCK_ACTORS}
        self._stalls = 0
        self._rounds_at: dict[Hashable, set[int]] = defaultdict(set)  # the moves after which each was reached
        self._drifted = False
        self._dawdles = self._rounds = 0
        self._end_of_stall = -1
        # The sites that sweepers have passed, while processes wait for them.
        self._swept: set[Hashable] | None = None
        self._places: set[Hashable] = set()  # of the calls so far
        self._held: list[PendingCall] = []

    def seconds(self) -> float:
        """Since the start. A real timer is always a little late, which `now > deadline` relies on."""
        return self.clock.seconds() + (self.moves + self.readings) * _SHORTEST

    @property
    def is_forced(self) -> bool:
        """Whether many rounds of a timer are being run in one order only."""
        return self.holding or bool(self.stalled)

    def start(
        self,
        seconds: float,
        place: Hashable,
        text: str,
        fire: Callable[[], None],
        life: Life | None,
        *,
        is_sweeper: bool = False,
    ) -> int:
        self.ever_set = True
        self.could_stall |= seconds < self.stall_left - _MARGIN or (is_sweeper and self.stall_left > 0)
        number = self.clock.set(max(seconds, _SHORTEST))
        self.timers[number] = Timer(number, (place, round(seconds, 6)), text, fire, life, is_sweeper)
        return number

    def cancel(self, number: int) -> None:
        if self.timers.pop(number, None):
            self.clock.remove(number)

    def call_made(self, caller: int, line: Line | None) -> PendingCall:
        if (caller, line) not in self._places:
            self._places.add((caller, line))
            self._release()
        return PendingCall(caller, line)

    def call_answered(self) -> None:
        self._drifted = False

    def offers(self, answers: list[Offer], wanted: bool) -> list[Offer]:
        """All that can happen when nothing can but these answers to calls. `wanted` lets timers fire."""
        calls = [offer.call for offer in answers if offer.call]
        upcoming = next(filter(self._may_be_next, self.timers.values()), None) if wanted else None
        if self.stalled:
            return answers or [self._offer(TICK, 0, self._sit_out, [])]
        if self.holding:
            if prompt := [offer for offer in answers if offer.call and not offer.call.held]:
                return prompt
            repeats = upcoming and all(call.outlasted[upcoming.place] for call in calls)
            is_idle = self.idle_rounds >= _MOST_IDLE_ROUNDS and not self._idles_long
            self.has_left_out_rounds |= bool(calls and repeats and is_idle)
            if calls and repeats and self._rounds < MOST_ROUNDS and not is_idle:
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

    def stalls(self, offers: list[Offer], is_unlimited: bool) -> list[Offer]:
        """The moves of the clock that hold up the threads which could take these steps.

        The main search gets only some of the short ones.
        """
        if self.stall_left <= _MARGIN or self.stalled:
            return []
        calls = [offer.call for offer in offers if offer.call]
        steps = [offer for offer in offers if not offer.call]
        running = {offer.strand for offer in steps if offer.strand}
        # A process may start at any time, so it waits for a sweeper at no cost in seconds.
        are_starting = all(each.is_process and each.wait.operation == "start" for each in running)
        reachable = (
            each
            for each in self.timers.values()
            if self._is_within_reach(each) or (each.is_sweeper and are_starting)
        )
        near = list(filter(self._may_be_next, reachable))
        moves = []
        if near:
            self.could_stall = True
            if is_unlimited or (self._stalls < MOST_STALLS and self._are_early_rounds(steps)):
                moves.append(self._offer(STALL, 1, partial(self._stall, near, are_starting), calls))
            else:
                self.has_left_out_stalls = True
        if is_unlimited and (self.timers or (self.clock.pinned and self.can_tell_stalls)):
            waits = are_starting and any(each.is_sweeper for each in self.timers.values())
            moves.append(self._offer(LONG_STALL, 1, partial(self._begin_long_stall, running, waits), calls))
        return moves

    def _are_early_rounds(self, steps: list[Offer]) -> bool:
        """A loop that sleeps is held up only in its first rounds, since the others are much the same."""
        for offer in steps:
            self._rounds_at[offer.place()].add(self.moves)
        return any(len(self._rounds_at[offer.place()]) <= ROUNDS_TRIED for offer in steps)

    def _is_within_reach(self, timer: Timer) -> bool:
        return self.clock.least_left(timer.number) < self.stall_left - _MARGIN

    def are_more_stalls_worth_trying(self) -> bool:
        """Whether the execution could have gone another way, with stalls that the main search lacks."""
        can_tell = self.can_tell_stalls and (self.readings > 1 or self.could_stall)
        return self.has_close_timers or self.has_left_out_stalls or can_tell

    def leaves_timers(self) -> bool:
        """Whether some timer has not fired, which a stall could have reached."""
        return self.stall_left > 0 and any(
            each.is_sweeper or self._is_within_reach(each) for each in self.timers.values()
        )

    def _stall(self, candidates: list[Timer], are_starting: bool, calls: list[PendingCall]) -> None:
        first = candidates[self._choose(len(candidates))]
        self._stalls += 1
        if not (first.is_sweeper and are_starting):
            seconds = self.clock.least_left(first.number)
            self.clock.settle(first.number)
            self.stall_left -= seconds
        self._advance(first, calls)

    def _begin_long_stall(self, running: set[Strand], waits_for_sweeper: bool, _: list[PendingCall]) -> None:
        """Hold these threads up for some part of what is left, or at their start for as long as it takes."""
        part = self._choose(len(_PARTS) + waits_for_sweeper)
        self.stalled, self.fired, self._rounds = running, [], 0
        if part == len(_PARTS):
            self._swept = set()
            return
        seconds = (self.stall_left - _MARGIN) * _PARTS[part]
        self.stall_left = self.stall_left - seconds if part else 0
        self._end_of_stall = self.start(seconds, None, "", self.stalled.clear, None)

    def _sit_out(self, calls: list[PendingCall]) -> None:
        self._rounds += 1
        if self.timers and self._rounds <= MOST_ROUNDS:
            self.tick(calls)
        else:
            self.fired = []
            self._end_long_stall()

    def _end_long_stall(self) -> None:
        self.cancel(self._end_of_stall)
        self.stalled.clear()
        self._swept = None

    def may_start_at(self, site: Hashable) -> bool:
        """Whether processes that wait for the sweepers start here, as they may if that is something new."""
        if self._swept is None or site in self._swept:
            return False
        self._swept.add(site)
        waiting, self.stalled = self.stalled, set()  # or no choice would be made
        if self._rounds > 1 and not self._choose(2):
            self._end_long_stall()
            return True
        self.stalled = waiting
        return False

    def idling(self) -> list[Offer]:
        """For when nothing else can happen, and something waits for a time that no timer marks."""
        may, self.may_idle = self.may_idle, False
        return [self._offer(DAWDLE, 0, self._dawdle, [])] if may else []

    def forced_tick(self) -> Offer:
        self.has_jumped |= min(map(self.clock.least_left, self.timers)) > _LONGEST_RUN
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
        self._advance(candidates[self._choose(len(candidates))], calls)

    def _advance(self, first: Timer, calls: list[PendingCall]) -> None:
        self.clock.advance(first.number, instantly=False)
        self.moves, self.readings_now = self.moves + 1, 0
        self.has_close_timers |= sum(map(self._is_within_reach, self.timers.values())) > 1
        self.fired = [timer for timer in self.timers.values() if self.clock.is_due(timer.number)]
        for timer in self.fired:
            self.cancel(timer.number)
            timer.fire()
        for call in calls:
            call.outlasted.update({timer.place for timer in self.fired})

    def _outlast(self, calls: list[PendingCall]) -> None:
        if not self.holding:
            self._idles_long = self.may_idle_long()
            self.holding, self._held, self._rounds, self.idle_rounds = True, calls, 0, 0
            for call in calls:
                call.held = True
        self._rounds += 1
        self.idle_rounds += 1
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
