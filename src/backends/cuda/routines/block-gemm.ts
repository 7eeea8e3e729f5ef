// Which variant of native/block-gemm.cuh a product gets: how it multiplies, its tile, and the stages of its pipeline.

import { type DType, isHalf } from "../../../base/dtype.js";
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
});
