// Which of attention's weights dropout leaves. Philox costs several times the rest of a weight's work, so neighbouring
// keys share a draw. The including file defines INLINE and EACH.

#ifndef FULMEN_DROPOUT_H
#define FULMEN_DROPOUT_H

#include "types.h"

enum { KEYS_PER_DRAW = 4, BITS_PER_KEY = 13 };

// A bit for each key of a draw whose weight stays. The probability of a drop is in units of 2^-53.
INLINE u32 keys_kept(f64 draw, i64 probability) {
  const u64 bits = (i64)(draw * 0x1p53);
  u32 kept = 0;
  EACH(key, KEYS_PER_DRAW) kept |= (u32)((i64)(bits << BITS_PER_KEY * key & (1ULL << 53) - 1) >= probability) << key;
  return kept;
}

#endif
