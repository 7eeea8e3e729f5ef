// Flash attention: an online softmax, which rescales a row's sums whenever its maximum grows.
//
// With few queries, as in decoding, several blocks split the keys among them. They then leave their sums in a
// workspace, and a second kernel merges those.

#include "attention.cuh"
#include "routine.cuh"

// Weights are 2 to this power too great until the end, so that float16 keeps the faint ones.
constexpr int HEADROOM = IS_FLOAT16 ? 14 : 0;

struct Forward {
  Attention attention;
  Element *out;
  f32 *log_sum_exp;
  i64 rows, splits, steps_per_split;
  // For each row of out and each split: the weighted values, and the maximum with the sum of the weights.
  f32 *split_values;
  float2 *split_statistics;
};

struct Shared {
  Tile<BLOCK_ROWS, KEY_WIDTH> queries;
  KeysAndValues<STEP_ROWS> stages[2];
};

INLINE f32 log_sum_exp_of(f32 maximum, f32 total) { return maximum + logf(total / (1 << HEADROOM)); }

// Where the sums leave room, registers are held to what lets 16 warps share a multiprocessor. The softmax of one block
// then runs beside the products of another. Zero sets no bound.
constexpr int MIN_BLOCKS = USES_WGMMA && VALUE_WIDTH <= 16 * WARPS ? 16 / WARPS : 0;

extern "C" __global__ __launch_bounds__(BLOCK_THREADS, MIN_BLOCKS) void attention(const Forward call) {
  const Attention &p = call.attention;
  Shared &shared = shared_memory<Shared>();
  const QueryBlock block(p, blockIdx.x / (u32)call.splits);
  const int split = blockIdx.x % (u32)call.splits, begin = split * call.steps_per_split;
  block.load(shared.queries, p.query);

  Fragment<WARP_ROWS, VALUE_WIDTH> sums = {};
  f32 maxima[OWN_ROWS], totals[OWN_ROWS];
  EACH(i, OWN_ROWS) maxima[i] = MINUS_INFINITY, totals[i] = 0;
  const auto load = [&](KeysAndValues<STEP_ROWS> &stage, int step) {
    stage.load(p, block.batch, block.key_head, step * STEP_ROWS);
  };
  const auto use = [&](const KeysAndValues<STEP_ROWS> &stage, int step) {
    if (step * STEP_ROWS >= block.keys_to_multiply) return;
    Scores scores = block.scores(shared.queries, stage.keys, step * STEP_ROWS);
    EACH(i, OWN_ROWS) {
      f32 maximum = maxima[i];
      EACH(j, scores.OWN_COLUMNS) maximum = fmaxf(maximum, scores.at[i][j]);
      maximum = max_in_quad(maximum);
      const f32 offset = offset_of(maximum), shrinkage = fast_exp(maxima[i] - offset);
      maxima[i] = maximum, totals[i] *= shrinkage;
      EACH(j, scores.OWN_COLUMNS) totals[i] += scores.at[i][j] = fast_exp(scores.at[i][j] - offset, HEADROOM);
      EACH(j, sums.OWN_COLUMNS) sums.at[i][j] *= shrinkage;
    }
    multiply(sums, scores, stage.values);
  };
  pipeline(shared.stages, begin, max(begin, min(block.steps(), begin + (int)call.steps_per_split)), load, use);

  EACH(i, OWN_ROWS) {
    const f32 total = sum_in_quad(totals[i]);
    if (Scores::row(i) >= block.count) continue;
    const i64 place = block.place(Scores::row(i)) * call.splits + split;
    if (call.splits == 1) {
      sums.store_row<DTYPE>(i, call.out + place * VALUE_WIDTH, reciprocal_or_zero(total));
      call.log_sum_exp[place] = log_sum_exp_of(maxima[i], total);
    } else {
      sums.store_row<float32>(i, call.split_values + place * VALUE_WIDTH, 1);
      call.split_statistics[place] = {maxima[i], total};
    }
  }
}

KERNEL void merge_splits(const Forward call) {
  GRID_STRIDE(at, call.rows * VALUE_WIDTH) {
    const i64 row = at / VALUE_WIDTH, first = row * call.splits;
    f32 maximum = MINUS_INFINITY, total = 0, sum = 0;
#pragma unroll 8
    for (int split = 0; split < call.splits; split++) maximum = fmaxf(maximum, call.split_statistics[first + split].x);
#pragma unroll 8
    for (int split = 0; split < call.splits; split++) {
      const float2 statistics = call.split_statistics[first + split];
      const f32 shrinkage = fast_exp(statistics.x - offset_of(maximum));
      total += statistics.y * shrinkage;
      sum += call.split_values[(first + split) * VALUE_WIDTH + at % VALUE_WIDTH] * shrinkage;
    }
    call.out[at] = DTYPE::encode(sum * reciprocal_or_zero(total));
    if (at % VALUE_WIDTH == 0) call.log_sum_exp[row] = log_sum_exp_of(maximum, total);
  }
}
