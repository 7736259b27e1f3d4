---- MODULE payments ----
\* Twin of models/libraries/payments.py, in cents. An account that holds nothing has <<0, 0>>.
EXTENDS Integers
CONSTANTS N, Transfers
VARIABLES left, balance, held, fees
vars == <<left, balance, held, fees>>
Accounts == 1 .. N
None == <<0, 0>>

Init == left = Transfers /\ balance = [a \in Accounts |-> 500] /\ held = [a \in Accounts |-> None] /\ fees = 0
Hold(a, b, amount) ==
    /\ left > 0 /\ a # b /\ held[a] = None /\ left' = left - 1 /\ UNCHANGED fees
    /\ IF balance[a] < amount THEN UNCHANGED <<balance, held>>
       ELSE balance' = [balance EXCEPT ![a] = @ - amount] /\ held' = [held EXCEPT ![a] = <<b, amount>>]
Close(a, to, fee) == /\ held' = [held EXCEPT ![a] = None] /\ fees' = fees + fee /\ UNCHANGED left
                     /\ balance' = [balance EXCEPT ![to] = @ + held[a][2] - fee]
Next == \E a \in Accounts :
            \/ \E b \in Accounts, amount \in {100, 250} : Hold(a, b, amount)
            \/ held[a] # None /\ (Close(a, held[a][1], (held[a][2] * 15 + 500) \div 1000) \/ Close(a, a, 0))
Spec == Init /\ [][Next]_vars

Conserved == LET sum[a \in 0 .. N] == IF a = 0 THEN fees ELSE sum[a - 1] + balance[a] + held[a][2]
             IN sum[N] = 500 * N
NotOverdrawn == \A a \in Accounts : balance[a] >= 0
====
