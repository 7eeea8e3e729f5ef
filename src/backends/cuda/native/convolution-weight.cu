// The gradient of a convolution's weight as an implicit GEMM: a row for each tap and channel, a column for each output,
// and the places as its depth. Blocks split the places, and leave partial sums.
//
// The source is the images, and the target holds the features. The channels of both are contiguous, and start at
// vectors.

#include "block-gemm.cuh"
#include "convolution.cuh"

constexpr int BANDS = TILE_ROWS / DEPTH, FEATURE_BANDS = TILE_COLUMNS / DEPTH;

struct Parameters {
#if IS_BULK
  TensorMap windows, features;
#endif
  Convolution work;
  // [splits, groups, outputs, rows]. The rows of a tap are whole vectors, or with IS_BULK whole bands.
  Sum *partial_sums;
  i64 rows, rows_per_tap, steps_per_split;
};

struct Tile {
  int first_row, first_output, group, first_place, steps;
};

// A row's channel, and its tap as a shift from a window's corner. Rows past the last repeat the first.
struct Row {
  int channel, shift[RANK];

  INLINE void find(const Parameters &parameters, u32 row) {
    u32 tap = row / (u32)parameters.rows_per_tap;
    channel = row % (u32)parameters.rows_per_tap;
    UNROLL for (int d = RANK - 1; d >= 0; d--) {
      const Axis &axis = parameters.work.axes[d];
      shift[d] = tap % (u32)axis.taps * (int)axis.dilation;
      tap /= (u32)axis.taps;
    }
  }
};

#if IS_BULK

INLINE bool add_products(Sums &sums, Stage *stages, const Parameters &parameters, const Tile &tile) {
  const Convolution &work = parameters.work;
  Row rows[BANDS];
  EACH(band, BANDS) rows[band].find(parameters, tile.first_row + band * DEPTH);
  const int first_channel = tile.group * (int)work.channels,
            first_output = tile.group * (int)work.outputs + tile.first_output;
  u32 place = tile.first_place;
  return multiply(sums, stages, tile.steps, [&](Stage &stage, Barrier &barrier) {
    int at[RANK], corner[RANK];
    const int example = work.locate(place, at);
    EACH(d, RANK) corner[d] = at[d] * (int)work.axes[d].stride - (int)work.axes[d].before;
    EACH(band, BANDS) {
      const Row &row = rows[band];
      parameters.windows.copy_windows(stage.a.band(band), barrier, first_channel + row.channel, corner[1], corner[0],
                                      example, row.shift[1], row.shift[0]);
    }
    EACH(band, FEATURE_BANDS)
      parameters.features.copy_windows(stage.b.band(band), barrier, first_output + band * DEPTH, at[1], at[0], example,
                                       0, 0);
    place += DEPTH;
  });
}

#else

// A thread copies the same vector of each band, for several places.
INLINE bool add_products(Sums &sums, Stage *stages, const Parameters &parameters, const Tile &tile) {
  const Convolution &work = parameters.work;
  const Tensor &images = work.source, &features = work.target;
  const int own_line = threadIdx.x % 8 * VECTOR, output = tile.first_output + own_line;
  Row rows[BANDS];
  int in_window[BANDS];
  EACH(band, BANDS) {
    Row &row = rows[band];
    row.find(parameters, tile.first_row + band * DEPTH + own_line);
    in_window[band] = tile.group * images.vectors(images.group) + row.channel / VECTOR;
    EACH(d, RANK) {
      row.shift[d] -= work.axes[d].before;
      in_window[band] += row.shift[d] * images.vectors(images.axes[d]);
    }
  }
  u32 place = tile.first_place + threadIdx.x / 8;
  return multiply(sums, stages, tile.steps, [&](Stage &stage) {
    EACH(pass, DEPTH / ROWS_PER_PASS) {
      int at[RANK];
      const int example = work.locate(place, at);
      int window = example * images.vectors(images.outer), feature = example * features.vectors(features.outer);
      feature += tile.group * features.vectors(features.group) + output / VECTOR;
      EACH(d, RANK) {
        feature += at[d] * features.vectors(features.axes[d]);
        at[d] *= (int)work.axes[d].stride;
        window += at[d] * images.vectors(images.axes[d]);
      }
      // A vector's lanes past the last channel or output make sums that are not used.
      const bool exists = place < (u32)work.places;
      EACH(band, BANDS) {
        bool is_inside = exists;
        EACH(d, RANK) is_inside &= (u32)(at[d] + rows[band].shift[d]) < (u32)work.axes[d].source;
        copy_async<OVERLAPS>(stage.a.own(pass, band), images.vector(window + in_window[band]), is_inside ? VECTOR : 0);
      }
      EACH(band, FEATURE_BANDS) {
        const bool is_inside = exists && output + band * DEPTH < (int)work.outputs;
        copy_async(stage.b.own(pass, band), features.vector(feature + band * 8), is_inside ? VECTOR : 0);
      }
      place += ROWS_PER_PASS;
    }
  });
}

#endif

GEMM_KERNEL weight_gradient(const __grid_constant__ Parameters parameters) {
  extern __shared__ __align__(1024) u8 shared[];
  const int rows = parameters.rows, outputs = parameters.work.outputs, groups = parameters.work.groups;
  // Tiles that read the same places run together.
  const u32 down = (rows + TILE_ROWS - 1) / TILE_ROWS, across = (outputs + TILE_COLUMNS - 1) / TILE_COLUMNS;
  const u32 part = blockIdx.x / down / across;
  Tile tile;
  tile.first_row = blockIdx.x % down * TILE_ROWS, tile.first_output = blockIdx.x / down % across * TILE_COLUMNS;
  tile.group = part % groups, tile.first_place = part / groups * (int)parameters.steps_per_split * DEPTH;
  tile.steps =
      min((int)parameters.steps_per_split, ((int)parameters.work.places - tile.first_place + DEPTH - 1) / DEPTH);
  Sums sums;
  if (!add_products(sums, (Stage *)shared, parameters, tile)) return;

  Sum *const first = parameters.partial_sums + ((i64)part * outputs + tile.first_output) * rows + tile.first_row;
  const auto store = [&](int row, int column, Sum sum) {
    if (row < rows - tile.first_row && column < outputs - tile.first_output) first[(i64)column * rows + row] = sum;
  };
  sums.each_pair([&](int row, int column, int other_column, Sum sum, Sum other_sum) {
    store(row, column, sum);
    store(row, other_column, other_sum);
  });
}
