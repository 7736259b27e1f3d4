"""A queue with retries refines "each job runs exactly once".

`ExactlyOnce` says what callers may rely on, in a few lines. `RetryingQueue` is how it is done, with lost
acknowledgements and redelivery. The mapping says what the queue's state means to a caller.
"""

from mcheck import Protocol, action, constraint, invariant, refines, require


class ExactlyOnce(Protocol):
    def __init__(self, jobs: int = 2) -> None:
        self.runs = [0] * jobs

    @action(job=lambda s: range(len(s.runs)), fair="weak")
    def run(self, job: int) -> None:
        require(self.runs[job] == 0)
        self.runs[job] = 1

    @invariant
    def at_most_once(self) -> bool:
        return max(self.runs) <= 1


class RetryingQueue(Protocol):
    """A job is sent again until it is acknowledged. The worker remembers what it has run."""

    def __init__(self) -> None:
        self.unacknowledged = {0, 1}
        self.in_flight = [0, 0]  # copies of each job
        self.done: set[int] = set()
        self.runs = [0, 0]

    @action(job=range(2), fair="weak")
    def send(self, job: int) -> None:
        require(job in self.unacknowledged)
        self.in_flight[job] += 1

    @action(job=range(2), optional=True)
    def lose(self, job: int) -> None:
        require(self.in_flight[job])
        self.in_flight[job] -= 1

    @action(job=range(2), fair="strong")
    def deliver(self, job: int) -> None:
        require(self.in_flight[job])
        self.in_flight[job] -= 1
        self.handle(job)

    def handle(self, job: int) -> None:
        if job not in self.done:
            self.runs[job] += 1
            self.done.add(job)

    @action(job=range(2), fair="weak")
    def acknowledge(self, job: int) -> None:
        require(job in self.done)
        self.unacknowledged.discard(job)

    @constraint
    def few_copies(self) -> bool:
        return max(self.in_flight) <= 2

    @refines(ExactlyOnce, jobs=2)
    def runs_each_job_once(self) -> dict[str, list[int]]:
        return {"runs": self.runs}


class Forgetful(RetryingQueue, violates="runs_each_job_once"):
    """The worker runs whatever it is sent, so a retry runs a job twice."""

    def handle(self, job: int) -> None:
        self.runs[job] = min(self.runs[job] + 1, 2)
        self.done.add(job)


class WeakDelivery(RetryingQueue, violates="runs_each_job_once"):
    """Weak fairness allows every copy to be lost, so a job may never run."""

    @action(job=range(2), fair="weak")
    def deliver(self, job: int) -> None:
        super().deliver(job)
