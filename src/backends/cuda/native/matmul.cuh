// What GEMM and GEMV share: for each of a batch, out (m by n, contiguous) = a (m by k) times b (k by n).

#ifndef FULMEN_MATMUL_CUH
#define FULMEN_MATMUL_CUH

#include "floats.cuh"
#include "routine.cuh"

// The backend defines these. Those below stand in where a file is compiled alone.
#ifndef DTYPE
#define DTYPE bfloat16
#define OUT_DTYPE bfloat16
#endif

using Element = DTYPE::Element;
using Sum = DTYPE::Value;

// They are not a struct, since __restrict__ counts only on parameters. Each operand comes with its three strides.
#define MATMUL_PARAMETERS                                                                                              \
  const Element *__restrict__ a, i64 a_batch, i64 a_row, i64 a_column, const Element *__restrict__ b, i64 b_batch,     \
      i64 b_row, i64 b_column, OUT_DTYPE::Element *__restrict__ out, const i64 *__restrict__ counted_rows, i64 batch,  \
      i64 m, i64 n, i64 k

// The true number of rows may be known to the device alone. Then m is its bound.
INLINE int rows_of(const i64 *counted_rows, i64 m) { return counted_rows ? min(*counted_rows, m) : m; }

#endif
