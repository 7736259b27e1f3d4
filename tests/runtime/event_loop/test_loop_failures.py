"""Deadlocks and exceptions in asyncio code, and what is said about them."""

import asyncio
from contextlib import suppress

import pytest
from storing import protocol_of

import mcheck


def failure(body, name):
    found = mcheck.verify(protocol_of(body))[name]
    assert found.verdict == "violated"
    return f"{found.message}\n{found.trace.steps[-1].error}"


def test_a_deadlock_says_who_waits_for_what():
    async def body(store):
        first, second = asyncio.Lock(), asyncio.Lock()

        async def take(outer, inner):
            async with outer:
                await store.add("")
                async with inner:
                    pass

        await asyncio.gather(take(first, second), take(second, first))

    message = failure(body, "no_deadlock")
    assert "main (task 1), in body, waits for take (task 2) and take (task 3)" in message
    assert "take (task 2) waits for a Lock held by take (task 3)" in message
    assert "take (task 3) waits for a Lock held by take (task 2)" in message
    assert "`async with inner:`" in message


def test_an_exception_in_a_task_that_nobody_awaits_is_a_violation():
    async def body(store):
        async def forgotten():
            raise KeyError("lost")

        task = asyncio.create_task(forgotten())
        await store.add("a")
        return task.done()

    assert "forgotten (task 2), which nothing awaited" in failure(body, "no_exceptions")


def test_an_exception_in_a_callback_is_a_violation():
    async def body(store):
        asyncio.get_running_loop().call_later(1, divmod, 1, 0)
        await asyncio.sleep(2)

    assert "ZeroDivisionError" in failure(body, "no_exceptions")


def test_a_process_that_is_cancelled_is_a_violation():
    async def body(store):
        task = asyncio.create_task(store.add("a"))
        task.cancel()
        await task

    assert "CancelledError" in failure(body, "no_exceptions")


async def fails(store):
    await store.add("a")
    raise AssertionError("it failed")


async def forgets_a_gather(store):
    asyncio.gather(fails(store))
    await asyncio.sleep(1)


async def forgets_a_shield(store):
    asyncio.shield(fails(store))
    await asyncio.sleep(1)


async def cancels_a_failed_task(store):
    task = asyncio.create_task(fails(store))
    await asyncio.sleep(1)
    task.cancel()


async def fails_after_its_sibling(store):
    async def sibling():
        raise ValueError

    with suppress(ValueError):
        await asyncio.gather(sibling(), fails(store))
    await asyncio.sleep(1)


@pytest.mark.parametrize(
    "body", [forgets_a_gather, forgets_a_shield, cancels_a_failed_task, fails_after_its_sibling]
)
def test_a_failure_that_asyncio_would_drop_is_a_violation(body):
    assert "it failed" in failure(body, "no_exceptions")


def test_a_task_that_swallows_its_cancellation_for_ever_is_a_deadlock():
    async def stubborn():
        while True:
            with suppress(BaseException):
                await asyncio.Event().wait()

    async def body(store):
        task = asyncio.create_task(stubborn())
        await asyncio.sleep(1)
        task.cancel()

    assert "stubborn" in failure(body, "no_deadlock")
