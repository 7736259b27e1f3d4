---- MODULE ewd998 ----
\* Twin of EWD998 in models/ports/ewd998.py.
EXTENDS Integers
CONSTANT N
VARIABLES active, black, counter, pending, token
Nodes == 0 .. N - 1
Token(pos, q, isBlack) == [pos |-> pos, q |-> q, black |-> isBlack]
RECURSIVE Sum(_, _, _)
Sum(f, from, to) == IF from > to THEN 0 ELSE f[from] + Sum(f, from + 1, to)
Total(f) == Sum(f, 0, N - 1)

Init == /\ active \in [Nodes -> BOOLEAN] /\ black \in [Nodes -> BOOLEAN]
        /\ counter = [i \in Nodes |-> 0] /\ pending = counter
        /\ token \in {Token(i, 0, TRUE) : i \in Nodes}
System == LET i == token.pos IN
  /\ IF i = 0 THEN /\ (token.black \/ black[0] \/ counter[0] + token.q > 0) = TRUE  \* one successor, not three
                   /\ token' = Token(N - 1, 0, FALSE)
              ELSE ~active[i] /\ token' = Token(i - 1, token.q + counter[i], token.black \/ black[i])
  /\ black' = [black EXCEPT ![i] = FALSE]
  /\ UNCHANGED <<active, counter, pending>>
Send(i, j) == /\ active[i] /\ i # j
              /\ counter' = [counter EXCEPT ![i] = @ + 1] /\ pending' = [pending EXCEPT ![j] = @ + 1]
              /\ UNCHANGED <<active, black, token>>
Receive(i) == /\ pending[i] > 0
              /\ pending' = [pending EXCEPT ![i] = @ - 1] /\ counter' = [counter EXCEPT ![i] = @ - 1]
              /\ black' = [black EXCEPT ![i] = TRUE] /\ active' = [active EXCEPT ![i] = TRUE]
              /\ UNCHANGED token
Deactivate(i) == active[i] /\ active' = [active EXCEPT ![i] = FALSE] /\ UNCHANGED <<black, counter, pending, token>>
Next == System \/ \E i \in Nodes : Receive(i) \/ Deactivate(i) \/ \E j \in Nodes : Send(i, j)
Bounded == token.q <= 9 /\ \A i \in Nodes : counter[i] <= 3 /\ pending[i] <= 3

Terminated == (\A i \in Nodes : ~active[i]) /\ Total(pending) = 0
Detected == token.pos = 0 /\ ~token.black /\ token.q + counter[0] = 0 /\ ~black[0] /\ ~active[0]
TerminationDetection == Detected => Terminated
Safra == LET cut == token.pos + 1 IN
  /\ Total(pending) = Total(counter)
  /\ \/ (\A i \in cut .. N - 1 : ~active[i]) /\ token.q = Sum(counter, cut, N - 1)
     \/ Sum(counter, 0, cut - 1) + token.q > 0
     \/ \E i \in 0 .. cut - 1 : black[i]
     \/ token.black
====
