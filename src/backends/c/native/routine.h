// What the hand-written routines share.

#ifndef FULMEN_ROUTINE_H
#define FULMEN_ROUTINE_H

#include "call.h"

#define INLINE static inline __attribute__((always_inline))
// A loop that is unrolled whole, so that the arrays it indexes can be registers.
#define EACH(name, count) _Pragma("GCC unroll 16") for (int name = 0; name < (count); name++)

INLINE i64 min(i64 a, i64 b) { return a < b ? a : b; }
INLINE i64 max(i64 a, i64 b) { return a > b ? a : b; }
INLINE i64 ceil_div(i64 a, i64 b) { return (a + b - 1) / b; }

#endif
