"""What a process's steps are, and when two of its states are one."""

import contextvars
import itertools
import math

import pytest
from cells import Cell, WithCell

import mcheck
from mcheck import (
    Agent,
    ModelError,
    Network,
    Protocol,
    action,
    at_end,
    choose,
    eventually,
    invariant,
    on,
    process,
    sometimes,
    tool,
    wait_until,
)
from mcheck._engines.graph.processes import resume
from mcheck._values.stacks import frames

readable = pytest.mark.skipif(not frames.READABLE, reason="this Python's frames cannot be read")


def violated(protocol, **options):
    result = mcheck.verify(protocol, keep_going=True, **options)
    assert result.verdict != "incomplete"
    return {found.name: found for found in result.properties if found.verdict == "violated"}


@pytest.mark.parametrize(("processes", "calls"), [(2, 2), (3, 3)])
def test_schedules_are_the_multinomial(processes, calls):
    class Calls(WithCell):
        @process(me=range(processes))
        def worker(self, me):
            for _ in range(calls):
                self.cell.get()

    result = mcheck.verify(Calls)
    assert result.schedules == math.factorial(processes * calls) // math.factorial(calls) ** processes
    assert result.states == (calls + 1) ** processes
    assert "each tool call is atomic" in result.assumed


def test_opening_code_is_a_step_only_if_it_uses_other_state():
    class Openings(Protocol):
        def __init__(self):
            self.cells = {"a": tool(Cell())}
            self.n = 1

        @process
        def quiet(self):
            self.cells["a"].put(sum(range(3)))

        @process
        def reads(self):
            self.cells["a"].put(self.n)

    assert mcheck.verify(Openings).schedules == math.comb(3, 1)
    assert len(mcheck.run(Openings, ["reads", "quiet", "reads"]).log) == 3


def spin_plainly(self):
    while not self.cell.get():
        pass


def spin_inside_with_and_for(self):
    with self.cell as cell:
        for _ in range(2):
            while 0 + cell.get() == 0:
                pass


async def spin_awaiting(self):
    async def poll():
        return await self.cell.fetch()

    while not await poll():
        pass


@readable
@pytest.mark.parametrize("spin", [spin_plainly, spin_inside_with_and_for, spin_awaiting])
def test_a_loop_closes_its_cycle_and_is_weakly_fair(spin):
    class Spin(WithCell):
        waiter = process(spin)

        @process
        def setter(self):
            self.cell.put(1)

        @eventually
        def set(self):
            return self.cell.get() == 1

    assert mcheck.verify(Spin, max_states=40).verdict == "holds"


@readable
def test_a_local_that_is_never_read_again_splits_no_state():
    class Dead(WithCell):
        @process
        def worker(self):
            self.cell.get()
            noise = choose(range(5))
            print(noise)
            self.cell.get()

    assert mcheck.verify(Dead).states == 3


REQUEST = contextvars.ContextVar("request", default=0)


def in_a_context_variable(self):
    self.cell.get()
    REQUEST.set(choose([1, 2]))
    self.cell.get()
    self.flag = REQUEST.get()


def in_the_exception_being_handled(self):
    self.cell.get()
    try:
        try:
            raise KeyError(choose([1, 2]))
        except KeyError:
            self.cell.get()
            raise
    except KeyError as error:
        self.flag = error.args[0]


def in_a_local_read_by_name(self):
    self.cell.get()
    hidden = choose([1, 2])
    self.cell.get()
    self.flag = locals()["hidden"]


def in_a_local_read_by_a_handler(self):
    self.cell.get()
    value = choose([1, 2])
    try:
        value = 1 // self.cell.get()
    except ZeroDivisionError:
        self.flag = value


def in_an_object_being_built(self):
    self.cell.get()
    self.flag = Built(self.cell).value


class Built:
    def __init__(self, cell):
        self.value = choose([1, 2])
        cell.get()


def in_what_an_exception_does_not_pickle(self):
    self.cell.get()
    error = AttributeError("missing", name="x" * choose([1, 2]))
    self.cell.get()
    self.flag = len(error.name)


def in_a_finalizer(self):
    self.cell.get()
    _ = Finalized(self, choose([1, 2]))
    self.cell.get()


class Finalized:
    def __init__(self, protocol, value):
        self.protocol, self.value = protocol, value

    def __del__(self):
        self.protocol.flag = self.value


def in_a_builtin(self):
    self.cell.get()
    self.flag = sum((self.cell.get() for _ in "a"), choose([1, 2]))


@pytest.mark.parametrize(
    "hide",
    [
        in_a_context_variable,
        in_the_exception_being_handled,
        in_a_local_read_by_name,
        in_a_local_read_by_a_handler,
        in_an_object_being_built,
        in_what_an_exception_does_not_pickle,
        in_a_finalizer,
        in_a_builtin,
    ],
)
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")  # from the finalizer
def test_states_that_differ_out_of_sight_stay_apart(hide):
    class Hidden(WithCell):
        worker = process(hide)
        one = sometimes(lambda self: self.flag == 1)
        two = sometimes(lambda self: self.flag == 2)

    assert not violated(Hidden)


