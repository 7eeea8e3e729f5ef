// A depthwise convolution, or with IS_TRANSPOSED its transpose.

#include "depthwise.cuh"
#include "epilogue.cuh"

struct Parameters {
  Convolution work;
  Divisor vectors;
  // Whether the target's channels are whole, aligned vectors.
  i64 stores_vectors;
  Epilogue epilogue;
};

// Adds what the taps from the axis D on give. `source` and `weight` are offsets in vectors.
template <int D = 0>
INLINE void add_taps(Sum (&sums)[SPAN][VECTOR], const Convolution &work, const Taps (&taps)[RANK],
                     const int (&corner)[RANK], int source, int weight, bool is_inside) {
  const Taps &own = taps[D];
  const int first = weight + own.first_tap * Tensor::vectors(work.weight.axes[D]);
  const int per_tap = own.tap_step * Tensor::vectors(work.weight.axes[D]);
#pragma unroll 1
  for (int tap = 0; tap < own.count; tap += D == LAST ? RUN : 1) {
    const int pixel = corner[D] + tap * own.step;
    if constexpr (D < LAST) {
      add_taps<D + 1>(sums, work, taps, corner, source + pixel * Tensor::vectors(work.source.axes[D]),
                      first + tap * per_tap, is_inside && (u32)pixel < (u32)work.axes[D].source);
    } else {
      const Run run(work, source, is_inside, pixel);
      Channels weights[RUN];
      EACH(t, RUN) weights[t] = read(work.weight, first + (tap + t) * per_tap, tap + t < own.count);
      EACH(t, RUN)
        EACH(i, SPAN) {
          // Padding is zeros that are multiplied, but a window that does not exist adds nothing.
          if (tap + t < own.count && (!IS_TRANSPOSED || run.exists[t][i]))
            add_products(sums[i], run.pixels[t][i], weights[t]);
        }
    }
  }
}

KERNEL void depthwise(const Parameters parameters) {
  const Convolution &work = parameters.work;
  u32 block = blockIdx.x;
  Taps taps[RANK];
  EACH(d, RANK) {
    const Axis &axis = work.axes[d];
    taps[d] = IS_TRANSPOSED ? taps_of_phase(axis, take(block, axis.stride)) : taps_of(axis);
  }
  u32 place = block * THREADS + threadIdx.x;
  const int vector = parameters.vectors.split(place), channel = vector * VECTOR,
            channels = (int)work.channels - channel;
  if (place >= work.places) return;
  int at[RANK], corner[RANK];
  const u32 example = work.locate(place, at);
  at[LAST] *= SPAN;
  i64 first = example * work.target.outer + channel * work.target.channel;
  EACH(d, RANK) {
    corner[d] = taps[d].origin + at[d] * taps[d].spacing;
    at[d] = taps[d].first_target + at[d] * taps[d].target_step;
    if (at[d] >= work.axes[d].target) return;
    first += at[d] * work.target.axes[d];
  }
  Sum sums[SPAN][VECTOR];
  EACH(lane, VECTOR) {
    const Sum bias = work.bias && lane < channels ? DTYPE::decode(work.bias[channel + lane]) : 0;
    EACH(i, SPAN) sums[i][lane] = bias;
  }
  add_taps(sums, work, taps, corner, example * Tensor::vectors(work.source.outer) + vector, vector, true);
  i64 offsets[SPAN];
  Channels rounded[SPAN] = {};
  EACH(i, SPAN) {
    const int further = i * taps[LAST].target_step;
    offsets[i] = at[LAST] + further < work.axes[LAST].target ? first + further * work.target.axes[LAST] : -1;
    EACH(lane, VECTOR) rounded[i].set(lane, DTYPE::encode(sums[i][lane]));
  }
  if (HAS_EPILOGUE || parameters.stores_vectors) {
    store_finished(work.target.data, parameters.epilogue, offsets, channel, rounded);
    return;
  }
  EACH(i, SPAN)
    EACH(lane, VECTOR)
      if (offsets[i] >= 0 && lane < channels)
        work.target.data[offsets[i] + lane * work.target.channel] = rounded[i][lane];
}
