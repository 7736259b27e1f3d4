"""The user's own application races as much after `pip install .` as before."""

import json

APPLICATION = """\
class Webhooks:
    def __init__(self):
        self.seen, self.credited = set(), []

    def handle(self, event):
        if event not in self.seen:
            self.credited.append(event)
            self.seen.add(event)
"""
CHECK = """\
import shop
from mcheck import Scenario, at_end, process


class DeliveredTwice(Scenario, violates="credited_once"):
    def __init__(self):
        self.app = shop.Webhooks()

    @process(me=(1, 2))
    def request(self, me):
        self.app.handle("evt_1")

    @at_end
    def credited_once(self):
        return len(self.app.credited) == 1
"""


def test_both_requests_can_find_the_event_unseen(write, python):
    packages = write("site-packages/shop.py", APPLICATION).parent.resolve()
    done = python(
        "-m", "mcheck", "verify", write("it.py", CHECK), "--json", env={"PYTHONPATH": str(packages)}
    )
    [result] = json.loads(done.stdout)["results"]
    assert result["verdict"] == "violated" and result["as_expected"]
