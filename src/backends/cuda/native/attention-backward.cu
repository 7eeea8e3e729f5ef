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

struct Backward {
  Attention attention;
  Heads<Element> out_gradient;
  const Element *out;
  const f32 *log_sum_exp;
  // Null where they are not wanted.
  Element *query_gradient, *key_gradient, *value_gradient;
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

extern "C" __global__ __launch_bounds__(BLOCK_THREADS) void query_gradient(const Backward call) {
  struct Shared : QueriesAndGradients<BLOCK_ROWS> {
    KeysAndValues<STEP_ROWS> stages[2];
  };
  const Attention &p = call.attention;
  Shared &shared = shared_memory<Shared>();
  const QueryBlock block(p, blockIdx.x);
  block.load(shared.queries, p.query);
  block.load(shared.out_gradients, call.out_gradient);

  Fragment<WARP_ROWS, KEY_WIDTH> sums = {}, mean_keys = {};
  f32 offsets[OWN_ROWS], deltas[OWN_ROWS], totals[OWN_ROWS] = {}, residues[OWN_ROWS] = {};
  EACH(i, OWN_ROWS) {
    const int row = Scores::row(i);
    const Element *const gradient = call.out_gradient.row(block.batch, block.head(row), block.query(row));
    offsets[i] = offset_of(call.log_sum_exp[block.place(row)]);
    deltas[i] = dot_in_quad(gradient, call.out + block.place(row) * VALUE_WIDTH);
  }
  const auto load = [&](KeysAndValues<STEP_ROWS> &stage, int step) {
    stage.load(p, block.batch, block.key_head, step * STEP_ROWS);
  };
  const auto use = [&](const KeysAndValues<STEP_ROWS> &stage, int step) {
    if (step * STEP_ROWS >= block.keys_to_multiply) return;
    Scores weights = block.scores(shared.queries, stage.keys, step * STEP_ROWS), gradients;
    weights.each([&](f32 &x, int i, int) { totals[i] += x = fast_exp(x - offsets[i]); });
    if constexpr (HAS_RESIDUE) multiply(mean_keys, weights, stage.keys);
    multiply_transposed(gradients, shared.out_gradients, stage.values);
    gradients.each([&](f32 &x, int i, int j) {
      x = weights.at[i][j] * (x - deltas[i]);
      if constexpr (HAS_RESIDUE) residues[i] += DTYPE::decode(DTYPE::encode(x));
    });
    multiply(sums, gradients, stage.keys);
  };
  pipeline(shared.stages, 0, block.steps(), load, use);

  EACH(i, OWN_ROWS) {
    const f32 factor = reciprocal_or_zero(sum_in_quad(totals[i])), residue = sum_in_quad(residues[i]) * factor;
    if (Scores::row(i) >= block.count) continue;
    const i64 place = block.place(Scores::row(i));
    call.statistics[place] = {offsets[i], log2f(factor), deltas[i] + residue};
    EACH(j, sums.OWN_COLUMNS) sums.at[i][j] -= residue * mean_keys.at[i][j];
    if (call.query_gradient) sums.store_row<DTYPE>(i, call.query_gradient + place * KEY_WIDTH, factor * p.scale());
  }
}

// Here the scores are transposed: a row is a key, and a column is a query.
extern "C" __global__ __launch_bounds__(BLOCK_THREADS) void key_and_value_gradients(const Backward call) {
  struct Stage : QueriesAndGradients<STEP_ROWS> {
    RowStatistics statistics[STEP_ROWS];
  };
  struct Shared : KeysAndValues<BLOCK_ROWS> {
    Stage stages[2];
  };
  const Attention &p = call.attention;
  Shared &shared = shared_memory<Shared>();
  const u32 blocks = (p.keys + BLOCK_ROWS - 1) / BLOCK_ROWS, matrix = blockIdx.x / blocks, group = p.group;
  const int batch = matrix / (u32)p.key_heads, key_head = matrix % (u32)p.key_heads;
  const int first_key = blockIdx.x % blocks * BLOCK_ROWS, keys = p.keys, queries = p.queries;
  shared.load(p, batch, key_head, first_key);

  // The steps run through a group's heads first.
  const auto head_of = [&](int step) -> int { return key_head * group + step % group; };
  const auto first_query_of = [&](int step) -> int { return step / group * STEP_ROWS; };
  const auto load = [&](Stage &stage, int step) {
    const int head = head_of(step), first = first_query_of(step), own = threadIdx.x;
    load_rows(stage.queries, p.query, batch, head, first, queries);
    load_rows(stage.out_gradients, call.out_gradient, batch, head, first, queries);
    if (own >= STEP_ROWS) return;
    const i64 place = (batch * p.key_heads * group + head) * queries + first + own;
    copy_async(stage.statistics + own, call.statistics + place, first + own < queries);
  };

  Fragment<WARP_ROWS, KEY_WIDTH> key_sums = {};
  Fragment<WARP_ROWS, VALUE_WIDTH> value_sums = {};
  const auto use = [&](const Stage &stage, int step) {
    const int first = first_query_of(step);
    const Mask::Element *const mask = p.mask.row(batch, head_of(step), 0);
    Scores weights, gradients;
    multiply_transposed(weights, shared.keys, stage.queries);
    weights.each([&](f32 &x, int i, int j) {
      const int key = min(first_key + Scores::row(i), keys - 1), query = min(first + Scores::column(j), queries - 1);
      const f32 score = Mask::apply(x * p.scale(), mask + query * p.mask.row_stride + key * p.mask.column_stride);
      const RowStatistics &column = stage.statistics[Scores::column(j)];
      x = fast_exp(score - column.offset, column.shift);
    });
    if (first + STEP_ROWS > queries || first_key + BLOCK_ROWS > p.keys_seen_by(first))
      weights.each([&](f32 &x, int i, int j) {
        const int query = first + Scores::column(j);
        if (query >= queries || first_key + Scores::row(i) >= p.keys_seen_by(query)) x = 0;
      });
    multiply(value_sums, weights, stage.out_gradients);
    multiply_transposed(gradients, shared.values, stage.out_gradients);
    gradients.each(
        [&](f32 &x, int i, int j) { x = weights.at[i][j] * (x - stage.statistics[Scores::column(j)].delta); });
    multiply(key_sums, gradients, stage.queries);
  };
  const int end = (queries + STEP_ROWS - 1) / STEP_ROWS, begin = p.is_causal ? min(first_key / STEP_ROWS, end) : 0;
  pipeline(shared.stages, begin * group, end * group, load, use);

  EACH(i, OWN_ROWS) {
    const i64 key = first_key + Scores::row(i), place = matrix * p.keys + key;
    if (key >= keys) continue;
    if (call.key_gradient) key_sums.store_row<DTYPE>(i, call.key_gradient + place * KEY_WIDTH, p.scale());
    if (call.value_gradient) value_sums.store_row<DTYPE>(i, call.value_gradient + place * VALUE_WIDTH, 1);
  }
}
