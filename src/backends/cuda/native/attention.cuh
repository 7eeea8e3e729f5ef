// What the kernels of attention share. A block keeps BLOCK_ROWS queries, or keys, and streams the others past them,
// STEP_ROWS at a time. The scores of one step are in registers, and no others exist.

#ifndef FULMEN_ATTENTION_CUH
#define FULMEN_ATTENTION_CUH

// The backend defines these. Those below stand in where a file is compiled alone.
#ifndef DTYPE
#define DTYPE bfloat16
#define IS_FLOAT16 0
#define KEY_WIDTH 64
#define VALUE_WIDTH 64
#define MASK NoMask
#define IS_ALIGNED 1
#define USES_WGMMA 0
#define WARPS 4
#define WARP_ROWS 16
#define STEP_ROWS 64
#define SHARED_BYTES 65536
#endif

#if USES_WGMMA
#include "warpgroup-gemm.cuh"
#else
#include "warp-gemm.cuh"
#endif

#define MINUS_INFINITY __uint_as_float(0xff800000)

constexpr int BLOCK_ROWS = WARPS * WARP_ROWS;
constexpr int MMA_ROWS = USES_WGMMA ? 64 : WARP_ROWS;
using Scores = Fragment<WARP_ROWS, STEP_ROWS>;
constexpr int OWN_ROWS = Scores::OWN_ROWS;

struct NoMask {
  using Element = u8;
  static INLINE f32 apply(f32 score, const u8 *) { return score; }
};
struct BoolMask {
  using Element = u8;
  static INLINE f32 apply(f32 score, const u8 *at) { return __ldg(at) ? score : MINUS_INFINITY; }
};
struct AdditiveMask {
  using Element = f32;
  static INLINE f32 apply(f32 score, const f32 *at) { return score + __ldg(at); }
};
using Mask = MASK;

// A tensor of shape [batch, heads, rows, columns].
template <typename T>
struct Heads {
  const T *data;
  i64 batch_stride, head_stride, row_stride, column_stride;

  INLINE const T *row(i64 batch, i64 head, i64 row) const {
    return data + batch * batch_stride + head * head_stride + row * row_stride;
  }
};

// Each head of key and value serves a group of neighbouring heads of query.
struct Attention {
  Heads<Element> query, key, value;
  Heads<Mask::Element> mask;
  i64 key_heads, group, queries, keys, is_causal, scale_bits;

  INLINE f32 scale() const { return __uint_as_float(scale_bits); }
  // How many keys a query sees.
  INLINE int keys_seen_by(int query) const { return is_causal ? min((int)keys, query + 1) : keys; }
};

// e to the x, times 2 to the `shift`.
INLINE f32 fast_exp(f32 x, f32 shift = 0) {
  f32 power;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(fmaf(x, 1.44269504f, shift)));
  return power;
}

// What to subtract from the scores of a row with this maximum. One that is masked out whole then gets weights of 0.
INLINE f32 offset_of(f32 maximum) { return maximum == MINUS_INFINITY ? 0 : maximum; }
INLINE f32 reciprocal_or_zero(f32 total) { return total == 0 ? 0 : 1 / total; }

template <typename Layout>
INLINE Layout &shared_memory() {
  static_assert(sizeof(Layout) <= SHARED_BYTES, "the backend asks for too little shared memory");
  extern __shared__ __align__(1024) u8 shared[];
  return *(Layout *)shared;
}

template <int ROWS, int WIDTH>
INLINE void load_rows(Tile<ROWS, WIDTH> &tile, const Heads<Element> &x, int batch, int head, int first, int end) {
  const Element *const start = x.row(batch, head, first);
  tile.load(end - first, [&](int row) { return start + row * x.row_stride; });
}

template <int ROWS>
struct KeysAndValues {
  Tile<ROWS, KEY_WIDTH> keys;
  Tile<ROWS, VALUE_WIDTH> values;

  INLINE void load(const Attention &p, int batch, int key_head, int first) {
    load_rows(keys, p.key, batch, key_head, first, p.keys);
    load_rows(values, p.value, batch, key_head, first, p.keys);
  }
};

// The queries that a block keeps. Its rows run through a group's heads first, so that they share what it streams.
struct QueryBlock {
  const Attention &p;
  int batch, key_head, first, count;
  // For each of the thread's rows. Those past the end repeat the last.
  int keys_seen[OWN_ROWS];
  const Mask::Element *mask_rows[OWN_ROWS];
  // The most that any row sees, of those that are multiplied together with the thread's.
  int keys_to_multiply;

  // The last queries come first, since they take longest under a causal mask.
  INLINE QueryBlock(const Attention &p, u32 index) : p(p) {
    const u32 rows = p.queries * p.group, blocks = (rows + BLOCK_ROWS - 1) / BLOCK_ROWS;
    batch = index / blocks / (u32)p.key_heads, key_head = index / blocks % (u32)p.key_heads;
    first = (blocks - 1 - index % blocks) * BLOCK_ROWS, count = min(rows - first, BLOCK_ROWS);
    EACH(i, OWN_ROWS) {
      const int row = Scores::row(i);
      keys_seen[i] = p.keys_seen_by(query(row)), mask_rows[i] = p.mask.row(batch, head(row), query(row));
    }
    const int mma_first = warp_index() * WARP_ROWS / MMA_ROWS * MMA_ROWS;
    keys_to_multiply = __shfl_sync(~0u, mma_first < count ? p.keys_seen_by(query(mma_first + MMA_ROWS - 1)) : 0, 0);
  }

  INLINE int query(int row) const { return (first + min(row, count - 1)) / (u32)p.group; }
  INLINE int head(int row) const { return key_head * p.group + (first + min(row, count - 1)) % (u32)p.group; }
  // The row's place in a contiguous [batch, heads, queries].
  INLINE i64 place(int row) const { return (batch * p.key_heads * p.group + head(row)) * p.queries + query(row); }
  INLINE int steps() const { return (p.keys_seen_by(query(count - 1)) + STEP_ROWS - 1) / STEP_ROWS; }

  template <int WIDTH>
  INLINE void load(Tile<BLOCK_ROWS, WIDTH> &tile, const Heads<Element> &x) const {
    tile.load(count, [&](int row) { return x.row(batch, head(row), query(row)); });
  }

  // The scaled and masked scores of the keys from `first_key` on.
  INLINE Scores scores(const Tile<BLOCK_ROWS, KEY_WIDTH> &queries, const Tile<STEP_ROWS, KEY_WIDTH> &keys,
                       int first_key) const {
    Scores scores;
    multiply_transposed(scores, queries, keys);
    scores.each([&](f32 &score, int i, int j) {
      const int key = min(first_key + Scores::column(j), (int)p.keys - 1);
      score = Mask::apply(score * p.scale(), mask_rows[i] + key * p.mask.column_stride);
    });
    if (first_key + STEP_ROWS > keys_seen[0])
      scores.each([&](f32 &score, int i, int j) {
        if (first_key + Scores::column(j) >= keys_seen[i]) score = MINUS_INFINITY;
      });
    return scores;
  }
};

#endif
