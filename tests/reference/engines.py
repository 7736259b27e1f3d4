"""Forces steps onto one of the ways that the graph engine has to run them."""

import contextlib
import functools
import math
from unittest import mock

from mcheck._engines.graph.compiling import compiled, starts
from mcheck._engines.graph.translating import machine

MACHINES = ["machine", "machine without paths"]


@contextlib.contextmanager
def running_on(engine):
    """`engine` is "python" or one of MACHINES, which take over after a step's first run."""
    recording = functools.partial(machine.Machine, records=engine == "machine")
    with (
        mock.patch.object(compiled, "_WARM_UP", math.inf if engine == "python" else 0),
        mock.patch.object(machine, "Machine", recording),
        mock.patch.object(starts.InitialStates, "_translated", lambda _: None)
        if engine == "python"
        else contextlib.nullcontext(),
    ):
        yield


def assert_the_machine_was_right(result):
    """A run in which Python catches the machine out starts again without it, and so hides the fault."""
    assert not [note for note in result.notes if "bug in mcheck" in note]


def cost_of(result, name):
    (cost,) = [cost for cost in result.profile if cost.name.endswith(f".{name}")]
    return cost
