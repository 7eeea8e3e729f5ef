// Pooling: a maximum or a mean over each window.

import { range } from "../../base/arrays.js";
import { isFloat } from "../../base/dtype.js";
import { padded, reachOf, type Sliding } from "../../composites/windows.js";
import type { SizeLike } from "../../frontend/tensor/sym-int.js";
import { identityOf } from "../../kernel/scalar-ops.js";
import { requireFloat, workingNode } from "../../ops/reduction/span.js";
import {
  defineOperator,
  fail,
  type Node,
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
import { takeAlong } from "./padding.js";
import { forEachDim, requireSpatial, slidingsOf, windowsOf } from "./windows.js";

/** Cuts `[...leading, ...extents]` into `[...leading, ...counts, ...taps]`. A tap beyond its window holds `outside`. */
type Cut = (x: Node, outside: P.Scalar) => Node;

const overTaps = (combiner: "add" | "max" | "min", windows: Node, rank: number): Node =>
  P.reduce(combiner, windows, range(windows.shape.length).slice(-rank));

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

const sliding =
  (slidings: readonly Sliding[]): Cut =>
  (x, outside) =>
    windowsOf(x, slidings, outside);

/** `counts` windows that cover `extents` as evenly as they can. */
function adaptive(extents: Shape, counts: Shape): Cut {
  const isEven = extents.map((extent, dim) => S.eq(S.mod(extent, S.max(counts[dim], 1)), 0));
  const widths = extents.map((extent, dim) => S.sub(S.add(S.ceilDiv(extent, S.max(counts[dim], 1)), 1), isEven[dim]));
  if (S.and(...isEven, S.gt(S.product(counts), 0)) === 1)
    return sliding(widths.map((taps) => ({ taps, stride: taps, dilation: 1, margins: [0, 0] })));

  const cutAlong = (x: Node, dim: number, at: number, outside: P.Scalar): Node => {
    const grid = { shape: [counts[dim], widths[dim]], device: x.device };
    const window = P.iotaAlong(grid, 0);
    const [extent, count] = [extents[dim], counts[dim]].map((size) => P.fillLike(window, size));
    const position = P.add(P.pointwise("floorDiv", P.mul(window, extent), count), P.iotaAlong(grid, 1));
    const isInside = P.lt(P.mul(position, count), P.mul(P.add(window, 1), extent));
    const taken = takeAlong(x, at, position);
    const others = range(taken.shape.length).toSpliced(at, 2);
    const windows = P.where(P.broadcastAlong(isInside, taken.shape, others), taken, P.fillLike(taken, outside));
    return P.moveDim(windows, at + 1, x.shape.length);
  };
  return (x, outside) => {
    const first = x.shape.length - extents.length;
    return extents.reduce<Node>((cut, _, dim) => cutAlong(cut, dim, first + dim, outside), x);
  };
}

function adaptiveCut(input: Tensor, rank: number, outputSize: Size | (Size | null)[]): Cut {
  const extents = extentsOf(input, rank);
  const given = Array.isArray(outputSize) ? outputSize : extents.map(() => outputSize);
  if (given.length !== rank) fail(`outputSize must be one size, or ${rank}, but has ${given.length}`);
  const counts = given.map((count, dim) => count ?? extents[dim]);
  return adaptive(extents, forEachDim("outputSize", counts, rank, 0));
}

const NOWHERE = Number.MAX_SAFE_INTEGER;

type Pooled = Tensor | [output: Tensor, indices: Tensor];

/** The gradient goes to the first of equal maxima. */
function maxima(input: Tensor, rank: number, cut: Cut, returnIndices: boolean): Pooled {
  if (input.dtype === "bool") fail("input must be a number, but is bool", TypeError);
  const x = workingNode(input);
  const windows = cut(x, identityOf("max", x.dtype));
  const values = overTaps("max", windows, rank);

  const [leading, extents] = [x.shape.slice(0, -rank), x.shape.slice(-rank)];
  const places = cut(P.reshape(P.iota(S.product(extents), x.device), extents), NOWHERE);
  const best = P.broadcastAlong(values, windows.shape, range(windows.shape.length).slice(-rank));
  const isBest = (isFloat(x.dtype) ? P.isChosen : P.eq)(windows, best);
  const indices = overTaps("min", P.where(isBest, P.broadcast(places, windows.shape), NOWHERE), rank);

  const planes = P.reshape(x, [...leading, S.product(extents)]);
  const picked = P.gather(planes, range(leading.length + 1), [
    ...leading.map((_, d) => P.iotaAlong(indices, d)),
    indices,
  ]);
  const output = resultLike(input, P.reroute(values, picked));
  return returnIndices ? [output, tensorOf(indices)] : output;
}

/** Each window's sum over its `divisors`, which have the last dimensions of the result. Integers round to 0. */
function averages(input: Tensor, rank: number, cut: Cut, divisors: (ones: Node) => Node): Tensor {
  const x = input.dtype === "int64" ? workingNode(input) : floatNodes({ input }).input;
  const sums = overTaps("add", cut(x, 0), rank);
  const ones = P.fill(1, { ...x, shape: x.shape.slice(-rank) });
  const division = isFloat(x.dtype) ? "div" : "truncDiv";
  return resultLike(input, P.pointwise(division, sums, P.broadcast(divisors(ones), sums.shape)));
}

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
        : Args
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
        return maxima(input, rank, sliding(ceilMode ? slidings.map(roundedUp) : slidings), returnIndices);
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
      const slidings = ceilMode ? given.map(roundedUp) : given;
      return averages(input, rank, sliding(slidings), (ones) => {
        const isWhole = !ceilMode && (countIncludePad || padding.every((width) => width === 0));
        const divisor = divisorOverride ?? (isWhole ? S.product(given.map(({ taps }) => taps)) : null);
        if (divisor !== null) return P.scalar(divisor, ones.dtype, ones.device);
        if (!countIncludePad) return overTaps("add", windowsOf(ones, slidings), rank);
        // The padding counts, but not what `ceilMode` adds to it.
        const margins = given.map(({ margins }) => margins);
        const beyond = slidings.map(
          (wide, dim): Sliding => ({ ...wide, margins: [0, S.sub(wide.margins[1], margins[dim][1])] }),
        );
        return overTaps("add", windowsOf(padded(ones, margins, 1), beyond), rank);
      });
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
    const cut = adaptiveCut(input, rank, outputSize);
    return averages(input, rank, cut, (ones) => overTaps("add", cut(ones, 0), rank));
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
      (input, outputSize, returnIndices): Pooled =>
        maxima(input, rank, adaptiveCut(input, rank, outputSize), returnIndices),
    ),
  );

/** The maxima of `outputSize` windows that cover the last dimension. */
export const adaptiveMaxPool1d = adaptiveMaxPool(1);

/** The maxima of `outputSize` windows that cover the last two dimensions. A `null` keeps its size. */
export const adaptiveMaxPool2d = adaptiveMaxPool(2);

/** The maxima of `outputSize` windows that cover the last three dimensions. A `null` keeps its size. */
export const adaptiveMaxPool3d = adaptiveMaxPool(3);
