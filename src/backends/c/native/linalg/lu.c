// Tensors: a, its packed factors, the pivots, and the order of the rows. The option says whether to pivot.

#include "elimination.h"

typedef struct {
  const Problem *problem;
  Matrix a;
  i64 *pivots, *order;
} Factors;

// NaN counts as infinite.
static i64 find_pivot(Matrix a, i64 k) {
  i64 pivot = k;
  f64 best = -1;
  for (i64 i = k; i < a.rows; i++) {
    const f64 x = row_of(a, i)[k], size = x == x ? __builtin_fabs(x) : __builtin_inf();
    if (size > best) best = size, pivot = i;
  }
  return pivot;
}

static void exchange_rows(const Factors *f, i64 i, i64 j) {
  Real *x = row_of(f->a, i), *y = row_of(f->a, j);
  for (i64 at = 0; at < f->a.columns; at += LANES) {
    const Vector kept = load(x + at);
    store(x + at, load(y + at)), store(y + at, kept);
  }
  const i64 kept = f->order[i];
  f->order[i] = f->order[j], f->order[j] = kept;
}

// The columns from first to end lie in one vector of each row.
static void factor_narrow(const Factors *f, i64 first, i64 end) {
  const Matrix a = f->a;
  for (i64 k = first; k < end; k++) {
    f->pivots[k] = f->problem->option ? find_pivot(a, k) : k;
    exchange_rows(f, k, f->pivots[k]);
    const Real *pivot_row = row_of(a, k), divisor = pivot_row[k] == 0 ? 1 : pivot_row[k];
    Real negated[LANES] = {0};
    for (i64 j = k + 1; j < end; j++) negated[j - first] = -pivot_row[j];
    for (i64 i = k + 1; i < a.rows; i++) {
      Real *row = row_of(a, i);
      const Real multiplier = row[k] / divisor;
      store(row + first, multiply_add(splat(multiplier), load(negated), load(row + first)));
      row[k] = multiplier;
    }
  }
}

// Brings the columns from `middle` to `end` up to date with the steps from `first` to `middle`.
static void eliminate(const Factors *f, i64 first, i64 middle, i64 end) {
  const Matrix a = f->a, upper = block_of(a, first, middle, middle - first, end - middle);
  const Factor lower = {row_of(a, first) + first, a.pitch, 1};
  solve_lower(f->problem->call, lower, upper, 1);
  subtract_product(f->problem->call, block_of(a, middle, middle, a.rows - middle, end - middle),
                   factor_from(lower, middle - first, 0), upper);
}

static void factor_by_halves(const Factors *f, i64 first, i64 end) {
  if (end - first <= LANES) return factor_narrow(f, first, end);
  const i64 middle = first + half_of(end - first);
  factor_by_halves(f, first, middle);
  eliminate(f, first, middle, end);
  factor_by_halves(f, middle, end);
}

static void factor(Problem *p) {
  const i64 steps = min(p->rows, p->columns);
  const Factors f = {p, copy_of_operand(p), PART(i64, p, 2, steps), PART(i64, p, 3, p->rows)};
  for (i64 i = 0; i < p->rows; i++) f.order[i] = i;
  factor_by_halves(&f, 0, steps);
  eliminate(&f, 0, steps, p->columns);
  copy_to_result(p, 1, f.a);
}

void linalg(const Call *call) { solve_each(call, factor); }
