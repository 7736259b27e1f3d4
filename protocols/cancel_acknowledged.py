"""A cancel is acknowledged, and the task then completes.

A worker looks at the task's status and then sets it, and so does the client that cancels. Either may
act on what it saw after the other has changed it. The fix is to look and set in one call.
"""

from mcheck import Protocol, at_end, invariant, process, sometimes, tool


class TaskStore:
    def __init__(self) -> None:
        self.status = "working"

    def get(self) -> str:
        return self.status

    def put(self, status: str) -> None:
        self.status = status

    def replace(self, expected: str, status: str) -> bool:
        if self.status != expected:
            return False
        self.status = status
        return True


class CompareAndSet(Protocol):
    def __init__(self) -> None:
        self.task = tool(TaskStore())
        self.cancel_acknowledged = False
        self.result_published = False

    def complete(self) -> bool:
        return self.task.replace("working", "completed")

    def cancel(self) -> bool:
        return self.task.replace("working", "cancelled")

    def check_then_put(self, status: str) -> bool:
        if self.task.get() != "working":
            return False
        self.task.put(status)
        return True

    @process
    def worker(self) -> None:
        self.result_published = self.complete()

    @process
    def client(self) -> None:
        self.cancel_acknowledged = self.cancel()

    @invariant
    def cancelled_means_cancelled(self) -> None:
        assert not (self.cancel_acknowledged and self.result_published), "a cancelled task completed"

    @at_end
    def status_is_what_was_said(self) -> bool:
        return self.task.get() == ("cancelled" if self.cancel_acknowledged else "completed")

    @sometimes
    def the_cancel_wins(self) -> bool:
        return self.cancel_acknowledged

    @sometimes
    def the_worker_wins(self) -> bool:
        return self.result_published


class WorkerChecksFirst(CompareAndSet, violates="cancelled_means_cancelled"):
    """The cancel lands after the worker's last look, and is overwritten."""

    def complete(self) -> bool:
        return self.check_then_put("completed")


class ClientChecksFirst(CompareAndSet, violates="cancelled_means_cancelled"):
    """Fixing the worker alone is not enough: the cancel overwrites a task that has just completed."""

    def cancel(self) -> bool:
        return self.check_then_put("cancelled")
