// Products of tiles by single warps. The 16-bit floats go through tensor cores. float32 takes plain multiply-adds on
// the same layout, and so loses no precision.

#ifndef FULMEN_WARP_GEMM_CUH
#define FULMEN_WARP_GEMM_CUH

#include "tiles.cuh"

// Adds the product of a and b, both 16 by 16, to the square at (m, n).
template <typename Type, typename Sums>
INLINE void add_square(Sums &sums, int m, int n, const u32 (&a)[4], const u32 (&b)[4]) {
  EACH(half, 2) {
    f32 *const upper = sums.at[2 * m] + 4 * n + 2 * half, *const lower = sums.at[2 * m + 1] + 4 * n + 2 * half;
    f32 own[4] = {upper[0], upper[1], lower[0], lower[1]};
    Type::mma(own, a, b[2 * half], b[2 * half + 1]);
    upper[0] = own[0], upper[1] = own[1], lower[0] = own[2], lower[1] = own[3];
  }
}

// Loads four squares of 8 by 8. Each 8 threads point to the rows of one.
#define LOAD_SQUARES(words, modifier, row)                                                                             \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" modifier ".shared.b16 {%0, %1, %2, %3}, [%4];"                          \
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])                                        \
               : "r"(shared_address(row)))

// sums = (the warp's rows of a) times the transpose of b.
template <int M, int N, int DEPTH, typename Type = DTYPE>
INLINE void multiply_transposed(Fragment<M, N> &sums, const Tile<M * WARPS, DEPTH> &a, const Tile<N, DEPTH> &b) {
  constexpr int COLUMNS = Tile<N, DEPTH>::COLUMNS;
  const int lane = lane_index();
  sums = {};
  if constexpr (sizeof(typename Type::Element) == 2) {
    EACH(k, COLUMNS / 16) {
      u32 left[M / 16][4], right[4];
      EACH(m, M / 16) LOAD_SQUARES(left[m], "", a.at(warp_index() * M + 16 * m + lane % 16, 16 * k + lane / 16 * 8));
      EACH(n, N / 16) {
        LOAD_SQUARES(right, "", b.at(16 * n + lane / 16 * 8 + lane % 8, 16 * k + lane / 8 % 2 * 8));
        EACH(m, M / 16) add_square<Type>(sums, m, n, left[m], right);
      }
    }
  } else {
#pragma unroll 2
    for (int k = 0; k < DEPTH; k += 4)
      sums.each([&](f32 &sum, int i, int j) {
        const float4 x = *(const float4 *)a.at(sums.row(i), k), y = *(const float4 *)b.at(sums.column(j), k);
        sum = fmaf(x.w, y.w, fmaf(x.z, y.z, fmaf(x.y, y.y, fmaf(x.x, y.x, sum))));
      });
  }
}

// sums += a, rounded to the elements' type, times b.
template <int M, int N, int DEPTH, typename Type = DTYPE>
INLINE void multiply(Fragment<M, N> &sums, const Fragment<M, DEPTH> &a, const Tile<DEPTH, N> &b) {
  constexpr int COLUMNS = Tile<DEPTH, N>::COLUMNS;
  const int lane = lane_index();
  if constexpr (sizeof(typename Type::Element) == 2) {
    EACH(k, DEPTH / 16) {
      u32 left[M / 16][4], right[4];
      EACH(m, M / 16) a.template encode_square<Type>(m, k, left[m]);
      EACH(n, COLUMNS / 16) {
        LOAD_SQUARES(right, ".trans", b.at(16 * k + lane % 16, 16 * n + lane / 16 * 8));
        EACH(m, M / 16) add_square<Type>(sums, m, n, left[m], right);
      }
    }
  } else {
    // Each thread of a quad lends its columns of a to the others.
#pragma unroll 1
    for (int lender = 0; lender < 4; lender++)
      EACH(own, DEPTH / 4) {
        f32 left[M / 8];
        EACH(i, M / 8) left[i] = from_quad(a.at[i][own], lender);
        EACH(pair, COLUMNS / 8) {
          const float2 right = *(const float2 *)b.at(own / 2 * 8 + own % 2 + 2 * lender, sums.column(2 * pair));
          EACH(i, M / 8) {
            sums.at[i][2 * pair] = fmaf(left[i], right.x, sums.at[i][2 * pair]);
            sums.at[i][2 * pair + 1] = fmaf(left[i], right.y, sums.at[i][2 * pair + 1]);
          }
        }
      }
  }
}

// These products are complete when they return.
template <typename... Sums>
INLINE void await_products(Sums &...) {}

#endif
