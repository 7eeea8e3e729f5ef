// The kernel of a GEMV, whose file defines multiply_strips. With STACKS it is a grouped product, for groups of few
// rows.

#if STACKS
#include "groups.cuh"

struct Parameters {
  const Element *a;
  OUT_DTYPE::Element *out;
  i64 a_row, b_row, b_column, n, k, strips, most_rows;
  Groups<const Element> groups;
};

KERNEL void gemv(const __grid_constant__ Parameters work) {
  const u32 strips = work.strips;
  Task task;
  if (!work.groups.find(blockIdx.x, work.most_rows, strips, task)) return;
  const int skipped = task.index / strips * (int)work.most_rows, rows = min(task.rows - skipped, (int)work.most_rows);
  const i64 first = task.first_row + skipped;
  multiply_strips(work.a + first * work.a_row, 0, work.a_row, 1, work.groups.matrix(task.group), 0, work.b_row,
                  work.b_column, work.out + first * work.n, nullptr, 1, rows, work.n, work.k, task.index % strips,
                  strips);
}
#else
KERNEL void gemv(MATMUL_PARAMETERS) {
  multiply_strips(a, a_batch, a_row, a_column, b, b_batch, b_row, b_column, out, counted_rows, batch, m, n, k,
                  blockIdx.x, gridDim.x);
}
#endif
