---- MODULE filter_sym ----
\* Peterson's filter lock, scanning in any order (symmetric).
EXTENDS Integers, FiniteSets, TLC
CONSTANTS N, none  \* N: the set of processes
VARIABLES pc, level, todo, victim
Top == Cardinality(N) - 1
Init == /\ pc = [i \in N |-> "raise"] /\ level = [i \in N |-> 0] /\ todo = [i \in N |-> {}]
        /\ victim = [l \in 1 .. Top |-> none]
Go(i, p, S) == pc' = [pc EXCEPT ![i] = p] /\ todo' = [todo EXCEPT ![i] = S]
Pass(i) == Go(i, IF level[i] = Top THEN "critical" ELSE "raise", {})
Rescan(i) == Go(i, "scan", N \ {i})
Raise(i) == pc[i] = "raise" /\ level' = [level EXCEPT ![i] = @ + 1] /\ pc' = [pc EXCEPT ![i] = "yield"] /\ UNCHANGED <<todo, victim>>
Yield(i) == pc[i] = "yield" /\ victim' = [victim EXCEPT ![level[i]] = i] /\ Rescan(i) /\ UNCHANGED level
Scan(i, j) == /\ IF level[j] >= level[i] THEN Go(i, "check", {})
                 ELSE IF todo[i] = {j} THEN Pass(i) ELSE Go(i, "scan", todo[i] \ {j})
              /\ UNCHANGED <<level, victim>>
Check(i) == pc[i] = "check" /\ (IF victim[level[i]] = i THEN Rescan(i) ELSE Pass(i)) /\ UNCHANGED <<level, victim>>
Leave(i) == pc[i] = "critical" /\ level' = [level EXCEPT ![i] = 0] /\ pc' = [pc EXCEPT ![i] = "raise"] /\ UNCHANGED <<todo, victim>>
Next == \E i \in N : Raise(i) \/ Yield(i) \/ (\E j \in todo[i] : Scan(i, j)) \/ Check(i) \/ Leave(i)
Inv == \A i \in N : pc[i] = "critical" => \A j \in N : j = i \/ pc[j] # "critical"
Sym == Permutations(N)
====
