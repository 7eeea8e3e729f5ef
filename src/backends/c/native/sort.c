// A stable sort of rows, which gives positions. Short rows are ranked by counting, and long ones sorted by radix.

#include "routine.h"

#include "../../c-family/native/sort-keys.h"

// Working memory holds a spare position and two keys for each element.
enum { LONGEST_RANKED = 40, DIGITS = sizeof(Key), BYTES_PER_KEY = 24 };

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

static void sort_rows(const void *context, i64 begin, i64 end, void *scratch) {
  const f64 *arguments = ((const Call *)context)->arguments;
  const i64 length = arguments[3];
  const Key flip = arguments[4] ? -1 : 0;
  for (i64 row = begin; row < end; row++) {
    const Key *source = (const Key *)POINTER(arguments[0]) + row * length;
    i64 *out = (i64 *)POINTER(arguments[1]) + row * length;
    i64 *spare = arguments[5] ? (i64 *)POINTER(arguments[5]) + row * length * (BYTES_PER_KEY / 8) : scratch;
    Key *keys = (Key *)(spare + length);
    for (i64 i = 0; i < length; i++) keys[i] = key_of(source[i], flip);
    if (length <= LONGEST_RANKED) sort_by_rank(keys, out, length);
    else sort_by_radix(keys, keys + length, out, spare, length);
  }
}

// Takes the elements, the result, the rows, their length, whether to descend, and working memory or 0.
void sort(const Call *call) {
  f64 rows = call->arguments[2], length = call->arguments[3];
  distribute(call, sort_rows, call, rows, 1, rows * length * 30);
}
