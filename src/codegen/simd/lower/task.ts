import { memoized } from "../../../base/arrays.js";
import type { Name } from "../../../kernel/kernel.js";
import { Builder } from "../../low/builder.js";
import { apply, cast, constant, INT64, intrinsic, mul, typeOf, variable } from "../../low/expressions.js";
import type { Buffer, Expression, Variable } from "../../low/ir.js";
import type { Restructured } from "../restructure.js";
import type { SimdTarget } from "../schedule.js";

export const FLOAT64 = typeOf("float64");

/** The rows of the whole launch. */
export const ROWS = variable("_rows", INT64);

/** A kernel's name in the low IR, where it must clash with no word of a language. The lowering's own start with `_`. */
const lowName = (name: Name): Name => (/^(\$|[a-z]\d*$)/.test(name) ? name : `${name}_`);

/** What all parts of the lowering share while they write the function that runs a range of rows. */
export class Task {
  readonly b = new Builder();
  /** For the task's start and end. */
  readonly setup = new Builder();
  readonly teardown = new Builder();
  readonly #buffers = new Map<Name, Buffer>();
  readonly #scalars = new Map<Name, Variable>();
  readonly #lasting = new Map<Name, unknown>();

  constructor(
    readonly source: Restructured,
    readonly target: SimdTarget,
  ) {
    for (const { name, dtype, written } of source.kernel.buffers)
      this.#buffers.set(name, { name: lowName(name), dtype, space: "global", written });
    for (const { name, dtype, length } of source.scratch)
      this.#buffers.set(name, this.setup.allocate(lowName(name), dtype, length, "scratch"));
  }

  buffer(name: Name): Buffer {
    return this.#buffers.get(name) as Buffer;
  }

  /** A name of the kernel that all lanes share. */
  scalar(name: Name): Variable {
    return memoized(this.#scalars, name, () => variable(lowName(name), typeOf(this.source.typeOf(name))));
  }

  /** Something that lasts from row to row. `define` is called once for each `name`, with the builder of the task's start. */
  lasting<T>(name: Name, define: (b: Builder, name: Name) => T): T {
    return memoized(this.#lasting, name, () => define(this.setup, name)) as T;
  }

  /** The steps of a row's longest loop, as a float64. */
  get steps(): Expression {
    const { tile } = this.source;
    return tile ? constant(tile.side ** 2, FLOAT64) : intrinsic({ name: "launchSteps" }, FLOAT64);
  }

  /** Whether this launch streams an output of so many `bytes` for each row or step. */
  streams(bytes: number, per: "row" | "step"): Expression {
    return this.lasting(`_streams_${bytes}_per_${per}`, (b, name) => {
      const rows = cast(ROWS, "float64");
      const total = mul(per === "row" ? rows : mul(rows, this.steps), bytes);
      const streams = b.let(name, apply("le", intrinsic({ name: "streamedBytes" }, FLOAT64), total));
      this.teardown.if(streams, () => this.teardown.intrinsic({ name: "streamFence" }));
      return streams;
    });
  }
}
