"""Models small enough to search in plain Python, and the least host that can give one to the core.

A state is a frozenset of (key, value) with no zero values. An action maps a view of a state to a list of
branches, each a dict of writes or None for one that raises. A predicate maps views to a bool.
"""

import functools
import hashlib
import itertools
import random
from array import array
from dataclasses import dataclass, field

from mcheck import _native as native
from mcheck._native import ACTION, EDGE, END, IDLE, OPTIONAL, RAISED, STATE

WHOLE, WHOLE_BEFORE = 1, 2  # tags of the paths that looked at every key


class Id(int):
    """An interchangeable identity."""

    def __repr__(self):
        return f"#{int(self)}"

    def __eq__(self, other):
        return type(other) is Id and int(self) == int(other)

    def __ne__(self, other):
        return not self == other

    def __bool__(self):
        return True

    __hash__ = int.__hash__


def renamed(thing, names):
    if type(thing) is Id:
        return Id(names.get(int(thing), thing))
    if type(thing) in (tuple, frozenset):
        return type(thing)(renamed(part, names) for part in thing)
    return thing


def mentioned(thing):
    if type(thing) in (tuple, frozenset):
        return set().union(*map(mentioned, thing))
    return {int(thing)} if type(thing) is Id else set()


def spelled(thing):
    if type(thing) is frozenset:
        return "{" + ",".join(sorted(map(spelled, thing))) + "}"
    return "(" + ",".join(map(spelled, thing)) + ")" if type(thing) is tuple else repr(thing)


@functools.cache
def digest(thing):
    return int.from_bytes(hashlib.blake2b(spelled(thing).encode(), digest_size=8).digest())


def content_hash(state):
    return sum(map(digest, state)) % 2**64


def written(state, writes):
    return frozenset(fact for fact in (dict(state) | writes).items() if fact[1])


@dataclass
class Step:
    run: object
    kind: int = ACTION
    flags: int = 0
    group: int = -1


@dataclass
class Toy:
    steps: list
    initial: list = field(default_factory=lambda: [frozenset()])
    symmetry: tuple = ()

    def moves(self, state):
        """(step, branch, successor) for the enabled actions."""
        found = []
        for number, step in enumerate(self.steps):
            if step.kind == ACTION:
                after = [w if w is None else written(state, w) for w in step.run(View(state))]
                after.sort(
                    key=lambda s: 2**64 if s is None else (content_hash(s) - content_hash(state)) % 2**64
                )
                if any(successor != state for successor in after):
                    found += [(number, branch, successor) for branch, successor in enumerate(after)]
        if any(self.steps[number].flags == 0 for number, _, _ in found):
            return [move for move in found if not self.steps[move[0]].flags & IDLE]
        return found

    def is_end(self, moves):
        return all(self.steps[number].flags & OPTIONAL for number, _, _ in moves)

    def failing(self, kind, *states):
        return {s.group for s in self.steps if s.kind == kind and not s.run(*map(View, states))}

    def orbit(self, state):
        starts = list(itertools.accumulate(self.symmetry, initial=0))
        orders = itertools.product(*(itertools.permutations(range(*p)) for p in itertools.pairwise(starts)))
        return frozenset(renamed(state, dict(enumerate(itertools.chain(*order)))) for order in orders)


class View:
    def __init__(self, state):
        self.facts, self.reads, self.read_whole = dict(state), [], False

    def __getitem__(self, key):
        self.reads.append(key)
        return self.facts.get(key, 0)

    def __len__(self):
        self.read_whole = True
        return len(self.facts)


@dataclass
class Summary:
    levels: list = field(default_factory=list)
    transitions: int = 0
    end_states: int = 0
    fired: set = field(default_factory=set)
    witnesses: dict = field(default_factory=dict)


def plain_search(toy):
    result, level = Summary(), set(toy.initial)
    seen = set(level)
    while level:
        result.levels.append(level)
        following = set()
        for state in sorted(level, key=content_hash):
            moves = toy.moves(state)
            groups = toy.failing(STATE, state)
            if toy.is_end(moves):
                result.end_states += 1
                groups |= toy.failing(END, state)
            for number, _, successor in moves:
                result.fired.add(number)
                if successor is None:
                    groups.add(RAISED)
                else:
                    groups |= toy.failing(EDGE, successor, state)
                    result.transitions += successor != state
                    following.add(successor)
            for group in groups:
                result.witnesses.setdefault(group, state)
        level = following - seen
        seen |= level
    return result


