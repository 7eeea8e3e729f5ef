// GEMV, for a few rows of a, as in decoding. Its time is that of reading b once.
//
// A block takes a strip of columns, and its threads split the depth, k. They load vectors along whichever dimension of
// b is contiguous.

#include "group.cuh"
#include "matmul.cuh"

// The backend defines these; see routines/gemv.ts. Those below stand in where the file is compiled alone.
#ifndef ALONG_DEPTH
#define ALONG_DEPTH 1
#define DEPTH 8
#define COLUMNS 1
#define LOADS 4
#define STRIP_PACKS 4
#endif

// The rows whose sums a thread holds. Further rows read the strip again, from the cache.
constexpr int ROWS = 4;

INLINE void multiply_strips(MATMUL_PARAMETERS, u32 block, u32 blocks) {
  const int rows = rows_of(counted_rows, m);
  if (rows <= 0) return;
  typedef Vector<Element, DEPTH * COLUMNS> Weights;
  typedef Vector<Element, DEPTH> Inputs;
  if (DEPTH > 1) a_column = b_row = 1;
  const Group group = ALONG_DEPTH ? Group::along_x(blockDim.x, blockDim.y) : Group::along_y(blockDim.y, blockDim.x);
  const int step = group.size * DEPTH, strip_width = group.slots * COLUMNS;
  const i64 strips = (n + strip_width - 1) / strip_width;
  for (i64 strip = block; strip < batch * strips; strip += blocks) {
    const i64 matrix = strip / strips, column = strip % strips * strip_width + group.slot * COLUMNS;
    const Element *const weights = b + matrix * b_batch + column * b_column;
    const i64 end = column < n ? k : 0;
    for (int first = 0; first < rows; first += ROWS) {
      const Element *const inputs = a + matrix * a_batch + first * a_row;
      Sum sums[ROWS * COLUMNS] = {};
      const auto add = [&](i64 at, const Weights &vector, int row) {
        const Inputs input = *(const Inputs *)(inputs + row * a_row + at * a_column);
        EACH(d, DEPTH)
          EACH(c, COLUMNS)
            sums[row * COLUMNS + c] =
                fma(DTYPE::decode(input[d]), DTYPE::decode(vector[d + c]), sums[row * COLUMNS + c]);
      };
      i64 at = group.member * DEPTH;
      for (; at + (LOADS - 1) * step < end; at += LOADS * step) {
        Weights vectors[LOADS];
        EACH(load, LOADS) vectors[load] = *(const Weights *)(weights + (at + load * step) * b_row);
        EACH(row, ROWS)
          if (row == 0 || first + row < rows)
            EACH(load, LOADS) add(at + load * step, vectors[load], row);
      }
      for (; at < end; at += step) {
        const Weights vector = *(const Weights *)(weights + at * b_row);
        EACH(row, ROWS)
          if (first + row < rows) add(at, vector, row);
      }
      group.add_each<THREADS, ALONG_DEPTH ? 1 : STRIP_PACKS>(sums, [&](int part, Sum sum) {
        const int row = first + part / COLUMNS;
        if (row < rows && column < n) out[(matrix * m + row) * n + column + part % COLUMNS] = OUT_DTYPE::encode(sum);
      });
    }
  }
}

#include "gemv-entry.cuh"
