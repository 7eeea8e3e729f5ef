// Products with few rows, as in decoding. They take as long as reading `b` does, so `b` is read once, in place and in
// the order of its memory.

import type { DType } from "../../../base/dtype.js";
import type { Target } from "../../../host/vector-units.js";
import { valueTypeOf } from "../../../kernel/scalar-ops.js";
import { fold } from "../simd/accumulator.js";
import { supportUnit, type Unit } from "../unit.js";
import { Arithmetic } from "./matrices.js";

export const FEW_ROWS = 8;

/** The cycles that a product takes if `b` comes from the last cache. */
const CYCLES = "(f64)p.batch * p.n * (p.k + LANES) * (p.m + 3) / LANES";

/** For a `b` whose columns are contiguous, as the rows of `a` must be: each result is a dot product. */
export function dotProductsUnit(dtype: DType, target: Target, outDtype: DType): Unit {
  return supportUnit((scalars) => {
    const arithmetic = new Arithmetic(dtype, outDtype, scalars, target);
    const declarations = arithmetic.declarations();
    const total = fold(arithmetic.v, "add", valueTypeOf(dtype), "sums[i][j]");
    return (name) => `${declarations}

enum { COLUMNS = 4, AHEAD = 512 / sizeof(Element), MOST_ROWS = ${target.registers / 8}, SUMMED_AT_ONCE = 256 * LANES };

INLINE void step(int rows, Vector sums[][COLUMNS], const Element **a, const Element **b, i64 at, i64 count) {
  UNROLLED for (int j = 0; j < COLUMNS; j++) {
    Vector column = load_elements(b[j] + at, count);
    UNROLLED for (int i = 0; i < rows; i++) sums[i][j] = multiply_add(load_elements(a[i] + at, count), column, sums[i][j]);
  }
}

// A tile's columns lie far apart, so that from tile to tile each is one long run through memory, which is what the CPU
// fetches ahead best. Rows and columns past the edge repeat the last one, and are not stored.
INLINE void tile(int rows, const Product *p, i64 batch, i64 row, i64 column) {
  const i64 apart = parts(p->n, COLUMNS);
  const Element *a[MOST_ROWS], *b[COLUMNS];
  UNROLLED for (int i = 0; i < rows; i++)
    a[i] = p->a.data + batch * p->a.batch_stride + least(row + i, p->m - 1) * p->a.row_stride;
  UNROLLED for (int j = 0; j < COLUMNS; j++)
    b[j] = p->b.data + batch * p->b.batch_stride + least(column + j * apart, p->n - 1) * p->b.column_stride;
  f64 totals[MOST_ROWS][COLUMNS] = {0};
  for (i64 at = 0; at < p->k;) {
    Vector sums[MOST_ROWS][COLUMNS];
    UNROLLED for (int i = 0; i < rows; i++) UNROLLED for (int j = 0; j < COLUMNS; j++) sums[i][j] = (Vector){0};
    const i64 stop = least(at + SUMMED_AT_ONCE, p->k);
    for (; at + LANES <= stop; at += LANES) {
      UNROLLED for (int j = 0; j < COLUMNS; j++) __builtin_prefetch(b[j] + at + AHEAD);
      step(rows, sums, a, b, at, LANES);
    }
    if (at < stop) step(rows, sums, a, b, at, least(stop - at, LANES - 1)), at = stop;
    UNROLLED for (int i = 0; i < rows; i++) UNROLLED for (int j = 0; j < COLUMNS; j++) totals[i][j] += ${total};
  }
  for (int i = 0; i < least(rows, p->m - row); i++)
    for (int j = 0; j < COLUMNS && column + j * apart < p->n; j++)
      p->out[(batch * p->m + row + i) * p->n + column + j * apart] = to_result(totals[i][j]);
}

static void column_groups(const void *context, i64 begin, i64 end, void *scratch) {
  const Product *p = context;
  i64 groups = parts(p->n, COLUMNS), batch = begin / groups, group = begin % groups;
  for (; begin < end; begin++) {
    for (i64 row = 0; row < p->m; row += MOST_ROWS) {
      if (p->m - row == 1) tile(1, p, batch, row, group);
      else if (p->m - row == 2 || MOST_ROWS == 2) tile(2, p, batch, row, group);
      else tile(MOST_ROWS, p, batch, row, group);
    }
    if (++group == groups) group = 0, batch++;
  }
}

void ${name}(const Call *call) {
  Product p = read_product(call);
  distribute(call, column_groups, &p, p.batch * parts(p.n, COLUMNS), 4, ${CYCLES});
}`;
  });
}

