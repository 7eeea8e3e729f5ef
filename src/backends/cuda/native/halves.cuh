// The 16-bit floats, which are held as their bits.

#ifndef FULMEN_HALVES_CUH
#define FULMEN_HALVES_CUH

INLINE f32 from_float16(u16 bits) {
  f32 x;
  asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
  return x;
}

INLINE u16 to_float16(f32 x) {
  u16 bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
  return bits;
}

INLINE f32 round_to_float16(f32 x) { return from_float16(to_float16(x)); }

INLINE f32 round_to_bfloat16(f32 x) {
#if __CUDA_ARCH__ >= 800
  // A pair whose lower half is zero is the float32 itself. One number alone would go through a slower unit.
  u32 pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, 0f00000000;" : "=r"(pair) : "f"(x));
  return __uint_as_float(pair);
#else
  const u32 bits = __float_as_uint(x);
  return __uint_as_float(x != x ? 0x7fc00000 : (bits + 0x7fff + (bits >> 16 & 1)) & 0xffff0000);
#endif
}

INLINE f32 from_bfloat16(u16 bits) { return __uint_as_float((u32)bits << 16); }

INLINE u16 to_bfloat16(f32 x) { return __float_as_uint(round_to_bfloat16(x)) >> 16; }

// Two neighbours in a word. One instruction rounds both.
INLINE u32 to_float16x2(f32 low, f32 high) {
#if __CUDA_ARCH__ >= 800
  u32 pair;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
#else
  return to_float16(low) | (u32)to_float16(high) << 16;
#endif
}

INLINE u32 to_bfloat16x2(f32 low, f32 high) {
#if __CUDA_ARCH__ >= 800
  u32 pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
#else
  return to_bfloat16(low) | (u32)to_bfloat16(high) << 16;
#endif
}

#endif
