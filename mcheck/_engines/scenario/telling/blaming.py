"""Finds the two accesses whose order decides a failure, by running pairs the other way round.

A pair is blamed if the failure goes away when it is reversed, and stays when the reversal stops just short
of either access. Without that second test, two harmless accesses would be blamed for all that has to move
along with them.
"""

from __future__ import annotations

from collections.abc import Callable, Container
from dataclasses import replace

from mcheck._engines.scenario.pairs import MOST_STEPS_IN_ALL, Access, Account, Pair, Reversal
from mcheck._engines.scenario.steps import Job, Outcome
from mcheck._results.result import PropertyResult
from mcheck._runtime.errors import ModelError

# Executions. A pair is usually found in two to five, and halving needs the rest for some hundreds of pairs.
_MOST_RUNS = 20
_GUESSES, _MOST_GUESSES = 2, 6  # at a first pair: the likeliest, then the widest, and then likely ones again
_CONTROLS = 2  # executions that are kept for the test that both accesses are needed
_FEW = 2  # pairs that are tried with the other lanes kept out, at two executions each


def _width(pair: Pair) -> int:
    return pair.until - pair.hold


class Blame:
    """The search for one violation's pair."""

    def __init__(
        self, run: Callable[[Job], Outcome], job: Job, failed: Outcome, goals: Container[str]
    ) -> None:
        """`goals` are the properties that it is no failure to find."""
        assert failed.account and failed.told
        self._run, self._goals, self._told, self.account = run, goals, failed.told, failed.account
        self._job, self._orders = job, tuple(option for option, _ in failed.orders)
        self._left = min(_MOST_RUNS, MOST_STEPS_IN_ALL // max(len(failed.steps), 1))
        self._passes: dict[tuple[int, int], bool] = {}
        self._harmless: list[Pair] = []  # those that were reversed, and failed all the same

    def _try(self, reversal: Reversal) -> tuple[bool | None, Account]:
        """Whether an execution in that order passes. None if there is no such order, or it shows nothing."""
        if self._left <= 0:
            return None, Account()
        self._left -= 1
        try:
            outcome = self._run(replace(self._job, splits={}, orders=self._orders, reversal=reversal))
        except ModelError:  # it has come to something that cannot be checked, which the search never did
            return None, Account()
        account = outcome.account or Account()
        if self._job.tell in outcome.found:
            return False, account
        has_passed = outcome.ended and all(name in self._goals for name in outcome.found)
        return True if has_passed and account.is_reversed else None, account

    def _reversal(self, pair: Pair) -> Reversal:
        awaited = pair.start if pair.start > pair.hold else pair.second.segment, pair.until
        return Reversal(
            self.account.segments,
            pair.first.lane,
            pair.hold,
            awaited,
            pair.dependents,
            place=pair.second.place,
        )

    def _decides(self, pair: Pair) -> bool:
        passes, _ = self._try(self._reversal(pair))
        self._passes[pair.hold, pair.until] = bool(passes)
        self._harmless += [pair] if passes is False else []
        return bool(passes)

    def _untried(self, pairs: list[Pair]) -> list[Pair]:
        return [pair for pair in pairs if (pair.hold, pair.until) not in self._passes]

    def _open(self, pairs: list[Pair]) -> list[Pair]:
        """A pair within a harmless one is taken to be harmless."""
        return [pair for pair in self._untried(pairs) if not any(map(pair.is_within, self._harmless))]

    def _search(self, pairs: list[Pair]) -> Pair | None:
        for attempt in range(_MOST_GUESSES):
            left = self._open(pairs) or self._untried(pairs)
            if not left or self._left <= _CONTROLS:
                break
            pair = max(left, key=_width) if _GUESSES <= attempt < 2 * _GUESSES else left[0]
            if self._decides(pair):
                if self._is_needed(pair):
                    return self._best_like(pair)
                outer, pair = pair, self._narrow(pair)
                if pair is not outer and self._is_needed(pair):
                    return self._best_like(pair)
                pairs = [each for each in pairs if not pair.is_within(each)]
        return None

    def _narrow(self, pair: Pair) -> Pair:
        """Go by halves to the innermost pair that decides. Taking a lock is only a means to an access."""
        pairs = [each for each in self.account.pairs if each.is_locking == pair.is_locking]
        while inner := self._open([each for each in pairs if each.is_within(pair)]):
            inner = [each for each in inner if not each.is_vague] or inner
            if self._left <= _CONTROLS:
                break
            middle = sorted(inner, key=_width)[len(inner) // 2]
            pair = middle if self._decides(middle) else pair
        return pair

    def _best_like(self, pair: Pair) -> Pair:
        """One callback or one critical section may have several accesses, which no order can separate."""
        pairs = [each for each in self.account.pairs if each.is_locking == pair.is_locking]
        alike = [each for each in pairs if (each.hold, each.start) == (pair.hold, pair.start)]
        return min(alike, key=lambda each: (each.is_routine, each.is_vague, each.until != pair.until))

    def _is_needed(self, pair: Pair) -> bool:
        """Whether the failure stays if only what lies between the two accesses is reversed."""
        reversal, first = self._reversal(pair), pair.first
        lanes = [segment.lane for segment in self.account.segments]
        is_preceded = any(lane != first.lane for lane in lanes[pair.hold : pair.start])
        controls = [replace(reversal, stops_at=pair.start, place=None)] if is_preceded else []
        controls += [replace(reversal, hold=pair.next_hold)] if pair.next_hold else []
        return len(controls) <= self._left and not any(self._try(control)[0] for control in controls)

    def _among_several(self, pairs: list[Pair]) -> Pair | None:
        """Three lanes that make the same mistake fail whichever two are reversed, so keep the others out."""
        firsts: dict[int, Pair] = {}
        for pair in pairs:
            firsts.setdefault(pair.hold, pair)
        likely = [pair for pair in firsts.values() if pair.first.place == pairs[0].first.place]
        for pair in sorted(likely, key=lambda each: each.hold)[:_FEW]:
            reversal = replace(self._reversal(pair), is_serial=True)
            in_order = replace(reversal, hold=pair.first.segment + 1)
            if self._try(reversal)[0] and self._try(in_order)[0] is False:
                return pair
        return None

    def _too_early(self) -> tuple[Access, Access] | None:
        """An access just before the failure, and one that should have come first but never happened."""
        last, segments = self.account.last, self.account.segments
        if not last or not self.account.has_others or self._left <= _CONTROLS:
            return None

        def held_at(access: Access) -> tuple[bool | None, list[Pair]]:
            passes, account = self._try(Reversal(segments, access.lane, access.segment, None))
            return passes, [pair for pair in account.pairs if pair.first.segment >= access.segment]

        def rival(access: Access, pairs: list[Pair]) -> Access | None:
            seen = access.lane, access.phrase, access.place
            rivals = [
                pair.first
                for pair in pairs
                if (pair.second.lane, pair.second.phrase, pair.second.place) == seen
            ]
            return max(rivals, key=lambda each: each.segment, default=None)

        passes, pairs = held_at(last[-1])
        for access in [each for each in last if passes and rival(each, pairs)]:
            passes_here, pairs_here = (
                (passes, pairs) if access.segment == last[-1].segment else held_at(access)
            )
            if passes_here and (other := rival(access, pairs_here)):
                return access, other
        return None

    def result(self) -> PropertyResult:
        """The violation, with its pair named and marked if it has one."""
        pairs = self.account.pairs
        if self._told.name == "no_deadlock":
            pairs = sorted(pairs, key=lambda each: not each.is_locking)
        if pair := self._search(pairs):
            return self._naming(pair.first, pair.second)
        if early := self._too_early():
            return self._naming(early[0], early[1]._replace(shown=None, moment=-1))
        if self._harmless and (pair := self._among_several(pairs)):
            return self._naming(pair.first, pair.second)
        return self._told

    def _naming(self, first: Access, second: Access) -> PropertyResult:
        """If the trace has left out one of the two, it is made again."""
        if first.shown and (second.shown or second.moment < 0):
            return _with_pair(self._told, first, second)
        again = self._run(replace(self._job, shows=(first.moment, second.moment)))
        if not (again.told and again.account and self._job.tell in again.found):
            return self._told
        self.account = account = again.account
        known = [*account.last, *(each for pair in account.pairs for each in (pair.first, pair.second))]
        shown = {each.moment: each for each in known}
        return _with_pair(again.told, shown.get(first.moment, first), shown.get(second.moment, second))


def _cited(access: Access) -> str:
    where = filter(None, [access.place, access.shown and f"step {access.shown[0]}"])
    return f"{access.phrase} ({', '.join(where)})".removesuffix(" ()")


def _with_pair(told: PropertyResult, first: Access, second: Access) -> PropertyResult:
    assert told.trace
    steps = list(told.trace.steps)
    for race, access in enumerate((first, second), 1):
        if access.shown:
            number, position = access.shown
            events = list(steps[number - 1].events)
            events[position] = replace(events[position], race=race)
            steps[number - 1] = replace(steps[number - 1], events=events)
    order = f"and then {_cited(second)}" if second.shown else f"before {_cited(second)}"
    hint = f"these two accesses race: {_cited(first)}, {order}.\nRun the other way round, they do not fail."
    return replace(told, hint=hint, trace=replace(told.trace, steps=steps))
