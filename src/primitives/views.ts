// Primitives that only move elements: affine views, reshapes, a write through a view, and concatenation.

import { range, without } from "../base/arrays.js";
import type { Device } from "../base/device.js";
import { attributeKey } from "../ir/attributes.js";
import { build } from "../ir/graph.js";
import { is, mapShape, type Node, type NumberMap, type Primitive, rankOf, type TensorType } from "../ir/node.js";
import type { Shape, Size } from "../sizes/index.js";
import * as S from "../sizes/index.js";
import type { IndexMap } from "../sizes/index-map.js";
import * as M from "../sizes/index-map.js";
import { defineComposite } from "./composite.js";
import { addOntoZeros, SCATTER, scatter } from "./indexing.js";
import { add, mul, roundedTo } from "./pointwise.js";
import { reduce } from "./reductions.js";
import { fill, fillLike, iotaAlong } from "./sources.js";

const sameMap = (a: IndexMap, b: IndexMap): boolean => attributeKey(a, () => {}) === attributeKey(b, () => {});

const mapNumbers = ({ shape, offsets, steps }: IndexMap, replace: NumberMap): IndexMap => ({
  shape: mapShape(shape, replace),
  offsets: offsets.map((offset) => (typeof offset === "number" ? replace(offset, "integer") : offset)),
  steps: steps.map((step) => mapShape(step, replace)),
});

export const VIEW: Primitive<IndexMap> = {
  name: "view",
  withNumbers: ([x], map, replace) => view(x, mapNumbers(map, replace)),
  cost: 0,
  type: ([x], { shape }) => ({ dtype: x.dtype, device: x.device, shape }),
  simplify([x], map) {
    if (S.sameShape(map.shape, x.shape) && M.keepsOrder(map, x.shape)) return x;
    if (is(x, VIEW)) return view(x.operands[0], M.compose(x.attributes, map));
    return is(x, UPDATE) && sameMap(x.attributes, map) ? x.operands[1] : undefined;
  },
  gradient: (cotangent, { operands: [x], attributes }) => spreadOver(x, attributes, cotangent),
  batch: ([x], map, { size }) => view(x, M.batched(map, size)),
  element: (node, index, { read }) => read(node.operands[0], indexInOperand(node, index)),
  literal: ({ operands: [x] }) => x.primitive.literal?.(x),
  // What is repeated along a dimension is not read at all if that is empty.
  readsWhole: ({ operands: [x], attributes, shape }) =>
    M.arrangementOf(attributes, x.shape)?.every((from, dim) => from >= 0 || S.provesAtMost(1, shape[dim])) ?? false,
  bounds: ({ operands: [x] }, boundsOf) => boundsOf(x),
};

/** The transpose of a view of `source`: adds each of `values` onto zeros, where the view would have read it. */
export function spreadOver(source: Node, map: IndexMap, values: Node): Node {
  const repeated = range(map.shape.length).filter((dim) => M.repeats(map, dim));
  const once = { shape: without(map.shape, repeated), offsets: map.offsets, steps: without(map.steps, repeated) };
  const many = repeated.filter((dim) => map.shape[dim] !== 1);
  const summed = reshape(reduce("add", values, many), once.shape);
  if (M.isInjective(once)) return update(fillLike(source, 0), once, summed);
  return addOntoZeros(source, range(rankOf(source)), sourceIndices(once, source.device), summed);
}

/** For each dimension of a view's source, where along it each element of the view lies. */
export function sourceIndices({ shape, offsets, steps }: IndexMap, device: Device): Node[] {
  const integer = (size: Size) => fill(size, { dtype: "int64", shape, device });
  return offsets.map((offset, dim) =>
    steps.reduce(
      (index, step, d) => add(index, mul(iotaAlong({ shape, device }, d), integer(step[dim]))),
      integer(offset),
    ),
  );
}

export const RESHAPE: Primitive<{ shape: Shape }> = {
  name: "reshape",
  withNumbers: ([x], { shape }, replace) => reshape(x, mapShape(shape, replace)),
  cost: 0,
  type: ([x], { shape }) => ({ dtype: x.dtype, device: x.device, shape }),
  simplify([x], { shape }) {
    const long = (sizes: Shape) => range(sizes.length).filter((dim) => sizes[dim] !== 1);
    const [from, to] = [long(x.shape), long(shape)];
    if (from.length === to.length && from.every((dim, i) => S.same(x.shape[dim], shape[to[i]]))) {
      return view(
        x,
        M.arrange(
          rankOf(x),
          shape,
          shape.map((_, dim) => from[to.indexOf(dim)] ?? -1),
        ),
      );
    }
    if (is(x, VIEW) && rankOf(x.operands[0]) === 0) return broadcast(x.operands[0], shape);
    return isReshaped(x) ? reshape(x.operands[0], shape) : undefined;
  },
  gradient: (cotangent, { operands: [x] }) => reshape(cotangent, x.shape),
  batch: ([x], { shape }, { size }) => reshape(x, [size, ...shape]),
  element: (node, index, { read }) => read(node.operands[0], indexInOperand(node, index)),
  bounds: ({ operands: [x] }, boundsOf) => boundsOf(x),
};

