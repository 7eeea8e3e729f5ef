// Which variant of the attention kernels a call gets: its tiles, and what is known when it is compiled.

import { memoized } from "../../../base/arrays.js";
import { bytesPerElement, type DType, isHalf } from "../../../base/dtype.js";
import type { Strided } from "../../../device/routine.js";
import type { Attention } from "../../attention.js";
import { withMacros } from "../../c-family/macros.js";
import { PHILOX } from "../../c-family/scalar.js";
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
  readonly hasBiasGradient: boolean;
  readonly hasDropout: boolean;
}

/** A block keeps `warps` times `warpRows` queries or keys, and streams the others past them, `stepRows` at a time. */
interface Tiling {
  readonly usesWgmma: boolean;
  /** Whether more warps do the loading, into so many stages. */
  readonly hasLoaders: boolean;
  readonly stages: number;
  readonly warps: number;
  readonly warpRows: number;
  readonly stepRows: number;
}

export interface Variant {
  readonly file: KernelFile;
  readonly hasLoaders: boolean;
  readonly threads: number;
  readonly blockRows: number;
  readonly stepRows: number;
  readonly sharedBytes: number;
}

/** A `large` call has enough rows for large blocks. A `long` one also has many steps, on what the copy engine can read. */
export type Extent = (typeof EXTENTS)[number];
const EXTENTS = ["small", "large", "long"] as const;

type Device = Pick<Gpu, "capability" | "multiprocessors" | "maxSharedBytes">;

/** The size of `RowStatistics` in native/attention-backward.cu. */
export const STATISTICS_BYTES = 16;
const SMALLEST: Tiling = { usesWgmma: false, hasLoaders: false, stages: 2, warps: 4, warpRows: 16, stepRows: 16 };
/** The rows of a block that has twice the fewest. */
const LARGE_BLOCK = 128;
/** A block with loaders has a multiprocessor to itself, so nothing hides its start and its end. */
const LONG_SEQUENCE = 2048;
const LOADER_WARPS = 4;

/** As the tiles of native/tiles.cuh are padded. The native code checks that this is enough. */
function sharedBytesOf(
  { isBackward, dtype, keyWidth, valueWidth }: Problem,
  { usesWgmma, stages, warps, warpRows, stepRows }: Tiling,
): number {
  const [columns, padding] = usesWgmma ? [64, 0] : [16, TARGET.vectorBytes];
  const rowBytes = (width: number): number => Math.ceil(width / columns) * columns * bytesPerElement(dtype) + padding;
  const [key, value] = [rowBytes(keyWidth), rowBytes(valueWidth)];
  const [kept, streamed] = isBackward ? [key + value, key + value + STATISTICS_BYTES] : [key, key + value];
  return warps * warpRows * kept + stages * stepRows * streamed;
}

/** Barriers and the like take some more, which the tiles' alignment rounds up to this. */
const STATIC_SHARED_BYTES = 1024;

const fits = (gpu: Device, problem: Problem, tiling: Tiling): boolean =>
  sharedBytesOf(problem, tiling) + STATIC_SHARED_BYTES <= gpu.maxSharedBytes;

/** The sums of wider heads do not fit in registers. In float32 they leave so few that the decomposition is faster. */
export const maxWidthOf = (dtype: DType, isBackward: boolean): number => (!isHalf(dtype) ? 64 : isBackward ? 128 : 256);

export const hasVariant = (gpu: Device, problem: Problem): boolean =>
  gpu.capability >= TENSOR_CORE_CAPABILITY && problem.dtype !== "float64" && fits(gpu, problem, SMALLEST);

/** Large blocks read what they stream half as often, but there must be enough of them to fill the GPU. */
function tilingFor(gpu: Device, problem: Problem, extent: Extent): Tiling {
  const { isBackward, dtype, keyWidth, valueWidth, maskDtype, hasDropout } = problem;
  const [width, isLarge] = [Math.max(keyWidth, valueWidth), extent !== "small"];
  if (gpu.capability === WGMMA_CAPABILITY && isHalf(dtype) && Math.min(keyWidth, valueWidth) > 32) {
    const plain = { ...SMALLEST, usesWgmma: true, stepRows: 64 };
    // Large blocks have no registers left for a mask.
    if (!isLarge || width <= 64 || maskDtype || hasDropout) return plain;
    if (extent === "long" && width <= 128)
      return { ...plain, hasLoaders: true, ...(isBackward ? { warps: 8, stages: 4 } : { warps: 12, stepRows: 128 }) };
    return isBackward ? plain : { ...plain, warps: 8 };
  }
  // Narrow heads are nearly all softmax, which wants many warps and so few registers.
  if (isHalf(dtype) && width <= 32 && !isBackward) return { ...SMALLEST, stepRows: 32 };
  const hasRegisters = width <= 128;
  const warpRows = isLarge && hasRegisters && !(isBackward && isHalf(dtype)) ? 32 : 16;
  const tiling = { ...SMALLEST, warpRows, stepRows: isHalf(dtype) && hasRegisters ? 64 : 32 };
  while (!fits(gpu, problem, tiling) && tiling.stepRows > SMALLEST.stepRows) tiling.stepRows /= 2;
  return fits(gpu, problem, tiling) ? tiling : SMALLEST;
}

