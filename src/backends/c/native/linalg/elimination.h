// The two steps that recursive eliminations are made of, both on GEMM's microkernel: c -= a b, and x = l⁻¹ x.

#ifndef FULMEN_LINALG_ELIMINATION_H
#define FULMEN_LINALG_ELIMINATION_H

#include "../microkernel.h"
#include "batch.h"

enum { MAX_DEPTH = 256, TASK_ROWS = 16 * TILE_ROWS };
_Static_assert(MAX_DEPTH * PANEL * sizeof(Real) <= SCRATCH_BYTES / 2, "a panel must not reach a workspace");

// A left factor, which may be read transposed.
typedef struct {
  const Real *data;
  i64 row_stride, step;
} Factor;

INLINE Factor factor_from(Factor a, i64 row, i64 column) {
  return (Factor){a.data + row * a.row_stride + column * a.step, a.row_stride, a.step};
}

// Where to cut an extent of more than a vector in two.
INLINE i64 half_of(i64 extent) { return vector_floor(extent / 2 + LANES - 1); }

// Adds the product of some rows of a and a panel to as many rows of out.
static void add_tile(Factor a, const Real *panel, i64 depth, Matrix out) {
  multiply_tile(&(Tile){a.data, panel, out.data, a.row_stride, a.step, out.pitch, out.rows, out.columns, depth, 1});
}

typedef struct {
  Matrix c;
  Factor a;
  Matrix b;
} Product;

static void subtract_blocks(const void *context, i64 begin, i64 end, void *scratch) {
  const Product *p = context;
  const i64 across = ceil_div(p->c.columns, PANEL);
  Real *panel = scratch;
  for (i64 block = begin; block < end; block++) {
    const i64 first = block / across * TASK_ROWS, last = min(first + TASK_ROWS, p->c.rows);
    const i64 column = block % across * PANEL, width = min(PANEL, p->c.columns - column);
    for (i64 at = 0; at < p->b.rows; at += MAX_DEPTH) {
      const i64 depth = min(MAX_DEPTH, p->b.rows - at);
      for (i64 i = 0; i < depth; i++)
        for (i64 j = 0; j < width; j += LANES)
          store(panel + i * PANEL + j, -load_reals(row_of(p->b, at + i) + column + j, width - j));
      for (i64 row = first; row < last; row += TILE_ROWS)
        add_tile(factor_from(p->a, row, at), panel, depth,
                 block_of(p->c, row, column, min(TILE_ROWS, last - row), width));
    }
  }
}

static void subtract_product(const Call *call, Matrix c, Factor a, Matrix b) {
  const i64 blocks = ceil_div(c.rows, TASK_ROWS) * ceil_div(c.columns, PANEL);
  distribute(call, subtract_blocks, &(Product){c, a, b}, blocks, 1, (f64)c.rows * c.columns * b.rows / (2 * LANES));
}

typedef struct {
  Factor l;
  Matrix x;
  int is_unit;
} System;

// A task has a panel's columns. The rows that it has solved are kept in the panel, negated, for the tiles below them.
static void solve_panels(const void *context, i64 begin, i64 end, void *scratch) {
  const System *s = context;
  Real *panel = scratch;
  for (i64 column = begin * PANEL; column < end * PANEL; column += PANEL) {
    const i64 width = min(PANEL, s->x.columns - column);
    for (i64 first = 0; first < s->x.rows; first += TILE_ROWS) {
      const i64 last = min(first + TILE_ROWS, s->x.rows);
      if (first > 0)
        add_tile(factor_from(s->l, first, 0), panel, first, block_of(s->x, first, column, last - first, width));
      for (i64 i = first; i < last; i++)
        for (i64 j = 0; j < width; j += LANES) {
          const Real *l = factor_from(s->l, i, 0).data;
          Real *place = row_of(s->x, i) + column + j;
          Vector x = load_reals(place, width - j);
          for (i64 k = first; k < i; k++) x = multiply_add(splat(l[k * s->l.step]), load(panel + k * PANEL + j), x);
          if (!s->is_unit) x /= splat(l[i * s->l.step]);
          store_reals(place, x, width - j);
          store(panel + i * PANEL + j, -x);
        }
    }
  }
}

static void solve_lower(const Call *call, Factor l, Matrix x, int is_unit) {
  if (x.rows <= MAX_DEPTH) {
    const f64 cycles = (f64)x.rows * (x.rows + 64) * x.columns / (4 * LANES);
    distribute(call, solve_panels, &(System){l, x, is_unit}, ceil_div(x.columns, PANEL), 1, cycles);
    return;
  }
  const i64 half = half_of(x.rows);
  const Matrix top = block_of(x, 0, 0, half, x.columns), bottom = block_of(x, half, 0, x.rows - half, x.columns);
  solve_lower(call, l, top, is_unit);
  subtract_product(call, bottom, factor_from(l, half, 0), top);
  solve_lower(call, factor_from(l, half, half), bottom, is_unit);
}

#endif
