// Grouped products in one launch, with offsets that stay on the device. Calls that these kernels don't take are run group
// by group: those whose lines don't start at vectors, and those so large that cuBLAS is worth the wait for the offsets.

import { memoized } from "../../../base/arrays.js";
import { bytesPerElement, type DType } from "../../../base/dtype.js";
import { allowsTf32 } from "../../../device/precision.js";
import type { Call, Routine, Signature, Strided } from "../../../device/routine.js";
import type { Grouped } from "../../../primitives/index.js";
import { withMacros } from "../../c-family/macros.js";
import { ROW_BYTES, type TensorMap } from "../api/tensor-map.js";
import { addressOf } from "../gpu.js";
import GROUPED_GEMM from "../native/grouped-gemm.cu.js";
import { TARGET } from "../target.js";
import { type Device, gridFor, multiplierFor, type Tiling, tilingMacros } from "./block-gemm.js";
import { gemvFor, MAX_ROWS } from "./gemv.js";
import { type Field, type KernelFile, type Library, TENSOR_CORE_CAPABILITY, THREADS } from "./library.js";

/** Their addresses are a kernel's parameters, of which there may be 4 KB. */
const MAX_STACKS = 480;
/** Up to so many rows in the average group, reading the matrices takes all the time. */
const GEMV_ROWS = 4;
/** From so many multiplications in the average group, one of them fills the device for longer than a call takes. */
const LARGE_GROUP = 2 ** 34;

const startOf = ({ memory, offset, dtype }: Strided): number => addressOf(memory) + offset * bytesPerElement(dtype);

/** The fields of `Groups` in native/groups.cuh. */
const groupsFields = (offsets: Strided, stacks: readonly Strided[]): number[] => [
  startOf(offsets),
  offsets.shape[0] - 1,
  stacks[0].strides[0],
  ...stacks.map(startOf),
];

const usesOf = ({ operands, results }: Call) => ({
  reads: operands.map(({ memory }) => memory),
  writes: results.map(({ memory }) => memory),
});

const vectorOf = (dtype: DType): number => TARGET.vectorBytes / bytesPerElement(dtype);

/** Whether each line starts at a vector. */
function isAligned({ dtype, offset, strides }: Strided): boolean {
  const [vector, unit] = [vectorOf(dtype), strides.lastIndexOf(1)];
  return offset % vector === 0 && strides.every((stride, dim) => dim === unit || stride % vector === 0);
}

/** The most tiles of `tile` rows that so many groups can need. */
const mostTiles = (rows: number, groups: number, tile: number): number =>
  Math.min(rows, Math.floor((rows + groups * (tile - 1)) / tile));

/** The sizes of the average group's product. */
export interface Product {
  readonly dtype: DType;
  readonly groups: number;
  readonly m: number;
  readonly n: number;
  readonly k: number;
}

export function tilingOf(gpu: Device, { dtype, groups, m, n }: Product): Tiling {
  const multiplier = multiplierFor(gpu, dtype, allowsTf32());
  const isSmall = m <= 64 || groups * Math.ceil(m / 128) * Math.ceil(n / 128) < gpu.multiprocessors;
  if (isSmall || dtype === "float64")
    return { multiplier, isBulk: false, rows: 64, columns: 64, warps: 4, stages: 4, resident: 2 };
  return { multiplier, isBulk: false, rows: 128, columns: 128, warps: 8, stages: 3, resident: 2 };
}

const files = new Map<string, KernelFile>();

export function groupedGemmFile(dtype: DType, tiling: Tiling, transposed: [a: boolean, b: boolean], stacks: number) {
  return memoized(files, `${dtype} ${Object.values(tiling)} ${transposed} ${stacks}`, () => ({
    text: withMacros({ ...tilingMacros(dtype, tiling, ...transposed), STACKS: stacks }, GROUPED_GEMM),
  }));
}

function suitsGemm({ gpu }: Library, { operands }: Call, { dtype, m, n, k }: Product): boolean {
  const isWhole = n % vectorOf(dtype) === 0 && operands.toSpliced(1, 1).every(isAligned);
  const isLarge = m * n * k >= LARGE_GROUP;
  return gpu.capability >= TENSOR_CORE_CAPABILITY && !isLarge && isWhole;
}

function productOf({ operands: [{ dtype, shape }], results: [out], attributes: { groups } }: Call<Grouped>): Product {
  const rows = Math.ceil(shape[0] / groups);
  return out.shape.length === 2
    ? { dtype, groups, m: rows, n: out.shape[1], k: shape[1] }
    : { dtype, groups, m: shape[1], n: out.shape[2], k: rows };
}

