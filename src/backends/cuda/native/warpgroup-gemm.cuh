// The products of warp-gemm.cuh by Hopper's wgmma, which reads shared memory itself. Four warps of 16 rows each make a
// warpgroup, and call these together. The elements have 16 bits. A product only starts here, and its sums may not be
// touched until `await_products`.

#ifndef FULMEN_WARPGROUP_GEMM_CUH
#define FULMEN_WARPGROUP_GEMM_CUH

#include "tiles.cuh"

// Describes the part of a tile from a row on that is a multiple of 8: its address, the bytes from one band to the next
// and from 8 rows to the next 8, each in units of 16, and then the swizzle.
template <int ROWS, int WIDTH>
INLINE u64 descriptor(const Tile<ROWS, WIDTH> &tile, int row, int column) {
  const u32 start = shared_address(&tile) / 16 % (1 << 14) + tile.place(0, column) / VECTOR + row * 8;
  return (start + (ROWS * 8 << 16)) | (64ULL << 32) | (1ULL << 62);
}

// The operands for 8, 32, 64 and 128 columns of `sums`, from the thread's own column j on.
#define SUMS_8(j) "+f"(sums.at[0][j]), "+f"(sums.at[0][j + 1]), "+f"(sums.at[1][j]), "+f"(sums.at[1][j + 1])
#define SUMS_32(j) SUMS_8(j), SUMS_8(j + 2), SUMS_8(j + 4), SUMS_8(j + 6)
#define SUMS_64(j) SUMS_32(j), SUMS_32(j + 8)
#define SUMS_128(j) SUMS_64(j), SUMS_64(j + 16)
#define NUMBERS_64                                                                                                     \
  "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, %19, %20, %21, %22, %23, "     \
  "%24, %25, %26, %27, %28, %29, %30, %31"
#define NUMBERS_128                                                                                                    \
  NUMBERS_64 ", %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, %48, %49, %50, %51, "  \
             "%52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"

#if IS_FLOAT16
#define WGMMA_TYPES "f32.f16.f16"
#else
#define WGMMA_TYPES "f32.bf16.bf16"
#endif

// After its two operands it takes: whether to add to the sums, the operands' signs, and whether to transpose those of
// them that are in shared memory.
#define WGMMA(columns, j, operands, ...)                                                                               \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" #columns "k16." WGMMA_TYPES " {" NUMBERS_##columns "}, " operands   \
               : SUMS_##columns(j)                                                                                     \
               : __VA_ARGS__)

// These keep the compiler from moving other uses of the registers in between a product's start and its end.
template <int N>
INLINE void pin(Fragment<16, N> &sums) {
  sums.each([](f32 &sum, int, int) { asm volatile("" : "+f"(sum)::"memory"); });
}

template <int N>
INLINE void lend_to_wgmma(Fragment<16, N> &sums) {
  pin(sums);
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

// Waits for all products so far, which add to `sums`.
template <typename... Sums>
INLINE void await_products(Sums &...sums) {
  asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;" ::: "memory");
  (pin(sums), ...);
}

// sums = (the warp's rows of a) times the transpose of b.
template <int N, int DEPTH>
INLINE void multiply_transposed(Fragment<16, N> &sums, const Tile<16 * WARPS, DEPTH> &a, const Tile<N, DEPTH> &b) {
  const int first_row = __shfl_sync(~0u, warp_index() / 4 * 64, 0);
  lend_to_wgmma(sums);
  EACH(k, (DEPTH + 15) / 16) {
    const u64 left = descriptor(a, first_row, 16 * k), right = descriptor(b, 0, 16 * k);
    if constexpr (N == 64) {
      if (k == 0) WGMMA(64, 0, "%32, %33, 0, 1, 1, 0, 0;", "l"(left), "l"(right));
      else WGMMA(64, 0, "%32, %33, 1, 1, 1, 0, 0;", "l"(left), "l"(right));
    } else {
      if (k == 0) WGMMA(128, 0, "%64, %65, 0, 1, 1, 0, 0;", "l"(left), "l"(right));
      else WGMMA(128, 0, "%64, %65, 1, 1, 1, 0, 0;", "l"(left), "l"(right));
    }
  }
}

// sums += a, rounded to the elements' type, times b.
template <int N, int DEPTH>
INLINE void multiply(Fragment<16, N> &sums, const Fragment<16, DEPTH> &a, const Tile<DEPTH, N> &b) {
  constexpr int STRIDE = padded(N) % 128 ? 64 : 128;
  u32 left[DEPTH / 16][4];
  EACH(k, DEPTH / 16) {
    a.template encode_square<DTYPE>(0, k, left[k]);
    EACH(word, 4) asm volatile("" : "+r"(left[k][word]));
  }
  lend_to_wgmma(sums);
  EACH(k, DEPTH / 16)
    EACH(n, padded(N) / STRIDE) {
#define OPERANDS                                                                                                       \
  "r"(left[k][0]), "r"(left[k][1]), "r"(left[k][2]), "r"(left[k][3]), "l"(descriptor(b, 16 * k, STRIDE * n))
      if constexpr (STRIDE == 64) WGMMA(64, 16 * n, "{%32, %33, %34, %35}, %36, 1, 1, 1, 1;", OPERANDS);
      else WGMMA(128, 32 * n, "{%64, %65, %66, %67}, %68, 1, 1, 1, 1;", OPERANDS);
#undef OPERANDS
    }
}

#endif
