r"""A hotel's front desk as a LangGraph graph, over a SQLite table of reservations.

    agent -> review -> book -> notify
        \-> book_for_ann, book_for_bob (in parallel)

The model decides what a guest is asking for. A single booking goes to a manager for review, is retried if
the database's reply is lost, and is confirmed by email, with a survey if the manager likes. A party needs no
review, and is booked by two parallel nodes. One room is left.

Needs the extra: pip install 'mcheck[langgraph]'
"""

import asyncio
import sqlite3
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypedDict

from mcheck import Protocol, at_end, choose, invariant, process, sometimes, tool
from mcheck.langgraph import GraphRun

# isort: split
from langgraph.graph import END, START, StateGraph
from langgraph.runtime import Runtime
from langgraph.types import RetryPolicy, interrupt

# The application. It knows nothing of mcheck.


class Reservations:
    def __init__(self, rooms: int) -> None:
        self.rooms = rooms
        self.db = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
        self.db.execute("CREATE TABLE reservations (guest TEXT, request TEXT UNIQUE)")

    def guests(self) -> list[str]:
        return [guest for (guest,) in self.db.execute("SELECT guest FROM reservations ORDER BY guest")]

    async def free_rooms(self) -> int:
        return self.rooms - len(self.guests())

    async def insert(self, guest: str) -> None:
        self.db.execute("INSERT INTO reservations VALUES (?, NULL)", (guest,))

    async def reserve(self, guest: str, request: str) -> bool:
        """Take a room if one is free. Repeating a request changes nothing, and gets the same answer."""
        self.db.execute(
            "INSERT OR IGNORE INTO reservations SELECT ?, ? WHERE (SELECT count(*) FROM reservations) < ?",
            (guest, request, self.rooms),
        )
        return bool(self.db.execute("SELECT 1 FROM reservations WHERE request = ?", (request,)).fetchone())


class Office:
    def __init__(self) -> None:
        self.review_log: list[str] = []
        self.emails: list[str] = []

    async def log_review(self, guest: str) -> None:
        self.review_log.append(guest)

    async def email(self, guest: str) -> None:
        self.emails.append(guest)


@dataclass
class Services:
    model: Callable[[str], str]
    reservations: Reservations
    office: Office


class State(TypedDict, total=False):
    guest: str
    intent: str
    approved: bool
    booked: bool


async def agent(state: State, runtime: Runtime[Services]) -> State:
    return {"intent": runtime.context.model(f"What does {state['guest']} want?")}


async def after_agent(state: State) -> list[str]:
    return {"room": ["review"], "party": ["book_for_ann", "book_for_bob"]}.get(state["intent"], [END])


async def review(state: State, runtime: Runtime[Services]) -> State:
    approved = interrupt(f"A room for {state['guest']}?") == "yes"
    await runtime.context.office.log_review(state["guest"])
    return {"approved": approved}


async def after_review(state: State) -> str:
    return "book" if state["approved"] else END


async def book(state: State, runtime: Runtime[Services]) -> State:
    return {"booked": await runtime.context.reservations.reserve(state["guest"], f"for {state['guest']}")}


async def ask_for_feedback() -> None:
    interrupt("Send a survey too?")


async def notify(state: State, runtime: Runtime[Services]) -> State:
    await ask_for_feedback()
    await runtime.context.office.email(state["guest"])
    return {}


def book_for(guest: str) -> Any:
    async def book_one(state: State, runtime: Runtime[Services]) -> State:
        await runtime.context.reservations.reserve(guest, f"party: {guest}")
        return {}

    return book_one


