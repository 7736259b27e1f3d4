---- MODULE token_ring ----
\* Twin of models/ports/token_ring.py. One fairness condition is enough, and costs TLC less than N.
EXTENDS Integers
CONSTANTS N, M
VARIABLE c

Init == c \in [1 .. N -> 0 .. M - 1]
Create == c[1] = c[N] /\ c' = [c EXCEPT ![1] = (@ + 1) % M]
HandOn(i) == c[i] # c[i - 1] /\ c' = [c EXCEPT ![i] = c[i - 1]]
Next == Create \/ \E i \in 2 .. N : HandOn(i)
Spec == Init /\ [][Next]_c /\ WF_c(Next)

Unique == LET behind == (c[1] - 1) % M
          IN \E cut \in 0 .. N : \A i \in 1 .. N : c[i] = IF i <= cut THEN c[1] ELSE behind
Stabilises == <>Unique
StaysStable == [][Unique => Unique']_c
====
