// Pooling and its transpose. Neither has its windows as a value, and the transpose gathers: each element visits the few
// windows that cover it, so no stores collide. Small windows are unrolled, which leaves a pointwise kernel.

import { range } from "../base/arrays.js";
import { type DType, isFloat } from "../base/dtype.js";
import { build } from "../ir/graph.js";
import {
  type KernelLowering,
  type Lowering,
  mapShape,
  type Node,
  type Primitive,
  type TensorType,
} from "../ir/node.js";
import { COSTS } from "../kernel/costs.js";
import type { Expression } from "../kernel/expression.js";
import { type Combiner, identityOf, valueTypeOf } from "../kernel/scalar-ops.js";
import type { Shape, Size } from "../sizes/index.js";
import * as S from "../sizes/index.js";
import { add, eq, mul, not, pointwise, roundedTo, sub, where } from "./pointwise.js";
import { fillLike, iotaAlong } from "./sources.js";

/** How `count` windows lie along the `extent` elements of the dimension `dim`. */
export interface PoolAxis {
  readonly dim: number;
  readonly extent: Size;
  readonly count: Size;
  /** Without it they are adaptive: they cover the elements as evenly as they can. */
  readonly spacing?: { readonly taps: Size; readonly stride: Size; readonly dilation: number; readonly before: Size };
}

type Axes = readonly PoolAxis[];

/** A cube of three. */
const MOST_UNROLLED = 27;
const TYPICAL_TAPS = 9;

const tapsOf = ({ extent, count, spacing }: PoolAxis): Size =>
  spacing?.taps ?? S.add(S.ceilDiv(extent, S.max(count, 1)), 1);

const startOf = ({ extent, count, spacing }: PoolAxis, window: Size): Size =>
  spacing ? S.sub(S.mul(window, spacing.stride), spacing.before) : S.floorDiv(S.mul(window, extent), S.max(count, 1));

/** An element of a window along one axis, if each of the `conditions` is below its bound and not negative. */
interface Tap {
  readonly window: Size;
  readonly tap: Size;
  readonly position: Size;
  readonly conditions: readonly (readonly [index: Size, bound?: Size])[];
}

/** That an adaptive window has not ended before `position`. */
const reaches = ({ extent, count }: PoolAxis, window: Size, position: Size): [Size] => [
  S.sub(S.mul(S.add(window, 1), extent), S.add(S.mul(position, count), 1)),
];

/** Goes through the taps that belong to one window, or to one position. */
interface Walk {
  steps(axis: PoolAxis): Size;
  at(axis: PoolAxis, from: Size, step: Size): Tap;
  /** Where a step reads. */
  readonly reads: "position" | "window";
}

const WITHIN_WINDOW: Walk = {
  reads: "position",
  steps: tapsOf,
  at(axis, window, tap) {
    const position = S.add(startOf(axis, window), S.mul(tap, axis.spacing?.dilation ?? 1));
    return {
      window,
      tap,
      position,
      conditions: [axis.spacing ? [position, axis.extent] : reaches(axis, window, position)],
    };
  },
};

const COVERING_WINDOWS: Walk = {
  reads: "window",
  steps({ extent, count, spacing }) {
    if (!spacing) return S.add(S.ceilDiv(count, S.max(extent, 1)), 1);
    return count === 1 ? 1 : spacing.dilation > 1 ? spacing.taps : S.ceilDiv(spacing.taps, spacing.stride);
  },
  at(axis, position, step) {
    const { extent, count, spacing } = axis;
    if (!spacing) {
      const window = S.sub(S.floorDiv(S.sub(S.mul(S.add(position, 1), count), 1), S.max(extent, 1)), step);
      const tap = S.sub(position, startOf(axis, window));
      return { window, tap, position, conditions: [[window, count], reaches(axis, window, position)] };
    }
    const { taps, stride, dilation, before } = spacing;
    const window =
      count === 1
        ? 0
        : S.floorDiv(S.sub(S.add(position, before), S.mul(step, dilation > 1 ? dilation : stride)), stride);
    const offset = S.sub(position, startOf(axis, window));
    const tap = count !== 1 && dilation > 1 ? step : S.floorDiv(offset, dilation);
    return {
      window,
      tap,
      position,
      conditions: [
        [window, count],
        [tap, taps],
        [S.sub(offset, S.mul(tap, dilation)), 1],
      ],
    };
  },
};

/** One step of a walk along all axes. `tap` counts through a window, and `place` through the pooled dimensions. */
interface Step {
  readonly index: Shape;
  readonly inside: Expression | undefined;
  readonly tap: Size;
  readonly place: Size;
}

interface Attributes {
  readonly axes: Axes;
}

