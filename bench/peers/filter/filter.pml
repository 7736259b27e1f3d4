/* Peterson's filter lock, scanning in index order (so not symmetric). */
#define N 3
#include "../rep.h"
#define RAISE 0
#define YIELD 1
#define SCAN 2
#define CHECK 3
#define CRITICAL 4
byte pc[N], level[N], k[N];
byte victim[N];  /* id + 1, 0 is none; victim[0] is unused */

#define PASS(i) k[i] = 0; pc[i] = (level[i] == N-1 -> CRITICAL : RAISE)
#define RESCAN(i) pc[i] = SCAN; k[i] = (i == 0)
#define PROC(i,_) \
  :: d_step { pc[i] == RAISE -> level[i]++; pc[i] = YIELD } \
  :: d_step { pc[i] == YIELD -> victim[level[i]] = i+1; RESCAN(i) } \
  :: d_step { pc[i] == SCAN -> \
       if :: level[k[i]] >= level[i] -> pc[i] = CHECK; k[i] = 0 \
          :: else -> k[i] = k[i] + 1 + (k[i] + 1 == i); if :: k[i] == N -> PASS(i) :: else -> skip fi \
       fi } \
  :: d_step { pc[i] == CHECK -> if :: victim[level[i]] == i+1 -> RESCAN(i) :: else -> PASS(i) fi } \
  :: d_step { pc[i] == CRITICAL -> level[i] = 0; pc[i] = RAISE }
#define ADD_CRITICAL(i,_) + (pc[i] == CRITICAL)

active proctype sys() {
end: do
  R1(N,PROC,_)
  :: d_step { (0 R1(N,ADD_CRITICAL,_)) > 1 -> assert(0) }
  od
}
