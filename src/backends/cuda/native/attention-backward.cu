// The gradients of attention. The weights are computed again from the log-sum-exp of each row, once by the blocks that
// keep queries and once by those that keep keys. So each sum has one owner, and no result depends on timing.

#include "attention.cuh"

struct alignas(16) RowStatistics {
  // A weight is fast_exp(score - offset, shift). A very great log-sum-exp is so rough that the weights it gives do not
  // add up to 1, and the shift corrects that.
  f32 offset, shift;
  // The mean of the weights' gradients, under those weights.
  f32 delta;
};

// Heads of up to 64 need nearly so few registers that three blocks share a multiprocessor. Zero sets no bound.
constexpr bool IS_LIGHT = USES_WGMMA && KEY_WIDTH <= 64 && VALUE_WIDTH <= 64 && !(HAS_SPANS || HAS_BIAS || HAS_DROPOUT);
constexpr int MIN_BLOCKS = HAS_LOADERS ? 1 : IS_LIGHT ? 3 : 0;

struct Backward : Maps {
  Attention attention;
  Heads<Element> out_gradient;
  const f32 *log_sum_exp;
  // Null where they are not wanted.
  Element *query_gradient, *key_gradient, *value_gradient;
  f32 *bias_gradient;
  // The first kernel leaves these for the second.
  RowStatistics *statistics;
};

template <int ROWS>
struct QueriesAndGradients {
  Tile<ROWS, KEY_WIDTH> queries;
  Tile<ROWS, VALUE_WIDTH> out_gradients;
};

// The dot product of two rows of values, which a quad of threads shares.
INLINE f32 dot_in_quad(const Element *a, const Element *b) {
  struct alignas(sizeof(Element) * ACCESS) Run {
    Element at[ACCESS];
  };
  f32 sum = 0;
#pragma unroll 4
  for (int run = place_in_quad(); run < VALUE_WIDTH / ACCESS; run += 4) {
    const Run x = ((const Run *)a)[run], y = ((const Run *)b)[run];
    EACH(i, ACCESS) sum = fmaf(DTYPE::decode(x.at[i]), DTYPE::decode(y.at[i]), sum);
  }
  return sum_in_quad(sum);
}

// The gradients of a row's scores add up to 0, so what all keys share adds nothing to the query's gradient. With 16
// bits they leave a residue, since they and `out` are rounded. It is measured, and taken back in proportion to the
// weights.
constexpr bool HAS_RESIDUE = sizeof(Element) == 2;

// The sum of two neighbours as a product reads them.
template <typename Type = DTYPE>
INLINE f32 rounded_sum(const f32 *pair) {
  if constexpr (HAS_RESIDUE) {
    const u32 both = Type::encode_pair(pair[0], pair[1]);
    return Type::decode(both) + Type::decode(both >> 16);
  } else return pair[0] + pair[1];
}

INLINE f32 amplified(f32 x, const Attention &p) { return HAS_DROPOUT ? x * p.gain : x; }

