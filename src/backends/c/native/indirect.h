// A microkernel whose rows are given by pointers, so that they need be neither copied nor evenly spaced.

#ifndef FULMEN_INDIRECT_H
#define FULMEN_INDIRECT_H

#include "pixels.h"

// Factors for each row, which multiply `depth` lines of a panel from `line` on.
typedef struct {
  i64 line;
  const Real *rows[TILE_ROWS];
} Term;

// A few rows of a result, each a sum of terms.
typedef struct {
  i64 count;
  const Term *terms, *end;
  Real *out[TILE_ROWS];
} Rows;

typedef struct {
  const Real *lines, *bias;
  i64 depth, column, columns;
  int adds;
  // What is prefetched meanwhile, `ahead_step` bytes for each line.
  const char *ahead;
  i64 ahead_step;
  // How far after the rows' pointers its factors are.
  i64 shift;
} Panel;

// A core that shares its decoders with another thread has none to spare for counting and prefetching at each line.
enum { UNROLL = 4 };

INLINE void add_line(int count, int vectors, Vector sums[][TILE_VECTORS], const Real **a, i64 at, const Real *b) {
  Vector columns[TILE_VECTORS];
  EACH(j, vectors) columns[j] = load_reals(b + j * LANES, LANES);
  EACH(i, count) {
    const Vector factor = splat(a[i][at]);
    EACH(j, vectors) sums[i][j] = multiply_add(factor, columns[j], sums[i][j]);
  }
}

INLINE void multiply_rows(int count, int vectors, const Rows *r, Panel *p, i64 first) {
  Vector sums[TILE_ROWS][TILE_VECTORS];
  EACH(i, count)
    EACH(j, vectors) {
      sums[i][j] = splat(0);
      __builtin_prefetch(r->out[i] + p->column + first + j * LANES, 1);
    }
  const char *ahead = p->ahead;
  const i64 depth = p->depth, ahead_step = UNROLL * p->ahead_step;
  for (const Term *term = r->terms; term < r->end; term++) {
    const Real *b = p->lines + term->line * PANEL + first, *a[TILE_ROWS];
    EACH(i, count) a[i] = term->rows[i] + p->shift + depth;
    i64 at = -depth;
    for (; vectors > 1 && at <= -UNROLL; at += UNROLL, b += UNROLL * PANEL, ahead += ahead_step) {
      __builtin_prefetch(ahead, 0, 2);
      EACH(step, UNROLL) add_line(count, vectors, sums, a, at + step, b + step * PANEL);
    }
    for (; at < 0; at++, b += PANEL) add_line(count, vectors, sums, a, at, b);
  }
  p->ahead = ahead;
  const i64 column = p->column + first, lanes = vectors > 1 ? LANES : p->columns - first;
  const Real *bias = p->bias;
  const int adds = p->adds;
  EACH(i, count) {
    if (i >= r->count) break;
    Real *out = r->out[i] + column;
    EACH(j, vectors) {
      if (adds || bias) sums[i][j] += load_reals((adds ? out : bias + column) + j * LANES, lanes);
      store_reals(out + j * LANES, sums[i][j], lanes);
    }
  }
}

static __attribute__((noinline)) void multiply_panel(const Rows *r, Panel *p) {
  if (p->columns < PANEL)
    for (i64 first = 0; first < p->columns; first += LANES) multiply_rows(TILE_ROWS, 1, r, p, first);
  else if (r->count == TILE_ROWS) multiply_rows(TILE_ROWS, TILE_VECTORS, r, p, 0);
  else multiply_rows(TILE_ROWS - 1, TILE_VECTORS, r, p, 0);
}

#endif
