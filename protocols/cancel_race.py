"""A cancellation races a handler's response, and the client gets two answers to one request.

The server runs each request in a task. When the client cancels, the server cancels that task and answers
"cancelled". But the handler's own answer may already be on the wire, and cancelling the task that sends
it does not call it back.
"""

import asyncio

from mcheck import Protocol, at_end, invariant, process, sometimes, tool


class Client:
    """The far end of the connection."""

    def __init__(self) -> None:
        self.answers: list[str] = []

    async def receive_cancellation(self) -> None:
        """Returns when the client's notice arrives, which may be at any time."""

    async def send(self, answer: str) -> None:
        self.answers.append(answer)


class Search:
    async def query(self) -> str:
        return "result"


class Request:
    """One request on the server. Whoever claims it first answers it."""

    def __init__(self, client: Client, search: Search) -> None:
        self.client, self.search = client, search
        self.answered = False

    async def serve(self) -> None:
        async with asyncio.TaskGroup() as group:
            handler = group.create_task(self.handle())
            await self.client.receive_cancellation()
            await self.cancel(handler)

    async def handle(self) -> None:
        result = await self.search.query()
        if self.claim():
            await self.client.send(result)

    async def cancel(self, handler: asyncio.Task[None]) -> None:
        if self.claim():
            handler.cancel()
            await self.client.send("cancelled")

    def claim(self) -> bool:
        first, self.answered = not self.answered, True
        return first


class AnswerOnce(Protocol):
    request = Request

    def __init__(self) -> None:
        self.client = tool(Client())
        self.search = tool(Search())

    @process
    async def server(self) -> None:
        await self.request(self.client, self.search).serve()

    @invariant
    def at_most_one_answer(self) -> None:
        assert len(self.client.answers) <= 1, f"the client got {self.client.answers}"

    @at_end
    def answered(self) -> bool:
        return bool(self.client.answers)

    @sometimes
    def cancellation_wins(self) -> bool:
        return self.client.answers == ["cancelled"]

    @sometimes
    def handler_wins(self) -> bool:
        return self.client.answers == ["result"]


class AsksTheTask(Request):
    async def cancel(self, handler: asyncio.Task[None]) -> None:
        if handler.cancel():
            await self.client.send("cancelled")


class BothAnswer(AnswerOnce, violates="at_most_one_answer"):
    """`cancel()` returns True for a task that is still waiting for its `send`."""

    request = AsksTheTask


class CancelsFirst(Request):
    async def cancel(self, handler: asyncio.Task[None]) -> None:
        handler.cancel()
        if self.claim():
            await self.client.send("cancelled")


class NobodyAnswers(AnswerOnce, violates="answered"):
    """The handler has claimed the request, and is cancelled before its answer leaves."""

    request = CancelsFirst
