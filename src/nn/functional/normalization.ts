import { range, without } from "../../base/arrays.js";
import { affine, deviations, norm, rescaled } from "../../composites/norm.js";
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
  param,
  requireSameShape,
  requireThat,
  S,
  type Shape,
  type Tensor,
  tensorOf,
  workingType,
} from "../../ops/toolkit/index.js";
import { floatNodes, nodesAs, resultLike } from "./arguments.js";

const WEIGHT_AND_BIAS = [param.tensor("weight").or(null), param.tensor("bias").or(null)] as const;
const EPS = param.number("eps").or(1e-5);

/** A weight, a bias or a statistic must have the sizes of `shape` along `dims`. */
function requireSpanning(named: Record<string, Node | null | undefined>, shape: Shape, dims: readonly number[]): void {
  const sizes = dims.map((dim) => shape[dim]);
  for (const [name, values] of Object.entries(named)) {
    if (values)
      requireSameShape(values.shape, sizes, S.message`${name} must have shape ${sizes}, but has ${values.shape}`);
  }
}

type Affine = { readonly weight: Node | null; readonly bias?: Node | null };

/** The results of the composite `norm`, for dimensions that count from 0. */
function normalized(
  x: Node,
  { weight, bias }: Affine,
  dims: readonly number[],
  affineDims: readonly number[],
  eps: number,
  isCentered = true,
): Node[] {
  const fromEnd = (given: readonly number[]) => given.map((dim) => dim - x.shape.length);
  const operands = [x, ...(weight ? [weight] : []), ...(bias ? [bias] : [])];
  const attributes = {
    dims: fromEnd(dims),
    affineDims: fromEnd(affineDims),
    hasWeight: weight !== null,
    isCentered,
    eps,
  };
  return P.resultsOf(norm(operands, attributes));
}

/** The last dimensions of `input`, which must have the sizes `normalizedShape`, as must the weight and the bias. */
function trailingDims(input: Tensor, normalizedShape: Shape, { weight, bias }: Affine): number[] {
  const count = normalizedShape.length;
  if (count === 0) fail("normalizedShape must have at least one size");
  const misfit = S.message`the shape of input, ${input.sizes}, must end in normalizedShape, ${normalizedShape}`;
  requireSameShape(input.sizes.slice(-count), normalizedShape, misfit);
  const dims = range(input.ndim).slice(-count);
  requireSpanning({ weight, bias }, input.sizes, dims);
  return dims;
}

/** Gives the last dimensions, of sizes `normalizedShape`, a mean of 0 and a variance of 1; then scales and shifts. */
export const layerNorm = defineOperator(
  "layerNorm",
  [param.tensor("input"), param.sizes("normalizedShape"), ...WEIGHT_AND_BIAS, EPS],
  (input, normalizedShape, weight, bias, eps): Tensor => {
    const nodes = floatNodes({ input, weight, bias });
    const dims = trailingDims(input, normalizedShape, nodes);
    return tensorOf(normalized(nodeOf(input), nodes, dims, dims, eps)[0]);
  },
);

/**
 * Divides the last dimensions, of sizes `normalizedShape`, by their root mean square; then scales. `eps` is by default
 * the machine epsilon of float32, or of float64 for such an input.
 */
export const rmsNorm = defineOperator(
  "rmsNorm",
  [
    param.tensor("input"),
    param.sizes("normalizedShape"),
    param.tensor("weight").or(null),
    param.number("eps").or(null),
  ],
  (input, normalizedShape, weight, eps): Tensor => {
    const nodes = nodesAs(workingType(requireFloat(input.dtype)), { input, weight });
    const dims = trailingDims(input, normalizedShape, nodes);
    const least = eps ?? 2 ** (input.dtype === "float64" ? -52 : -23);
    return tensorOf(normalized(nodeOf(input), nodes, dims, dims, least, false)[0]);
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
  [param.tensor("input"), param.int("numGroups"), ...WEIGHT_AND_BIAS, EPS],
  (input, numGroups, weight, bias, eps): Tensor => {
    requireChannels(input);
    const nodes = floatNodes({ input, weight, bias });
    const [batch, channels, ...extents] = input.sizes;
    if (numGroups < 1) fail(`numGroups must be positive, but is ${numGroups}`, RangeError);
    const misfit = S.message`the channels of the shape ${input.sizes} don't divide into ${numGroups} groups`;
    requireThat(S.eq(S.mod(channels, numGroups), 0), misfit);
    requireSpanning({ weight: nodes.weight, bias: nodes.bias }, input.sizes, CHANNELS);
    const grouped = [numGroups, S.floorDiv(channels, numGroups)];
    const x = P.reshape(nodeOf(input), [batch, ...grouped, S.product(extents)]);
    const [scales, shifts] = [nodes.weight, nodes.bias].map((values) => values && P.reshape(values, grouped));
    return tensorOf(P.reshape(normalized(x, { weight: scales, bias: shifts }, [2, 3], [1, 2], eps)[0], input.sizes));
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
  const { weight, bias } = nodes;
  requireSpanning(
    { runningMean: nodes.runningMean, runningVar: nodes.runningVar, weight, bias },
    input.sizes,
    CHANNELS,
  );
  const [meanBefore, varianceBefore] = [nodes.runningMean, nodes.runningVar].map((x) => x && P.stopGradient(x));
  if (!measured) {
    if (!meanBefore || !varianceBefore)
      fail("runningMean and runningVar are needed unless the input's own statistics are used", TypeError);
    const others = without(range(input.ndim), CHANNELS);
    const standard = rescaled(deviations(nodes.input, meanBefore, others), varianceBefore, others, eps);
    return resultLike(input, affine(standard, CHANNELS, weight, bias));
  }

  const span = new Span(input, measured);
  const complaint = S.message`statistics need more than one value for each channel, but input has shape ${input.sizes}`;
  requireThat(S.ne(span.count, 1), complaint);
  const [result, variance, mean] = normalized(nodeOf(input), nodes, measured, CHANNELS, eps);
  // A momentum of 0 freezes them, so under `vmap` all examples may share them.
  if (momentum !== 0 && runningMean && runningVar && meanBefore && varianceBefore) {
    const count = P.fillLike(variance, span.count);
    track(runningMean, meanBefore, mean, span, momentum);
    track(runningVar, varianceBefore, P.mul(variance, P.div(count, P.sub(count, 1))), span, momentum);
  }
  return tensorOf(result);
}

const WITH_STATISTICS = [
  param.tensor("input"),
  param.tensor("runningMean").or(null),
  param.tensor("runningVar").or(null),
  ...WEIGHT_AND_BIAS,
] as const;
const MOMENTUM = param.number("momentum").or(0.1);

/**
 * Normalises each channel by the running statistics; then scales and shifts it. In `training` it uses those of the
 * batch instead, and moves the running ones towards them, in place.
 */
export const batchNorm = defineMutation(
  "batchNorm",
  [...WITH_STATISTICS, param.flag("training").or(false), MOMENTUM, EPS],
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
  [...WITH_STATISTICS, param.flag("useInputStats").or(true), MOMENTUM, EPS],
  (input, runningMean, runningVar, weight, bias, useInputStats, momentum, eps): Tensor => {
    requireChannels(input, useInputStats ? 3 : 2);
    const measured = useInputStats ? range(input.ndim).slice(2) : null;
    return normalizeChannels({ input, runningMean, runningVar, weight, bias }, measured, momentum, eps);
  },
);
