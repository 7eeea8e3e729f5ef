// Tensors: a symmetric a, its eigenvalues, and if the option is set its eigenvectors as rows. Reflections make it
// tridiagonal, with d on the diagonal and e beside it, and shifted QR steps then make e vanish.

#include "reflectors.h"
#include "rotations.h"

// Reflecting both sides subtracts v wᵀ + w vᵀ. The same pass over the rows multiplies them by the next reflector.
typedef struct {
  Matrix a;
  const Real *v, *w, *next;
  Real *products;
  i64 first;
} Pass;

INLINE void update_some(int count, const Pass *p, i64 row) {
  const i64 pitch = p->a.pitch, end = p->a.columns;
  const Real *vs = p->v, *ws = p->w, *next = p->next;
  Real *rows = row_of(p->a, row);
  Vector sums[GROUP] = {0}, own_v[GROUP], own_w[GROUP];
  EACH(i, count) own_v[i] = splat(-vs[row + i]), own_w[i] = splat(-ws[row + i]);
  for (i64 at = vector_floor(p->first); at < end; at += LANES) {
    const Vector v = load(vs + at), w = load(ws + at), factor = load(next + at);
    EACH(i, count) {
      const Vector x = multiply_add(own_v[i], w, multiply_add(own_w[i], v, load(rows + i * pitch + at)));
      store(rows + i * pitch + at, x);
      sums[i] = multiply_add(x, factor, sums[i]);
    }
  }
  EACH(i, count) p->products[row + i] = sum_lanes(sums[i]);
}

static void update_rows(const void *context, i64 begin, i64 end, void *scratch) {
  const Pass *p = context;
  for (; begin + GROUP <= end; begin += GROUP) update_some(GROUP, p, p->first + begin);
  for (; begin < end; begin++) update_some(1, p, p->first + begin);
}

static void tridiagonalize(Problem *problem, const Reflectors *reflectors, f64 *d, f64 *e) {
  const Matrix a = reflectors->vs, spare = take_matrix(problem, 3, a.rows);
  const i64 n = a.rows;
  Real *w = row_of(spare, 0), *products = row_of(spare, 1), *zeros = row_of(spare, 2);
  Pass pass = {a, zeros, w, zeros, products, 0};
  for (i64 k = 0; k < n; k++) {
    update_rows(&pass, 0, 1, 0);
    d[k] = row_of(a, k)[k];
    if (k + 1 == n) break;
    e[k] = make_reflector(reflectors, k);
    const Real *v = pass.next = row_of(a, k), tau = reflectors->taus[k];
    const i64 rest = n - ++pass.first;
    distribute(problem->call, update_rows, &pass, rest, GROUP, 2.0 * rest * rest / LANES);
    f64 overlap = 0;
    for (i64 i = k + 1; i < n; i++) overlap += (f64)products[i] * v[i];
    for (i64 i = k + 1; i < n; i++) w[i] = tau * (products[i] - tau * overlap / 2 * v[i]);
    w[k] = 0, pass.v = v;
  }
}

// Chases the bulge that the shift makes from the first row of a block to its last.
static void qr_step(f64 *d, f64 *e, i64 first, i64 last, Vectors *vectors) {
  f64 x = d[first] - wilkinson_shift(d[last - 1], e[last - 1], d[last]), bulge = e[first];
  for (i64 k = first; k < last; k++) {
    const Rotation r = rotation_of(x, bulge);
    const f64 change = r.s * (d[k + 1] - d[k]) + 2 * r.c * e[k];
    if (k > first) e[k - 1] = r.length;
    d[k] += r.s * change, d[k + 1] -= r.s * change;
    x = e[k] = r.c * change - e[k];
    if (k + 1 < last) bulge = r.s * e[k + 1], e[k + 1] *= r.c;
    rotate(vectors, k, k + 1, r);
  }
}

static void decompose(Problem *p) {
  const i64 n = p->rows;
  const Reflectors reflectors = take_reflectors(p, copy_of_operand(p), 1);
  f64 *d = take(p, n * sizeof(f64)), *e = take(p, n * sizeof(f64));
  tridiagonalize(p, &reflectors, d, e);
  Vectors vectors = p->option ? take_vectors(p, take_basis(p, &reflectors)) : (Vectors){0};
  for (i64 last = n - 1; last > 0; last--)
    for (i64 steps = 0, first; steps < MOST_STEPS && (first = start_of_block(d, e, last)) < last; steps++)
      qr_step(d, e, first, last, &vectors);
  for (i64 i = 0; i < n; i++) PART(Real, p, 1, n)[i] = d[i];
  if (!p->option) return;
  apply_notes(&vectors);
  copy_to_result(p, 2, vectors.rows);
}

void linalg(const Call *call) { solve_each(call, decompose); }
