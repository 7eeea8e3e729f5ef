// What all device code takes for granted.

#ifndef FULMEN_BASICS_CUH
#define FULMEN_BASICS_CUH

#include "../../c-family/native/types.h"

#define INLINE __device__ __forceinline__
#define UNROLL _Pragma("unroll")
#define EACH(name, count) UNROLL for (int name = 0; name < count; name++)

#define F32_INFINITY __int_as_float(0x7f800000)
#define F32_NAN __int_as_float(0x7fc00000)

template <bool CONDITION, typename IfTrue, typename IfFalse>
struct Choose {
  typedef IfTrue Type;
};
template <typename IfTrue, typename IfFalse>
struct Choose<false, IfTrue, IfFalse> {
  typedef IfFalse Type;
};

INLINE int thread_in_block() { return threadIdx.x + blockDim.x * threadIdx.y; }

#endif
