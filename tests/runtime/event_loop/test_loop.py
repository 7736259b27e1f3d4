"""What `mcheck.verify` says about asyncio code."""

import asyncio
import gc
import warnings
from contextlib import suppress

import pytest
from reference import PROTOCOLS, load, protocols_in
from storing import Store, protocol_of

import mcheck
from mcheck import ModelError, Protocol, at_end, process, tool


def assert_outcomes(body, expected):
    """The pairs of what the body returns and what the store then holds are exactly these."""

    def outcome(self):
        return self.result, "".join(self.store.items)

    class Checked(protocol_of(body)):
        @at_end
        def nothing_else(self):
            assert outcome(self) in expected, outcome(self)

    for number, each in enumerate(expected):
        setattr(Checked, f"ends_{number}", at_end(lambda self, each=each: outcome(self) != each))
    result = mcheck.verify(Checked, keep_going=True)
    failed = {found.name: found.message for found in result.properties if found.verdict != "holds"}
    assert sorted(failed) == [f"ends_{number}" for number in range(len(expected))], failed
    return result


@pytest.mark.parametrize("file", ["cancel_race", "reentrant_handler", "condition_wakeup"])
def test_the_fix_holds_and_the_controls_are_caught(file):
    results = [mcheck.verify(cls) for cls in protocols_in(load(PROTOCOLS / f"{file}.py"))]
    assert all(results)
    assert {result.verdict for result in results} == {"holds", "violated"}


def test_pending_calls_complete_in_every_order():
    async def body(store):
        await asyncio.gather(*map(store.add, "abc"))

    assert_outcomes(body, [(None, order) for order in ("abc", "acb", "bac", "bca", "cab", "cba")])
    assert mcheck.verify(protocol_of(body)).schedules == 6


def test_reading_the_loops_clock_is_a_stated_assumption():
    async def body(store):
        async with asyncio.timeout_at(asyncio.get_running_loop().time() + 2):
            await asyncio.sleep(1)
        return asyncio.get_running_loop().time()

    assert any("loop.time()" in fact for fact in assert_outcomes(body, [(1.0, "")]).assumed)


def test_a_call_that_timed_out_may_take_effect_late_or_never():
    async def body(store):
        try:
            await asyncio.wait_for(store.add("a"), 5)
        except TimeoutError:
            await store.add("b")
            return "late"
        return "in time"

    assert_outcomes(body, [("in time", "a"), ("late", "b"), ("late", "ab"), ("late", "ba")])


def test_a_blocking_call_may_see_the_effect_of_a_cancelled_one():
    async def body(store):
        with suppress(TimeoutError):
            async with asyncio.timeout(1):
                await store.add("a")
                return None
        return store.count()

    assert_outcomes(body, [(None, "a"), (0, ""), (0, "a"), (1, "a")])


def test_a_sleep_races_a_call_but_not_a_longer_sleep():
    async def body(store):
        log = []

        async def note(name, awaitable):
            await awaitable
            log.append(name)

        await asyncio.gather(
            note("2", asyncio.sleep(2)), note("1", asyncio.sleep(1)), note("c", store.add(""))
        )
        return "".join(log)

    assert_outcomes(body, [("c12", ""), ("1c2", ""), ("12c", "")])


def test_tasks_left_at_the_end_are_cancelled():
    async def body(store):
        async def background():
            try:
                await asyncio.Event().wait()
            finally:
                await store.add("z")

        body_task = asyncio.create_task(background())
        await store.add("a")
        return body_task.done()

    assert_outcomes(body, [(False, "az")])


def test_as_completed_starts_coroutines_in_every_order():
    async def body(store):
        started = []

        async def start(name):
            started.append(name)

        for future in asyncio.as_completed([start("a"), start("b")]):
            await future
        return "".join(started)

    assert_outcomes(body, [("ab", ""), ("ba", "")])


def test_the_set_that_wait_returns_has_every_order():
    async def body(store):
        tasks = [asyncio.create_task(asyncio.sleep(0, name)) for name in "ab"]
        done, _ = await asyncio.wait(tasks)
        return "".join(task.result() for task in done), done.pop().result()

    assert_outcomes(body, [(("ab", "a"), ""), (("ba", "b"), "")])


def test_a_task_group_cancels_its_tasks_in_every_order():
    async def body(store):
        log = []

        async def idle(name):
            try:
                await asyncio.Event().wait()
            finally:
                log.append(name)

        with suppress(ExceptionGroup):
            async with asyncio.TaskGroup() as group:
                group.create_task(idle("a"))
                group.create_task(idle("b"))
                await store.add("")
                raise KeyError
        return "".join(log)

    assert_outcomes(body, [("ab", ""), ("ba", "")])


def test_the_usual_set_of_background_tasks_works():
    async def body(store):
        running = set()
        for name in "ab":
            task = asyncio.create_task(store.add(name))
            running.add(task)
            task.add_done_callback(running.discard)
        await asyncio.gather(*running)

    assert_outcomes(body, [(None, "ab"), (None, "ba")])


def test_queues_and_semaphores_work():
    async def body(store):
        queue, one = asyncio.Queue(1), asyncio.Semaphore(1)

        async def work():
            while True:
                item = await queue.get()
                async with one:
                    await store.add(item)
                    await store.add(item.upper())
                queue.task_done()

        workers = [asyncio.create_task(work()) for _ in range(2)]
        for item in "ab":
            await queue.put(item)
        await queue.join()
        return len(workers)

    assert_outcomes(body, [(2, "aAbB")])


