// The atomic updates that CUDA has no function for.

#ifndef FULMEN_ATOMICS_CUH
#define FULMEN_ATOMICS_CUH

// Replaces *target by update(*target), through a compare-and-swap on the word that holds it.
template <typename T, typename Update>
INLINE void update_atomically(T *target, Update update) {
  typedef typename Choose<sizeof(T) == 8, u64, u32>::Type Word;
  const int offset = (u64)target % sizeof(Word), shift = 8 * offset;
  Word *const word = (Word *)((char *)target - offset);
  for (Word seen = *(volatile Word *)word;;) {
    const Word expected = seen;
    Word before = expected >> shift, after = before;
    T value;
    memcpy(&value, &before, sizeof(T));
    value = update(value);
    memcpy(&after, &value, sizeof(T));
    if (after == before) return;
    seen = atomicCAS(word, expected, expected ^ (before ^ after) << shift);
    if (seen == expected) return;
  }
}

// Where the GPU has it, each of these is one instruction, for which the thread does not wait.
INLINE void add_float16(u16 *target, f32 x) {
#if __CUDA_ARCH__ >= 700
  asm volatile("red.add.noftz.f16 [%0], %1;" : : "l"(target), "h"(to_float16(x)) : "memory");
#else
  update_atomically(target, [&](u16 old) { return to_float16(from_float16(old) + x); });
#endif
}

INLINE void add_bfloat16(u16 *target, f32 x) {
#if __CUDA_ARCH__ >= 900
  asm volatile("red.add.noftz.bf16 [%0], %1;" : : "l"(target), "h"(to_bfloat16(x)) : "memory");
#else
  update_atomically(target, [&](u16 old) { return to_bfloat16(from_bfloat16(old) + x); });
#endif
}

// These add N values from an address that is a multiple of their size. They need compute capability 9.0.
template <int N>
INLINE void add_vector_float32(f32 *target, const f32 *x) {
  if constexpr (N == 2)
    asm volatile("red.global.add.v2.f32 [%0], {%1, %2};" : : "l"(target), "f"(x[0]), "f"(x[1]) : "memory");
  else
    asm volatile("red.global.add.v4.f32 [%0], {%1, %2, %3, %4};"
                 :
                 : "l"(target), "f"(x[0]), "f"(x[1]), "f"(x[2]), "f"(x[3])
                 : "memory");
}

#define ADD_HALVES(DTYPE, PAIR)                                                                                        \
  template <int N>                                                                                                     \
  INLINE void add_vector_##DTYPE(u16 *target, const f32 *x) {                                                          \
    u32 pairs[4];                                                                                                      \
    EACH(i, N / 2) pairs[i] = to_##DTYPE##x2(x[2 * i], x[2 * i + 1]);                                                  \
    if constexpr (N == 2)                                                                                              \
      asm volatile("red.global.add.noftz." PAIR " [%0], %1;" : : "l"(target), "r"(pairs[0]) : "memory");               \
    else if constexpr (N == 4)                                                                                         \
      asm volatile("red.global.add.noftz.v2." PAIR " [%0], {%1, %2};"                                                  \
                   :                                                                                                   \
                   : "l"(target), "r"(pairs[0]), "r"(pairs[1])                                                         \
                   : "memory");                                                                                        \
    else                                                                                                               \
      asm volatile("red.global.add.noftz.v4." PAIR " [%0], {%1, %2, %3, %4};"                                          \
                   :                                                                                                   \
                   : "l"(target), "r"(pairs[0]), "r"(pairs[1]), "r"(pairs[2]), "r"(pairs[3])                           \
                   : "memory");                                                                                        \
  }
ADD_HALVES(float16, "f16x2")
ADD_HALVES(bfloat16, "bf16x2")

#endif
