// Chooses how a matrix product of any kind is computed: by which algorithm, in what tiles, and in how many parts of the depth.

import { memoized } from "../../../base/arrays.js";
import type { DType } from "../../../base/dtype.js";
import type { Memory } from "../../../device/backend.js";
import type { Addend, Epilogue } from "../../../device/routine.js";
import GEMM from "../native/gemm.wgsl.js";
import GEMV from "../native/gemv.wgsl.js";
import SUM_PARTS from "../native/sum-parts.wgsl.js";
import type { Queue } from "./queue.js";
import type { Binding, Dispatch } from "./variant.js";

/** Matrices whose *lines* are the rows of the left factor, or the columns of the right one. */
export interface Factor {
  readonly dtype: DType;
  readonly memories: readonly Memory[];
  readonly offset: number;
  /** Those of the matrices, of the lines and of the depth. */
  readonly strides: readonly [number, number, number];
  /** Which way its vectors lie, if that is not for the strides to say. */
  readonly isAlongDepth?: boolean;
  /** Whether it is read element by element. */
  readonly isGathered?: boolean;
}

/** An addend of which each element serves so many of the result. */
export type RepeatedAddend = Addend & { readonly repeat: number };

/** A problem of native/product.wgsl, with its own constants, buffers and arguments. */
export interface Product extends Partial<Pick<Dispatch, "buffers" | "args">> {
  readonly source: Dispatch["source"];
  readonly constants?: Readonly<Record<string, number | boolean>>;
  /** Where only the device knows the sizes, these are those of the average matrix, or bounds. */
  readonly batch: number;
  readonly m: number;
  readonly n: number;
  readonly k: number;
  readonly a: Factor;
  readonly b: Factor;
  readonly out: readonly Memory[];
  readonly outDtype: DType;
  readonly addends: readonly RepeatedAddend[];
  /** Where only the device knows the sizes: how many tiles of so many rows there may be. */
  mostTiles?(rows: number): number;
}

interface Tiling {
  readonly algorithm: Dispatch["source"];
  readonly constants: Dispatch["constants"] & { readonly TILE_ROWS: number; readonly TILE_COLUMNS: number };
  /** A part of the depth is a multiple of this. */
  readonly leastDepth: number;
}

const SOURCES = {
  gemm: { name: "gemm", text: GEMM },
  gemv: { name: "gemv", text: GEMV },
  sumParts: { name: "sum parts", text: SUM_PARTS },
};

function squares(side: number, blocks: number): Tiling {
  const constants = { THREADS: (side / 4 / blocks) ** 2, TILE_ROWS: side, TILE_COLUMNS: side, BLOCKS: blocks };
  return { algorithm: SOURCES.gemm, constants, leastDepth: 128 };
}

/** More sums in a thread make for fewer loads, and for fewer threads. */
const [SMALL_TILES, LARGE_TILES, LARGE_BLOCKS] = [squares(32, 1), squares(64, 1), squares(64, 2)];
/** Up to so many rows, reading the right factor takes all the time. */
const GEMV_ROWS = 8;

/** So many workgroups keep a GPU busy. WebGPU does not tell, so this suits a large one. */
const BUSY = 128;
const MOST_PART_DEPTH = 2 ** 16;

function strips(threads: number, rows: number, lanes: number): Tiling {
  const constants = { THREADS: threads, TILE_ROWS: rows, TILE_COLUMNS: (4 * threads) / lanes };
  return { algorithm: SOURCES.gemv, constants, leastDepth: 4096 };
}

/** An adapter in software takes a second to compile each variant, and gains nothing from workgroup memory. */
const IN_SOFTWARE = strips(16, 4, 1);

function gemvTiling({ batch, m, n, k }: Product): Tiling {
  // Fewer lanes have less to add up at the end, and more make more workgroups.
  const suits = (lanes: number) => k < 16 * lanes || (lanes >= 16 && batch * n * lanes >= 1024 * BUSY);
  const lanes = [1, 4, 16].find(suits) ?? 64;
  return strips(Math.min(64 * lanes, 256), m === 1 ? 1 : 4, lanes);
}

function tilingOf(product: Product): Tiling {
  const { batch, m, n, k } = product;
  if (m <= GEMV_ROWS) return gemvTiling(product);
  const count = batch * Math.ceil(m / 64) * Math.ceil(n / 64);
  if (m <= 32 || n <= 32 || count * Math.max(k / 256, 1) < BUSY) return SMALL_TILES;
  return count >= 4 * BUSY ? LARGE_BLOCKS : LARGE_TILES;
}

/** The depth is split where there are few `tiles`, and where one sum would be very long. */
function partDepthOf(k: number, tiles: number, least: number): number {
  const wanted = 2 * tiles > BUSY ? 1 : Math.ceil((2 * BUSY) / tiles);
  return Math.min(least * Math.max(Math.ceil(k / wanted / least), 1), MOST_PART_DEPTH);
}

