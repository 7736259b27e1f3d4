"""A slow, plain model checker that the engine is tested against.

It runs the user's code on real objects along every schedule, and shares only the modelling layer
(decorators, `require`, `choose`) with mcheck. To cover another kind of step, subclass `Model`.
"""

from reference.agents import AgentModel, load_plain
from reference.compare import assert_agrees, assert_traces_replay
from reference.engines import MACHINES, assert_the_machine_was_right, cost_of, running_on
from reference.loading import PROTOCOLS, ROOT, examples, load, load_source, protocols_in
from reference.model import Instance, Model, ReplayingModel, State
from reference.replay import replay
from reference.search import Expected, Finding, TooBig, census, explore, judge
from reference.snapshot import snapshot

__all__ = [
    "MACHINES",
    "PROTOCOLS",
    "ROOT",
    "AgentModel",
    "Expected",
    "Finding",
    "Instance",
    "Model",
    "ReplayingModel",
    "State",
    "TooBig",
    "assert_agrees",
    "assert_the_machine_was_right",
    "assert_traces_replay",
    "census",
    "cost_of",
    "examples",
    "explore",
    "judge",
    "load",
    "load_plain",
    "load_source",
    "protocols_in",
    "replay",
    "running_on",
    "snapshot",
]
