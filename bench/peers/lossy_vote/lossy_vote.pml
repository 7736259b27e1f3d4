/* Majority vote over an unordered, lossy network.
   Proposer ids are stored plus one, so that 0 is "none". */
#define N 3
#define P 2
#include "../rep.h"
#define Q (N/2+1)
#define IDLE 0
#define COLLECTING 1
#define COMMITTED 2
#define AT(p,a) ((p)*N+(a))
byte phase[P], tally[P], voted[N], decided[N];
bool ask[P*N], vote[P*N], commit[P*N];  /* in flight */

#define SEND(a,kind,p) ; kind[AT(p,a)] = 1
#define DROP(kind,p,a) :: d_step { kind[AT(p,a)] -> kind[AT(p,a)] = 0 }
#define LINK(a,p) \
  :: d_step { ask[AT(p,a)] -> ask[AT(p,a)] = 0; \
       if :: voted[a] == 0 -> voted[a] = p+1; vote[AT(p,a)] = 1 :: else -> skip fi } \
  :: d_step { vote[AT(p,a)] -> vote[AT(p,a)] = 0; \
       if :: phase[p] == COLLECTING -> tally[p]++; \
             if :: tally[p] == Q -> phase[p] = COMMITTED R3(N,SEND,commit,p) :: else -> skip fi \
          :: else -> skip fi } \
  :: d_step { commit[AT(p,a)] -> commit[AT(p,a)] = 0; decided[a] = p+1 } \
  DROP(ask,p,a) DROP(vote,p,a) DROP(commit,p,a)
#define PROPOSER(p,_) \
  :: d_step { phase[p] == IDLE -> phase[p] = COLLECTING R2(N,SEND,ask,p) } \
  R2(N,LINK,p)
#define OR_DECIDED(a,p) || decided[a] == p+1
#define ADD_TAKEN(p,_) + (phase[p] == COMMITTED R2(N,OR_DECIDED,p))

active proctype sys() {
end: do
  R1(P,PROPOSER,_)
  :: d_step { (0 R1(P,ADD_TAKEN,_)) > 1 -> assert(0) }
  od
}
