"""Lamport's mutex with one `receive` for each channel, and two ways to name the channels."""

from itertools import permutations

from lamport_mutex import LamportMutex

from mcheck import action


class _ByChannel(LamportMutex):
    """Without the invariants that read every channel, whose cost would hide that of the domain."""

    bounded_network = None
    type_ok = None

    def deliver(self, channel):
        sender, recipient = channel
        LamportMutex.receive(self, recipient, sender)


class ConstantChannels(_ByChannel):
    """For three processes only."""

    @action(channel=list(permutations(range(3), 2)))
    def receive(self, channel):
        self.deliver(channel)


class ListedChannels(_ByChannel):
    @action(channel=lambda s: list(s.net))
    def receive(self, channel):
        self.deliver(channel)
