// Matmuls, each by the code that suits its shape and strides.

import { range } from "../../../base/arrays.js";
import { type Builder, bufferParameter } from "../../../codegen/low/builder.js";
import {
  add,
  apply,
  call,
  cast,
  constant,
  elementOf,
  load,
  mul,
  pointer,
  splat,
  typeOf,
} from "../../../codegen/low/expressions.js";
import type { Buffer, Expression, Variable } from "../../../codegen/low/ir.js";
import { fold } from "../../../codegen/simd/lower/accumulator.js";
import { firstLanes } from "../../../codegen/simd/lower/operations.js";
import { at } from "../../../codegen/simd/lower/search.js";
import { type Matmul, type MatmulTypes, matmulOf, settled } from "../../calls.js";
import { integer, pieceAt, piecesOf, realOf, type Source, unravel, type WasmRoutine } from "./routine.js";
import { asMatrix, from, type Matrix, PITCH, PRODUCTS_PER_CYCLE, TILE_COLUMNS, Tiles, tileSizes } from "./tiles.js";

// biome-ignore format: a list
const SIZES = [
  "m", "n", "k", "tile_rows", "tile_columns",
  "a_offset", "a_batch", "a_row", "a_column", "b_offset", "b_batch", "b_row", "b_column",
] as const;
type Size = (typeof SIZES)[number];

/** The most rows of `a` that a GEMV is for. */
const GEMV_MAX_ROWS = 3;
/** The columns that a GEMV of dot products takes at once, and the rows that one of scaled rows does. */
const [DOTS, SCALED_ROWS] = [4, 8];
/** A dot product moves its sums to a wider type after so many steps. */
const DOT_BLOCK = 1024;
/** Scaled rows are added one after another, so the error grows with their number. */
const MOST_SCALED_ROWS = 2 ** 15;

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

const elementAt = (matrix: Matrix, row: Expression | number, column: Expression | number) =>
  from(matrix, row, column).start;

function gemm(tiles: Tiles, { left, right, out, rows, columns, k }: Piece): void {
  const { b } = tiles;
  const [sums, tile, panels] = [tiles.tile("sums"), tiles.tile("tile"), tiles.panels("panels")];
  b.if(apply("eq", k, 0), () => tiles.clear(asMatrix(sums), rows, columns));
  b.for(integer("first"), { end: k, step: TILE_COLUMNS }, (first) => {
    const steps = b.let("steps", pieceAt(first, TILE_COLUMNS, k));
    tiles.copy(asMatrix(tile), from(left, 0, first), rows, steps);
    tiles.pack(panels, from(right, first, 0), steps, columns);
    tiles.multiply(sums, tile, panels, [rows, steps, columns], apply("lt", 0, first));
  });
  tiles.copy(out, asMatrix(sums), rows, columns);
}

/** For operands that both lie along `k`. */
function dots({ b, lanes, vector }: Tiles, { left, right, out, rows, columns, k }: Piece): void {
  // A column past the last repeats it.
  const lines = range(DOTS).map((j) => b.let(`line${j}`, elementAt(right, 0, apply("min", add(columns, -1), j)).index));
  b.for(integer("row"), { end: rows }, (row) => {
    const own = b.let("own", elementAt(left, row, 0).index);
    const totals = lines.map((_, j) => b.mutable(`total${j}`, constant(0, typeOf("float64"))));
    b.for(integer("first"), { end: k, step: DOT_BLOCK }, (first) => {
      const sums = lines.map((_, j) => b.mutable(`sum${j}`, constant(0, vector)));
      const accumulate = (step: Expression, mask?: Expression): void => {
        const read = (buffer: Buffer, line: Expression) => load({ buffer, index: add(line, step), mask }, lanes);
        const factors = b.let("factors", read(left.start.buffer, own));
        for (const [j, sum] of sums.entries())
          b.assign(sum, apply("fma", factors, read(right.start.buffer, lines[j]), sum));
      };
      const end = b.let("end", apply("min", add(first, DOT_BLOCK), k));
      const whole = b.let("whole", apply("and", end, -lanes));
      b.for(integer("step"), { start: first, end: whole, step: lanes }, (step) => accumulate(step));
      b.if(apply("lt", whole, end), () =>
        accumulate(whole, b.let("live", firstLanes(apply("sub", end, whole), lanes))),
      );
      for (const [j, total] of totals.entries())
        b.assign(total, add(total, cast(call(fold("add", vector), sums[j]), "float64")));
    });
    for (const [j, total] of totals.entries()) {
      const { buffer, index } = elementAt(out, row, j);
      b.store({ buffer, index, mask: apply("lt", j, columns) }, cast(total, elementOf(buffer)));
    }
  });
}