extern "C" __global__ __launch_bounds__(BLOCK_THREADS,
                                        MIN_BLOCKS) void query_gradient(const __grid_constant__ Backward call) {
  struct Shared : QueriesAndGradients<BLOCK_ROWS> {
    KeysAndValues<STEP_ROWS> stages[STAGES];
  };
  const Attention &p = call.attention;
  Shared &shared = shared_memory<Shared>();
  const QueryBlock block(p, blockIdx.x);

  Fragment<WARP_ROWS, KEY_WIDTH> sums = {}, mean_keys = {};
  f32 offsets[OWN_ROWS], deltas[OWN_ROWS], totals[OWN_ROWS] = {}, residues[OWN_ROWS] = {};
  EACH(i, OWN_ROWS) {
    const int row = Scores::row(i);
    offsets[i] = offset_of(call.log_sum_exp[block.place(row)]);
    deltas[i] = dot_in_quad(block.row_in(call.out_gradient, row), block.row_in(p.out, row));
  }
  const auto start = [&] {
    block.load(shared.queries, p.query);
    block.load(shared.out_gradients, call.out_gradient);
  };
  const auto load = [&](KeysAndValues<STEP_ROWS> &stage, int step, Barrier *filled) {
    block.stream(stage, call, step, filled);
  };
  const auto use = [&](const KeysAndValues<STEP_ROWS> &stage, int step) {
    if (step * STEP_ROWS >= block.keys_to_multiply) return;
    Scores weights, gradients;
    multiply_transposed(weights, shared.queries, stage.keys);
    multiply_transposed(gradients, shared.out_gradients, stage.values);
    await_products(weights, gradients);
    weights.each([&](f32 &x, int, int) { x *= p.scale; });
    block.mask(weights, step * STEP_ROWS);
    if constexpr (HAS_DROPOUT) block.drop(gradients, step * STEP_ROWS);
    weights.each([&](f32 &x, int i, int) { totals[i] += x = fast_exp(x - offsets[i]); });
    if constexpr (HAS_RESIDUE) multiply(mean_keys, weights, stage.keys);
    gradients.each([&](f32 &x, int i, int j) { x = weights.at[i][j] * (amplified(x, p) - deltas[i]); });
    if constexpr (HAS_RESIDUE)
      EACH(i, OWN_ROWS)
        EACH(pair, gradients.OWN_COLUMNS / 2) residues[i] += rounded_sum(gradients.at[i] + 2 * pair);
    multiply(sums, gradients, stage.keys);
    await_products(mean_keys, sums);
  };
  pipeline(shared.stages, block.begin, block.end, start, load, use);

  EACH(i, OWN_ROWS) {
    const f32 factor = reciprocal_or_zero(sum_in_quad(totals[i])), residue = sum_in_quad(residues[i]) * factor;
    const bool exists = Scores::row(i) < block.count;
    const i64 place = block.place(Scores::row(i));
    if (exists) call.statistics[place] = {offsets[i], log2f(factor), deltas[i] + residue};
    EACH(j, sums.OWN_COLUMNS) sums.at[i][j] -= residue * mean_keys.at[i][j];
    if (call.query_gradient)
      sums.store_row<DTYPE>(i, call.query_gradient + place * KEY_WIDTH, factor * p.scale, exists);
  }
}

// The queries from the first to the last that may see any of a block's keys, in any head of its group.
INLINE int2 queries_seeing(const Attention &p, int batch, int key_head, int first_key) {
  // The bias's gradient needs its zeros written.
  if constexpr (HAS_BIAS_GRADIENT) return {0, (int)p.queries};
  if constexpr (!HAS_SPANS) return {p.is_causal ? first_key : 0, (int)p.queries};
  __shared__ int first, end;
  first = p.queries, end = 0;
  __syncthreads();
  int own_first = p.queries, own_end = 0;
  const u32 heads = p.spans.head_stride ? p.group : 1;
#pragma unroll 4
  for (u32 row = threadIdx.x; row < heads * (u32)p.queries; row += BLOCK_THREADS) {
    const int query = row / heads;
    const Span span = p.span_of(batch, key_head * p.group + row % heads, query);
    if (span.first < first_key + BLOCK_ROWS && first_key < span.end)
      own_first = min(own_first, query), own_end = query + 1;
  }
  atomicMin(&first, own_first), atomicMax(&end, own_end);
  __syncthreads();
  return {first, end};
}

