// The tiles of a convolution's products, and how a weight's gradient is split among blocks.

import { type DType, isHalf } from "../../../../base/dtype.js";
import { allowsTf32 } from "../../../../device/precision.js";
import { WGMMA_CAPABILITY } from "../../modules.js";
import { type Device, multiplierFor, type Tiling } from "../block-gemm.js";

/** A block spends about so many steps' time on its start, and on sums that are stored and read again. */
const STEPS_AROUND_A_SPLIT = 16;
/** More blocks than so many times what the device holds would only make more partial sums. */
const MAX_WAVES = 3;

/** So many products of a matrix with `rows` and one with `columns`. */
export interface Product {
  readonly dtype: DType;
  readonly makesWeight: boolean;
  /** Whether the operands can have tensor maps. */
  readonly isMappable: boolean;
  /** Whether neighbouring rows share much of their memory. */
  readonly overlaps: boolean;
  readonly count: number;
  readonly rows: number;
  readonly columns: number;
}

export const tilesOf = ({ count, rows, columns }: Product, tile: Pick<Tiling, "rows" | "columns">): number =>
  count * Math.ceil(rows / tile.rows) * Math.ceil(columns / tile.columns);

export function tilingFor(gpu: Device, product: Product): Tiling {
  const { dtype, makesWeight, isMappable, overlaps, columns } = product;
  const isBulk = isMappable && gpu.capability === WGMMA_CAPABILITY;
  const usual = multiplierFor(gpu, dtype, allowsTf32());
  // With TF32, wgmma can't transpose, and needs the copy engine to round.
  const multiplier = usual === "MMA" && isBulk && !makesWeight ? "WGMMA" : usual;
  const tile = (rows: number, columns: number, warps: number, stages: number, resident: number): Tiling => {
    return { multiplier, isBulk, rows, columns, warps, stages, resident };
  };
  if (dtype === "float64") return tile(64, 64, 4, 4, 2);
  if (!makesWeight && columns <= 32) return tile(128, 32, 4, 3, 3);
  if (!makesWeight && tilesOf(product, { rows: 128, columns: 128 }) < gpu.multiprocessors) return tile(64, 64, 4, 4, 3);
  if (!isHalf(dtype)) return tile(128, 64, 4, 3, 2);
  // The copy engine is slow for a box that hangs out of its tensor.
  if (Math.ceil(columns / 64) % 2 === 0) return tile(128, 128, 8, 3, 2);
  if (isBulk) return tile(128, 64, makesWeight ? 4 : 8, 4, 2);
  if (overlaps && multiplier === "WGMMA") return makesWeight ? tile(256, 64, 8, 3, 1) : tile(128, 64, 4, 2, 4);
  return tile(128, 64, 4, 3, 3);
}

/** Splits `steps` so that the blocks fill whole waves. */
export function stepsPerSplitFor(gpu: Device, tiling: Tiling, tiles: number, steps: number): number {
  const wave = tiling.resident * gpu.multiprocessors;
  let [best, least] = [steps, Infinity];
  for (let waves = 1; waves <= MAX_WAVES; waves++) {
    const splits = Math.max(Math.floor((waves * wave) / tiles), 1);
    const each = Math.max(Math.ceil(steps / splits), STEPS_AROUND_A_SPLIT);
    const time = Math.ceil((tiles * splits) / wave) * (each + STEPS_AROUND_A_SPLIT);
    if (time < least) [best, least] = [each, time];
  }
  return best;
}
