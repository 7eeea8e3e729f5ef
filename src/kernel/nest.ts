// A whole kernel as expressions: its loops, and what it stores.

import type { Size } from "../sizes/index.js";
import { computedIn, type Expression, indicesOf, inputsOf, type LoopAxis, type Stored } from "./expression.js";
import type { Combiner } from "./scalar-ops.js";

export interface Store {
  readonly target: Stored;
  readonly index: Size;
  readonly value: Expression;
  readonly guard?: Expression;
  readonly combiner?: Combiner;
  /** Whether it is made once for each row, in a kernel whose other stores are in a loop. */
  readonly isPerRow?: boolean;
}

/** An inner loop whose steps depend on those before. For `compact`, `index` is where the first value goes. */
export type Walk = Store & { readonly axis: LoopAxis } & (
    | { readonly kind: "scan"; readonly combiner: Combiner; readonly initial: Expression }
    | { readonly kind: "compact"; readonly keep: Expression }
  );

export class Nest {
  /** Those that the stores need. */
  readonly expressions: readonly Expression[];
  readonly reductions: readonly Expression[];
  readonly rows: readonly LoopAxis[];
  /** The axes of the loop that stores, within a row. */
  readonly inner: readonly LoopAxis[];
  /** Every index and extent. */
  readonly indices: readonly Size[];

  /** The first `rowCount` axes are those that the reductions may depend on. */
  constructor(
    axes: readonly LoopAxis[],
    rowCount: number,
    readonly stores: readonly Store[],
    readonly walk: Walk | undefined,
    readonly collides: boolean,
  ) {
    const effects = walk ? [walk] : stores;
    const needed = new Set(
      effects.flatMap(({ value, guard, index }) => [value, ...(guard ? [guard] : []), ...computedIn([index])]),
    );
    if (walk) needed.add(walk.kind === "scan" ? walk.initial : walk.keep);
    for (const { form } of needed) for (const input of inputsOf(form)) needed.add(input);
    this.expressions = [...needed].sort((a, b) => a.id - b.id);
    this.reductions = this.expressions.filter(({ form }) => form.kind === "reduce");
    this.rows = this.reductions.length > 0 ? axes.slice(0, rowCount) : axes;
    this.inner = axes.slice(this.rows.length);
    this.indices = [
      ...[...axes, ...(walk ? [walk.axis] : [])].map((axis) => axis.extent),
      ...effects.map(({ index }) => index),
      ...this.expressions.flatMap(({ form }) => indicesOf(form)),
    ];
  }

  /** The lists of axes that are looped over together. */
  get loops(): (readonly LoopAxis[])[] {
    const reduced = this.reductions.map(({ form }) => (form.kind === "reduce" ? form.over : []));
    return [this.rows, this.inner, this.walk ? [this.walk.axis] : [], ...reduced];
  }
}
