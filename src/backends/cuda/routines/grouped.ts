// Grouped products in one launch, with offsets that stay on the device. Calls that these kernels don't take are run group
// by group: those whose lines don't start at vectors, and those so large that cuBLAS is worth the wait for the offsets.

import { memoized } from "../../../base/arrays.js";
import { bytesPerElement, type DType, isHalf } from "../../../base/dtype.js";
import { allowsTf32 } from "../../../device/precision.js";
import type { Call, PlannedCall, Routine, Signature, Strided } from "../../../device/routine.js";
import { estimate } from "../../../ir/node.js";
import type { Grouped } from "../../../primitives/index.js";
import { withMacros } from "../../c-family/macros.js";
import { ROW_BYTES, type TensorMap } from "../api/tensor-map.js";
import type { Grid } from "../batch.js";
import { addressOf } from "../gpu.js";
import GROUPED_GEMM from "../native/grouped-gemm.cu.js";
import { TARGET } from "../target.js";
import { type Device, gridFor, type Multiplier, multiplierFor, type Tiling, tilingMacros } from "./block-gemm.js";
import { gemvFor, MAX_ROWS } from "./gemv.js";
import { type Field, type KernelFile, type Library, TENSOR_CORE_CAPABILITY, THREADS } from "./library.js";

/** Their addresses are a kernel's parameters, of which there may be 4 KB. */
const MAX_STACKS = 448;
/** Up to so many rows in the average group, reading the matrices takes all the time. */
const GEMV_ROWS = 4;
/** From so many multiplications in the average group, the speed of cuBLAS makes up for a call of it for each. */
const LARGE_GROUP: Readonly<Record<Multiplier, number>> = { FMA: 2 ** 30, MMA: 2 ** 31, WGMMA: 2 ** 34 };

/** What the choice of a kernel goes by. */
type Layout = Omit<Strided, "memory">;
type Layouts = Record<"operands" | "results", readonly Layout[]>;

interface Launch {
  readonly file: KernelFile;
  readonly name: string;
  readonly grid: Grid;
  /** Those before the kernel's `Groups`. */
  fieldsOf(call: Call): Field[];
}

/** The sizes of the average group's product. In an outer product the groups' rows are the depth. */
export interface Product {
  readonly dtype: DType;
  readonly isOuter: boolean;
  readonly groups: number;
  readonly m: number;
  readonly n: number;
  readonly k: number;
}

function productOf({ operands: [{ dtype, shape }, offsets], results: [out] }: Layouts): Product {
  const groups = offsets.shape[0] - 1;
  const rows = Math.ceil(shape[0] / groups);
  return out.shape.length === 2
    ? { dtype, isOuter: false, groups, m: rows, n: out.shape[1], k: shape[1] }
    : { dtype, isOuter: true, groups, m: shape[1], n: out.shape[2], k: rows };
}

const startOf = ({ memory, offset, dtype }: Strided): number => addressOf(memory) + offset * bytesPerElement(dtype);

/** The most tiles of `tile` rows that so many groups can need. */
const mostTiles = (rows: number, groups: number, tile: number): number =>
  Math.min(rows, Math.floor((rows + groups * (tile - 1)) / tile));

function byGemv(gpu: Device, { operands: [a, , ...stacks] }: Layouts, { dtype, groups, n, k }: Product): Launch {
  const [batchStride, rowStride, columnStride] = stacks[0].strides;
  // The low bits of all offsets at once, for their alignment.
  const offset = stacks.reduce((bits, stack) => bits | stack.offset, 0);
  const operands = {
    a: { offset: a.offset, batchStride: 0, rowStride: a.strides[0], columnStride: 1 },
    b: { offset, batchStride, rowStride, columnStride },
  };
  const { file, strips, x } = gemvFor(gpu, { dtype, outDtype: dtype, n, k, ...operands }, stacks.length);
  const sizes = [a.strides[0], rowStride, columnStride, n, k, strips, MAX_ROWS];
  return {
    file,
    name: "gemv",
    grid: { blocks: mostTiles(a.shape[0], groups, MAX_ROWS) * strips, x, y: THREADS / x },
    fieldsOf: ({ operands, results }) => [startOf(operands[0]), startOf(results[0]), ...sizes],
  };
}

