"""Three agents vote on a payment. Can two of them commit different decisions?

A majority vote can, and so can its most popular fix. The third version cannot.
"""

from itertools import combinations

from mcheck import Identity, Protocol, Symmetric, action, choose, fault, invariant, require, sometimes


class NaiveVote(Protocol, violates="agreement"):
    """Whoever times out starts a new round, and commits once a majority has voted in it."""

    def __init__(self, n: int = 3, rounds: int = 2) -> None:
        self.agents = Symmetric("agent", n)
        self.majority = n // 2 + 1
        self.rounds = range(rounds)
        self.proposals: list[tuple[Identity, str]] = []  # the leader and value of each round so far
        self.voted: set[tuple[Identity, int]] = set()
        self.sent: set[tuple[Identity, int]] = set()  # the votes that have not been lost
        self.committed: dict[Identity, str] = {}

    @action(leader=lambda s: s.agents)
    def start_round(self, leader: Identity) -> None:
        round = len(self.proposals)
        require(round in self.rounds and leader not in self.committed)
        self.proposals.append((leader, self.pick_value(leader, round)))
        self.vote(leader, round)

    def pick_value(self, leader: Identity, round: int) -> str:
        return choose(["pay", "refuse"], "value")

    @action(agent=lambda s: s.agents, round=lambda s: s.rounds)
    def vote(self, agent: Identity, round: int) -> None:
        require((agent, round) not in self.voted and round < len(self.proposals))
        self.voted.add((agent, round))
        self.sent.add((agent, round))

    @fault(vote=lambda s: s.sent)
    def lose(self, vote: tuple[Identity, int]) -> None:
        self.sent.remove(vote)

    @action(round=lambda s: s.rounds)
    def commit(self, round: int) -> None:
        require(sum((agent, round) in self.sent for agent in self.agents) >= self.majority)
        leader, value = self.proposals[round]
        require(leader not in self.committed)
        self.committed[leader] = value

    @invariant
    def agreement(self) -> None:
        assert len(set(self.committed.values())) <= 1, "two agents committed different values"

    @sometimes
    def someone_commits(self) -> bool:
        return bool(self.committed)


class HighestRound(NaiveVote, violates="agreement"):
    """The popular fix: vote only for the highest round seen. An earlier round may have won already."""

    def __init__(self, n: int = 3, rounds: int = 2) -> None:
        super().__init__(n, rounds)
        self.highest = dict.fromkeys(self.agents, 0)

    def vote(self, agent: Identity, round: int) -> None:
        require(round >= self.highest[agent])
        super().vote(agent, round)
        self.highest[agent] = round


class AdoptAccepted(HighestRound):
    """The real fix: a leader first asks a majority, and adopts the latest value that they voted for."""

    def pick_value(self, leader: Identity, round: int) -> str:
        asked = choose(map(frozenset, combinations(self.agents, self.majority)), "asked")
        for agent in asked:
            self.highest[agent] = round  # a promise to vote in no earlier round
        for earlier in reversed(range(round)):
            if any((agent, earlier) in self.voted for agent in asked):
                return self.proposals[earlier][1]
        return super().pick_value(leader, round)
