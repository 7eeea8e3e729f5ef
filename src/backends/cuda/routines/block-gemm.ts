// Which variant of native/block-gemm.cuh a product gets: how it multiplies, its tile, and the stages of its pipeline.

import { type DType, isHalf } from "../../../base/dtype.js";
import { environment } from "../../../base/environment.js";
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
}

/** What a step takes of each row or column. */
export const STEP_BYTES = 128;

export function multiplierFor({ capability }: Device, dtype: DType, allowsTf32: boolean): Multiplier {
  if (isHalf(dtype)) return capability === WGMMA_CAPABILITY ? "WGMMA" : "MMA";
  return dtype === "float32" && allowsTf32 ? "MMA" : "FMA";
}

/** Those of a stage's two barriers. */
const BARRIER_BYTES = 16;

const sharedBytesOf = ({ rows, columns, stages, isBulk }: Tiling): number =>
  stages * ((rows + columns) * STEP_BYTES + (isBulk ? BARRIER_BYTES : 0));

export const gridFor = (tiling: Tiling, blocks: number): Grid => ({
  blocks,
  x: (tiling.warps + Number(tiling.isBulk)) * TARGET.subgroupSize,
  y: 1,
  sharedBytes: sharedBytesOf(tiling),
});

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
  CACHE: `"${tiling.cache ?? "cg"}"`,
});

export interface Product {
  readonly dtype: DType;
  readonly multiplier: Multiplier;
  readonly areTransposed: boolean;
  /** Whether the copy engine can load the operands. */
  readonly mayBeBulk: boolean;
  readonly count: number;
  readonly rows: number;
  readonly columns: number;
}

export function tilingFor(gpu: Device, product: Product): Tiling {
  const { dtype, multiplier, areTransposed, mayBeBulk, count, rows, columns } = product;
  const forced = (globalThis as { TILING?: Tiling }).TILING;
  if (forced) return { ...forced, multiplier: forced.multiplier ?? multiplier };
  const isBulk = mayBeBulk && multiplier === "WGMMA" && environment("FULMEN_BULK") === "1";
  const small = { multiplier, isBulk, rows: 64, columns: 64, warps: 4, stages: 4, resident: 3 };
  if (dtype === "float64") return { ...small, resident: 2 };
  if (!areTransposed && count * Math.ceil(rows / 128) * Math.ceil(columns / 128) < gpu.multiprocessors) return small;
  if (columns <= 32 && !areTransposed) return { ...small, rows: 128, columns: 32, stages: 3 };
  if (columns <= 64) return { ...small, rows: 128, stages: 3 };
  return { ...small, rows: 128, columns: 128, warps: 8, stages: 3, resident: 2 };
}
