// Products with a few rows, for which packing the right operand would take longer than multiplying it.

import { range } from "../../../base/arrays.js";
import { bufferParameter } from "../../../codegen/low/builder.js";
import {
  add,
  apply,
  call,
  cast,
  constant,
  elementOf,
  INT64,
  like,
  load,
  mul,
  splat,
  sub,
  typeOf,
  type Value,
} from "../../../codegen/low/expressions.js";
import type { Buffer, Expression, Variable } from "../../../codegen/low/ir.js";
import { fold } from "../../../codegen/simd/lower/accumulator.js";
import { firstLanes } from "../../../codegen/simd/lower/operations.js";
import { at } from "../../../codegen/simd/lower/search.js";
import { integer, piecesOf } from "./routine.js";
import { type Matrix, procedure, Tiles } from "./tiles.js";

export const GEMV_MAX_ROWS = 3;

/**
 * The lines of the right operand that are taken at once. They lie far apart, so that each is followed by the next in
 * memory: WebAssembly can't prefetch, and the processor does so only along such streams.
 */
const LINES = 4;
/** A dot product moves its sums to a wider type after so many steps. */
const DOT_BLOCK = 1024;

/** The strides of `out`, `left` and `right` by row and by column, then the rows, the steps and the columns. */
const STRIDES = ["out", "left", "right"].flatMap((name) => [`${name}_row`, `${name}_column`]).map(integer);
const SIZES = ["rows", "steps", "columns"].map(integer);
const [OUT_ROW, , LEFT_ROW, LEFT_COLUMN, RIGHT_ROW, RIGHT_COLUMN] = STRIDES;
const [ROWS, STEPS, COLUMNS] = SIZES;
const [ROW, STEP] = [integer("row"), integer("step")];

/** The columns of `out` lie side by side. */
type Method = (tiles: Tiles, out: Matrix, left: Matrix, right: Matrix, sizes: readonly Value[]) => void;

const method =
  (name: string, write: (tiles: Tiles, out: Buffer, left: Buffer, right: Buffer) => void): Method =>
  ({ b, real }, out, left, right, sizes) => {
    const matrices = Object.entries({ out, left, right });
    const [target, first, second] = matrices.map(([own, { start }]) => bufferParameter(own, start.buffer.dtype, true));
    const callee = procedure(
      `${name}_${target.dtype}_${first.dtype}_${second.dtype}`,
      [target, first, second, ...STRIDES, ...SIZES],
      (own) => write(new Tiles(own, real), target, first, second),
    );
    const numbers = [...matrices.flatMap(([, { rowStride, columnStride }]) => [rowStride, columnStride]), ...sizes];
    b.call(callee, out.start, left.start, right.start, ...numbers.map((each) => like(each, INT64)));
  };

/** Of the line `own` of `left` with each of `lines` of `right`. */
function dotsOf(
  { b, lanes, vector }: Tiles,
  left: Buffer,
  right: Buffer,
  own: Variable,
  lines: readonly Variable[],
): Variable[] {
  const totals = lines.map((_, j) => b.mutable(`total${j}`, constant(0, typeOf("float64"))));
  b.for(integer("first"), { end: STEPS, step: DOT_BLOCK }, (first) => {
    const sums = lines.map((_, j) => b.mutable(`sum${j}`, constant(0, vector)));
    const accumulate = (step: Expression, mask?: Expression): void => {
      const read = (buffer: Buffer, line: Expression) => load({ buffer, index: add(line, step), mask }, lanes);
      const factors = b.let("factors", read(left, own));
      for (const [j, sum] of sums.entries()) b.assign(sum, apply("fma", factors, read(right, lines[j]), sum));
    };
    const end = b.let("end", apply("min", add(first, DOT_BLOCK), STEPS));
    const whole = b.let("whole", apply("and", end, -lanes));
    b.for(STEP, { start: first, end: whole, step: lanes }, () => accumulate(STEP));
    b.if(apply("lt", whole, end), () => accumulate(whole, b.let("live", firstLanes(sub(end, whole), lanes))));
    for (const [j, total] of totals.entries())
      b.assign(total, add(total, cast(call(fold("add", vector), sums[j]), "float64")));
  });
  return totals;
}

/** Sets `out` to the product of operands that both lie along its steps. */
export const takeDots = method("dots", (tiles, out, left, right) => {
  const { b } = tiles;
  const apart = b.let("apart", piecesOf(COLUMNS, LINES));
  b.for(integer("column"), { end: apart }, (first) => {
    // A column past the last repeats it.
    const columns = range(LINES).map((j) =>
      b.let(`column${j}`, apply("min", add(first, mul(apart, j)), sub(COLUMNS, 1))),
    );
    const lines = columns.map((column, j) => b.let(`line${j}`, mul(column, RIGHT_COLUMN)));
    b.for(ROW, { end: ROWS }, () => {
      for (const [j, total] of dotsOf(tiles, left, right, b.let("own", mul(ROW, LEFT_ROW)), lines).entries())
        b.store(at(out, add(mul(ROW, OUT_ROW), columns[j])), cast(total, elementOf(out)));
    });
  });
});

/** Adds the product with a row-major `right` to a tile. A row's last vector may read past its end, into sums that nobody uses. */
export const addScaledRows = method("scaled_rows", (tiles, sums, left, right) => {
  const { b, lanes } = tiles;
  const apart = b.let("apart", apply("quotient", STEPS, LINES));
  const accumulate = (count: number): void =>
    b.for(ROW, { end: ROWS }, () => {
      const steps = range(count).map((i) => add(STEP, mul(apart, i)));
      const factorAt = (i: number) => load(at(left, add(mul(ROW, LEFT_ROW), mul(steps[i], LEFT_COLUMN))));
      const factors = range(count).map((i) => b.let(`factor${i}`, splat(factorAt(i), lanes)));
      const lines = range(count).map((i) => b.let(`line${i}`, mul(steps[i], RIGHT_ROW)));
      tiles.across(COLUMNS, (column) => {
        const [first, ...others] = lines.map((line) => load(at(right, add(line, column)), lanes));
        const sum = others.reduce((rest, term, i) => apply("fma", factors[i + 1], term, rest), mul(factors[0], first));
        b.store(at(sums, add(mul(ROW, OUT_ROW), column)), sum, "add");
      });
    });
  b.for(STEP, { end: apart }, () => accumulate(LINES));
  b.for(STEP, { start: mul(apart, LINES), end: STEPS }, () => accumulate(1));
});
