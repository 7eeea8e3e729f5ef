// Householder reflections of rows. Reflector k is I - tau v vᵀ, where v is row k of a matrix: zeros, a 1, and the rest.
// So a loop can start at the whole vector that holds the 1.

#ifndef FULMEN_LINALG_REFLECTORS_H
#define FULMEN_LINALG_REFLECTORS_H

#include "batch.h"

// Rows that are reflected together share the loads of v, and stay in the first cache for the next reflector.
enum { GROUP = 4 };

typedef struct {
  Matrix vs;
  Real *taus;
  // The 1 of reflector k is in column k + shift.
  i64 shift;
} Reflectors;

static Reflectors take_reflectors(Problem *problem, Matrix vs, i64 shift) {
  return (Reflectors){vs, take(problem, vs.rows * sizeof(Real)), shift};
}

// Turns row k into the reflector that takes it to a multiple of its first axis, and gives that multiple.
static Real make_reflector(const Reflectors *r, i64 k) {
  const i64 first = k + r->shift, end = r->vs.columns;
  Real *x = row_of(r->vs, k);
  const f64 head = x[first];
  f64 largest = 0, squares = 0;
  for (i64 j = first + 1; j < end; j++)
    if (__builtin_fabs(x[j]) > largest || x[j] != x[j]) largest = __builtin_fabs(x[j]);
  for (i64 j = vector_floor(first); j <= first; j++) x[j] = j == first;
  if (largest == 0) return head;
  // Divided by the largest element, no square overflows or vanishes.
  const f64 scale = __builtin_fabs(head) > largest ? __builtin_fabs(head) : largest, lead = head / scale;
  for (i64 j = first + 1; j < end; j++) x[j] /= (Real)scale, squares += (f64)x[j] * x[j];
  const f64 length = -__builtin_copysign(__builtin_sqrt(lead * lead + squares), lead), factor = 1 / (lead - length);
  for (i64 j = first + 1; j < end; j++) x[j] *= factor;
  r->taus[k] = (length - lead) / length;
  return length * scale;
}

INLINE void reflect_some(int count, const Reflectors *r, i64 k, Real *rows) {
  const i64 first = vector_floor(k + r->shift), end = r->vs.columns, pitch = r->vs.pitch;
  const Real *v = row_of(r->vs, k);
  Vector shares[GROUP] = {0};
  for (i64 at = first; at < end; at += LANES) {
    const Vector part = load(v + at);
    EACH(i, count) shares[i] = multiply_add(load(rows + i * pitch + at), part, shares[i]);
  }
  EACH(i, count) shares[i] = splat(-r->taus[k] * sum_lanes(shares[i]));
  for (i64 at = first; at < end; at += LANES) {
    const Vector part = load(v + at);
    EACH(i, count) store(rows + i * pitch + at, multiply_add(shares[i], part, load(rows + i * pitch + at)));
  }
}

// Applies reflector k to the rows from begin to end of a matrix that is as wide as the reflectors'.
static void reflect(const Reflectors *r, i64 k, Matrix x, i64 begin, i64 end) {
  for (; begin + GROUP <= end; begin += GROUP) reflect_some(GROUP, r, k, row_of(x, begin));
  for (; begin < end; begin++) reflect_some(1, r, k, row_of(x, begin));
}

typedef struct {
  const Reflectors *reflectors;
  Matrix q;
} Basis;

static inline void reflect_axes(const void *context, i64 begin, i64 end, void *scratch) {
  const Basis *b = context;
  for (i64 first = begin; first < end; first += GROUP) {
    const i64 last = min(first + GROUP, end);
    for (i64 i = first; i < last; i++) row_of(b->q, i)[i] = 1;
    // Later reflectors leave these axes as they are.
    for (i64 k = last - 1 - b->reflectors->shift; k >= 0; k--) reflect(b->reflectors, k, b->q, first, last);
  }
}

// The transposed product of the reflectors of a square matrix.
static inline Matrix take_basis(Problem *problem, const Reflectors *reflectors) {
  const i64 n = problem->rows;
  const Basis basis = {reflectors, take_matrix(problem, n, n)};
  distribute(problem->call, reflect_axes, &basis, n, GROUP, (f64)n * n * n / LANES);
  return basis.q;
}

#endif
