// Convolutions in which each channel is a group of its own. Here they are the channels of one group, and a thread takes
// a vector of them. The channels of what is read are contiguous, and whole vectors.

#include "convolution.cuh"
#include "epilogue.cuh"
#include "routine.cuh"

using Element = DTYPE::Element;
using Sum = DTYPE::Value;
constexpr int VECTOR = 16 / sizeof(Element);
typedef Vector<Element, VECTOR> Channels;

// The neighbours along the last axis that are one place, and share the weights that a thread reads.
constexpr int SPAN = Epilogue::VECTORS, LAST = RANK - 1;

INLINE Channels read(const Element *from, bool exists = true) { return exists ? *(const Channels *)from : Channels{}; }

INLINE void add_products(Sum (&sums)[VECTOR], Channels a, Channels b) {
  EACH(lane, VECTOR) sums[lane] = fma(DTYPE::decode(a[lane]), DTYPE::decode(b[lane]), sums[lane]);
}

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
        add_products(sums[i], read(from + i * own.spacing * work.source.axes[D], exists), weights);
      }
    }
  }
}

template <bool IS_TRANSPOSED>
INLINE void convolve(const Parameters &parameters) {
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
      if (offsets[i] >= 0 && lane < channels) work.target.data[offsets[i] + lane * work.target.channel] = rounded[i][lane];
}

KERNEL void depthwise(const Parameters parameters) { convolve<false>(parameters); }
KERNEL void depthwise_transposed(const Parameters parameters) { convolve<true>(parameters); }

struct GradientParameters {
  // The source is the images, and the target holds the features. With no images, this sums the features.
  Convolution work;
  // [splits, taps, vectors]
  Vector<Sum, VECTOR> *partial_sums;
  i64 splits, taps, vectors, places_per_split;
};

// So many vectors of a pixel are read together. The other taps of those come next, and find them in the cache.
constexpr int NEIGHBOURS = 4;

// A thread sums over some of the places, for one tap.
KERNEL void depthwise_weight_gradient(const GradientParameters parameters) {
  const Convolution &work = parameters.work;
  const u32 taps = parameters.taps, vectors = parameters.vectors, runs = (vectors + NEIGHBOURS - 1) / NEIGHBOURS;
  const u32 thread = blockIdx.x * THREADS + threadIdx.x, run = thread / NEIGHBOURS / taps, split = run / runs;
  const u32 tap = thread / NEIGHBOURS % taps, vector = run % runs * NEIGHBOURS + thread % NEIGHBOURS;
  if (split >= parameters.splits || vector >= vectors) return;
  int shift[RANK];
  u32 rest = tap;
  UNROLL for (int d = LAST; d >= 0; d--) {
    shift[d] = rest % (u32)work.axes[d].taps * (int)work.axes[d].dilation - (int)work.axes[d].before;
    rest /= (u32)work.axes[d].taps;
  }
  Sum sums[VECTOR] = {};
  Channels ones = {};
  EACH(lane, VECTOR) ones.set(lane, DTYPE::encode(1));
  const int first = split * parameters.places_per_split, end = min(first + parameters.places_per_split, work.places);
#pragma unroll 4
  for (int place = first; place < end; place++) {
    int at[RANK];
    const u32 example = work.locate(place, at);
    const Element *image = work.source.data + example * work.source.outer + vector * VECTOR;
    const Element *feature = work.target.data + example * work.target.outer + vector * VECTOR;
    bool is_inside = true;
    EACH(d, RANK) {
      const u32 pixel = at[d] * (int)work.axes[d].stride + shift[d];
      is_inside &= pixel < (u32)work.axes[d].source;
      image += pixel * work.source.axes[d], feature += (u32)at[d] * work.target.axes[d];
    }
    add_products(sums, work.source.data ? read(image, is_inside) : ones, read(feature));
  }
  Vector<Sum, VECTOR> all;
  EACH(lane, VECTOR) all.set(lane, sums[lane]);
  parameters.partial_sums[((i64)split * taps + tap) * vectors + vector] = all;
}
