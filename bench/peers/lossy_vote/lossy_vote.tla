---- MODULE lossy_vote ----
\* Majority vote over an unordered, lossy network.
EXTENDS Integers, FiniteSets, TLC
CONSTANTS N, P, none  \* N, P: the sets of voters and proposers
VARIABLES phase, tally, voted, decided, net
Q == Cardinality(N) \div 2 + 1
Init == /\ phase = [p \in P |-> "idle"] /\ tally = [p \in P |-> 0]
        /\ voted = [a \in N |-> none] /\ decided = [a \in N |-> none] /\ net = {}
ToAll(kind, p) == {<<kind, p, a>> : a \in N}
Propose(p) == /\ phase[p] = "idle" /\ phase' = [phase EXCEPT ![p] = "collecting"]
              /\ net' = net \cup ToAll("ask", p) /\ UNCHANGED <<tally, voted, decided>>
OnAsk(p, a, rest) ==
  /\ IF voted[a] = none THEN voted' = [voted EXCEPT ![a] = p] /\ net' = rest \cup {<<"vote", p, a>>}
                        ELSE net' = rest /\ UNCHANGED voted
  /\ UNCHANGED <<phase, tally, decided>>
OnVote(p, rest) ==
  /\ tally' = IF phase[p] = "collecting" THEN [tally EXCEPT ![p] = @ + 1] ELSE tally
  /\ IF phase[p] = "collecting" /\ tally[p] + 1 = Q
     THEN phase' = [phase EXCEPT ![p] = "committed"] /\ net' = rest \cup ToAll("commit", p)
     ELSE net' = rest /\ UNCHANGED phase
  /\ UNCHANGED <<voted, decided>>
OnCommit(p, a, rest) == decided' = [decided EXCEPT ![a] = p] /\ net' = rest /\ UNCHANGED <<phase, tally, voted>>
Deliver(m) == CASE m[1] = "ask" -> OnAsk(m[2], m[3], net \ {m})
                [] m[1] = "vote" -> OnVote(m[2], net \ {m})
                [] m[1] = "commit" -> OnCommit(m[2], m[3], net \ {m})
Drop(m) == net' = net \ {m} /\ UNCHANGED <<phase, tally, voted, decided>>
Next == (\E p \in P : Propose(p)) \/ \E m \in net : Deliver(m) \/ Drop(m)
Inv == Cardinality({p \in P : phase[p] = "committed" \/ \E a \in N : decided[a] = p}) <= 1
Sym == Permutations(N) \cup Permutations(P)
====
