"""autogen-core: the runtime handles one agent's messages concurrently, so two requests get the last seat."""

import asyncio
from contextlib import nullcontext
from dataclasses import dataclass

from autogen_core import AgentId, MessageContext, RoutedAgent, SingleThreadedAgentRuntime, message_handler

from mcheck import Scenario, invariant, process, tool


@dataclass
class Book:
    guest: str


class Desk(RoutedAgent):
    def __init__(self, seats, guard):
        super().__init__("Books seats.")
        self.seats, self.guard = seats, guard

    @message_handler
    async def book(self, message: Book, ctx: MessageContext) -> None:
        async with self.guard:
            if await self.seats.left():
                await self.seats.take(message.guest)


class Seats:
    def __init__(self):
        self.guests = []

    async def left(self):
        return 1 - len(self.guests)

    async def take(self, guest):
        self.guests.append(guest)


class Fixed(Scenario, preemptions=1):
    guard = asyncio.Lock

    def __init__(self):
        self.seats = tool(Seats())

    @process
    async def app(self):
        runtime = SingleThreadedAgentRuntime()
        await Desk.register(runtime, "desk", lambda: Desk(self.seats, self.guard()))
        runtime.start()
        await asyncio.gather(*(runtime.send_message(Book(guest), AgentId("desk", "1")) for guest in "ab"))
        await runtime.stop_when_idle()

    @invariant
    def not_overbooked(self):
        return len(self.seats.guests) <= 1


class Buggy(Fixed, violates="not_overbooked"):
    guard = nullcontext
