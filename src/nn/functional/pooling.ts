// Pooling: a maximum or a mean over each window.

import { isFloat } from "../../base/dtype.js";
import { reachOf, type Sliding, withMargins } from "../../composites/windows.js";
import type { SizeLike } from "../../frontend/tensor/sym-int.js";
import { requireFloat } from "../../ops/reduction/span.js";
import {
  defineOperator,
  fail,
  type Node,
  nodeOf,
  P,
  param,
  requireThat,
  S,
  type Shape,
  type Size,
  type Tensor,
  tensorOf,
} from "../../ops/toolkit/index.js";
import { floatNodes, resultLike } from "./arguments.js";
import { countWindows, forEachDim, requireSpatial, slidingsOf } from "./windows.js";

/** The sizes that are pooled over. */
function extentsOf(input: Tensor, rank: number): Shape {
  requireSpatial(input, rank);
  const extents = input.sizes.slice(-rank);
  requireThat(S.gt(S.product(extents), 0), S.message`there is nothing to pool in the shape ${input.sizes}`);
  return extents;
}

function poolSlidings(rank: number, kernelSize: number[], stride: number[] | null, padding: number[], dilation = [1]) {
  const taps = forEachDim("kernelSize", kernelSize, rank, 1);
  const slidings = slidingsOf(taps, { stride: stride?.length ? stride : taps, padding, dilation });
  for (const { taps, margins } of slidings) {
    const complaint = S.message`padding, ${padding}, must be at most half of kernelSize, ${kernelSize}`;
    requireThat(S.le(S.mul(margins[0], 2), taps), complaint);
  }
  return slidings;
}

/** Widens the last margin, so that one more window fits if it starts before the end of the input. */
function roundedUp(sliding: Sliding): Sliding {
  const [[before, after], { stride }] = [sliding.margins, sliding];
  const overhang = S.min(S.add(after, S.sub(stride, 1)), S.sub(reachOf(sliding), 1));
  return { ...sliding, margins: [before, overhang] };
}

type Axes = readonly P.PoolAxis[];

/** Windows over the last dimensions of `shape`. */
function slidingAxes(shape: Shape, slidings: readonly Sliding[]): Axes {
  const first = shape.length - slidings.length;
  const counts = countWindows(shape.slice(first), slidings);
  return slidings.map(({ taps, stride, dilation, margins: [before] }, i) => ({
    dim: first + i,
    extent: shape[first + i],
    count: counts[i],
    spacing: { taps, stride, dilation, before },
  }));
}

function adaptiveAxes(input: Tensor, rank: number, outputSize: Size | (Size | null)[]): Axes {
  const extents = extentsOf(input, rank);
  const given = Array.isArray(outputSize) ? outputSize : extents.map(() => outputSize);
  if (given.length !== rank) fail(`outputSize must be one size, or ${rank}, but has ${given.length}`);
  const counts = given.map((count, dim) => count ?? extents[dim]);
  return forEachDim("outputSize", counts, rank, 0).map((count, i) => {
    const [extent, divisor] = [extents[i], S.max(count, 1)];
    const taps = S.max(S.floorDiv(extent, divisor), 1);
    const spacing = S.mod(extent, divisor) === 0 ? { taps, stride: taps, dilation: 1, before: 0 } : undefined;
    return { dim: input.ndim - rank + i, extent, count, spacing };
  });
}

/** The maxima, with their positions if `returnIndices` asks for them. */
type Pooled = Tensor | [output: Tensor, indices: Tensor];

function maxima(input: Tensor, axes: Axes, returnIndices: boolean): Pooled {
  if (input.dtype === "bool") fail("input must be a number, but is bool", TypeError);
  const output = tensorOf(P.maxPool(nodeOf(input), axes));
  return returnIndices ? [output, tensorOf(P.argmaxPool(nodeOf(input), axes))] : output;
}

/** How many elements each window has. */
function windowSizes({ dtype, device }: Node, axes: Axes): Node {
  const ones = P.fill(1, { dtype, device, shape: axes.map(({ extent }) => extent) });
  return P.sumPool(
    ones,
    axes.map((axis, dim) => ({ ...axis, dim })),
  );
}

const addendsOf = (input: Tensor): Node => (input.dtype === "int64" ? nodeOf(input) : floatNodes({ input }).input);

/** The `divisors` have the last dimensions of the `sums`. Integers round to 0. */
const averages = (input: Tensor, sums: Node, divisors: Node): Tensor =>
  resultLike(input, P.pointwise(isFloat(sums.dtype) ? "div" : "truncDiv", sums, P.broadcast(divisors, sums.shape)));

/** The calls among `Args` that set `returnIndices`, which is the last of `Count` parameters, to `Flag`. */
type Returning<Args, Count, Flag> = Args extends [...infer Before, infer Last]
  ? "returnIndices" extends keyof NonNullable<Last>
    ? [
        ...Before,
        options:
          | (Last & (Flag extends true ? { returnIndices: true } : { returnIndices?: false }))
          | (Flag extends true ? never : Extract<Last, undefined>),
      ]
    : Args["length"] extends Count
      ? [...Before, returnIndices: Flag]
      : Flag extends true
        ? never
        : Exclude<Args, [param.Described<[], 1>]>
  : never;

type MaxPool<Args extends unknown[], Count> = ((...args: Returning<Args, Count, false>) => Tensor) &
  ((...args: Returning<Args, Count, true>) => [output: Tensor, indices: Tensor]) &
  ((...args: Args) => Pooled);

/** Tells the type checker how `returnIndices` decides the result. */
const byReturnIndices = <Args extends unknown[], const Count>(_count: Count, pool: (...args: Args) => Pooled) =>
  pool as MaxPool<Args, Count>;

