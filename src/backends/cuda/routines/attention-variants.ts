// Which variant of the attention kernels a call gets: its tiles, and what is known when it is compiled.

import { memoized } from "../../../base/arrays.js";
import { bytesPerElement, type DType, isHalf } from "../../../base/dtype.js";
import type { Strided } from "../../../device/routine.js";
import type { Attention } from "../../attention.js";
import { withMacros } from "../../c-family/macros.js";
import type { Gpu } from "../gpu.js";
import { WGMMA_CAPABILITY } from "../modules.js";
import ATTENTION from "../native/attention.cu.js";
import ATTENTION_BACKWARD from "../native/attention-backward.cu.js";
import { TARGET } from "../target.js";
import { type KernelFile, TENSOR_CORE_CAPABILITY } from "./library.js";

/** What is known of a call when it is claimed. */
export interface Problem {
  readonly isBackward: boolean;
  readonly dtype: DType;
  readonly keyWidth: number;
  readonly valueWidth: number;
  readonly maskDtype: DType | undefined;
}

/** A block keeps `warps` times `warpRows` queries or keys, and streams the others past them, `stepRows` at a time. */
interface Tiling {
  readonly usesWgmma: boolean;
  readonly warps: number;
  readonly warpRows: number;
  readonly stepRows: number;
}

export interface Variant {
  readonly file: KernelFile;
  readonly threads: number;
  readonly blockRows: number;
  readonly stepRows: number;
  readonly sharedBytes: number;
}

type Device = Pick<Gpu, "capability" | "multiprocessors" | "maxSharedBytes">;

/** The size of `RowStatistics` in native/attention-backward.cu. */
export const STATISTICS_BYTES = 16;
const SMALLEST: Tiling = { usesWgmma: false, warps: 4, warpRows: 16, stepRows: 16 };
/** The rows of a block that has twice the fewest. */
const LARGE_BLOCK = 128;

/** As the tiles of native/tiles.cuh are padded. The native code checks that this is enough. */
function sharedBytesOf(
  { isBackward, dtype, keyWidth, valueWidth }: Problem,
  { warps, warpRows, stepRows }: Tiling,
): number {
  const rowBytes = (width: number): number => Math.ceil(width / 16) * 16 * bytesPerElement(dtype) + TARGET.vectorBytes;
  const [key, value] = [rowBytes(keyWidth), rowBytes(valueWidth)];
  const [kept, streamed] = isBackward ? [key + value, key + value + STATISTICS_BYTES] : [key, key + value];
  return warps * warpRows * kept + 2 * stepRows * streamed;
}

/** The sums of wider heads do not fit in registers. In float32 they leave so few that the decomposition is faster. */
export const maxWidthOf = (dtype: DType, isBackward: boolean): number => (!isHalf(dtype) ? 64 : isBackward ? 128 : 256);

export const hasVariant = (gpu: Device, problem: Problem): boolean =>
  gpu.capability >= TENSOR_CORE_CAPABILITY &&
  problem.dtype !== "float64" &&
  sharedBytesOf(problem, SMALLEST) <= gpu.maxSharedBytes;

/** Large blocks read what they stream half as often, but there must be enough of them to fill the GPU. */
function tilingFor(gpu: Device, problem: Problem, hasManyRows: boolean): Tiling {
  const { isBackward, dtype, keyWidth, valueWidth, maskDtype } = problem;
  const width = Math.max(keyWidth, valueWidth);
  const mayBeLarge = !isBackward && hasManyRows;
  if (gpu.capability === WGMMA_CAPABILITY && isHalf(dtype) && keyWidth % 64 === 0 && valueWidth % 64 === 0)
    // Two large blocks share a multiprocessor, which leaves no registers for a mask.
    return { usesWgmma: true, warps: mayBeLarge && width > 64 && !maskDtype ? 8 : 4, warpRows: 16, stepRows: 64 };
  const hasRegisters = width <= 128;
  const warpRows = mayBeLarge && hasRegisters ? 32 : 16;
  const tiling = { ...SMALLEST, warpRows, stepRows: isHalf(dtype) && hasRegisters ? 64 : 32 };
  while (sharedBytesOf(problem, tiling) > gpu.maxSharedBytes) tiling.stepRows /= 2;
  return tiling;
}

/** Whether each row is whole, aligned vectors. */
function hasAlignedRows({ dtype, offset, shape, strides }: Strided): boolean {
  let numbers = offset | shape[3];
  for (let dim = 0; dim < 3; dim++) if (shape[dim] > 1) numbers |= strides[dim];
  // A vector's size is a power of two, so the low bits of all the numbers can be tested at once.
  return (numbers * bytesPerElement(dtype)) % TARGET.vectorBytes === 0;
}

const filesByMacros = new Map<string, KernelFile>();

export function variantOf(gpu: Device, problem: Problem, hasManyRows: boolean, isAligned: boolean): Variant {
  const { isBackward, dtype, keyWidth, valueWidth, maskDtype } = problem;
  const tiling = tilingFor(gpu, problem, hasManyRows);
  const [{ usesWgmma, warps, warpRows, stepRows }, sharedBytes] = [tiling, sharedBytesOf(problem, tiling)];
  const macros = {
    DTYPE: dtype,
    IS_FLOAT16: dtype === "float16",
    KEY_WIDTH: keyWidth,
    VALUE_WIDTH: valueWidth,
    MASK: !maskDtype ? "NoMask" : maskDtype === "bool" ? "BoolMask" : "AdditiveMask",
    IS_ALIGNED: isAligned,
    USES_WGMMA: usesWgmma,
    WARPS: warps,
    WARP_ROWS: warpRows,
    STEP_ROWS: stepRows,
    SHARED_BYTES: sharedBytes,
  };
  const file = memoized(filesByMacros, `${isBackward} ${Object.values(macros)}`, () => ({
    text: withMacros(macros, isBackward ? ATTENTION_BACKWARD : ATTENTION),
  }));
  return { file, threads: warps * TARGET.subgroupSize, blockRows: warps * warpRows, stepRows, sharedBytes };
}

/** Gives the variant for a call whose operands of the problem's dtype are `tensors`. */
export type Chooser = (
  work: Pick<Attention, "batch" | "heads" | "keyHeads" | "queries">,
  tensors: readonly Strided[],
) => Variant;

export function chooserFor(gpu: Device, problem: Problem): Chooser {
  const variants: Variant[] = [];
  return ({ batch, heads, keyHeads, queries }, tensors) => {
    const hasManyRows =
      batch * keyHeads * Math.floor((queries * heads) / keyHeads / LARGE_BLOCK) >= gpu.multiprocessors;
    const isAligned = tensors.every(hasAlignedRows);
    const index = 2 * Number(hasManyRows) + Number(isAligned);
    variants[index] ??= variantOf(gpu, problem, hasManyRows, isAligned);
    return variants[index];
  };
}
