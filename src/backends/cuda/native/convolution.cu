// A convolution, or with IS_TRANSPOSED its transpose, as an implicit GEMM: a row for each place, a column for each
// output, and a depth of taps times channels. The channels of the source and of the weight are contiguous, and start at
// vectors.

#include "block-gemm.cuh"
#include "convolution.cuh"
#include "epilogue.cuh"

// The tile on its way to the target, which is written in whole vectors.
struct Results {
  Element rows[TILE_ROWS][TILE_COLUMNS + VECTOR];
  // Where each row goes, or -1.
  i64 offsets[TILE_ROWS];
};

struct Tile {
  int group, first_place, first_output;
  Taps taps[RANK];
};

// Tiles that read the same part of the source run together.
INLINE Tile tile_at(const Convolution &work, u32 index) {
  Tile tile;
  tile.first_output = take(index, (work.outputs + TILE_COLUMNS - 1) / TILE_COLUMNS) * TILE_COLUMNS;
  EACH(d, RANK) {
    const Axis &axis = work.axes[d];
    tile.taps[d] = IS_TRANSPOSED ? taps_of_phase(axis, take(index, axis.stride)) : taps_of(axis);
  }
  tile.group = take(index, work.groups);
  tile.first_place = index * TILE_ROWS;
  return tile;
}

struct Parameters {
#if IS_BULK
  TensorMap windows, weights;
  // Where the window of the first place has its corner. No tap of any phase comes before it.
  i64 first_corner[RANK];
  i64 tiles;
#endif
  Convolution work;
  // With IS_BUNDLED, each of its groups is so many true ones, between which the weight is zero.
  i64 bundle;
  // Whether the target's channels are whole, aligned vectors.
  i64 stores_vectors;
  Epilogue epilogue;
};

// A place in the depth. Each tap takes a whole number of UNITs of it.
struct Cursor {
  static constexpr int UNIT = IS_BULK ? DEPTH : VECTOR;
  const Tile &tile;
  const int per_tap;
  int tap[RANK] = {}, channel = 0;

  INLINE Cursor(const Convolution &work, const Tile &tile)
      : tile(tile), per_tap(max((int)work.channels + UNIT - 1, UNIT) & -UNIT) {}

  INLINE int steps() const {
    int depth = per_tap;
    EACH(d, RANK) depth *= tile.taps[d].count;
    return (depth + DEPTH - 1) / DEPTH;
  }

  INLINE void advance(int depth) {
#pragma unroll 1
    for (channel += depth; channel >= per_tap; channel -= per_tap) {
      tap[RANK - 1]++;
      UNROLL for (int d = RANK - 1; d > 0; d--) if (tap[d] == tile.taps[d].count) tap[d] = 0, tap[d - 1]++;
    }
  }
};

#if IS_BULK

union Slot {
  Stage stage;
  Results results;
};

INLINE void gather(Pipeline<Slot> &pipeline, const Parameters &parameters, const Tile &tile) {
  Cursor cursor(parameters.work, tile);
  int corner[RANK];
  const int example = parameters.work.locate(tile.first_place, corner);
  EACH(d, RANK) corner[d] = parameters.first_corner[d] + corner[d] * tile.taps[d].spacing;
  const int first_channel = tile.group * (int)parameters.work.channels;
  const int first_output = tile.group * (int)parameters.work.outputs + tile.first_output;
  pipeline.fill(cursor.steps(), [&](Stage &stage, Barrier &barrier) {
    int shift[RANK], tap[RANK];
    EACH(d, RANK) {
      const Taps &taps = tile.taps[d];
      shift[d] = taps.origin - (int)parameters.first_corner[d] + cursor.tap[d] * taps.step;
      tap[d] = taps.first_tap + cursor.tap[d] * taps.tap_step;
    }
    parameters.windows.copy_windows(&stage.a, barrier, first_channel + cursor.channel, corner[1], corner[0], example,
                                    shift[1], shift[0]);
    parameters.weights.copy_box(&stage.b, barrier, cursor.channel, tap[1], tap[0], first_output);
    cursor.advance(DEPTH);
  });
}

#else

