// A depthwise convolution, or with IS_TRANSPOSED its transpose.

#include "depthwise.cuh"
#include "epilogue.cuh"

// The neighbours along the last axis that are one place, and share the weights that a thread reads.
constexpr int SPAN = Epilogue::VECTORS;

struct Parameters {
  Convolution work;
  Divisor vectors;
  // Whether the target's channels are whole, aligned vectors.
  i64 stores_vectors;
  Epilogue epilogue;
};

// Adds what the taps from the axis D on give, for a window whose first tap is at `corner`.
template <int D = 0>
INLINE void add_taps(Sum (&sums)[SPAN][VECTOR], const Convolution &work, const Taps (&taps)[RANK],
                     const int (&corner)[RANK], const Element *source, const Element *weight, bool is_inside) {
  const Taps &own = taps[D];
  const u32 size = work.axes[D].source;
#pragma unroll(D == LAST ? 3 : 1)
  for (int tap = 0; tap < own.count; tap++) {
    const int pixel = corner[D] + tap * own.step;
    const Element *const from = source + pixel * work.source.axes[D];
    const Element *const factors = weight + (own.first_tap + tap * own.tap_step) * work.weight.axes[D];
    if constexpr (D < LAST) {
      add_taps<D + 1>(sums, work, taps, corner, from, factors, is_inside && (u32)pixel < size);
    } else {
      const Channels weights = read(factors);
      EACH(i, SPAN) {
        const bool exists = is_inside && (u32)(pixel + i * own.spacing) < size;
        const Channels pixels = read(from + i * own.spacing * work.source.axes[D], exists);
        // Padding is zeros that are multiplied, but a window that does not exist adds nothing.
        if (exists || !IS_TRANSPOSED) add_products(sums[i], pixels, weights);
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
    taps[d] = IS_TRANSPOSED ? taps_of_phase(axis, block % (u32)axis.stride) : taps_of(axis);
    if (IS_TRANSPOSED) block /= (u32)axis.stride;
  }
  u32 place = block * THREADS + threadIdx.x;
  const int channel = parameters.vectors.split(place) * VECTOR, channels = (int)work.channels - channel;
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
  const Element *const source = work.source.data + example * work.source.outer + channel;
  add_taps(sums, work, taps, corner, source, work.weight.data + channel, true);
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
