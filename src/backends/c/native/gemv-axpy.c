// GEMV, for a few rows of a, where the rows of b are contiguous: each row of the result is a weighted sum of them. It
// takes as long as reading b does, so b is read once, in place and in the order of its memory.

#include "gemm.h"

enum { DEPTH = 8, WIDEST = 4096 / sizeof(Real), SUMMED_AT_ONCE = 1024 };

// Adds depth rows of b, weighted by as many columns of a, to the sums.
INLINE void add_rows(int depth, const Gemm *p, const Element *a, const Element *b, i64 width, Vector *sums) {
  const i64 stride = p->b.row_stride;
  for (i64 i = 0; i < p->m; i++) {
    Vector weights[DEPTH];
    EACH(d, depth) weights[d] = splat(to_real(a[i * p->a.row_stride + d * p->a.column_stride]));
    for (i64 j = 0; j < width; j += LANES, sums++) {
      Vector sum = *sums;
      EACH(d, depth) {
        __builtin_prefetch(b + (d + DEPTH) * stride + j);
        sum = multiply_add(weights[d], load_elements(b + d * stride + j, width - j), sum);
      }
      *sums = sum;
    }
  }
}

static void strip(const Gemm *p, i64 batch, i64 column, i64 width, Vector *sums) {
  const Element *a = p->a.data + batch * p->a.batch_stride, *b = p->b.data + batch * p->b.batch_stride + column;
  const i64 vectors = p->m * ceil_div(width, LANES);
  Vector *totals = sums + vectors;
  for (i64 j = 0; j < 2 * vectors; j++) sums[j] = (Vector){0};
  for (i64 at = 0; at < p->k;) {
    const i64 stop = min(at + SUMMED_AT_ONCE, p->k);
    for (; at + DEPTH <= stop; at += DEPTH)
      add_rows(DEPTH, p, a + at * p->a.column_stride, b + at * p->b.row_stride, width, sums);
    for (; at < stop; at++) add_rows(1, p, a + at * p->a.column_stride, b + at * p->b.row_stride, width, sums);
    for (i64 j = 0; j < vectors; j++) totals[j] += sums[j], sums[j] = (Vector){0};
  }
  for (i64 i = 0; i < p->m; i++)
    for (i64 j = 0; j < width; j += LANES)
      store_results(p->out + (batch * p->m + i) * p->n + column + j, *totals++, width - j);
}

typedef struct {
  Gemm p;
  i64 width;
} Job;

static void strips(const void *context, i64 begin, i64 end, void *scratch) {
  const Job *job = context;
  for (i64 count = ceil_div(job->p.n, job->width); begin < end; begin++) {
    i64 column = begin % count * job->width;
    strip(&job->p, begin / count, column, min(job->width, job->p.n - column), scratch);
  }
}

void gemv_axpy(const Call *call) {
  Gemm p = read_gemm(call);
  // Strips are as wide as they can be with one for each thread, since memory is read fastest in long runs.
  i64 threads = ceil_div(call->threads, p.batch), count = ceil_div(ceil_div(p.n, WIDEST), threads) * threads;
  Job job = {p, ceil_div(ceil_div(p.n, count), 4 * LANES) * 4 * LANES};
  distribute(call, strips, &job, p.batch * ceil_div(p.n, job.width), 1, gemv_cycles(&p));
}
