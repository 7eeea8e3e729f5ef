// What the implicit QR iterations share. They run in doubles on two diagonals, and note their rotations, which are then
// applied to the vectors many at a time, by strips of columns that stay in the cache.

#ifndef FULMEN_LINALG_ROTATIONS_H
#define FULMEN_LINALG_ROTATIONS_H

#include "batch.h"

enum {
  // How many rotations are noted, for each row, before they are applied.
  NOTED_PER_ROW = 32,
  STRIP = 8 * LANES,
  // A value takes two or three steps. After this many, what couples it to the next is rounding noise.
  MOST_STEPS = 100,
};

static const f64 EPSILON = sizeof(Real) == 4 ? 0x1p-24 : 0x1p-53;
// The matrix's elements are near 1 at most, and a product of four numbers above this does not vanish.
static const f64 TINY = 0x1p-200;

// Takes (x, y) to (c x + s y, c y - s x).
typedef struct {
  f64 c, s, length;
} Rotation;

// The one that takes (x, y) to (length, 0).
INLINE Rotation rotation_of(f64 x, f64 y) {
  const f64 squared = x * x + y * y, length = __builtin_sqrt(squared);
  return squared < 0x1p-960 ? (Rotation){1, 0, x} : (Rotation){x / length, y / length, length};
}

// The eigenvalue of [[a, b], [b, c]] that is nearer to c.
INLINE f64 wilkinson_shift(f64 a, f64 b, f64 c) {
  const f64 half = (a - c) / 2, divisor = half + __builtin_copysign(__builtin_sqrt(half * half + b * b), half);
  return divisor == 0 ? c : c - b * b / divisor;
}

// The first row of the block that ends at `last`, in which no element of e is negligible beside its neighbours in d.
static i64 start_of_block(const f64 *d, f64 *e, i64 last) {
  i64 i = last;
  while (i > 0 && __builtin_fabs(e[i - 1]) > EPSILON * (__builtin_fabs(d[i - 1]) + __builtin_fabs(d[i])) + TINY) i--;
  if (i > 0) e[i - 1] = 0;
  return i;
}

typedef struct {
  Real *x, *y;
  f64 c, s;
} Note;

// Rows that are to be rotated. Without any, nothing is noted.
typedef struct {
  const Call *call;
  Matrix rows;
  Note *notes;
  i64 count;
} Vectors;

static Vectors take_vectors(Problem *problem, Matrix rows) {
  return (Vectors){problem->call, rows, take(problem, NOTED_PER_ROW * rows.rows * sizeof(Note))};
}

static void rotate_strips(const void *context, i64 begin, i64 end, void *scratch) {
  const Vectors *v = context;
  for (i64 first = begin; first < end; first += STRIP) {
    const i64 last = min(first + STRIP, end);
    for (const Note *note = v->notes, *past = note + v->count; note < past; note++) {
      const Vector c = splat(note->c), s = splat(note->s);
      Real *xs = note->x, *ys = note->y;
      for (i64 at = first; at < last; at += LANES) {
        const Vector x = load(xs + at), y = load(ys + at);
        store(xs + at, multiply_add(c, x, s * y));
        store(ys + at, multiply_add(c, y, -s * x));
      }
    }
  }
}

static void apply_notes(Vectors *v) {
  distribute(v->call, rotate_strips, v, v->rows.columns, STRIP, 3.0 * v->count * v->rows.columns / LANES);
  v->count = 0;
}

INLINE void rotate(Vectors *v, i64 i, i64 j, Rotation r) {
  if (!v->notes) return;
  v->notes[v->count++] = (Note){row_of(v->rows, i), row_of(v->rows, j), r.c, r.s};
  if (v->count == NOTED_PER_ROW * v->rows.rows) apply_notes(v);
}

#endif
