"""Whatever order of events a protocol finds in an asyncio program, a scenario finds too."""

import importlib.util
from pathlib import Path

import pytest
from generated_programs import outcomes, reduced

from mcheck import Scenario, at_end, process, tool
from mcheck._engines.scenario.world.kernel import world

_spec = importlib.util.spec_from_file_location(
    "played_programs", Path(__file__).parents[2] / "runtime/event_loop/test_against_asyncio.py"
)
played = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(played)

ONE_CALL = [program for program in played.PROGRAMS if played.calls_in(program) == 1]


class Played(Scenario):
    def __init__(self, program=()):
        self.program, self.service, self.log = program, tool(played.Service()), []

    @process
    async def main(self):
        await played.play(self.program, self.service.call, self.log)

    @at_end
    def report(self):
        world.assumed.add(f"outcome {tuple(self.log)}")
        return True


@pytest.mark.slow
@pytest.mark.parametrize("program", [*played.SMALL.values(), *ONE_CALL[:8]], ids=lambda _: "")
def test_every_order_that_a_protocol_finds_is_found(program):
    expected = {"no_deadlock" if log is None else f"outcome {log}" for log in played.explored(program)}
    [found] = outcomes(Played, program, reduced(None))
    assert expected <= found, program
