// GEMM for small matrices.
//
// A block takes a square tile of the result, and each of its threads sums 4 by 4 elements over a slice of the depth.
// Smaller tiles have more slices, so a small result still keeps the whole device busy.

#include "matmul.cuh"

// The elements of each operand that a block holds in shared memory at a time.
constexpr int STAGED_BITS = 11, STAGED = 1 << STAGED_BITS;
constexpr int LOADS = STAGED / THREADS, PADDED = STAGED + STAGED / 4;

KERNEL void gemm(MATMUL_PARAMETERS) {
  const int rows = rows_of(counted_rows, m);
  if (rows <= 0) return;
  typedef Vector<Sum, 4> Four;
  __shared__ Four tiles[2 * PADDED / 4];
  Sum *const staged = (Sum *)tiles;
  // The launch tells the side by the shape of its blocks.
  const int slices = blockDim.y, slice = threadIdx.y, thread = thread_in_block();
  const int side_bits = 2 + (31 - __clz(blockDim.x)) / 2, side = 1 << side_bits, pitch = side + 4;
  const int depth_bits = STAGED_BITS - side_bits, depth = 1 << depth_bits;
  const int own_row = threadIdx.x >> (side_bits - 2) << 2, own_column = threadIdx.x * 4 & (side - 1);
  // Neighbouring threads stage elements that are neighbours in memory. A thread's own are evenly spaced, from the line
  // and the depth "first" on.
  struct Share {
    int2 first, step;
  };
  const auto share_of = [&](i64 depth_stride) {
    return depth_stride == 1 ? Share{{thread >> depth_bits, thread & (depth - 1)}, {THREADS >> depth_bits, 0}}
                             : Share{{thread & (side - 1), thread >> side_bits}, {0, THREADS >> side_bits}};
  };
  const Share of_a = share_of(a_column), of_b = share_of(b_row);
  const auto fetch = [](Element(&elements)[LOADS], Share own, const Element *from, i64 line_stride, i64 depth_stride,
                        int lines, int depths) {
    from += own.first.x * line_stride + own.first.y * depth_stride;
    const i64 stride = own.step.x * line_stride + own.step.y * depth_stride;
    EACH(load, LOADS) {
      elements[load] = own.first.x + load * own.step.x < lines && own.first.y + load * own.step.y < depths ? *from : 0;
      from += stride;
    }
  };
  const auto stage = [&](const Element(&elements)[LOADS], Share own, Sum *to) {
    EACH(load, LOADS)
      to[own.first.y * pitch + own.first.x + load * (own.step.y * pitch + own.step.x)] = DTYPE::decode(elements[load]);
  };
  const i64 down = (rows + side - 1) >> side_bits, across = (n + side - 1) >> side_bits;
#pragma unroll 1
  for (i64 tile = blockIdx.x; tile < batch * down * across; tile += gridDim.x) {
    const i64 matrix = (u32)tile / (u32)(down * across), place = tile - matrix * down * across;
    const i64 row = (u32)place / (u32)across * side, column = (u32)place % (u32)across * side;
    Element from_a[LOADS], from_b[LOADS];
    Sum sums[4][4] = {};
#pragma unroll 1
    for (int start = -depth; start < k; start += depth) {
      // Each round fetches for the next, and meanwhile adds up what the one before it fetched.
      const int next = start + depth;
      fetch(from_a, of_a, a + matrix * a_batch + row * a_row + next * a_column, a_row, a_column, rows - row, k - next);
      fetch(from_b, of_b, b + matrix * b_batch + column * b_column + next * b_row, b_column, b_row, n - column,
            k - next);
      if (start >= 0) {
#pragma unroll 4
        for (int at = slice; at < depth; at += slices) {
          const Four x = *(const Four *)(staged + at * pitch + own_row),
                     y = *(const Four *)(staged + PADDED + at * pitch + own_column);
          EACH(i, 4)
            EACH(j, 4) sums[i][j] = fma(x[i], y[j], sums[i][j]);
        }
      }
      __syncthreads();
      if (next >= k) break;
      stage(from_a, of_a, staged);
      stage(from_b, of_b, staged + PADDED);
      __syncthreads();
    }
    EACH(i, 4)
      EACH(j, 4) staged[(slice * side + own_row + i) * side + own_column + j] = sums[i][j];
    __syncthreads();
#pragma unroll 1
    for (int element = thread; element < side * side; element += THREADS) {
      Sum sum = staged[element];
#pragma unroll 3
      for (int other = 1; other < slices; other++) sum += staged[other * side * side + element];
      const i64 i = row + (element >> side_bits), j = column + (element & (side - 1));
      if (i < rows && j < n) out[(matrix * m + i) * n + j] = OUT_DTYPE::encode(sum);
    }
  }
}