// Here the scores are transposed: a row is a key, and a column is a query.
extern "C" __global__
__launch_bounds__(BLOCK_THREADS, MIN_BLOCKS) void key_and_value_gradients(const __grid_constant__ Backward call) {
  struct Stage : QueriesAndGradients<STEP_ROWS> {
    RowStatistics statistics[STEP_ROWS];
  };
  struct Shared : KeysAndValues<BLOCK_ROWS> {
    Stage stages[STAGES];
  };
  const Attention &p = call.attention;
  Shared &shared = shared_memory<Shared>();
  const uint2 block = p.block_at(blockIdx.x, (p.keys + BLOCK_ROWS - 1) / BLOCK_ROWS);
  const u32 matrix = block.x, group = p.group;
  const int batch = matrix / (u32)p.key_heads, key_head = matrix % (u32)p.key_heads;
  const int first_key = block.y * BLOCK_ROWS, keys = p.keys, queries = p.queries;

  // The steps run through a group's heads first.
  const auto head_of = [&](int step) -> int { return key_head * group + step % group; };
  const auto first_query_of = [&](int step) -> int { return step / group * STEP_ROWS; };
  const auto load = [&](Stage &stage, int step, Barrier *filled) {
    const int head = head_of(step), first = first_query_of(step), own = loader_index();
    const Rows rows = {batch, head, first, queries};
    rows.stream(stage.queries, call, 0, p.query, filled);
    rows.stream(stage.out_gradients, call, 1, call.out_gradient, filled);
    if (own >= STEP_ROWS) return;
    const i64 place = (batch * p.key_heads * group + head) * queries + first + own;
    copy_async(stage.statistics + own, call.statistics + place, first + own < queries);
  };

  Fragment<WARP_ROWS, KEY_WIDTH> key_sums = {};
  Fragment<WARP_ROWS, VALUE_WIDTH> value_sums = {};
  const auto use = [&](const Stage &stage, int step) {
    const int head = head_of(step), first = first_query_of(step);
    const auto query_at = [&](int column) { return min(first + column, queries - 1); };
    bool is_masked = false;
    if constexpr (HAS_SPANS) {
      EACH(part, (STEP_ROWS + 31) / 32) {
        const Span span = p.span_of(batch, head, query_at(32 * part + lane_index()));
        is_masked |= span.has_holes || span.first > first_key || span.end < first_key + BLOCK_ROWS;
      }
      is_masked = __any_sync(~0u, is_masked);
    }
    Scores weights, gradients;
    multiply_transposed(weights, shared.keys, stage.queries);
    multiply_transposed(gradients, shared.values, stage.out_gradients);
    await_products(weights, gradients);
    EACH(i, OWN_ROWS) {
      const int key = min(first_key + Scores::row(i), keys - 1);
      const auto *const mask = p.mask.row(batch, head, 0) + key * p.mask.column_stride;
      EACH(j, weights.OWN_COLUMNS) {
        const RowStatistics column = stage.statistics[Scores::column(j)];
        f32 score = weights.at[i][j] * p.scale;
        if constexpr (HAS_BIAS) score += __ldg(mask + query_at(Scores::column(j)) * p.mask.row_stride);
        weights.at[i][j] = fast_exp(score - column.offset, column.shift);
      }
    }
    if (is_masked || first + STEP_ROWS > queries || (p.is_causal && first < first_key + BLOCK_ROWS))
      EACH(i, OWN_ROWS) {
        const int key = min(first_key + Scores::row(i), keys - 1);
        const auto sees_key = [&](int column) {
          const Span span = p.span_of(batch, head, query_at(column));
          if (key < span.first || key >= span.end) return false;
          return !span.has_holes || p.mask.row(batch, head, query_at(column))[key * p.mask.column_stride];
        };
        const u32 unmasked = is_masked ? Scores::columns_where(sees_key) : ALL_COLUMNS;
        weights.keep(i, unmasked & Scores::columns_in(p.is_causal ? key - first : 0, queries - first), 0);
      }
    Scores kept = weights;
    if constexpr (HAS_DROPOUT)
      // Each lane draws for one query of 32, and all of the warp's keys.
      EACH(part, (STEP_ROWS + 31) / 32) {
        const u32 drawn =
            p.kept<WARP_ROWS>(batch, head, first + 32 * part + lane_index(), first_key + warp_index() * WARP_ROWS);
        EACH(j, kept.OWN_COLUMNS) {
          if (j / 8 != part) continue;
          const u32 bits = __shfl_sync(~0u, drawn, Scores::column(j) % 32) >> quad_index();
          EACH(i, OWN_ROWS)
            if (!(bits >> 8 * i & 1)) kept.at[i][j] = gradients.at[i][j] = 0;
        }
      }
    multiply(value_sums, kept, stage.out_gradients);
    gradients.each([&](f32 &x, int i, int j) {
      x = weights.at[i][j] * (amplified(x, p) - stage.statistics[Scores::column(j)].delta);
      const i64 query = first + Scores::column(j), key = first_key + Scores::row(i);
      if (HAS_BIAS_GRADIENT && query < queries && key < keys)
        call.bias_gradient[((batch * p.key_heads * group + head) * queries + query) * keys + key] = x;
    });
    multiply(key_sums, gradients, stage.queries);
    await_products(value_sums, key_sums);
  };
  const auto start = [&] {
    const Rows rows = {batch, key_head, first_key, keys};
    rows.load(shared.keys, p.key);
    rows.load(shared.values, p.value);
  };
  const int2 seeing = queries_seeing(p, batch, key_head, first_key);
  const int begin = seeing.x / STEP_ROWS, end = (seeing.y + STEP_ROWS - 1) / STEP_ROWS;
  pipeline(shared.stages, begin * group, end * group, start, load, use);

  EACH(i, OWN_ROWS) {
    const i64 key = first_key + Scores::row(i), place = matrix * p.keys + key;
    if (call.key_gradient) key_sums.store_row<DTYPE>(i, call.key_gradient + place * KEY_WIDTH, p.scale, key < keys);
    if (call.value_gradient)
      value_sums.store_row<DTYPE>(i, call.value_gradient + place * VALUE_WIDTH, p.gain, key < keys);
  }
}
