// Matmuls. Both operands are copied into float64 panels, so one inner loop serves every dtype and layout.

import { type DType, isHalf } from "../../base/dtype.js";
import { HALF_CODECS } from "../../base/half.js";
import type { Memory } from "../../device/backend.js";
import type { HostMemory } from "../../device/memory/host.js";
import type { Routine } from "../../device/routine.js";
import { type Matmul, type Matrices, matmulOf } from "../calls.js";

/** The side of the square of sums that the inner loop keeps in variables. */
const TILE = 4;
/** The elements of `b` that are packed at once, and stay in cache while every row of `a` goes by. */
const BLOCK_ELEMENTS = 2 ** 16;

type Floats = Float32Array | Float64Array | Uint16Array;

const floatsOf = (memory: Memory, dtype: DType): Floats => (memory as HostMemory).view(dtype) as Floats;

/** An operand as lines of `k` elements: the rows of `a`, or the columns of `b`. */
class Lines {
  readonly #decode: ((bits: number) => number) | undefined;

  constructor(
    readonly dtype: DType,
    readonly matrices: Matrices,
    readonly count: number,
    readonly lineStride: number,
    readonly stepStride: number,
  ) {
    this.#decode = isHalf(dtype) ? HALF_CODECS[dtype].decode : undefined;
  }

  /** Interleaves a tile's worth of lines into `panel`. The places of lines past the last keep what they held. */
  pack(panel: Float64Array, batch: number, first: number): void {
    const { matrices, lineStride, stepStride } = this;
    const elements = floatsOf(matrices.memory, this.dtype);
    const decode = this.#decode;
    for (let line = 0; line < Math.min(TILE, this.count - first); line++) {
      let from = matrices.offset + batch * matrices.batchStride + (first + line) * lineStride;
      for (let to = line; to < panel.length; to += TILE, from += stepStride) {
        panel[to] = decode ? decode(elements[from]) : elements[from];
      }
    }
  }
}

// biome-ignore format: the layout shows the tile
function multiplyPanels(a: Float64Array, b: Float64Array, tile: Float64Array): void {
  let s00 = 0, s01 = 0, s02 = 0, s03 = 0;
  let s10 = 0, s11 = 0, s12 = 0, s13 = 0;
  let s20 = 0, s21 = 0, s22 = 0, s23 = 0;
  let s30 = 0, s31 = 0, s32 = 0, s33 = 0;
  for (let i = 0; i < a.length; i += TILE) {
    const a0 = a[i], a1 = a[i + 1], a2 = a[i + 2], a3 = a[i + 3];
    const b0 = b[i], b1 = b[i + 1], b2 = b[i + 2], b3 = b[i + 3];
    s00 += a0 * b0; s01 += a0 * b1; s02 += a0 * b2; s03 += a0 * b3;
    s10 += a1 * b0; s11 += a1 * b1; s12 += a1 * b2; s13 += a1 * b3;
    s20 += a2 * b0; s21 += a2 * b1; s22 += a2 * b2; s23 += a2 * b3;
    s30 += a3 * b0; s31 += a3 * b1; s32 += a3 * b2; s33 += a3 * b3;
  }
  tile[0] = s00; tile[1] = s01; tile[2] = s02; tile[3] = s03;
  tile[4] = s10; tile[5] = s11; tile[6] = s12; tile[7] = s13;
  tile[8] = s20; tile[9] = s21; tile[10] = s22; tile[11] = s23;
  tile[12] = s30; tile[13] = s31; tile[14] = s32; tile[15] = s33;
}

/** One panel for `a` and `count` for `b`, out of one allocation. */
function createPanels(k: number, count: number): Float64Array[] {
  const length = TILE * k;
  const all = new Float64Array((1 + count) * length);
  return Array.from({ length: 1 + count }, (_, i) => all.subarray(i * length, (i + 1) * length));
}

const tile = new Float64Array(TILE * TILE);

/** Stops after each strip of the result. A block may move meanwhile, so no view of it is kept. */
function* multiply(work: Matmul): Generator<void> {
  const { dtype, outDtype, batch: batches, m: bound, n, k, a, b, out, rows: count } = work;
  const m = count ? Number((count.memory as HostMemory).view("int64")[count.offset]) : bound;
  if (m === 0) return;
  const rows = new Lines(dtype, a, m, a.rowStride, a.columnStride);
  const columns = new Lines(dtype, b, n, b.columnStride, b.rowStride);
  const encode = isHalf(outDtype) ? HALF_CODECS[outDtype].encode : undefined;
  const blockPanels = Math.ceil(Math.min(n, Math.max(BLOCK_ELEMENTS / k, 8 * TILE)) / TILE);
  const [rowPanel, ...columnPanels] = createPanels(k, blockPanels);

  const storeTile = (result: Floats, batch: number, top: number, left: number): void => {
    for (let i = 0; i < Math.min(TILE, m - top); i++) {
      for (let j = 0; j < Math.min(TILE, n - left); j++) {
        const sum = tile[i * TILE + j];
        result[(batch * m + top + i) * n + left + j] = encode ? encode(sum) : sum;
      }
    }
  };

  for (let batch = 0; batch < batches; batch++) {
    for (let left = 0; left < n; left += blockPanels * TILE) {
      const panels = Math.min(blockPanels, Math.ceil((n - left) / TILE));
      for (let panel = 0; panel < panels; panel++) columns.pack(columnPanels[panel], batch, left + panel * TILE);
      for (let top = 0; top < m; top += TILE) {
        const result = floatsOf(out, outDtype);
        rows.pack(rowPanel, batch, top);
        for (let panel = 0; panel < panels; panel++) {
          multiplyPanels(rowPanel, columnPanels[panel], tile);
          storeTile(result, batch, top, left + panel * TILE);
        }
        yield;
      }
    }
  }
}

export const matmul = (): Routine => ({
  maxUncountedRows: Infinity,
  run(call) {
    const { stream } = call;
    const strips = multiply(matmulOf(call));
    if (!stream.defers(true)) while (!strips.next().done);
    else
      stream.defer(async () => {
        while (!strips.next().done) if (stream.owesTurn) await stream.giveTurn();
      });
  },
});
