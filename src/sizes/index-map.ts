// Views as arithmetic. Transposing, slicing, broadcasting, flipping, diagonals and windows are all affine maps from
// the view's indices to its source's, and so is a strided layout, whose source is flat.

import { pick as itemsAt, range, without } from "../base/arrays.js";
import { max, min } from "./operations.js";
import { add, dot, mul, neg, product, type Shape, type Size, same, sub } from "./polynomial.js";
import { provesAtMost, provesLess } from "./prove.js";
import { contiguousStrides } from "./shape.js";

/** Element `i` of the view is element `offsets + Σ i[d] * steps[d]` of the source. */
export interface IndexMap {
  readonly shape: Shape;
  /** One for each dimension of the source. */
  readonly offsets: Shape;
  /** For each dimension of the view, how far one step along it moves in each dimension of the source. */
  readonly steps: readonly Shape[];
}

/** A step of `by` along `dim` alone, among `rank` dimensions. With a `dim` of -1 it goes nowhere. */
export const along = (rank: number, dim: number, by: Size = 1): Size[] => range(rank).map((d) => (d === dim ? by : 0));

/** Dimension `d` of the view runs along `dims[d]` of the source, or repeats it where that is -1. */
export const arrange = (rank: number, shape: Shape, dims: readonly number[]): IndexMap => ({
  shape,
  offsets: along(rank, -1),
  steps: dims.map((dim) => along(rank, dim)),
});

export const permutation = (source: Shape, order: readonly number[]): IndexMap =>
  arrange(
    source.length,
    order.map((dim) => source[dim]),
    order,
  );

/** Lines `source` up with the last dimensions of `shape`, and repeats those of size 1. */
export function broadcast(source: Shape, shape: Shape): IndexMap {
  const added = shape.length - source.length;
  return arrange(
    source.length,
    shape,
    shape.map((_, d) => (d < added || source[d - added] === 1 ? -1 : d - added)),
  );
}

export function slice(source: Shape, dim: number, start: Size, length: Size, step: Size = 1): IndexMap {
  const rank = source.length;
  return {
    shape: source.with(dim, length),
    offsets: along(rank, dim, start),
    steps: source.map((_, d) => along(rank, d, d === dim ? step : 1)),
  };
}

/** Fixes `dim` at `position`, and drops it. */
export function pick(source: Shape, dim: number, position: Size): IndexMap {
  const { shape, offsets, steps } = slice(source, dim, position, 1);
  return { shape: shape.toSpliced(dim, 1), offsets, steps: steps.toSpliced(dim, 1) };
}

/** The other dimensions, and then the diagonal of `rows` and `columns` that lies `offset` above the main one. */
export function diagonal(source: Shape, rows: number, columns: number, offset: Size): IndexMap {
  const [top, left] = [max(neg(offset), 0), max(offset, 0)];
  const { shape, offsets, steps } = permutation(source, without(range(source.length), [rows, columns]));
  return {
    shape: [...shape, max(min(sub(source[rows], top), sub(source[columns], left)), 0)],
    offsets: offsets.with(rows, top).with(columns, left),
    steps: [...steps, offsets.with(rows, 1).with(columns, 1)],
  };
}

export const strided = (shape: Shape, strides: Shape, offset: Size): IndexMap => ({
  shape,
  offsets: [offset],
  steps: strides.map((stride) => [stride]),
});

const column = (map: IndexMap, dim: number): Size[] => map.steps.map((step) => step[dim]);

export const sourceIndex = (map: IndexMap, index: Shape): Size[] =>
  map.offsets.map((offset, dim) => add(offset, dot(index, column(map, dim))));

/** The view `outer` of the view `inner`, as one map. */
export function compose(inner: IndexMap, outer: IndexMap): IndexMap {
  const columns = inner.offsets.map((_, dim) => column(inner, dim));
  return {
    shape: outer.shape,
    offsets: sourceIndex(inner, outer.offsets),
    steps: outer.steps.map((step) => columns.map((strides) => dot(step, strides))),
  };
}