def test_an_unknown_python_falls_back_to_histories(monkeypatch):
    class Race(WithCell):
        @process(me="AB")
        def worker(self, me):
            self.cell.put(self.cell.get() + 1)

        @at_end
        def both_counted(self):
            return self.cell.get() == 2

    monkeypatch.setattr(frames, "READABLE", False)
    assert len(violated(Race)["both_counted"].trace.steps) == 4


def test_a_process_that_never_repeats_is_incomplete(monkeypatch):
    class Counting(WithCell):
        @process
        def worker(self):
            for turn in itertools.count():
                self.cell.put(turn)

    monkeypatch.setattr(resume, "MAX_STEPS", 10)
    result = mcheck.verify(Counting)
    assert result.verdict == "incomplete"
    assert "worker took 10 steps" in result.stopped


def test_finally_blocks_run_only_when_the_process_gets_there():
    class Cleanup(WithCell):
        @process
        def worker(self):
            try:
                self.cell.put(1)
                self.cell.put(2)
            finally:
                self.flag = True
                self.cell.put(3)

        @invariant
        def not_early(self):
            return self.flag == (self.cell.get() >= 2)

    assert mcheck.verify(Cleanup).states == 4
    assert not violated(Cleanup)


def test_a_loop_that_catches_everything_cannot_swallow_a_pause():
    scope = {}
    source = "def retry(call):\n while True:\n  try: return call()\n  except: pass\n"
    exec(source + "def twice(call):\n while True:\n  try: return retry(call)\n  except: pass", scope)
    twice = scope["twice"]

    class Stubborn(WithCell):
        @process(me="AB")
        def worker(self, me):
            self.cell.put(twice(self.cell.get) + twice(self.cell.get) + 1)

        @invariant
        def small(self):
            return self.cell.get() < 2

    assert set(violated(Stubborn)) == {"small"}


def test_a_deadlock_says_who_waits_for_what():
    class Waiting(WithCell):
        @process
        def waiter(self):
            wait_until(lambda: self.flag)

        @process
        def other(self):
            self.cell.put(1)
            wait_until(lambda: self.cell.get() == 2)

    message = violated(Waiting)["no_deadlock"].message
    assert "waiter never finishes" in message
    assert "other never finishes" in message
    assert "self.flag" in message
    assert "test_steps.py" in message


@readable
def test_spinning_for_ever_is_a_deadlock():
    class Spinning(WithCell):
        waiter = process(lambda self: spin_plainly(self))

    assert "Cell.get()" in violated(Spinning)["no_deadlock"].message


def test_a_choice_before_a_wait_can_be_the_one_that_blocks():
    class Unlucky(WithCell):
        @process
        def waiter(self):
            wanted = choose([False, True])
            wait_until(lambda: self.flag == wanted)

    assert set(violated(Unlucky)) == {"no_deadlock"}


def test_wait_until_belongs_in_a_process():
    class Misplaced(WithCell):
        step = action(lambda self: wait_until(lambda: True))

    with pytest.raises(ModelError, match=r"belongs in a @process.*require"):
        mcheck.verify(Misplaced)


def test_keeping_a_part_of_the_state_that_cannot_stay_shared_is_refused():
    class Buffer(WithCell):
        def __init__(self):
            super().__init__()
            self.buffer = bytearray()

        @process
        def worker(self):
            buffer = self.buffer
            buffer.append(self.cell.get())

    with pytest.raises(ModelError, match=r"test_steps.py:\d+\) keeps a bytearray from buffer"):
        mcheck.verify(Buffer)


def test_a_process_can_loop_over_tools_in_a_dict():
    class Replicas(Protocol):
        def __init__(self):
            self.replicas = {name: tool(Cell()) for name in "xy"}

        @process(me=(1, 2))
        def writer(self, me):
            for replica in self.replicas.values():
                replica.put(me)

        @at_end
        def agree(self):
            return self.replicas["x"].get() == self.replicas["y"].get()

    assert mcheck.verify(Replicas, keep_going=True).schedules == math.comb(4, 2)
    assert set(violated(Replicas)) == {"agree"}


class Writer(Agent):
    def __init__(self, cell):
        self.cell = cell

    @on(int)
    def write(self, message, sender):
        self.cell.put(message)

    @process
    def announce(self):
        self.broadcast(self.cell.get() + 1)


def test_agents_have_tools_and_processes():
    class Pair(WithCell):
        def __init__(self):
            super().__init__()
            self.net = Network()
            self.writers = self.net.spawn(Writer, 2, symmetric=True, cell=self.cell)

        @at_end
        def both_counted(self):
            return self.cell.get() == 2

    steps = violated(Pair)["both_counted"].trace.steps
    calls = [(event.target, event.text) for step in steps for event in step.events if event.kind == "call"]
    assert sorted(calls) == [("cell", "get()")] * 2 + [("cell", "put(1)")] * 2
