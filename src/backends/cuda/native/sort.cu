// A stable merge sort in which each element finds its own place: first in a short run, by counting the elements that
// belong before it, and then in runs of twice the length, by a binary search of the other half.

#include "routine.cuh"

#include "../../c-family/native/sort-keys.h"

constexpr int FIRST_RUN = 128;

KERNEL void sort_runs(const Key *__restrict__ input, Key *__restrict__ keys, i64 *__restrict__ positions, i64 count,
                      i64 length, i64 descending) {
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
  }
}

KERNEL void merge_runs(const Key *__restrict__ keys, const i64 *__restrict__ positions, Key *__restrict__ merged_keys,
                       i64 *__restrict__ merged_positions, i64 count, i64 length, i64 run) {
  GRID_STRIDE(element, count) {
    const i64 place = element % length, row = element - place;
    const i64 own = place & -run, other = own ^ run, size = max(0LL, min(run, length - other));
    const auto key = keys[element];
    const auto read = [&](i64 at) { return keys[row + other + at]; };
    // Of equal keys, those of the earlier run come first.
    const i64 before = other < own ? bisect<true>(read, size, key, 0, size) : bisect<false>(read, size, key, 0, size);
    const i64 target = row + min(own, other) + (place - own) + before;
    merged_keys[target] = key;
    merged_positions[target] = positions[element];
  }
}
