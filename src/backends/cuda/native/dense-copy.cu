// Copies a batch of strided matrices into contiguous ones.

#include "routine.cuh"

// The backend defines this. The one below stands in where the file is compiled alone.
#ifndef ELEMENT
#define ELEMENT f32
#endif

KERNEL void dense_copy(const ELEMENT *__restrict__ source, i64 batch_stride, i64 row_stride, i64 column_stride,
                       ELEMENT *__restrict__ target, i64 count, i64 rows, i64 columns) {
  GRID_STRIDE(at, count)
    target[at] =
        source[at / columns / rows * batch_stride + at / columns % rows * row_stride + at % columns * column_stride];
}
