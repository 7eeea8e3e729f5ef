// Where a tensor's elements lie in its storage.

import { inverse, range } from "../../base/arrays.js";
import { UsageRangeError } from "../../base/errors.js";
import { Argument, estimate, type Node } from "../../ir/node.js";
import * as P from "../../primitives/index.js";
import type { Shape, Size } from "../../sizes/index.js";
import * as S from "../../sizes/index.js";
import type { IndexMap } from "../../sizes/index-map.js";
import * as M from "../../sizes/index-map.js";

export const MAX_RANK = 64;

/** A size that was 0 or 1 when it was traced must not make two strides look alike. */
const AT_LEAST_TWO: S.Bindings = {
  get: (unknown) => (unknown instanceof Argument ? Math.max(unknown.typical, 2) : undefined),
};

function isDense(shape: Shape, strides: Shape): boolean {
  const dense = S.contiguousStrides(shape);
  return shape.includes(0) || shape.every((size, dim) => size === 1 || S.same(strides[dim], dense[dim]));
}

export class Layout {
  #isContiguous: boolean | undefined;
  #count: Size | undefined;
  #order: readonly number[] | undefined;

  constructor(
    readonly shape: Shape,
    readonly strides: Shape = S.contiguousStrides(shape),
    readonly offset: Size = 0,
  ) {
    if (shape.length > MAX_RANK)
      throw new UsageRangeError(`a tensor may have ${MAX_RANK} dimensions, but this one would have ${shape.length}`);
  }

  /** The layout of all of a storage, whose dimensions lie in `order`. */
  static inOrder(shape: Shape, order: readonly number[]): Layout {
    const strides = S.contiguousStrides(order.map((dim) => shape[dim]));
    return new Layout(
      shape,
      inverse(order).map((place) => strides[place]),
    );
  }

  /** Its dimensions, from the longest stride to the shortest. Those that it does not move along stay in their places. */
  get order(): readonly number[] {
    if (!this.#order) {
      const dims = range(this.shape.length);
      const length = (dim: number) => estimate(this.strides[dim], AT_LEAST_TWO);
      const sorted = dims.filter((dim) => this.movesAlong(dim)).sort((a, b) => length(a) - length(b) || b - a);
      this.#order = dims.map((dim) => (this.movesAlong(dim) ? (sorted.pop() as number) : dim));
    }
    return this.#order;
  }

  movesAlong(dim: number): boolean {
    return this.shape[dim] !== 1 && this.strides[dim] !== 0;
  }

  get isContiguous(): boolean {
    this.#isContiguous ??= isDense(this.shape, this.strides);
    return this.#isContiguous;
  }

  /** Whether it shows all of a storage of `length` elements, in order. */
  covers(length: Size): boolean {
    this.#count ??= S.product(this.shape);
    return this.offset === 0 && this.isContiguous && S.same(this.#count, length);
  }

  /** Whether it shows all of such a storage once, with its dimensions in any order. */
  fills(length: Size): boolean {
    if (this.isContiguous || this.offset !== 0) return this.covers(length);
    let count: Size = 1;
    for (const dim of this.order.toReversed()) {
      if (this.shape[dim] !== 1 && !S.same(this.strides[dim], count)) return false;
      count = S.mul(count, this.shape[dim]);
    }
    return S.same(count, length);
  }

  through({ shape, offsets, steps }: IndexMap): Layout {
    return new Layout(
      shape,
      steps.map((step) => S.dot(step, this.strides)),
      S.add(this.offset, S.dot(offsets, this.strides)),
    );
  }

  /** The same elements in the same order under `shape`, if strides can say that. */
  reshaped(shape: Shape): Layout | undefined {
    if (this.isContiguous) return new Layout(shape, undefined, this.offset);
    // Dimensions that lie end to end form a run. The new ones must divide up each run exactly.
    const runs: { length: Size; stride: Size }[] = [];
    for (let dim = this.shape.length - 1; dim >= 0; dim--) {
      if (this.shape[dim] === 1) continue;
      const last = runs.at(-1);
      if (last && S.same(this.strides[dim], S.mul(last.length, last.stride)))
        last.length = S.mul(last.length, this.shape[dim]);
      else runs.push({ length: this.shape[dim], stride: this.strides[dim] });
    }
    const strides = new Array<Size>(shape.length).fill(1);
    let dim = shape.length - 1;
    for (const { length, stride } of runs) {
      let taken: Size = 1;
      for (; dim >= 0 && !S.same(taken, length); dim--) {
        strides[dim] = S.mul(stride, taken);
        taken = S.mul(taken, shape[dim]);
      }
      if (!S.same(taken, length)) return undefined;
    }
    return new Layout(shape, strides, this.offset);
  }
}

/**
 * One step from a storage's value towards a tensor's. Under a trace a tensor keeps its steps beside its layout, since
 * they retain the dimensions that flat strides lose.
 */
export type ViewStep = IndexMap | { readonly shape: Shape; readonly steps?: undefined };

export function stepsOf(layout: Layout, length: Size): ViewStep[] {
  const { shape, strides, offset } = layout;
  if (layout.covers(length)) return [{ shape }];
  if (!layout.fills(length)) return [{ shape: [length] }, M.strided(shape, strides, offset)];
  const stored = layout.order.map((dim) => shape[dim]);
  return [{ shape: stored }, M.permutation(stored, inverse(layout.order))];
}

export function withStep(steps: readonly ViewStep[], next: ViewStep): ViewStep[] {
  const last = steps[steps.length - 1];
  if (Boolean(last.steps) !== Boolean(next.steps)) return [...steps, next];
  return steps.with(-1, last.steps && next.steps ? M.compose(last, next) : next);
}

const take = (value: Node, step: ViewStep): Node => (step.steps ? P.view(value, step) : P.reshape(value, step.shape));

export const readThrough = (whole: Node, steps: readonly ViewStep[]): Node => steps.reduce(take, whole);

/** `whole` with `value` in the place of what `steps` show of it. */
export function writeThrough(whole: Node, [step, ...rest]: readonly ViewStep[], value: Node): Node {
  if (!step) return value;
  const part = writeThrough(take(whole, step), rest, value);
  return step.steps ? P.update(whole, step, part) : P.reshape(part, whole.shape);
}