export const isView = (node: Node): boolean => is(node, VIEW) || is(node, RESHAPE);

/** Where an element of a view or a reshape comes from. */
export function indexInOperand(node: Node, index: Shape): Shape {
  if (is(node, VIEW)) return M.sourceIndex(node.attributes, index);
  const [to, from] = [node.shape, node.operands[0].shape];
  // Only the dimensions between those that stay need to be divided up.
  const shared = Math.min(to.length, from.length) - 1;
  let [first, last] = [0, 0];
  while (first < shared && S.same(to[first], from[first])) first++;
  while (first + last < shared && S.same(to[to.length - 1 - last], from[from.length - 1 - last])) last++;
  const middle = (sizes: Shape) => sizes.slice(first, sizes.length - last);
  const divided = S.unflattenIndex(S.flattenIndex(middle(index), middle(to)), middle(from));
  return index.toSpliced(first, to.length - first - last, ...divided);
}

/** Whether `node` has the elements of its operand in the same order, so that they can share a buffer. */
export const isReshaped = (node: Node): boolean =>
  is(node, RESHAPE) || (is(node, VIEW) && M.keepsOrder(node.attributes, node.operands[0].shape));

export function withoutReshapes(node: Node): Node {
  let source = node;
  while (isReshaped(source)) source = source.operands[0];
  return source;
}

/** The first operand, with the second in the place of a view that shows no element twice. */
export const UPDATE: Primitive<IndexMap> = {
  name: "update",
  withNumbers: ([base, values], map, replace) => update(base, mapNumbers(map, replace), values),
  inOrder: ([base, values], map, order) => update(base, M.inOrder(map, order), values),
  alike: { dtypes: 2, ranks: 1 },
  overwrites: true,
  type: ([base]) => base,
  simplify([base, values], map) {
    if (map.shape.includes(0)) return base;
    if (M.keepsOrder(map, base.shape)) return reshape(values, base.shape);
    const dims = M.arrangementOf(map, base.shape);
    // Along a dimension that repeats, there may turn out to be nothing to write.
    if (dims?.every((dim, d) => dim >= 0 || S.provesLess(0, map.shape[d])))
      return view(
        values,
        M.arrange(
          rankOf(values),
          base.shape,
          base.shape.map((_, dim) => dims.indexOf(dim)),
        ),
      );
    if (is(base, UPDATE) && sameMap(base.attributes, map)) return update(base.operands[0], map, values);
    return scatterIntoWhole(base, map, values);
  },
  gradient: (cotangent, { operands: [, values], attributes }, operand) =>
    operand === 0 ? update(cotangent, attributes, fillLike(values, 0)) : view(cotangent, attributes),
  batch(_, map, { size, all }) {
    const [base, values] = all();
    return update(base, M.batched(map, size), values);
  },
  kernel({ operands: [, values], attributes }, { rows, read, store }) {
    const index = rows(attributes.shape);
    store(M.sourceIndex(attributes, index), read(values, index));
  },
};

/** A scatter into `base[i]` that is written back is one into `base`, and no copy of `base[i]` is made. */
function scatterIntoWhole(base: Node, map: IndexMap, part: Node): Node | undefined {
  if (!is(part, SCATTER) || part.operands[0] !== view(base, map)) return undefined;
  const runs = map.steps.map((step) => step.findIndex((by) => by !== 0));
  const fixed = without(range(rankOf(base)), runs);
  const picking = fixed.reduceRight(
    (inner, dim) => M.compose(inner, M.pick(inner.shape, dim, map.offsets[dim])),
    M.broadcast(base.shape, base.shape),
  );
  const kept = without(range(rankOf(base)), fixed);
  if (kept.length !== map.shape.length || !sameMap(canonical(picking), map)) return undefined;
  const [, values, ...indices] = part.operands;
  const { dims, combiner } = part.attributes;
  const positions = fixed.map((dim) => fillLike(indices[0], map.offsets[dim]));
  return scatter(base, [...fixed, ...dims.map((dim) => kept[dim])], [...positions, ...indices], values, combiner);
}

