// What every module starts with, generated or hand-written. It needs none of CUDA's headers, and what a kernel does not
// use costs only its parsing. Each header here may use those before it.

// clang-format off
#include "basics.cuh"
#include "halves.cuh"
#include "vectors.cuh"
#include "atomics.cuh"
// clang-format on

// Before Volta, a thread that takes the address of a kernel's parameter gets a copy of it.
#if __CUDA_ARCH__ < 700
#undef __grid_constant__
#define __grid_constant__
#endif

// The first failure stays: sites are recorded from 1.
struct Failure {
  u64 site;
  i64 witness;
};

INLINE void fail(Failure *failure, i64 site, i64 witness) {
  if (atomicCAS(&failure->site, 0, site + 1) == 0) failure->witness = witness;
}

// No check runs beside a kernel that is given a record here, so all of its threads get one answer.
INLINE bool has_failed(const Failure *record) { return record && record->site != 0; }

// The parameter of a kernel that does several parts in one launch. Each has an entry: its arguments, and then the end
// of its blocks.
struct ArgumentTable {
  i64 slots[500];
};

// The bits of an argument, which become its parameter's type.
struct TableSlot {
  i64 bits;

  INLINE operator i64() const { return bits; }
  INLINE operator f64() const { return __longlong_as_double(bits); }
  template <typename T>
  INLINE operator T *() const {
    return (T *)bits;
  }
};

// A block's part: where its entry starts, and the launch as it would be for that part alone.
struct TablePart {
  u32 start, block, blocks;
};

INLINE TablePart find_part(const ArgumentTable &table, u32 slots) {
  u32 start = 0, first = 0, end;
  while ((end = table.slots[start + slots - 1]) <= blockIdx.x) first = end, start += slots;
  return {start, blockIdx.x - first, end - first};
}

// These give NaN if either operand is, which takes older GPUs three instructions.
INLINE f32 max_or_nan(f32 a, f32 b) {
#if __CUDA_ARCH__ >= 800
  f32 x;
  asm("max.NaN.f32 %0, %1, %2;" : "=f"(x) : "f"(a), "f"(b));
  return x;
#else
  return a > b || a != a ? a : b;
#endif
}

INLINE f32 min_or_nan(f32 a, f32 b) {
#if __CUDA_ARCH__ >= 800
  f32 x;
  asm("min.NaN.f32 %0, %1, %2;" : "=f"(x) : "f"(a), "f"(b));
  return x;
#else
  return a < b || a != a ? a : b;
#endif
}
