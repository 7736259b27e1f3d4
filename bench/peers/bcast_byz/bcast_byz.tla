---- MODULE bcast_byz ----
\* Twin of models/ports/bcast_byz.py.
EXTENDS Naturals, FiniteSets
CONSTANTS N, T, F
VARIABLES faulty, pc, heard, sent
vars == <<faulty, pc, heard, sent>>
Procs == 0 .. N - 1
Correct == Procs \ faulty

Init == /\ faulty \in {S \in SUBSET Procs : Cardinality(S) = F}
        /\ pc \in [Procs -> {"V0", "V1"}] /\ heard = [p \in Procs |-> {}] /\ sent = {}
Step(senders) == \E p \in Correct : \E new \in SUBSET senders :
  LET count == Cardinality(heard[p] \cup new)
  IN /\ \/ /\ pc[p] = "V1" \/ (pc[p] = "V0" /\ N - 2 * T <= count /\ count < N - T)
           /\ pc' = [pc EXCEPT ![p] = "SE"]
        \/ /\ pc[p] # "AC" /\ count >= N - T
           /\ pc' = [pc EXCEPT ![p] = "AC"]
     /\ heard' = [heard EXCEPT ![p] = @ \cup new]
     /\ sent' = sent \cup {p}
     /\ UNCHANGED faulty
Next == Step(sent \cup faulty)  \* which includes every honest step
Spec == Init /\ [][Next]_vars /\ WF_vars(Step(sent))

Everyone(at) == \A p \in Correct : pc[p] = at
Correctness == Everyone("V1") ~> Everyone("AC")
Relay == (\E p \in Correct : pc[p] = "AC") ~> Everyone("AC")
Unforgeable == [][Everyone("V0") => Everyone("V0")']_vars
====