def test_a_tool_method_that_sleeps_is_one_step():
    async def body(store):
        await asyncio.gather(store.slow_add("a"), store.add("b"))

    assert_outcomes(body, [(None, "ab"), (None, "ba")])


def test_code_that_swallows_everything_cannot_swallow_the_end_of_a_step():
    async def body(store):
        async def stubborn(name):
            while True:
                with suppress(BaseException):
                    store.count()
                    return await store.add(name)
                await asyncio.sleep(0)

        async with asyncio.TaskGroup() as group:
            group.create_task(stubborn("a"))
            group.create_task(stubborn("b"))

    assert_outcomes(body, [(None, "ab"), (None, "ba")])


@pytest.mark.parametrize(
    ("work", "words"),
    [
        (lambda store: asyncio.to_thread(print), "a thread"),
        (lambda store: asyncio.open_unix_connection("no-such-socket"), "a real socket"),
        (lambda store: asyncio.create_subprocess_exec("true"), "a subprocess"),
        (lambda store: store.never(), "never returns by itself"),
        (lambda store: store.leak(), "leaves a task running"),
    ],
)
def test_what_cannot_be_controlled_is_refused_by_name(work, words):
    async def body(store):
        with suppress(Exception):
            await work(store)

    with pytest.raises(ModelError, match=words):
        mcheck.verify(protocol_of(body))


@pytest.mark.slow
@pytest.mark.parametrize("delay", [0, 1])
def test_polling_beside_a_pending_call_is_never_a_pass(delay):
    async def body(store):
        task = asyncio.create_task(store.add("a"))
        while not task.done():
            await asyncio.sleep(delay)

    try:
        result = mcheck.verify(protocol_of(body))
    except ModelError as error:
        assert "Does it poll?" in str(error)
    else:
        assert result.verdict == "incomplete"
        assert "Does it poll?" in f"{result.stopped} {result.notes}"


def test_polling_by_a_lone_task_closes_its_cycle():
    class Polling(Protocol):
        def __init__(self):
            self.store, self.seen = tool(Store()), False

        @process
        async def writer(self):
            await self.store.add("a")
            self.seen = True

        @process
        async def polls_the_tool(self):
            while not self.store.count():
                await asyncio.sleep(1)

        @process
        async def polls_the_state(self):
            while not self.seen:
                await asyncio.sleep(1)

    assert mcheck.verify(Polling).verdict == "holds"


def test_asyncio_run_works_in_a_synchronous_process():
    class Wrapped(Protocol, violates="in_order"):
        def __init__(self):
            self.store = tool(Store())

        @process
        def main(self):
            async def both():
                await asyncio.gather(self.store.add("a"), self.store.add("b"))

            asyncio.run(both())

        @at_end
        def in_order(self):
            return self.store.items == ["a", "b"]

    assert mcheck.verify(Wrapped)


@pytest.mark.parametrize(
    "make", [asyncio.Lock, asyncio.Event, asyncio.Queue, asyncio.Condition, asyncio.Semaphore]
)
def test_a_primitive_in_the_state_is_refused(make):
    class Shared(Protocol):
        def __init__(self):
            self.primitive = make()

        @process(me="AB")
        async def main(self, me):
            for name in ("acquire", "wait", "get"):
                if hasattr(self.primitive, name):
                    return await getattr(self.primitive, name)()

    with pytest.raises(ModelError, match="inside the process"):
        mcheck.verify(Shared)


def test_abandoned_replays_leave_nothing_behind():
    async def body(store):
        async def stream():
            try:
                yield await store.add("a")
            finally:
                await asyncio.sleep(0)

        async def consume():
            async for _ in stream():
                await asyncio.gather(store.add("b"), asyncio.wait_for(store.add(str(store.count())), 1))

        await asyncio.gather(consume(), store.add("c"))

    before = dict(vars(asyncio.tasks)), asyncio.set_event_loop, list(gc.callbacks)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert mcheck.verify(protocol_of(body))["no_exceptions"].verdict == "violated"
        gc.collect()
    assert [str(each.message) for each in caught] == []
    assert before == (vars(asyncio.tasks), asyncio.set_event_loop, gc.callbacks)
    assert asyncio._get_running_loop() is None


def test_verify_works_inside_a_running_loop():
    async def body(store):
        await asyncio.gather(store.add("a"), store.add("b"))

    async def outer():
        loop, verdict = asyncio.get_running_loop(), mcheck.verify(protocol_of(body)).verdict
        await asyncio.sleep(0)
        return verdict, loop is asyncio.get_running_loop()

    assert asyncio.run(outer()) == ("holds", True)


def test_a_list_of_finished_tasks_has_every_order():
    async def body(store):
        done, _ = await asyncio.wait([asyncio.create_task(asyncio.sleep(0, name)) for name in "ab"])
        return "".join(task.result() for task in list(done))

    assert_outcomes(body, [("ab", ""), ("ba", "")])


def test_a_call_may_outlast_a_lease_that_is_measured_on_the_loops_clock():
    async def body(store):
        now = asyncio.get_running_loop().time
        start = now()
        with suppress(TimeoutError):
            async with asyncio.timeout(10):
                await store.add("a")
                return "expired" if 5 < now() - start < 10 else "held"

    assert_outcomes(body, [("held", "a"), ("expired", "a"), (None, "a"), (None, "")])


def test_code_in_a_second_file_is_not_said_to_lack_its_source(tmp_path):
    (tmp_path / "second.py").write_text("async def body(store):\n    await store.add('a')\n")
    result = mcheck.verify(protocol_of(load(tmp_path / "second.py").body))
    assert result.verdict == "holds"
    assert not any("source" in fact for fact in result.assumed)
