// Tensors: a, its packed LQ factorization, and the taus.

#include "reflectors.h"

// So many reflectors are made before the rows below meet them.
enum { BLOCK = 16 };

typedef struct {
  const Reflectors *reflectors;
  i64 first, end;
} Block;

static void reflect_rows_below(const void *context, i64 begin, i64 end, void *scratch) {
  const Block *b = context;
  for (i64 row = begin; row < end; row += GROUP)
    for (i64 k = b->first; k < b->end; k++)
      reflect(b->reflectors, k, b->reflectors->vs, b->end + row, b->end + min(row + GROUP, end));
}

static void factor(Problem *p) {
  const Matrix a = copy_of_operand(p);
  const Reflectors reflectors = take_reflectors(p, a, 0);
  const i64 steps = min(a.rows, a.columns);
  // A reflector's zeros and its 1 take the place of the last few elements of its row of L.
  const Matrix displaced = take_matrix(p, steps, LANES);
  for (i64 first = 0; first < steps; first += BLOCK) {
    const Block block = {&reflectors, first, min(first + BLOCK, steps)};
    for (i64 k = first; k < block.end; k++) {
      store(row_of(displaced, k), load(row_of(a, k) + vector_floor(k)));
      row_of(displaced, k)[k % LANES] = make_reflector(&reflectors, k);
      reflect(&reflectors, k, a, k + 1, block.end);
    }
    const i64 below = a.rows - block.end;
    distribute(p->call, reflect_rows_below, &block, below, GROUP, 2.0 * below * BLOCK * (a.columns - first) / LANES);
  }
  for (i64 k = 0; k < steps; k++)
    __builtin_memcpy(row_of(a, k) + vector_floor(k), row_of(displaced, k), (k % LANES + 1) * sizeof(Real));
  copy_to_result(p, 1, a);
  __builtin_memcpy(PART(Real, p, 2, steps), reflectors.taus, steps * sizeof(Real));
}

void linalg(const Call *call) { solve_each(call, factor); }
