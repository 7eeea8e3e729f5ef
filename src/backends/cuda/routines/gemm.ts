// Small matmuls, whose time with cuBLAS would go into the call. Ours can be part of a graph, and needs no library.

import { bytesPerElement, type DType } from "../../../base/dtype.js";
import type { Macros } from "../../c-family/macros.js";
import type { Matmul } from "../../calls.js";
import type { Grid } from "../batch.js";
import { addressOf } from "../gpu.js";
import GEMM from "../native/gemm.cu.js";
import { gridOf, type KernelFile, type Library, template } from "./library.js";

/** The sides that a tile may have. */
const [MIN_SIDE, MAX_SIDE] = [16, 64];

/** The parameters of native/matmul.cuh. */
export const matmulMacros = (dtype: DType, outDtype: DType): Macros => ({ DTYPE: dtype, OUT_DTYPE: outDtype });

export const gemmFile = template(GEMM, matmulMacros, { hasDraft: true });

/** Queues a kernel that takes `MATMUL_PARAMETERS`. */
export function launchMatmul(library: Library, file: KernelFile, name: string, grid: Grid, work: Matmul): void {
  const { dtype, batch, m, n, k, a, b, out, rows } = work;
  const values: number[] = [];
  for (const { memory, offset, batchStride, rowStride, columnStride } of [a, b]) {
    values.push(addressOf(memory) + offset * bytesPerElement(dtype), batchStride, rowStride, columnStride);
  }
  values.push(addressOf(out), rows ? addressOf(rows.memory) + 8 * rows.offset : 0, batch, m, n, k);
  const reads = rows ? [a.memory, b.memory, rows.memory] : [a.memory, b.memory];
  library.launch(file, name, grid, values, { reads, writes: [out], mayBeIdle: rows !== undefined });
}

/** Whether the matmul is so small that the faster arithmetic of cuBLAS would not make up for calling it. */
export const isSmallGemm = ({ batch, m, n, k }: Pick<Matmul, "batch" | "m" | "n" | "k">): boolean =>
  k <= 2 ** 12 && batch * Math.max(m, MIN_SIDE) * Math.max(n, MIN_SIDE) * Math.max(k, 32) <= 2 ** 27;

export function smallGemm(library: Library, work: Matmul): void {
  const { dtype, outDtype, batch, m, n } = work;
  const tiles = (side: number): number => batch * Math.ceil(m / side) * Math.ceil(n / side);
  let side = MAX_SIDE;
  while (side > MIN_SIDE && (tiles(side) < library.gpu.multiprocessors || side >= 2 * Math.min(m, n))) side /= 2;
  launchMatmul(library, gemmFile(dtype, outDtype), "gemm", gridOf(tiles(side), (side / 4) ** 2), work);
}
