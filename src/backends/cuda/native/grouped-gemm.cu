// Grouped products in one launch, a tile of one group's result for each block. Lines start at vectors.
//
// Either each group's rows of a meet its matrix b, or with A_TRANSPOSED the group's rows of a and b are the depth, and
// its matrix is the result.

#include "block-gemm.cuh"
#include "groups.cuh"

// So many tiles down share each column of tiles, so that those which run together find their operands in the cache.
constexpr int BAND = 2048 / TILE_ROWS;

struct Parameters {
#if IS_BULK
  TensorMap a_map, b_map;
  // The address at which both maps start, and the number of rows that the map of a jagged operand has.
  i64 origin, mapped_rows;
#endif
  const Element *a;
  // The jagged one of b and the result. The result's rows are contiguous.
  Element *other;
  i64 a_stride, b_stride, m, n, k;
  Groups<Element> groups;
};

// One group's operand, of which a tile takes the lines from first_line on.
struct Operand {
  const Element *data;
  i64 stride;
  int first_line, lines, depth;
};

#if IS_BULK

// A map's last two coordinates are the low and the high bits of an address, so that one map serves all groups. A
// group's rows are taken for the last of a matrix that starts earlier, and the copy engine then gives zeros for those
// after them.
template <int LINES, bool TRANSPOSED>
struct Loader {
  const TensorMap &map;
  int x, y, low, high;

  INLINE Loader(const TensorMap &map, i64 origin, int skipped, const Operand &operand) : map(map) {
    const i64 start = (i64)(operand.data - skipped * operand.stride) - origin;
    x = TRANSPOSED ? operand.first_line : 0, y = skipped + (TRANSPOSED ? 0 : operand.first_line);
    low = (u32)start / 16, high = start >> 32;
  }

  INLINE void load(Panel<LINES, TRANSPOSED> &panel, Barrier &barrier) {
    EACH(band, (TRANSPOSED ? LINES / DEPTH : 1))
      map.copy_box(panel.band(band), barrier, x + band * DEPTH, y, low, high);
    (TRANSPOSED ? y : x) += DEPTH;
  }
};

INLINE bool add_products(Sums &sums, Stage *stages, const Parameters &work, int rows, Operand left, Operand right) {
  const int skipped = work.mapped_rows - rows;
  Loader<TILE_ROWS, A_TRANSPOSED> a(work.a_map, work.origin, skipped, left);
  Loader<TILE_COLUMNS, B_TRANSPOSED> b(work.b_map, work.origin, A_TRANSPOSED ? skipped : 0, right);
  return multiply(sums, stages, (left.depth + DEPTH - 1) / DEPTH,
                  [&](Stage &stage, Barrier &barrier) { a.load(stage.a, barrier), b.load(stage.b, barrier); });
}

#else

// The thread's share of an operand's copies. It has a vector of each band in each pass.
template <int LINES, bool TRANSPOSED>
struct Loader {
  static constexpr int ROWS = TRANSPOSED ? DEPTH : LINES, BANDS = TRANSPOSED ? LINES / DEPTH : 1;
  const Element *source;
  i64 stride;
  // What is left from the thread's own place on, as the operand lies in memory.
  int rows, columns;

  INLINE Loader(const Operand &operand) : stride(operand.stride) {
    const int first_line = operand.first_line, lines = operand.lines, depth = operand.depth;
    const int row = threadIdx.x / 8 + (TRANSPOSED ? 0 : first_line);
    const int column = threadIdx.x % 8 * VECTOR + (TRANSPOSED ? first_line : 0);
    source = operand.data + row * stride + column;
    rows = (TRANSPOSED ? depth : lines) - row, columns = (TRANSPOSED ? lines : depth) - column;
  }

  INLINE void load(Panel<LINES, TRANSPOSED> &panel) {
    EACH(band, BANDS) {
      const int count = max(min(columns - band * DEPTH, VECTOR), 0);
      EACH(pass, ROWS / ROWS_PER_PASS)
        copy_async(panel.own(pass, band), source + pass * ROWS_PER_PASS * stride + band * DEPTH,
                   pass * ROWS_PER_PASS < rows ? count : 0);
    }
    source += TRANSPOSED ? DEPTH * stride : DEPTH;
    (TRANSPOSED ? rows : columns) -= DEPTH;
  }
};

INLINE bool add_products(Sums &sums, Stage *stages, const Parameters &, int, Operand left, Operand right) {
  Loader<TILE_ROWS, A_TRANSPOSED> a(left);
  Loader<TILE_COLUMNS, B_TRANSPOSED> b(right);
  return multiply(sums, stages, (left.depth + DEPTH - 1) / DEPTH,
                  [&](Stage &stage) { a.load(stage.a), b.load(stage.b); });
}

#endif

// The tile on its way to memory, which is written in whole vectors.
using Results = Element[TILE_ROWS][TILE_COLUMNS + VECTOR];
static_assert(sizeof(Results) <= STAGES * sizeof(Stage), "the results take the place of the stages");

INLINE void store(Sums &sums, Results &results, Element *target, i64 stride, int rows, int columns) {
  sums.each_pair([&](int row, int column, int other_column, Sum sum, Sum other_sum) {
#if IS_HALF
    *(u32 *)&results[row][column] = DTYPE::encode_pair(sum, other_sum);
#else
    results[row][column] = sum, results[row][other_column] = other_sum;
#endif
  });
  synchronize();
  typedef Vector<Element, VECTOR> Stored;
  constexpr int PER_ROW = TILE_COLUMNS / VECTOR;
  EACH(pass, TILE_ROWS * PER_ROW / BLOCK_THREADS) {
    const int row = pass * (BLOCK_THREADS / PER_ROW) + threadIdx.x / PER_ROW, column = threadIdx.x % PER_ROW * VECTOR;
    if (row < rows && column < columns)
      *(Stored *)(target + row * stride + column) = *(const Stored *)&results[row][column];
  }
}

GEMM_KERNEL grouped_gemm(const __grid_constant__ Parameters work) {
  extern __shared__ __align__(1024) u8 shared[];
  const int n = work.n, across = (n + TILE_COLUMNS - 1) / TILE_COLUMNS;
  Task task;
  if constexpr (A_TRANSPOSED) {
    const u32 tiles = ((int)work.m + TILE_ROWS - 1) / TILE_ROWS * across;
    task = work.groups.task_of(blockIdx.x / tiles, blockIdx.x % tiles);
  } else if (!work.groups.find(blockIdx.x, TILE_ROWS, across, task)) return;

  const int m = A_TRANSPOSED ? work.m : task.rows, k = A_TRANSPOSED ? task.rows : work.k;
  const int top = task.index / (BAND * across) * BAND, in_band = task.index % (BAND * across);
  const int down = min((m + TILE_ROWS - 1) / TILE_ROWS - top, BAND);
  const int row = (top + in_band % down) * TILE_ROWS, column = in_band / down * TILE_COLUMNS;
  Element *const matrix = work.groups.matrix(task.group);
  Element *const jagged = work.other + task.first_row * (A_TRANSPOSED ? work.b_stride : n);

  const Operand a = {work.a + task.first_row * work.a_stride, work.a_stride, row, m, k};
  const Operand b = {A_TRANSPOSED ? jagged : matrix, work.b_stride, column, n, k};
  Sums sums;
  if (!add_products(sums, (Stage *)shared, work, task.rows, a, b)) return;
  store(sums, *(Results *)shared, (A_TRANSPOSED ? matrix : jagged) + (i64)row * n + column, n, m - row, n - column);
}
