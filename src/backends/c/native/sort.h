// What sorting and selection share: their arguments, and a stable sort that gives positions. Short rows are ranked by
// counting, and long ones sorted by radix.

#ifndef FULMEN_SORT_H
#define FULMEN_SORT_H

#include "routine.h"

#include "../../c-family/native/sort-keys.h"

enum { LONGEST_RANKED = 40, DIGITS = sizeof(Key) };

// A row gives the first k positions of its order. It works in a thread's scratch memory, unless that is too small.
typedef struct {
  const Key *elements;
  i64 *out, length, k;
  Key flip;
  void *workspace;
} Row;

// The arguments are the elements, the result, the rows, their length, k, whether to descend, and a workspace with its
// bytes for each row, or 0.
INLINE Row read_row(const Call *call, i64 row, void *scratch) {
  const f64 *x = call->arguments;
  const i64 length = x[3], k = x[4];
  void *const workspace = x[6] ? POINTER(x[6] + row * x[7]) : scratch;
  return (Row){
      (const Key *)POINTER(x[0]) + row * length, (i64 *)POINTER(x[1]) + row * k, length, k, x[5] ? -1 : 0, workspace};
}

static void sort_by_rank(const Key *keys, i64 *out, i64 length) {
  for (int i = 0; i < length; i++) {
    int rank = 0;
    for (int j = 0; j < length; j++) rank += (keys[j] < keys[i]) | ((keys[j] == keys[i]) & (j < i));
    out[rank] = i;
  }
}

static void sort_by_radix(Key *keys, Key *spare_keys, i64 *out, i64 *spare, i64 length) {
  i64 counts[DIGITS][256] = {0};
  for (i64 i = 0; i < length; i++)
    EACH(digit, DIGITS) counts[digit][keys[i] >> 8 * digit & 255]++;

  // A digit that all keys share needs no pass. The positions start where the passes will leave them in out.
  int digits[DIGITS], passes = 0;
  for (int digit = 0; digit < DIGITS; digit++)
    if (counts[digit][keys[0] >> 8 * digit & 255] < length) digits[passes++] = digit;
  i64 *from = passes % 2 ? spare : out, *to = passes % 2 ? out : spare;
  for (i64 i = 0; i < length; i++) from[i] = i;

  for (int pass = 0; pass < passes; pass++) {
    i64 *next = counts[digits[pass]];
    for (i64 bucket = 0, start = 0; bucket < 256; bucket++) {
      i64 count = next[bucket];
      next[bucket] = start, start += count;
    }
    for (i64 i = 0, shift = 8 * digits[pass]; i < length; i++) {
      i64 place = next[keys[i] >> shift & 255]++;
      spare_keys[place] = keys[i], to[place] = from[i];
    }
    Key *sorted_keys = spare_keys;
    i64 *sorted = to;
    spare_keys = keys, keys = sorted_keys, to = from, from = sorted;
  }
}

// The spare arrays are as long as the keys, which this may reorder.
INLINE void argsort_keys(Key *keys, Key *spare_keys, i64 *out, i64 *spare, i64 length) {
  if (length <= LONGEST_RANKED) sort_by_rank(keys, out, length);
  else sort_by_radix(keys, spare_keys, out, spare, length);
}

#endif
