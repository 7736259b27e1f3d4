"""Two threads emit together, and both remove a handler that was registered with `once`.

LINK
buggy: pyee==8.1.0
fixed: pyee==9.0.4
violates: no_exceptions
"""

from pyee import EventEmitter

from mcheck import Scenario, process


class Check(Scenario, watch="pyee", preemptions=2):
    def __init__(self):
        self.emitter = EventEmitter()
        self.emitter.once("ready", lambda: None)

    @process(me=("a", "b"))
    def thread(self, me):
        self.emitter.emit("ready")
