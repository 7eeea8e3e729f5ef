// Matmuls, each by the code that suits its shape and strides.

import { bytesPerElement } from "../../../base/dtype.js";
import { type Builder, bufferParameter } from "../../../codegen/low/builder.js";
import { add, apply, load, mul, pointer } from "../../../codegen/low/expressions.js";
import type { Buffer, Variable } from "../../../codegen/low/ir.js";
import { at } from "../../../codegen/simd/lower/search.js";
import { type Matmul, type MatmulTypes, matmulOf, settled, transposed } from "../../calls.js";
import { addScaledRows, GEMV_MAX_ROWS, takeDots } from "./gemv.js";
import { integer, pieceAt, piecesOf, type Runner, realOf, type Source, unravel, type WasmRoutine } from "./routine.js";
import { asMatrix, BLOCK, from, type Matrix, PRODUCTS_PER_CYCLE, TILE_COLUMNS, Tiles, tileSizes } from "./tiles.js";

// biome-ignore format: a list
const SIZES = [
  "m", "n", "k", "all_steps", "tile_rows", "tile_columns", "out_row", "out_column",
  "a_offset", "a_batch", "a_row", "a_column", "b_offset", "b_batch", "b_row", "b_column",
] as const;
type Size = (typeof SIZES)[number];

/** The columns in a tile of dot products. */
const DOT_COLUMNS = 128;
/** Those of a tile of scaled rows, which are read the faster the longer they are. */
const SCALED_COLUMNS = 4096;
/** Scaled rows are added one after another, so the error grows with their number. */
const MOST_SCALED_ROWS = 2 ** 15;

/** A long product of scaled rows is cut into parts with at least so many steps and elements, and into so many at most. */
const PART = { steps: 64, elements: 2 ** 16, most: 32 };

/** One tile of the result, and the operands from its first row and column on. */
interface Piece {
  readonly left: Matrix;
  readonly right: Matrix;
  readonly out: Matrix;
  readonly rows: Variable;
  readonly columns: Variable;
  readonly k: Variable;
}

type Method = (tiles: Tiles, piece: Piece) => void;

const gemm =
  (isLeftInPlace: boolean): Method =>
  (tiles, { left, right, out, rows, columns, k }) => {
    const { b } = tiles;
    const [sums, panels] = [tiles.tile("sums", BLOCK[0]), tiles.panels("panels")];
    const tile = isLeftInPlace ? undefined : asMatrix(tiles.tile("tile", BLOCK[0]));
    b.if(apply("eq", k, 0), () => tiles.clear(asMatrix(sums), rows, columns));
    b.for(integer("first"), { end: k, step: TILE_COLUMNS }, (first) => {
      const [steps, part] = [b.let("steps", pieceAt(first, TILE_COLUMNS, k)), from(left, 0, first)];
      if (tile) tiles.copy(tile, part, rows, steps);
      tiles.pack(panels, from(right, first, 0), steps, columns);
      tiles.multiply(sums, tile ?? part, panels, [rows, steps, columns], apply("lt", 0, first));
    });
    tiles.unload(out, asMatrix(sums), rows, columns);
  };

const dots: Method = (tiles, { left, right, out, rows, columns, k }) =>
  takeDots(tiles, out, left, right, [rows, k, columns]);

function scaledRows(tiles: Tiles, { left, right, out, rows, columns, k }: Piece): void {
  const start = pointer(tiles.b.allocate("sums", tiles.real, GEMV_MAX_ROWS * SCALED_COLUMNS, "scratch"));
  const sums = { start, rowStride: SCALED_COLUMNS, columnStride: 1 };
  tiles.clear(sums, rows, columns);
  addScaledRows(tiles, sums, left, right, [rows, k, columns]);
  tiles.copy(out, sums, rows, columns);
}

const METHODS = { gemm: gemm(false), gemmInPlace: gemm(true), dots, scaledRows } satisfies Record<string, Method>;

function sourceOf(method: keyof typeof METHODS, { dtype, outDtype }: MatmulTypes): Source<Size> {
  const buffers = [bufferParameter("a", dtype), bufferParameter("b", dtype), bufferParameter("out", outDtype, true)];
  function write(b: Builder, s: Record<Size, Variable>, item: Variable): void {
    const counts = [b.let("across_n", piecesOf(s.n, s.tile_columns)), b.let("down_m", piecesOf(s.m, s.tile_rows))];
    const [batch, across, down] = unravel(b, item, ["batch", "tile_column", "tile_row"], counts);
    const [top, first] = [b.let("top", mul(down, s.tile_rows)), b.let("leftmost", mul(across, s.tile_columns))];
    const operand = (buffer: Buffer, name: "a" | "b"): Matrix => ({
      start: pointer(buffer, add(s[`${name}_offset`], mul(batch, s[`${name}_batch`]))),
      rowStride: s[`${name}_row`],
      columnStride: s[`${name}_column`],
    });
    const start = pointer(buffers[2], mul(batch, mul(s.m, s.n)));
    METHODS[method](new Tiles(b, realOf(dtype)), {
      left: from(operand(buffers[0], "a"), top, 0),
      right: from(operand(buffers[1], "b"), 0, first),
      out: from({ start, rowStride: s.out_row, columnStride: s.out_column }, top, first),
      rows: b.let("rows", pieceAt(top, s.tile_rows, s.m)),
      columns: b.let("columns", pieceAt(first, s.tile_columns, s.n)),
      k: b.let("own_steps", pieceAt(mul(batch, s.k), s.k, s.all_steps)),
    });
  }
  return { name: `${method} ${dtype} ${outDtype}`, buffers, sizes: SIZES, write };
}

