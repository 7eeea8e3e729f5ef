// What products, attention and convolution are made of: tiles in a thread's scratch memory, which are filled from
// strided tensors, multiplied, and written back.
//
// A *tile* is row-major, with rows `PITCH` apart. A product's right operand lies in *panels*: strips of a few columns,
// each row-major. Rows and columns past those in use hold anything. Its left operand may be read where it lies.

import { range } from "../../../base/arrays.js";
import { bytesPerElement, type DType } from "../../../base/dtype.js";
import { roundUp } from "../../../base/numbers.js";
import { type Builder, bufferParameter, subroutine } from "../../../codegen/low/builder.js";
import {
  add,
  apply,
  BOOL,
  cast,
  constant,
  elementOf,
  INT64,
  like,
  load,
  mul,
  pointer,
  splat,
  sub,
  typeOf,
  type Value,
  variable,
  where,
} from "../../../codegen/low/expressions.js";
import type { Buffer, Expression, Parameter, Pointer, Subroutine, Type } from "../../../codegen/low/ir.js";
import { at } from "../../../codegen/simd/lower/search.js";
import { transposed } from "../encode/intrinsics.js";
import { VECTOR_BYTES } from "../encode/values.js";
import { integer, pieceAt, type Real } from "./routine.js";

/** The most rows of a tile, and its most columns, which are also the most rows and columns of panels. */
export const [TILE_ROWS, TILE_COLUMNS] = [120, 256];
/** Rows a power of two apart would share a few sets of the cache. */
export const PITCH = TILE_COLUMNS + 16;
/** The rows and columns of one thread's part of a large product. The more rows, the more often packed panels serve. */
export const BLOCK = [3 * TILE_ROWS, 128] as const;
/** The sums that are kept in registers, of which x86 has sixteen: so many rows of so many vectors. */
const [ROWS, VECTORS] = [4, 2];
/** An engine looks for interrupts each time round a loop. */
const UNROLL = 4;
/** A row-major operand is packed in bands of so many rows, whose lines of the cache serve several panels. */
const BAND = 16;
/** A rough rate, for deciding how many threads to wake. */
export const PRODUCTS_PER_CYCLE = 6;

/** A matrix from its first element on. */
export interface Matrix {
  readonly start: Pointer;
  readonly rowStride: Value;
  readonly columnStride: Value;
}

export const swapped = ({ start, rowStride, columnStride }: Matrix): Matrix => ({
  start,
  rowStride: columnStride,
  columnStride: rowStride,
});

/** From a row and a column on. */
export const from = ({ start, rowStride, columnStride }: Matrix, row: Value, column: Value): Matrix => ({
  start: pointer(
    start.buffer,
    add(add(start.index, mul(like(row, INT64), rowStride)), mul(like(column, INT64), columnStride)),
  ),
  rowStride,
  columnStride,
});

export const asMatrix = (tile: Buffer): Matrix => ({ start: pointer(tile), rowStride: PITCH, columnStride: 1 });

const [ROW, COLUMN, STEP] = ["row", "column", "step"].map(integer);

const integers = (...values: Value[]): Expression[] => values.map((value) => like(value, INT64));

/** An engine optimizes a function only between its calls, so the loops of a long call lie in functions of their own. */
export const procedure = (name: string, parameters: readonly Parameter[], write: (b: Builder) => void): Subroutine =>
  subroutine(name, parameters, undefined, write, { inlining: "never" });

