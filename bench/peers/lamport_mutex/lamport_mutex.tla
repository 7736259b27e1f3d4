---- MODULE lamport_mutex ----
\* Twin of models/ports/lamport_mutex.py. A message is <<kind, stamp>>.
EXTENDS Naturals, Sequences, FiniteSets
CONSTANTS N, MAXC
VARIABLES clock, req, ack, net, crit
Procs == 1 .. N
Channels == {c \in Procs \X Procs : c[1] # c[2]}
Max(a, b) == IF a > b THEN a ELSE b
Broadcast(p, m) == net' = [c \in Channels |-> IF c[1] = p THEN Append(net[c], m) ELSE net[c]]

Init == /\ clock = [p \in Procs |-> 1] /\ req = [p \in Procs |-> [q \in Procs |-> 0]]
        /\ ack = [p \in Procs |-> {}] /\ net = [c \in Channels |-> <<>>] /\ crit = {}
Request(p) == /\ req[p][p] = 0
              /\ req' = [req EXCEPT ![p][p] = clock[p]] /\ ack' = [ack EXCEPT ![p] = {p}]
              /\ Broadcast(p, <<"req", clock[p]>>)
              /\ UNCHANGED <<clock, crit>>
Receive(p, q) ==
  /\ p # q /\ net[q, p] # <<>>
  /\ LET kind == Head(net[q, p])[1]
         stamp == Head(net[q, p])[2]
         rest == [net EXCEPT ![q, p] = Tail(@)]
     IN CASE kind = "req" -> /\ req' = [req EXCEPT ![p][q] = stamp]
                             /\ clock' = [clock EXCEPT ![p] = Max(stamp, @) + 1]
                             /\ net' = [rest EXCEPT ![p, q] = Append(@, <<"ack", 0>>)]
                             /\ UNCHANGED ack
          [] kind = "ack" -> ack' = [ack EXCEPT ![p] = @ \cup {q}] /\ net' = rest /\ UNCHANGED <<clock, req>>
          [] OTHER -> req' = [req EXCEPT ![p][q] = 0] /\ net' = rest /\ UNCHANGED <<clock, ack>>
  /\ UNCHANGED crit
Enter(p) == /\ ack[p] = Procs
            /\ LET known == req[p]
               IN \A q \in Procs \ {p} : known[q] = 0 \/ known[p] < known[q] \/ (known[p] = known[q] /\ p < q)
            /\ crit' = crit \cup {p}
            /\ UNCHANGED <<clock, req, ack, net>>
Leave(p) == /\ p \in crit /\ crit' = crit \ {p}
            /\ req' = [req EXCEPT ![p][p] = 0] /\ ack' = [ack EXCEPT ![p] = {}]
            /\ Broadcast(p, <<"rel", 0>>)
            /\ UNCHANGED clock
Next == \E p \in Procs : Request(p) \/ Enter(p) \/ Leave(p) \/ \E q \in Procs : Receive(p, q)
Bounded == \A p \in Procs : clock[p] <= MAXC

Mutex == Cardinality(crit) <= 1
BoundedNetwork == \A c \in Channels : Len(net[c]) <= 3
TypeOK == /\ \A p \in Procs : clock[p] >= 1 /\ ack[p] \subseteq Procs /\ \A q \in Procs : req[p][q] >= 0
          /\ \A c \in Channels : \A i \in DOMAIN net[c] : net[c][i][1] \in {"req", "ack", "rel"}
          /\ crit \subseteq Procs
====
