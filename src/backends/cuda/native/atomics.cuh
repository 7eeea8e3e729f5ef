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

#endif
