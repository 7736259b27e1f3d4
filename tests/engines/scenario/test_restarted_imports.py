"""A restart imports the user's modules again, so what they drew at import would be drawn anew."""

import pytest

PROGRAM = """
import datetime, os, random, time, uuid
from mcheck import Scenario, at_end, process, tool

class Client:
    def __init__(self):
        self.key = {value}

CLIENT, UNUSED = Client(), uuid.uuid4()

class Charge(Scenario):
    def __init__(self):
        self.keys = tool(set())

    @process(crashes={crashes})
    def job(self):
        self.keys.add(CLIENT.key)

    @at_end
    def once(self):
        return len(self.keys) == 1
"""


@pytest.mark.parametrize("value", ["uuid.uuid4()", "time.time()", "datetime.datetime.now()", "os.getpid()"])
def test_a_value_that_was_drawn_is_refused_after_a_restart(value, write, python):
    done = python("-m", "mcheck", "verify", write(text=PROGRAM.format(value=value, crashes=1)))
    assert done.returncode == 2 and "uses CLIENT in p after job has been killed" in done.stderr


@pytest.mark.parametrize(("value", "crashes"), [("random.Random(7).random()", 1), ("uuid.uuid4()", 0)])
def test_one_that_is_the_same_or_is_never_restarted_holds(value, crashes, write, python):
    done = python("-m", "mcheck", "verify", write(text=PROGRAM.format(value=value, crashes=crashes)))
    assert done.returncode == 0, done.stdout + done.stderr
