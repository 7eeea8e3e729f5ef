import { type ConvolutionAttributes, channelsOf, convolution } from "../../composites/convolution.js";
import { extentCovered, overlapped, reachOf, type Sliding } from "../../composites/windows.js";
import { requireAlike } from "../../ops/linear/operands.js";
import {
  defineOperator,
  fail,
  type Node,
  nodeOf,
  P,
  param,
  requireSameShape,
  requireThat,
  S,
  type Size,
  type Tensor,
  tensorOf,
} from "../../ops/toolkit/index.js";
import { floatNodes, nodesAs, requireOneDType, resultLike } from "./arguments.js";
import { countWindows, forEachDim, requireSpatial, slidingsOf, windowsOf } from "./windows.js";

const batched = (x: Node, rank: number): Node => (x.shape.length > rank + 1 ? x : P.reshape(x, [1, ...x.shape]));

const unbatchedLike = (input: Tensor, rank: number, result: Node): Node =>
  input.ndim > rank + 1 ? result : P.reshape(result, result.shape.slice(1));

/** The first dimension of `weight` is the one that the groups divide. */
function requireGroups(weight: Node, groups: number): void {
  if (groups < 1) fail(`groups must be positive, but is ${groups}`, RangeError);
  requireThat(
    S.and(S.eq(S.mod(weight.shape[0], groups), 0), S.gt(S.product(weight.shape.toSpliced(1, 1)), 0)),
    S.message`weight, of shape ${weight.shape}, does not divide into ${groups} groups of kernels`,
  );
}

function requireChannels(x: Node, channels: Size, weight: Node): void {
  const misfit = S.message`weight, of shape ${weight.shape}, is for ${channels} channels, but input has ${x.shape[1]}`;
  requireThat(S.eq(x.shape[1], channels), misfit);
}

type Operands = { input: Tensor; weight: Tensor; bias: Tensor | null };

/** Checks the tensors, and asks `describe` for the convolution of an input that has a batch. */
function convolve(rank: number, tensors: Operands, describe: (x: Node, weight: Node) => ConvolutionAttributes): Tensor {
  const { input, weight, bias } = nodesAs(requireOneDType(tensors), tensors);
  requireAlike(tensors.input, tensors.weight);
  requireSpatial(tensors.input, rank);
  if (weight.shape.length !== rank + 2)
    fail(S.message`weight must have ${rank + 2} dimensions, but has shape ${weight.shape}`);
  const x = batched(input, rank);
  const attributes = describe(x, weight);
  if (bias) {
    const channels = [channelsOf(weight, attributes)];
    requireSameShape(bias.shape, channels, S.message`bias must have shape ${channels}, but has ${bias.shape}`);
  }
  return tensorOf(unbatchedLike(tensors.input, rank, convolution(bias ? [x, weight, bias] : [x, weight], attributes)));
}

/** Margins that keep the size. An odd element goes at the end. */
function keepingSize(sliding: Sliding): Sliding {
  if (sliding.stride !== 1) fail('the padding "same" needs a stride of 1');
  const total = S.sub(reachOf(sliding), 1);
  return { ...sliding, margins: [S.floorDiv(total, 2), S.ceilDiv(total, 2)] };
}

const TENSORS = [param.tensor("input"), param.tensor("weight"), param.tensor("bias").or(null)] as const;
const STRIDE = param.ints("stride").or([1]);
const PADDING = param.ints("padding").or([0]);
const DILATION = param.ints("dilation").or([1]);
const GROUPS = param.int("groups").or(1);

const plainConvolution = (rank: number) =>
  defineOperator(
    `conv${rank}d`,
    [...TENSORS, STRIDE, param.either(param.ints, param.choice("valid", "same"))("padding").or([0]), DILATION, GROUPS],
    (input, weight, bias, stride, padding, dilation, groups): Tensor =>
      convolve(rank, { input, weight, bias }, (x, kernels) => {
        const spacing = { stride, padding: typeof padding === "string" ? [0] : padding, dilation };
        const given = slidingsOf(kernels.shape.slice(2), spacing);
        const slidings = padding === "same" ? given.map(keepingSize) : given;
        requireGroups(kernels, groups);
        requireChannels(x, S.mul(kernels.shape[1], groups), kernels);
        return { groups, slidings, extents: countWindows(x.shape.slice(2), slidings), isTransposed: false };
      }),
  );

/** Slides `weight`, `[out, channels / groups, taps]`, over `[batch, channels, length]`. The batch is optional. */
export const conv1d = plainConvolution(1);

