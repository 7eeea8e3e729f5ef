// Tiles of matrices: in shared memory, where a block loads them ahead of their use, and in the registers of a warp.
//
// It needs compute capability 8.0. The including file defines DTYPE, WARPS, USES_WGMMA, HAS_LOADERS, which adds four
// warps that do all the loading, and IS_ALIGNED, which says that all rows in global memory are whole, aligned vectors.

#ifndef FULMEN_TILES_CUH
#define FULMEN_TILES_CUH

#include "floats.cuh"

using Element = DTYPE::Element;
constexpr int LOADERS = HAS_LOADERS ? 128 : 32 * WARPS, BLOCK_THREADS = 32 * WARPS + (HAS_LOADERS ? LOADERS : 0);
constexpr int VECTOR = 16 / sizeof(Element);
// The elements of one access to global memory.
constexpr int ACCESS = IS_ALIGNED ? VECTOR : 1;

INLINE int warp_index() { return threadIdx.x / 32; }
INLINE int lane_index() { return threadIdx.x % 32; }
INLINE u32 loader_index() { return threadIdx.x % LOADERS; }
INLINE u32 shared_address(const void *pointer) { return __cvta_generic_to_shared(pointer); }

// Starts to copy 16 bytes to shared memory, or zeros if the source does not exist.
INLINE void copy_async(void *target, const void *source, bool exists) {
  const u32 to = shared_address(target), size = exists ? 16 : 0;
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(source), "r"(size));
}

// The columns that whole products take.
__device__ constexpr int padded(int width) { return USES_WGMMA ? (width + 63) / 64 * 64 : (width + 15) / 16 * 16; }

// A matrix in shared memory, padded with zeros to whole products. To spread its rows over the banks, each has one more
// vector. wgmma wants bands of 64 columns instead, in which a vector's place is XORed with its row.
template <int ROWS, int WIDTH>
struct alignas(USES_WGMMA ? 1024 : 16) Tile {
  static constexpr int COLUMNS = padded(WIDTH);
  static constexpr int PITCH = USES_WGMMA ? COLUMNS : COLUMNS + VECTOR;
  Element elements[ROWS * PITCH];

  static INLINE int place(u32 row, u32 column) {
    return USES_WGMMA ? (column / 64 * ROWS + row) * 64 + (column % 64 ^ row % 8 * 8) : row * PITCH + column;
  }
  INLINE const Element *at(int row, int column) const { return elements + place(row, column); }

  // The loaders start to load `count` rows, from where row_at(row) points. Each stays in its column.
  template <int UNROLL_FACTOR, typename RowAt>
  INLINE void load(int count, RowAt row_at) {
    constexpr int PER_ROW = COLUMNS / ACCESS, ACROSS = PER_ROW & -PER_ROW, DOWN = LOADERS / (ACROSS < 32 ? ACROSS : 32);
    const int own_row = loader_index() / (LOADERS / DOWN), own_column = loader_index() % (LOADERS / DOWN) * ACCESS;
#pragma unroll UNROLL_FACTOR
    for (int first = 0; first < ROWS; first += DOWN) {
      const int row = first + own_row;
      if (ROWS % DOWN && row >= ROWS) break;
      const Element *const source = row_at(row);
      EACH(band, PER_ROW * DOWN / LOADERS) {
        const int column = own_column + band * (LOADERS / DOWN) * ACCESS;
        const bool exists = row < count && (WIDTH == COLUMNS || column < WIDTH);
        Element *const target = elements + (DOWN % 8 ? place(row, column) : place(first, 0) + place(own_row, column));
        if constexpr (IS_ALIGNED) copy_async(target, source + column, exists);
        else *target = exists ? source[column] : 0;
      }
    }
  }
};

// A warp is 8 quads of 4 threads. Tensor cores want those to be neighbours. For float32 two quads are interleaved,
// since shared memory is twice as fast if lanes that are 1 apart, or else those 2 apart, read the same vector.
constexpr int QUAD_STRIDE = sizeof(Element) == 2 ? 2 : 4;

INLINE int place_in_quad() { return lane_index() % 2 + lane_index() / QUAD_STRIDE % 2 * 2; }
INLINE int quad_index() { return QUAD_STRIDE == 2 ? lane_index() / 4 : lane_index() / 8 * 2 + lane_index() / 2 % 2; }

