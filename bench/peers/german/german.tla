---- MODULE german ----
\* German's directory protocol, with data.
EXTENDS TLC
CONSTANTS N, V, none  \* N, V: the sets of clients and values
VARIABLES line, data, req, down, downData, ack, ackData, sharer, toInv, serving, client, excl, mem, latest
All(x) == [i \in N |-> x]
Init == /\ line = All("I") /\ data = All(none) /\ req = All("-") /\ down = All("-") /\ downData = All(none)
        /\ ack = {} /\ ackData = All(none) /\ sharer = {} /\ toInv = {}
        /\ serving = "-" /\ client = none /\ excl = FALSE /\ mem \in V /\ latest = mem
Ask(i, k) == /\ req[i] = "-" /\ req' = [req EXCEPT ![i] = k]
             /\ UNCHANGED <<line, data, down, downData, ack, ackData, sharer, toInv, serving, client, excl, mem, latest>>
AskS(i) == line[i] = "I" /\ Ask(i, "S")
AskE(i) == line[i] # "E" /\ Ask(i, "E")
Pick(i) == /\ serving = "-" /\ req[i] # "-"
           /\ serving' = req[i] /\ client' = i /\ req' = [req EXCEPT ![i] = "-"] /\ toInv' = sharer
           /\ UNCHANGED <<line, data, down, downData, ack, ackData, sharer, excl, mem, latest>>
Invalidate(i) == /\ i \in toInv /\ down[i] = "-" /\ (serving = "E" \/ (serving = "S" /\ excl))
                 /\ down' = [down EXCEPT ![i] = "inv"] /\ toInv' = toInv \ {i}
                 /\ UNCHANGED <<line, data, req, downData, ack, ackData, sharer, serving, client, excl, mem, latest>>
Ack(i) == /\ down[i] = "inv" /\ i \notin ack
          /\ down' = [down EXCEPT ![i] = "-"] /\ ack' = ack \cup {i}
          /\ ackData' = IF line[i] = "E" THEN [ackData EXCEPT ![i] = data[i]] ELSE ackData
          /\ line' = [line EXCEPT ![i] = "I"] /\ data' = [data EXCEPT ![i] = none]
          /\ UNCHANGED <<req, downData, sharer, toInv, serving, client, excl, mem, latest>>
TakeAck(i) == /\ i \in ack /\ serving # "-"
              /\ ack' = ack \ {i} /\ sharer' = sharer \ {i} /\ excl' = FALSE
              /\ IF excl THEN mem' = ackData[i] /\ ackData' = [ackData EXCEPT ![i] = none] ELSE UNCHANGED <<mem, ackData>>
              /\ UNCHANGED <<line, data, req, down, downData, toInv, serving, client, latest>>
Grant(i) == /\ client = i /\ down[i] = "-" /\ ~excl /\ (serving = "E" => sharer = {})
            /\ down' = [down EXCEPT ![i] = serving] /\ downData' = [downData EXCEPT ![i] = mem]
            /\ excl' = (serving = "E") /\ sharer' = sharer \cup {i} /\ serving' = "-" /\ client' = none
            /\ UNCHANGED <<line, data, req, ack, ackData, toInv, mem, latest>>
TakeGrant(i) == /\ down[i] \in {"S", "E"}
                /\ line' = [line EXCEPT ![i] = down[i]] /\ data' = [data EXCEPT ![i] = downData[i]]
                /\ down' = [down EXCEPT ![i] = "-"] /\ downData' = [downData EXCEPT ![i] = none]
                /\ UNCHANGED <<req, ack, ackData, sharer, toInv, serving, client, excl, mem, latest>>
Store(i, v) == /\ line[i] = "E" /\ data' = [data EXCEPT ![i] = v] /\ latest' = v
               /\ UNCHANGED <<line, req, down, downData, ack, ackData, sharer, toInv, serving, client, excl, mem>>
Next == \E i \in N : \/ AskS(i) \/ AskE(i) \/ Pick(i) \/ Invalidate(i) \/ Ack(i) \/ TakeAck(i)
                     \/ Grant(i) \/ TakeGrant(i) \/ \E v \in V : Store(i, v)
Exclusive == \A i \in N : line[i] = "E" => \A j \in N : j = i \/ line[j] = "I"
Fresh == (excl \/ mem = latest) /\ \A i \in N : line[i] = "I" \/ data[i] = latest
Inv == Exclusive /\ Fresh
Sym == Permutations(N) \cup Permutations(V)
====
