"""A notification handler awaits a reply inside the loop that would deliver it.

A session reads messages in one task. Told that the server's tools have changed, it asks for the new
list. If it runs that handler inline, the reader waits for a reply that only the reader can read.
"""

import asyncio
from typing import Any

from mcheck import Protocol, at_end, choose, process, require, sometimes, tool


class Server:
    """Answers each request, and may say first that its tools have changed."""

    def __init__(self) -> None:
        self.outbox: list[tuple[str, Any]] = []
        self.changed = False

    async def send(self, number: int, method: str) -> None:
        if method == "call" and choose([False, True], "tools change"):
            self.changed = True
            self.outbox.append(("notification", "tools changed"))
        self.outbox.append(("reply", number))

    async def receive(self) -> tuple[str, Any]:
        require(self.outbox)  # the call stays pending until there is a message
        return self.outbox.pop(0)


class Session:
    def __init__(self, server: Server) -> None:
        self.server = server
        self.replies: list[asyncio.Future[None]] = []
        self.handlers: list[asyncio.Task[None]] = []
        self.refreshed = False

    async def call_tool(self) -> None:
        reader = asyncio.create_task(self.read())
        await self.request("call")
        await asyncio.gather(*self.handlers)
        reader.cancel()

    async def request(self, method: str) -> None:
        reply = asyncio.get_running_loop().create_future()
        self.replies.append(reply)
        await self.server.send(len(self.replies) - 1, method)
        await reply

    async def read(self) -> None:
        while True:
            kind, body = await self.server.receive()
            if kind == "reply":
                self.replies[body].set_result(None)
            else:
                await self.dispatch()

    async def dispatch(self) -> None:
        self.handlers.append(asyncio.create_task(self.on_tools_changed()))

    async def on_tools_changed(self) -> None:
        await self.request("list")
        self.refreshed = True


class HandlersInTasks(Protocol):
    session = Session

    def __init__(self) -> None:
        self.server = tool(Server())
        self.refreshed: bool | None = None

    @process
    async def client(self) -> None:
        session = self.session(self.server)
        await session.call_tool()
        self.refreshed = session.refreshed

    @at_end
    def refreshed_after_a_change(self) -> bool:
        return self.refreshed in (None, self.server.changed)

    @sometimes
    def refreshes(self) -> bool:
        return bool(self.refreshed)


class InlineSession(Session):
    async def dispatch(self) -> None:
        await self.on_tools_changed()


class HandlerInTheReader(HandlersInTasks, violates="no_deadlock"):
    session = InlineSession