// A thread copies the same vector of each step's depth, for several places and outputs.
INLINE void add_products(Sums &sums, Stage *stages, const Parameters &parameters, const Tile &tile) {
  constexpr int PASSES = TILE_ROWS / ROWS_PER_PASS;
  // A coordinate that no tap brings inside the source.
  constexpr int OUTSIDE = -(1 << 30);
  const Convolution &work = parameters.work;
  const Tensor &source = work.source, &weight = work.weight;
  int windows[PASSES], corners[PASSES][RANK];
  EACH(pass, PASSES) {
    const u32 place = tile.first_place + pass * ROWS_PER_PASS + threadIdx.x / 8;
    int (&corner)[RANK] = corners[pass];
    windows[pass] =
        work.locate(place, corner) * source.vectors(source.outer) + tile.group * source.vectors(source.group);
    EACH(d, RANK) {
      corner[d] = tile.taps[d].origin + corner[d] * tile.taps[d].spacing;
      windows[pass] += corner[d] * source.vectors(source.axes[d]);
    }
    if (place >= work.places) corner[0] = OUTSIDE;
  }
  const int output = tile.first_output + threadIdx.x / 8;
  const int weights = tile.group * weight.vectors(weight.group) + output * weight.vectors(weight.outer);
  Cursor cursor(work, tile);
  cursor.advance(threadIdx.x % 8 * VECTOR);
  multiply(sums, stages, cursor.steps(), [&](Stage &stage) {
    const int count = cursor.tap[0] < tile.taps[0].count ? min((int)work.channels - cursor.channel, VECTOR) : 0;
    int shift[RANK], in_window = (u32)cursor.channel / VECTOR, in_weight = weights + in_window;
    EACH(d, RANK) {
      const Taps &taps = tile.taps[d];
      shift[d] = cursor.tap[d] * taps.step;
      in_window += shift[d] * source.vectors(source.axes[d]);
      in_weight += (taps.first_tap + cursor.tap[d] * taps.tap_step) * weight.vectors(weight.axes[d]);
    }
    EACH(pass, PASSES) {
      bool is_inside = true;
      EACH(d, RANK) is_inside &= (u32)(corners[pass][d] + shift[d]) < (u32)work.axes[d].source;
      copy_async<OVERLAPS>(stage.a.own(pass), source.vector(windows[pass] + in_window), is_inside ? count : 0);
    }
    EACH(pass, TILE_COLUMNS / ROWS_PER_PASS) {
      const int further = pass * ROWS_PER_PASS;
      copy_async<true>(stage.b.own(pass), weight.vector(in_weight + further * weight.vectors(weight.outer)),
                       output + further < (int)work.outputs ? count : 0);
    }
    cursor.advance(DEPTH);
  });
}

#endif

INLINE i64 target_offset(const Convolution &work, const Tile &tile, u32 place) {
  int at[RANK];
  i64 offset = work.locate(place, at) * work.target.outer + tile.group * work.target.group;
  bool exists = place < work.places;
  EACH(d, RANK) {
    const int pixel = tile.taps[d].first_target + at[d] * tile.taps[d].target_step;
    exists &= pixel < (int)work.axes[d].target;
    offset += pixel * work.target.axes[d];
  }
  return exists ? offset + tile.first_output * work.target.channel : -1;
}

// The sum for one element, of only the products that the definition has. It stops at the first NaN.
INLINE Sum exact_sum(const Parameters &parameters, const Tile &tile, u32 place, int output) {
  const Convolution &work = parameters.work;
  const u32 bundle = parameters.bundle, channels = (u32)work.channels / bundle;
  const u32 first = output / ((u32)work.outputs / bundle) * channels;
  int at[RANK];
  const Element *const example =
      work.source.data + work.locate(place, at) * work.source.outer + tile.group * work.source.group;
  Sum sum = work.bias ? DTYPE::decode(work.bias[tile.group * work.outputs + output]) : 0;
#pragma unroll 1
  for (Cursor cursor(work, tile); cursor.tap[0] < tile.taps[0].count && sum == sum; cursor.advance(cursor.per_tap)) {
    const Element *source = example,
                  *weight = work.weight.data + tile.group * work.weight.group + output * work.weight.outer;
    bool exists = true;
    EACH(d, RANK) {
      const Taps &taps = tile.taps[d];
      const int pixel = taps.origin + at[d] * taps.spacing + cursor.tap[d] * taps.step;
      exists &= (u32)pixel < (u32)work.axes[d].source;
      source += pixel * work.source.axes[d];
      weight += (taps.first_tap + cursor.tap[d] * taps.tap_step) * work.weight.axes[d];
    }
#pragma unroll 1
    for (u32 channel = first; (exists || !IS_TRANSPOSED) && channel < first + channels && sum == sum; channel++)
      sum += (exists ? DTYPE::decode(source[channel]) : 0) * DTYPE::decode(weight[channel]);
  }
  return sum;
}

// The product multiplies zeros that stand for nothing: windows that a transposed convolution lacks, and the weight
// between bundled groups. With a factor that is not finite, those make NaN where there is none.
INLINE void redo_nans(const Parameters &parameters, const Tile &tile, Results &results) {
#pragma unroll 1
  for (u32 index = threadIdx.x; index < TILE_ROWS * TILE_COLUMNS; index += BLOCK_THREADS) {
    const int row = index / TILE_COLUMNS, column = index % TILE_COLUMNS, output = tile.first_output + column;
    const Sum sum = DTYPE::decode(results.rows[row][column]);
    if (sum != sum && results.offsets[row] >= 0 && output < parameters.work.outputs)
      results.rows[row][column] = DTYPE::encode(exact_sum(parameters, tile, tile.first_place + row, output));
  }
  synchronize();
}

