// Vector accesses, which move neighbouring elements between memory and a thread's registers.

import { bytesPerElement, type DType } from "../../base/dtype.js";
import type { Name } from "../../kernel/kernel.js";
import type { Combiner } from "../../kernel/scalar-ops.js";
import type { TileShape } from "../analysis/tiles.js";
import { type Builder, bufferParameter, subroutine } from "../low/builder.js";
import {
  add,
  apply,
  cast,
  elementOf,
  INT64,
  like,
  load,
  mul,
  pointer,
  sub,
  UINT32,
  variable,
  where,
} from "../low/expressions.js";
import type { Access, Buffer, Expression, Pointer, Subroutine } from "../low/ir.js";
import { below, repeat, THREAD, uint32 } from "./threads.js";

/** Room for several vectors whose loads are in flight together. */
export class LoadedVectors {
  readonly #buffer: Buffer;

  constructor(
    readonly out: Builder,
    name: Name,
    dtype: Buffer["dtype"],
    readonly lanes: number,
    vectors: number,
  ) {
    this.#buffer = { name, dtype, space: "local", written: true };
    out.add({ kind: "allocate", buffer: this.#buffer, length: lanes * vectors, lanes });
  }

  /** Starts to load the first `count` lanes of a vector. */
  start(vector: Expression, source: Pointer, stride: Expression, count: Expression): void {
    const { lanes } = this;
    this.out.intrinsic({ name: "loadVector", lanes }, pointer(this.#buffer, mul(vector, lanes)), source, stride, count);
  }

  at(vector: Expression, lane: Expression): Expression {
    return load({ buffer: this.#buffer, index: add(mul(vector, this.lanes), lane) });
  }
}

function storeLanes({ dtype }: Buffer, lanes: number, isContiguous: boolean, combiner?: Combiner): Subroutine {
  const target = bufferParameter("target", dtype, true);
  const [indices, wanted, values] = [
    bufferParameter("indices", "int64", false, "local"),
    bufferParameter("wanted", "bool", false, "local"),
    bufferParameter("values", elementOf(target), false, "local"),
  ];
  const name = `${isContiguous ? "store" : "scatter"}${combiner ? `_${combiner}` : ""}_${dtype}x${lanes}`;
  return subroutine(name, [target, indices, wanted, values], undefined, (out) => {
    const at = (buffer: Buffer, index: Expression) => load({ buffer, index });
    const first = out.let("first", at(indices, uint32(0)));
    const isWhole = out.mutable("is_whole", apply("eq", apply("and", first, lanes - 1), 0));
    repeat(out, "lane", lanes, (lane) => {
      const follows = apply("eq", at(indices, lane), add(first, cast(lane, "int64")));
      out.assign(
        isWhole,
        apply("and", isWhole, isContiguous ? at(wanted, lane) : apply("and", at(wanted, lane), follows)),
      );
    });
    const storeLane = (lane: Expression) =>
      out.store({ buffer: target, index: at(indices, lane), mask: at(wanted, lane) }, at(values, lane), combiner);
    out.if(
      isWhole,
      () =>
        out.intrinsic({ name: combiner ? "addVector" : "storeVector", lanes }, pointer(target, first), pointer(values)),
      () => repeat(out, "lane", lanes, storeLane),
    );
  });
}

/** Gathers a store of each lane, to make them one access if they are known or turn out to be neighbours. */
export class PendingStore {
  readonly #indices: Buffer;
  readonly #wanted: Buffer;
  readonly #values: Buffer;

  constructor(
    readonly out: Builder,
    name: Name,
    readonly target: Buffer,
    readonly lanes: number,
    readonly isContiguous: boolean,
    /** Only "add", and only if the target `addsVectors`. */
    readonly combiner?: Combiner,
  ) {
    this.#indices = out.allocate(`${name}_indices`, "int64", lanes);
    this.#wanted = out.allocate(`${name}_wanted`, "bool", lanes);
    this.#values = out.allocate(`${name}_values`, elementOf(target), lanes);
  }

  locate(lane: Expression, { index, mask }: Access): void {
    this.out.store({ buffer: this.#indices, index: lane }, index);
    this.out.store({ buffer: this.#wanted, index: lane }, mask ?? 1);
  }

  set(lane: Expression, value: Expression): void {
    this.out.store({ buffer: this.#values, index: lane }, cast(value, elementOf(this.target)));
  }

  write(): void {
    const operands = [this.target, this.#indices, this.#wanted, this.#values].map((buffer) => pointer(buffer));
    this.out.call(storeLanes(this.target, this.lanes, this.isContiguous, this.combiner), ...operands);
  }
}

/**
 * `(tile, source, origin, stride, lines, length)` copies a `Staging` into shared memory, with a block of `threads`. All
 * loads start before the first store.
 */
export function stageTile(dtype: DType, shape: TileShape, threads: number, vectorBytes: number): Subroutine {
  const { side, elementStride, lineStride } = shape;
  const lanes = Math.max(1, Math.min(4, vectorBytes / bytesPerElement(dtype)));
  const [perLine, perIteration] = [side / lanes, (threads * lanes) / side];
  const iterations = Math.ceil(side / perIteration);
  const [tile, source] = [bufferParameter("tile", dtype, true, "shared"), bufferParameter("source", dtype)];
  const [origin, stride] = [variable("origin", INT64), variable("stride", INT64)];
  const [lines, length] = [variable("lines", UINT32), variable("length", UINT32)];
  const name = `stage_${dtype}x${lanes}_${side}_at_${elementStride}_${lineStride}_by_${threads}`;
  return subroutine(name, [tile, source, origin, stride, lines, length], undefined, (out) => {
    const column = out.let("column", mul(apply("remainder", THREAD.x, perLine), lanes));
    const firstLine = out.let("first_line", apply("quotient", THREAD.x, perLine));
    const live = out.let("live", where(below(column, length), apply("min", sub(length, column), lanes), 0));
    const loaded = new LoadedVectors(out, "loaded", dtype, lanes, iterations);
    const lineIn = (iteration: Expression) => out.let("line", add(firstLine, mul(iteration, perIteration)));
    repeat(out, "iteration", iterations, (iteration) => {
      const line = lineIn(iteration);
      const index = add(add(origin, mul(cast(line, "int64"), stride)), cast(column, "int64"));
      loaded.start(iteration, pointer(source, index), like(1, INT64), where(below(line, lines), live, 0));
    });
    out.if(perIteration > side ? below(firstLine, side) : undefined, () =>
      repeat(out, "iteration", iterations, (iteration) => {
        const start = mul(lineIn(iteration), lineStride);
        repeat(out, "lane", lanes, (lane) => {
          const index = add(start, mul(add(column, lane), elementStride));
          out.store({ buffer: tile, index }, loaded.at(iteration, lane));
        });
      }),
    );
  });
}