/** The largest tile that the groups fill, and of which there are enough for the device. */
export function tilingOf(gpu: Device, { dtype, groups, m, n }: Product, mayBeBulk: boolean): Tiling {
  const multiplier = multiplierFor(gpu, dtype, allowsTf32());
  const tile = (rows: number, columns: number, stages: number, resident: number, isBulk = false): Tiling => {
    return { multiplier, isBulk, rows, columns, warps: rows / 16, stages, resident };
  };
  const tall = multiplier === "WGMMA" && mayBeBulk ? tile(128, 256, 4, 1, true) : tile(128, 128, 3, 2);
  const larger = isHalf(dtype) ? [...(m > 64 ? [tall] : []), tile(64, 128, 4, 2)] : [];
  const suits = ({ rows, columns }: Tiling): boolean =>
    2 * n > columns && groups * Math.ceil(m / rows) * Math.ceil(n / columns) >= gpu.multiprocessors;
  return larger.find(suits) ?? tile(64, 64, 4, isHalf(dtype) ? 3 : 2);
}

const files = new Map<string, KernelFile>();

export function groupedGemmFile(dtype: DType, tiling: Tiling, transposed: [a: boolean, b: boolean], stacks: number) {
  return memoized(files, `${dtype} ${Object.values(tiling)} ${transposed} ${stacks}`, () => ({
    text: withMacros({ ...tilingMacros(dtype, tiling, ...transposed), STACKS: stacks }, GROUPED_GEMM),
  }));
}

/** An operand as it lies in memory: `rows` of contiguous `columns`. If it `isTransposed`, the rows are the depth. */
interface Stored {
  readonly rows: number;
  readonly columns: number;
  readonly stride: number;
  readonly isTransposed: boolean;
}

/** Of a matrix, or of the matrices in a stack. `depth` is -2 or -1. */
function storedOf({ shape, strides }: Layout, depth: number): Stored {
  const [outer, inner] = strides.at(-1) === 1 ? [-2, -1] : [-1, -2];
  const [rows, columns, stride] = [shape.at(outer), shape.at(inner), strides.at(outer)] as number[];
  return { rows, columns, stride, isTransposed: outer === depth };
}

/** The fields that native/grouped-gemm.cu has with `IS_BULK`. */
function mapFields({ operands }: Call, tiling: Tiling, a: Stored, b: Stored): Field[] {
  const elementBytes = bytesPerElement(operands[0].dtype);
  const reach = a.rows * Math.max(a.stride, b.stride) * elementBytes;
  const origin = Math.min(...operands.toSpliced(1, 1).map(startOf)) - reach;
  const band = ROW_BYTES / elementBytes;
  const mapOf = ({ rows, columns, stride, isTransposed }: Stored, lines: number): TensorMap => ({
    address: origin,
    elementBytes,
    sizes: [columns, rows, 2 ** 28, 2 ** 16],
    strides: [stride, 16 / elementBytes, 2 ** 32 / elementBytes],
    box: [band, isTransposed ? band : lines, 1, 1],
  });
  return [mapOf(a, tiling.rows), mapOf(b, tiling.columns), origin, a.rows];
}