/** A primitive that combines one term for each step of a walk. */
interface Pooling<A extends Attributes> {
  readonly name: string;
  readonly walk: Walk;
  combiner(attributes: A): Combiner;
  dtype?(attributes: A): DType;
  /** The term, and a further condition for it to count. */
  term(node: Node<A>, index: Shape, step: Step, lowering: Lowering): [value: Expression, counts?: Expression];
  readonly gradient: Primitive<A>["gradient"];
}

const lastStrideOf = ({ shape }: Node, axes: Axes): Size =>
  axes.find(({ dim, count }) => dim === shape.length - 1 && count !== 1)?.spacing?.stride ?? 1;

type Builder<A> = (operands: readonly Node[], attributes: A) => Node;

function definePooling<A extends Attributes>(pooling: Pooling<A>): Builder<A> {
  const { name, walk, gradient } = pooling;
  const stepsOf = ({ axes }: A): Shape => axes.map(walk.steps);

  function element(node: Node<A>, index: Shape, lowering: Lowering): Expression {
    const [{ math }, { axes }] = [lowering, node.attributes];
    const [combiner, extents] = [pooling.combiner(node.attributes), stepsOf(node.attributes)];
    const termAt = (steps: Shape): Expression => {
      const taps = axes.map((axis, i) => walk.at(axis, index[axis.dim], steps[i]));
      const conditions = taps.flatMap((each) => each.conditions).map(([at, bound]) => math.inRange(at, bound));
      const step: Step = {
        index: axes.reduce((all, { dim }, i) => all.with(dim, taps[i][walk.reads]), index),
        inside: conditions.reduce<Expression | undefined>((all, each) => math.both(all, each), undefined),
        tap: S.flattenIndex(
          taps.map(({ tap }) => tap),
          axes.map(tapsOf),
        ),
        place: S.flattenIndex(
          taps.map(({ position }) => position),
          axes.map(({ extent }) => extent),
        ),
      };
      const [value, counts] = pooling.term(node, index, step, lowering);
      const condition = math.both(step.inside, counts);
      const identity = math.constant(value.type, identityOf(combiner, node.dtype));
      return condition ? math.apply("where", condition, value, identity) : value;
    };
    const total = node.primitive.reduces
      ? lowering.reduce(combiner, extents, termAt)
      : range(S.product(extents) as number)
          .map((step) => termAt(S.unflattenIndex(step, extents)))
          .reduce((a, b) => math.apply(combiner, a, b));
    return roundedTo(node.dtype, total, math);
  }

  /** Along a stride the windows change only every few positions, which would defeat vectors. A row takes one stride. */
  function byPhases(node: Node<A>, lowering: KernelLowering): void {
    const last = node.shape.length - 1;
    const [extent, stride] = [node.shape[last], lastStrideOf(node, node.attributes.axes) as number];
    const row = lowering.rows(node.shape.with(last, S.ceilDiv(extent, stride)));
    for (const phase of range(stride)) {
      const index = row.with(last, S.add(S.mul(row[last], stride), phase));
      const guard = lowering.math.both(lowering.math.inRange(index[last], extent), undefined);
      lowering.store(index, element(node, index, lowering), { guard });
    }
  }

  const rules: Omit<Primitive<A, TensorType>, "element" | "name"> = {
    cost: TYPICAL_TAPS * (COSTS.access.additions + 3 * COSTS.indexOperation.additions),
    type: ([x], attributes) => ({
      device: x.device,
      dtype: pooling.dtype?.(attributes) ?? x.dtype,
      shape: attributes.axes.reduce(
        (shape, { dim, extent, count }) => shape.with(dim, walk.reads === "window" ? extent : count),
        x.shape,
      ),
    }),
    gradient,
    batch: (_, attributes, { all }) => onAxes(all(), attributes, ({ dim }) => ({ dim: dim + 1 })),
    inOrder: (operands, attributes, order) => onAxes(operands, attributes, ({ dim }) => ({ dim: order.indexOf(dim) })),
    withNumbers: (operands, attributes, replace) =>
      onAxes(operands, attributes, (axis) => {
        const [extent, count] = mapShape([axis.extent, axis.count], replace);
        return { extent, count };
      }),
    readsWhole: () => false,
  };
  const [unrolled, looped, phased] = [
    { ...rules, name, element },
    { ...rules, name: `${name}InLoop`, element, reduces: true },
    { ...rules, name: `${name}ByPhases`, kernel: byPhases },
  ] as Primitive<A>[];

  function apply(operands: readonly Node[], attributes: A): Node {
    const [steps, stride] = [S.product(stepsOf(attributes)), lastStrideOf(operands[0], attributes.axes)];
    const isFew = (count: Size) => typeof count === "number" && count <= MOST_UNROLLED;
    const isPhased = walk.reads === "window" && stride !== 1 && isFew(S.mul(steps, stride));
    return build(isPhased ? phased : isFew(steps) ? unrolled : looped, operands, attributes);
  }
  const onAxes = (operands: readonly Node[], attributes: A, change: (axis: PoolAxis) => Partial<PoolAxis>): Node =>
    apply(operands, { ...attributes, axes: attributes.axes.map((axis) => ({ ...axis, ...change(axis) })) });
  return apply;
}

