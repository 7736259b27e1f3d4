"""The thread examples of `protocols/scenarios`, as frontrun and interleave-test take them.

`python peers.py TOOL EXAMPLE` prints whether the tool found the bug, and the seconds that it took.
"""

import queue
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2] / "protocols" / "scenarios"))

import check_then_act
import lock_order
import queue_drain


def one_job():
    jobs = queue.Queue()
    jobs.put("job1")
    return jobs, []


# For each example: its state, its two threads, and what has to be true afterwards.
EXAMPLES = {
    "check_then_act": (
        check_then_act.Webhooks,
        [lambda app: app.handle("evt_1", 10)] * 2,
        lambda app: app.credited == 10,
    ),
    "lock_order": (
        lambda: [lock_order.Account(0, 100), lock_order.Account(1, 100)],
        [
            lambda both: lock_order.transfer_buggy(*both, 10),
            lambda both: lock_order.transfer_buggy(*both[::-1], 10),
        ],
        lambda both: sum(account.balance for account in both) == 200,
    ),
    "queue_drain": (
        one_job,
        [lambda state: queue_drain.drain_buggy(*state)] * 2,
        lambda state: state[1] == ["job1"],
    ),
}


def with_frontrun(name):
    import frontrun

    setup, workers, invariant = EXAMPLES[name]
    return lambda: not frontrun.explore(setup=setup, workers=workers, invariant=invariant).property_holds


def with_interleave_test(name):
    import interleave_test

    setup, workers, invariant = EXAMPLES[name]

    def model():
        state = setup()
        for thread in [interleave_test.spawn(lambda work=work: work(state)) for work in workers]:
            thread.join()
        assert invariant(state)

    def search():
        try:
            interleave_test.explore(model, iterations=5000, seed=1)
        except (interleave_test.RaceFound, interleave_test.DeadlockError):
            return True
        return False

    return search


def with_mcheck(name):
    import mcheck._engines.scenario.verify

    return lambda: mcheck.verify(sys.modules[name].Buggy).verdict == "violated"


if __name__ == "__main__":
    search = globals()[f"with_{sys.argv[1]}"](sys.argv[2])
    start = time.perf_counter()
    print("found" if search() else "missed", time.perf_counter() - start)
