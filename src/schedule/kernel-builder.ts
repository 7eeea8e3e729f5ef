// One kernel under construction. Primitives lower themselves into it, and its resolver supplies what they read.

import { memoized } from "../base/arrays.js";
import type { KernelLowering, Lowering, Node } from "../ir/node.js";
import { rankOf } from "../ir/node.js";
import { type Expression, Expressions, LoopAxis } from "../kernel/expression.js";
import { Nest, type Store, type Walk } from "../kernel/nest.js";
import { valueTypeOf } from "../kernel/scalar-ops.js";
import { inMemory } from "../passes/strides.js";
import type { Shape } from "../sizes/index.js";
import * as S from "../sizes/index.js";

/** One element that a kernel wants. */
export interface Request {
  readonly builder: KernelBuilder;
  readonly index: Shape;
  readonly guard: Expression | undefined;
}

/** Decides whether an operand is inlined or loaded. */
export interface OperandResolver {
  resolve(node: Node, request: Request): Expression;
  /** `node` is read from memory in a way that no element describes. */
  needInMemory(node: Node, reason: string): void;
}

const indexOf = (extents: Shape, axes: readonly LoopAxis[]): Shape => {
  let next = 0;
  return extents.map((extent) => (extent === 1 ? 0 : axes[next++].size));
};

/** The extents that become axes. */
export const long = (extents: Shape): Shape => extents.filter((extent) => extent !== 1);

export const widestFirst = (targets: readonly Node[]): Node[] =>
  targets.toSorted((a, b) => long(b.shape).length - long(a.shape).length);

export class KernelBuilder {
  readonly math = new Expressions();
  /** The iteration space: one element is computed for each index within these. */
  axes: readonly LoopAxis[] = [];
  /** The axes of each reduction, by their extents. Equal loops share them, and so share their expressions. */
  readonly loops = new Map<string, readonly LoopAxis[]>();
  readonly #resolved = new Map<string, Expression>();
  readonly #stores: Store[] = [];
  #walk: Walk | undefined;
  #collides = false;

  /** `rowCount` says how many of the axes are rows, which reductions are computed once for. */
  constructor(
    readonly resolver: OperandResolver,
    public rowCount?: number,
  ) {}

  /** Whether reductions can be loops in this kernel. */
  get takesLoops(): boolean {
    return !this.#collides && !this.#walk;
  }

  /** Adds the work of `target`, which has the shape of the first one, or that of the rows. */
  compute(target: Node): this {
    const lowering = this.#kernelLowering(target);
    if (target.primitive.kernel) {
      target.primitive.kernel(target, lowering);
    } else {
      const index = lowering.rows(target.shape);
      const rank = long(target.shape).length;
      if (target.primitive.reduces) this.rowCount = rank;
      const value = this.inline(target, { builder: this, index, guard: undefined });
      this.#stores.push({
        target,
        index: S.flattenIndex(index, target.shape),
        value,
        isPerRow: rank < this.axes.length,
      });
    }
    return this;
  }

  inline(node: Node, { index, guard }: Request): Expression {
    return node.primitive.element?.(node, index, this.#lowering(guard)) as Expression;
  }

  load(node: Node, { index, guard }: Request): Expression {
    return this.math.load(valueTypeOf(node.dtype), { source: node, index: S.flattenIndex(index, node.shape), guard });
  }

  finish(): Nest {
    return new Nest(this.axes, this.#rowAxisCount, this.#stores, this.#walk, this.#collides);
  }

  /** Until something says otherwise, every axis is a row. */
  get #rowAxisCount(): number {
    return this.rowCount ?? this.axes.length;
  }

  #axesFor(extents: Shape): readonly LoopAxis[] {
    const inner = this.axes.slice(this.#rowAxisCount);
    if (
      S.sameShape(
        inner.map((axis) => axis.extent),
        long(extents),
      )
    )
      return inner;
    return memoized(this.loops, long(extents).map(S.keyOf).join(), () =>
      long(extents).map((extent) => new LoopAxis(extent)),
    );
  }

  #lowering(guard: Expression | undefined): Lowering {
    const { math, resolver } = this;
    return {
      math,
      guard,
      read: (node, index, further) => {
        if (node.shape.includes(0)) return math.constant(valueTypeOf(node.dtype), 0);
        const request = { builder: this, index, guard: math.both(guard, further) };
        const key = `${node.id} ${index.map(S.keyOf)} ${request.guard?.id}`;
        return memoized(this.#resolved, key, () => resolver.resolve(node, request));
      },
      reduce: (combiner, extents, element) => {
        const axes = this.#axesFor(extents);
        return math.reduce(combiner, axes, element(indexOf(extents, axes)));
      },
      search: (table, row, value, right) => {
        const last = rankOf(table) - 1;
        if (table.shape[last] === 0) return math.constant("int64", 0);
        const { source, offset, strides } = inMemory(table, { unitStride: [-1] });
        resolver.needInMemory(source, "it is searched");
        return math.search(
          { source, index: S.add(offset, S.dot(row, strides)), guard },
          table.shape[last],
          value,
          right,
        );
      },
    };
  }

  #kernelLowering(target: Node): KernelLowering {
    return {
      ...this.#lowering(undefined),
      rows: (extents) => {
        if (this.#stores.length === 0) this.axes = long(extents).map((extent) => new LoopAxis(extent));
        return indexOf(extents, this.axes);
      },
      store: (index, value, { guard, combiner, collides = false } = {}) => {
        this.#collides = collides;
        this.#stores.push({ target, index: S.flattenIndex(index, target.shape), value, guard, combiner });
      },
      scan: (combiner, initial, steps, step) => {
        const axis = new LoopAxis(steps);
        const [index, value] = step(axis.size);
        this.#walk = {
          kind: "scan",
          axis,
          target,
          index: S.flattenIndex(index, target.shape),
          value,
          combiner,
          initial,
        };
        this.loops.set("walk", [axis]);
      },
      compact: (start, steps, step) => {
        const axis = new LoopAxis(steps);
        const [keep, value] = step(axis.size);
        this.#walk = { kind: "compact", axis, target, index: start, value, keep };
        this.loops.set("walk", [axis]);
      },
    };
  }
}
