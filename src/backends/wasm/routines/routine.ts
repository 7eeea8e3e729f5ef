// A routine's code is written with the low IR's builder, and is encoded as a kernel is.

import { type DType, workingType } from "../../../base/dtype.js";
import { environment } from "../../../base/environment.js";
import { type Builder, subroutine } from "../../../codegen/low/builder.js";
import { checkSubroutine } from "../../../codegen/low/check.js";
import { add, apply, INT64, sub, typeOf, type Value, variable } from "../../../codegen/low/expressions.js";
import type { Buffer, Expression, Variable } from "../../../codegen/low/ir.js";
import type { LoweredKernel } from "../../../codegen/simd/lower/lower.js";
import type { Memory } from "../../../device/backend.js";
import type { HostMemory } from "../../../device/memory/host.js";
import type { Call, Routine } from "../../../device/routine.js";

/** Code for one of the items into which a call's work is cut. Threads share them out. */
export interface Source<Size extends string = string> {
  /** Sources of one name are the same. */
  readonly name: string;
  readonly buffers: readonly Buffer[];
  /** The names of the whole numbers that it takes. */
  readonly sizes: readonly Size[];
  write(b: Builder, sizes: Record<Size, Variable>, item: Variable): void;
}

export interface Work<Size extends string> {
  readonly buffers: readonly Memory[];
  readonly sizes: Readonly<Record<Size, number>>;
  /** What the source reads as `FACTOR`. */
  readonly factor?: number;
  readonly items: number;
  /** Of all the items together. */
  readonly cycles: number;
}

/** What a routine can do for one call. */
export interface Runner {
  readonly threads: number;
  /** Lends memory to the work that `use` queues. */
  withScratch(bytes: number, use: (scratch: HostMemory) => void): void;
  /** Queues a job. If its buffers are too large, the whole call goes to another backend. */
  run<Size extends string>(source: Source<Size>, work: Work<Size>): void;
}

export interface WasmRoutine<Attributes = unknown> extends Omit<Routine, "run"> {
  run(runner: Runner, call: Call<Attributes>): void;
}

export const integer = (name: string): Variable => variable(name, INT64);

export const [FACTOR, CYCLES] = ["_factor", "_cycles"].map((name) => variable(name, typeOf("float64")));

export const scalarsOf = <Size extends string>({ sizes }: Source<Size>, work: Work<Size>): number[] => [
  ...sizes.map((name) => work.sizes[name]),
  work.factor ?? 0,
  work.cycles,
  work.items,
];

export function lowerSource({ buffers, sizes, write }: Source): LoweredKernel {
  const [items, begin, end] = ["_items", "_begin", "_end"].map(integer);
  const parameters = [...buffers, ...sizes.map(integer), FACTOR, CYCLES, items];
  const named = Object.fromEntries(sizes.map((name) => [name, integer(name)]));
  const task = subroutine("items", [...parameters, begin, end], undefined, (b) =>
    b.for(integer("item"), { start: begin, end }, (item) => write(b, named, item)),
  );
  const entry = subroutine("entry", parameters, undefined, (b) =>
    b.intrinsic({ name: "distribute", task: task.name, grain: 1 }, items, CYCLES),
  );
  if (environment("FULMEN_CHECK_PASSES")) checkSubroutine(task);
  return { entry, tasks: [task] };
}

export type Real = "float32" | "float64";

export const realOf = (dtype: DType): Real => workingType(dtype) as Real;

/** Defines the position of `flat` in a row-major grid whose other dimensions than the first have these `extents`. */
export function unravel(b: Builder, flat: Expression, names: readonly string[], extents: readonly Value[]): Variable[] {
  if (extents.length === 0) return [b.let(names[0], flat)];
  const last = extents[extents.length - 1];
  const outer = b.let(`before_${names[extents.length]}`, apply("quotient", flat, last));
  const inner = b.let(names[extents.length], apply("remainder", flat, last));
  return [...unravel(b, outer, names, extents.slice(0, -1)), inner];
}

/** How many pieces of `length` it takes to cover `total`. */
export const piecesOf = (total: Expression, length: Value): Expression =>
  apply("quotient", sub(add(total, length), 1), length);

/** The length of the piece that starts at `first`. */
export const pieceAt = (first: Expression, length: Value, total: Expression): Expression =>
  apply("min", sub(total, first), length);
