// The gradient of a depthwise convolution's weight, in partial sums.

#include "depthwise.cuh"

struct Parameters {
  // The source is the images, and the target holds the features.
  Convolution work;
  // Otherwise this sums the features.
  i64 has_images;
  // [splits, taps, vectors]
  Vector<Sum, VECTOR> *partial_sums;
  i64 splits, taps, vectors, places_per_split;
};

// So many vectors of a pixel are read together. The other taps of those come next, and find them in the cache.
constexpr int NEIGHBOURS = 4;

// A thread sums over some of the places, for one tap.
KERNEL void depthwise_weight_gradient(const Parameters parameters) {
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
    add_products(sums, parameters.has_images ? read(image, is_inside) : ones, read(feature));
  }
  Vector<Sum, VECTOR> all;
  EACH(lane, VECTOR) all.set(lane, sums[lane]);
  parameters.partial_sums[((i64)split * taps + tap) * vectors + vector] = all;
}
