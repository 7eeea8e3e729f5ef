// What the implicit QR iterations share. They run in doubles on two diagonals, and note their rotations, which are then
// applied to the vectors many at a time, by strips of columns that stay in the cache.

#ifndef FULMEN_LINALG_ROTATIONS_H
#define FULMEN_LINALG_ROTATIONS_H

#include "batch.h"

enum {
  // How many rotations are noted, for each row, before they are applied.
  NOTED_PER_ROW = 16,
  STRIP = 256 / sizeof(Real),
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

// Of two rows. Its wave is one past the latest that has touched either, so the rotations of a wave are independent.
typedef struct {
  i32 i, j, wave;
  Real c, s;
} Note;

// Rows that are to be rotated. Without any, nothing is noted.
typedef struct {
  const Call *call;
  Matrix rows;
  Note *notes, *sorted;
  // For each row its next wave, and for each wave where it starts among the sorted notes.
  i32 *waves, *starts;
  i64 count, capacity;
} Vectors;

static Vectors take_vectors(Problem *problem, Matrix rows) {
  const i64 capacity = NOTED_PER_ROW * rows.rows;
  Note *notes = take(problem, 2 * capacity * sizeof(Note));
  i32 *waves = take(problem, (rows.rows + capacity + 1) * sizeof(i32));
  return (Vectors){problem->call, rows, notes, notes + capacity, waves, waves + rows.rows, 0, capacity};
}

INLINE void rotate_parts(int count, const Vectors *v, i64 column) {
  Real *const data = v->rows.data + column;
  const i64 pitch = v->rows.pitch;
  for (const Note *note = v->sorted, *past = note + v->count; note < past; note++) {
    const Vector c = splat(note->c), s = splat(note->s);
    Real *xs = data + note->i * pitch, *ys = data + note->j * pitch;
    EACH(k, count) {
      const Vector x = load(xs + k * LANES), y = load(ys + k * LANES);
      store(xs + k * LANES, multiply_add(c, x, s * y));
      store(ys + k * LANES, multiply_add(-s, x, c * y));
    }
  }
}

static void rotate_strips(const void *vectors, i64 begin, i64 end, void *scratch) {
  for (; begin + STRIP <= end; begin += STRIP) rotate_parts(STRIP / LANES, vectors, begin);
  for (; begin < end; begin += LANES) rotate_parts(1, vectors, begin);
}

// In the order of their waves, the notes of many steps move down the rows together, which thus stay in the first cache.
static void apply_notes(Vectors *v) {
  for (i64 wave = 1; wave < v->count; wave++) v->starts[wave] += v->starts[wave - 1];
  for (i64 at = 0; at < v->count; at++) v->sorted[v->starts[v->notes[at].wave]++] = v->notes[at];
  distribute(v->call, rotate_strips, v, v->rows.columns, STRIP, 2.0 * v->count * v->rows.columns / LANES);
  __builtin_memset(v->waves, 0, (v->rows.rows + v->count + 1) * sizeof(i32));
  v->count = 0;
}

INLINE void rotate(Vectors *v, i64 i, i64 j, Rotation r) {
  if (!v->notes) return;
  const i32 wave = max(v->waves[i], v->waves[j]);
  v->notes[v->count++] = (Note){i, j, wave, r.c, r.s};
  v->waves[i] = v->waves[j] = wave + 1;
  v->starts[wave + 1]++;
  if (v->count == v->capacity) apply_notes(v);
}

#endif
