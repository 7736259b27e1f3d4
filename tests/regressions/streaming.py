"""An async generator that calls a tool."""

from mcheck import Protocol, invariant, process, tool


class Model:
    async def token(self, n):
        return n


async def stream(model):
    for n in range(10):
        yield await model.token(n)


class Streaming(Protocol):
    def __init__(self):
        self.model = tool(Model())

    @process
    async def chat(self):
        async for _ in stream(self.model):
            pass

    @invariant
    def fine(self):
        return True


EXPECTED = {"Streaming": {"verdict": "holds", "reference": False}}
