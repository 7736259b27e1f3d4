---- MODULE span_tree ----
\* Twin of models/ports/span_tree.py.
EXTENDS Integers
CONSTANTS Far
VARIABLES mom, dist
Nodes == 1 .. 5
Edges == {{1, 2}, {1, 3}, {2, 3}, {2, 4}, {3, 4}, {3, 5}, {4, 5}}
Near == [n \in Nodes |-> {m \in Nodes : {n, m} \in Edges}]

Init == mom = [n \in Nodes |-> n] /\ dist = [n \in Nodes |-> IF n = 1 THEN 0 ELSE Far]
Next == \E n \in Nodes : \E m \in Near[n] : \E d \in dist[m] + 1 .. dist[n] - 1 :
            dist' = [dist EXCEPT ![n] = d] /\ mom' = [mom EXCEPT ![n] = m]
Spec == Init /\ [][Next]_<<mom, dist>> /\ WF_<<mom, dist>>(Next)

TypeOK == mom \in [Nodes -> Nodes] /\ dist \in [Nodes -> Nat]
Settled == \A n \in Nodes : \A m \in Near[n] : dist[n] - dist[m] <= 1
AtEnd == Settled => dist = <<0, 1, 1, 2, 2>> /\ \A n \in 2 .. 5 : mom[n] \in Near[n] /\ dist[n] = dist[mom[n]] + 1
Settles == <>Settled
====