/** `(target, pitch, source, rowStride, columnStride, rows, columns)` converts a matrix, and lays it out row-major. */
function copying(to: DType, dtype: DType, lanes: number): Subroutine {
  const [target, source] = [bufferParameter("target", to, true), bufferParameter("source", dtype)];
  const sizes = ["pitch", "row_stride", "column_stride", "rows", "columns"].map(integer);
  const [pitch, rowStride, columnStride, rows, columns] = sizes;
  const sourceAt = (row: Value, column: Value) => at(source, add(mul(row, rowStride), mul(column, columnStride)));
  const put = (b: Builder, row: Value, value: Expression) =>
    b.store(at(target, add(mul(row, pitch), COLUMN)), cast(value, elementOf(target)));
  const whole = (count: Expression): Expression => apply("and", count, -lanes);

  return procedure(`copy_${dtype}_to_${to}`, [target, pitch, source, ...sizes.slice(1)], (b) => {
    const [wholeRows, wholeColumns] = [
      b.mutable("whole_rows", constant(0, INT64)),
      b.let("whole_columns", whole(columns)),
    ];
    const vectors = { end: wholeColumns, step: lanes };
    const byRows = (): void => {
      b.assign(wholeRows, rows);
      b.for(ROW, { end: rows }, () =>
        b.for(COLUMN, vectors, () => put(b, ROW, load(at(source, add(mul(ROW, rowStride), COLUMN)), lanes))),
      );
    };
    const bySquares = (): void => {
      b.assign(wholeRows, whole(rows));
      b.for(COLUMN, vectors, () =>
        b.for(ROW, { end: wholeRows, step: lanes }, () => {
          let count = 0;
          const hold = (value: Expression) => b.let(`part${count++}`, value);
          const lines = range(lanes).map((i) => load(at(source, add(mul(add(COLUMN, i), columnStride), ROW)), lanes));
          const held = lines.map((line) => hold(cast(line, elementOf(target))));
          for (const [i, vector] of transposed(held, hold).entries()) put(b, add(ROW, i), vector);
        }),
      );
    };
    b.if(apply("eq", columnStride, 1), byRows, () => b.if(apply("eq", rowStride, 1), bySquares));
    b.for(ROW, { start: where(apply("eq", wholeColumns, columns), wholeRows, 0), end: rows }, () =>
      b.for(COLUMN, { start: where(apply("lt", ROW, wholeRows), wholeColumns, 0), end: columns }, () =>
        put(b, ROW, load(sourceAt(ROW, COLUMN))),
      ),
    );
  });
}

/** Writes the calls that work on tiles of one type. */
export class Tiles {
  readonly lanes: number;
  readonly vector: Type;
  /** The columns of a panel. */
  readonly width: number;

  constructor(
    readonly b: Builder,
    readonly real: Real,
  ) {
    this.lanes = VECTOR_BYTES / bytesPerElement(real);
    this.vector = typeOf(real, this.lanes);
    this.width = VECTORS * this.lanes;
  }

  tile(name: string, rows = TILE_ROWS): Buffer {
    return this.b.allocate(name, this.real, rows * PITCH, "scratch");
  }

  panels(name: string): Buffer {
    return this.b.allocate(name, this.real, TILE_COLUMNS * TILE_COLUMNS, "scratch");
  }

  /** Writes the sums of a tile to a `target` whose rows or whose columns lie side by side. */
  unload(target: Matrix, sums: Matrix, rows: Value, columns: Value): void {
    this.b.if(
      apply("eq", like(target.columnStride, INT64), 1),
      () => this.copy(target, sums, rows, columns),
      () => this.copy(swapped(target), swapped(sums), columns, rows),
    );
  }

  /** The columns of `target` lie side by side. */
  copy(target: Matrix, source: Matrix, rows: Value, columns: Value): void {
    const copy = copying(target.start.buffer.dtype as DType, source.start.buffer.dtype as DType, this.lanes);
    const [pitch, ...sizes] = integers(target.rowStride, source.rowStride, source.columnStride, rows, columns);
    this.b.call(copy, target.start, pitch, source.start, ...sizes);
  }

  /** Writes a loop over the vectors that cover so many columns. */
  across(columns: Value, write: (column: Expression) => void): void {
    this.b.for(integer("across"), { end: columns, step: this.lanes }, write);
  }

  /** It may clear a few more columns. */
  clear({ start, rowStride }: Matrix, rows: Value, columns: Value): void {
    this.b.for(integer("cleared"), { end: rows }, (row) =>
      this.across(columns, (column) =>
        this.b.store(at(start.buffer, add(add(start.index, mul(row, rowStride)), column)), constant(0, this.vector)),
      ),
    );
  }

  /** Multiplies one row of `tile` by `factor`. */
  scale(tile: Buffer, row: Value, columns: Value, factor: Expression): void {
    this.across(columns, (column) =>
      this.b.store(at(tile, add(mul(like(row, INT64), PITCH), column)), splat(factor, this.lanes), "mul"),
    );
  }

  /** Where `panels` of so many `steps` have the element of a step and a column, which starts a vector. */
  inPanels(steps: Expression, step: Expression, column: Expression): Expression {
    const leftmost = apply("and", column, -this.width);
    return add(add(mul(leftmost, steps), mul(step, this.width)), sub(column, leftmost));
  }

