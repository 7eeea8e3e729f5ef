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
#define HAS_SPANS 0
#define HAS_BIAS 0
#define HAS_BIAS_GRADIENT 0
#define HAS_DROPOUT 0
#define IS_ALIGNED 1
#define USES_WGMMA 0
#define HAS_LOADERS 0
#define STAGES 2
#define WARPS 4
#define WARP_ROWS 16
#define STEP_ROWS 64
#define SHARED_BYTES 65536
#endif

#include "pipeline.cuh"
#if USES_WGMMA
#include "warpgroup-gemm.cuh"
#else
#include "warp-gemm.cuh"
#endif

#include "../../c-family/native/dropout.h"

#define MINUS_INFINITY __uint_as_float(0xff800000)

constexpr int BLOCK_ROWS = WARPS * WARP_ROWS;
constexpr int MMA_ROWS = USES_WGMMA ? 64 : WARP_ROWS;
using Scores = Fragment<WARP_ROWS, STEP_ROWS>;
constexpr int OWN_ROWS = Scores::OWN_ROWS;

constexpr u32 ALL_COLUMNS = ~0u >> (32 - Scores::OWN_COLUMNS);

// The backend defines it where there is dropout.
__device__ f64 philox(i64 seed, i64 draw, i64 element);

// The keys from the first that a query sees to its last. Only if it has holes must the mask be read.
struct Span {
  int first, end;
  bool has_holes;
};

// A tensor of shape [batch, heads, rows, columns].
template <typename T>
struct Heads {
  T *data;
  i64 batch_stride, head_stride, row_stride, column_stride;

  INLINE T *row(i64 batch, i64 head, i64 row) const {
    return data + batch * batch_stride + head * head_stride + row * row_stride;
  }
};

// Each head of key and value serves a group of neighbouring heads of query.
struct Attention {
  Heads<Element> query, key, value;
  Heads<Choose<HAS_BIAS, f32, u8>::Type> mask;
  Heads<int2> spans;
  Heads<i64> seeds;
  Heads<Element> out;
  i64 key_heads, group, queries, keys, is_causal;
  // The heads of keys in the whole batch, and how many of them are worked on side by side.
  i64 matrices, section;
  alignas(8) f32 scale;
  // What dropout multiplies the weights that stay by, and its probability in units of 2^-53.
  alignas(8) f32 gain;
  i64 dropout;

  // The matrix that a block belongs to, and which of its `blocks` it is. All first blocks of a section come first.
  INLINE uint2 block_at(u32 index, u32 blocks) const {
    const u32 first = index / (blocks * (u32)section) * (u32)section, count = min((u32)section, (u32)matrices - first);
    return {first + (index - first * blocks) % count, (index - first * blocks) / count};
  }

  INLINE Span span_of(int batch, int head, int query) const {
    const int2 given = HAS_SPANS ? __ldg(spans.row(batch, head, query)) : int2{0, (int)keys};
    const int end = HAS_SPANS ? abs(given.y) : given.y;
    return {given.x, is_causal ? min(end, query + 1) : end, HAS_SPANS && given.y < 0};
  }

  // A bit for each of COUNT keys from `first` on whose weight dropout leaves. A rolled loop is quick to compile.
  template <int COUNT>
  INLINE u32 kept(int batch, int head, int query, int first) const {
    const i64 seed = __ldg(seeds.row(batch, head, 0));
    u32 bits = 0;
#pragma unroll 2
    for (int key = 0; key < COUNT; key += KEYS_PER_DRAW)
      bits |= keys_kept(philox(seed, 0, query * keys + first + key), dropout) << key;
    return bits;
  }
};

// e to the x times `unit`, times 2 to the `shift`.
INLINE f32 fast_exp(f32 x, f32 shift = 0, f32 unit = 1) {
  f32 power;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(fmaf(x, unit * 1.44269504f, shift)));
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

// What a kernel's parameter starts with: the two tensors that it streams, for the copy engine.
struct Maps {
#if HAS_LOADERS
  TensorMap maps[2];
#endif
};

// Some rows of one head of a tensor.
struct Rows {
  int batch, head, first, end;

  template <int ROWS, int WIDTH>
  INLINE void load(Tile<ROWS, WIDTH> &tile, const Heads<Element> &x) const {
    const Element *const start = x.row(batch, head, first);
    tile.template load<IS_ALIGNED && !HAS_LOADERS ? 8 : 1>(end - first,
                                                           [&](int row) { return start + row * x.row_stride; });
  }

  // Loads a tile of a stage from the kernel's first or second streamed tensor, which is x.
  template <int WIDTH>
  INLINE void stream(Tile<STEP_ROWS, WIDTH> &tile, const Maps &call, int which, const Heads<Element> &x,
                     Barrier *filled) const {
#if HAS_LOADERS
    if (loader_index() > 0) return;
    filled->arrive_expecting(sizeof(tile));
    EACH(band, tile.COLUMNS / 64)
      call.maps[which].copy_box(tile.elements + tile.place(0, 64 * band), *filled, 64 * band, first, head, batch);
#else
    load(tile, x);
#endif
  }
};

template <int ROWS>
struct KeysAndValues {
  Tile<ROWS, KEY_WIDTH> keys;
  Tile<ROWS, VALUE_WIDTH> values;
};

