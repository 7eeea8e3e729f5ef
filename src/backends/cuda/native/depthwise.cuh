// Convolutions in which each channel is a group of its own. Here they are the channels of one group, and a thread takes
// a vector of them. The channels of what is read are contiguous, and whole vectors.

#ifndef FULMEN_DEPTHWISE_CUH
#define FULMEN_DEPTHWISE_CUH

#include "convolution.cuh"
#include "routine.cuh"

using Element = DTYPE::Element;
using Sum = DTYPE::Value;
constexpr int VECTOR = 16 / sizeof(Element), LAST = RANK - 1;
typedef Vector<Element, VECTOR> Channels;

INLINE Channels read(const Element *from, bool exists = true) { return exists ? *(const Channels *)from : Channels{}; }

INLINE void add_products(Sum (&sums)[VECTOR], Channels a, Channels b) {
  EACH(lane, VECTOR) sums[lane] = fma(DTYPE::decode(a[lane]), DTYPE::decode(b[lane]), sums[lane]);
}

#endif
