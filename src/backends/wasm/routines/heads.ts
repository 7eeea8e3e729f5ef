// What the code of attention and of its gradients share: how a call is passed, and which scores count.

import type { DType } from "../../../base/dtype.js";
import { type Builder, bufferParameter } from "../../../codegen/low/builder.js";
import {
  add,
  allOf,
  apply,
  call,
  cast,
  constant,
  INT64,
  iota,
  load,
  mul,
  pointer,
  typeOf,
  where,
} from "../../../codegen/low/expressions.js";
import type { Buffer, Expression, Variable } from "../../../codegen/low/ir.js";
import { elementary } from "../../../codegen/math/elementary.js";
import type { Strided } from "../../../device/routine.js";
import type { Attention } from "../../attention.js";
import { from, type Matrix, PRODUCTS_PER_CYCLE } from "./tiles.js";

/** The softmax of a score takes as long as so many multiplications. */
const SOFTMAX_COST = 24;

const FIELDS = ["offset", "batch", "head", "row", "column"] as const;

export const cyclesOf = ({ batch, heads, queries, keys, keyWidth, valueWidth }: Attention): number =>
  (batch * heads * (queries + 4) * keys * (keyWidth + valueWidth + SOFTMAX_COST)) / PRODUCTS_PER_CYCLE;

/** Those of a call's `tensors` that it has, as the buffers and sizes of a source and as their values. */
export function passing(work: Attention, tensors: Record<string, Strided | undefined>, others: Record<string, number>) {
  const given = Object.entries(tensors).filter((entry): entry is [string, Strided] => entry[1] !== undefined);
  const sizes: Record<string, number> = {
    heads: work.heads,
    group: work.heads / work.keyHeads,
    queries: work.queries,
    keys: work.keys,
    key_width: work.keyWidth,
    value_width: work.valueWidth,
    is_causal: Number(work.isCausal),
    ...others,
  };
  for (const [name, { offset, strides }] of given)
    for (const [i, field] of FIELDS.entries()) sizes[`${name}_${field}`] = i === 0 ? offset : (strides[i - 1] ?? 1);
  return {
    variant: given.map(([name, { dtype }]) => `${name} ${dtype}`).join(),
    buffers: given.map(([name, { dtype }]) => bufferParameter(name, dtype, true)),
    memories: given.map(([, { memory }]) => memory),
    sizes,
  };
}

/** The tensors of one of a call's batches, in its code. */
export class Heads {
  constructor(
    readonly buffers: readonly Buffer[],
    readonly sizes: Record<string, Variable>,
    readonly batch: Expression,
  ) {}

  /** Nothing if the call has no such tensor. */
  dtypeOf(name: string): DType | undefined {
    return this.#buffer(name)?.dtype as DType | undefined;
  }

  /** One head, from a row on. */
  rows(name: string, head: Expression, first: Expression | number): Matrix {
    const [offset, batchStride, headStride, rowStride, columnStride] = FIELDS.map(
      (field) => this.sizes[`${name}_${field}`],
    );
    const start = pointer(
      this.#buffer(name) as Buffer,
      add(add(offset, mul(this.batch, batchStride)), mul(head, headStride)),
    );
    return from({ start, rowStride, columnStride }, first, 0);
  }

  /** The first key that a query may see, and the one after the last, as int32s. */
  span(b: Builder, head: Expression, query: Expression): [Variable, Variable] {
    const { keys, is_causal } = this.sizes;
    const end = cast(where(cast(is_causal, "bool"), apply("min", add(query, 1), keys), keys), "int32");
    const given = this.dtypeOf("spans") ? b.let("span", elementOf(this.rows("spans", head, query))) : undefined;
    return [
      b.let("span_start", cast(given ?? constant(0, INT64), "int32")),
      b.let("span_end", given ? apply("min", apply("abs", cast(apply("shr", given, 32), "int32")), end) : end),
    ];
  }

  #buffer(name: string): Buffer | undefined {
    return this.buffers.find((buffer) => buffer.name === name);
  }
}

export const elementOf = ({ start: { buffer, index } }: Matrix): Expression => load({ buffer, index });

/** The least range of keys that holds some spans. */
export class Hull {
  readonly start: Variable;
  readonly end: Variable;

  constructor(
    readonly b: Builder,
    keys: Expression,
  ) {
    [this.start, this.end] = [b.mutable("hull_start", keys), b.mutable("hull_end", constant(0, INT64))];
  }

  include([start, end]: readonly Expression[]): void {
    this.b.if(apply("lt", start, end), () => {
      this.b.assign(this.start, apply("min", this.start, cast(start, "int64")));
      this.b.assign(this.end, apply("max", this.end, cast(end, "int64")));
    });
  }
}

export const exp = (x: Expression): Expression =>
  call(elementary("exp", x.type, { hasFma: false, hasScale: false }), x);

/** The int32s from `first` on, one in each lane. */
export const counting = (first: Expression, lanes: number): Expression =>
  add(iota(typeOf("int32", lanes)), cast(first, "int32"));

/** Scaled `scores` of `keys` under their spans, and under a mask of `dtype`, whose `bool`s have become numbers. */
export function masked(
  scores: Expression,
  keys: Expression,
  [start, end]: readonly Expression[],
  mask: Expression,
  dtype: DType | undefined,
): Expression {
  const isSeen = allOf(
    apply("le", start, keys),
    apply("lt", keys, end),
    dtype === "bool" ? apply("ne", mask, 0) : undefined,
  );
  return where(isSeen as Expression, dtype === undefined || dtype === "bool" ? scores : add(scores, mask), -Infinity);
}
