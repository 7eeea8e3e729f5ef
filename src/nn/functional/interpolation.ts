// Resizing, one dimension after another. Coordinates are rounded as PyTorch rounds them, since that picks the pixels.

import { range } from "../../base/arrays.js";
import type { DType } from "../../base/dtype.js";
import { pin } from "../../frontend/tensor/scope.js";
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
import { cubic, type Filter, TRIANGLE, tapsAround } from "./filters.js";
import { saturated } from "./formulas.js";
import { takeAlong } from "./padding.js";
import { adaptiveAvgPool1d, adaptiveAvgPool2d, adaptiveAvgPool3d } from "./pooling.js";
import { forEachDim } from "./windows.js";

/** One dimension, which goes from `from` elements to `to`. */
interface Resizing {
  readonly dim: number;
  readonly from: Size;
  readonly to: Size;
  /** The factor that the user gave, where that and not the sizes' ratio places the samples. */
  readonly factor: number | undefined;
  readonly alignCorners: boolean;
}

/** The position of each new element, and how many old elements one step of those is. */
function gridOf({ from, to, factor, alignCorners }: Resizing, dtype: DType, device: Node["device"]) {
  const at = P.cast(P.iota(to, device), dtype);
  const ratio = (a: Size, b: Size) => P.div(P.fillLike(at, a), P.fillLike(at, b));
  if (alignCorners) return { at, step: ratio(S.sub(from, 1), S.max(S.sub(to, 1), 1)) };
  return { at, step: factor ? P.fillLike(at, 1 / factor) : ratio(from, to) };
}

const floor = (x: Node): Node => P.pointwise("floor", x);

/** The elements at whole `positions`, with those at the ends repeated beyond them. */
function sample(x: Node, dim: number, positions: Node): Node {
  const index = P.pointwise("max", P.cast(positions, "int64"), 0);
  return takeAlong(x, dim, P.pointwise("min", index, P.fillLike(index, S.sub(x.shape[dim], 1))));
}

const weighted = (samples: Node, dim: number, weights: Node): Node =>
  P.mul(
    samples,
    P.broadcastAlong(weights, samples.shape, range(samples.shape.length).toSpliced(dim, weights.shape.length)),
  );

function nearest(x: Node, resizing: Resizing, offset: number): Node {
  const { at, step } = gridOf(resizing, "float32", x.device);
  return sample(x, resizing.dim, P.mul(P.add(at, offset), step));
}

function filtered(x: Node, resizing: Resizing, filter: Filter): Node {
  const { dim, alignCorners } = resizing;
  const { at, step } = gridOf(resizing, x.dtype, x.device);
  const centre = alignCorners ? P.mul(at, step) : P.sub(P.mul(P.add(at, 0.5), step), 0.5);
  const taps = tapsAround(filter === TRIANGLE ? P.pointwise("max", centre, 0) : centre, filter);
  return taps.map(({ position, weight }) => weighted(sample(x, dim, position), dim, weight)).reduce(P.add);
}

/** When shrinking, the filter widens so that every old element counts. At the ends it is cut off, and scaled up. */
function antialiased(x: Node, resizing: Resizing, { radius, weight }: Filter): Node {
  const { dim, from, to, alignCorners } = resizing;
  const { at, step } = gridOf(resizing, x.dtype, x.device);
  const widest = S.max(S.ceilDiv(from, alignCorners ? S.max(S.sub(to, 1), 1) : to), 1);
  const shape = [to, S.add(S.mul(widest, 2 * radius), 1)];
  const spread = (values: Node) => P.broadcastAlong(values, shape, [1]);
  const [centre, stretch] = [P.mul(P.add(at, 0.5), step), P.pointwise("max", step, 1)];
  const first = P.pointwise("max", floor(P.add(P.sub(centre, P.mul(stretch, radius)), 0.5)), 0);
  const position = P.add(spread(first), P.cast(P.iotaAlong({ shape, device: x.device }, 1), x.dtype));
  const distance = P.div(P.pointwise("abs", P.sub(P.add(position, 0.5), spread(centre))), spread(stretch));
  const end = P.pointwise("min", floor(P.add(P.add(centre, P.mul(stretch, radius)), 0.5)), P.fillLike(at, from));
  const isReached = P.lt(position, spread(end));
  const weights = P.where(P.and(isReached, P.lt(distance, radius)), weight(distance), 0);
  const shares = P.div(weights, spread(P.reduce("add", weights, [1])));
  // Beyond its reach it reads zeros, since a weight of 0 would not keep a NaN out.
  const samples = takeAlong(x, dim, P.cast(P.where(isReached, position, -1), "int64"));
  return P.reduce("add", weighted(samples, dim, shares), [dim + 1]);
}

