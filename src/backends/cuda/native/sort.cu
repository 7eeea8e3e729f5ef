// A stable merge sort in which each element finds its own place: first in a short run, by counting the elements that
// belong before it, and then in runs of twice the length, by a binary search of the other half.

#include "routine.cuh"

#include "../../c-family/native/sort-keys.h"

constexpr int FIRST_RUN = 128;

// Only the last launch is given `sorted`, for the elements in their order.
KERNEL void sort_runs(const Key *__restrict__ input, Key *__restrict__ keys, i64 *__restrict__ positions,
                      Key *__restrict__ sorted, i64 count, i64 length, i64 descending) {
  const auto key_at = [&](i64 at) { return key_of(input[at], -descending); };
  GRID_STRIDE(element, count) {
    const i64 position = element % length;
    const int own = position % FIRST_RUN, size = min(length - (position - own), (i64)FIRST_RUN);
    const i64 first = element - own;
    const Key key = key_at(element);
    int rank = 0;
    for (int other = 0; other < size; other++) {
      const Key rival = key_at(first + other);
      rank += rival < key || (rival == key && other < own);
    }
    if (keys) keys[first + rank] = key;
    positions[first + rank] = position;
    if (sorted) sorted[first + rank] = input[element];
  }
}

// How many of `size` ascending keys are below `key`, or with OR_EQUAL not above it.
template <bool OR_EQUAL>
INLINE i64 count_before(const Key *keys, i64 size, Key key) {
  i64 first = 0;
  while (size > 0) {
    const i64 half = size >> 1;
    const Key middle = keys[first + half];
    if (OR_EQUAL ? middle <= key : middle < key) first += half + 1, size -= half + 1;
    else size = half;
  }
  return first;
}

KERNEL void merge_runs(const Key *__restrict__ keys, const i64 *__restrict__ positions, Key *__restrict__ merged_keys,
                       i64 *__restrict__ merged_positions, const Key *__restrict__ input, Key *__restrict__ sorted,
                       i64 count, i64 length, i64 run) {
  GRID_STRIDE(element, count) {
    const i64 place = element % length, row = element - place;
    const i64 own = place & -run, other = own ^ run, size = max(0LL, min(run, length - other));
    const auto key = keys[element];
    const Key *const others = keys + row + other;
    // Of equal keys, those of the earlier run come first.
    const i64 before = other < own ? count_before<true>(others, size, key) : count_before<false>(others, size, key);
    const i64 target = row + min(own, other) + (place - own) + before;
    merged_keys[target] = key;
    merged_positions[target] = positions[element];
    if (sorted) sorted[target] = input[row + positions[element]];
  }
}
