// The operands of GEMM and GEMV: for each of a batch, out (m by n, contiguous) = a (m by k) times b (k by n).

#ifndef FULMEN_GEMM_H
#define FULMEN_GEMM_H

#include "routine.h"
#include "vectors.h"

enum {
  LANES = sizeof(Vector) / sizeof(Real),
  WIDENS = sizeof(Element) < sizeof(Real),
  ROUNDS = sizeof(Result) < sizeof(Real),
};

typedef struct {
  const Element *data;
  i64 batch_stride, row_stride, column_stride;
} Matrices;
typedef struct {
  i64 batch, m, n, k;
  Matrices a, b;
  Result *out;
} Gemm;

INLINE Matrices read_matrices(const f64 *arguments) {
  return (Matrices){POINTER(arguments[0]), arguments[1], arguments[2], arguments[3]};
}

enum { GEMM_ARGUMENTS = 13 };

INLINE Gemm read_gemm(const Call *call) {
  const f64 *x = call->arguments;
  return (Gemm){x[0], x[1], x[2], x[3], read_matrices(x + 4), read_matrices(x + 8), POINTER(x[12])};
}

// The cycles that a GEMV takes if b comes from the last cache.
INLINE f64 gemv_cycles(const Gemm *p) { return (f64)p->batch * p->n * (p->k + LANES) * (p->m + 3) / LANES; }

#endif
