// Matmuls of a few rows with a large matrix, as in decoding. The number of rows may be known to the device alone.

import { bytesPerElement, type DType, isHalf } from "../../../base/dtype.js";
import { ceilPowerOfTwo, clamp } from "../../../codegen/simt/geometry.js";
import type { Matmul, Matrices } from "../../calls.js";
import type { Gpu } from "../gpu.js";
import GEMV from "../native/gemv.cu.js";
import GEMV_MMA from "../native/gemv-mma.cu.js";
import { TARGET } from "../target.js";
import { launchMatmul, matmulMacros } from "./gemm.js";
import { gridOf, type KernelFile, type Library, TENSOR_CORE_CAPABILITY, THREADS, template } from "./library.js";

/** With more rows it pays to count them on the host, and call cuBLAS. */
export const MAX_ROWS = 16;
/** The columns of a tensor core's tile. */
const TILE_COLUMNS = 16;
/** The loads that a thread starts before it waits for one. */
const LOADS_IN_FLIGHT = 4;
/** With a contiguous depth: the most threads that share a column. */
const MAX_COLUMN_WORKERS = 64;
/** With contiguous columns: the neighbouring vectors that a block takes. */
const STRIP_PACKS = 4;

/** The elements of `b` in one load: `depth` by `columns`, of which one at least is 1. */
interface Layout {
  readonly alongDepth: boolean;
  readonly depth: number;
  readonly columns: number;
}

export const gemvFile = template(
  GEMV,
  (dtype: DType, outDtype: DType, alongDepth: boolean, depth: number, columns: number, stacks: number) => ({
    ...matmulMacros(dtype, outDtype),
    ALONG_DEPTH: alongDepth,
    DEPTH: depth,
    COLUMNS: columns,
    LOADS: LOADS_IN_FLIGHT,
    STRIP_PACKS,
    STACKS: stacks,
  }),
  { hasDraft: true },
);

export const gemvMmaFile = template(
  GEMV_MMA,
  (dtype: DType, outDtype: DType, stacks: number) => ({
    ...matmulMacros(dtype, outDtype),
    STACKS: stacks,
  }),
  { hasDraft: true },
);

/** What the choice of a kernel goes by. */
type Problem = Pick<Matmul, "dtype" | "outDtype" | "n" | "k"> & Record<"a" | "b", Omit<Matrices, "memory">>;

/** A kernel that takes a block, `x` threads wide, for each of a matrix's `strips`. */
interface Variant {
  readonly file: KernelFile;
  readonly strips: number;
  readonly x: number;
}

/** Vectors are whole and aligned, or else single elements. */
function layoutOf({ dtype, n, k, a, b }: Problem): Layout {
  const width = TARGET.vectorBytes / bytesPerElement(dtype);
  // The width is a power of two, so the low bits of all the numbers can be tested at once.
  const widthIfDivides = (numbers: number): number => (numbers & (width - 1) ? 1 : width);
  if (b.columnStride === 1 && n > 1) {
    return { alongDepth: false, depth: 1, columns: widthIfDivides(n | b.offset | b.batchStride | b.rowStride) };
  }
  const contiguous = a.columnStride === 1 && b.rowStride === 1;
  const numbers = k | a.offset | a.batchStride | a.rowStride | b.offset | b.batchStride | (n > 1 ? b.columnStride : 0);
  return { alongDepth: true, depth: contiguous ? widthIfDivides(numbers) : 1, columns: 1 };
}

/** With `stacks` of matrices it is for a grouped product. */
export function gemvFor({ capability }: Pick<Gpu, "capability">, problem: Problem, stacks = 0): Variant {
  const { dtype, outDtype, n, k } = problem;
  const { alongDepth, depth, columns } = layoutOf(problem);
  if (isHalf(dtype) && depth > 1 && capability >= TENSOR_CORE_CAPABILITY)
    return { file: gemvMmaFile(dtype, outDtype, stacks), strips: Math.ceil(n / TILE_COLUMNS), x: TARGET.subgroupSize };
  const x = alongDepth ? ceilPowerOfTwo(clamp(k / depth / LOADS_IN_FLIGHT, 1, MAX_COLUMN_WORKERS)) : STRIP_PACKS;
  const strips = Math.ceil(n / (alongDepth ? THREADS / x : x * columns));
  return { file: gemvFile(dtype, outDtype, alongDepth, depth, columns, stacks), strips, x };
}

export function gemv(library: Library, work: Matmul): void {
  const { file, strips, x } = gemvFor(library.gpu, work);
  launchMatmul(library, file, "gemv", gridOf(work.batch * strips, x), work);
}
