---- MODULE huang ----
\* Twin of models/ports/huang.py. Weights are whole multiples of the finest that a step can make. 0 is the leader.
EXTENDS Integers, Sequences
CONSTANTS Workers, Finest
VARIABLES active, weight, inbox
vars == <<active, weight, inbox>>
Procs == 0 .. Workers
One == 2 * Finest

Init == /\ active = [p \in Procs |-> p = 0] /\ weight = [p \in Procs |-> IF p = 0 THEN One ELSE 0]
        /\ inbox = [p \in Procs |-> <<>>]
Send(p, q) == /\ active[p] /\ weight' = [weight EXCEPT ![p] = @ \div 2] /\ UNCHANGED active
              /\ inbox' = [inbox EXCEPT ![q] = Append(@, weight[p] \div 2)]
Receive(p) == \E i \in 1 .. Len(inbox[p]) :
                  /\ weight' = [weight EXCEPT ![p] = @ + inbox[p][i]] /\ active' = [active EXCEPT ![p] = @ \/ p # 0]
                  /\ inbox' = [inbox EXCEPT ![p] = SubSeq(@, 1, i - 1) \o SubSeq(@, i + 1, Len(@))]
GoIdle(p) == /\ active[p] /\ active' = [active EXCEPT ![p] = FALSE]
             /\ IF p = 0 THEN UNCHANGED <<weight, inbox>>
                ELSE weight' = [weight EXCEPT ![p] = 0] /\ inbox' = [inbox EXCEPT ![0] = Append(@, weight[p])]
Next == \E p \in Procs : Receive(p) \/ GoIdle(p) \/ \E q \in Procs : Send(p, q)
Spec == Init /\ [][Next]_vars /\ \A p \in Procs : WF_vars(Receive(p)) /\ WF_vars(GoIdle(p))

NotTooFine == \A p \in Procs : weight[p] % 2 = 0
Total(box) == LET sum[i \in 0 .. Len(box)] == IF i = 0 THEN 0 ELSE sum[i - 1] + box[i] IN sum[Len(box)]
WeightsAddUp == Total([p \in 1 .. Workers + 1 |-> weight[p - 1] + Total(inbox[p - 1])]) = One
Detected == ~active[0] /\ weight[0] = One
Terminated == \A p \in Procs : ~active[p] /\ inbox[p] = <<>>
Safe == [](Detected => []Terminated)
Live == Terminated ~> Detected
====