/** Whether `tap` is the one that `chosen` has for the window at `index`. Without `chosen`, all are. */
function isTap(chosen: Node | undefined, index: Shape, tap: Size, { math, read }: Lowering, guard?: Expression) {
  if (!chosen) return undefined;
  return math.apply("eq", read(chosen, index, guard), math.cast(math.fromIndex(tap), valueTypeOf(chosen.dtype)));
}

/** `(x, chosen?)`: the sum of each window, or the element at the tap that `chosen` has for it. */
const windowSums: Builder<Attributes> = definePooling<Attributes>({
  name: "sumPool",
  walk: WITHIN_WINDOW,
  combiner: () => "add",
  term: ({ operands: [x, chosen] }, index, step, lowering) => [
    lowering.read(x, step.index, step.inside),
    isTap(chosen, index, step.tap, lowering),
  ],
  gradient: (cotangent, { operands, attributes }) => unpool(operands.with(0, cotangent), attributes),
});

/** The transpose of that. */
const unpool: Builder<Attributes> = definePooling<Attributes>({
  name: "unpool",
  walk: COVERING_WINDOWS,
  combiner: () => "add",
  term: ({ operands: [values, chosen] }, _, { index, inside, tap }, lowering) => [
    lowering.read(values, index, inside),
    isTap(chosen, index, tap, lowering, inside),
  ],
  gradient: (cotangent, { operands, attributes }) => windowSums(operands.with(0, cotangent), attributes),
});

/**
 * `(x, maxima)`: the first element of each window that is its maximum. An int64 is a place, and any other a tap. The
 * place of a NaN is given as `-1 - place`, which makes it that of the last.
 */
const firstMaxima = definePooling<Attributes & { readonly dtype: DType }>({
  name: "argmaxPool",
  walk: WITHIN_WINDOW,
  combiner: () => "min",
  dtype: ({ dtype }) => dtype,
  term({ operands: [x, maxima], dtype }, index, step, { math, read }) {
    const value = read(x, step.index, step.inside);
    const isEqual = math.apply("eq", value, read(maxima, index));
    const own = math.cast(math.fromIndex(dtype === "int64" ? step.place : step.tap), valueTypeOf(dtype));
    if (!isFloat(x.dtype)) return [own, isEqual];
    // A window with a NaN has that for its maximum.
    const isNotANumber = math.apply("ne", value, value);
    const marked = dtype === "int64" ? math.apply("where", isNotANumber, math.apply("not", own), own) : own;
    return [marked, math.apply("or", isEqual, isNotANumber)];
  },
  gradient: null,
});

const windowMaxima = definePooling<Attributes>({
  name: "maxPool",
  walk: WITHIN_WINDOW,
  combiner: () => "max",
  term: ({ operands: [x] }, _, { index, inside }, { read }) => [read(x, index, inside)],
  gradient(cotangent, node) {
    const { axes } = node.attributes;
    const dtype = S.provesLess(S.product(axes.map(tapsOf)), 2 ** 8) ? "uint8" : "int32";
    return unpool([cotangent, firstMaxima([node.operands[0], node], { axes, dtype })], { axes });
  },
});

/** Elements beyond the ends of `x` count as zeros. */
export const sumPool = (x: Node, axes: Axes): Node => windowSums([x], { axes });

/** Its gradient goes to the first of equal maxima. */
export const maxPool = (x: Node, axes: Axes): Node => windowMaxima([x], { axes });

/** Along one axis, where each window of `like` has its first tap that is not before the start. */
function firstPositions(like: Node, { dim, spacing }: PoolAxis): Node {
  if (!spacing) return fillLike(like, 0);
  const start = sub(mul(iotaAlong(like, dim), fillLike(like, spacing.stride)), fillLike(like, spacing.before));
  return pointwise("max", start, pointwise("mod", start, spacing.dilation));
}

/**
 * Where that is, counted through the pooled dimensions. As in PyTorch, NaNs give the last of them, and a dilated window
 * that steps over all elements gives its first tap past the start.
 */
export function argmaxPool(x: Node, axes: Axes): Node {
  const marked = firstMaxima([x, maxPool(x, axes)], { axes, dtype: "int64" });
  const places = pointwise("max", marked, not(marked));
  if (axes.every(({ spacing }) => (spacing?.dilation ?? 1) === 1)) return places;
  const further = (place: Node, axis: PoolAxis) =>
    add(mul(place, fillLike(place, axis.extent)), firstPositions(place, axis));
  const isEmpty = eq(marked, fillLike(marked, identityOf("min", "int64")));
  return where(isEmpty, axes.reduce(further, fillLike(marked, 0)), places);
}