  pack(panels: Buffer, source: Matrix, steps: Value, columns: Value): void {
    const operands = integers(source.rowStride, source.columnStride, steps, columns);
    this.b.call(this.#packing(source.start.buffer.dtype as DType), pointer(panels), source.start, ...operands);
  }

  /** Sets `sums` to `left @ panels`, or if it `adds`, adds that to them. The columns of `left` lie side by side. */
  multiply(
    sums: Buffer,
    left: Matrix,
    panels: Buffer,
    [rows, steps, columns]: readonly Value[],
    adds?: Expression,
  ): void {
    this.b.for(integer("sum_row"), { end: rows, step: ROWS }, (row) => {
      const starts = [pointer(sums, mul(row, PITCH)), from(left, row, 0).start, pointer(panels)];
      const sizes = integers(left.rowStride, sub(rows, row), steps, columns);
      this.b.call(this.#microkernel(), ...starts, ...sizes, adds ?? constant(0, BOOL));
    });
  }

  #packing(dtype: DType): Subroutine {
    const [panels, source] = [bufferParameter("panels", this.real, true), bufferParameter("source", dtype)];
    const sizes = ["row_stride", "column_stride", "rows", "columns"].map(integer);
    const [rowStride, columnStride, rows, columns] = sizes;
    const { width } = this;
    return procedure(`pack_${dtype}`, [panels, source, ...sizes], (b) => {
      const tiles = new Tiles(b, this.real);
      const band = b.let("band", where(apply("eq", columnStride, 1), BAND, rows));
      b.for(ROW, { end: rows, step: band }, () =>
        b.for(COLUMN, { end: columns, step: width }, () => {
          const start = pointer(panels, add(mul(COLUMN, rows), mul(ROW, width)));
          const panel = { start, rowStride: width, columnStride: 1 };
          const [height, used] = [
            b.let("height", pieceAt(ROW, band, rows)),
            b.let("used", pieceAt(COLUMN, width, columns)),
          ];
          // What was there before may be subnormal as a float, which takes some processors a hundred cycles.
          b.if(apply("lt", used, width), () => tiles.clear(panel, height, width));
          tiles.copy(panel, from({ start: pointer(source), rowStride, columnStride }, ROW, COLUMN), height, used);
        }),
      );
    });
  }

  /** A few rows of `left`, which stay in the first cache, by all panels. A row past the last repeats it. */
  #microkernel(): Subroutine {
    const { lanes, real, vector, width } = this;
    const [sums, left, panels] = ["sums", "left", "panels"].map((name) => bufferParameter(name, real, name === "sums"));
    const [sizes, adds] = [["stride", "rows", "steps", "columns"].map(integer), variable("adds", BOOL)];
    const [stride, rows, steps, columns] = sizes;
    return procedure(`multiply_${real}`, [sums, left, panels, ...sizes, adds], (b) => {
      const lines = range(ROWS).map((i) => b.let(`line${i}`, mul(apply("min", sub(rows, 1), i), stride)));
      const whole = b.let("whole", apply("and", steps, -UNROLL));
      b.for(COLUMN, { end: columns, step: width }, () => {
        const totals = lines.map((_, i) => range(VECTORS).map((j) => b.mutable(`sum${i}${j}`, constant(0, vector))));
        const panel = b.let("panel", mul(COLUMN, steps));
        const accumulate = (count: number): void => {
          for (const next of range(count)) {
            const rightAt = (j: number) => at(panels, add(add(panel, mul(STEP, width)), next * width + j * lanes));
            const rights = range(VECTORS).map((j) => b.let(`b${j}_${next}`, load(rightAt(j), lanes)));
            for (const [i, row] of totals.entries()) {
              const factor = b.let(`a${i}_${next}`, splat(load(at(left, add(add(lines[i], STEP), next))), lanes));
              for (const [j, sum] of row.entries()) b.assign(sum, apply("fma", factor, rights[j], sum));
            }
          }
        };
        b.for(STEP, { end: whole, step: UNROLL }, () => accumulate(UNROLL));
        b.for(STEP, { start: whole, end: steps }, () => accumulate(1));
        const places = totals.flatMap((row, i) =>
          row.map((sum, j) => ({ sum, place: at(sums, add(COLUMN, i * PITCH + j * lanes)) })),
        );
        b.if(adds, () => {
          for (const { sum, place } of places) b.assign(sum, add(sum, load(place, lanes)));
        });
        for (const { sum, place } of places) b.store(place, sum);
      });
    });
  }
}

/** The rows and the columns of a tile, such that `count` matrices give each thread a few tiles of about one size. */
export function tileSizes(
  count: number,
  rows: number,
  columns: number,
  threads: number,
  [mostRows, mostColumns]: readonly number[] = [TILE_ROWS, TILE_COLUMNS],
): [number, number] {
  let [down, across] = [Math.ceil(rows / mostRows), Math.ceil(columns / mostColumns)];
  const isEven = (tiles: number): boolean => tiles % threads === 0 || tiles >= 8 * threads;
  while (!isEven(count * down * across) && Math.max(rows / down, columns / across) > 32) {
    if (rows / down > (2 * columns) / across) down++;
    else across++;
  }
  return [roundUp(rows / down, ROWS), roundUp(columns / across, 4 * VECTORS)];
}
