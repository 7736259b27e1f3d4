"""MCP Python SDK: in-memory client and server (anyio). A timeout's cancel races the response.
Bug: the client takes a timeout to mean "not booked" and books again. Fix: an idempotency key."""

import logging

import anyio
from mcp import Client
from mcp.server.mcpserver import MCPServer

from mcheck import Scenario, at_end, invariant, process, tool

# ---- application
log = logging.getLogger("rooms")


class Rooms:
    def __init__(self):
        self.bookings = []

    async def book(self, guest, key):
        if not key or (guest, key) not in self.bookings:
            self.bookings.append((guest, key))

    async def notify(self, guest):
        pass


def make_server(rooms):
    server = MCPServer("rooms", log_level="ERROR")

    @server.tool()
    async def book(guest: str, key: str = "") -> str:
        """Book a room."""
        await rooms.book(guest, key)
        await rooms.notify(guest)
        return "booked"

    return server


async def book_room(server, guest, idempotent, mode, patience=5):
    async with Client(server, mode=mode) as client:
        arguments = {"guest": guest, "key": f"stay-{guest}" if idempotent else ""}
        with anyio.move_on_after(patience):
            return await client.call_tool("book", arguments)
        log.info("timed out, trying again")
        return await client.call_tool("book", arguments)


# ---- harness
class Fixed(Scenario, preemptions=1):
    idempotent, mode = True, "legacy"  # JSON-RPC over memory streams, with notifications/cancelled

    def __init__(self):
        self.rooms = tool(Rooms())

    @process
    async def guest(self):
        await book_room(make_server(self.rooms), "ann", self.idempotent, self.mode)

    @invariant
    def booked_once(self):
        return len(self.rooms.bookings) <= 1

    @at_end
    def booked(self):
        return len(self.rooms.bookings) >= 1


class Buggy(Fixed, violates="booked_once"):
    idempotent = False


class DirectFixed(Fixed):
    mode = "auto"  # the SDK's default in-process dispatch


class DirectBuggy(DirectFixed, violates="booked_once"):
    idempotent = False
