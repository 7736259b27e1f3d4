"""FastAPI: a `def` endpoint runs on worker threads, and an `async def` one awaits between check and act."""

import asyncio
import threading
from contextlib import nullcontext

import httpx
from fastapi import FastAPI

from mcheck import Scenario, invariant, process, tool


def make_app(ledger, guarded):
    app, used = FastAPI(), set()
    lock, task_lock = (threading.Lock(), asyncio.Lock()) if guarded else (nullcontext(), nullcontext())

    @app.post("/sync/{code}")
    def redeem(code: str):
        with lock:
            if code not in used:
                used.add(code)
                ledger.credit(code)

    @app.post("/async/{code}")
    async def redeem_later(code: str):
        async with task_lock:
            if code not in used:
                await ledger.credit_later(code)
                used.add(code)

    return app


class Ledger:
    def __init__(self):
        self.credits = []

    def credit(self, code):
        self.credits.append(code)

    async def credit_later(self, code):
        self.credits.append(code)


class Fixed(Scenario, preemptions=1):
    guarded, path = True, "/sync/SAVE10"

    def __init__(self):
        self.ledger = tool(Ledger())

    @process
    async def clients(self):
        transport = httpx.ASGITransport(make_app(self.ledger, self.guarded))
        async with httpx.AsyncClient(transport=transport, base_url="http://shop.test") as client:
            await asyncio.gather(client.post(self.path), client.post(self.path))

    @invariant
    def credited_once(self):
        return len(self.ledger.credits) <= 1


class Buggy(Fixed, violates="credited_once"):
    guarded = False


class AsyncFixed(Fixed):
    path = "/async/SAVE10"


class AsyncBuggy(AsyncFixed, violates="credited_once"):
    guarded = False
