"""The steps of agents on the plain network of `reference.network`."""

import enum
import functools
from collections import Counter
from unittest import mock

import mcheck
from mcheck._spec.decorators import Declaration, declarations
from reference.loading import load
from reference.model import Instance, Model, State, arguments, branches
from reference.network import Agent, Network

FAIR = Declaration("action", fair="weak")
FAULT = Declaration("action", optional=True, fault=True)
_ATOMS = {type(None), bool, int, str, range, mcheck.Symmetric}


def load_plain(path):
    """Import a file a second time, with the plain Agent and Network in place of mcheck's."""
    with mock.patch.multiple(mcheck, Agent=Agent, Network=Network):
        return load(path, "plain")


def picture(value, rename=lambda identity: identity):
    """Like `snapshot`, but quicker, as agents share nothing. An agent's attributes go with its network."""

    def visit(value):
        cls = type(value)
        if cls in _ATOMS:
            return cls, value
        if cls is mcheck.Identity:
            return rename(value)
        if cls is dict:
            return cls, frozenset([(visit(key), visit(item)) for key, item in value.items()])
        if cls is set or cls is frozenset:
            return cls, frozenset(map(visit, value))
        if isinstance(value, list | tuple):
            return cls, tuple(map(visit, value))
        if isinstance(value, Agent):
            return Agent, visit(value.id)
        if isinstance(value, enum.Enum | type):
            return value
        if cls is not Network:
            return cls, visit(vars(value))
        queues = {}
        for sender, recipient, message in value.in_flight:
            queues.setdefault((visit(sender), visit(recipient)), []).append(visit(message))
        order = tuple if value.fifo else lambda queue: frozenset(Counter(queue).items())
        agents = {id_: vars(agent) for id_, agent in value.agents.items()}
        rest = vars(value) | {"agents": agents, "in_flight": None}
        return frozenset((pair, order(queue)) for pair, queue in queues.items()), visit(rest)

    return visit(value)


class AgentState(State):
    def picture(self, rename=lambda identity: identity):
        return picture((self.protocol, self.spent), rename)

    @property
    def net(self):
        [net] = [value for value in vars(self.protocol).values() if isinstance(value, Network)]
        return net


@functools.cache
def marked(cls, kind):
    return {name: declared for name, (_, declared) in declarations(cls).items() if declared.kind == kind}


def handler(agent, message):
    handlers = marked(type(agent), "on")
    return next(name for cls in type(message).__mro__ for name in handlers if cls in handlers[name].messages)


def _deliver(position, duplicate, state):
    net = state.net
    sender, recipient, message = net.in_flight[position]
    if duplicate:
        net.spend("duplicate")
    else:
        del net.in_flight[position]
    agent = net.agents[recipient]
    getattr(agent, handler(agent, message))(message, sender)


def _drop(positions, state):
    state.net.spend("drop")
    del state.net.in_flight[positions[mcheck.choose(range(len(positions))) if len(positions) > 1 else 0]]


def _act(id_, name, declared, args, state):
    if declared.budget is not None:
        mcheck.require(state.spent.get((id_, name), 0) < declared.budget)
        state.spent[id_, name] = state.spent.get((id_, name), 0) + 1
    getattr(state.net.agents[id_], name)(**args)


def _fire(id_, name, state):
    del state.net.timers[id_][name]
    getattr(state.net.agents[id_], name)()


def _befall(fault, id_, state):
    getattr(state.net, fault)(id_)


class AgentModel(Model):
    """A protocol with one network. Its class comes from `load_plain`."""

    state_class = AgentState

    def instances(self, state):
        yield from super().instances(state)
        yield from self.message_steps(state.net)
        for id_, agent in state.net.agents.items():
            if not agent.stopped:
                yield from self.agent_steps(state.net, id_, agent)

    def message_steps(self, net):
        lanes = {}  # a queue for each pair, or the copies of each message
        for position, (sender, recipient, message) in enumerate(net.in_flight):
            lanes.setdefault((sender, recipient, net.fifo or picture(message)), []).append(position)
        for positions in lanes.values():
            sender, recipient, message = net.in_flight[positions[0]]
            args = {"sender": sender} if net.fifo else {"sender": sender, "message": message}
            if net.left["drop"] != 0:
                drop = functools.partial(_drop, positions if net.fifo else positions[:1])
                yield Instance("drop", args, FAULT, drop, recipient)
            if (sender in net.cut) == (recipient in net.cut):
                name = handler(net.agents[recipient], message)
                yield Instance(name, args, FAIR, functools.partial(_deliver, positions[0], False), recipient)
                if net.left["duplicate"] != 0:
                    duplicate = functools.partial(_deliver, positions[0], True)
                    yield Instance("duplicate", args, FAULT, duplicate, recipient)

    def agent_steps(self, net, id_, agent):
        for name, declared in marked(type(agent), "action").items():
            for args in arguments(declared, agent):
                yield Instance(name, args, declared, functools.partial(_act, id_, name, declared, args), id_)
        for name, left in net.timers[id_].items():
            if left == 0:
                yield Instance(name, {}, FAIR, functools.partial(_fire, id_, name), id_)
        faults = [fault for fault in ("crash", "stop") if net.left[fault] != 0]
        if marked(type(agent), "timer") and net.lead[id_] < net.skew:
            faults.append("run_ahead")
        for fault in faults:
            yield Instance(fault, {}, FAULT, functools.partial(_befall, fault, id_), id_)

    def step_names(self, initial):
        net = initial.net
        names = set(self.actions) | {fault for fault, budget in net.left.items() if budget != 0}
        for agent in net.agents.values():
            names.update(*(marked(type(agent), kind) for kind in ("action", "on", "timer")))
        return names | ({"run_ahead"} if net.skew else set())

    def deadlocked(self, state):
        deliveries = [step for step in self.message_steps(state.net) if step.declared is FAIR]
        return any(not branches("step", lambda step=step: step.run(state.copy())) for step in deliveries)
