---- MODULE two_phase ----
\* Two-phase commit.
EXTENDS TLC
CONSTANT N  \* the set of resource managers
VARIABLES rm, tm, heard, mPrepared, mCommit, mAbort

Init == /\ rm = [r \in N |-> "working"] /\ tm = "init"
        /\ heard = {} /\ mPrepared = {} /\ mCommit = FALSE /\ mAbort = FALSE
Become(r, s) == rm' = [rm EXCEPT ![r] = s]
TmCommit == tm = "init" /\ heard = N /\ tm' = "committed" /\ mCommit' = TRUE /\ UNCHANGED <<rm, heard, mPrepared, mAbort>>
TmAbort == tm = "init" /\ tm' = "aborted" /\ mAbort' = TRUE /\ UNCHANGED <<rm, heard, mPrepared, mCommit>>
TmHear(r) == tm = "init" /\ r \in mPrepared /\ heard' = heard \cup {r} /\ UNCHANGED <<rm, tm, mPrepared, mCommit, mAbort>>
RmPrepare(r) == rm[r] = "working" /\ Become(r, "prepared") /\ mPrepared' = mPrepared \cup {r} /\ UNCHANGED <<tm, heard, mCommit, mAbort>>
RmGiveUp(r) == rm[r] = "working" /\ Become(r, "aborted") /\ UNCHANGED <<tm, heard, mPrepared, mCommit, mAbort>>
RmCommit(r) == mCommit /\ Become(r, "committed") /\ UNCHANGED <<tm, heard, mPrepared, mCommit, mAbort>>
RmAbort(r) == mAbort /\ Become(r, "aborted") /\ UNCHANGED <<tm, heard, mPrepared, mCommit, mAbort>>
Next == TmCommit \/ TmAbort \/ \E r \in N : TmHear(r) \/ RmPrepare(r) \/ RmGiveUp(r) \/ RmCommit(r) \/ RmAbort(r)
Inv == ~((\E r \in N : rm[r] = "committed") /\ (\E r \in N : rm[r] = "aborted"))
Sym == Permutations(N)
====
