// Hopper's copy engine (TMA), which moves boxes of a tensor to shared memory, with zeros for what lies outside.
// The including file defines shared_address.

#ifndef FULMEN_BULK_COPY_CUH
#define FULMEN_BULK_COPY_CUH

// In shared memory. A round ends when all who are expected have arrived, and all bytes too.
struct Barrier {
  u64 state;

  INLINE void expect_arrivals(int count) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(shared_address(this)), "r"(count) : "memory");
  }

  INLINE void arrive() {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(shared_address(this)) : "memory");
  }

  INLINE void arrive_expecting(int bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(this)), "r"(bytes)
                 : "memory");
  }

  // Waits for the end of a round, which is the present one or the one before.
  INLINE void wait(int round) {
    asm volatile(
        "{ .reg .pred ended; again: mbarrier.try_wait.parity.shared::cta.b64 ended, [%0], %1; @!ended bra again; }" ::
            "r"(shared_address(this)),
        "r"(round & 1)
        : "memory");
  }
};

// Between the start of some barriers and the block's next __syncthreads.
INLINE void publish_barriers() { asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory"); }

// What api/tensor-map.ts encodes: a tensor with four dimensions, and its boxes. Coordinates are innermost first.
// It must be in a parameter that is __grid_constant__.
struct alignas(64) TensorMap {
  u64 words[16];

  INLINE void copy_box(void *target, Barrier &barrier, int x, int y, int z, int w) const {
    asm volatile("cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes "
                 "[%0], [%1, {%3, %4, %5, %6}], [%2];" ::"r"(shared_address(target)),
                 "l"(this), "r"(shared_address(&barrier)), "r"(x), "r"(y), "r"(z), "r"(w)
                 : "memory");
  }

  // Copies one tap of a run of windows. The first has its corner at (x, y), and the tap is (right, down) from a corner.
  INLINE void copy_windows(void *target, Barrier &barrier, int channel, int x, int y, int example, u16 right,
                           u16 down) const {
    asm volatile("cp.async.bulk.tensor.4d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes "
                 "[%0], [%1, {%3, %4, %5, %6}], [%2], {%7, %8};" ::"r"(shared_address(target)),
                 "l"(this), "r"(shared_address(&barrier)), "r"(channel), "r"(x), "r"(y), "r"(example), "h"(right),
                 "h"(down)
                 : "memory");
  }
};

#endif
