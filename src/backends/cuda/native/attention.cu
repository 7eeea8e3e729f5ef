// Flash attention: an online softmax, which rescales a row's sums whenever its maximum grows.
//
// With few queries, as in decoding, several blocks split the keys among them. They then leave their sums in a
// workspace, and a second kernel merges those.

#include "attention.cuh"
#include "routine.cuh"

// Weights are 2 to this power too great until the end, so that float16 keeps the faint ones.
constexpr int HEADROOM = IS_FLOAT16 ? 14 : 0;

struct Forward : Maps {
  Attention attention;
  f32 *log_sum_exp;
  i64 rows, splits;
  // For each row of out and each split: the weighted values, and the maximum with the sum of the weights.
  f32 *split_values;
  float2 *split_statistics;
};

struct Shared {
  Tile<BLOCK_ROWS, KEY_WIDTH> queries;
  KeysAndValues<STEP_ROWS> stages[STAGES];
};

INLINE f32 log_sum_exp_of(f32 maximum, f32 total) { return maximum + logf(total / (1 << HEADROOM)); }

// Where the sums leave room, registers are held to what lets 16 warps share a multiprocessor. The softmax of one block
// then runs beside the products of another. Zero sets no bound.
constexpr int MIN_BLOCKS = HAS_LOADERS ? 1 : USES_WGMMA && VALUE_WIDTH <= 16 * WARPS ? 16 / WARPS : 0;

extern "C" __global__ __launch_bounds__(BLOCK_THREADS,
                                        MIN_BLOCKS) void attention(const __grid_constant__ Forward call) {
  const Attention &p = call.attention;
  Shared &shared = shared_memory<Shared>();
  const QueryBlock block(p, blockIdx.x / (u32)call.splits);
  const int split = blockIdx.x % (u32)call.splits,
            steps = (max(block.end - block.begin, 0) - 1 + (u32)call.splits) / (u32)call.splits;
  const int begin = block.begin + split * steps;
  // A positive scale does not change which score is the greatest, so it can wait for the exponential.
  const bool scales_late = !HAS_BIAS && p.scale > 0;
  const f32 unit = scales_late ? p.scale : 1;

  Fragment<WARP_ROWS, VALUE_WIDTH> sums = {};
  f32 maxima[OWN_ROWS], totals[OWN_ROWS];
  EACH(i, OWN_ROWS) maxima[i] = MINUS_INFINITY, totals[i] = 0;
  const auto start = [&] { block.load(shared.queries, p.query); };
  const auto load = [&](KeysAndValues<STEP_ROWS> &stage, int step, Barrier *filled) {
    block.stream(stage, call, step, filled);
  };
  const auto use = [&](const KeysAndValues<STEP_ROWS> &stage, int step) {
    if (step * STEP_ROWS >= block.keys_to_multiply) return;
    Scores scores;
    multiply_transposed(scores, shared.queries, stage.keys);
    await_products(scores);
    if (!scales_late) scores.each([&](f32 &score, int, int) { score *= p.scale; });
    block.mask(scores, step * STEP_ROWS);
    EACH(i, OWN_ROWS) {
      f32 maximum = maxima[i];
      EACH(j, scores.OWN_COLUMNS) maximum = fmaxf(maximum, scores.at[i][j]);
      maximum = max_in_quad(maximum);
      const f32 offset = offset_of(maximum), shrinkage = fast_exp(maxima[i] - offset, 0, unit);
      maxima[i] = maximum, totals[i] *= shrinkage;
      EACH(j, scores.OWN_COLUMNS) totals[i] += scores.at[i][j] = fast_exp(scores.at[i][j] - offset, HEADROOM, unit);
      EACH(j, sums.OWN_COLUMNS) sums.at[i][j] *= shrinkage;
    }
    if constexpr (HAS_DROPOUT) block.drop(scores, step * STEP_ROWS);
    multiply(sums, scores, stage.values);
    await_products(sums);
  };
  pipeline(shared.stages, begin, min(block.end, begin + steps), start, load, use);

  EACH(i, OWN_ROWS) {
    const f32 total = sum_in_quad(totals[i]), maximum = maxima[i] * unit;
    const bool exists = Scores::row(i) < block.count;
    const i64 place = block.place(Scores::row(i)) * call.splits + split;
    if (call.splits == 1) {
      sums.store_row<DTYPE>(i, block.row_in(p.out, Scores::row(i)), p.gain * reciprocal_or_zero(total), exists);
      if (exists) call.log_sum_exp[place] = log_sum_exp_of(maximum, total);
    } else {
      sums.store_row<float32>(i, call.split_values + place * VALUE_WIDTH, p.gain, exists);
      if (exists) call.split_statistics[place] = {maximum, total};
    }
  }
}

KERNEL void merge_splits(const Forward call) {
  const Attention &p = call.attention;
  GRID_STRIDE(at, call.rows * VALUE_WIDTH) {
    const i64 row = at / VALUE_WIDTH, first = row * call.splits;
    f32 maximum = MINUS_INFINITY, total = 0, sum = 0;
#pragma unroll 4
    for (int split = 0; split < call.splits; split++) maximum = fmaxf(maximum, call.split_statistics[first + split].x);
#pragma unroll 4
    for (int split = 0; split < call.splits; split++) {
      const float2 statistics = call.split_statistics[first + split];
      const f32 shrinkage = fast_exp(statistics.x - offset_of(maximum));
      total += statistics.y * shrinkage;
      sum += call.split_values[(first + split) * VALUE_WIDTH + at % VALUE_WIDTH] * shrinkage;
    }
    const u32 matrix = (u32)row / (u32)p.queries, heads = p.key_heads * p.group;
    p.out.row(matrix / heads, matrix % heads, row - matrix * p.queries)[at % VALUE_WIDTH] =
        DTYPE::encode(sum * reciprocal_or_zero(total));
    if (at % VALUE_WIDTH == 0) call.log_sum_exp[row] = log_sum_exp_of(maximum, total);
  }
}
