// The gradient of a depthwise convolution's weight, in partial sums.

#include "depthwise.cuh"

struct Parameters {
  // The source is the images, and the target holds the features.
  Convolution work;
  // Otherwise this sums the features.
  i64 has_images;
  // [splits, ...taps, vectors]
  Vector<Sum, VECTOR> *partial_sums;
  i64 splits, places_per_split;
};

// So many vectors of a pixel are read together. Their other runs of taps come next, and find them in the cache.
constexpr int NEIGHBOURS = 4;

// A thread sums over some of the places.
KERNEL void depthwise_weight_gradient(const Parameters parameters) {
  const Convolution &work = parameters.work;
  const Tensor &images = work.source, &features = work.target;
  u32 rest = blockIdx.x * THREADS + threadIdx.x;
  const u32 vectors = (work.channels + VECTOR - 1) / VECTOR, neighbour = take(rest, NEIGHBOURS);
  int tap[RANK];
  EACH(d, LAST) tap[d] = take(rest, work.axes[d].taps);
  tap[LAST] = take(rest, (work.axes[LAST].taps + RUN - 1) / RUN) * RUN;
  const u32 vector = take(rest, (vectors + NEIGHBOURS - 1) / NEIGHBOURS) * NEIGHBOURS + neighbour, split = rest;
  if (split >= parameters.splits || vector >= vectors) return;

  Sum sums[RUN][VECTOR] = {};
  Channels ones = {};
  EACH(lane, VECTOR) ones.set(lane, DTYPE::encode(1));
  const int first = split * parameters.places_per_split, end = min(first + parameters.places_per_split, work.places);
#pragma unroll 1
  for (int place = first; place < end; place++) {
    int at[RANK];
    const int example = work.locate(place, at);
    at[LAST] *= SPAN;
    int image = example * Tensor::vectors(images.outer) + vector,
        feature = example * Tensor::vectors(features.outer) + vector;
    int pixel[RANK];
    bool has_line = parameters.has_images;
    EACH(d, RANK) {
      const Axis &axis = work.axes[d];
      pixel[d] = at[d] * (int)axis.stride + tap[d] * (int)axis.dilation - (int)axis.before;
      feature += at[d] * Tensor::vectors(features.axes[d]);
      if (d < LAST) image += pixel[d] * Tensor::vectors(images.axes[d]), has_line &= (u32)pixel[d] < (u32)axis.source;
    }
    const Run run(work, image, has_line, pixel[LAST]);
    const int count = (int)work.axes[LAST].target - at[LAST];
    Channels factors[SPAN];
    EACH(i, SPAN) factors[i] = read(features, feature + i * Tensor::vectors(features.axes[LAST]), i < count);
    EACH(i, SPAN)
      EACH(t, RUN)
        if (i < count) add_products(sums[t], RUN > 1 || parameters.has_images ? run.pixels[t][i] : ones, factors[i]);
  }

  i64 first_tap = split;
  EACH(d, RANK) first_tap = first_tap * work.axes[d].taps + tap[d];
  EACH(t, RUN) {
    Vector<Sum, VECTOR> all;
    EACH(lane, VECTOR) all.set(lane, sums[t][lane]);
    if (tap[LAST] + t < work.axes[LAST].taps) parameters.partial_sums[(first_tap + t) * vectors + vector] = all;
  }
}
