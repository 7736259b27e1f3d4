"""Checks that a reported trace can happen on real objects, and shows what it claims to."""

from collections import deque
from typing import NamedTuple

from mcheck import Identity
from reference.liveness import counts, is_fair
from reference.model import Instance, State, is_end
from reference.network import Agent, Network
from reference.snapshot import attributes


class Path(NamedTuple):
    states: list[State | None]  # the last is None if its step raised
    taken: list[Instance]


def _paired(values, data, match):
    """Whether each value matches an item of its own, in any order."""
    if not values:
        return not data
    return any(
        match(values[0], item) and _paired(values[1:], data[:i] + data[i + 1 :], match)
        for i, item in enumerate(data)
    )


def _fields_match(fields, data):
    return fields.keys() == data.keys() and all(shows(value, data[name]) for name, value in fields.items())


def _agent_fields(agent):
    net = agent.network
    status = {"stopped": agent.stopped, "timers": net.timers[agent.id], "ahead": net.lead[agent.id]}
    return vars(agent) | {name: value for name, value in status.items() if value}


def _shows_network(net, data):
    return _paired(net.in_flight, data["in_flight"], shows) and shows(net.cut, data.get("cut", []))


def shows(value, data):
    """Whether `data`, from a result, is a picture of `value`. Values shown only as text always pass."""
    if value is None or type(value) in (bool, int, str):
        return type(data) is type(value) and data == value
    if isinstance(value, Identity):
        return data == repr(value)
    if isinstance(value, Agent):
        return _fields_match(_agent_fields(value), data) if isinstance(data, dict) else data == str(value.id)
    if isinstance(value, Network):
        return _shows_network(value, data)
    if isinstance(value, float):
        return repr(value) in (repr(data), data)
    if isinstance(value, dict):
        return isinstance(data, dict) and _paired(
            list(value.items()), data.pairs, lambda a, b: shows(a[0], b[0]) and shows(a[1], b[1])
        )
    if isinstance(value, set | frozenset):
        return isinstance(data, list) and _paired(list(value), list(data), shows)
    if hasattr(value, "_asdict"):
        return isinstance(data, dict) and _fields_match(value._asdict(), data)
    if isinstance(value, list | tuple | deque):
        return isinstance(data, list) and len(data) == len(value) and all(map(shows, value, data))
    if isinstance(data, dict):
        return _fields_match(attributes(value), data)
    return isinstance(data, str | list)


def _follows(branch, choices, shown):
    values = [choice.value for choice in choices]
    if len(values) != len(branch.choices) or not all(map(shows, branch.choices, values)):
        return False
    return bool(branch.error) or _fields_match(attributes(branch.state.protocol), shown)


def _paths(model, trace):
    """Every real path that the trace describes. There are several only where two values print alike."""
    shown = trace.states()
    paths = [Path([b.state], []) for b in model.initial() if _follows(b, trace.initial_choices, shown[0])]
    assert paths, f"no initial state looks like {trace.initial}"
    for number, step in enumerate(trace.steps, 1):
        longer = {
            (id(path), instance.key, branch.state and branch.state.key): Path(
                [*path.states, branch.state], [*path.taken, instance]
            )
            for path in paths
            for instance, branches in model.moves(path.states[-1])
            if instance.name == step.action and _fields_match(instance.args, step.args)
            if instance.actor is None or str(instance.actor) == step.actor
            for branch in branches
            if bool(branch.error) == bool(step.error) and _follows(branch, step.choices, shown[number])
        }
        assert longer, f"step {number} cannot happen as shown: {step}"
        paths = list(longer.values())
    return paths


def _misses_goal(model, name, args, path, trace):
    declared = model.properties[name]
    start = trace.owed_from or 0
    if not (model.owed(name, args, path.states[start]) if declared.after else start == 0):
        return False
    waiting = path.states[start if trace.loop is None else min(start, trace.loop) :]
    if any(model.holds(name, args, state) for state in waiting[:-1]):
        return False
    reached = model.holds(name, args, waiting[-1])
    if trace.loop is not None:
        loop = path.taken[trace.loop :]
        if reached or not loop or path.states[trace.loop].key != path.states[-1].key:
            return False
        if declared.within is not None and any(counts(declared, instance) for instance in loop):
            return True
        enabled = [[move.instance for move in model.moves(state)] for state in path.states[trace.loop :]]
        return is_fair(enabled, {instance.key for instance in loop})
    counted = sum(counts(declared, instance) for instance in path.taken[start:])
    late = declared.within is not None and counted > declared.within
    return late or (not reached and is_end(model.moves(waiting[-1])))


def _violates(model, reported, path):
    name, last = reported.name, path.states[-1]
    if name == "no_exceptions":
        return last is None
    if name == "no_deadlock":
        return is_end(model.moves(last)) and model.deadlocked(last)
    kind = model.properties[name].kind
    named = [args for args in model.arguments(name, last) if _fields_match(args, reported.args)]
    if kind == "eventually":
        return any(_misses_goal(model, name, args, path, reported.trace) for args in named)
    if kind == "at_end" and not is_end(model.moves(last)):
        return False
    before = path.states[-2] if kind == "transition" else None
    return any(not model.holds(name, args, last, before) for args in named)


def replay(model, reported):
    """Assert that a PropertyResult's trace is a real path that violates it. A lasso must be fair."""
    paths = _paths(model, reported.trace)
    assert any(_violates(model, reported, path) for path in paths), (
        f"the trace does not violate {reported.name}{reported.args}: {reported.trace}"
    )
