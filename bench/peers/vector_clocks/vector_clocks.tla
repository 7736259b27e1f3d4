---- MODULE vector_clocks ----
\* Twin of models/libraries/vector_clocks.py.
EXTENDS Integers
CONSTANTS N, Events
VARIABLES clock, inbox
R == 1 .. N
Max(a, b) == IF a > b THEN a ELSE b

Init == clock = [r \in R |-> [s \in R |-> 0]] /\ inbox = [r \in R |-> <<>>]
Tick(r) == clock[r][r] < Events /\ clock' = [clock EXCEPT ![r][r] = @ + 1] /\ UNCHANGED inbox
Send(r, to) == r # to /\ inbox[to] = <<>> /\ inbox' = [inbox EXCEPT ![to] = clock[r]] /\ UNCHANGED clock
Merge(r) == /\ inbox[r] # <<>> /\ inbox' = [inbox EXCEPT ![r] = <<>>]
            /\ clock' = [clock EXCEPT ![r] = [s \in R |-> Max(@[s], inbox[r][s])]]
Spec == Init /\ [][\E r \in R : Tick(r) \/ Merge(r) \/ \E to \in R : Send(r, to)]_<<clock, inbox>>

NobodyKnowsTheFuture == \A r, s \in R : clock[r][s] <= clock[s][s] /\ (inbox[r] # <<>> => inbox[r][s] <= clock[s][s])
====
