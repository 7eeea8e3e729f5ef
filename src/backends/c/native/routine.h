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

// A generated kernel with a row for each element of a tensor, or none. Of its call it reads only the arguments.
typedef struct {
  Task *rows;
  const Call *call;
} Fragment;

INLINE Fragment read_fragment(const f64 *arguments) {
  return (Fragment){(Task *)(i64)arguments[0], (const Call *)(arguments + 1)};
}

// Runs an epilogue on the elements of the flat result from begin to end, once they are stored.
INLINE void finish(const Fragment *epilogue, i64 begin, i64 end) {
  if (epilogue->rows && begin < end) epilogue->rows(epilogue->call, begin, end, 0);
}

// The same for a block of a result whose rows have this length.
INLINE void finish_block(const Fragment *epilogue, i64 first, i64 rows, i64 columns, i64 length) {
  if (columns == length) finish(epilogue, first, first + rows * length);
  else
    for (i64 row = 0; epilogue->rows && row < rows; row++, first += length) finish(epilogue, first, first + columns);
}

#endif
