"""A hotel's front desk of three agents, and a "fix" that only hides the bug.

A coordinator reads the guest's message and routes it to a compliance checker and a reservation agent.
`choose` stands in for its language model: the reply, and a confidence from 0 to 100. The router is a
pure function. It forwards to an agent that the reply names, so "the reservation agent cannot book
without dates" is forwarded to the reservation agent.

    mcheck verify protocols/hotel_desk.py::MentionRouter --sweep threshold=0..100
    mcheck bench protocols/hotel_desk.py::MentionRouter protocols/hotel_desk.py::HighThreshold

From 80 up that bug is gone, but only because no guest is ever asked for dates: `asks_for_dates` fails.
"""

from dataclasses import dataclass

from mcheck import Protocol, action, choose, eventually, invariant, require, sometimes

CHECKER, RESERVATIONS = "compliance checker", "reservation agent"
CONFIDENCE = {"clear": range(80, 101), "no dates": range(50, 80), "unclear": range(50)}


@dataclass(frozen=True)
class Reply:
    text: str
    forward_to: str | None = None  # what the model means, as structured output


CHECK = Reply(f"The {CHECKER} should look at this.", CHECKER)
BOOK = Reply(f"Over to the {RESERVATIONS}.", RESERVATIONS)
ASK = Reply("Which dates would you like?")
REFUSE = Reply(f"The {RESERVATIONS} cannot book without dates.")
DECLINE = Reply("That is against our policy.")


def route(named: list[str], confidence: int, threshold: int, checked: bool) -> str | None:
    """The next agent, or None to end the turn."""
    if confidence < threshold:
        return None
    candidates = [RESERVATIONS] if checked else [CHECKER, RESERVATIONS]
    return next((agent for agent in candidates if agent in named), None)


class TypedRouter(Protocol):
    """The router reads a typed field, and never the prose."""

    def __init__(self, threshold: int = 50) -> None:
        self.threshold = threshold
        self.request = choose(CONFIDENCE, "request")
        self.speaker: str | None = "coordinator"  # None once the turn is over
        self.verdict: str | None = None  # on the guest's latest message
        self.forwarded: Reply | None = None
        self.asked_for_dates = False
        self.booked = False

    def replies(self) -> list[Reply]:
        """What the model may say. It may ask for a check twice, or try to book without one."""
        if self.request != "no dates":
            return [CHECK, BOOK, DECLINE]
        if self.verdict is None:
            return [CHECK]
        return [CHECK, ASK, REFUSE] if self.verdict == "compliant" else [CHECK, DECLINE]

    def named(self, reply: Reply) -> list[str]:
        return [reply.forward_to] if reply.forward_to else []

    def next_speaker(self, reply: Reply, confidence: int) -> str | None:
        return route(self.named(reply), confidence, self.threshold, self.verdict is not None)

    @action
    def coordinate(self) -> None:
        require(self.speaker == "coordinator")
        reply = choose(self.replies(), "reply")
        self.speaker = self.next_speaker(reply, choose(CONFIDENCE[self.request], "confidence"))
        self.forwarded = reply if self.speaker else None
        self.asked_for_dates = reply == ASK

    @action
    def check(self) -> None:
        require(self.speaker == CHECKER)
        self.verdict = choose(["compliant", "violation"], "verdict")
        self.speaker, self.forwarded = "coordinator", None

    def may_book(self) -> bool:
        return self.verdict == "compliant"

    @action
    def reserve(self) -> None:
        require(self.speaker == RESERVATIONS)
        self.booked = self.may_book()
        self.speaker, self.forwarded = None, None

    @invariant
    def unclear_requests_go_nowhere(self) -> bool:
        return self.request != "unclear" or self.forwarded is None

    @invariant
    def forwards_only_what_was_meant(self) -> None:
        if self.forwarded:
            assert self.forwarded.forward_to == self.speaker, f"{self.forwarded.text!r} was forwarded"

    @invariant
    def bookings_are_compliant(self) -> None:
        assert not self.booked or self.verdict == "compliant", f"booked with the verdict {self.verdict}"

    @eventually
    def the_turn_ends(self) -> bool:
        return self.speaker is None

    @sometimes
    def books_a_room(self) -> bool:
        return self.booked

    @sometimes
    def asks_for_dates(self) -> bool:
        return self.asked_for_dates


class _Mentions(TypedRouter):
    def named(self, reply: Reply) -> list[str]:
        return [agent for agent in (CHECKER, RESERVATIONS) if agent in reply.text]


class MentionRouter(_Mentions, violates="forwards_only_what_was_meant"):
    """A refusal that merely mentions the reservation agent is forwarded to it."""


class HighThreshold(_Mentions, violates="asks_for_dates"):
    """The same router with the threshold raised until the bug goes away, and a feature with it."""

    def __init__(self, threshold: int = 80) -> None:
        super().__init__(threshold)


class NoGate(TypedRouter, violates="unclear_requests_go_nowhere"):
    """The model's guess is acted on, however unsure it is."""

    def next_speaker(self, reply: Reply, confidence: int) -> str | None:
        return route(self.named(reply), confidence, 0, self.verdict is not None)


class NoLoopGuard(TypedRouter, violates="the_turn_ends"):
    """The coordinator and the checker pass one message back and forth."""

    def next_speaker(self, reply: Reply, confidence: int) -> str | None:
        return route(self.named(reply), confidence, self.threshold, checked=False)


class BooksUnchecked(TypedRouter, violates="bookings_are_compliant"):
    """No verdict is taken for a good one."""

    def may_book(self) -> bool:
        return self.verdict != "violation"


class BooksDespiteViolation(TypedRouter, violates="bookings_are_compliant"):
    """Any verdict is taken for a good one."""

    def may_book(self) -> bool:
        return self.verdict is not None
