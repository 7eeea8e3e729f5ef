// The main loop of a GEMM whose block gathers its own operands: a pipeline of copies to shared memory, and three ways
// to multiply what arrives there. Either all threads copy, or with IS_BULK one more warp has Hopper's copy engine do
// it.
//
// It needs compute capability 8.0. The including file gets its macros from routines/block-gemm.ts.

#ifndef FULMEN_BLOCK_GEMM_CUH
#define FULMEN_BLOCK_GEMM_CUH

#include "floats.cuh"

#define FMA 0
#define MMA 1
#define WGMMA 2

using Element = DTYPE::Element;
using Sum = DTYPE::Value;
constexpr int BLOCK_THREADS = 32 * WARPS, VECTOR = 16 / sizeof(Element);
// A step multiplies this much of the depth. It is also the width of a band, of which 8 threads copy a row together.
constexpr int DEPTH = 8 * VECTOR, ROWS_PER_PASS = BLOCK_THREADS / 8;

// The stages that the tensor cores may still read while the next is started. Beside copies by the same threads, the
// compiler would wait for each product.
constexpr int IN_FLIGHT = IS_BULK && MULTIPLIER == WGMMA;

INLINE u32 shared_address(const void *pointer) { return __cvta_generic_to_shared(pointer); }

// One step's part of an operand: LINES rows of a, or columns of b. A row in memory runs along the depth, or along the
// lines if it is TRANSPOSED. Rows are cut into bands of 128 bytes, in which a vector's place is XORed with its row.
// That spreads them over the banks, and is what wgmma reads and the copy engine writes.
template <int LINES, bool TRANSPOSED>
struct alignas(1024) Panel {
  static constexpr int ROWS = TRANSPOSED ? DEPTH : LINES;
  Element elements[LINES * DEPTH];

  INLINE Element *band(int number) { return elements + number * ROWS * DEPTH; }

  // Where the thread copies to in a pass over a band.
  INLINE Element *own(int pass, int number = 0) {
    const u32 row = threadIdx.x / 8;
    return band(number) + (pass * ROWS_PER_PASS + row) * DEPTH + (threadIdx.x % 8 ^ row % 8) * VECTOR;
  }

  INLINE const Element *at(u32 line, u32 depth) const {
    const u32 row = TRANSPOSED ? depth : line, column = TRANSPOSED ? line : depth;
    return elements + (column / DEPTH * ROWS + row) * DEPTH + (column % DEPTH ^ row % 8 * VECTOR);
  }
};

struct Stage {
  Panel<TILE_ROWS, A_TRANSPOSED> a;
  Panel<TILE_COLUMNS, B_TRANSPOSED> b;
};

#include "block-sums.cuh"

// Waits for the threads that multiply.
INLINE void synchronize() { asm volatile("bar.sync 1, %0;" ::"n"(BLOCK_THREADS) : "memory"); }

// The same, which also says whether `holds` does for any of them.
INLINE bool synchronize_any(bool holds) {
  u32 any;
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %1, 0; bar.red.or.pred p, 1, %2, p; selp.u32 %0, 1, 0, p; }"
               : "=r"(any)
               : "r"((u32)holds), "n"(BLOCK_THREADS)
               : "memory");
  return any;
}

INLINE int next_stage(int stage) { return stage == STAGES - 1 ? 0 : stage + 1; }

#if IS_BULK

#include "bulk-copy.cuh"

#define GEMM_KERNEL extern "C" __global__ void __launch_bounds__(BLOCK_THREADS + 32, RESIDENT_BLOCKS)

// A ring of slots in shared memory, each of which can hold a stage. One thread fills them in turn, while the warps that
// multiply empty them in the same order. So with several tiles in a block, the next loads while the last is stored.
template <typename Slot>
struct Pipeline {
  Slot *const slots;
  Barrier *const filled = (Barrier *)(slots + STAGES), *const emptied = filled + STAGES;
  int slot = 0, round = 0;