/** `resized`, unless the dimension keeps its size: then `x` itself, whatever the factor. */
function unlessKept(x: Node, { dim, from, to }: Resizing, resized: Node): Node {
  const isKept = S.eq(from, to);
  if (typeof isKept === "number") return isKept ? x : resized;
  return P.where(P.fillLike(resized, isKept, "bool"), takeAlong(x, dim, P.iota(to, x.device)), resized);
}

/** The nearest of the levels that a byte has. */
const quantized = (x: Node): Node => saturated(floor(P.add(x, 0.5)), 0, 255);

const BINARY_DENOMINATOR = 1024;

/** Sizes have no floats, so a factor that is not a short binary fraction needs to know the size. */
function scaledSize(size: Size, factor: number): Size {
  if (!(factor > 0 && factor < Infinity)) fail(`scaleFactor must be positive, but is ${factor}`, RangeError);
  let denominator = 1;
  while (denominator <= BINARY_DENOMINATOR && !Number.isInteger(factor * denominator)) denominator *= 2;
  return denominator <= BINARY_DENOMINATOR
    ? S.floorDiv(S.mul(size, factor * denominator), denominator)
    : Math.floor(pin(size) * factor);
}

/** How many dimensions each filtering mode resizes. */
const RANKS = { linear: 1, bilinear: 2, bicubic: 2, trilinear: 3 };

/**
 * Resizes the one to three dimensions after batch and channels, to `size` or by `scaleFactor`. Under `jit`, a factor
 * that is not a multiple of 1/1024 pins the sizes that it scales.
 */
export const interpolate = defineOperator(
  "interpolate",
  [
    param.tensor("input"),
    param.sizes("size").or(null),
    param.oneOrMore(param.number)("scaleFactor").or(null),
    param
      .choice(
        "nearest",
        "nearest-exact",
        "area",
        "linear",
        "bilinear",
        "bicubic",
        "trilinear",
      )("mode")
      .or("nearest"),
    param.flag("alignCorners").or(null),
    param.flag("recomputeScaleFactor").or(false),
    param.flag("antialias").or(false),
  ],
  (input, size, scaleFactor, mode, alignCorners, recomputeScaleFactor, antialias): Tensor => {
    const [extents, rank] = [input.sizes.slice(2), input.ndim - 2];
    const ownRank: number | undefined = RANKS[mode as keyof typeof RANKS];
    if (ownRank ? rank !== ownRank : rank < 1 || rank > 3)
      fail(
        S.message`"${mode}" needs ${ownRank ? ownRank + 2 : "3 to 5"} dimensions, but input has shape ${input.sizes}`,
      );
    if (!size === !scaleFactor) fail("give either size or scaleFactor", TypeError);
    if (size && recomputeScaleFactor) fail("recomputeScaleFactor needs scaleFactor, not size", TypeError);
    if (alignCorners !== null && !ownRank) fail(`"${mode}" takes no alignCorners`, TypeError);
    if (antialias && ownRank !== 2) fail(`antialias is for "bilinear" and "bicubic", not for "${mode}"`, TypeError);

    const factors = scaleFactor && forEachDim("scaleFactor", scaleFactor, rank);
    const sizes: Shape = factors
      ? factors.map((factor, dim) => scaledSize(extents[dim], factor))
      : forEachDim("size", size ?? [], rank);
    for (const each of [...extents, ...sizes])
      requireThat(S.gt(each, 0), S.message`sizes must be positive, but go from ${extents} to ${sizes}`);
    if (mode === "area") return [adaptiveAvgPool1d, adaptiveAvgPool2d, adaptiveAvgPool3d][rank - 1](input, sizes);

    const resizings = extents.map((from, dim) => ({
      dim: dim + 2,
      from,
      to: sizes[dim],
      factor: recomputeScaleFactor ? undefined : factors?.[dim],
      alignCorners: alignCorners ?? false,
    }));
    if (!ownRank)
      return tensorOf(
        resizings.reduce((x, resizing) => nearest(x, resizing, mode === "nearest" ? 0 : 0.5), nodeOf(input)),
      );
    const filter = mode === "bicubic" ? cubic(antialias ? -0.5 : -0.75) : TRIANGLE;
    const isBytes = input.dtype === "uint8";
    const resize = (x: Node, resizing: Resizing) => {
      const resized = (antialias ? antialiased : filtered)(x, resizing, filter);
      // As in PyTorch, bytes are rounded after each dimension, and only the plain cubic on floats filters them all.
      if (isBytes) return unlessKept(x, resizing, quantized(resized));
      return mode === "bicubic" && !antialias ? resized : unlessKept(x, resizing, resized);
    };
    const x = isBytes ? P.cast(nodeOf(input), "float32") : floatNodes({ input }).input;
    return resultLike(input, resizings.reduceRight(resize, x));
  },
);
