/* Peterson's filter lock, scanning in any order (symmetric). N <= 8. */
#define N 3
#include "../rep.h"
#define RAISE 0
#define YIELD 1
#define SCAN 2
#define CHECK 3
#define CRITICAL 4
byte pc[N], level[N];
byte todo[N];    /* bit set */
byte victim[N];  /* id + 1, 0 is none; victim[0] is unused */

#define PASS(i) pc[i] = (level[i] == N-1 -> CRITICAL : RAISE)
#define RESCAN(i) pc[i] = SCAN; todo[i] = (1 << N) - 1 - (1 << i)
#define READ(j,i) \
  :: d_step { todo[i] & (1 << j) -> \
       if :: level[j] >= level[i] -> pc[i] = CHECK; todo[i] = 0 \
          :: else -> todo[i] = todo[i] - (1 << j); if :: todo[i] == 0 -> PASS(i) :: else -> skip fi \
       fi }
#define PROC(i,_) \
  :: d_step { pc[i] == RAISE -> level[i]++; pc[i] = YIELD } \
  :: d_step { pc[i] == YIELD -> victim[level[i]] = i+1; RESCAN(i) } \
  R2(N,READ,i) \
  :: d_step { pc[i] == CHECK -> if :: victim[level[i]] == i+1 -> RESCAN(i) :: else -> PASS(i) fi } \
  :: d_step { pc[i] == CRITICAL -> level[i] = 0; pc[i] = RAISE }
#define ADD_CRITICAL(i,_) + (pc[i] == CRITICAL)

active proctype sys() {
end: do
  R1(N,PROC,_)
  :: d_step { (0 R1(N,ADD_CRITICAL,_)) > 1 -> assert(0) }
  od
}
