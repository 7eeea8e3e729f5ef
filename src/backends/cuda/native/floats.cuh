// The float dtypes, under their own names. An Element is in memory, and arithmetic is on a Value.

#ifndef FULMEN_FLOATS_CUH
#define FULMEN_FLOATS_CUH

template <typename T>
struct FullFloat {
  using Element = T;
  using Value = T;
  static INLINE T decode(T x) { return x; }
  static INLINE T encode(T x) { return x; }
};
using float64 = FullFloat<f64>;

// A warp adds the product of a (16 rows) and b (8 columns) to sums. Each thread holds the fragments that PTX lays down.
#define MMA_M16N8(depth, type)                                                                                         \
  asm volatile("mma.sync.aligned.m16n8k" #depth ".row.col.f32." type "." type ".f32 "                                  \
               "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                                       \
               : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])                                            \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))

struct float32 : FullFloat<f32> {
  // The factors are in TF32.
  static INLINE void mma(f32 (&sums)[4], const u32 (&a)[4], u32 b0, u32 b1) { MMA_M16N8(8, "tf32"); }
};

struct float16 {
  using Element = u16;
  using Value = f32;
  static INLINE f32 decode(u16 x) { return from_float16(x); }
  static INLINE u16 encode(f32 x) { return to_float16(x); }
  static INLINE u32 encode_pair(f32 low, f32 high) { return to_float16x2(low, high); }
  static INLINE void mma(f32 (&sums)[4], const u32 (&a)[4], u32 b0, u32 b1) { MMA_M16N8(16, "f16"); }
};

struct bfloat16 {
  using Element = u16;
  using Value = f32;
  static INLINE f32 decode(u16 x) { return from_bfloat16(x); }
  static INLINE u16 encode(f32 x) { return to_bfloat16(x); }
  static INLINE u32 encode_pair(f32 low, f32 high) { return to_bfloat16x2(low, high); }
  static INLINE void mma(f32 (&sums)[4], const u32 (&a)[4], u32 b0, u32 b1) { MMA_M16N8(16, "bf16"); }
};

#endif
