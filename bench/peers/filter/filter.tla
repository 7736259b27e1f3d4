---- MODULE filter ----
\* Peterson's filter lock, scanning in index order (so not symmetric).
EXTENDS Integers
CONSTANT N  \* the number of processes
VARIABLES pc, level, k, victim
Proc == 0 .. N - 1
Init == /\ pc = [i \in Proc |-> "raise"] /\ level = [i \in Proc |-> 0] /\ k = [i \in Proc |-> 0]
        /\ victim = [l \in 1 .. N - 1 |-> -1]
Go(i, p, n) == pc' = [pc EXCEPT ![i] = p] /\ k' = [k EXCEPT ![i] = n]
Pass(i) == Go(i, IF level[i] = N - 1 THEN "critical" ELSE "raise", 0)
Rescan(i) == Go(i, "scan", IF i = 0 THEN 1 ELSE 0)
Raise(i) == pc[i] = "raise" /\ level' = [level EXCEPT ![i] = @ + 1] /\ pc' = [pc EXCEPT ![i] = "yield"] /\ UNCHANGED <<k, victim>>
Yield(i) == pc[i] = "yield" /\ victim' = [victim EXCEPT ![level[i]] = i] /\ Rescan(i) /\ UNCHANGED level
Scan(i) == /\ pc[i] = "scan"
           /\ LET n == IF k[i] + 1 = i THEN k[i] + 2 ELSE k[i] + 1
              IN IF level[k[i]] >= level[i] THEN Go(i, "check", 0) ELSE IF n = N THEN Pass(i) ELSE Go(i, "scan", n)
           /\ UNCHANGED <<level, victim>>
Check(i) == pc[i] = "check" /\ (IF victim[level[i]] = i THEN Rescan(i) ELSE Pass(i)) /\ UNCHANGED <<level, victim>>
Leave(i) == pc[i] = "critical" /\ level' = [level EXCEPT ![i] = 0] /\ pc' = [pc EXCEPT ![i] = "raise"] /\ UNCHANGED <<k, victim>>
Next == \E i \in Proc : Raise(i) \/ Yield(i) \/ Scan(i) \/ Check(i) \/ Leave(i)
Inv == \A i \in Proc : pc[i] = "critical" => \A j \in Proc : j = i \/ pc[j] # "critical"
====