/** The first operand, with the second added to a view that shows no element twice. It sums the gradients of slices. */
export const ACCUMULATE: Primitive<IndexMap> = {
  name: "accumulate",
  withNumbers: ([base, values], map, replace) => accumulate(base, mapNumbers(map, replace), values),
  inOrder: ([base, values], map, order) => accumulate(base, M.inOrder(map, order), values),
  alike: { dtypes: 2, ranks: 1 },
  overwrites: true,
  type: ([base]) => base,
  simplify: ([base], map) => (map.shape.includes(0) ? base : undefined),
  gradient: (cotangent, { attributes }, operand) => (operand === 0 ? cotangent : view(cotangent, attributes)),
  batch(_, map, { size, all }) {
    const [base, values] = all();
    return accumulate(base, M.batched(map, size), values);
  },
  kernel({ operands: [base, values], attributes, dtype }, { math, rows, read, store }) {
    const index = rows(attributes.shape);
    const place = M.sourceIndex(attributes, index);
    store(place, roundedTo(dtype, math.apply("add", read(base, place), read(values, index)), math));
  },
};

export const CONCAT: Primitive<{ dim: number }, TensorType> = {
  name: "concat",
  alike: { dtypes: Infinity, ranks: Infinity },
  cost: 2,
  inOrder: (parts, { dim }, order) => concat(parts, order.indexOf(dim)),
  type: (parts, { dim }) => ({ ...parts[0], shape: parts[0].shape.with(dim, lengthOf(parts, dim)) }),
  simplify(parts, { dim }) {
    const filled = parts.filter((part) => part.shape[dim] !== 0);
    if (filled.length <= 1) return filled[0] ?? parts[0];
    return filled.length < parts.length ? concat(filled, dim) : undefined;
  },
  gradient: (cotangent, { operands, attributes: { dim } }, operand) =>
    slice(cotangent, dim, lengthOf(operands.slice(0, operand), dim), operands[operand].shape[dim]),
  batch: (_, { dim }, { all }) => concat(all(), dim + 1),
  element({ operands, attributes: { dim } }, index, { math, read }) {
    const choices = operands.map((part, i) => {
      const position = S.sub(index[dim], lengthOf(operands.slice(0, i), dim));
      const inside = math.inRange(position, part.shape[dim]);
      return [inside, read(part, index.with(dim, position), inside)];
    });
    return choices.reduceRight((later, [inside, value]) => math.apply("where", inside, value, later), choices[0][1]);
  },
};

const lengthOf = (parts: readonly Node[], dim: number): Size => S.sum(parts.map((part) => part.shape[dim]));

/** Each element of a `concat` tests every part, so beyond this many they are written one after another. */
const MOST_PARTS_TESTED = 8;

/** It has the gradient of a `concat`. That of its updates would clear each part of the cotangent in turn. */
const concatByUpdates = defineComposite<{ dim: number }>({
  name: "concatByUpdates",
  type: CONCAT.type,
  gradient: CONCAT.gradient,
  decompose(parts, { dim }) {
    let whole = fill(0, CONCAT.type(parts, { dim }));
    let start: Size = 0;
    for (const part of parts) {
      whole = update(whole, M.slice(whole.shape, dim, start, part.shape[dim]), part);
      start = S.add(start, part.shape[dim]);
    }
    return whole;
  },
});

export const concat = (parts: readonly Node[], dim: number): Node =>
  parts.length <= MOST_PARTS_TESTED ? build(CONCAT, parts, { dim }) : concatByUpdates(parts, { dim });

/** A step along a dimension of size 1 is never taken; forgetting it lets equal views look equal. */
const canonical = ({ shape, offsets, steps }: IndexMap): IndexMap => ({
  shape,
  offsets,
  steps: steps.map((step, dim) => (shape[dim] === 1 ? M.along(step.length, -1) : step)),
});

export const view = (x: Node, map: IndexMap): Node => build(VIEW, [x], canonical(map));

export const update = (base: Node, map: IndexMap, values: Node): Node => build(UPDATE, [base, values], canonical(map));

export const accumulate = (base: Node, map: IndexMap, values: Node): Node =>
  build(ACCUMULATE, [base, values], canonical(map));

export const reshape = (x: Node, shape: Shape): Node => build(RESHAPE, [x], { shape });

/** Repeats `x` over new first dimensions, and over those of size 1. */
export const broadcast = (x: Node, shape: Shape): Node => view(x, M.broadcast(x.shape, shape));

/** Repeats `x` over the dimensions `added` of `shape`. */
export function broadcastAlong(x: Node, shape: Shape, added: readonly number[]): Node {
  const kept = without(range(shape.length), added);
  return view(
    x,
    M.arrange(
      rankOf(x),
      shape,
      shape.map((_, dim) => kept.indexOf(dim)),
    ),
  );
}

export const permute = (x: Node, order: readonly number[]): Node => view(x, M.permutation(x.shape, order));

export const moveDim = (x: Node, from: number, to: number): Node =>
  permute(x, without(range(rankOf(x)), [from]).toSpliced(to, 0, from));

export const slice = (x: Node, dim: number, start: Size, length: Size): Node =>
  view(x, M.slice(x.shape, dim, start, length));

export const flip = (x: Node, dim: number): Node =>
  view(x, M.slice(x.shape, dim, S.sub(x.shape[dim], 1), x.shape[dim], -1));
