// Tensors: a square a, its singular values, and if the option is set its left and its right singular vectors as rows.
// Reflections leave d on the diagonal and e above it, and Golub and Kahan's shifted QR steps then make e vanish.

#include "reflectors.h"
#include "rotations.h"

// Adds the rows from `row` on, each times its weight, to `sum`, from `column` on.
INLINE void add_rows(int count, Matrix a, i64 row, i64 column, const Real *weights, Real *sum) {
  Vector factors[GROUP];
  EACH(i, count) factors[i] = splat(weights[row + i]);
  for (i64 at = column; at < a.columns; at += LANES) {
    Vector total = load(sum + at);
    EACH(i, count) total = multiply_add(factors[i], load(row_of(a, row + i) + at), total);
    store(sum + at, total);
  }
}

static void add_multiple(Real *row, Real factor, const Real *other, i64 column, i64 end) {
  for (i64 at = column; at < end; at += LANES)
    store(row + at, multiply_add(splat(factor), load(other + at), load(row + at)));
}

// Each row of the matrix becomes a reflector of `right` once it is done.
static void bidiagonalize(Problem *problem, const Reflectors *left, const Reflectors *right, f64 *d, f64 *e) {
  const Matrix a = right->vs;
  const i64 n = a.rows;
  Real *sum = take_matrix(problem, 1, n).data;
  for (i64 k = 0; k < n; k++) {
    Real *u = row_of(left->vs, k);
    for (i64 i = k; i < n; i++) u[i] = row_of(a, i)[k];
    d[k] = make_reflector(left, k);
    if (k + 1 == n) break;
    const i64 column = vector_floor(k + 1);
    const Real tau = left->taus[k];
    __builtin_memset(sum, 0, n * sizeof(Real));
    i64 row = k;
    for (; row + GROUP <= n; row += GROUP) add_rows(GROUP, a, row, column, u, sum);
    for (; row < n; row++) add_rows(1, a, row, column, u, sum);
    add_multiple(row_of(a, k), -tau, sum, column, n);
    e[k] = make_reflector(right, k);
    // From the end, where the rows that were added last are still in the cache.
    for (i64 end = n; end > k + 1; end -= GROUP) {
      const i64 begin = max(end - GROUP, k + 1);
      for (i64 i = begin; i < end; i++) add_multiple(row_of(a, i), -tau * u[i], sum, column, n);
      reflect(right, k, a, begin, end);
    }
  }
}

// Where a row of the block has a negligible diagonal element, which would stop a bulge, rotates the rest of it away.
static int split_at_zero(f64 *d, f64 *e, i64 first, i64 last, Vectors *left) {
  i64 row = last - 1;
  while (row >= first && __builtin_fabs(d[row]) > EPSILON * __builtin_fabs(e[row]) + TINY) row--;
  if (row < first) return 0;
  f64 rest = e[row];
  d[row] = e[row] = 0;
  for (i64 k = row + 1; k <= last; k++) {
    const Rotation r = rotation_of(d[k], rest);
    d[k] = r.length;
    if (k < last) rest = -r.s * e[k], e[k] *= r.c;
    rotate(left, k, row, r);
  }
  return 1;
}

static void qr_step(f64 *d, f64 *e, i64 first, i64 last, Vectors *left, Vectors *right) {
  const f64 above = last - 1 > first ? e[last - 2] : 0, a = d[last - 1], b = e[last - 1];
  const f64 shift = wilkinson_shift(a * a + above * above, a * b, d[last] * d[last] + b * b);
  f64 x = d[first] * d[first] - shift, bulge = d[first] * e[first];
  for (i64 k = first; k < last; k++) {
    const Rotation columns = rotation_of(x, bulge);
    if (k > first) e[k - 1] = columns.length;
    const f64 beside = columns.c * e[k] - columns.s * d[k], next = columns.c * d[k + 1];
    const Rotation rows = rotation_of(columns.c * d[k] + columns.s * e[k], columns.s * d[k + 1]);
    d[k] = rows.length, d[k + 1] = rows.c * next - rows.s * beside;
    x = e[k] = rows.c * beside + rows.s * next;
    if (k + 1 < last) bulge = rows.s * e[k + 1], e[k + 1] *= rows.c;
    rotate(right, k, k + 1, columns);
    rotate(left, k, k + 1, rows);
  }
}

static void decompose(Problem *p) {
  const i64 n = p->rows;
  const Reflectors sides[2] = {take_reflectors(p, take_matrix(p, n, n), 0), take_reflectors(p, copy_of_operand(p), 1)};
  f64 *d = take(p, n * sizeof(f64)), *e = take(p, n * sizeof(f64));
  bidiagonalize(p, sides, sides + 1, d, e);
  Vectors vectors[2] = {0};
  for (int side = 0; p->option && side < 2; side++) vectors[side] = take_vectors(p, take_basis(p, sides + side));
  for (i64 last = n - 1; last > 0; last--)
    for (i64 steps = 0, first; steps < MOST_STEPS && (first = start_of_block(d, e, last)) < last;)
      if (!split_at_zero(d, e, first, last, vectors)) qr_step(d, e, first, last, vectors, vectors + 1), steps++;
  for (i64 i = 0; i < n; i++) PART(Real, p, 1, n)[i] = __builtin_fabs(d[i]);
  if (!p->option) return;
  for (int side = 0; side < 2; side++) apply_notes(vectors + side);
  for (i64 i = 0; i < n; i++)
    for (i64 j = 0; d[i] < 0 && j < n; j++) row_of(vectors[1].rows, i)[j] *= -1;
  for (int side = 0; side < 2; side++) copy_to_result(p, 2 + side, vectors[side].rows);
}

void linalg(const Call *call) { solve_each(call, decompose); }
