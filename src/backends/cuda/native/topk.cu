// The positions of the k least keys of each row, in their stable order.
//
// A group of threads holds a chunk of a row in registers, and finds its k-th key by bisection. A row of several chunks
// leaves k candidates from each, in their old order, as a shorter row for another round. The last round ranks them.

#include "routine.cuh"

#include "../../c-family/native/sort-keys.h"

// The backend defines these: the warps of a group, which are 1 or all, the keys of a thread, and the greatest k.
#ifndef GROUP_WARPS
#define GROUP_WARPS 8
#define ITEMS 32
#define MAX_K 1024
#endif

constexpr int WARPS = THREADS / 32, GROUPS = WARPS / GROUP_WARPS, CHUNK = GROUP_WARPS * 32 * ITEMS;

INLINE int warp_sum(int x) {
  EACH(step, 5) x += __shfl_xor_sync(~0u, x, 1 << step);
  return x;
}

struct Counts {
  int in_earlier_warps, in_group;
};

// Counts the group's keys that pass a test.
template <typename Test>
INLINE Counts count(const Key (&keys)[ITEMS], Test test) {
  int own = 0;
  EACH(item, ITEMS) own += test(keys[item]);
  own = warp_sum(own);
  if (GROUP_WARPS == 1) return {0, own};
  __shared__ int by_warp[WARPS];
  __syncthreads();
  by_warp[threadIdx.x / 32] = own;
  __syncthreads();
  Counts counts = {};
  EACH(warp, WARPS)
    counts.in_earlier_warps += warp < threadIdx.x / 32 ? by_warp[warp] : 0, counts.in_group += by_warp[warp];
  return counts;
}

// A bound with at most k keys below it, and at least k that are not above it.
INLINE Key threshold_for(const Key (&keys)[ITEMS], int k) {
  Key threshold = 0;
#pragma unroll 1
  for (Key bit = (Key)1 << (8 * sizeof(Key) - 1); bit; bit >>= 1) {
    const Key trial = threshold | bit;
    const int below = count(keys, [&](Key key) { return key < trial; }).in_group;
    if (below <= k) threshold = trial;
    if (below == k) break;
  }
  return threshold;
}

// `positions` is null in the first round, which reads elements. `kept_keys` is null in the last.
KERNEL void topk(const Key *__restrict__ input, const i64 *__restrict__ positions, Key *__restrict__ kept_keys,
                 i64 *__restrict__ kept_positions, i64 rows, i64 length, i64 kept_length, i64 k, i64 descending) {
  __shared__ Key all_chosen[GROUPS][MAX_K];
  __shared__ u16 all_origins[GROUPS][MAX_K];
  const int group = threadIdx.x / 32 / GROUP_WARPS, worker = threadIdx.x % (32 * GROUP_WARPS), lane = worker % 32;
  const i64 chunks = (length + CHUNK - 1) / CHUNK, task = (i64)blockIdx.x * GROUPS + group;
  if (task >= rows * chunks) return;
  const i64 row = task / chunks, chunk = task % chunks, start = row * length + chunk * CHUNK;
  const int size = min(length - chunk * CHUNK, (i64)CHUNK), wanted = min((int)k, size);

  // Padding has the greatest key and comes last, so it is never chosen.
  const auto origin_of = [&](int item) { return (worker / 32 * ITEMS + item) * 32 + lane; };
  Key keys[ITEMS];
  EACH(item, ITEMS) keys[item] = input[start + min(origin_of(item), size - 1)];
  EACH(item, ITEMS)
    keys[item] = origin_of(item) >= size ? (Key)-1 : positions ? keys[item] : key_of(keys[item], -descending);

  // All keys below the threshold are chosen, and the first of those that tie with it.
  const Key threshold = threshold_for(keys, wanted);
  const Counts below = count(keys, [&](Key key) { return key < threshold; });
  const int wanted_ties = wanted - below.in_group;
  int ties = count(keys, [&](Key key) { return key == threshold; }).in_earlier_warps;
  int next = below.in_earlier_warps + min(ties, wanted_ties);
  Key *const chosen = all_chosen[group];
  const u32 earlier_lanes = (1u << lane) - 1;
  EACH(item, ITEMS) {
    if (!__any_sync(~0u, keys[item] <= threshold)) continue;
    const u32 tied = __ballot_sync(~0u, keys[item] == threshold);
    const bool is_chosen =
        keys[item] == threshold ? ties + __popc(tied & earlier_lanes) < wanted_ties : keys[item] < threshold;
    const u32 choices = __ballot_sync(~0u, is_chosen);
    const int slot = next + __popc(choices & earlier_lanes);
    if (is_chosen) chosen[slot] = keys[item], all_origins[group][slot] = origin_of(item);
    ties += __popc(tied), next += __popc(choices);
  }
  if (GROUP_WARPS == 1) __syncwarp();
  else __syncthreads();

#pragma unroll 1
  for (int slot = worker; slot < wanted; slot += 32 * GROUP_WARPS) {
    const Key key = chosen[slot];
    i64 target = row * kept_length;
    if (kept_keys) kept_keys[target += chunk * k + slot] = key;
    else {
      int rank = 0;
#pragma unroll 2
      for (int other = 0; other < wanted; other++)
        rank += chosen[other] < key || (chosen[other] == key && other < slot);
      target += rank;
    }
    const int origin = all_origins[group][slot];
    kept_positions[target] = positions ? positions[start + origin] : chunk * CHUNK + origin;
  }
}
