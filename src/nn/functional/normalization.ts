// Normalisations. Variances are taken around the mean, in a second pass, so that a large mean does no harm.

import { range, without } from "../../base/arrays.js";
import { requireFloat, Span } from "../../ops/reduction/span.js";
import {
  assign,
  defineMutation,
  defineOperator,
  fail,
  known,
  type Node,
  nodeOf,
  P,
  p,
  requireSameShape,
  requireThat,
  S,
  type Shape,
  type Tensor,
  tensorOf,
  workingType,
} from "../../ops/toolkit/index.js";
import { floatNodes, nodesAs, resultLike } from "./arguments.js";
import { square } from "./formulas.js";

const WEIGHT_AND_BIAS = [p.tensor("weight").or(null), p.tensor("bias").or(null)] as const;
const EPS = p.number("eps").or(1e-5);

interface Moments {
  readonly mean: Node;
  readonly variance: Node;
}

function momentsOf(x: Node, span: Span): Moments {
  // A sum that is rounded to float32 would leave a constant row a deviation, which a small `eps` then blows up.
  const mean = P.reroute(P.cast(span.mean(P.cast(x, "float64")), x.dtype), span.mean(x));
  return { mean, variance: span.mean(square(P.sub(x, span.spread(mean)))) };
}

const rescaled = (x: Node, span: Span, meanSquare: Node, eps: number): Node =>
  P.mul(x, span.spread(P.div(1, P.pointwise("sqrt", P.add(meanSquare, eps)))));

const standardized = (x: Node, span: Span, eps: number, { mean, variance } = momentsOf(x, span)): Node =>
  rescaled(P.sub(x, span.spread(mean)), span, variance, eps);

/** A weight, a bias or a statistic, which must have the sizes of `shape` along `dims`, repeated along the others. */
function spanning(name: string, values: Node, shape: Shape, dims: readonly number[]): Node {
  const sizes = dims.map((dim) => shape[dim]);
  requireSameShape(values.shape, sizes, S.message`${name} must have shape ${sizes}, but has ${values.shape}`);
  return P.broadcastAlong(values, shape, without(range(shape.length), dims));
}

function affine(x: Node, dims: readonly number[], { weight, bias }: { weight: Node | null; bias?: Node | null }): Node {
  const scaled = weight ? P.mul(x, spanning("weight", weight, x.shape, dims)) : x;
  return bias ? P.add(scaled, spanning("bias", bias, x.shape, dims)) : scaled;
}

/** The last dimensions of `input`, which must have the sizes `normalizedShape`. */
function trailingSpan(input: Tensor, normalizedShape: Shape): Span {
  const count = normalizedShape.length;
  if (count === 0) fail("normalizedShape must have at least one size");
  const misfit = S.message`the shape of input, ${input.sizes}, must end in normalizedShape, ${normalizedShape}`;
  requireSameShape(input.sizes.slice(-count), normalizedShape, misfit);
  return new Span(input, range(input.ndim).slice(-count));
}

/** Gives the last dimensions, of sizes `normalizedShape`, a mean of 0 and a variance of 1; then scales and shifts. */
export const layerNorm = defineOperator(
  "layerNorm",
  [p.tensor("input"), p.sizes("normalizedShape"), ...WEIGHT_AND_BIAS, EPS],
  (input, normalizedShape, weight, bias, eps): Tensor => {
    const [span, nodes] = [trailingSpan(input, normalizedShape), floatNodes({ input, weight, bias })];
    return resultLike(input, affine(standardized(nodes.input, span, eps), span.dims, nodes));
  },
);

/**
 * Divides the last dimensions, of sizes `normalizedShape`, by their root mean square; then scales. `eps` is by default
 * the machine epsilon of float32, or of float64 for such an input.
 */
export const rmsNorm = defineOperator(
  "rmsNorm",
  [p.tensor("input"), p.sizes("normalizedShape"), p.tensor("weight").or(null), p.number("eps").or(null)],
  (input, normalizedShape, weight, eps): Tensor => {
    const span = trailingSpan(input, normalizedShape);
    const nodes = nodesAs(workingType(requireFloat(input.dtype)), { input, weight });
    const x = nodes.input;
    const normalized = rescaled(x, span, span.mean(square(x)), eps ?? 2 ** (x.dtype === "float64" ? -52 : -23));
    return resultLike(input, affine(normalized, span.dims, nodes));
  },
);

const CHANNELS = [1];

function requireChannels(input: Tensor, rank = 2): void {
  if (input.ndim < rank)
    fail(
      S.message`input must have at least ${rank} dimensions, batch and channels first, but has shape ${input.sizes}`,
    );
}

