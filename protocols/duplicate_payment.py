"""A payment is authorised twice, although every agent agrees on it.

A client that hears nothing sends its request again, perhaps to another agent. Whoever gets a request
puts a decision to the vote, and with a majority for "pay" tells the bank. Agreement says that all
decisions on a payment are the same. It does not say that only one agent acts on them, or only once.
"""

from dataclasses import dataclass

from mcheck import Agent, Identity, Network, Protocol, action, choose, invariant, on, require, sometimes


@dataclass(frozen=True)
class Propose:
    payment: int
    decision: str


@dataclass(frozen=True)
class Vote:
    payment: int
    decision: str


class Teller(Agent):
    """Backs one decision by one leader for each payment, for good."""

    durable: tuple[str, ...] = ("backed", "decided", "authorised")

    def __init__(self) -> None:
        self.backed: dict[int, object] = {}
        self.votes: dict[int, frozenset[Identity]] = {}  # for the payments that it leads
        self.decided: dict[int, str] = {}
        self.authorised: list[int] = []  # what the bank has had from this agent

    def backs(self, proposal: Propose, leader: Identity) -> bool:
        ballot = (proposal.decision, leader)
        return self.backed.setdefault(proposal.payment, ballot) == ballot

    def lead(self, proposal: Propose) -> None:
        require(self.backs(proposal, self.id))
        self.votes[proposal.payment] = frozenset({self.id})
        self.broadcast(proposal)

    @on(Propose)
    def on_propose(self, message: Propose, sender: Identity) -> None:
        if self.backs(message, sender):
            self.send(sender, Vote(message.payment, message.decision))

    @on(Vote)
    def on_vote(self, message: Vote, sender: Identity) -> None:
        if message.payment in self.votes:
            self.votes[message.payment] |= {sender}
            if 2 * len(self.votes[message.payment]) > len(self.peers) + 1:
                del self.votes[message.payment]
                self.commit(message.payment, message.decision)

    def commit(self, payment: int, decision: str) -> None:
        self.decided[payment] = decision
        if decision == "pay" and payment not in self.authorised:
            self.authorised.append(payment)


class PayOnce(Protocol):
    teller = Teller

    def __init__(self, n: int = 3, payments: int = 1, requests: int = 2) -> None:
        self.net = self.network()
        self.agents = self.net.spawn(self.teller, n, symmetric=True, name="agent")
        self.requests_left = dict.fromkeys(range(payments), requests)

    def network(self) -> Network:
        return Network(drops=1, duplicates=1, crashes=1)

    @action(agent=lambda s: s.agents, payment=lambda s: s.requests_left)
    def request(self, agent: Identity, payment: int) -> None:
        require(self.requests_left[payment] > 0)
        self.requests_left[payment] -= 1
        self.agents[agent].lead(Propose(payment, choose(["pay", "refuse"], "decision")))

    @invariant(payment=lambda s: s.requests_left)
    def agreement(self, payment: int) -> bool:
        return len({agent.decided.get(payment) for agent in self.agents.values()} - {None}) <= 1

    @invariant(payment=lambda s: s.requests_left)
    def one_agent_authorises(self, payment: int) -> None:
        count = sum(payment in agent.authorised for agent in self.agents.values())
        assert count <= 1, f"{count} agents authorised the payment"

    @invariant(agent=lambda s: s.agents)
    def nobody_authorises_twice(self, agent: Identity) -> None:
        authorised = self.agents[agent].authorised
        assert len(authorised) == len(set(authorised)), "an agent authorised one payment twice"

    @sometimes
    def someone_authorises(self) -> bool:
        return any(agent.authorised for agent in self.agents.values())


class ValueTeller(Teller):
    def backs(self, proposal: Propose, leader: Identity) -> bool:
        return self.backed.setdefault(proposal.payment, proposal.decision) == proposal.decision


class VoteOnTheValue(PayOnce, violates="one_agent_authorises"):
    """Agents back a decision, whoever proposes it. Two leaders both win with "pay"."""

    teller = ValueTeller

    def network(self) -> Network:
        return Network()


class AgreementIsNotEnough(VoteOnTheValue):
    """The same broken design passes if agreement is all that is asked of it."""

    one_agent_authorises = None  # type: ignore[assignment]


class EagerTeller(Teller):
    def commit(self, payment: int, decision: str) -> None:
        self.decided[payment] = decision
        if decision == "pay":
            self.authorised.append(payment)


class RetriedRequest(PayOnce, violates="nobody_authorises_twice"):
    """The retry reaches the same leader, which wins again and does not look at what it has paid."""

    teller = EagerTeller

    def network(self) -> Network:
        return Network()


class ForgetfulTeller(Teller):
    durable = ("decided", "authorised")


class ForgottenVote(PayOnce, violates="one_agent_authorises"):
    """An agent restarts, forgets whom it backed, and backs a second leader."""

    teller = ForgetfulTeller

    def network(self) -> Network:
        return Network(crashes=1)
