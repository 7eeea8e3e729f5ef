// Tensors: l, b, and x with l x = b. The option says whether the diagonal of l counts as ones.

#include "elimination.h"

static void solve_system(Problem *p) {
  const i64 count = p->rows * p->columns;
  const Matrix x = {PART(Real, p, 2, count), p->rows, p->columns, p->columns};
  __builtin_memcpy(x.data, PART(Real, p, 1, count), count * sizeof(Real));
  solve_lower(p->call, (Factor){PART(Real, p, 0, p->rows * p->rows), p->rows, 1}, x, p->option);
}

void linalg(const Call *call) { solve_each(call, solve_system); }
