/* Two-phase commit. */
#define N 3
#include "../rep.h"
#define WORKING 0
#define PREPARED 1
#define COMMITTED 2
#define ABORTED 3
#define INIT 0
byte rm[N]; byte tm;
bool heard[N], mPrepared[N], mCommit, mAbort;

#define AND_HEARD(r,_) && heard[r]
#define OR_IS(r,s) || rm[r] == s
#define PER_RM(r,_) \
  :: d_step { tm == INIT && mPrepared[r] -> heard[r] = 1 } \
  :: d_step { rm[r] == WORKING -> rm[r] = PREPARED; mPrepared[r] = 1 } \
  :: d_step { rm[r] == WORKING -> rm[r] = ABORTED } \
  :: d_step { mCommit -> rm[r] = COMMITTED } \
  :: d_step { mAbort -> rm[r] = ABORTED }

active proctype sys() {
end: do
  :: d_step { tm == INIT R1(N,AND_HEARD,_) -> tm = COMMITTED; mCommit = 1 }
  :: d_step { tm == INIT -> tm = ABORTED; mAbort = 1 }
  R1(N,PER_RM,_)
  :: d_step { (0 R1(N,OR_IS,COMMITTED)) && (0 R1(N,OR_IS,ABORTED)) -> assert(0) }
  od
}
