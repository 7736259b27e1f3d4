"""Workers share one job. Can two of them both take it?"""

from mcheck import Identity, Protocol, Symmetric, action, invariant, require, sometimes


class Starter(Protocol):
    """A worker looks at the job, and later takes it if it is still free."""

    def __init__(self, n: int = 2) -> None:  # keywords are parameters: try --set n=4
        self.workers = Symmetric("worker", n)  # attributes are the state
        self.saw_it_free: set[Identity] = set()
        self.owners: set[Identity] = set()

    # An action is one atomic step. mcheck tries every order of them, for each worker.
    @action(worker=lambda s: s.workers)
    def look(self, worker: Identity) -> None:
        require(not self.owners)  # otherwise this step cannot happen
        self.saw_it_free.add(worker)

    @action(worker=lambda s: s.workers)
    def take(self, worker: Identity) -> None:
        require(worker in self.saw_it_free and not self.owners)
        self.owners.add(worker)

    @invariant  # true in every state that can be reached
    def one_owner(self) -> None:
        assert len(self.owners) <= 1, "two workers took the job"

    @sometimes  # true in some state, so that doing nothing is no way to pass
    def job_is_taken(self) -> bool:
        return bool(self.owners)


class TrustsOldLook(Starter, violates="one_owner"):
    """A control: it is broken on purpose, and mcheck must catch it."""

    def take(self, worker: Identity) -> None:
        require(worker in self.saw_it_free)
        self.owners.add(worker)
