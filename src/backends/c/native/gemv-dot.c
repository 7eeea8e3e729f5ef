// GEMV, for a few rows of a, where those and the columns of b are contiguous: each result is a dot product. It takes as
// long as reading b does, so b is read once, in place.

#include "gemm.h"

enum { COLUMNS = 4, AHEAD = 512 / sizeof(Element), MAX_ROWS = VECTOR_REGISTERS / 8, SUMMED_AT_ONCE = 256 * LANES };

INLINE void step(int rows, Vector sums[][COLUMNS], const Element **a, const Element **b, i64 at, i64 count) {
  EACH(j, COLUMNS) {
    Vector column = load_elements(b[j] + at, count);
    EACH(i, rows) sums[i][j] = multiply_add(load_elements(a[i] + at, count), column, sums[i][j]);
  }
}

// A tile's columns lie far apart, so that from tile to tile each is one long run through memory, which is what the CPU
// fetches ahead best. Rows and columns past the edge repeat the last one, and are not stored.
INLINE void tile(int rows, const Gemm *p, i64 batch, i64 row, i64 column) {
  const i64 apart = ceil_div(p->n, COLUMNS);
  const Element *a[MAX_ROWS], *b[COLUMNS];
  EACH(i, rows) a[i] = p->a.data + batch * p->a.batch_stride + min(row + i, p->m - 1) * p->a.row_stride;
  EACH(j, COLUMNS)
    b[j] = p->b.data + batch * p->b.batch_stride + min(column + j * apart, p->n - 1) * p->b.column_stride;
  f64 totals[MAX_ROWS][COLUMNS] = {0};
  for (i64 at = 0; at < p->k;) {
    Vector sums[MAX_ROWS][COLUMNS];
    EACH(i, rows)
      EACH(j, COLUMNS) sums[i][j] = (Vector){0};
    const i64 stop = min(at + SUMMED_AT_ONCE, p->k);
    for (; at + LANES <= stop; at += LANES) {
      EACH(j, COLUMNS) __builtin_prefetch(b[j] + at + AHEAD);
      step(rows, sums, a, b, at, LANES);
    }
    if (at < stop) step(rows, sums, a, b, at, min(stop - at, LANES - 1)), at = stop;
    EACH(i, rows)
      EACH(j, COLUMNS) totals[i][j] += sum_lanes(sums[i][j]);
  }
  for (int i = 0; i < min(rows, p->m - row); i++)
    for (int j = 0; j < COLUMNS && column + j * apart < p->n; j++)
      p->out[(batch * p->m + row + i) * p->n + column + j * apart] = to_result(totals[i][j]);
}

static void column_groups(const void *context, i64 begin, i64 end, void *scratch) {
  const Gemm *p = context;
  i64 groups = ceil_div(p->n, COLUMNS), batch = begin / groups, group = begin % groups;
  for (; begin < end; begin++) {
    for (i64 row = 0; row < p->m; row += MAX_ROWS) {
      if (p->m - row == 1) tile(1, p, batch, row, group);
      else if (p->m - row == 2 || MAX_ROWS == 2) tile(2, p, batch, row, group);
      else tile(MAX_ROWS, p, batch, row, group);
    }
    if (++group == groups) group = 0, batch++;
  }
}

void gemv_dot(const Call *call) {
  Gemm p = read_gemm(call);
  distribute(call, column_groups, &p, p.batch * ceil_div(p.n, COLUMNS), 4, gemv_cycles(&p));
}
