---- MODULE ewd998_refines ----
\* Twin of Refines in models/ports/temporal.py.
EXTENDS ewd998
Spec == Init /\ [][Next]_<<active, black, counter, pending, token>> /\ WF_<<active, black, counter, pending, token>>(System)

Seen == <<active, pending, Detected>>
Stops(i) == /\ active[i] /\ active' = [active EXCEPT ![i] = FALSE] /\ UNCHANGED pending
            /\ Detected' \in {Detected, Terminated'}
Sends(i, j) == active[i] /\ pending' = [pending EXCEPT ![j] = @ + 1] /\ UNCHANGED active /\ Detected' = Detected
Wakes(i) == /\ pending[i] > 0 /\ pending' = [pending EXCEPT ![i] = @ - 1] /\ active' = [active EXCEPT ![i] = TRUE]
            /\ Detected' = Detected
Detects == Terminated /\ Detected' /\ UNCHANGED <<active, pending>>
Abstract == /\ (Detected => Terminated) /\ \A i \in Nodes : pending[i] = 0
            /\ [][Detects \/ \E i \in Nodes : Stops(i) \/ Wakes(i) \/ \E j \in Nodes : Sends(i, j)]_Seen
            /\ []<>(~Terminated \/ Detected)  \* weak fairness of Detects, which disables itself
====
