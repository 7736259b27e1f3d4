---- MODULE election ----
\* Twin of models/libraries/election.py. No message is sent twice, so the network is a set.
EXTENDS Integers
CONSTANTS N, Terms
VARIABLES term, votes, net
Nodes == 1 .. N
Message(kind, from, to, t) == [kind |-> kind, from |-> from, to |-> to, term |-> t]

Init == term = [n \in Nodes |-> 0] /\ votes = [n \in Nodes |-> 0] /\ net = {}
Stand(n) == /\ term[n] < Terms /\ term' = [term EXCEPT ![n] = @ + 1] /\ votes' = [votes EXCEPT ![n] = 1]
            /\ net' = net \cup {Message("request", n, peer, term[n] + 1) : peer \in Nodes \ {n}}
Receive(m) ==
    IF m.kind = "request" /\ m.term > term[m.to]
    THEN /\ term' = [term EXCEPT ![m.to] = m.term] /\ votes' = [votes EXCEPT ![m.to] = 0]
         /\ net' = (net \ {m}) \cup {Message("vote", m.to, m.from, m.term)}
    ELSE /\ votes' = IF m.kind = "vote" /\ m.term = term[m.to] THEN [votes EXCEPT ![m.to] = @ + 1] ELSE votes
         /\ net' = net \ {m} /\ UNCHANGED term
Spec == Init /\ [][(\E n \in Nodes : Stand(n)) \/ \E m \in net : Receive(m)]_<<term, votes, net>>

OneLeaderATerm == \A a, b \in Nodes : a # b /\ 2 * votes[a] > N /\ 2 * votes[b] > N => term[a] # term[b]
NoMessageFromTheFuture == \A m \in net : m.term <= term[m.from]
====
