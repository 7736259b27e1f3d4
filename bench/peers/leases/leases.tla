---- MODULE leases ----
\* Twin of models/libraries/leases.py.
EXTENDS Integers, Sequences
CONSTANTS N, Tokens
VARIABLES lease, writes, highest, log, current, issued
vars == <<lease, writes, highest, log, current, issued>>
None == [holder |-> 0, token |-> 0]

Init == /\ lease = [c \in 1 .. N |-> None] /\ writes = [c \in 1 .. N |-> 0]
        /\ highest = 0 /\ log = <<>> /\ current = None /\ issued = 0
Acquire(c) == /\ current = None /\ lease[c] = None /\ issued < Tokens
              /\ issued' = issued + 1 /\ current' = [holder |-> c, token |-> issued + 1]
              /\ lease' = [lease EXCEPT ![c] = current'] /\ UNCHANGED <<writes, highest, log>>
Expire == current # None /\ current' = None /\ UNCHANGED <<lease, writes, highest, log, issued>>
Write(c) == /\ lease[c] # None /\ writes[c] < 2 /\ UNCHANGED <<current, issued>>
            /\ IF lease[c].token < highest
               THEN lease' = [lease EXCEPT ![c] = None] /\ UNCHANGED <<writes, highest, log>>
               ELSE /\ highest' = lease[c].token /\ writes' = [writes EXCEPT ![c] = @ + 1]
                    /\ log' = IF log = <<>> THEN <<lease[c]>> ELSE <<log[Len(log)], lease[c]>>
                    /\ UNCHANGED lease
Release(c) == /\ lease[c] # None /\ lease' = [lease EXCEPT ![c] = None]
              /\ current' = IF current = lease[c] THEN None ELSE current
              /\ UNCHANGED <<writes, highest, log, issued>>
Spec == Init /\ [][Expire \/ \E c \in 1 .. N : Acquire(c) \/ Write(c) \/ Release(c)]_vars

TokensNeverGoBack == Len(log) = 2 => log[1].token <= log[2].token
====
