"""A policy is corrected while responders are drafting replies from the old version.

Nothing drafted on a superseded policy may reach the outbox, and a correction must notify exactly the
agents that hold the old version. `PolicyDesk` is ordinary code. The protocol keeps its own record of
who was handed what, so the properties do not take the desk's word for it.
"""

from dataclasses import dataclass

from mcheck import Protocol, at_end, invariant, process, sometimes, tool, transition

RESPONDERS = ("email", "chat")


@dataclass(frozen=True)
class Policy:
    text: str
    version: int


class PolicyDesk:
    def __init__(self, text: str) -> None:
        self.policy = Policy(text, 1)
        self.holders: dict[str, int] = {}  # the version that each agent last fetched
        self.outbox: list[tuple[str, str]] = []

    def fetch(self, agent: str) -> Policy:
        self.holders[agent] = self.policy.version
        return self.policy

    def correct(self, text: str) -> set[str]:
        """Replace the policy, and give the agents to notify."""
        self.policy = Policy(text, self.policy.version + 1)
        return set(self.holders)

    def send(self, agent: str, reply: str, version: int) -> bool:
        if version != self.policy.version:
            return False
        self.outbox.append((agent, reply))
        return True


def draft(policy: Policy) -> str:
    return f"You can return it within {policy.text}."


class VersionedPolicy(Protocol):
    desk_class = PolicyDesk

    def __init__(self) -> None:
        self.desk = tool(self.desk_class("30 days"))
        self.holding: set[str] = set()
        self.held_old_policy: set[str] = set()
        self.told: set[str] = set()
        self.redrafted = False

    @process(me=RESPONDERS)
    def responder(self, me: str) -> None:
        while True:
            policy = self.desk.fetch(me)
            self.holding.add(me)
            if self.desk.send(me, draft(policy), policy.version):
                return
            self.redrafted = True

    @process
    def owner(self) -> None:
        self.told = self.desk.correct("14 days")
        self.held_old_policy = set(self.holding)

    @transition
    def nothing_stale_is_sent(self, before: "VersionedPolicy") -> None:
        for agent, reply in self.desk.outbox[len(before.desk.outbox) :]:
            assert reply == draft(self.desk.policy), f"{agent} sent a reply from a superseded policy"

    @invariant
    def exactly_the_holders_are_told(self) -> None:
        held, told = sorted(self.held_old_policy), sorted(self.told)
        assert held == told, f"{held} held the old policy, but {told} were told"

    @at_end
    def everyone_is_answered(self) -> bool:
        return sorted(agent for agent, _ in self.desk.outbox) == sorted(RESPONDERS)

    @sometimes
    def a_reply_is_redrafted(self) -> bool:
        return self.redrafted


class TrustingDesk(PolicyDesk):
    def send(self, agent: str, reply: str, version: int) -> bool:
        self.outbox.append((agent, reply))
        return True


class NoVersionCheck(VersionedPolicy, violates="nothing_stale_is_sent"):
    """The correction lands between a responder's fetch and its send."""

    desk_class = TrustingDesk


class HastyDesk(PolicyDesk):
    def send(self, agent: str, reply: str, version: int) -> bool:
        self.outbox.append((agent, reply))
        return version == self.policy.version


class RejectedButSent(VersionedPolicy, violates="nothing_stale_is_sent"):
    """The caller is told no, so a test of the return value passes. The reply has gone out."""

    desk_class = HastyDesk


class ForgetfulDesk(PolicyDesk):
    def fetch(self, agent: str) -> Policy:
        self.holders = {agent: self.policy.version}
        return self.policy


class MissedHolder(VersionedPolicy, violates="exactly_the_holders_are_told"):
    """The desk remembers only the last agent to fetch."""

    desk_class = ForgetfulDesk
