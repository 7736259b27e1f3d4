"""A property that was never put to the test does not hold."""

from mcheck import Protocol, action, at_end, eventually, fault, sometimes

EXPECTED = {
    "Blinker": {"ends_off": "violated", "recovers": "violated", "breaks": "violated"},
    "OnlyFaults": {"states": 2, "turns_on": {"verdict": "violated", "steps": 0}},
    "Still": {"states": 1, "transitions": 0, "depth": 0, "never_fired": ["stay"], "ends_off": "holds"},
}


class _Lamp(Protocol):
    def __init__(self):
        self.on = False


class Blinker(_Lamp):
    @action
    def blink(self):
        self.on = not self.on

    @at_end
    def ends_off(self):
        return True

    @eventually(after=lambda s: s.on is None)
    def recovers(self):
        return True

    @sometimes
    def breaks(self):
        return self.on is None


class OnlyFaults(_Lamp):
    @fault
    def surge(self):
        self.on = True

    @eventually
    def turns_on(self):
        return self.on


class Still(_Lamp):
    @action
    def stay(self):
        self.on = False

    @at_end
    def ends_off(self):
        return not self.on
