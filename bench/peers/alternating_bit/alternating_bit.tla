---- MODULE alternating_bit ----
\* Twin of AlternatingBit in models/ports/alternating_bit.py.
EXTENDS Naturals, Sequences
CONSTANTS Room, Data
VARIABLES msgs, acks, s_bit, s_ack, r_bit, sent, rcvd
abstract == <<s_bit, s_ack, r_bit, sent, rcvd>>
vars == <<msgs, acks, abstract>>
Without(q, i) == SubSeq(q, 1, i - 1) \o SubSeq(q, i + 1, Len(q))

Init == /\ msgs = <<>> /\ acks = <<>> /\ s_bit \in {0, 1} /\ s_ack = s_bit /\ r_bit = s_bit
        /\ sent \in Data /\ rcvd \in Data
SendNew(d) == /\ s_ack = s_bit /\ sent' = d /\ s_bit' = 1 - s_bit /\ msgs' = Append(msgs, <<1 - s_bit, d>>)
              /\ UNCHANGED <<acks, s_ack, r_bit, rcvd>>
Resend == s_ack # s_bit /\ msgs' = Append(msgs, <<s_bit, sent>>) /\ UNCHANGED <<acks, abstract>>
Receive == /\ msgs # <<>> /\ r_bit' = msgs[1][1] /\ rcvd' = msgs[1][2] /\ msgs' = Tail(msgs)
           /\ UNCHANGED <<acks, s_bit, s_ack, sent>>
Ack == acks' = Append(acks, r_bit) /\ UNCHANGED <<msgs, abstract>>
ReceiveAck == acks # <<>> /\ s_ack' = acks[1] /\ acks' = Tail(acks) /\ UNCHANGED <<msgs, s_bit, r_bit, sent, rcvd>>
Lose == \/ \E i \in DOMAIN msgs : msgs' = Without(msgs, i) /\ UNCHANGED <<acks, abstract>>
        \/ \E i \in DOMAIN acks : acks' = Without(acks, i) /\ UNCHANGED <<msgs, abstract>>
Next == (\E d \in Data : SendNew(d)) \/ Resend \/ Receive \/ Ack \/ ReceiveAck \/ Lose
Spec == Init /\ [][Next]_vars /\ WF_vars(Resend) /\ SF_vars(Receive) /\ WF_vars(Ack) /\ SF_vars(ReceiveAck)
Fits == Len(msgs) <= Room /\ Len(acks) <= Room

SentLeadsToReceived == \A d \in Data : (sent = d /\ s_bit # s_ack) ~> (rcvd = d)
Refines == [][\/ s_ack = s_bit /\ \E d \in Data : abstract' = <<1 - s_bit, s_ack, r_bit, d, rcvd>>
              \/ r_bit # s_bit /\ abstract' = <<s_bit, s_ack, s_bit, sent, sent>>
              \/ r_bit # s_ack /\ abstract' = <<s_bit, r_bit, r_bit, sent, rcvd>>]_abstract
AbstractReceiveIsFair == (r_bit # s_bit) ~> (r_bit = s_bit)
AbstractAckIsFair == (r_bit # s_ack) ~> (r_bit = s_ack)
====