// The queries that a block keeps. Its rows run through a group's heads first, so that they share what it streams.
struct QueryBlock {
  const Attention &p;
  int batch, key_head, first, count;
  // The steps in which any row sees a key.
  int begin, end;
  // For each of the thread's rows. Those past the end repeat the last.
  Span spans[OWN_ROWS];
  // The end of the keys that any row sees, of those that are multiplied together with the thread's.
  int keys_to_multiply;

  // The last queries come first, since they take longest under a causal mask.
  INLINE QueryBlock(const Attention &p, u32 index) : p(p) {
    const u32 rows = p.queries * p.group, blocks = (rows + BLOCK_ROWS - 1) / BLOCK_ROWS;
    const auto [matrix, rank] = p.block_at(index, blocks);
    batch = matrix / (u32)p.key_heads, key_head = matrix % (u32)p.key_heads;
    first = (blocks - 1 - rank) * BLOCK_ROWS, count = min(rows - first, BLOCK_ROWS);
    EACH(i, OWN_ROWS) spans[i] = span(Scores::row(i));
    const int own_first = warp_index() * WARP_ROWS / MMA_ROWS * MMA_ROWS;
    int first_key = p.keys, end_key = 0, own_end = 0;
#pragma unroll 1
    for (int row = lane_index(); row < count; row += 32) {
      const Span seen = span(row);
      first_key = min(first_key, seen.first), end_key = max(end_key, seen.end);
      if ((u32)(row - own_first) < MMA_ROWS) own_end = max(own_end, seen.end);
    }
    begin = __reduce_min_sync(~0u, first_key) / STEP_ROWS;
    end = (__reduce_max_sync(~0u, end_key) + STEP_ROWS - 1) / STEP_ROWS;
    keys_to_multiply = __reduce_max_sync(~0u, own_end);
  }

  INLINE int query(int row) const { return (first + min(row, count - 1)) / (u32)p.group; }
  INLINE int head(int row) const { return key_head * p.group + (first + min(row, count - 1)) % (u32)p.group; }
  INLINE Span span(int row) const { return p.span_of(batch, head(row), query(row)); }
  INLINE Element *row_in(const Heads<Element> &x, int row) const { return x.row(batch, head(row), query(row)); }
  // The row's place in a contiguous [batch, heads, queries].
  INLINE i64 place(int row) const { return (batch * p.key_heads * p.group + head(row)) * p.queries + query(row); }

  template <int WIDTH>
  INLINE void load(Tile<BLOCK_ROWS, WIDTH> &tile, const Heads<Element> &x) const {
    tile.template load<1>(count, [&](int row) { return row_in(x, row); });
  }

  INLINE void stream(KeysAndValues<STEP_ROWS> &stage, const Maps &call, int step, Barrier *filled) const {
    const Rows rows = {batch, key_head, step * STEP_ROWS, (int)p.keys};
    rows.stream(stage.keys, call, 0, p.key, filled);
    rows.stream(stage.values, call, 1, p.value, filled);
  }

  // Adds the bias to the scores of the keys from `first_key` on, and masks them.
  INLINE void mask(Scores &scores, int first_key) const {
    EACH(i, OWN_ROWS) {
      const auto *const row = p.mask.row(batch, head(Scores::row(i)), query(Scores::row(i)));
      const auto mask_at = [&](int column) {
        return __ldg(row + min(first_key + column, (int)p.keys - 1) * p.mask.column_stride);
      };
      if constexpr (HAS_BIAS) {
        // Contiguous elements are at constant offsets.
        const auto *const own = row + first_key + Scores::column(0);
        if (p.mask.column_stride == 1 && first_key + STEP_ROWS <= p.keys)
          EACH(j, scores.OWN_COLUMNS) scores.at[i][j] += __ldg(own + j / 2 * 8 + j % 2);
        else
          EACH(j, scores.OWN_COLUMNS) scores.at[i][j] += mask_at(Scores::column(j));
      }
      const Span span = spans[i];
      if (!span.has_holes && span.first <= first_key && first_key + STEP_ROWS <= span.end) continue;
      const u32 unmasked = span.has_holes ? Scores::columns_where(mask_at) : ALL_COLUMNS;
      scores.keep(i, unmasked & Scores::columns_in(span.first - first_key, span.end - first_key), MINUS_INFINITY);
    }
  }

  // Zeros what dropout takes, of the same keys. Each thread of a quad draws for a quarter of their row.
  INLINE void drop(Scores &weights, int first_key) const {
    constexpr int SHARE = STEP_ROWS / 4;
    EACH(i, OWN_ROWS) {
      const int row = Scores::row(i);
      const u32 drawn = p.kept<SHARE>(batch, head(row), query(row), first_key + SHARE * place_in_quad());
      EACH(pair, weights.OWN_COLUMNS / 2) {
        const u32 column = Scores::column(2 * pair),
                  bits = from_quad(drawn, SHARE < 8 ? column / SHARE : 8 * pair / SHARE) >> column % SHARE;
        EACH(j, 2)
          if (!(bits >> j & 1)) weights.at[i][2 * pair + j] = 0;
      }
    }
  }
};

#endif
