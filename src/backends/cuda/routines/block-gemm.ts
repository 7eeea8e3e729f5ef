// Which variant of native/block-gemm.cuh a product gets: how it multiplies, its tile, and the stages of its pipeline.

import { type DType, isHalf } from "../../../base/dtype.js";
import { allowsTf32 } from "../../../device/precision.js";
import type { Macros } from "../../c-family/macros.js";
import type { Grid } from "../batch.js";
import type { Gpu } from "../gpu.js";
import { WGMMA_CAPABILITY } from "../modules.js";
import { TARGET } from "../target.js";

export type Device = Pick<Gpu, "capability" | "multiprocessors" | "maxSharedBytes">;
export type Multiplier = "FMA" | "MMA" | "WGMMA";

export interface Tiling {
  readonly multiplier: Multiplier;
  readonly rows: number;
  readonly columns: number;
  readonly warps: number;
  readonly stages: number;
  /** How many blocks share a multiprocessor. */
  readonly resident: number;
  /** Whether the copy engine loads the stages. */
  readonly isBulk: boolean;
  readonly inFlight?: number;
  readonly cache?: string;
  readonly extra?: string;
}

/** What a step takes of each row or column. */
export const STEP_BYTES = 128;

export function multiplierFor({ capability }: Device, dtype: DType, allowsTf32: boolean): Multiplier {
  if (isHalf(dtype)) return capability === WGMMA_CAPABILITY ? "WGMMA" : "MMA";
  return dtype === "float32" && allowsTf32 ? "MMA" : "FMA";
}

/** Those of a stage's two barriers. */
const BARRIER_BYTES = 16;
const STAGE_ALIGNMENT = 1024;

/** A kernel may put other things in the place of a stage, which then has `leastBytes`. */
export function gridFor({ rows, columns, warps, stages, isBulk }: Tiling, blocks: number, leastBytes = 0): Grid {
  const stageBytes = Math.max((rows + columns) * STEP_BYTES, Math.ceil(leastBytes / STAGE_ALIGNMENT) * STAGE_ALIGNMENT);
  const sharedBytes = stages * (stageBytes + (isBulk ? BARRIER_BYTES : 0));
  return { blocks, x: (warps + Number(isBulk)) * TARGET.subgroupSize, y: 1, sharedBytes };
}

export const tilingMacros = (dtype: DType, tiling: Tiling, isATransposed: boolean, isBTransposed: boolean): Macros => ({
  DTYPE: dtype,
  IS_HALF: isHalf(dtype),
  PTX_TYPE: dtype === "float16" ? '"f16"' : '"bf16"',
  MULTIPLIER: tiling.multiplier,
  A_TRANSPOSED: isATransposed,
  B_TRANSPOSED: isBTransposed,
  IS_BULK: tiling.isBulk,
  TILE_ROWS: tiling.rows,
  TILE_COLUMNS: tiling.columns,
  WARPS: tiling.warps,
  STAGES: tiling.stages,
  RESIDENT_BLOCKS: tiling.resident,
  IN_FLIGHT: tiling.inFlight ?? Number(tiling.isBulk && tiling.multiplier === "WGMMA"),
  CACHE: `"${(tiling.cache ?? "cgcg").slice(0, 2)}"`,
  B_CACHE: `"${(tiling.cache ?? "cgca").slice(-2)}"`,
});

/** So many products of a matrix with `rows` and one with `columns`. */
export interface Product {
  readonly dtype: DType;
  /** Whether both operands lie along their lines, and the depth can be split among blocks. */
  readonly areTransposed: boolean;
  /** Whether the operands can have tensor maps. */
  readonly mayBeBulk: boolean;
  readonly count: number;
  readonly rows: number;
  readonly columns: number;
}

export function tilingFor(gpu: Device, product: Product): Tiling {
  const { dtype, areTransposed, mayBeBulk, count, rows, columns } = product;
  const forced = (globalThis as { TILING?: Tiling }).TILING;
  const isBulk = forced
    ? forced.isBulk
    : mayBeBulk && gpu.capability === WGMMA_CAPABILITY;
  const usual = multiplierFor(gpu, dtype, allowsTf32());
  // With TF32, wgmma can't transpose, and needs the copy engine to round.
  const multiplier = usual === "MMA" && isBulk && !areTransposed ? "WGMMA" : usual;
  if (forced) return { ...forced, multiplier: forced.multiplier ?? multiplier };
  const tile = (rows: number, columns: number, warps: number, stages: number, resident: number): Tiling => {
    return { multiplier, isBulk, rows, columns, warps, stages, resident };
  };
  if (dtype === "float64") return tile(64, 64, 4, 4, 2);
  if (columns <= 32 && !areTransposed) return tile(128, 32, 4, 3, 3);
  if (!areTransposed && count * Math.ceil(rows / 128) * Math.ceil(columns / 128) < gpu.multiprocessors)
    return tile(64, 64, 4, 4, 3);
  if (multiplier !== "WGMMA" && !isHalf(dtype)) return tile(128, 64, 4, 3, 2);
  if (Math.ceil(columns / 64) % 2 === 0) return tile(128, 128, 8, 3, 2);
  return areTransposed && isBulk ? tile(64, 64, 4, 4, 3) : tile(128, 64, 4, 3, 3);
}
