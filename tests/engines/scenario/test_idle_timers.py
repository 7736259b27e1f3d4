"""A call outlasts few rounds of a library's idle timer in the main search, and many in the thorough one."""

import json

import pytest

LIBRARY = """
import asyncio

class Keeper:
    rounds = 0

    async def maintain(self):
        while True:
            await asyncio.sleep(60)
            self.rounds += 1
"""
PROGRAM = """
import asyncio
from keepers import Keeper
from mcheck import Scenario, process, tool

class Service:
    async def ping(self):
        pass

class Slow(Scenario, preemptions=1):
    @process
    async def main(self):
        keeper = Keeper()
        task = asyncio.create_task(keeper.maintain())
        await tool(Service()).ping()
        assert keeper.rounds < {most}
"""


@pytest.mark.parametrize("most", [10, 200])
def test_what_many_rounds_bring_about_is_found_and_replayed(most, write, python):
    folder = write("site-packages/keepers.py", LIBRARY).parent
    environment = {"PYTHONPATH": str(folder)}
    done = python("-m", "mcheck", "verify", write(text=PROGRAM.format(most=most)), "--json", env=environment)
    [result] = json.loads(done.stdout)["results"]
    assert result["verdict"] == "violated" and (result["depth"] < 200) == (most == 10)
    [trace] = folder.parent.glob("mcheck-out/*.json")
    assert python("-m", "mcheck", "replay", trace, env=environment).returncode == 1