/** Normalises each of `numGroups` groups of channels in each example; then scales and shifts each channel. */
export const groupNorm = defineOperator(
  "groupNorm",
  [p.tensor("input"), p.int("numGroups"), ...WEIGHT_AND_BIAS, EPS],
  (input, numGroups, weight, bias, eps): Tensor => {
    requireChannels(input);
    const nodes = floatNodes({ input, weight, bias });
    const [batch, channels, ...extents] = input.sizes;
    if (numGroups < 1) fail(`numGroups must be positive, but is ${numGroups}`, RangeError);
    const misfit = S.message`the channels of the shape ${input.sizes} don't divide into ${numGroups} groups`;
    requireThat(S.eq(S.mod(channels, numGroups), 0), misfit);
    const groups = P.reshape(nodes.input, [batch, numGroups, S.floorDiv(channels, numGroups), S.product(extents)]);
    const normalized = standardized(groups, new Span(tensorOf(groups), [2, 3]), eps);
    return resultLike(input, affine(P.reshape(normalized, input.sizes), CHANNELS, nodes));
  },
);

type ChannelTensors = Record<"runningMean" | "runningVar" | "weight" | "bias", Tensor | null> & { input: Tensor };

/** Moves a running statistic towards what `observed` is on average, in each channel. Of no elements it learns nothing. */
function track(running: Tensor, before: Node, observed: Node, span: Span, momentum: number): void {
  const average = observed.shape.length > 1 ? new Span(tensorOf(observed), 0).mean(observed) : observed;
  const moved = P.add(P.mul(before, 1 - momentum), P.mul(average, momentum));
  const hasElements = P.fillLike(before, S.gt(S.product(span.shape), 0), "bool");
  assign(running, P.stopGradient(P.cast(P.where(hasElements, moved, before), running.dtype)));
}

/** Normalises by the statistics over `measured`, which the running ones then follow, or else by the running ones. */
function normalizeChannels(tensors: ChannelTensors, measured: number[] | null, momentum: number, eps: number): Tensor {
  const { input, runningMean, runningVar } = tensors;
  const nodes = floatNodes(tensors);
  if (!runningMean !== !runningVar) fail("give both runningMean and runningVar, or neither", TypeError);
  const [mean, variance] = (["runningMean", "runningVar"] as const).map((name) => {
    const statistic = nodes[name];
    if (statistic) spanning(name, statistic, input.sizes, CHANNELS);
    return statistic && P.stopGradient(statistic);
  });
  const running = mean && variance && { mean, variance };
  const span = new Span(input, measured ?? without(range(input.ndim), CHANNELS));
  const moments = measured
    ? momentsOf(nodes.input, span)
    : (running ?? fail("runningMean and runningVar are needed unless the input's own statistics are used", TypeError));

  if (measured) {
    const complaint = S.message`statistics need more than one value for each channel, but input has shape ${input.sizes}`;
    requireThat(S.ne(span.count, 1), complaint);
  }
  if (measured && running && runningMean && runningVar) {
    const count = P.fillLike(moments.variance, span.count);
    track(runningMean, running.mean, moments.mean, span, momentum);
    track(runningVar, running.variance, P.mul(moments.variance, P.div(count, P.sub(count, 1))), span, momentum);
  }
  return resultLike(input, affine(standardized(nodes.input, span, eps, moments), CHANNELS, nodes));
}

const WITH_STATISTICS = [
  p.tensor("input"),
  p.tensor("runningMean").or(null),
  p.tensor("runningVar").or(null),
  ...WEIGHT_AND_BIAS,
] as const;
const MOMENTUM = p.number("momentum").or(0.1);

/**
 * Normalises each channel by the running statistics; then scales and shifts it. In `training` it uses those of the
 * batch instead, and moves the running ones towards them, in place.
 */
export const batchNorm = defineMutation(
  "batchNorm",
  [...WITH_STATISTICS, p.flag("training").or(false), MOMENTUM, EPS],
  (input, runningMean, runningVar, weight, bias, training, momentum, eps): Tensor => {
    // PyTorch lets an empty vector pass, though it has no channels.
    if (input.ndim === 1 && known(S.eq(input.sizes[0], 0))) return tensorOf(nodeOf(input));
    requireChannels(input);
    const measured = training ? without(range(input.ndim), CHANNELS) : null;
    return normalizeChannels({ input, runningMean, runningVar, weight, bias }, measured, momentum, eps);
  },
);

/**
 * Normalises each channel of each example; then scales and shifts it. Running statistics follow in place, or without
 * `useInputStats` are what it normalises by.
 */
export const instanceNorm = defineMutation(
  "instanceNorm",
  [...WITH_STATISTICS, p.flag("useInputStats").or(true), MOMENTUM, EPS],
  (input, runningMean, runningVar, weight, bias, useInputStats, momentum, eps): Tensor => {
    requireChannels(input, useInputStats ? 3 : 2);
    const measured = useInputStats ? range(input.ndim).slice(2) : null;
    return normalizeChannels({ input, runningMean, runningVar, weight, bias }, measured, momentum, eps);
  },
);
