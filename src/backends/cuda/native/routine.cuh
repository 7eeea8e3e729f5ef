// What the hand-written kernels share. Each parameter is an i64 or an address, or all are in one struct of those.

#ifndef FULMEN_ROUTINE_CUH
#define FULMEN_ROUTINE_CUH

// The threads of a block, as in routines/library.ts.
constexpr int THREADS = 256;

#define KERNEL extern "C" __global__ __launch_bounds__(THREADS)

// A grid-stride loop over `count` items.
#define GRID_STRIDE(name, count)                                                                                       \
  for (i64 name = (i64)blockIdx.x * THREADS + threadIdx.x; name < (count); name += (i64)gridDim.x * THREADS)

#endif
