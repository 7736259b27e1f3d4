---- MODULE coffee_can ----
\* Twin of models/ports/coffee_can.py. One fairness condition is enough, and costs TLC less than three.
EXTENDS Naturals
CONSTANT Beans
VARIABLES black, white
vars == <<black, white>>

Init == \E total \in 1 .. Beans : black \in 0 .. total /\ white = total - black
TwoBlack == black >= 2 /\ black' = black - 1 /\ UNCHANGED white
TwoWhite == white >= 2 /\ white' = white - 2 /\ black' = black + 1
OneOfEach == black >= 1 /\ white >= 1 /\ black' = black - 1 /\ UNCHANGED white
Next == TwoBlack \/ TwoWhite \/ OneOfEach
Spec == Init /\ [][Next]_vars /\ WF_vars(Next)

TypeOK == black \in 0 .. Beans /\ white \in 0 .. Beans
Decreases == [][black' + white' < black + white]_vars
Parity == [][white' % 2 = white % 2]_vars
Terminates == <>(black + white = 1)
LastBean == \A odd \in {0, 1} : (white % 2 = odd) ~> (black = 1 - odd /\ white = odd)
====