/** Slides `weight`, `[out, channels / groups, ...taps]`, over `[batch, channels, height, width]`. The batch is optional. */
export const conv2d = plainConvolution(2);

/** `conv2d` in three dimensions. */
export const conv3d = plainConvolution(3);

/** The size that has `count` windows, and `extra` elements beyond the last. */
function extentFor(count: Size, sliding: Sliding, extra: number): Size {
  const { stride, dilation } = sliding;
  requireThat(
    S.lt(extra, S.max(stride, dilation)),
    `outputPadding must be less than stride or dilation, but is ${extra}`,
  );
  const extent = S.add(extentCovered(count, sliding), extra);
  requireThat(S.gt(S.min(count, extent), 0), S.message`an input of size ${count} gives a result of size ${extent}`);
  return extent;
}

const transposedConvolution = (rank: number) =>
  defineOperator(
    `convTranspose${rank}d`,
    [...TENSORS, STRIDE, PADDING, param.ints("outputPadding").or([0]), GROUPS, DILATION],
    (input, weight, bias, stride, padding, outputPadding, groups, dilation): Tensor =>
      convolve(rank, { input, weight, bias }, (x, kernels) => {
        const slidings = slidingsOf(kernels.shape.slice(2), { stride, padding, dilation });
        const extras = forEachDim("outputPadding", outputPadding, rank, 0);
        const extents = slidings.map((sliding, dim) => extentFor(x.shape[2 + dim], sliding, extras[dim]));
        requireGroups(kernels, groups);
        requireChannels(x, kernels.shape[0], kernels);
        return { groups, slidings, extents, isTransposed: true };
      }),
  );

/** The transpose of `conv1d`, with a `weight` of shape `[channels, out / groups, taps]`. */
export const convTranspose1d = transposedConvolution(1);

/** The transpose of `conv2d`, with a `weight` of shape `[channels, out / groups, ...taps]`. */
export const convTranspose2d = transposedConvolution(2);

/** The transpose of `conv3d`, with a `weight` of shape `[channels, out / groups, ...taps]`. */
export const convTranspose3d = transposedConvolution(3);

const BLOCKS = [param.ints("kernelSize"), DILATION, PADDING, STRIDE] as const;

/** Swaps the counts and the taps of `[batch, channels, ...counts, ...taps]`, in two dimensions. */
const TAPS_FIRST = [0, 1, 4, 5, 2, 3];

/** The windows of `[batch, channels, height, width]` as the columns of `[batch, channels * taps, windows]`. */
export const unfold = defineOperator(
  "unfold",
  [param.tensor("input"), ...BLOCKS],
  (input, kernelSize, dilation, padding, stride): Tensor => {
    requireSpatial(input, 2);
    const slidings = slidingsOf(forEachDim("kernelSize", kernelSize, 2, 1), { stride, padding, dilation });
    const blocks = P.permute(windowsOf(batched(nodeOf(input), 2), slidings), TAPS_FIRST);
    const { shape } = blocks;
    const columns = P.reshape(blocks, [shape[0], S.product(shape.slice(1, 4)), S.product(shape.slice(4))]);
    return tensorOf(unbatchedLike(input, 2, columns));
  },
);

/** The transpose of `unfold`: puts columns back as windows of an image of `outputSize`, and adds where they overlap. */
export const fold = defineOperator(
  "fold",
  [param.tensor("input"), param.sizes("outputSize"), ...BLOCKS],
  (input, outputSize, kernelSize, dilation, padding, stride): Tensor => {
    requireSpatial(input, 1);
    const x = batched(floatNodes({ input }).input, 1);
    const taps = forEachDim("kernelSize", kernelSize, 2, 1);
    const [slidings, extents] = [
      slidingsOf(taps, { stride, padding, dilation }),
      forEachDim("outputSize", outputSize, 2, 1),
    ];
    const [counts, [batch, rows, columns]] = [countWindows(extents, slidings), x.shape];
    requireThat(
      S.and(S.eq(S.mod(rows, S.product(taps)), 0), S.eq(columns, S.product(counts))),
      S.message`input, of shape ${input.sizes}, does not hold ${counts} windows of shape ${taps}`,
    );
    const blocks = P.reshape(x, [batch, S.floorDiv(rows, S.product(taps)), ...taps, ...counts]);
    return resultLike(input, unbatchedLike(input, 1, overlapped(P.permute(blocks, TAPS_FIRST), slidings, extents)));
  },
);
