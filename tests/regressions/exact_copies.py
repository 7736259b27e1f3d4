"""What a state leaves out, such as the order of attributes, is not lost where a value is copied or held."""

from dataclasses import dataclass, field
from types import SimpleNamespace

import pydantic
from _far import Far

from mcheck import Protocol, action, eventually, invariant, process, require, tool

VIOLATED = {"fine": "violated", "reference": False}
EXPECTED = {
    "HoldsAPatch": VIOLATED,
    "HoldsAConfig": VIOLATED,
    "HoldsTheStatesConfig": VIOLATED,
    "HoldsASet": VIOLATED,
    "GivesAToolBothOrders": VIOLATED,
    "GivesAToolAFrozenModel": {"verdict": "holds", "states": 2},
    "StoresAPatch": VIOLATED,
    "OwesInOneOrder": {"fine": {"verdict": "violated", "steps": 101}, "reference": False},
}
CONFIGS = {"host": 1, "port": 2}, {"port": 2, "host": 1}


class Patch(pydantic.BaseModel):
    name: str | None = None


class Order(pydantic.BaseModel, frozen=True):
    count: int = 0


@dataclass(frozen=True)
class Job:
    key: str
    attempts: int = field(default=0, compare=False)


class Desk:
    def __init__(self):
        self.seen = set()

    def ping(self):
        pass

    def note(self, request):
        self.seen.add(tuple(vars(request)))


class _Client(Far):
    def __init__(self):
        super().__init__()
        self.desk, self.bad = tool(Desk()), False

    @invariant
    def fine(self):
        return not self.bad


class HoldsAPatch(_Client):
    @process
    def client(self):
        patch = Patch(**[{}, {"name": None}][self.far])
        self.desk.ping()
        self.bad = bool(patch.model_dump(exclude_unset=True))


class HoldsAConfig(_Client):
    @process
    def client(self):
        config = SimpleNamespace(**CONFIGS[self.far])
        self.desk.ping()
        self.bad = next(iter(vars(config))) == "port"


class HoldsTheStatesConfig(_Client):
    def __init__(self):
        super().__init__()
        self.config = SimpleNamespace(**CONFIGS[0])

    @action(budget=1)
    def reload(self):
        self.config = SimpleNamespace(**CONFIGS[self.far])

    @process
    def client(self):
        config = self.config
        self.desk.ping()
        self.bad = next(iter(vars(config))) == "port"


class HoldsASet(_Client):
    def __init__(self):
        super().__init__()
        self.jobs, self.is_held = {Job("j")}, False

    @action(budget=1)
    def requeue(self):
        require(self.is_held)
        self.jobs.discard(Job("j"))
        self.jobs.add(Job("j", self.far))

    @process
    def worker(self):
        jobs, self.is_held = self.jobs, True
        self.desk.ping()
        self.bad = max(job.attempts for job in jobs) > 0


class GivesAToolBothOrders(Protocol):
    def __init__(self):
        self.desk = tool(Desk())

    @action
    def send(self):
        for config in CONFIGS:
            self.desk.note(SimpleNamespace(**config))

    @invariant
    def fine(self):
        return len(self.desk.seen) < 2


class GivesAToolAFrozenModel(Protocol):
    def __init__(self):
        self.desk = tool(Desk())

    @action
    def buy(self):
        self.desk.note(Order(count=1))


class StoresAPatch(Far):
    def __init__(self):
        super().__init__()
        self.patch = Patch()

    @action(budget=1)
    def edit(self):
        self.patch = [Patch(), Patch(name=None)][self.far]

    @invariant
    def fine(self):
        return not [Patch(), self.patch][self.far].model_dump(exclude_unset=True)


class OwesInOneOrder(Far):
    """In the order that is met first the claim is vacuous, which is no counterexample."""

    def __init__(self):
        super().__init__()
        self.config = SimpleNamespace(**CONFIGS[0])

    @action
    def reload(self):
        self.config = SimpleNamespace(**CONFIGS[self.far])

    @eventually(after=lambda s: next(iter(vars([SimpleNamespace(host=1), s.config][s.far]))) == "port")
    def fine(self):
        return False
