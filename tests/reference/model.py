"""The meaning of one step and of one property, on real objects."""

import copy
import itertools
import pickle
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from mcheck._runtime.errors import Disabled
from mcheck._runtime.execution import Run, current, enter
from mcheck._spec.decorators import Declaration, declarations
from reference.snapshot import snapshot


class State:
    """A protocol object, and what is counted beside it. Never changed once it has been looked at."""

    def __init__(self, protocol, spent=()):
        self.protocol = protocol
        self.spent = dict(spent)  # firings of each action with a budget

    def picture(self, rename=lambda identity: identity):
        return snapshot((self.protocol, self.spent), rename)

    @cached_property
    def key(self):
        return self.picture()

    @cached_property
    def _pickled(self):
        try:
            return pickle.dumps((self.protocol, self.spent))
        except (pickle.PicklingError, AttributeError, TypeError):
            return None

    def copy(self):
        if self._pickled:  # the same as deepcopy, and several times quicker
            return type(self)(*pickle.loads(self._pickled))
        return type(self)(*copy.deepcopy((self.protocol, self.spent)))


@dataclass
class Instance:
    """A step with its arguments. `run` changes the state that it is given."""

    name: str
    args: dict[str, Any]
    declared: Declaration
    run: Callable[[State], object]
    actor: Any = None  # the id of the agent that takes it

    @cached_property
    def key(self):
        return self.name, self.actor, snapshot(self.args)


class Branch(NamedTuple):
    """One way through some code's choices: the options taken, and the state or the exception at the end."""

    choices: list[Any]
    state: State | None
    error: Exception | None


class Move(NamedTuple):
    instance: Instance
    branches: list[Branch]


class _Scripted(Run):
    """Follows a script of choices, then takes first options and notes the scripts that it passed up."""

    def __init__(self, mode, script):
        super().__init__(mode)
        self.positions = list(script)
        self.taken = []
        self.passed_up = []

    def pick(self, options, label):
        turn = len(self.taken)
        if turn == len(self.positions):
            self.passed_up += [[*self.positions, other] for other in range(1, len(options))]
            self.positions.append(0)
        self.taken.append(options[self.positions[turn]])
        return self.positions[turn]

    def listed(self, options):
        # Two copies of one set need not iterate alike, and a script must mean the same on both.
        return sorted(options, key=_stable_text) if isinstance(options, set | frozenset) else options


def _stable_text(value):
    return repr(sorted(map(_stable_text, value))) if isinstance(value, frozenset) else repr(value)


def branches(mode, code):
    """Run `code`, which gives a State, once for each way through its choices."""
    found, scripts = [], [[]]
    while scripts:
        run = _Scripted(mode, scripts.pop())
        token = current.set(run)
        try:
            branch = Branch(run.taken, code(), None)
        except Disabled:
            branch = None
        except Exception as error:
            branch = Branch(run.taken, None, error)
        finally:
            current.reset(token)
        if run.aborted is None:
            found.append(branch)
        scripts += run.passed_up
    return found


def arguments(declared, host):
    """Every combination of a declaration's domains, as keyword arguments."""
    domains = [
        {snapshot(value): value for value in (domain if isinstance(domain, Iterable) else domain(host))}
        for domain in declared.domains.values()
    ]
    combinations = itertools.product(*(domain.values() for domain in domains))
    return [dict(zip(declared.domains, values, strict=True)) for values in combinations]


class Model:
    """A protocol class with its parameters. Networks and processes override `instances` and `deadlocked`."""

    state_class = State

    def __init__(self, cls, params=None):
        self.cls = cls
        self.params = params or {}
        self.violates = cls._mc_violates
        marked = declarations(cls)
        self.actions = {name: declared for name, (_, declared) in marked.items() if declared.kind == "action"}
        self.properties = {
            name: declared
            for name, (_, declared) in marked.items()
            if declared.kind in ("invariant", "transition", "at_end", "sometimes", "eventually")
            and (not self.violates or name in self.violates)
        }

    def initial(self):
        found = branches("init", lambda: self.state_class(self.cls(**self.params)))
        for branch in found:
            if branch.error:
                raise branch.error
        return found

    def instances(self, state):
        for name, declared in self.actions.items():
            if declared.budget is not None and state.spent.get(name, 0) >= declared.budget:
                continue
            for args in arguments(declared, state.copy().protocol):

                def run(state, name=name, declared=declared, args=args):
                    if declared.budget is not None:
                        state.spent[name] = state.spent.get(name, 0) + 1
                    getattr(state.protocol, name)(**args)

                yield Instance(name, args, declared, run)

    def step_names(self, initial):
        return set(self.actions)

    def deadlocked(self, state):
        """Whether this end state has work left undone. Plain actions never do."""
        return False

    def attempts(self, state):
        """Every instance with its branches that pass their guards, whether or not they change anything."""
        for instance in self.instances(state):

            def step(instance=instance):
                after = state.copy()
                instance.run(after)
                return after

            yield Move(instance, branches("step", step))

    def moves(self, state):
        """The enabled instances: some branch changes the state or raises, and idle ones wait their turn."""
        able = [
            move
            for move in self.attempts(state)
            if any(branch.error or branch.state.key != state.key for branch in move.branches)
        ]
        busy = any(not (move.instance.declared.optional or move.instance.declared.idle) for move in able)
        return [move for move in able if not (busy and move.instance.declared.idle)]

    def arguments(self, name, state):
        return arguments(self.properties[name], state.copy().protocol)

    def holds(self, name, args, state, before=None):
        earlier = [before.copy().protocol] if before else []
        try:
            answer = getattr(state.copy().protocol, name)(*earlier, **args)
        except AssertionError:
            return False
        assert answer is None or type(answer) is bool, f"{name} gave {answer!r}"
        return answer is not False

    def always(self, name, state, before=None):
        """Whether every instance of a property holds in a state, or across a step."""
        return all(self.holds(name, args, state, before) for args in self.arguments(name, state))

    def owed(self, name, args, state):
        return bool(self.properties[name].after(state.copy().protocol, **args))


def is_end(moves):
    return all(move.instance.declared.optional for move in moves)


class ReplayingModel(Model):
    """Copies a state by making it again from `__init__`, for values that `deepcopy` does not keep exact."""

    def initial(self):
        return _remembering("init", lambda: State(self.cls(**self.params)))

    def attempts(self, state):
        for instance in self.instances(state):

            def step(instance=instance):
                after = state.copy()
                instance.run(after)
                return after

            yield Move(instance, _remembering("step", step))


def _remembering(mode, code):
    """Like `branches`, with states whose `copy` runs the same branch again."""

    def made():
        state, script = code(), current.get().positions

        def again():
            outer = enter(_Scripted(mode, script))
            try:
                return made()
            finally:
                enter(outer)

        state.copy = again
        return state

    return branches(mode, made)
