// How exact a program must be.
//
// - Rewrites keep NaN, infinities, signed zeros and overflow, and round each scalar operation as it is written. They may
//   add up a sum in another order, or in a wider type.
// - A routine may be more exact than the decomposition that it stands for, by keeping values in a wider type or by
//   fusing a multiplication with an addition. It may not be less exact, unless the user has asked for that here.
// - Tensor cores are the one exception: on 16-bit operands, a routine may round the factors of a product to that dtype.

/** PyTorch's names. Both of the last two allow TF32. */
export const MATMUL_PRECISIONS = ["highest", "high", "medium"] as const;
/** How exact products of `float32` matrices must be. */
export type MatmulPrecision = (typeof MATMUL_PRECISIONS)[number];

/** Routines read it each time that they run, so a change needs no new program. */
export const precision: { float32Matmul: MatmulPrecision } = { float32Matmul: "highest" };

/** Whether float32 factors may be rounded to 10 bits of mantissa. Their sums are still in float32. */
export const allowsTf32 = (): boolean => precision.float32Matmul !== "highest";
