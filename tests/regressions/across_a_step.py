"""`before` is a copy, so identity says nothing across a step."""

from dataclasses import dataclass

from mcheck import Protocol, action, transition


class Task:
    cost = 0


@dataclass(frozen=True)
class Name:
    text: str


class Balances(Protocol):
    def __init__(self):
        self.balance = {Task(): 2}

    @action(budget=1)
    def spend(self):
        for task in self.balance:
            self.balance[task] -= 1

    @transition
    def never_falls(self, before):
        return all(left >= before.balance.get(task, 0) for task, left in self.balance.items())  # refused


class ByName(Balances):
    def __init__(self):
        self.balance = {Name("a"): 2}


class AppendOnly(Protocol):
    def __init__(self):
        self.log = []

    @action(budget=2)
    def add(self):
        self.log.append(Task())

    @transition
    def grows(self, before):
        return self.log[: len(before.log)] == before.log  # refused


class SameHead(AppendOnly):
    @transition
    def grows(self, before):
        return not before.log or self.log[0] is before.log[0]  # refused


class ByContents(AppendOnly):
    @transition
    def grows(self, before):
        return [task.cost for task in self.log[:-1]] == [task.cost for task in before.log]


class Renews(Protocol):
    def __init__(self):
        self.token, self.uses = object(), 0

    @action(budget=2)
    def use(self):
        self.uses += 1

    @transition
    def fresh_token(self, before):
        return self.token != before.token  # refused


REFUSED = {"refused": ["Task", "`before` is a copy"]}
EXPECTED = {
    **dict.fromkeys(["Balances", "AppendOnly", "SameHead"], REFUSED),
    "Renews": {"refused": ["object", "`before` is a copy"]},
    "ByName": {"never_falls": {"verdict": "violated", "steps": 1}},
    "ByContents": {"grows": "holds", "states": 3},
}