class Host:
    """Makes slots and values as they appear. With `unruly`, it uses every freedom that `learn` has."""

    def __init__(self, toy, unruly=None, **options):
        self.toy, self.calls, self.stop = toy, 0, False
        self.random = None if unruly is None else random.Random(unruly)
        self.core = native.Core(self, symmetry=toy.symmetry, **options)
        self.slots, self.keys, self.values, self.numbers = {}, [], [], {}
        for step in toy.steps:
            self.core.add_step(step.kind, step.flags, step.group)

    def slot(self, key):
        if key not in self.slots:
            self.slots[key] = slot = self.core.add_slot()
            self.keys.append(key)
            self.values.append([0])
            self.core.refine(WHOLE, slot)
            self.core.refine(WHOLE_BEFORE, ~slot)
        return self.slots[key]

    def fact(self, key, value):
        slot = self.slot(key)
        if value and (key, value) not in self.numbers:
            everyone = mentioned((key, value))
            roles = [
                (i, digest(renamed((key, value), {j: -1 - (j == i) for j in everyone}))) for i in everyone
            ]
            self.numbers[key, value] = self.core.add_value(slot, digest((key, value)), roles)
            self.values[slot].append(value)
        return slot, self.numbers[key, value] if value else 0

    def encode(self, state):
        numbers = dict(self.fact(*fact) for fact in sorted(state, key=digest))
        return array("I", (numbers.get(slot, 0) for slot in range(max(numbers, default=-1) + 1))).tobytes()

    def decode(self, vector):
        return frozenset((self.keys[s], self.values[s][v]) for s, v in enumerate(array("I", vector)) if v)

    def state(self, index):
        return self.decode(self.core.state(index))

    def learn(self, number, state, before):
        self.calls += 1
        step = self.toy.steps[number]
        views = [View(self.decode(vector)) for vector in (state, before) if vector is not None]
        outcome = step.run(*views)
        if step.kind == ACTION:
            outcome = [
                w and [n for f in w.items() for n in self.fact(*f)] if w != {} else [] for w in outcome
            ]
        for view in views:
            for key in view.reads:
                self.slot(key)
        reads, tags = [], []
        for view, sign, tag in zip(views, (0, -1), (WHOLE, WHOLE_BEFORE), strict=False):
            keys = view.reads + self.keys if view.read_whole else view.reads
            reads += [self.slots[key] ^ sign for key in dict.fromkeys(keys)]
            tags += [tag] * view.read_whole
        if self.random:
            self.random.shuffle(reads)
            if self.random.random() < 0.03:
                self.core.forget(self.random.randrange(len(self.toy.steps)))
            if self.random.random() < 0.1:
                reads = None
        return reads, outcome, tags

    def rename(self, slot, value, a, b):
        return self.fact(*renamed((self.keys[slot], self.values[slot][value]), {a: b, b: a}))

    def poll(self):
        return self.stop

    def search(self):
        """None, or why the search stopped."""
        for state in self.toy.initial:
            self.core.add(self.encode(state))
        while self.core.seal():
            if stop := self.core.check() or self.core.expand():
                return stop
        return None

    def summary(self):
        core, states = self.core, map(self.state, itertools.count())
        groups = {RAISED} | {step.group for step in self.toy.steps if step.group >= 0}
        levels = [list(itertools.islice(states, size)) for size in core.levels() if size]
        assert all(len(set(level)) == len(level) for level in levels)
        return Summary(
            list(map(set, levels)),
            core.stats()["transitions"],
            core.stats()["end_states"],
            {number for number, fired in enumerate(core.fired()) if fired},
            {group: self.state(core.witness(group)) for group in groups if core.witness(group) is not None},
        )


def random_toy(seed):
    """A few hundred states at most. Steps are hashes of what they read, which depends on what they saw."""
    rng = random.Random(seed)
    sizes = rng.choice([(2,) * 8, (3, 3, 3, 3, 2), (4, 5, 3, 2), (90, 3), (20, 2, 6)])

    def dice(salt, *views):
        for _ in range(1 + salt % 3):
            view = views[salt % len(views)]
            salt = digest((salt, len(view) if salt % 11 == 0 else view[salt % len(sizes)]))
        return random.Random(salt)

    def action(salt, view):
        r = dice(salt, view)
        keys = [r.sample(range(len(sizes)), r.randrange(3)) for _ in range(r.choice([0, 0, 1, 1, 1, 2, 3]))]
        return [None if r.random() < 0.02 else {k: r.randrange(sizes[k]) for k in ks} for ks in keys]

    def predicate(salt, *views):
        return dice(salt, *views).random() < 0.9

    steps = [
        Step(functools.partial(action, rng.getrandbits(32)), flags=rng.choice([0, 0, 0, OPTIONAL, IDLE, 3]))
        for _ in range(rng.randint(2, 9))
    ]
    for group, kind in enumerate(rng.choices([STATE, END, EDGE], k=rng.randrange(5)), 1):
        steps.append(Step(functools.partial(predicate, rng.getrandbits(32)), kind, group=group))
    rng.shuffle(steps)
    initial = [
        written((), {k: rng.randrange(n) for k, n in enumerate(sizes)}) for _ in range(rng.randint(1, 3))
    ]
    return Toy(steps, initial)


def counters(count, top):
    """Independent counters that run from 0 to `top`."""
    return Toy([Step(lambda s, k=k: [{k: s[k] + 1}] if s[k] < top else []) for k in range(count)])


def pad(host, bits):
    """Use up bits of the packed state, so that the model's own lie in later words."""
    for _ in range(bits):
        host.fact(("pad", len(host.keys)), 1)
    return host
