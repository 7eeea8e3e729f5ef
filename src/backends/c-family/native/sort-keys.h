// Turns elements into unsigned integers with the same order, so that one sort serves every dtype. All NaNs get the
// greatest key, and both zeros get one key. The including file defines INLINE.

#ifndef FULMEN_SORT_KEYS_H
#define FULMEN_SORT_KEYS_H

#include "types.h"

// The backend defines these for a dtype. Those of float32 stand in where the file is compiled alone.
#ifndef KEY
#define KEY u32
#define IS_SIGNED 1
#define INFINITY_BITS 0x7f800000 // 0 for an integer
#endif

typedef KEY Key;

// The key of the element with these bits. `flip` is all ones for descending order, and else zero.
INLINE Key key_of(Key bits, Key flip) {
  const Key sign = (Key)1 << (8 * sizeof(Key) - 1);
#if INFINITY_BITS
  const Key magnitude = bits & ~sign;
  return (magnitude > INFINITY_BITS ? (Key)-1 : bits & sign ? sign - magnitude : sign + magnitude) ^ flip;
#else
  return (IS_SIGNED ? bits ^ sign : bits) ^ flip;
#endif
}

// The reverse. Zeros and NaNs have lost bits, and are read from their `origin`.
INLINE Key element_of(Key key, Key flip, const Key *origin) {
  const Key sign = (Key)1 << (8 * sizeof(Key) - 1), rank = key ^ flip;
#if INFINITY_BITS
  return rank == sign || rank == (Key)-1 ? *origin : rank > sign ? rank - sign : sign | (sign - rank);
#else
  return IS_SIGNED ? rank ^ sign : rank;
#endif
}

#endif