/** Adds up rows of `length` elements. */
function sumOfParts({ dtype, outDtype }: MatmulTypes): Source<"parts" | "length"> {
  const [partial, out] = [bufferParameter("partial", realOf(dtype)), bufferParameter("out", outDtype, true)];
  const write: Source["write"] = (b, { parts, length }, item) => {
    const tiles = new Tiles(b, realOf(dtype));
    const [sums, first] = [tiles.tile("sums", 1), b.let("first", mul(item, TILE_COLUMNS))];
    const columns = b.let("columns", pieceAt(first, TILE_COLUMNS, length));
    tiles.clear(asMatrix(sums), 1, columns);
    b.for(integer("part"), { end: parts }, (part) =>
      tiles.across(columns, (column) =>
        b.store(at(sums, column), load(at(partial, add(add(mul(part, length), first), column)), tiles.lanes), "add"),
      ),
    );
    tiles.copy({ ...asMatrix(out), start: pointer(out, first) }, asMatrix(sums), 1, columns);
  };
  return { name: `sum of parts ${dtype} ${outDtype}`, buffers: [partial, out], sizes: ["parts", "length"], write };
}

/**
 * Only the right operand is packed, so a larger one that could be read in place, as a layer's weights can, becomes the
 * left one. The product is then written transposed.
 */
const isBetterTransposed = ({ m, n, b }: Matmul): boolean => m > GEMV_MAX_ROWS && m < n && b.rowStride === 1;

function methodFor({ dtype, m, n, k, a, b }: Matmul): keyof typeof METHODS {
  if (m <= GEMV_MAX_ROWS) {
    if (b.rowStride === 1 && a.columnStride === 1 && (b.columnStride !== 1 || n === 1)) return "dots";
    if (b.columnStride === 1 && k <= MOST_SCALED_ROWS) return "scaledRows";
  }
  return a.columnStride === 1 && dtype === realOf(dtype) ? "gemmInPlace" : "gemm";
}

/** With `allSteps`, the batches are consecutive parts of one product's steps, of which the last may be shorter. */
function multiply(runner: Runner, given: Matmul, allSteps = given.batch * given.k): void {
  const work = isBetterTransposed(given)
    ? { ...given, m: given.n, n: given.m, a: transposed(given.b), b: transposed(given.a) }
    : given;
  const { batch, m, n, k, a, b, out } = work;
  const method = methodFor(work);
  const most = method === "scaledRows" ? [m, SCALED_COLUMNS] : method === "dots" ? [m, DOT_COLUMNS] : BLOCK;
  const [rows, columns] = tileSizes(batch, m, n, runner.threads, most);
  runner.run(sourceOf(method, work), {
    buffers: [a.memory, b.memory, out],
    // biome-ignore format: a list
    sizes: {
      m, n, k, all_steps: allSteps, tile_rows: rows, tile_columns: columns,
      out_row: work === given ? n : 1, out_column: work === given ? 1 : m,
      a_offset: a.offset, a_batch: a.batchStride, a_row: a.rowStride, a_column: a.columnStride,
      b_offset: b.offset, b_batch: b.batchStride, b_row: b.rowStride, b_column: b.columnStride,
    },
    items: batch * Math.ceil(m / rows) * Math.ceil(n / columns),
    cycles: (batch * (m + 2) * n * (k + 2)) / PRODUCTS_PER_CYCLE,
  });
}

/** Threads that shared the columns of a row-major operand would each read it with gaps, so they share its rows. */
function multiplyInParts(runner: Runner, work: Matmul, count: number): void {
  const { dtype, m, n, k, a, b, out } = work;
  const steps = Math.ceil(k / count);
  const [parts, length, real] = [Math.ceil(k / steps), m * n, realOf(dtype)];
  const [left, right] = [
    { ...a, batchStride: steps * a.columnStride },
    { ...b, batchStride: steps * b.rowStride },
  ];
  runner.withScratch(parts * length * bytesPerElement(real), (partial) => {
    multiply(runner, { dtype, outDtype: real, batch: parts, m, n, k: steps, a: left, b: right, out: partial }, k);
    const items = Math.ceil(length / TILE_COLUMNS);
    runner.run(sumOfParts(work), { buffers: [partial, out], sizes: { parts, length }, items, cycles: parts * length });
  });
}

export const matmul = (): WasmRoutine => ({
  maxUncountedRows: Infinity,
  run(runner, call) {
    const work = settled(matmulOf(call));
    const { batch, m, n, k } = work;
    if (m === 0) return;
    const parts = Math.min(PART.most, k / PART.steps, (k * n) / PART.elements);
    if (batch === 1 && parts >= 2 && methodFor(work) === "scaledRows")
      multiplyInParts(runner, work, 2 ** Math.floor(Math.log2(parts)));
    else multiply(runner, work);
  },
});
