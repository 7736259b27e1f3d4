---- MODULE chang_roberts ----
\* Twin of models/ports/chang_roberts.py. Every step makes progress, so one fairness condition is enough.
EXTENDS Integers
CONSTANTS N
VARIABLES initiator, state, started, inbox
vars == <<initiator, state, started, inbox>>
Nodes == 1 .. N
After(n) == (n % N) + 1

Init == /\ initiator \in [Nodes -> BOOLEAN] /\ state = [n \in Nodes |-> IF initiator[n] THEN "cand" ELSE "lost"]
        /\ started = {} /\ inbox = [n \in Nodes |-> {}]
Start(n) == /\ n \notin started /\ started' = started \cup {n} /\ UNCHANGED <<initiator, state>>
            /\ inbox' = IF initiator[n] THEN [inbox EXCEPT ![After(n)] = @ \cup {n}] ELSE inbox
Elect(n, c) ==
    /\ n \in started /\ UNCHANGED <<initiator, started>>
    /\ IF state[n] = "lost" \/ c < n
       THEN state' = [state EXCEPT ![n] = "lost"] /\ inbox' = [inbox EXCEPT ![n] = @ \ {c}, ![After(n)] = @ \cup {c}]
       ELSE state' = [state EXCEPT ![n] = IF c = n THEN "won" ELSE @] /\ inbox' = [inbox EXCEPT ![n] = @ \ {c}]
Next == \E n \in Nodes : Start(n) \/ \E c \in inbox[n] : Elect(n, c)
Spec == Init /\ [][Next]_vars /\ WF_vars(Next)

TypeOK == state \in [Nodes -> {"cand", "lost", "won"}] /\ \A n \in Nodes : inbox[n] \subseteq Nodes
Correctness == \A w \in Nodes : state[w] = "won" =>
                   initiator[w] /\ \A o \in Nodes \ {w} : state[o] = "lost" /\ (initiator[o] => o > w)
SomeoneWins == <>((\E n \in Nodes : state[n] = "won") \/ \A n \in Nodes : ~initiator[n])
====
