"""The names that `import mcheck` gives."""

import mcheck.ltl as ltl
from mcheck._api import check, replay, run, simulate, state_graph, verify
from mcheck._results.graph import StateGraph
from mcheck._results.result import PropertyResult, Replay, Result, Step, Trace
from mcheck._runtime.errors import ModelError
from mcheck._runtime.execution import choose, require, select
from mcheck._short_form import scenario
from mcheck._spec.agent import Agent
from mcheck._spec.capture import capture
from mcheck._spec.decorators import (
    Fairness,
    action,
    at_end,
    constraint,
    eventually,
    fault,
    invariant,
    on,
    refines,
    sometimes,
    timer,
    transition,
)
from mcheck._spec.network import Network
from mcheck._spec.process import process, wait_until
from mcheck._spec.protocol import Protocol
from mcheck._spec.scenario import Scenario
from mcheck._spec.symmetric import Identity, Symmetric
from mcheck._spec.tool import tool

__all__ = [
    "Agent",
    "Fairness",
    "Identity",
    "ModelError",
    "Network",
    "PropertyResult",
    "Protocol",
    "Replay",
    "Result",
    "Scenario",
    "StateGraph",
    "Step",
    "Symmetric",
    "Trace",
    "action",
    "at_end",
    "capture",
    "check",
    "choose",
    "constraint",
    "eventually",
    "fault",
    "invariant",
    "ltl",
    "on",
    "process",
    "refines",
    "replay",
    "require",
    "run",
    "scenario",
    "select",
    "simulate",
    "sometimes",
    "state_graph",
    "timer",
    "tool",
    "transition",
    "verify",
    "wait_until",
]
