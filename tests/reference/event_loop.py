"""Two references for async processes.

`every_run` takes one process through every branch of its choices from the first line, on real objects, with
no states, merging or caching. `TimedLoop` is asyncio's own loop with a clock that jumps, and owes nothing
to mcheck: it says which behaviours are really possible.
"""

import asyncio
import copy
from contextlib import suppress

from mcheck._runtime.errors import Abort
from mcheck._runtime.execution import Run, current
from mcheck._runtime.process import Process, Task
from mcheck._spec.process import run_task


class Stuck(Abort):
    pass


class _Run(Run):
    def copy(self, value, *_):
        return copy.deepcopy(value)


class _Alone(Process):
    def _suspend(self, frame, operands):
        pass

    def _touched_state(self):
        return True

    def stuck(self, reason):
        self.run.abort(Stuck(reason))


def every_run(cls, name="main", **params):
    """For each branch of the process with this name: the protocol afterwards, and what ended it early."""
    script = []
    while script is not None:
        protocol, run, error = cls(**params), _Run("step", script), None
        run.process = _Alone(Task(name, name, getattr(cls, name), protocol, {}), run)
        token = current.set(run)
        try:
            run_task(run.process)
        except (Exception, Abort) as raised:
            error = raised
        finally:
            current.reset(token)
        yield protocol, error
        script = run.next_script()


class _Jumping:
    now = 0.0

    def select(self, timeout=None):
        if timeout is None:
            raise Stuck
        self.now += timeout
        return []


class TimedLoop(asyncio.BaseEventLoop):
    """Time stands still while anything is ready."""

    def __init__(self):
        super().__init__()
        self._selector, self._replies = _Jumping(), []
        self._timers, self._clock_resolution = 0, 1e-7

    def call_at(self, when, *arguments, **keywords):
        """A real clock moves a little between two timers, so equal delays end in the order they began."""
        self._timers += 1
        return super().call_at(when + self._timers * 1e-10, *arguments, **keywords)

    def _process_events(self, events):
        pass

    def _write_to_self(self):
        pass

    def time(self):
        return round(self._selector.now, 6)

    def reply_after(self, seconds, turns):
        """A future that completes as a read from a socket would, some turns after that time.

        The fraction of `turns` orders the replies that are read in one turn. With None a timer completes it.
        """
        future = self.create_future()
        if turns is None:
            self.call_later(seconds, lambda: future.done() or future.set_result(None))
        elif seconds:
            self.call_later(seconds, self._replies.append, [turns, future])
        else:
            self._replies.append([turns, future])
        return future

    def _run_once(self):
        for reply in sorted(self._replies, key=lambda reply: reply[0]):
            reply[0] -= 1
            if reply[0] < 0:
                self._replies.remove(reply)
                self.call_soon(lambda future=reply[1]: future.done() or future.set_result(None))
            else:
                self.call_soon(int)
        super()._run_once()


def run_timed(coroutine):
    loop = TimedLoop()
    try:
        return loop.run_until_complete(coroutine)
    finally:
        for task in asyncio.all_tasks(loop):
            task.cancel()
        with suppress(Stuck):
            if asyncio.all_tasks(loop):
                loop.run_forever()
        loop.close()
