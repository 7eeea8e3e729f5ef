// A thread group of a hand-written kernel: the `size` threads that share a sum, `spacing` apart in their block. Both
// are powers of two. A block has `slots` groups, and all of its threads call these methods together.

#ifndef FULMEN_GROUP_CUH
#define FULMEN_GROUP_CUH

struct Group {
  int size, member, slots, slot, spacing;

  static INLINE Group along_x(u32 size, u32 slots) {
    return {(int)size, (int)(threadIdx.x & (size - 1)), (int)slots, (int)(threadIdx.y & (slots - 1)), 1};
  }
  static INLINE Group along_y(u32 size, u32 slots) {
    return {(int)size, (int)threadIdx.y, (int)slots, (int)threadIdx.x, (int)slots};
  }

  INLINE int span() const { return size * spacing; }

  // Combines the values of the members in each run of `threads` threads, for all of them.
  template <typename T, typename Combine>
  INLINE T reduce_in_warp(T value, int threads, Combine combine) const {
    for (int distance = spacing; distance < threads; distance *= 2)
      value = combine(value, (T)__shfl_xor_sync(~0u, +value, distance));
    return value;
  }

  // Adds up each of the members' `sums`, and has one of them call use(i, total). One pair of barriers serves them all.
  // The block's threads and this group's spacing must be constants here, since they size the shared memory.
  template <int BLOCK_THREADS, int SPACING, typename T, int COUNT, typename Use>
  INLINE void add_each(T (&sums)[COUNT], Use use) const {
    EACH(i, COUNT) sums[i] = reduce_in_warp(sums[i], min(span(), 32), [](T a, T b) { return a + b; });
    if (span() <= 32) {
      EACH(i, COUNT)
        if (member == 0) use(i, sums[i]);
      return;
    }
    __shared__ T partials[BLOCK_THREADS / 32][COUNT][SPACING];
    const int warp = thread_in_block() / 32, warps = span() / 32, own = threadIdx.x % SPACING;
    __syncthreads();
    EACH(i, COUNT)
      if (thread_in_block() % 32 < SPACING) partials[warp][i][own] = sums[i];
    __syncthreads();
    for (int i = member; i < COUNT; i += size) {
      T total = 0;
      for (int other = 0; other < warps; other++) total += partials[(warp & -warps) + other][i][own];
      use(i, total);
    }
  }
};

#endif