def build(**changes: Any) -> Any:
    """The graph, with some of its nodes or routers replaced."""
    parts: dict[str, Any] = {"review": review, "after_review": after_review, "book": book, "notify": notify}
    parts |= changes
    retry = RetryPolicy(max_attempts=2, retry_on=ConnectionError)
    graph = StateGraph(State, context_schema=Services)
    graph.add_node("agent", agent)
    graph.add_node("review", parts["review"])
    graph.add_node("book", parts["book"], retry_policy=retry)
    graph.add_node("notify", parts["notify"])
    for guest in ("ann", "bob"):
        graph.add_node(f"book_for_{guest}", parts.get("book_for", book_for)(guest), retry_policy=retry)
        graph.add_edge(f"book_for_{guest}", END)
    graph.add_edge(START, "agent")
    graph.add_conditional_edges("agent", after_agent, ["review", "book_for_ann", "book_for_bob", END])
    graph.add_conditional_edges("review", parts["after_review"], ["book", END])
    graph.add_edge("book", "notify")
    graph.add_edge("notify", END)
    return graph.compile()


# The check.


def any_model(prompt: str) -> str:
    return choose(["room", "party", "chat"], "intent")


class HotelDesk(Protocol):
    graph = build()

    def __init__(self, rooms: int = 1) -> None:
        self.reservations = tool(Reservations(rooms), failures=1, error=ConnectionError)
        self.office = tool(Office())
        self.desk = GraphRun()

    @process
    async def guest(self) -> None:
        services = Services(any_model, self.reservations, self.office)
        await self.desk.run(self.graph, {"guest": "cy"}, answers=["yes", "no"], context=services)

    @invariant
    def booked_only_if_approved(self) -> None:
        if "cy" in self.reservations.guests():
            assert self.desk.reviews[0].answer == "yes", "the manager said no"

    @invariant
    def reviews_are_logged_once(self) -> bool:
        return len(self.office.review_log) <= 1

    @invariant
    def one_room_each(self) -> None:
        guests = self.reservations.guests()
        assert len(guests) == len(set(guests)), f"the table has {guests}"

    @invariant
    def not_overbooked(self) -> None:
        guests = set(self.reservations.guests())
        assert len(guests) <= self.reservations.rooms, f"{sorted(guests)} share the last room"

    @invariant
    def one_email(self) -> bool:
        return len(self.office.emails) <= 1

    @at_end
    def the_graph_agrees_with_the_table(self) -> bool:
        return bool(self.desk.state.get("booked", False) == ("cy" in self.reservations.guests()))

    @sometimes
    def a_retry_succeeds(self) -> bool:
        return self.desk.finished and self.desk.nodes.count("book") == 2


async def after_any_answer(state: State) -> str:
    return "book" if "approved" in state else END


class BooksAfterDenial(HotelDesk, violates="booked_only_if_approved"):
    """The router asks whether there was a review, and not what it said."""

    graph = build(after_review=after_any_answer)


async def log_then_ask(state: State, runtime: Runtime[Services]) -> State:
    await runtime.context.office.log_review(state["guest"])
    return {"approved": interrupt(f"A room for {state['guest']}?") == "yes"}


class LogsBeforeThePause(HotelDesk, violates="reviews_are_logged_once"):
    """A resumed node runs again from its first line."""

    graph = build(review=log_then_ask)


async def book_without_a_key(state: State, runtime: Runtime[Services]) -> State:
    await runtime.context.reservations.insert(state["guest"])
    return {"booked": True}


class RetriesALostReply(HotelDesk, violates="one_room_each"):
    """The row was written, the reply was lost, and the retry writes another."""

    graph = build(book=book_without_a_key)


def check_then_book(guest: str) -> Any:
    async def book_one(state: State, runtime: Runtime[Services]) -> State:
        if await runtime.context.reservations.free_rooms():
            await runtime.context.reservations.insert(guest)
        return {}

    return book_one


class BothTakeTheLastRoom(HotelDesk, violates="not_overbooked"):
    """Both parallel nodes see a free room before either takes it."""

    graph = build(book_for=check_then_book)


async def run_both_tools(state: State, runtime: Runtime[Services]) -> State:
    await asyncio.gather(runtime.context.office.email(state["guest"]), ask_for_feedback())
    return {}


class SiblingInterrupts(HotelDesk, violates="one_email"):
    """Two tools run in one node. One interrupts, so on resuming the other runs again."""

    graph = build(notify=run_both_tools)
