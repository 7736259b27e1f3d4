/* Single-decree Paxos, monotonic message set.
   Ballots and values are stored plus one, so that 0 is "none". */
#define N 3
#define V 2
#define B 2
#include "../rep.h"
#define Q (N/2+1)
#define AT(a,b) ((a)*B+(b))
byte promised[N], vbal[N], vval[N];
bool m1a[B];
byte m1bBal[N*B];  /* 0: not sent, else 1 + stored vbal */
byte m1bVal[N*B];
byte m2a[B];
bool m2b[N*B];     /* its value is m2a[b] */

#define ADD_UPTO(x,b,c) + (m1bBal[AT(x,b)] != 0 && m1bBal[AT(x,b)] <= c)
#define UPTO(b,c) (0 R4(N,ADD_UPTO,b,c))
#define OR_LEADS(a,b,v) || (m1bVal[AT(a,b)] == v+1 && UPTO(b,m1bBal[AT(a,b)]) >= Q)
#define PROPOSE(v,b) \
  :: d_step { m2a[b] == 0 && (UPTO(b,1) >= Q R3(N,OR_LEADS,b,v)) -> m2a[b] = v+1 }
#define ACCEPTOR(a,b) \
  :: d_step { m1a[b] && b+1 > promised[a] -> promised[a] = b+1; m1bBal[AT(a,b)] = vbal[a]+1; m1bVal[AT(a,b)] = vval[a] } \
  :: d_step { m2a[b] != 0 && b+1 >= promised[a] -> promised[a] = b+1; vbal[a] = b+1; vval[a] = m2a[b]; m2b[AT(a,b)] = 1 }
#define BALLOT(b,_) :: d_step { m1a[b] = 1 } R2(N,ACCEPTOR,b) R2(V,PROPOSE,b)

#define ADD_2B(a,b) + m2b[AT(a,b)]
#define CHOSEN(b) ((0 R3(N,ADD_2B,b)) >= Q)
#define OR_DIFFERS(c,b) || (c > b && m2a[c] != m2a[b] && CHOSEN(c))
#define OR_CLASH(b,_) || (CHOSEN(b) && (0 R2(B,OR_DIFFERS,b)))

active proctype sys() {
end: do
  R1(B,BALLOT,_)
  :: d_step { (0 R1(B,OR_CLASH,_)) -> assert(0) }
  od
}