/** For a right operand that is row-major. A row's last vector may read past its end, into sums that nobody uses. */
function scaledRows(tiles: Tiles, { left, right, out, rows, columns, k }: Piece): void {
  const { b, lanes } = tiles;
  const sums = tiles.tile("sums", GEMV_MAX_ROWS);
  const accumulate = (step: Expression, count: number): void =>
    b.for(integer("row"), { end: rows }, (row) => {
      const read = ({ buffer, index }: ReturnType<typeof elementAt>) => load({ buffer, index });
      const factors = range(count).map((i) =>
        b.let(`factor${i}`, splat(read(elementAt(left, row, add(step, i))), lanes)),
      );
      const lines = range(count).map((i) => b.let(`line${i}`, elementAt(right, add(step, i), 0).index));
      tiles.across(columns, (column) => {
        const [first, ...others] = lines.map((line) => load(at(right.start.buffer, add(line, column)), lanes));
        const sum = others.reduce((rest, term, i) => apply("fma", factors[i + 1], term, rest), mul(factors[0], first));
        b.store(at(sums, add(mul(row, PITCH), column)), sum, "add");
      });
    });
  tiles.clear(asMatrix(sums), rows, columns);
  const whole = b.let("whole", apply("and", k, -SCALED_ROWS));
  b.for(integer("step"), { end: whole, step: SCALED_ROWS }, (step) => accumulate(step, SCALED_ROWS));
  b.for(integer("step"), { start: whole, end: k }, (step) => accumulate(step, 1));
  tiles.copy(out, asMatrix(sums), rows, columns);
}

const METHODS = { gemm, dots, scaledRows } satisfies Record<string, Method>;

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
    METHODS[method](new Tiles(b, realOf(dtype)), {
      left: from(operand(buffers[0], "a"), top, 0),
      right: from(operand(buffers[1], "b"), 0, first),
      out: from({ start: pointer(buffers[2]), rowStride: s.n, columnStride: 1 }, add(mul(batch, s.m), top), first),
      rows: b.let("rows", pieceAt(top, s.tile_rows, s.m)),
      columns: b.let("columns", pieceAt(first, s.tile_columns, s.n)),
      k: s.k,
    });
  }
  return { name: `${method} ${dtype} ${outDtype}`, buffers, sizes: SIZES, write };
}

function methodFor({ m, n, k, a, b }: Matmul): keyof typeof METHODS {
  if (m > GEMV_MAX_ROWS) return "gemm";
  if (b.rowStride === 1 && a.columnStride === 1 && (b.columnStride !== 1 || n === 1)) return "dots";
  return b.columnStride === 1 && k <= MOST_SCALED_ROWS ? "scaledRows" : "gemm";
}

export const matmul = (): WasmRoutine => ({
  maxUncountedRows: Infinity,
  run(runner, call) {
    const work = settled(matmulOf(call));
    const { batch, m, n, k, a, b, out } = work;
    if (m === 0) return;
    const method = methodFor(work);
    const [rows, columns] = method === "dots" ? [m, DOTS] : tileSizes(batch, m, n, runner.threads);
    runner.run(sourceOf(method, work), {
      buffers: [a.memory, b.memory, out],
      // biome-ignore format: a list
      sizes: {
        m, n, k, tile_rows: rows, tile_columns: columns,
        a_offset: a.offset, a_batch: a.batchStride, a_row: a.rowStride, a_column: a.columnStride,
        b_offset: b.offset, b_batch: b.batchStride, b_row: b.rowStride, b_column: b.columnStride,
      },
      items: batch * Math.ceil(m / rows) * Math.ceil(n / columns),
      cycles: (batch * (m + 2) * n * (k + 2)) / PRODUCTS_PER_CYCLE,
    });
  },
});