/** Whether the view shows the same element all along `dim`. */
export const repeats = (map: IndexMap, dim: number): boolean =>
  map.shape[dim] === 1 || map.steps[dim].every((step) => step === 0);

/**
 * If the view shows all of its source, only reordered and repeated: for each of its dimensions the one that it runs
 * along, or -1.
 */
export function arrangementOf(map: IndexMap, source: Shape): number[] | undefined {
  if (map.offsets.some((offset) => offset !== 0)) return undefined;
  const dims = map.steps.map((step, d) => (repeats(map, d) ? -1 : step.findIndex((by) => by !== 0)));
  const runsWhole = (dim: number, d: number) =>
    dim < 0 ||
    (dims.indexOf(dim) === d &&
      same(map.shape[d], source[dim]) &&
      map.steps[d].every((by, k) => by === Number(k === dim)));
  return dims.every(runsWhole) && source.every((size, dim) => size === 1 || dims.includes(dim)) ? dims : undefined;
}

/** Whether the view shows exactly its source's elements, in their order, as a reshape would. */
export function keepsOrder(map: IndexMap, source: Shape): boolean {
  if (map.offsets.some((offset) => offset !== 0) || !same(product(map.shape), product(source))) return false;
  const [from, to] = [contiguousStrides(source), contiguousStrides(map.shape)];
  return map.steps.every((step, d) => map.shape[d] === 1 || same(dot(step, from), to[d]));
}

/** Whether it can be proved that the view shows no element twice. */
export function isInjective(map: IndexMap): boolean {
  const moves = (d: number, dim: number) => map.steps[d][dim] !== 0;
  // A dimension can be told from the source's index if its step outruns all the others together.
  const standsOut = (d: number, others: number[]) =>
    map.steps[d].some((step, dim) => {
      const rivals = others.filter((other) => other !== d && moves(other, dim));
      if (rivals.length === 0) return provesLess(0, step) || provesLess(step, 0);
      const reach = rivals.reduce<Size>((total, o) => add(total, mul(map.steps[o][dim], sub(map.shape[o], 1))), 0);
      return rivals.every((other) => provesAtMost(0, map.steps[other][dim])) && provesLess(reach, step);
    });
  let left = range(map.shape.length).filter((d) => !provesAtMost(map.shape[d], 1));
  while (left.length > 0) {
    const others = left;
    left = others.filter((d) => !standsOut(d, others));
    if (left.length === others.length) return false;
  }
  return true;
}

/** For each dimension of a source, the least and the greatest index that a view may touch. */
export type Box = readonly (readonly [low: Size, high: Size])[];

/** There is none if the view may run backwards. */
export function boxOf(map: IndexMap): Box | undefined {
  if (!map.steps.flat().every((step) => provesAtMost(0, step))) return undefined;
  const last = sourceIndex(
    map,
    map.shape.map((size) => sub(size, 1)),
  );
  return map.offsets.map((offset, dim) => [offset, last[dim]]);
}

export const hullOf = (a: Box, b: Box): Box => a.map(([low, high], dim) => [min(low, b[dim][0]), max(high, b[dim][1])]);

/** Whether it can be proved that the boxes share no element. */
export const areApart = (a: Box, b: Box): boolean =>
  a.some(([low, high], dim) => provesLess(high, b[dim][0]) || provesLess(b[dim][1], low));

/** The same view of each example, where source and view both gain a first dimension. */
export const batched = (map: IndexMap, size: Size): IndexMap => ({
  shape: [size, ...map.shape],
  offsets: [0, ...map.offsets],
  steps: [along(map.offsets.length + 1, 0), ...map.steps.map((step) => [0, ...step])],
});

/** The same view, where source and view have one rank and are both permuted by `order`. */
export const inOrder = ({ shape, offsets, steps }: IndexMap, order: readonly number[]): IndexMap => ({
  shape: itemsAt(shape, order),
  offsets: itemsAt(offsets, order),
  steps: itemsAt(steps, order).map((step) => itemsAt(step, order)),
});
