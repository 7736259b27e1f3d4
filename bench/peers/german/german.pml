/* German's directory protocol, with data. Values and client ids are stored
   plus one, so that 0 is "none". Choosing the initial value costs SPIN one extra state. */
#define N 2
#define V 2
#include "../rep.h"
#define INVALID 0
#define SHARED 1
#define EXCL 2
#define INV 3
/* req, serving: 0, SHARED or EXCL.  down: 0, SHARED or EXCL (a grant), or INV. */
byte line[N], data[N], req[N], down[N], downData[N], ackData[N];
bool ack[N], sharer[N], toInv[N], excl;
byte serving, client, mem, latest;

#define COPY(j,_) ; toInv[j] = sharer[j]
#define AND_NOT_SHARER(j,_) && !sharer[j]
#define STORE(v,i) :: d_step { line[i] == EXCL -> data[i] = v+1; latest = v+1 }
#define CLIENT(i,_) \
  :: d_step { req[i] == 0 && line[i] == INVALID -> req[i] = SHARED } \
  :: d_step { req[i] == 0 && line[i] != EXCL -> req[i] = EXCL } \
  :: d_step { serving == 0 && req[i] != 0 -> serving = req[i]; client = i+1; req[i] = 0 R2(N,COPY,_) } \
  :: d_step { toInv[i] && down[i] == 0 && (serving == EXCL || (serving == SHARED && excl)) -> down[i] = INV; toInv[i] = 0 } \
  :: d_step { down[i] == INV && !ack[i] -> down[i] = 0; ack[i] = 1; \
              ackData[i] = (line[i] == EXCL -> data[i] : ackData[i]); line[i] = INVALID; data[i] = 0 } \
  :: d_step { ack[i] && serving != 0 -> ack[i] = 0; sharer[i] = 0; \
              if :: excl -> excl = 0; mem = ackData[i]; ackData[i] = 0 :: else -> skip fi } \
  :: d_step { client == i+1 && down[i] == 0 && !excl && (serving == SHARED || (1 R2(N,AND_NOT_SHARER,_))) -> \
              down[i] = serving; excl = (serving == EXCL); downData[i] = mem; sharer[i] = 1; serving = 0; client = 0 } \
  :: d_step { down[i] == SHARED || down[i] == EXCL -> line[i] = down[i]; data[i] = downData[i]; down[i] = 0; downData[i] = 0 } \
  R2(V,STORE,i)
#define START(v,_) :: d_step { mem = v+1; latest = v+1 }
#define OR_HOLDS(j,i) || (j != i && line[j] != INVALID)
#define OR_BAD(i,_) || (line[i] == EXCL && (0 R2(N,OR_HOLDS,i))) || (line[i] != INVALID && data[i] != latest)

active proctype sys() {
  if R1(V,START,_) fi;
end: do
  R1(N,CLIENT,_)
  :: d_step { (!excl && mem != latest) R1(N,OR_BAD,_) -> assert(0) }
  od
}