const WINDOW = [
  param.tensor("input"),
  param.ints("kernelSize"),
  param.ints("stride").or(null),
  param.ints("padding").or([0]),
] as const;
const CEIL_MODE = param.flag("ceilMode").or(false);
const RETURN_INDICES = param.flag("returnIndices").or(false);

const maxPool = (rank: number) =>
  byReturnIndices(
    7,
    defineOperator(
      `maxPool${rank}d`,
      [...WINDOW, param.ints("dilation").or([1]), CEIL_MODE, RETURN_INDICES],
      (input, kernelSize, stride, padding, dilation, ceilMode, returnIndices): Pooled => {
        extentsOf(input, rank);
        const slidings = poolSlidings(rank, kernelSize, stride, padding, dilation);
        return maxima(input, slidingAxes(input.sizes, ceilMode ? slidings.map(roundedUp) : slidings), returnIndices);
      },
    ),
  );

/** The maximum of each window of `[batch, channels, length]`, and with `returnIndices` its position too. */
export const maxPool1d = maxPool(1);

/** The maximum of each window of `[batch, channels, height, width]`, and with `returnIndices` its flat position too. */
export const maxPool2d = maxPool(2);

/** `maxPool2d` in three dimensions. */
export const maxPool3d = maxPool(3);

const avgPool = (rank: number) =>
  defineOperator(
    `avgPool${rank}d`,
    [...WINDOW, CEIL_MODE, param.flag("countIncludePad").or(true), param.int("divisorOverride").or(null)],
    (input, kernelSize, stride, padding, ceilMode, countIncludePad, divisorOverride): Tensor => {
      extentsOf(input, rank);
      if (divisorOverride === 0) fail("divisorOverride can't be 0", RangeError);
      const given = poolSlidings(rank, kernelSize, stride, padding);
      const axes = slidingAxes(input.sizes, ceilMode ? given.map(roundedUp) : given);
      const sums = P.sumPool(addendsOf(input), axes);
      const isWhole = !ceilMode && (countIncludePad || padding.every((width) => width === 0));
      const divisor = divisorOverride ?? (isWhole ? S.product(given.map(({ taps }) => taps)) : null);
      if (divisor !== null) return averages(input, sums, P.scalar(divisor, sums.dtype, sums.device));
      // The padding may count, but not what `ceilMode` adds to it.
      const withPadding = (axis: P.PoolAxis, i: number): P.PoolAxis => ({
        ...axis,
        extent: withMargins(axis.extent, given[i]),
        spacing: axis.spacing && { ...axis.spacing, before: 0 },
      });
      return averages(input, sums, windowSizes(sums, countIncludePad ? axes.map(withPadding) : axes));
    },
  );

/** The mean of each window of `[batch, channels, length]`. The batch is optional. */
export const avgPool1d = avgPool(1);

/** The mean of each window of `[batch, channels, height, width]`. The batch is optional. */
export const avgPool2d = avgPool(2);

/** `avgPool2d` in three dimensions. */
export const avgPool3d = avgPool(3);

const sizeOrNull = param.kind<SizeLike | null, Size | null>(
  "a whole number or null",
  (given) => (given === null ? null : param.size.accept(given)),
  param.size.traits,
);
const ADAPTIVE = [param.tensor("input"), param.either(param.size, param.listOf(sizeOrNull))("outputSize")] as const;

const adaptiveAvgPool = (rank: number) =>
  defineOperator(`adaptiveAvgPool${rank}d`, ADAPTIVE, (input, outputSize): Tensor => {
    requireFloat(input.dtype);
    const [x, axes] = [addendsOf(input), adaptiveAxes(input, rank, outputSize)];
    const sizes = axes.map(({ spacing }) => spacing?.taps);
    const divisors = sizes.includes(undefined)
      ? windowSizes(x, axes)
      : P.scalar(S.product(sizes as Shape), x.dtype, x.device);
    if (axes.some(({ count }) => count !== 1)) return averages(input, P.sumPool(x, axes), divisors);
    // A plain sum can be split among threads.
    const sums = P.reduce(
      "add",
      x,
      axes.map(({ dim }) => dim),
    );
    return averages(input, P.reshape(sums, [...sums.shape, ...axes.map(() => 1)]), divisors);
  });

/** The means of `outputSize` windows that cover the last dimension. */
export const adaptiveAvgPool1d = adaptiveAvgPool(1);

/** The means of `outputSize` windows that cover the last two dimensions. A `null` keeps its size. */
export const adaptiveAvgPool2d = adaptiveAvgPool(2);

/** The means of `outputSize` windows that cover the last three dimensions. A `null` keeps its size. */
export const adaptiveAvgPool3d = adaptiveAvgPool(3);

const adaptiveMaxPool = (rank: number) =>
  byReturnIndices(
    3,
    defineOperator(
      `adaptiveMaxPool${rank}d`,
      [...ADAPTIVE, RETURN_INDICES],
      (input, outputSize, returnIndices): Pooled => maxima(input, adaptiveAxes(input, rank, outputSize), returnIndices),
    ),
  );

/** The maxima of `outputSize` windows that cover the last dimension. */
export const adaptiveMaxPool1d = adaptiveMaxPool(1);

/** The maxima of `outputSize` windows that cover the last two dimensions. A `null` keeps its size. */
export const adaptiveMaxPool2d = adaptiveMaxPool(2);

/** The maxima of `outputSize` windows that cover the last three dimensions. A `null` keeps its size. */
export const adaptiveMaxPool3d = adaptiveMaxPool(3);
