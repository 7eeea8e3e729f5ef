// The positions of the k least keys of each row, in their stable order.
//
// Candidates gather in a buffer, in the order of the row. Whenever it is full the k best stay, and the worst of those
// is the bound that later keys must beat. So most of a long row is only compared, and no row takes more than linear
// time.

#include "sort.h"

// Loops over a block have a fixed length, so that the compiler makes vectors of them.
enum { BLOCK = 32, SLACK = 256 };

typedef struct {
  Key *keys;
  i64 *positions, count;
  Key bound;
} Candidates;

INLINE i64 count_below(const Candidates *c, Key bound) {
  i64 total = 0;
  for (i64 first = 0; first < c->count; first += BLOCK) {
    Key count = 0;
    for (int i = 0; i < BLOCK; i++) count += c->keys[first + i] < bound;
    total += count;
  }
  return total;
}

// Bisects for a threshold with at most k keys below it. Those stay, and the first of those that tie with it.
static void keep_least(Candidates *c, i64 k) {
  for (int i = 0; i < BLOCK; i++) c->keys[c->count + i] = -1;
  Key threshold = 0;
  i64 ties = k;
  for (Key bit = (Key)1 << (8 * sizeof(Key) - 1); bit && ties; bit >>= 1) {
    const i64 below = count_below(c, threshold | bit);
    if (below <= k) threshold |= bit, ties = k - below;
  }
  Key *keys = c->keys, bound = 0;
  i64 *positions = c->positions;
  for (i64 i = 0, kept = 0; kept < k; i++) {
    const Key key = keys[i];
    const int is_kept_tie = (key == threshold) & (ties > 0);
    keys[kept] = key, positions[kept] = positions[i];
    kept += (key < threshold) | is_kept_tie, ties -= is_kept_tie;
  }
  for (i64 i = 0; i < k; i++) bound = keys[i] > bound ? keys[i] : bound;
  c->count = k, c->bound = bound;
}

// Adds the keys of `count` elements, up to a block, that beat the bound.
INLINE void offer(Candidates *c, const Row *row, i64 first, int count) {
  const Key bound = c->bound;
  Key keys[BLOCK], least = -1;
#pragma GCC ivdep
  for (int i = 0; i < count; i++) {
    keys[i] = key_of(row->elements[first + i], row->flip);
    least = keys[i] < least ? keys[i] : least;
  }
  if (least >= bound) return;
  i64 next = c->count;
  for (int i = 0; i < count; i++) c->keys[next] = keys[i], c->positions[next] = first + i, next += keys[i] < bound;
  c->count = next;
}

// The workspace holds a position and a key for each place in the buffer, and for each of the k that are sorted.
static void select_rows(const void *call, i64 begin, i64 end, void *scratch) {
  for (i64 index = begin; index < end; index++) {
    const Row row = read_row(call, index, scratch);
    const i64 k = row.k, capacity = 2 * k + SLACK, limit = capacity - 2 * BLOCK;
    i64 *positions = row.workspace, *spare = positions + capacity;
    Key *keys = (Key *)(spare + k);
    const i64 unfiltered = min(row.length, limit);
    Candidates c = {keys, positions, unfiltered};
    for (i64 i = 0; i < unfiltered; i++) keys[i] = key_of(row.elements[i], row.flip), positions[i] = i;
    for (i64 first = unfiltered; first < row.length; first += BLOCK) {
      if (c.count >= limit) keep_least(&c, k);
      if (first + BLOCK <= row.length) offer(&c, &row, first, BLOCK);
      else offer(&c, &row, first, row.length - first);
    }
    if (c.count > k) keep_least(&c, k);
    argsort_keys(keys, keys + capacity, row.out, spare, k);
    for (i64 i = 0; i < k; i++) row.out[i] = positions[row.out[i]];
  }
}

void topk(const Call *call) {
  f64 rows = call->arguments[2], length = call->arguments[3], k = call->arguments[4];
  distribute(call, select_rows, call, rows, 1, rows * (length + 60 * k + 500));
}
