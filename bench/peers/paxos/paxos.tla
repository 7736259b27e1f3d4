---- MODULE paxos ----
\* Single-decree Paxos, monotonic message set (one set per message kind).
\* Quorums are enumerated here; the other encodings count instead, which cross-checks both.
EXTENDS Integers, FiniteSets, TLC
CONSTANTS N, V, B, none  \* N, V: the sets of acceptors and values; B: the number of ballots
VARIABLES promised, vbal, vval, m1a, m1b, m2a, m2b
Bal == 0 .. B - 1
Quorums == {S \in SUBSET N : Cardinality(S) = Cardinality(N) \div 2 + 1}

Init == /\ promised = [a \in N |-> -1] /\ vbal = [a \in N |-> -1] /\ vval = [a \in N |-> none]
        /\ m1a = {} /\ m1b = {} /\ m2a = {} /\ m2b = {}
Prepare(b) == m1a' = m1a \cup {b} /\ UNCHANGED <<promised, vbal, vval, m1b, m2a, m2b>>
Promise(a, b) ==
  /\ b \in m1a /\ b > promised[a]
  /\ promised' = [promised EXCEPT ![a] = b]
  /\ m1b' = m1b \cup {<<a, b, vbal[a], vval[a]>>}
  /\ UNCHANGED <<vbal, vval, m1a, m2a, m2b>>
Safe(b, v) == \E S \in Quorums :
  LET R == {m \in m1b : m[2] = b /\ m[1] \in S}
  IN /\ {m[1] : m \in R} = S
     /\ \E top \in R : (top[3] = -1 \/ top[4] = v) /\ \A m \in R : m[3] <= top[3]
Propose(b, v) ==
  /\ \A m \in m2a : m[1] # b
  /\ Safe(b, v) = TRUE  \* "= TRUE": one successor, not one per witness
  /\ m2a' = m2a \cup {<<b, v>>}
  /\ UNCHANGED <<promised, vbal, vval, m1a, m1b, m2b>>
Accept(a, b, v) ==
  /\ b >= promised[a] /\ <<b, v>> \in m2a
  /\ promised' = [promised EXCEPT ![a] = b] /\ vbal' = [vbal EXCEPT ![a] = b] /\ vval' = [vval EXCEPT ![a] = v]
  /\ m2b' = m2b \cup {<<a, b, v>>}
  /\ UNCHANGED <<m1a, m1b, m2a>>
Next == \E b \in Bal : \/ Prepare(b)
                       \/ \E a \in N : Promise(a, b)
                       \/ \E v \in V : Propose(b, v) \/ \E a \in N : Accept(a, b, v)
Chosen == {p \in m2a : \E S \in Quorums : \A a \in S : <<a, p[1], p[2]>> \in m2b}
Inv == Cardinality({p[2] : p \in Chosen}) <= 1
Sym == Permutations(N) \cup Permutations(V)
====