const suitsGemv = ({ operands: [rows], attributes: { groups } }: Call<Grouped>): boolean =>
  rows.shape[0] <= Math.max(MAX_ROWS, GEMV_ROWS * groups);

function multiplyByGemv(library: Library, call: Call<Grouped>): void {
  const [[a, offsets, ...stacks], [out]] = [call.operands, call.results];
  const { dtype, groups, n, k } = productOf(call);
  const [spacing, rowStride, columnStride] = stacks[0].strides;
  // The low bits of all offsets at once, for their alignment.
  const offset = stacks.reduce((bits, stack) => bits | stack.offset, 0);
  const work = {
    dtype,
    outDtype: dtype,
    n,
    k,
    a: { offset: a.offset, batchStride: 0, rowStride: a.strides[0], columnStride: 1 },
    b: { offset, batchStride: spacing, rowStride, columnStride },
  };
  const { file, strips, x } = gemvFor(library.gpu, work, stacks.length);
  const grid = { blocks: mostTiles(a.shape[0], groups, MAX_ROWS) * strips, x, y: THREADS / x };
  const sizes = [a.strides[0], rowStride, columnStride, n, k, strips, MAX_ROWS];
  library.launch(
    file,
    "gemv",
    grid,
    [startOf(a), startOf(out), ...sizes, ...groupsFields(offsets, stacks)],
    usesOf(call),
  );
}

/** An operand as it lies in memory: `rows` of contiguous `columns`. If it `isTransposed`, the rows are the depth. */
interface Stored {
  readonly rows: number;
  readonly columns: number;
  readonly stride: number;
  readonly isTransposed: boolean;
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

/** Either product. The second operand of the kernel is `other` or `stacks`, and its result is the other of the two. */
function launchGemm(
  library: Library,
  call: Call<Grouped>,
  other: Strided,
  stacks: readonly Strided[],
  b: Stored,
): void {
  const [[rows, offsets], product] = [call.operands, productOf(call)];
  const { dtype, groups, m, n, k } = product;
  const isOuter = stacks === call.results;
  const a = { rows: rows.shape[0], columns: rows.shape[1], stride: rows.strides[0], isTransposed: isOuter };
  const tiling = tilingOf(library.gpu, product);
  const down = isOuter ? groups * Math.ceil(m / tiling.rows) : mostTiles(a.rows, groups, tiling.rows);
  const fields = [
    ...(tiling.isBulk ? mapFields(call, tiling, a, b) : []),
    ...[startOf(rows), startOf(other), a.stride, b.stride, m, n, k],
    ...groupsFields(offsets, stacks),
  ];
  const file = groupedGemmFile(dtype, tiling, [isOuter, b.isTransposed], stacks.length);
  library.launch(file, "grouped_gemm", gridFor(tiling, down * Math.ceil(n / tiling.columns)), fields, usesOf(call));
}

function multiplyByGemm(library: Library, call: Call<Grouped>): void {
  const stacks = call.operands.slice(2);
  const [[, k, n], [, rowStride, columnStride]] = [stacks[0].shape, stacks[0].strides];
  const b =
    columnStride === 1
      ? { rows: k, columns: n, stride: rowStride, isTransposed: true }
      : { rows: n, columns: k, stride: columnStride, isTransposed: false };
  launchGemm(library, call, call.results[0], stacks, b);
}

export function groupedMatmul({ attributes }: Signature<Grouped>, library: Library): Routine<Grouped> | undefined {
  if (attributes.stacks > MAX_STACKS) return undefined;
  const areAlike = ({ operands: [, , first, ...others] }: Call) =>
    others.every(({ strides }) => strides[1] === first.strides[1] && strides[2] === first.strides[2]);
  return {
    maxUncountedRows: Infinity,
    accepts: (call) => areAlike(call) && (suitsGemv(call) || suitsGemm(library, call, productOf(call))),
    run: (call) => (suitsGemv(call) ? multiplyByGemv : multiplyByGemm)(library, call),
  };
}

export function groupedOuter({ attributes }: Signature<Grouped>, library: Library): Routine<Grouped> | undefined {
  if (attributes.stacks > MAX_STACKS) return undefined;
  return {
    accepts: (call) => suitsGemm(library, call, productOf(call)),
    run(call) {
      const { shape, strides } = call.operands[2];
      const b = { rows: shape[0], columns: shape[1], stride: strides[0], isTransposed: true };
      launchGemm(library, call, call.operands[2], call.results, b);
    },
  };
}
