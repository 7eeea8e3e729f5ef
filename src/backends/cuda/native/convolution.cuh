// What the convolution kernels share. They slide windows over RANK axes. routines/convolution-geometry.ts fills these.

#ifndef FULMEN_CONVOLUTION_CUH
#define FULMEN_CONVOLUTION_CUH

#include "floats.cuh"

// Divides numbers below 2^31 by a multiplication and a shift.
struct Divisor {
  i64 value, multiplier, shift;

  // Gives the remainder, and leaves the quotient.
  INLINE int split(u32 &number) const {
    const u32 whole = number;
    number = (__umulhi(whole, (u32)multiplier) + whole) >> (u32)shift;
    return whole - number * (u32)value;
  }
};

// The same for a count that few divide by.
INLINE int take(u32 &number, u32 count) {
  const int remainder = number % count;
  number /= count;
  return remainder;
}

// An address and strides. The outer dimension is the batch, or for a weight the channels that it makes.
struct Tensor {
  DTYPE::Element *data;
  i64 outer, group, channel, axes[RANK];

  // A stride in vectors. Offsets in those fit 32 bits.
  static INLINE int vectors(i64 stride) { return (u64)stride * sizeof(*data) / 16; }
  INLINE const void *vector(int offset) const { return (const uint4 *)data + offset; }
};

// The window of feature p has the pixel p * stride + t * dilation - before at tap t.
struct Axis {
  // How many pixels the source has, and how many the target.
  i64 source, target;
  i64 taps, stride, dilation, before;
  // Every so many taps meet the same pixels.
  i64 period;
  // How many places a kernel goes through.
  Divisor places;
};

// A convolution makes features from images. A transposed one has features as its source.
struct Convolution {
  Tensor source, weight, target;
  const DTYPE::Element *bias;
  // The channels of a group in the source, and in the target.
  i64 groups, channels, outputs;
  // The places in the whole batch.
  i64 places;
  Axis axes[RANK];

  // Gives the example that a place is in.
  INLINE u32 locate(u32 place, int (&at)[RANK]) const {
    EACH(d, RANK) at[RANK - 1 - d] = axes[RANK - 1 - d].places.split(place);
    return place;
  }
};

// The taps that serve some places along an axis. For place p, the tap first_tap + i * tap_step reads the source at
// origin + p * spacing + i * step, and the sum goes to first_target + p * target_step.
struct Taps {
  int count, first_tap, tap_step, origin, spacing, step, first_target, target_step;
};

INLINE Taps taps_of(const Axis &axis) {
  return {(int)axis.taps, 0, 1, -(int)axis.before, (int)axis.stride, (int)axis.dilation, 0, 1};
}

// The pixels of a transposed convolution that leave one remainder by the stride are a phase. Each phase is a
// convolution with a stride of 1 over some of the taps, so no zeros between the features are multiplied.
INLINE Taps taps_of_phase(const Axis &axis, int phase) {
  const int taps = axis.taps, stride = axis.stride, dilation = axis.dilation, period = axis.period;
  int first = 0, reach = phase + axis.before;
  if (stride == 1) return {taps, 0, 1, reach, 1, -dilation, 0, 1};
  while (first < period && reach % stride != 0) first++, reach -= dilation;
  const int count = first < period ? (taps - first + period - 1) / period : 0;
  return {count, first, period, reach / stride, 1, -(dilation * period / stride), phase, stride};
}

#endif