INLINE void add_bias(Sums &sums, const Convolution &work, const Tile &tile) {
  if (!work.bias) return;
  const Element *const biases = work.bias + tile.group * work.outputs + tile.first_output;
  const int last = (int)work.outputs - 1 - tile.first_output;
  sums.each_pair([&](int, int column, int other_column, Sum &sum, Sum &other_sum) {
    sum += DTYPE::decode(biases[min(column, last)]), other_sum += DTYPE::decode(biases[min(other_column, last)]);
  });
}

INLINE void store(const Parameters &parameters, const Tile &tile, Sums &sums, Results &results) {
  const Convolution &work = parameters.work;
  const int outputs = (int)work.outputs - tile.first_output;
  add_bias(sums, work, tile);
  bool has_nan = false;
  sums.each_pair([&](int row, int column, int other_column, Sum sum, Sum other_sum) {
    has_nan |= sum != sum || other_sum != other_sum;
    Element *const elements = results.rows[row];
#if IS_HALF
    *(u32 *)(elements + column) = DTYPE::encode_pair(sum, other_sum);
#else
    elements[column] = sum, elements[other_column] = other_sum;
#endif
  });
#pragma unroll 1
  for (int row = threadIdx.x; row < TILE_ROWS; row += BLOCK_THREADS)
    results.offsets[row] = target_offset(work, tile, tile.first_place + row);
  if (!IS_TRANSPOSED && !IS_BUNDLED) synchronize();
  else if (synchronize_any(has_nan)) redo_nans(parameters, tile, results);

  typedef Vector<Element, VECTOR> Stored;
  constexpr int PER_ROW = TILE_COLUMNS / VECTOR;
  if (HAS_EPILOGUE || parameters.stores_vectors) {
    constexpr int ROWS_APART = BLOCK_THREADS / PER_ROW;
    static_assert(TILE_ROWS % (Epilogue::VECTORS * ROWS_APART) == 0, "a thread stores whole sets of vectors");
    const int column = threadIdx.x % PER_ROW * VECTOR;
#pragma unroll 1
    for (int row = threadIdx.x / PER_ROW; row < TILE_ROWS && column < outputs; row += Epilogue::VECTORS * ROWS_APART) {
      i64 offsets[Epilogue::VECTORS];
      Stored vectors[Epilogue::VECTORS];
      EACH(i, Epilogue::VECTORS) {
        const i64 start = results.offsets[row + i * ROWS_APART];
        offsets[i] = start < 0 ? start : start + column;
        vectors[i] = *(const Stored *)&results.rows[row + i * ROWS_APART][column];
      }
      const int in_result = tile.group * (int)work.outputs + tile.first_output + column;
      store_finished(work.target.data, parameters.epilogue, offsets, in_result, vectors);
    }
    return;
  }
#pragma unroll 1
  for (u32 index = threadIdx.x; index < TILE_ROWS * PER_ROW; index += BLOCK_THREADS) {
    const int row = index % TILE_ROWS, column = index / TILE_ROWS * VECTOR;
    const i64 offset = results.offsets[row];
    const Stored vector = *(const Stored *)&results.rows[row][column];
    EACH(lane, VECTOR)
      if (offset >= 0 && column + lane < outputs)
        work.target.data[offset + (column + lane) * work.target.channel] = vector[lane];
  }
}

GEMM_KERNEL convolve(const __grid_constant__ Parameters parameters) {
  extern __shared__ __align__(1024) u8 shared[];
  const Convolution &work = parameters.work;
#if IS_BULK
  Pipeline<Slot> pipeline(shared);
  if (!pipeline.multiplies()) {
    for (u32 index = blockIdx.x; index < (u32)parameters.tiles && pipeline.fills(); index += gridDim.x) {
      gather(pipeline, parameters, tile_at(work, index));
      pipeline.lend();
    }
    return;
  }
  for (u32 index = blockIdx.x; index < (u32)parameters.tiles; index += gridDim.x) {
    const Tile tile = tile_at(work, index);
    Sums sums;
    pipeline.multiply(sums, Cursor(work, tile).steps());
    pipeline.borrow([&](Slot &slot) { store(parameters, tile, sums, slot.results); });
  }
#else
  static_assert(sizeof(Results) <= STAGES * sizeof(Stage), "the results take the place of the stages");
  const Tile tile = tile_at(work, blockIdx.x);
  Sums sums;
  add_products(sums, (Stage *)shared, parameters, tile);
  store(parameters, tile, sums, *(Results *)shared);
#endif
}