/** For a `b` whose rows are contiguous: each result row is a weighted sum of them. */
export function rowSumsUnit(dtype: DType, target: Target, outDtype: DType): Unit {
  return supportUnit((scalars) => {
    const declarations = new Arithmetic(dtype, outDtype, scalars, target).declarations();
    return (name) => `${declarations}

enum { DEPTH = 8, WIDEST = 4096 / sizeof(Real), SUMMED_AT_ONCE = 1024 };

// Adds depth rows of b, weighted by as many columns of a, to the sums.
INLINE void add_rows(int depth, const Product *p, const Element *a, const Element *b, i64 width, Vector *sums) {
  const i64 stride = p->b.row_stride;
  for (i64 i = 0; i < p->m; i++) {
    Vector weights[DEPTH];
    UNROLLED for (int d = 0; d < depth; d++) weights[d] = splat(to_real(a[i * p->a.row_stride + d * p->a.column_stride]));
    for (i64 j = 0; j < width; j += LANES, sums++) {
      Vector sum = *sums;
      UNROLLED for (int d = 0; d < depth; d++) {
        __builtin_prefetch(b + (d + DEPTH) * stride + j);
        sum = multiply_add(weights[d], load_elements(b + d * stride + j, width - j), sum);
      }
      *sums = sum;
    }
  }
}

static void strip(const Product *p, i64 batch, i64 column, i64 width, Vector *sums) {
  const Element *a = p->a.data + batch * p->a.batch_stride, *b = p->b.data + batch * p->b.batch_stride + column;
  const i64 vectors = p->m * parts(width, LANES);
  Vector *totals = sums + vectors;
  for (i64 j = 0; j < 2 * vectors; j++) sums[j] = (Vector){0};
  for (i64 at = 0; at < p->k;) {
    const i64 stop = least(at + SUMMED_AT_ONCE, p->k);
    for (; at + DEPTH <= stop; at += DEPTH) add_rows(DEPTH, p, a + at * p->a.column_stride, b + at * p->b.row_stride, width, sums);
    for (; at < stop; at++) add_rows(1, p, a + at * p->a.column_stride, b + at * p->b.row_stride, width, sums);
    for (i64 j = 0; j < vectors; j++) totals[j] += sums[j], sums[j] = (Vector){0};
  }
  for (i64 i = 0; i < p->m; i++)
    for (i64 j = 0; j < width; j += LANES) store_results(p->out + (batch * p->m + i) * p->n + column + j, *totals++, width - j);
}

typedef struct { Product p; i64 width; } Job;

static void strips(const void *context, i64 begin, i64 end, void *scratch) {
  const Job *job = context;
  for (i64 count = parts(job->p.n, job->width); begin < end; begin++) {
    i64 column = begin % count * job->width;
    strip(&job->p, begin / count, column, least(job->width, job->p.n - column), scratch);
  }
}

void ${name}(const Call *call) {
  Product p = read_product(call);
  // Strips are as wide as they can be with one for each thread, since memory is read fastest in long runs.
  i64 threads = parts(call->threads, p.batch), count = parts(parts(p.n, WIDEST), threads) * threads;
  Job job = {p, parts(parts(p.n, count), 4 * LANES) * 4 * LANES};
  distribute(call, strips, &job, p.batch * parts(p.n, job.width), 1, ${CYCLES});
}`;
  });
}