function byGemm(gpu: Device, { operands, results }: Layouts, product: Product): Launch {
  const { dtype, isOuter, groups, m, n, k } = product;
  const [a, b] = [storedOf(operands[0], isOuter ? -2 : -1), storedOf(operands[2], -2)];
  const tiling = tilingOf(gpu, product, k > 0 && a.stride > 0 && b.stride > 0);
  const down = isOuter ? groups * Math.ceil(m / tiling.rows) : mostTiles(a.rows, groups, tiling.rows);
  const mostBlocks = tiling.isBulk ? tiling.resident * gpu.multiprocessors : Infinity;
  const stacks = isOuter ? results.length : operands.length - 2;
  return {
    file: groupedGemmFile(dtype, tiling, [a.isTransposed, b.isTransposed], stacks),
    name: "grouped_gemm",
    grid: gridFor(tiling, Math.min(down * Math.ceil(n / tiling.columns), mostBlocks)),
    fieldsOf: (call) => [
      ...(tiling.isBulk ? mapFields(call, tiling, a, b) : []),
      ...[call.operands[0], isOuter ? call.operands[2] : call.results[0]].map(startOf),
      ...[a.stride, b.stride, m, n, k],
    ],
  };
}

/** Whether each line starts at a vector, in the result too. */
function isAligned({ operands }: Layouts, { dtype, n }: Product): boolean {
  const isWhole = (elements: number) => (elements * bytesPerElement(dtype)) % TARGET.vectorBytes === 0;
  const startsVectors = ({ offset, strides }: Layout) =>
    isWhole(offset) && strides.every((stride, dim) => dim === strides.lastIndexOf(1) || isWhole(stride));
  return isWhole(n) && operands.every((operand, i) => i === 1 || startsVectors(operand));
}

function launchFor(gpu: Device, call: Layouts): Launch | undefined {
  const [[rows, , first, ...others], product] = [call.operands, productOf(call)];
  const { dtype, isOuter, groups, m, n, k } = product;
  if (others.some(({ strides }) => strides[1] !== first.strides[1] || strides[2] !== first.strides[2]))
    return undefined;
  const multiplier = multiplierFor(gpu, dtype, allowsTf32());
  const canTile = gpu.capability >= TENSOR_CORE_CAPABILITY && isAligned(call, product);
  const hasFewRows = !isOuter && rows.shape[0] <= Math.max(MAX_ROWS, groups * (canTile ? GEMV_ROWS : MAX_ROWS));
  // Hopper multiplies a tile that is nearly empty in less time than it takes to load it.
  const busyTiles = Math.min(rows.shape[0], groups) * Math.ceil(n / 128);
  const streams = canTile && multiplier === "WGMMA" && busyTiles >= gpu.multiprocessors;
  if (hasFewRows && !streams) return byGemv(gpu, call, product);
  return canTile && m * n * k < LARGE_GROUP[multiplier] ? byGemm(gpu, call, product) : undefined;
}

function likelyLayouts({ operands, results }: PlannedCall): Layouts {
  const likely = ({ dtype, shape, strides }: PlannedCall["operands"][number]): Layout => {
    return { dtype, offset: 0, shape: shape.map((size) => estimate(size)), strides: strides.map((by) => estimate(by)) };
  };
  return { operands: operands.map(likely), results: results.map(likely) };
}

/** For `groupedMatmul` and `groupedOuter`. */
export function grouped({ attributes }: Signature<Grouped>, library: Library): Routine | undefined {
  if (attributes.stacks > MAX_STACKS) return undefined;
  return {
    maxUncountedRows: Infinity,
    prepare(_, planned) {
      const launch = launchFor(library.gpu, likelyLayouts(planned));
      if (launch) library.prefetch(launch.file);
    },
    accepts: (call) => launchFor(library.gpu, call) !== undefined,
    run(call) {
      const { operands, results } = call;
      const { file, name, grid, fieldsOf } = launchFor(library.gpu, call) as Launch;
      const stacks = productOf(call).isOuter ? results : operands.slice(2);
      const groups = [startOf(operands[1]), attributes.groups, stacks[0].strides[0], ...stacks.map(startOf)];
      const [reads, writes] = [operands, results].map((tensors) => tensors.map(({ memory }) => memory));
      library.launch(file, name, grid, [...fieldsOf(call), ...groups], { reads, writes });
    },
  };
}
