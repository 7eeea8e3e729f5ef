// GEMM's microkernel: a tile of registers, which multiplies a few rows by a panel of packed columns.

#ifndef FULMEN_MICROKERNEL_H
#define FULMEN_MICROKERNEL_H

#include "gemm.h"

enum {
  TILE_ROWS = 6,
  TILE_VECTORS = VECTOR_REGISTERS / 8,
  PANEL = TILE_VECTORS * LANES,
};

// From one row of a panel to the next. It is longer for a panel that is read in place, as columns of a wider matrix.
#ifndef PANEL_PITCH
#define PANEL_PITCH PANEL
#endif

// Whether a tile prefetches while it multiplies.
#ifndef PREFETCHES
#define PREFETCHES 0
#endif

// Copies lines of contiguous elements, and pads each with zeros to whole vectors.
static void copy_lines(Real *target, i64 target_stride, const Element *source, i64 stride, i64 lines, i64 length) {
  for (i64 line = 0; line < lines; line++, target += target_stride, source += stride)
    for (i64 at = 0; at < length; at += LANES) {
      __builtin_prefetch(source + 8 * stride + at);
      store_reals(target + at, load_elements(source + at, length - at), LANES);
    }
}

// Fills a panel from contiguous columns. Those past the edge repeat the last.
static void transpose_columns(Real *panel, const Element *source, i64 stride, i64 columns, i64 depth) {
  for (i64 column = 0; column < columns; column += LANES)
    for (i64 at = 0; at < depth; at += LANES) {
      Vector x[LANES];
      const Element *line = source + column * stride + at;
#pragma GCC unroll 16
      for (int i = 0; i < LANES; i++, line += column + i < columns ? stride : 0) {
        __builtin_prefetch(line + LANES * stride, 0, 2);
        x[i] = load_elements(line, depth - at);
      }
      transpose(x);
      EACH(i, LANES) store_reals(panel + (at + i) * PANEL_PITCH + column, x[i], LANES);
    }
}

// Splits an extent evenly, in multiples of unit and no more than most.
INLINE i64 even_split(i64 extent, i64 most, i64 unit) {
  return ceil_div(ceil_div(extent, ceil_div(extent, most)), unit) * unit;
}

// Some rows of a, a panel, and the part of the result that they make or add to.
typedef struct {
  const Real *a, *panel;
  Real *out;
  i64 a_row_stride, a_step, out_stride, rows, columns, depth;
  int adds;
  // What is prefetched, and how many bytes of it for each step of the depth.
  const char *ahead;
  i64 ahead_step;
} Tile;

// Rows past the edge repeat the last, and are not stored.
INLINE void microkernel(int rows, int vectors, const Tile *t, i64 row, i64 column) {
  Vector sums[TILE_ROWS][TILE_VECTORS];
  i64 offsets[TILE_ROWS];
  Real *out = t->out + row * t->out_stride + column;
  EACH(i, rows) {
    offsets[i] = min(row + i, t->rows - 1) * t->a_row_stride;
    EACH(j, vectors) {
      sums[i][j] = (Vector){0};
      __builtin_prefetch(out + i * t->out_stride + j * LANES, 1, 2);
    }
  }
  const Real *a = t->a, *b = t->panel + column;
  const char *ahead = t->ahead;
  for (const Real *end = b + t->depth * PANEL_PITCH; b < end; b += PANEL_PITCH, a += t->a_step) {
    if (PREFETCHES) __builtin_prefetch(ahead, 0, 2), ahead += t->ahead_step;
    Vector columns[TILE_VECTORS];
    EACH(j, vectors) columns[j] = load_reals(b + j * LANES, LANES);
    EACH(i, rows) {
      Vector factor = splat(a[offsets[i]]);
      EACH(j, vectors) sums[i][j] = multiply_add(factor, columns[j], sums[i][j]);
    }
  }
#pragma GCC unroll 16
  for (int i = 0; i < rows; i++, out += t->out_stride) {
    if (row + i >= t->rows) break;
    EACH(j, vectors) {
      i64 count = vectors == TILE_VECTORS ? LANES : t->columns - column;
      store_reals(out + j * LANES, t->adds ? load_reals(out + j * LANES, count) + sums[i][j] : sums[i][j], count);
    }
  }
}

static __attribute__((noinline)) void multiply_tile(const Tile *t) {
  if (t->columns < PANEL)
    for (i64 column = 0; column < t->columns; column += LANES) microkernel(TILE_ROWS, 1, t, 0, column);
  else if (t->rows > 4) microkernel(TILE_ROWS, TILE_VECTORS, t, 0, 0);
  else
    for (i64 row = 0; row < t->rows; row += 2) microkernel(2, TILE_VECTORS, t, row, 0);
}

#endif
