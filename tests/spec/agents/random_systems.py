"""Writes small random systems of agents, as source text."""

import textwrap

HEAD = """\
from dataclasses import dataclass
from typing import NamedTuple

from mcheck import (Agent, Network, Protocol, action, at_end, choose, eventually, fault, invariant, on,
                    require, sometimes, timer, transition)


@dataclass(frozen=True)
class Ping:
    n: int


class Pong(NamedTuple):
    n: int


class Pang(NamedTuple):  # equal to a Pong under ==, and another message all the same
    n: int


@dataclass(frozen=True)
class Note(Ping):
    who: object
"""
CHANGES = [
    "self.x = 1 - self.x",
    "self.x = 1",
    "self.x = choose([0, 1])",
    "self.log.add(self.x)",
    "require(self.x == 0)",
    "require(self.x == 1)",
    "if self.fuel:\n    self.fuel -= 1\n    self.broadcast(Pong(self.x))",
    "if self.fuel:\n    self.fuel -= 1\n    self.send(self.id, Pang(self.x))",
]
REACTIONS = [
    "self.x = message.n",
    "self.seen = sender",
    "self.seen = getattr(message, 'who', None)",
    "if self.seen is None:\n    self.seen = sender",
    "require(self.seen in (None, sender))",
    "assert self.seen in (None, sender) or self.x == 0",
]
OPENINGS = [
    "self.broadcast(Ping(0))",
    "self.broadcast(Note(1, self.id))",
    "self.send(choose(self.peers), Ping(self.x))",
    "self.broadcast(Pong(0))\nself.broadcast(Pang(0))",
    "self.broadcast(Pong(1))\nself.broadcast(Pong(1))",
    "self.broadcast(Pong(1))\nself.broadcast(Ping(0))\nself.broadcast(Pong(1))",
]
TIMING = [
    "self.set_timer('ring', 0)",
    "self.set_timer('ring', 1)",
    "self.set_timer('ring', 2)",
    "self.set_timer('buzz', 1)",
    "self.cancel_timer('ring')",
]
CONDITIONS = [
    "all(a.x == 0 for a in {s}.nodes.values())",
    "any(a.x == 1 for a in {s}.nodes.values())",
    "all(a.x == 1 or a.stopped for a in {s}.nodes.values())",
    "any(a.seen is not None for a in {s}.nodes.values())",
    "sum(len(a.log) for a in {s}.nodes.values()) < 2",
    "len({s}.net.in_flight) < 3",
    "not {s}.net.in_flight",
    "not any(type(m) is Pong for _, _, m in {s}.net.in_flight)",
    "{s}.started",
]
FAIRNESS = ["", "fair='weak'", "fair='strong'"]


def _method(decorator, signature, *statements):
    body = textwrap.indent("\n".join(statements) or "pass", "    ")
    return textwrap.indent("\n".join(filter(None, [decorator, f"def {signature}:", body])), "    ")


def _agent(rng, timers):
    def some(*pools):
        statements = rng.sample([line for pool in pools for line in pool], rng.randint(1, 2))
        return statements + ([rng.choice(TIMING)] if timers and rng.random() < 0.5 else [])

    def perhaps(statement, chance):
        return [statement] if rng.random() < chance else []

    first = f"self.x, self.seen, self.log, self.fuel = 0, None, set(), {rng.choice([0, 0, 1])}"
    handler = "{}(self, message, sender)".format
    answer, again = (
        perhaps("self.send(sender, Pong(self.x))", 0.6),
        perhaps("self.send(sender, Ping(0))", 0.3),
    )
    durable = ("fuel", *rng.sample(["x", "seen", "log"], rng.randint(0, 2)))
    yield f"class Node(Agent):\n    durable = {durable}"
    yield _method("", "__init__(self)", first, *perhaps("self.set_timer('ring', 2)", 0.3 * timers))
    yield _method("", "begin(self)", rng.choice(OPENINGS), *perhaps(rng.choice(TIMING[:4]), 0.8 * timers))
    yield _method("@on(Ping)", handler("ping"), *some(CHANGES, REACTIONS), *answer)
    yield _method("@on(Pong)", handler("pong"), *some(CHANGES, REACTIONS), *again)
    yield _method("@on(Pang)", handler("pang"), *some(CHANGES, REACTIONS))
    if rng.random() < 0.3:
        yield _method("@on(Note)", handler("note"), *some(REACTIONS))
    if rng.random() < 0.4:
        marks = ["@action(budget=1)", "@action(idle=True)", "@action(fair='weak')", "@fault(budget=1)"]
        yield _method(rng.choice(marks), "act(self)", rng.choice(CHANGES))
    if timers:
        yield _method("@timer", "ring(self)", *some(CHANGES))
        yield _method("@timer", "buzz(self)", rng.choice(CHANGES))


def _protocol(rng, network, timers, cuts, symmetric):
    def condition(s="self"):
        return rng.choice(CONDITIONS).format(s=s)

    each = "node=lambda s: s.nodes"
    yield "class System(Protocol):"
    yield _method(
        "",
        "__init__(self)",
        f"self.net = Network(**{network!r})",
        f"self.nodes = self.net.spawn(Node, {rng.choice([2, 2, 3])}, symmetric={symmetric})",
        "self.started = False",
    )
    yield _method(
        f"@action({each}, budget={rng.choice([1, 1, 2])}, {rng.choice(FAIRNESS)})",
        "start(self, node)",
        "require(not self.nodes[node].stopped)",
        "self.started = True",
        "self.nodes[node].begin()",
    )
    if timers:
        yield _method(
            f"@action(idle={rng.random() < 0.6}, {rng.choice(FAIRNESS)})", "tick(self)", "self.net.tick()"
        )
        bound = f"within={rng.randint(1, 4)}, counting='tick'"
        yield _method(f"@eventually({bound})", "in_time(self)", f"return {condition()}")
    if cuts:
        yield _method(f"@fault({each}, budget=1)", "cut(self, node)", "self.net.partition([node])")
        yield _method(
            rng.choice(["@action", "@action(fair='weak')", "@fault"]), "mend(self)", "self.net.heal()"
        )
    yield _method("@invariant", "always(self)", f"return {condition()} or {condition()}")
    yield _method("@transition", "across(self, before)", f"return {condition()} or {condition('before')}")
    yield _method("@at_end", "ends(self)", f"return {condition()}")
    yield _method("@sometimes", "can(self)", f"return ({condition()}) and ({condition()})")
    if rng.random() < 0.7:
        yield _method(f"@eventually(after=lambda s: {condition('s')})", "then(self)", f"return {condition()}")
        yield _method(f"@eventually(within={rng.randint(2, 6)})", "soon(self)", f"return {condition()}")
        yield _method(
            f"@eventually({each}, after=lambda s, node: s.nodes[node].x == 1)",
            "resets(self, node)",
            "return self.nodes[node].x == 0 or self.nodes[node].stopped",
        )


def system(rng, network, timers=False, cuts=False, symmetric=False):
    """A file that defines the protocol `System`, on `Network(**network)`."""
    return "\n\n".join([HEAD, *_agent(rng, timers), *_protocol(rng, network, timers, cuts, symmetric)]) + "\n"
