---- MODULE key_value_store ----
\* Twin of models/ports/key_value_store.py. 0 stands for no value.
EXTENDS Integers
CONSTANTS Keys, Values, Txs
VARIABLES store, open, snapshot, written, missed
vars == <<store, open, snapshot, written, missed>>
K == 1 .. Keys
T == 1 .. Txs
Empty == [k \in K |-> 0]

Init == /\ store = Empty /\ open = {} /\ snapshot = [t \in T |-> Empty]
        /\ written = [t \in T |-> {}] /\ missed = [t \in T |-> {}]
Begin(t) == /\ t \notin open /\ open' = open \cup {t} /\ snapshot' = [snapshot EXCEPT ![t] = store]
            /\ UNCHANGED <<store, written, missed>>
Put(t, k, v) == /\ snapshot[t][k] # v /\ snapshot' = [snapshot EXCEPT ![t][k] = v]
                /\ written' = [written EXCEPT ![t] = @ \cup {k}] /\ UNCHANGED <<store, open, missed>>
Close(t, keys) == /\ open' = open \ {t} /\ snapshot' = [snapshot EXCEPT ![t] = Empty]
                  /\ written' = [written EXCEPT ![t] = {}]
                  /\ store' = [k \in K |-> IF k \in keys THEN snapshot[t][k] ELSE store[k]]
                  /\ missed' = [u \in T |-> IF u \in open' THEN missed[u] \cup keys ELSE {}]
Next == \/ \E t \in T : Begin(t)
        \/ \E t \in open : \/ \E k \in K, v \in 0 .. Values : Put(t, k, v)
                           \/ Close(t, {})
                           \/ missed[t] \cap written[t] = {} /\ Close(t, written[t])
Spec == Init /\ [][Next]_vars

TypeOK == /\ store \in [K -> 0 .. Values] /\ open \subseteq T
          /\ \A t \in open : snapshot[t] \in [K -> 0 .. Values] /\ written[t] \cup missed[t] \subseteq K
Lifecycle == \A t \in open, k \in K : store[k] # snapshot[t][k] /\ k \notin written[t] => k \in missed[t]
====
