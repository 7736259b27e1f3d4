"""Tiny threaded programs on an interpreter of their own, so that thousands can go through the searches.

A program is a list of threads, and a thread a list of operations on shared variables, locks and one register.
`every_outcome` tries each interleaving and owes nothing to mcheck. `execute` plays the part of an execution.
"""

import random
from typing import NamedTuple

from mcheck._engines.scenario.steps import FREE, READ, WRITE, Outcome, Step

FIRST = 100  # the number of the first thread


class State(NamedTuple):
    counters: tuple
    registers: tuple
    memory: tuple  # three variables, then two locks


def generate(seed, *, calls=False):
    """With `calls`, threads are longer and often stop at a call, where a switch is no pre-emption."""
    rng = random.Random(seed)

    def block(size, locks):
        operations = []
        for _ in range(size):
            kind = rng.choice(
                ["read", "read", "write", "write", "index", "skip", "call", "choose", "lock", "try"]
            )
            if calls and rng.random() < 0.5:
                operations.append(("call", rng.randrange(3)))
            if kind == "lock" and locks:
                lock = rng.choice(locks)
                inner = block(1, [other for other in locks if other != lock])
                operations += [("acquire", lock), *inner, ("release", lock)]
            else:
                operations.append(
                    ("try", rng.choice([3, 4])) if kind in ("try", "lock") else (kind, rng.randrange(3))
                )
        return operations

    threads = rng.choice([2, 2, 3])
    return [block(rng.randint(1, 5 - threads + calls), [3, 4]) for _ in range(threads)]


def start(program):
    return State((0,) * len(program), ((),) * len(program), (0,) * 5)


def upcoming(program, state, thread):
    return (program[thread][state.counters[thread] :] or [(None, 0)])[0]


def able(program, state):
    operations = [upcoming(program, state, thread) for thread in range(len(program))]
    return [
        at
        for at, (kind, place) in enumerate(operations)
        if kind and not (kind == "acquire" and state.memory[place])
    ]


def take(program, state, thread, choice):
    """The next state, and the place and mode of the access."""
    kind, place = upcoming(program, state, thread)
    counters, registers, memory = map(list, state)
    seen = registers[thread]
    counters[thread] += 1
    if kind == "index" or kind == "choose":  # where it writes depends on what it has read, or on the choice
        place = (place + sum(seen) + choice) % 3
    if kind in ("read", "skip", "try"):
        registers[thread] += (memory[place],)
        if kind == "skip" and memory[place] and program[thread][counters[thread] :][:1] == [("write", place)]:
            counters[thread] += 1
    else:
        memory[place] = {"acquire": 1, "release": 0}.get(kind, thread + 1 + sum(seen) + choice)
    mode = READ if kind in ("read", "skip", "try") else WRITE
    return State(tuple(counters), tuple(registers), tuple(memory)), place, mode


def is_free(program, state, last):
    return last not in able(program, state) or upcoming(program, state, last)[0] == "call"


def width(program, state, thread):
    """How many options a thread's next operation has. That depends on what it finds in memory."""
    kind, place = upcoming(program, state, thread)
    return 2 + state.memory[place] % 2 if kind == "choose" else 1


def every_outcome(program, bound=None):
    ends, seen, pending = set(), set(), [(start(program), None, 0)]
    while pending:
        state, last, cost = node = pending.pop()
        if node in seen or (bound is not None and cost > bound):
            continue
        seen.add(node)
        if not able(program, state):
            ends.add(state)
        for thread in able(program, state):
            extra = bound is not None and thread != last and not is_free(program, state, last)
            for choice in range(width(program, state, thread)):
                pending.append((take(program, state, thread, choice)[0], thread, cost + extra))
    return ends


def execute(program, job, spoil=lambda step: step):
    """The outcome and the last state. Objects are numbered as they are first touched, as real ones are."""
    state, last, plan, numbers = start(program), None, list(job.plan), {}
    outcome = Outcome(whole=True, kinds=["cell"] * 20)

    def location(place):
        return numbers.setdefault(place, 10 + len(numbers)), None

    while threads := sorted(able(program, state), key=lambda thread: thread != last):
        free, named = is_free(program, state, last), 10 + len(numbers)
        is_planned = free or not job.by_blocks
        while is_planned and plan and plan[0] < 0:  # the last step had fewer choices than was planned
            plan.pop(0)
        default = min(threads, key=lambda each: is_planned and FIRST + each in job.postponed)
        thread = plan.pop(0) - FIRST if plan and is_planned else default
        if thread not in threads:
            thread, plan = threads[0], []
        kind, looked_at = upcoming(program, state, thread)
        widths = [width(program, state, thread)] if kind == "choose" else []
        choices = [~plan.pop(0) if plan and plan[0] < 0 else 0] if kind == "choose" else []
        options = tuple((FIRST + other, int(not free and other != last)) for other in threads)
        state, place, mode = take(program, state, thread, sum(choices))
        where = location(place)
        guard, opened = where if kind == "acquire" else None, [where] if kind == "release" else []
        flags = FREE if free else 0
        context = 0 if free else last + 1
        footprint = ({location(looked_at): READ} if choices else {}) | {where: mode}
        following, awaited = upcoming(program, state, thread)
        if job.by_blocks and following == "acquire":
            footprint.setdefault(location(awaited), READ)
        step = Step(
            FIRST + thread,
            options,
            context,
            named,
            choices,
            widths,
            footprint,
            [],
            guard,
            opened,
            flags,
            None,
        )
        outcome.steps.append(spoil(step))
        last = thread
    for thread in range(len(program)):
        kind, place = upcoming(program, state, thread)
        if kind:
            where = location(place)
            outcome.blocked.append(
                Step(FIRST + thread, (), 0, 0, [], [], {where: WRITE}, [], where, [], 0, None)
            )
    return outcome, state


def searched(program, search, window=1, **keywords):
    """The last state of each execution that a search runs, with up to `window` of them under way at once."""
    ends, flying = [], []
    while True:
        while len(flying) < window and (issued := search.next_job()):
            flying.append(issued)
        if not flying:
            return ends
        job, token = flying.pop(0)
        outcome, state = execute(program, job, **keywords)
        ends.append(state)
        search.absorb(token, outcome)
