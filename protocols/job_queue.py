"""A queue with a visibility timeout: a slow worker makes a job run twice.

The queue hands a job to a worker and hides it. If no acknowledgement comes before the timeout, the
queue takes the worker for dead and hands the job out again. It cannot tell dead from slow, so either
some jobs are lost or some are run twice. The cure is at the other end: make the effect idempotent.
"""

from dataclasses import dataclass

from mcheck import (
    Agent,
    Network,
    Protocol,
    action,
    choose,
    eventually,
    fault,
    invariant,
    on,
    require,
    sometimes,
    timer,
)

QUEUE, BANK = "queue1", "bank1"
VISIBILITY = 2  # ticks


@dataclass(frozen=True)
class Job:
    key: str


@dataclass(frozen=True)
class Charge:
    key: str


@dataclass(frozen=True)
class Done:
    pass


class Queue(Agent):
    def __init__(self, workers: tuple[str, ...]) -> None:
        self.workers = workers
        self.set_timer("hand_out", 0)

    @timer
    def hand_out(self) -> None:
        self.send(choose(self.workers, "worker"), Job("order 17"))
        self.set_timer("hand_out", VISIBILITY)

    @on(Done)
    def on_done(self, message: Done, sender: str) -> None:
        self.cancel_timer("hand_out")


class Worker(Agent):
    def __init__(self, slowest: int) -> None:
        self.slowest = slowest
        self.job: Job | None = None

    @on(Job)
    def on_job(self, message: Job, sender: str) -> None:
        if self.job is None:
            self.job = message
            self.set_timer("finish", choose(range(1, self.slowest + 1), "ticks of work"))

    @timer
    def finish(self) -> None:
        assert self.job
        self.send(BANK, Charge(self.job.key))
        self.send(QUEUE, Done())
        self.job = None


class Bank(Agent):
    def __init__(self) -> None:
        self.charges: list[str] = []

    @on(Charge)
    def on_charge(self, message: Charge, sender: str) -> None:
        self.charges.append(message.key)


class SlowWorker(Protocol, violates="charged_at_most_once"):
    """A job takes from 1 to `slowest` ticks. Try `--sweep slowest=1..3`."""

    queue, bank = Queue, Bank

    def __init__(self, n: int = 2, slowest: int = 3, skew: int = 0) -> None:
        self.net = Network(skew=skew)
        self.workers = self.net.spawn(Worker, n, slowest=slowest)
        self.queues = self.net.spawn(self.queue, name="queue", workers=tuple(self.workers))
        self.banks = self.net.spawn(self.bank, name="bank")

    @action(idle=True)
    def tick(self) -> None:
        self.net.tick()

    @fault(worker=lambda s: s.workers, budget=1)
    def worker_dies(self, worker: str) -> None:
        """It is replaced by one that knows nothing of the job."""
        require(self.workers[worker].job)
        self.workers[worker].job = None
        self.workers[worker].cancel_timer("finish")

    @invariant
    def charged_at_most_once(self) -> None:
        assert len(self.banks[BANK].charges) <= 1, "the customer was charged twice"

    @eventually
    def charged(self) -> bool:
        return bool(self.banks[BANK].charges)


class FastWorkers(SlowWorker):
    """Every job ends before the timeout, so the same code passes."""

    def __init__(self, n: int = 2) -> None:
        super().__init__(n, slowest=1)


class FastClock(SlowWorker, violates="charged_at_most_once"):
    """The workers are as fast, but the queue's clock may be a tick ahead of theirs."""

    def __init__(self, n: int = 2) -> None:
        super().__init__(n, slowest=1, skew=1)


class OneShotQueue(Queue):
    def hand_out(self) -> None:
        super().hand_out()
        self.cancel_timer("hand_out")


class NeverRedeliver(SlowWorker, violates="charged"):
    """Nothing runs twice, and the job dies with its worker."""

    queue = OneShotQueue


class IdempotentBank(Bank):
    def on_charge(self, message: Charge, sender: str) -> None:
        if message.key not in self.charges:
            self.charges.append(message.key)


class IdempotencyKey(SlowWorker):
    """The job still runs twice, but the bank takes each key once."""

    bank = IdempotentBank

    @sometimes
    def two_workers_hold_the_job(self) -> bool:
        return sum(worker.job is not None for worker in self.workers.values()) >= 2