const isWhole = (...counts: number[]): boolean => counts.every((count) => count % 4 === 0);

function bindingOf(factor: Factor, isAlongDepth: boolean, lines: number, depth: number): Binding {
  const { dtype, memories, offset, strides, isGathered } = factor;
  const [length, step, pitch] = isAlongDepth ? [depth, strides[2], strides[1]] : [lines, strides[1], strides[2]];
  return { memories, dtype, isAligned: !isGathered && step === 1 && isWhole(offset, strides[0], length, pitch) };
}

const liesAlongDepth = ({ isAlongDepth, strides }: Factor): boolean => isAlongDepth ?? strides[2] === 1;

const NO_ADDEND: Binding = { memories: [], dtype: "float32", isAligned: true };

/** The buffers and arguments of native/result.wgsl. */
function resultOf(out: readonly Memory[], dtype: DType, n: number, addends: readonly RepeatedAddend[]) {
  const bind = (addend?: RepeatedAddend): Binding =>
    addend
      ? { memories: [addend.memory], dtype: addend.dtype, isAligned: addend.repeat === 1 && isWhole(addend.offset, n) }
      : NO_ADDEND;
  const place = (addend?: RepeatedAddend) => (addend ? [addend.offset, addend.repeat, addend.length] : []);
  return {
    buffers: {
      out: { memories: out, isWritten: true, dtype, isAligned: isWhole(n) },
      first: bind(addends[0]),
      second: bind(addends[1]),
    },
    args: { first: place(addends[0]), second: place(addends[1]) },
  };
}

/** `own`, and what an epilogue adds to a result with `n` columns if that is all it does. It then counts as applied. */
export function withAddends(own: readonly RepeatedAddend[], epilogue: Epilogue | undefined, n: number) {
  const added = epilogue?.addends;
  if (!added || epilogue.launch.isWrite || own.length + added.length > 2) return own;
  if (added.some(({ dtype, length }) => length % n !== 0 || dtype === "float64")) return own;
  epilogue.isApplied = true;
  return [...own, ...added.map(({ dtype, memory, offset, length }) => ({ dtype, memory, offset, length, repeat: 1 }))];
}

const joined = new Map<string, Dispatch["source"]>();

export function multiply(queue: Queue, product: Product): void {
  const { batch, m, n, k, a, b, out, outDtype, addends, source, mostTiles } = product;
  const { algorithm, constants, leastDepth } = queue.adapter.isSoftware ? IN_SOFTWARE : tilingOf(product);
  const down = mostTiles?.(constants.TILE_ROWS) ?? batch * Math.ceil(m / constants.TILE_ROWS);
  const count = down * Math.ceil(n / constants.TILE_COLUMNS);
  const partDepth = mostTiles ? Infinity : partDepthOf(k, count, leastDepth);
  const [parts, elements] = [Math.max(Math.ceil(k / partDepth), 1), batch * m * n];
  const [aAlongDepth, bAlongDepth] = [algorithm === SOURCES.gemv || liesAlongDepth(a), liesAlongDepth(b)];
  const name = `${source.name} by ${algorithm.name}`;
  const split = { n, parts, part_stride: elements };

  const launch = (result: ReturnType<typeof resultOf>): void =>
    queue.launch({
      source: memoized(joined, name, () => ({ name, text: `${source.text}\n${algorithm.text}` })),
      constants: { ...constants, ...product.constants, A_ALONG_DEPTH: aAlongDepth, B_ALONG_DEPTH: bAlongDepth },
      buffers: {
        a: bindingOf(a, aAlongDepth, m, k),
        b: bindingOf(b, bAlongDepth, n, k),
        ...product.buffers,
        ...result.buffers,
      },
      args: {
        m,
        k,
        ...split,
        part_depth: parts > 1 ? partDepth : 2 ** 32 - 1,
        a_offset: a.offset,
        b_offset: b.offset,
        a_strides: a.strides,
        b_strides: b.strides,
        ...product.args,
        ...result.args,
      },
      workgroups: count * parts,
    });

  const result = resultOf(out, outDtype, n, addends);
  if (parts === 1) launch(result);
  else
    queue.withScratch(4 * parts * elements, (sums) => {
      launch(resultOf([sums], "float32", n, []));
      queue.launch({
        source: SOURCES.sumParts,
        constants: { THREADS: 64 },
        buffers: { sums: { memories: [sums], dtype: "float32", isAligned: isWhole(n) }, ...result.buffers },
        args: { ...split, ...result.args },
        workgroups: Math.ceil((batch * m * Math.ceil(n / 4)) / 64),
      });
    });
}
