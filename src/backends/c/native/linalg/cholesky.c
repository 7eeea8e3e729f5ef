// Tensors: a, and the upper triangle u with uᵀ u = a.

#include "elimination.h"

static void factor_small(Matrix a) {
  for (i64 k = 0; k < a.rows; k++) {
    Real *row = row_of(a, k);
    const Real root = row[k] = __builtin_sqrt(row[k]);
    for (i64 j = k + 1; j < a.rows; j++) row[j] /= root;
    for (i64 i = k + 1; i < a.rows; i++)
      for (i64 j = i; j < a.rows; j++) row_of(a, i)[j] -= row[i] * row[j];
  }
}

// What is below the diagonal takes part in the products, but never reaches what is above.
static void factor_by_halves(const Call *call, Matrix a) {
  if (a.rows <= LANES) return factor_small(a);
  const i64 half = half_of(a.rows), rest = a.rows - half;
  const Matrix right = block_of(a, 0, half, half, rest), trailing = block_of(a, half, half, rest, rest);
  factor_by_halves(call, block_of(a, 0, 0, half, half));
  solve_lower(call, (Factor){a.data, 1, a.pitch}, right, 0);
  subtract_product(call, trailing, (Factor){right.data, 1, a.pitch}, right);
  factor_by_halves(call, trailing);
}

static void factor(Problem *p) {
  const Matrix a = copy_of_operand(p);
  factor_by_halves(p->call, a);
  for (i64 i = 0; i < a.rows; i++) __builtin_memset(row_of(a, i), 0, i * sizeof(Real));
  copy_to_result(p, 1, a);
}

void linalg(const Call *call) { solve_each(call, factor); }