/** Whether each row is whole, aligned vectors. */
function hasAlignedRows({ dtype, offset, shape, strides }: Strided): boolean {
  let numbers = offset | shape[3];
  for (let dim = 0; dim < 3; dim++) if (shape[dim] > 1) numbers |= strides[dim];
  // A vector's size is a power of two, so the low bits of all the numbers can be tested at once.
  return (numbers * bytesPerElement(dtype)) % TARGET.vectorBytes === 0;
}

const repeats = ({ shape, strides }: Strided): boolean => shape.some((size, dim) => size > 1 && strides[dim] === 0);

const RANDOM = `\n__device__ f64 philox(i64 seed, i64 draw, i64 element) {\n  ${PHILOX}\n}\n`;

const filesByMacros = new Map<string, KernelFile>();

export function variantOf(gpu: Device, problem: Problem, extent: Extent, isAligned: boolean): Variant {
  const { isBackward, dtype, keyWidth, valueWidth, maskDtype, hasBiasGradient, hasDropout } = problem;
  const tiling = tilingFor(gpu, problem, extent);
  const [{ usesWgmma, hasLoaders, stages, warps, warpRows, stepRows }, sharedBytes] = [
    tiling,
    sharedBytesOf(problem, tiling),
  ];
  const macros = {
    DTYPE: dtype,
    IS_FLOAT16: dtype === "float16",
    KEY_WIDTH: keyWidth,
    VALUE_WIDTH: valueWidth,
    HAS_SPANS: maskDtype === "bool",
    HAS_BIAS: maskDtype === "float32",
    HAS_BIAS_GRADIENT: hasBiasGradient,
    HAS_DROPOUT: hasDropout,
    HAS_LOADERS: hasLoaders,
    STAGES: stages,
    IS_ALIGNED: isAligned,
    USES_WGMMA: usesWgmma,
    WARPS: warps,
    WARP_ROWS: warpRows,
    STEP_ROWS: stepRows,
    SHARED_BYTES: sharedBytes,
  };
  // A draft is tens of times slower, which one launch over long sequences can't afford. That of wgmma saves little.
  const hasDraft = !usesWgmma && extent !== "long";
  const file = memoized(filesByMacros, `${isBackward} ${hasDraft} ${Object.values(macros)}`, () => ({
    hasDraft,
    text: withMacros(macros, isBackward ? ATTENTION_BACKWARD : ATTENTION) + (hasDropout ? RANDOM : ""),
  }));
  return {
    file,
    hasLoaders,
    threads: (warps + (hasLoaders ? LOADER_WARPS : 0)) * TARGET.subgroupSize,
    blockRows: warps * warpRows,
    stepRows,
    sharedBytes,
  };
}

/** Gives the variant for a call whose operands of the problem's dtype are `tensors`. */
export type Chooser = (
  work: Pick<Attention, "batch" | "heads" | "keyHeads" | "queries" | "keys">,
  tensors: readonly Strided[],
) => Variant;

export function chooserFor(gpu: Device, problem: Problem): Chooser {
  const variants: Variant[] = [];
  return ({ batch, heads, keyHeads, queries, keys }, tensors) => {
    const hasManyRows =
      batch * keyHeads * Math.floor((queries * heads) / keyHeads / LARGE_BLOCK) >= gpu.multiprocessors;
    const isAligned = tensors.every(hasAlignedRows);
    const isLong = Math.min(queries, keys) >= LONG_SEQUENCE && isAligned && !tensors.some(repeats);
    const extent = !hasManyRows ? "small" : isLong ? "long" : "large";
    const index = 2 * EXTENTS.indexOf(extent) + Number(isAligned);
    variants[index] ??= variantOf(gpu, problem, extent, isAligned);
    return variants[index];
  };
}
