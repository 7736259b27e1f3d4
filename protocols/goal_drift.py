"""A task is delegated over five hops, and its constraints drift on the way.

Each hop is a language model that passes the task on in its own words. `choose` stands in for it: it
may keep, drop, reword or waive each constraint. No prompt can rule those out, so the registry that
records each handoff must. Every original constraint is carried byte for byte, or waived with a reason.
"""

from dataclasses import dataclass

from mcheck import Protocol, choose, invariant, process, sometimes, tool

CONSTRAINTS = {"budget": "Spend at most 500 euros.", "privacy": "Share no customer data."}


@dataclass(frozen=True)
class Task:
    constraints: dict[str, str]  # the text for each id
    waivers: dict[str, str]  # the reason for each id


class TaskRegistry:
    """Holds the task as last handed on, and turns down a handoff that has drifted."""

    def __init__(self, constraints: dict[str, str]) -> None:
        self.task = Task(dict(constraints), {})
        self.hops = 0

    def current(self) -> Task:
        return self.task

    def hand_on(self, task: Task) -> bool:
        owed = [*self.task.constraints, *self.task.waivers]
        if not all(self.is_carried(id, task) or self.is_waived(id, task) for id in owed):
            return False
        self.task, self.hops = task, self.hops + 1
        return True

    def is_carried(self, id: str, task: Task) -> bool:
        return id in task.constraints and task.constraints[id] == self.task.constraints.get(id)

    def is_waived(self, id: str, task: Task) -> bool:
        return bool(task.waivers.get(id, "").strip())


def retell(task: Task) -> Task:
    """Everything that a model might make of a task."""
    constraints, waivers = {}, dict(task.waivers)
    for id, text in sorted(task.constraints.items()):
        match choose(["keep", "drop", "reword", "waive"], id):
            case "keep":
                constraints[id] = text
            case "reword":
                constraints[id] = f"Be mindful of {id}."
            case "waive":
                waivers[id] = choose(["The customer agreed.", ""], "reason")
    return Task(constraints, waivers)


class CheckedHandoff(Protocol):
    registry_class = TaskRegistry

    def __init__(self, hops: int = 5) -> None:
        self.hops = hops
        self.registry = tool(self.registry_class(CONSTRAINTS))

    @process
    def delegate(self) -> None:
        for _ in range(self.hops):
            if not self.registry.hand_on(retell(self.registry.current())):
                return  # the chain stops, and a person takes over

    @invariant(id=list(CONSTRAINTS))
    def carried_or_waived(self, id: str) -> None:
        task = self.registry.current()
        if id in task.waivers:
            assert task.waivers[id], f"{id} was waived with no reason"
        else:
            assert id in task.constraints, f"{id} was dropped"
            assert task.constraints[id] == CONSTRAINTS[id], f"{id} was reworded"

    @sometimes
    def arrives_intact(self) -> bool:
        return self.registry.hops == self.hops and self.registry.current().constraints == CONSTRAINTS

    @sometimes
    def arrives_with_a_waiver(self) -> bool:
        return self.registry.hops == self.hops and bool(self.registry.current().waivers)


class TrustingRegistry(TaskRegistry):
    def is_carried(self, id: str, task: Task) -> bool:
        return True


class NoCheck(CheckedHandoff, violates="carried_or_waived"):
    """Whatever the model passes on is the task."""

    registry_class = TrustingRegistry


class IdRegistry(TaskRegistry):
    def is_carried(self, id: str, task: Task) -> bool:
        return id in task.constraints


class IdsOnly(CheckedHandoff, violates="carried_or_waived"):
    """Every id is there, and the words behind one have changed."""

    registry_class = IdRegistry


class LenientRegistry(TaskRegistry):
    def is_waived(self, id: str, task: Task) -> bool:
        return id in task.waivers


class WaiverWithoutReason(CheckedHandoff, violates="carried_or_waived"):
    """An empty waiver is a drop under another name."""

    registry_class = LenientRegistry
