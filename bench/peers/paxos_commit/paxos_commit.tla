---- MODULE paxos_commit ----
\* Twin of WithTypeOK in models/ports/paxos_commit.py.
EXTENDS Integers, FiniteSets
CONSTANTS RM, Acceptors
VARIABLES rm, acc, msgs
Ballots == {0, 1}
Majorities == {Q \in SUBSET Acceptors : Cardinality(Q) = 2}
Outcomes == {"committed", "aborted"}
Proposal(r, b, v) == [kind |-> "2a", rm |-> r, bal |-> b, val |-> v]
Accepted(r, b, v, a) == [kind |-> "2b", rm |-> r, bal |-> b, val |-> v, acc |-> a]
Add(m) == msgs' = msgs \cup {m}
OnlyAdd(m) == Add(m) /\ UNCHANGED <<rm, acc>>

Init == /\ rm = [r \in RM |-> "working"] /\ msgs = {}
        /\ acc = [r \in RM, a \in Acceptors |-> [mbal |-> 0, bal |-> -1, val |-> "none"]]
Vote(r, v) == rm[r] = "working" /\ rm' = [rm EXCEPT ![r] = v] /\ Add(Proposal(r, 0, v)) /\ UNCHANGED acc
Learn(r, outcome) == [kind |-> outcome] \in msgs /\ rm' = [rm EXCEPT ![r] = outcome] /\ UNCHANGED <<acc, msgs>>
Phase1a(b, r) == OnlyAdd([kind |-> "1a", rm |-> r, bal |-> b])
Phase2a(b, r) ==
  /\ ~\E m \in msgs : m.kind = "2a" /\ m.bal = b /\ m.rm = r
  /\ \E Q \in Majorities :
       LET promises == {m \in msgs : m.kind = "1b" /\ m.rm = r /\ m.bal = b /\ m.acc \in Q}
           latest == CHOOSE m \in promises : \A other \in promises : other.last <= m.last
       IN /\ {m.acc : m \in promises} = Q
          /\ OnlyAdd(Proposal(r, b, IF latest.last = -1 THEN "aborted" ELSE latest.val))
Decided(r, v) == \E b \in Ballots, Q \in Majorities : \A a \in Q : Accepted(r, b, v, a) \in msgs
\* "= TRUE": one successor, not one per witness
Commit == (\A r \in RM : Decided(r, "prepared")) = TRUE /\ OnlyAdd([kind |-> "committed"])
Abort == (\E r \in RM : Decided(r, "aborted")) = TRUE /\ OnlyAdd([kind |-> "aborted"])
Phase1b(a, m) == LET me == acc[m.rm, a] IN
  /\ me.mbal < m.bal
  /\ acc' = [acc EXCEPT ![m.rm, a].mbal = m.bal]
  /\ Add([kind |-> "1b", rm |-> m.rm, bal |-> m.bal, val |-> me.val, acc |-> a, last |-> me.bal])
  /\ UNCHANGED rm
Phase2b(a, m) ==
  /\ acc[m.rm, a].mbal <= m.bal
  /\ acc' = [acc EXCEPT ![m.rm, a] = [mbal |-> m.bal, bal |-> m.bal, val |-> m.val]]
  /\ Add(Accepted(m.rm, m.bal, m.val, a))
  /\ UNCHANGED rm
Next == \/ \E r \in RM : \/ \E v \in {"prepared", "aborted"} : Vote(r, v)
                         \/ \E outcome \in Outcomes : Learn(r, outcome)
                         \/ \E b \in Ballots \ {0} : Phase1a(b, r) \/ Phase2a(b, r)
        \/ Commit \/ Abort
        \/ \E m \in msgs : \/ m.kind = "1a" /\ \E a \in Acceptors : Phase1b(a, m)
                           \/ m.kind = "2a" /\ \E a \in Acceptors : Phase2b(a, m)

Consistent == ~(Outcomes \subseteq {rm[r] : r \in RM})
TypeOK == /\ rm \in [RM -> {"working", "prepared", "committed", "aborted"}]
          /\ \A key \in DOMAIN acc : acc[key].mbal \in Ballots /\ acc[key].bal \in Ballots \cup {-1}
          /\ \A m \in msgs : m.kind \in Outcomes \/ (m.rm \in RM /\ m.bal \in Ballots)
====