template <typename T>
INLINE T from_quad(T x, int place) {
  return __shfl_sync(~0u, x, (lane_index() & ~(1 + QUAD_STRIDE)) + place % 2 + place / 2 * QUAD_STRIDE);
}

INLINE f32 sum_in_quad(f32 x) {
  x += __shfl_xor_sync(~0u, x, 1);
  return x + __shfl_xor_sync(~0u, x, QUAD_STRIDE);
}

INLINE f32 max_in_quad(f32 x) {
  x = fmaxf(x, __shfl_xor_sync(~0u, x, 1));
  return fmaxf(x, __shfl_xor_sync(~0u, x, QUAD_STRIDE));
}

// A thread's part of its warp's matrix, in the layout of the tensor cores' sums: its quad has one of each 8 rows, and
// of each 8 columns it has two neighbours. Each warp has the ROWS rows after those of the last.
template <int ROWS, int WIDTH>
struct Fragment {
  static constexpr int OWN_ROWS = ROWS / 8, OWN_COLUMNS = padded(WIDTH) / 4;
  f32 at[OWN_ROWS][OWN_COLUMNS];

  static INLINE int row(int i) { return warp_index() * ROWS + 8 * i + quad_index(); }
  static INLINE int column(int j) { return j / 2 * 8 + j % 2 + place_in_quad() * 2; }

  template <typename Use>
  INLINE void each(Use use) {
    EACH(i, OWN_ROWS)
      EACH(j, OWN_COLUMNS) use(at[i][j], i, j);
  }

  // A bit for each of the thread's own columns from `first` to before `end`.
  static INLINE u32 columns_in(int first, int end) {
    const auto before = [](int limit) {
      const int own = max(limit - 2 * place_in_quad(), 0);
      return __funnelshift_lc(~0u, 0, own / 8 * 2 + min(own % 8, 2));
    };
    return before(end) & ~before(first);
  }

  // The same for the columns that pass a test. A rolled loop keeps a long test quick to compile.
  template <typename Test>
  static INLINE u32 columns_where(Test test) {
    u32 bits = 0;
#pragma unroll 4
    for (int j = 0; j < OWN_COLUMNS; j++) bits |= (u32)test(column(j)) << j;
    return bits;
  }

  // Puts `other` in the columns of the thread's row i that have no bit.
  INLINE void keep(int i, u32 bits, f32 other) {
    EACH(j, OWN_COLUMNS) at[i][j] = bits >> j & 1 ? at[i][j] : other;
  }

  // The square of 16 by 16 at (m, n), rounded to 16 bits, as the tensor cores take a left operand.
  template <typename Type>
  INLINE void encode_square(int m, int n, u32 (&words)[4]) const {
    EACH(word, 4) {
      const f32 *const pair = at[2 * m + word % 2] + 4 * n + word / 2 * 2;
      words[word] = Type::encode_pair(pair[0], pair[1]);
    }
  }

  // Stores the thread's part of its row i, times a factor, in the contiguous row at `target`, if that `exists`.
  template <typename Type>
  INLINE void store_row(int i, typename Type::Element *target, f32 factor, bool exists) const {
    if constexpr (sizeof(*target) == 2 && WIDTH % 16 == 0) {
      // Neighbours trade pairs, so that a quad writes whole sectors.
      const int is_odd = lane_index() % 2;
      EACH(n, WIDTH / 16) {
        const f32 *const own = at[i] + 4 * n;
        const u32 left = Type::encode_pair(own[0] * factor, own[1] * factor);
        const u32 right = Type::encode_pair(own[2] * factor, own[3] * factor);
        const u32 traded = __shfl_xor_sync(~0u, is_odd ? left : right, 1);
        if (exists)
          *(uint2 *)(target + column(4 * n) + 6 * is_odd) = is_odd ? uint2{traded, right} : uint2{left, traded};
      }
    } else if (exists)
      EACH(pair, OWN_COLUMNS / 2) {
        const int first = column(2 * pair);
        const auto low = Type::encode(at[i][2 * pair] * factor), high = Type::encode(at[i][2 * pair + 1] * factor);
        struct alignas(2 * sizeof(low)) Pair {
          typename Type::Element low, high;
        };
        if (WIDTH % 2 == 0 && first < WIDTH) *(Pair *)(target + first) = {low, high};
        if (WIDTH % 2 == 1 && first < WIDTH) target[first] = low;
        if (WIDTH % 2 == 1 && first + 1 < WIDTH) target[first + 1] = high;
      }
  }
};

#endif
