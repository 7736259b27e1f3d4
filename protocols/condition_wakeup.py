"""Two waiters wake on one condition, and the first makes it false.

Agents share a pool of seats on a rate-limited model. `notify_all` wakes every waiter, and each gets the
lock in turn. By the time the second has it, the first has taken the one free seat.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from mcheck import Protocol, at_end, invariant, process, sometimes, tool


class Model:
    def __init__(self) -> None:
        self.open: set[int] = set()
        self.served: set[int] = set()

    async def start(self, agent: int) -> None:
        self.open.add(agent)

    async def finish(self, agent: int) -> None:
        self.open.remove(agent)
        self.served.add(agent)


class Pool:
    def __init__(self, seats: int) -> None:
        self.free = seats
        self.changed = asyncio.Condition()

    @asynccontextmanager
    async def seat(self) -> AsyncIterator[None]:
        async with self.changed:
            await self.wait()
            self.free -= 1
        try:
            yield
        finally:
            async with self.changed:
                self.free += 1
                self.changed.notify_all()

    async def wait(self) -> None:
        while self.free <= 0:
            await self.changed.wait()


class SeatPool(Protocol):
    pool = Pool

    def __init__(self, agents: int = 3, seats: int = 1) -> None:
        self.agents, self.seats = agents, seats
        self.model = tool(Model())

    @process
    async def team(self) -> None:
        pool = self.pool(self.seats)

        async def work(agent: int) -> None:
            async with pool.seat():
                await self.model.start(agent)
                await self.model.finish(agent)

        await asyncio.gather(*map(work, range(self.agents)))

    @invariant
    def within_the_limit(self) -> None:
        assert len(self.model.open) <= self.seats, f"agents {sorted(self.model.open)} are all using the model"

    @at_end
    def everyone_is_served(self) -> bool:
        return len(self.model.served) == self.agents

    @sometimes
    def every_seat_is_used(self) -> bool:
        return len(self.model.open) == self.seats


class TrustingPool(Pool):
    async def wait(self) -> None:
        if self.free <= 0:
            await self.changed.wait()


class IfInsteadOfWhile(SeatPool, violates="within_the_limit"):
    pool = TrustingPool
