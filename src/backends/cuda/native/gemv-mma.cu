// GEMV on tensor cores, for 16-bit floats with a contiguous depth.
//
// A warp multiplies 16 columns of b by 8 rows of a. Four of its threads share a line: one row, and two columns that are
// 8 apart. A sum does not care which depths a thread holds, so each just takes a vector.

#include "group.cuh"
#include "matmul.cuh"

using Line = Vector<Element, 8>;
constexpr int TILE_COLUMNS = 16, WARP_DEPTH = 4 * 8;
// The loads that a thread starts before it waits for one.
constexpr int LOADS = 4;

// These give a vector, or zeros. They are assembly because the compiler would branch, and then wait for each load in
// turn.
#define DEFINE_LOAD(name, cache_hints)                                                                                 \
  INLINE Line name(const Element *from, bool exists) {                                                                 \
    Line vector = {};                                                                                                  \
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %5, 0; @p ld.global.nc" cache_hints                                   \
                 ".v4.u32 {%0, %1, %2, %3}, [%4]; }"                                                                   \
                 : "+r"(vector.words[0]), "+r"(vector.words[1]), "+r"(vector.words[2]), "+r"(vector.words[3])          \
                 : "l"(from), "r"((u32)exists));                                                                       \
    return vector;                                                                                                     \
  }
DEFINE_LOAD(load_cached, "")
DEFINE_LOAD(load_once, ".L1::no_allocate.L2::256B")

INLINE void multiply_strips(MATMUL_PARAMETERS, u32 block, u32 blocks) {
  const int rows = rows_of(counted_rows, m);
  if (rows <= 0) return;
  const Group warps = Group::along_y(blockDim.y, blockDim.x);
  const int line = threadIdx.x / 4, quarter = threadIdx.x % 4;
  const i64 strips = (n + TILE_COLUMNS - 1) / TILE_COLUMNS;
  for (i64 strip = block; strip < batch * strips; strip += blocks) {
    const i64 matrix = strip / strips, column = strip % strips * TILE_COLUMNS + line;
    const Element *const weights = b + matrix * b_batch + column * b_column;
    for (int first = 0; first < rows; first += 8) {
      const Element *const inputs = a + matrix * a_batch + (first + line) * a_row;
      Sum sums[4] = {};
      Line left[LOADS], right[LOADS], input[LOADS];
      const auto fetch = [&](i64 start, int load) {
        const i64 at = start + load * WARP_DEPTH + quarter * 8;
        left[load] = load_once(weights + at, at < k && column < n);
        right[load] = load_once(weights + 8 * b_column + at, at < k && column + 8 < n);
        input[load] = load_cached(inputs + at, at < k && first + line < rows);
      };
      // Each round fetches for the next. Within one, the assembler would put each load just before its use.
      const int step = warps.size * LOADS * WARP_DEPTH;
      i64 start = warps.member * LOADS * WARP_DEPTH;
      EACH(load, LOADS) fetch(start, load);
#pragma unroll 1
      for (; start < k; start += step) {
        EACH(load, LOADS)
          EACH(half, 2) {
            const u32 *const l = left[load].words + 2 * half, *const r = right[load].words + 2 * half;
            DTYPE::mma(sums, {l[0], r[0], l[1], r[1]}, input[load].words[2 * half], input[load].words[2 * half + 1]);
          }
        EACH(load, LOADS) fetch(start + step, load);
      }
      warps.add_each<THREADS, 32>(sums, [&](int part, Sum sum) {
        const i64 row = first + 2 * quarter + part % 2, own = column + part / 2 * 8;
        if (row < rows && own < n) out[(matrix * m + row) * n + own] = OUT_DTYPE::encode(sum);
      });
    }
  }
}

#include "gemv-entry.cuh"
