// A stable radix sort of long rows, which gives positions. It takes one byte of the keys a pass, the lowest first, in
// three kernels: one counts the digits of each tile, one adds the counts up along the row, and one moves the keys.

#include "routine.cuh"

#include "../../c-family/native/sort-keys.h"

constexpr int RADIX = 256, WARPS = THREADS / 32, ITEMS = sizeof(Key) == 8 ? 8 : 16, TILE = THREADS * ITEMS;
static_assert(RADIX == THREADS, "each thread looks after one digit");

struct Pass {
  // The first pass reads elements and no positions. The last writes only `out`, and `sorted` unless it is null.
  const Key *keys;
  const u32 *positions;
  Key *moved_keys;
  u32 *moved_positions;
  const Key *elements;
  i64 *out;
  Key *sorted;
  // By row, digit and tile, and by row and digit.
  u32 *counts, *totals;
  i64 rows, length, tiles, byte, descending;

  INLINE int digit_of(Key key) const { return key >> 8 * byte & 255; }
};

// A block's part of a row. Each warp has a run of it, and its lanes are interleaved.
struct Tile {
  i64 row, index, start;
  int size;
  Key keys[ITEMS];

  // Padding has the greatest key and comes last, so it stays last.
  INLINE Tile(const Pass &p) : row(blockIdx.x / (u32)p.tiles), index(blockIdx.x % (u32)p.tiles) {
    start = row * p.length + index * TILE, size = min(p.length - index * TILE, (i64)TILE);
    EACH(item, ITEMS) keys[item] = __ldg(p.keys + start + min(place(item), size - 1));
    EACH(item, ITEMS)
      keys[item] = place(item) >= size ? (Key)-1 : p.byte ? keys[item] : key_of(keys[item], -p.descending);
  }

  static INLINE int place(int item) { return (threadIdx.x / 32 * ITEMS + item) * 32 + threadIdx.x % 32; }
  INLINE u32 &count_of_own_digit(const Pass &p) const {
    return p.counts[(row * RADIX + threadIdx.x) * p.tiles + index];
  }
};

INLINE u32 inclusive_sum_in_warp(u32 x) {
  EACH(step, 5) {
    const u32 earlier = __shfl_up_sync(~0u, x, 1 << step);
    if (threadIdx.x % 32 >= 1 << step) x += earlier;
  }
  return x;
}

INLINE u32 exclusive_sum_in_block(u32 x) {
  __shared__ u32 by_warp[WARPS];
  u32 sum = inclusive_sum_in_warp(x);
  __syncthreads();
  if (threadIdx.x % 32 == 31) by_warp[threadIdx.x / 32] = sum;
  __syncthreads();
  EACH(warp, WARPS) sum += warp < threadIdx.x / 32 ? by_warp[warp] : 0;
  return sum - x;
}

KERNEL void count_digits(const Pass p) {
  __shared__ u32 counts[RADIX];
  counts[threadIdx.x] = 0;
  const Tile tile(p);
  __syncthreads();
  EACH(item, ITEMS)
    if (Tile::place(item) < tile.size) atomicAdd(counts + p.digit_of(tile.keys[item]), 1);
  __syncthreads();
  tile.count_of_own_digit(p) = counts[threadIdx.x];
}

// A warp turns the counts of one digit in one row into the number in earlier tiles.
KERNEL void scan_counts(const Pass p) {
  constexpr int LOADS = 16;
  const i64 line = (i64)blockIdx.x * WARPS + threadIdx.x / 32;
  const int lane = threadIdx.x % 32, tiles = p.tiles;
  u32 *const counts = p.counts + line * tiles, total = 0;
  for (int first = 0; first < tiles; first += 32 * LOADS) {
    u32 own[LOADS];
    EACH(load, LOADS) own[load] = first + 32 * load + lane < tiles ? counts[first + 32 * load + lane] : 0;
    EACH(load, LOADS) {
      if (first + 32 * load >= tiles) break;
      const u32 sum = inclusive_sum_in_warp(own[load]);
      if (first + 32 * load + lane < tiles) counts[first + 32 * load + lane] = total + sum - own[load];
      total += __shfl_sync(~0u, sum, 31);
    }
  }
  if (lane == 0) p.totals[line] = total;
}

// The lanes that have the same digit.
INLINE u32 peers_of(int digit) {
  u32 peers = ~0u;
  EACH(bit, 8) {
    const bool is_set = digit >> bit & 1;
    const u32 lanes = __ballot_sync(~0u, is_set);
    peers &= is_set ? lanes : ~lanes;
  }
  return peers;
}

// A tile is sorted in shared memory first, so that neighbouring threads write neighbouring keys.
extern "C" __global__ __launch_bounds__(THREADS, 3) void move_keys(const Pass p) {
  __shared__ Key sorted_keys[TILE];
  __shared__ u32 sorted_positions[TILE], starts[WARPS][RADIX], shifts[RADIX];
  const Tile tile(p);
  const int lane = threadIdx.x % 32, own_digit = threadIdx.x;
  const u32 total = p.totals[tile.row * RADIX + own_digit], in_earlier_tiles = tile.count_of_own_digit(p);
  u32 *const warp_starts = starts[threadIdx.x / 32];
  EACH(warp, WARPS) starts[warp][own_digit] = 0;
  __syncthreads();

  // First each key's rank among those of its warp with its digit, while `starts` counts them.
  u32 ranks[ITEMS], positions[ITEMS];
  EACH(item, ITEMS) {
    const int place = min(Tile::place(item), tile.size - 1);
    positions[item] = p.byte ? __ldg(p.positions + tile.start + place) : tile.index * TILE + place;
  }
  EACH(item, ITEMS) {
    const int digit = p.digit_of(tile.keys[item]);
    const u32 peers = peers_of(digit);
    ranks[item] = warp_starts[digit] + __popc(peers & (1u << lane) - 1);
    __syncwarp();
    if (peers >> lane == 1) warp_starts[digit] = ranks[item] + 1;
    __syncwarp();
  }
  __syncthreads();

  u32 counts[WARPS], in_tile = 0;
  EACH(warp, WARPS) in_tile += counts[warp] = starts[warp][own_digit];
  u32 start = exclusive_sum_in_block(in_tile);
  shifts[own_digit] = exclusive_sum_in_block(total) + in_earlier_tiles - start;
  EACH(warp, WARPS) starts[warp][own_digit] = start, start += counts[warp];
  __syncthreads();

  EACH(item, ITEMS) {
    const u32 slot = warp_starts[p.digit_of(tile.keys[item])] + ranks[item];
    sorted_keys[slot] = tile.keys[item], sorted_positions[slot] = positions[item];
  }
  __syncthreads();

#pragma unroll 4
  for (u32 slot = threadIdx.x; slot < tile.size; slot += THREADS) {
    const Key key = sorted_keys[slot];
    const i64 target = tile.row * p.length + (u32)(shifts[p.digit_of(key)] + slot);
    const u32 position = sorted_positions[slot];
    if (p.byte < sizeof(Key) - 1) p.moved_keys[target] = key, p.moved_positions[target] = position;
    else {
      p.out[target] = position;
      if (p.sorted) p.sorted[target] = element_of(key, -p.descending, p.elements + tile.row * p.length + position);
    }
  }
}
