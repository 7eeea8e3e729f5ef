// A loop whose steps use tiles in shared memory, while those of later steps are on their way there.
//
// `start` loads what all steps use, `load(stage, step, filled)` fills a stage, and `use(stage, step)` reads it. The
// including file defines STAGES.

#ifndef FULMEN_PIPELINE_CUH
#define FULMEN_PIPELINE_CUH

#include "tiles.cuh"

INLINE void await_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

// wgmma reads shared memory by another way than ordinary accesses take.
INLINE void show_copies_to_wgmma() {
  if constexpr (USES_WGMMA) asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

#if HAS_LOADERS

#include "bulk-copy.cuh"

// The loaders hand most of their registers to the other warps.
constexpr int LOADER_REGISTERS = WARPS == 8 ? 40 : 32, USER_REGISTERS = (512 - LOADER_REGISTERS) / (WARPS / 4) / 8 * 8;

// A stage is full when each loader's own copies have arrived, and two tiles from the copy engine.
constexpr int ARRIVALS = LOADERS + 2;

// Warpgroups don't wait for each other, so one has the tensor cores while another does the rest. Loaders never return.
template <typename Stage, typename Start, typename Load, typename Use>
INLINE void pipeline(Stage (&stages)[STAGES], int begin, int end, Start start, Load load, Use use) {
  __shared__ Barrier filled[STAGES], emptied[STAGES];
  if (threadIdx.x < STAGES) filled[threadIdx.x].expect_arrivals(ARRIVALS), emptied[threadIdx.x].expect_arrivals(WARPS);
  publish_barriers();
  __syncthreads();
  const u32 steps = max(end - begin, 0);
  if (__shfl_sync(~0u, warp_index(), 0) >= WARPS) {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(LOADER_REGISTERS));
    start();
#pragma unroll 1
    for (u32 done = 0; done < steps; done++) {
      if (done >= STAGES) emptied[done % STAGES].wait(done / STAGES - 1);
      load(stages[done % STAGES], begin + done, filled + done % STAGES);
      asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"r"(shared_address(filled + done % STAGES))
                   : "memory");
    }
    await_copies();
    asm volatile("exit;");
    __builtin_unreachable();
  }
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(USER_REGISTERS));
#pragma unroll 1
  for (u32 done = 0; done < steps; done++) {
    filled[done % STAGES].wait(done / STAGES);
    // Only what `start` loads takes ordinary copies to the tensor cores.
    if (done == 0) show_copies_to_wgmma();
    use(stages[done % STAGES], begin + done);
    __syncwarp();
    if (lane_index() == 0) emptied[done % STAGES].arrive();
  }
}

#else

struct Barrier;

// Double buffering: all warps load the next step's tiles, and then use this one's.
template <typename Stage, typename Start, typename Load, typename Use>
INLINE void pipeline(Stage (&stages)[2], int begin, int end, Start start, Load load, Use use) {
  start();
#pragma unroll 1
  for (int step = begin - 1; step < max(begin, end); step++) {
    if (step + 1 < end) load(stages[~step & 1], step + 1, (Barrier *)nullptr);
    if (step >= begin) use(stages[step & 1], step);
    await_copies();
    show_copies_to_wgmma();
    __syncthreads();
  }
}

#endif

#endif
