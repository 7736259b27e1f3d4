"""Forces steps onto one of the ways that the graph engine has to run them."""

import contextlib
import functools
import math
from unittest import mock

from mcheck._engines.graph.compiling import compiled, starts
from mcheck._engines.graph.search import helpers
from mcheck._engines.graph.translating import machine

MACHINES = ["machine", "machine without paths"]


@contextlib.contextmanager
def running_on(engine):
    """`engine` is "python", "helpers" or one of MACHINES, which take over after a step's first run."""
    if engine == "helpers":
        with left_to_helpers():
            yield
        return
    recording = functools.partial(machine.Machine, records=engine == "machine")
    with (
        mock.patch.object(compiled, "_WARM_UP", math.inf if engine == "python" else 0),
        mock.patch.object(machine, "Machine", recording),
        mock.patch.object(starts.InitialStates, "_translated", lambda _: None)
        if engine == "python"
        else contextlib.nullcontext(),
    ):
        yield


@contextlib.contextmanager
def left_to_helpers():
    """With several threads, steps run in Python, and forks take all but the end of every level."""
    claims = helpers._claims

    def claiming(queue, first=None, last=None):
        return claims(queue, first) if last is None else [last]

    with (
        mock.patch.object(compiled, "_WARM_UP", 0),
        mock.patch.object(compiled.Compiled, "_translate", lambda *_: False),
        mock.patch.object(helpers.Pace, "cost", property(lambda _: 1e-2, lambda *_: None), create=True),
        mock.patch.object(helpers.Helpers, "_wanted", lambda self, _: self._most),
        mock.patch.object(helpers, "_claims", claiming),
    ):
        yield


def assert_the_machine_was_right(result):
    """A run in which Python catches the machine out starts again without it, and so hides the fault."""
    assert not [note for note in result.notes if "bug in mcheck" in note]


def cost_of(result, name):
    (cost,) = [cost for cost in result.profile if cost.name.endswith(f".{name}")]
    return cost
