"""The same models for minicheck, as functions over tuples. Run with a model's name and its sizes."""

import sys
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import combinations
from typing import Any, NamedTuple

import minicheck  # type: ignore[import-untyped, import-not-found, unused-ignore]

State = tuple[Any, ...]
Steps = Iterator[tuple[str, State]]


class Model(NamedTuple):
    initial: dict[str, Any]
    steps: Callable[[State], Steps]
    invariant: Callable[[dict[str, Any]], bool]


def put(items: State, index: int, value: object) -> State:
    return (*items[:index], value, *items[index + 1 :])


def two_phase(n: int) -> Model:
    def steps(state: State) -> Steps:
        phase, decision, heard, msgs = state
        if decision is None:
            yield "abort", (phase, "abort", heard, msgs | {"abort"})
            if len(heard) == n:
                yield "commit", (phase, "commit", heard, msgs | {"commit"})
        for r in range(n):
            if decision is None and r in msgs:
                yield "hear", (phase, decision, heard | {r}, msgs)
            if phase[r] == "working":
                yield "prepare", (put(phase, r, "prepared"), decision, heard, msgs | {r})
                yield "give_up", (put(phase, r, "aborted"), decision, heard, msgs)
            if "commit" in msgs:
                yield "receive_commit", (put(phase, r, "committed"), decision, heard, msgs)
            if "abort" in msgs:
                yield "receive_abort", (put(phase, r, "aborted"), decision, heard, msgs)

    empty: frozenset[object] = frozenset()
    initial = {"phase": ("working",) * n, "decision": None, "heard": empty, "msgs": empty}
    return Model(initial, steps, lambda s: not ("committed" in s["phase"] and "aborted" in s["phase"]))


def paxos(n: int, values: int, ballots: int) -> Model:
    quorum = n // 2 + 1

    def allows(promises: tuple[State, ...], v: int) -> bool:
        latest = max(ballot for ballot, _ in promises)
        return latest == -1 or (latest, v) in promises

    def steps(state: State) -> Steps:
        promised, accepted, msgs = state
        for b in range(ballots):
            yield "prepare", (promised, accepted, msgs | {("1a", b)})
            proposed = [m[2] for m in msgs if m[0] == "2a" and m[1] == b]
            if not proposed:
                promises = [m[3] for m in msgs if m[0] == "1b" and m[1] == b]
                for v in range(values):
                    if any(allows(some, v) for some in combinations(promises, quorum)):
                        yield "propose", (promised, accepted, msgs | {("2a", b, v)})
            for a in range(n):
                if b > promised[a] and ("1a", b) in msgs:
                    yield "promise", (put(promised, a, b), accepted, msgs | {("1b", b, a, accepted[a])})
                for v in proposed if b >= promised[a] else ():
                    yield "accept", (put(promised, a, b), put(accepted, a, (b, v)), msgs | {("2b", b, a, v)})

    def agreement(state: dict[str, Any]) -> bool:
        votes = Counter((m[1], m[3]) for m in state["msgs"] if m[0] == "2b")
        return len({v for (_, v), count in votes.items() if count >= quorum}) <= 1

    return Model(
        {"promised": (-1,) * n, "accepted": ((-1, None),) * n, "msgs": frozenset()}, steps, agreement
    )


def checksum(n: int, base: int) -> Model:
    def steps(state: State) -> Steps:
        (digits,) = state
        for i in range(n):
            yield "write", (put(digits, i, (sum(digits) + 1) % base),)

    return Model({"digits": (0,) * n}, steps, lambda s: max(s["digits"]) < base)


def main(name: str, *sizes: str) -> None:
    models: dict[str, Callable[..., Model]] = {"two_phase": two_phase, "paxos": paxos, "checksum": checksum}
    initial, steps, invariant = models[name](*map(int, sizes))
    model = minicheck.Protocol(
        name, True, tuple(initial), tuple(initial.values()), steps, {"safe": invariant}
    )
    result = minicheck.check_safety(model, max_states=10**8)
    print(
        result["reachable_states"], "states:", "holds" if result["properties"]["safe"]["holds"] else "fails"
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
