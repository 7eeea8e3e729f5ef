// Stores first + b for each set bit b, in order, and gives their count. It may spoil the rest of 32 elements.
//
// The empty assembly makes `firsts` opaque. Otherwise GCC adds in a scalar register, and broadcasts each sum.

#ifndef FULMEN_STORE_POSITIONS_H
#define FULMEN_STORE_POSITIONS_H

#include "../../c-family/native/types.h"

#if defined(__AVX512F__)

static inline i64 store_positions(i64 *p, i64 first, u32 bits) {
  typedef i64 Positions __attribute__((vector_size(64)));
  i64 count = 0;
  Positions firsts = (Positions){0} + first;
  __asm__("" : "+v"(firsts));
#pragma GCC unroll 4
  for (int bit = 0; bit < 32; bit += 8) {
    const u32 kept = bits >> bit & 255;
    Positions x = firsts + ((Positions){0, 1, 2, 3, 4, 5, 6, 7} + bit);
    __asm__("vpcompressq %0, %0%{%1%}" : "+v"(x) : "Yk"((u16)kept));
    __builtin_memcpy(p + count, &x, sizeof x);
    count += __builtin_popcount(kept);
  }
  return count;
}

#elif defined(__AVX2__)

static inline i64 store_positions(i64 *p, i64 first, u32 bits) {
  typedef i64 Positions __attribute__((vector_size(32)));
  static const Positions set_bits_of[16] = {{0}, {0},    {1},    {0, 1},    {2},    {0, 2},    {1, 2},    {0, 1, 2},
                                            {3}, {0, 3}, {1, 3}, {0, 1, 3}, {2, 3}, {0, 2, 3}, {1, 2, 3}, {0, 1, 2, 3}};
  i64 count = 0;
  Positions firsts = (Positions){0} + first;
  __asm__("" : "+v"(firsts));
#pragma GCC unroll 8
  for (int bit = 0; bit < 32; bit += 4) {
    const u32 kept = bits >> bit & 15;
    const Positions x = firsts + bit + set_bits_of[kept];
    __builtin_memcpy(p + count, &x, sizeof x);
    count += __builtin_popcount(kept);
  }
  return count;
}

#else

static inline i64 store_positions(i64 *p, i64 first, u32 bits) {
  i64 count = 0;
  for (; bits != 0; bits &= bits - 1) p[count++] = first + __builtin_ctz(bits);
  return count;
}

#endif

#endif
