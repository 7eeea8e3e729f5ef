// Convolutions in which each channel is a group of its own. Here they are the channels of one group, and a thread takes
// a vector of them. The channels of what is read are contiguous, and whole vectors.
//
// Along the last axis, a thread takes a run of RUN taps for SPAN neighbouring windows. In the source, those windows are
// SPACING apart and their taps STEP. All are known here, so a pixel that several share is read once.

#ifndef FULMEN_DEPTHWISE_CUH
#define FULMEN_DEPTHWISE_CUH

#include "convolution.cuh"
#include "routine.cuh"

using Element = DTYPE::Element;
using Sum = DTYPE::Value;
constexpr int VECTOR = 16 / sizeof(Element), LAST = RANK - 1;
// The neighbours along the last axis that are one place.
constexpr int SPAN = 4;
typedef Vector<Element, VECTOR> Channels;

// Gives zeros for a vector that does not exist. Having no branch, it lets the compiler start many reads together.
INLINE Channels read(const Tensor &tensor, int offset, bool exists = true) {
  union {
    uint4 bits;
    Channels channels;
  } loaded = {};
  asm("{ .reg .pred p; setp.ne.u32 p, %5, 0; @p ld.global.nc.v4.u32 {%0, %1, %2, %3}, [%4]; }"
      : "+r"(loaded.bits.x), "+r"(loaded.bits.y), "+r"(loaded.bits.z), "+r"(loaded.bits.w)
      : "l"(tensor.vector(offset)), "r"((u32)exists));
  return loaded.channels;
}

// The pixels of a run, which starts at `first` in the source's line at `offset`.
struct Run {
  Channels pixels[RUN][SPAN];
  bool exists[RUN][SPAN];

  INLINE Run(const Convolution &work, int offset, bool has_line, int first) {
    EACH(tap, RUN)
      EACH(i, SPAN) {
        const int pixel = first + tap * STEP + i * SPACING;
        exists[tap][i] = has_line & (u32)pixel < (u32)work.axes[LAST].source;
        if (tap >= SPACING && i + STEP >= 0 && i + STEP < SPAN) pixels[tap][i] = pixels[tap - SPACING][i + STEP];
        else
          pixels[tap][i] = read(work.source, offset + pixel * Tensor::vectors(work.source.axes[LAST]), exists[tap][i]);
      }
  }
};

INLINE void add_products(Sum (&sums)[VECTOR], Channels a, Channels b) {
  EACH(lane, VECTOR) sums[lane] = fma(DTYPE::decode(a[lane]), DTYPE::decode(b[lane]), sums[lane]);
}

#endif
