// Grouped products in one launch, by tiles of the groups' results. Lines start at vectors.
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
  int first_line, lines;
};

struct Tile {
  Operand a, b;
  Element *result;
  i64 first_row;
  int depth;

  // Whether there is a tile with this number. Whole warps call it.
  INLINE bool find(const Parameters &work, u32 index) {
    const int n = work.n, across = (n + TILE_COLUMNS - 1) / TILE_COLUMNS;
    Task task;
    if constexpr (A_TRANSPOSED) {
      const u32 tiles = ((int)work.m + TILE_ROWS - 1) / TILE_ROWS * across;
      if (index / tiles >= work.groups.count) return false;
      task = work.groups.task_of(index / tiles, index % tiles);
    } else if (!work.groups.find(index, TILE_ROWS, across, task)) return false;

    const int m = A_TRANSPOSED ? work.m : task.rows;
    const int top = task.index / (BAND * across) * BAND, in_band = task.index % (BAND * across);
    const int down = min((m + TILE_ROWS - 1) / TILE_ROWS - top, BAND);
    const int row = (top + in_band % down) * TILE_ROWS, column = in_band / down * TILE_COLUMNS;
    Element *const matrix = work.groups.matrix(task.group);
    Element *const jagged = work.other + task.first_row * (A_TRANSPOSED ? work.b_stride : n);
    a = {work.a + task.first_row * work.a_stride, work.a_stride, row, m};
    b = {A_TRANSPOSED ? jagged : matrix, work.b_stride, column, n};
    result = (A_TRANSPOSED ? matrix : jagged) + (i64)row * n + column;
    first_row = task.first_row, depth = A_TRANSPOSED ? task.rows : work.k;
    return true;
  }

  INLINE int steps() const { return (depth + DEPTH - 1) / DEPTH; }

  INLINE void store(int row, int column, const Vector<Element, VECTOR> &vector) const {
    if (a.first_line + row < a.lines && b.first_line + column < b.lines)
      *(Vector<Element, VECTOR> *)(result + (i64)row * b.lines + column) = vector;
  }
};

#if IS_BULK

// A map's last two coordinates are the low and the high bits of an address, so that one map serves all groups. An
// operand is taken for the end of a matrix that starts `skipped` rows earlier, and the rows after that are zeros.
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

// A depth ends with its group. Rows may as well go on into the next group, since zeros take longer.
INLINE void load(Pipeline<Stage> &pipeline, const Parameters &work, const Tile &tile) {
  const int rows = A_TRANSPOSED ? tile.depth : work.groups.offsets[work.groups.count] - tile.first_row;
  const int skipped = work.mapped_rows - rows;
  Loader<TILE_ROWS, A_TRANSPOSED> a(work.a_map, work.origin, skipped, tile.a);
  Loader<TILE_COLUMNS, B_TRANSPOSED> b(work.b_map, work.origin, A_TRANSPOSED ? skipped : 0, tile.b);
  pipeline.fill(tile.steps(),
                [&](Stage &stage, Barrier &barrier) { a.load(stage.a, barrier), b.load(stage.b, barrier); });
}

// Four neighbouring threads each have two of every 8 columns. They trade, so that each has a whole vector.
INLINE void store(const Sums &sums, const Tile &tile) {
  static_assert(Sums::PARTS == 1 && IS_HALF, "a warp has 16 rows, and a word two elements");
  EACH(first, TILE_COLUMNS / 32)
    EACH(half, 2) {
      Vector<Element, VECTOR> vector;
      u32(&words)[4] = vector.words;
      EACH(i, 4) {
        const f32 *const pair = sums.parts[0] + 16 * first + 4 * i + 2 * half;
        words[i] = DTYPE::encode_pair(pair[0], pair[1]);
      }
      EACH(bit, 2)
        EACH(i, 4) {
          if (i >> bit & 1) continue;
          u32 &lower = words[i], &upper = words[i | 1 << bit];
          const bool is_upper = threadIdx.x >> bit & 1;
          const u32 traded = __shfl_xor_sync(~0u, is_upper ? lower : upper, 1 << bit);
          lower = is_upper ? traded : lower, upper = is_upper ? upper : traded;
        }
      tile.store(threadIdx.x / 32 * 16 + threadIdx.x % 32 / 4 + 8 * half, 32 * first + threadIdx.x % 4 * 8, vector);
    }
}

// Blocks stay for many tiles, and the next one loads while the last is stored.
GEMM_KERNEL grouped_gemm(const __grid_constant__ Parameters work) {
  extern __shared__ __align__(1024) u8 shared[];
  Pipeline<Stage> pipeline(shared);
  Tile tile;
  if (!pipeline.multiplies()) {
    for (u32 index = blockIdx.x; tile.find(work, index); index += gridDim.x) {
      if (pipeline.fills()) load(pipeline, work, tile);
      __syncwarp();
    }
    return;
  }
  for (u32 index = blockIdx.x; tile.find(work, index); index += gridDim.x) {
    Sums sums;
    pipeline.multiply(sums, __shfl_sync(~0u, tile.steps(), 0));
    store(sums, tile);
  }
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

  INLINE Loader(const Operand &operand, int depth) : stride(operand.stride) {
    const int row = threadIdx.x / 8 + (TRANSPOSED ? 0 : operand.first_line);
    const int column = threadIdx.x % 8 * VECTOR + (TRANSPOSED ? operand.first_line : 0);
    source = operand.data + row * stride + column;
    rows = (TRANSPOSED ? depth : operand.lines) - row, columns = (TRANSPOSED ? operand.lines : depth) - column;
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

// The tile on its way to memory, which is written in whole vectors.
using Results = Element[TILE_ROWS][TILE_COLUMNS + VECTOR];
static_assert(sizeof(Results) <= STAGES * sizeof(Stage), "the results take the place of the stages");

INLINE void store(Sums &sums, Results &results, const Tile &tile) {
  sums.each_pair([&](int row, int column, int other_column, Sum sum, Sum other_sum) {
#if IS_HALF
    *(u32 *)&results[row][column] = DTYPE::encode_pair(sum, other_sum);
#else
    results[row][column] = sum, results[row][other_column] = other_sum;
#endif
  });
  synchronize();
  constexpr int PER_ROW = TILE_COLUMNS / VECTOR;
  EACH(pass, TILE_ROWS * PER_ROW / BLOCK_THREADS) {
    const int row = pass * (BLOCK_THREADS / PER_ROW) + threadIdx.x / PER_ROW, column = threadIdx.x % PER_ROW * VECTOR;
    tile.store(row, column, *(const Vector<Element, VECTOR> *)&results[row][column]);
  }
}

GEMM_KERNEL grouped_gemm(const __grid_constant__ Parameters work) {
  extern __shared__ __align__(1024) u8 shared[];
  Tile tile;
  if (!tile.find(work, blockIdx.x)) return;
  Loader<TILE_ROWS, A_TRANSPOSED> a(tile.a, tile.depth);
  Loader<TILE_COLUMNS, B_TRANSPOSED> b(tile.b, tile.depth);
  Sums sums;
  multiply(sums, (Stage *)shared, tile.steps(), [&](Stage &stage) { a.load(stage.a), b.load(stage.b); });
  store(sums, *(Results *)shared, tile);
}

#endif