  INLINE Pipeline(void *shared) : slots((Slot *)shared) {
    if (threadIdx.x < STAGES) filled[threadIdx.x].expect_arrivals(1), emptied[threadIdx.x].expect_arrivals(WARPS);
    publish_barriers();
    __syncthreads();
  }

  // The shuffle tells the compiler that all lanes agree.
  static INLINE bool multiplies() { return __shfl_sync(~0u, threadIdx.x / 32, 0) < WARPS; }
  static INLINE bool fills() { return threadIdx.x == BLOCK_THREADS; }

  INLINE void advance() { slot = next_stage(slot), round += slot == 0; }

  // load(stage, barrier) starts the copies for the next step.
  template <typename Load>
  INLINE void fill(int steps, Load load) {
#pragma unroll 1
    for (int step = 0; step < steps; step++, advance()) {
      if (round > 0) emptied[slot].wait(round - 1);
      filled[slot].arrive_expecting(sizeof(Stage));
      load(*(Stage *)(slots + slot), filled[slot]);
    }
  }

  INLINE void release(int number) {
    __syncwarp();
    if (threadIdx.x % 32 == 0) emptied[number].arrive();
  }

  INLINE void multiply(Sums &sums, int steps) {
    int last = 0;
    sums.begin();
#pragma unroll 1
    for (int step = 0; step < steps; step++, last = slot, advance()) {
      filled[slot].wait(round);
      sums.add(*(const Stage *)(slots + slot), [] {});
      if (step >= IN_FLIGHT) release(IN_FLIGHT ? last : slot);
    }
    sums.finish();
    if (IN_FLIGHT && steps > 0) release(last);
  }

  // Passes the next slot on as it is, for `borrow`.
  INLINE void lend() {
    if (round > 0) emptied[slot].wait(round - 1);
    filled[slot].arrive();
    advance();
  }

  template <typename Use>
  INLINE void borrow(Use use) {
    filled[slot].wait(round);
    use(slots[slot]);
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
    release(slot);
    advance();
  }
};

// For a block with one tile. Adds up `steps` products, and then the stages are free. In the warp that copies it gives
// false.
template <typename Load>
INLINE bool multiply(Sums &sums, Stage *stages, int steps, Load load) {
  Pipeline<Stage> pipeline(stages);
  if (!pipeline.multiplies()) {
    if (pipeline.fills()) pipeline.fill(steps, load);
    return false;
  }
  pipeline.multiply(sums, steps);
  synchronize();
  return true;
}

#else

#define GEMM_KERNEL extern "C" __global__ void __launch_bounds__(BLOCK_THREADS, RESIDENT_BLOCKS)

// Starts to copy a vector to shared memory: `count` elements, and then zeros. One that IS_REREAD soon goes by way of
// L1.
template <bool IS_REREAD = false>
INLINE void copy_async(Element *target, const void *source, int count) {
  const u32 to = shared_address(target), bytes = count * sizeof(Element);
  if (IS_REREAD) asm volatile("cp.async.ca.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(source), "r"(bytes));
  else asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(source), "r"(bytes));
}

// Adds up `steps` products, and then the stages are free. load(stage) starts the thread's copies for the next of them.
template <typename Load>
INLINE bool multiply(Sums &sums, Stage *stages, int steps, Load load) {
  // The stages that are not being multiplied.
  constexpr int AHEAD = STAGES - 1;
  int loading = 0;
  const auto load_next = [&](bool exists) {
    if (exists) load(stages[loading]);
    asm volatile("cp.async.commit_group;" ::: "memory");
    loading = next_stage(loading);
  };
#pragma unroll 1
  for (int step = 0; step < AHEAD; step++) load_next(step < steps);
  sums.begin();
#pragma unroll 1
  for (int step = 0, stage = 0; step < steps; step++, stage = next_stage(stage)) {
    asm volatile("cp.async.wait_group %0;" ::"n"(AHEAD - 1) : "memory");
    if constexpr (MULTIPLIER == WGMMA) asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
    synchronize();
    sums.add(stages[stage], [&] { load_next(step + AHEAD < steps); });
  }
  sums.finish();
  synchronize();
  return true;
}

#endif

#endif
