// Between a tensor with any strides and its packed form, [groups, outer, ...axes, line]. A line is whole vectors. It
// holds the pixels of the last axis, each with its channels, and zeros wherever there is no such element.

#include "convolution.cuh"
#include "routine.cuh"

using Element = DTYPE::Element;
using Sum = DTYPE::Value;
constexpr int VECTOR = 16 / sizeof(Element), RUN = 16;

struct Packing {
  Tensor tensor;
  // The sizes of the packed form after the groups: outer, all axes but the last, and the vectors of a line.
  Divisor sizes[RANK + 1];
  // The distance between a line's pixels, the zero pixels that it starts with, and what the tensor has of it.
  Divisor pitch;
  i64 before, pixels, channels;
  // So many groups have their channels side by side in a pixel, and zeros for those of the others.
  Divisor bundle;
  // Each RUN neighbouring threads take vectors that are so far apart. A pixel's worth makes them go along the pixels.
  Divisor spread;
  i64 vectors;

  INLINE u32 vector_of(u32 thread) const {
    u32 run = thread / RUN;
    const u32 within = spread.split(run);
    return (run * RUN + thread % RUN) * (u32)spread.value + within;
  }

  // Calls use(lane, element) for each element that the tensor has of a vector.
  template <typename Use>
  INLINE void visit(u32 vector, Use use) const {
    const int first = sizes[RANK].split(vector) * VECTOR;
    Element *line = tensor.data;
    UNROLL for (int d = RANK - 1; d > 0; d--) line += sizes[d].split(vector) * tensor.axes[d - 1];
    line += sizes[0].split(vector) * tensor.outer;
    line += vector * tensor.group;
    const int first_channel = bundle.split(vector) * (int)channels;
    EACH(lane, VECTOR) {
      u32 pixel = first + lane;
      const u32 channel = pitch.split(pixel) - first_channel;
      pixel -= (u32)before;
      if (channel < (u32)channels && pixel < (u32)pixels)
        use(lane, line[pixel * tensor.axes[RANK - 1] + channel * tensor.channel]);
    }
  }
};

struct Pack {
  Packing packing;
  Vector<Element, VECTOR> *packed;
};

KERNEL void pack(const Pack work) {
  const u32 vector = work.packing.vector_of(blockIdx.x * THREADS + threadIdx.x);
  if (vector >= work.packing.vectors) return;
  Vector<Element, VECTOR> elements = {};
  work.packing.visit(vector, [&](int lane, Element x) { elements.set(lane, x); });
  work.packed[vector] = elements;
}

typedef Vector<Sum, VECTOR> Sums;

struct Merge {
  Packing packing;
  // So many packed tensors.
  const Sums *partial_sums;
  i64 splits;
};

// Adds up partial sums, in a fixed order, into the tensor. The threads of a block's column share a vector.
KERNEL void merge(const Merge work) {
  __shared__ Sums shares[THREADS];
  const u32 vector = work.packing.vector_of(blockIdx.x * blockDim.x + threadIdx.x);
  const bool exists = vector < work.packing.vectors;
  Sums sums = {};
  const auto add = [&](Sums more) {
    EACH(lane, VECTOR) sums.words[lane] += more[lane];
  };
#pragma unroll 4
  for (int split = threadIdx.y; split < (int)work.splits && exists; split += blockDim.y)
    add(work.partial_sums[split * work.packing.vectors + vector]);
  for (int half = blockDim.y / 2; half > 0; half /= 2) {
    if (threadIdx.y / half == 1) shares[thread_in_block()] = sums;
    __syncthreads();
    if (threadIdx.y < half) add(shares[thread_in_block() + half * blockDim.x]);
  }
  if (threadIdx.y == 0 && exists)
    work.packing.visit(vector, [&](int lane, Element &x) { x = DTYPE::encode(sums[lane]); });
}
