"""The optimal search loses no outcome where what a step touches depends on what it reads.

A program is a list of threads. Each step of a thread is a small tree of accesses, which is run atomically, as
a tool call is. The reference tries every interleaving, and owes nothing to mcheck.
"""

import os
import random
from collections import deque
from itertools import product

import pytest

from mcheck._engines.scenario.search.optimal import OptimalSearch
from mcheck._engines.scenario.steps import EVERYTHING, FREE, READ, WRITE, Outcome, Step

FIRST, VARIABLES, DEEPEST = 100, 3, 2
SEEDS = range(150 * int(os.environ.get("MCHECK_EXAMPLES", "1")))


def generate_step(rng, depth=0):
    branching = ["if", "if", "both", "choose"] if depth < DEEPEST else []
    kind, variable = rng.choice(["read", "write", "write", *branching]), rng.randrange(VARIABLES)
    if kind not in branching:
        return kind, variable
    return kind, variable, *(generate_step(rng, depth + 1) if rng.random() < 0.75 else None for _ in "ab")


def generate(seed):
    rng = random.Random(seed)
    return [[generate_step(rng) for _ in range(rng.choice((1, 1, 2)))] for _ in range(rng.choice((3, 3, 4)))]


def take(program, state, thread, choices):
    """The next state, the footprint, and the choices that were made."""
    counters, memory, seen = map(list, state)
    footprint, made, pending = {EVERYTHING: READ}, [], [program[thread][counters[thread]]]
    counters[thread] += 1
    while pending:
        kind, variable, *branches = pending.pop() or ("nothing", 0)
        if kind in ("read", "if", "write"):
            location = 10 + variable, None
            footprint[location] = footprint.get(location, 0) | (WRITE if kind == "write" else READ)
        if kind == "write":
            memory[variable] = thread + 1
        elif kind == "both":
            pending += branches
        elif kind == "choose":
            made.append(choices[len(made)] if len(made) < len(choices) else 0)
            seen[thread] += (~made[-1],)
            pending.append(branches[made[-1]])
        elif kind != "nothing":
            seen[thread] += (memory[variable],)
            pending += branches[bool(memory[variable]) :][:1]
    return (tuple(counters), tuple(memory), tuple(seen)), footprint, made


def start(program):
    return (0,) * len(program), (0,) * VARIABLES, ((),) * len(program)


def able(program, state):
    return [thread for thread, steps in enumerate(program) if state[0][thread] < len(steps)]


def every_outcome(program):
    states = {start(program)}
    for _ in range(sum(map(len, program))):
        states = {
            take(program, state, thread, choices)[0]
            for state in states
            for thread in able(program, state)
            for choices in product((0, 1), repeat=DEEPEST * ("choose" in str(program[thread])))
        }
    return states


def execute(program, job):
    state, plan, steps = start(program), deque(job.plan), []
    while threads := able(program, state):
        thread = (
            plan.popleft() - FIRST if plan else min(threads, key=lambda each: FIRST + each in job.postponed)
        )
        choices = []
        while plan and plan[0] < 0:
            choices.append(~plan.popleft())
        state, footprint, made = take(program, state, thread, choices)
        options = tuple((FIRST + each, 0) for each in threads)
        steps.append(
            Step(FIRST + thread, options, 0, 20, made, [2] * len(made), footprint, [], None, [], FREE, None)
        )
    return Outcome(steps=steps, whole=True, kinds=["cell"] * 20), state


def searched(program, window):
    search, flying, ends = OptimalSearch(), deque(), []
    while not search.finished:
        while len(flying) < window and (issued := search.next_job()):
            flying.append(issued)
        job, token = flying.popleft()
        outcome, end = execute(program, job)
        ends.append(end)
        search.absorb(token, outcome)
    return ends


@pytest.mark.parametrize("window", [1, 8])
def test_every_outcome_is_reached(window):
    for seed in SEEDS:
        program = generate(f"{seed} {window}")
        assert set(searched(program, window)) == every_outcome(program), program


def test_a_step_that_conflicts_with_each_of_two_only_before_the_other_is_tried_first():
    program = [[("if", 0, ("write", 1), None)], [("write", 0)], [("write", 1)]]
    assert set(searched(program, 1)) == every_outcome(program)


def test_readers_that_first_do_something_private_are_run_once_for_each_class():
    program = [[("write", 0)], *[[("read", 1), ("read", 0)]] * 6]
    assert len(searched(program, 1)) == 2**6
