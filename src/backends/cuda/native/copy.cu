// A copy of bytes, between aligned blocks, unless `gate` holds a failure.

#include "routine.cuh"

using Bytes = Vector<u8, 16>;

KERNEL void copy(u8 *__restrict__ target, const u8 *__restrict__ source, i64 bytes, const Failure *gate) {
  if (has_failed(gate)) return;
  constexpr i64 WIDTH = sizeof(Bytes);
  const i64 stride = (i64)gridDim.x * THREADS * WIDTH;
  for (i64 first = ((i64)blockIdx.x * THREADS + threadIdx.x) * WIDTH; first < bytes; first += stride) {
    if (first + WIDTH <= bytes) *(Bytes *)(target + first) = *(const Bytes *)(source + first);
    else
      for (i64 at = first; at < bytes; at++) target[at] = source[at];
  }
}
