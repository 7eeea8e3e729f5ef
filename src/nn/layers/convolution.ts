import { UsageRangeError } from "../../base/errors.js";
import { extentCovered } from "../../composites/windows.js";
import * as param from "../../frontend/tensor/parameters.js";
import { pin } from "../../frontend/tensor/scope.js";
import type { SizeLike } from "../../frontend/tensor/sym-int.js";
import type { Tensor } from "../../frontend/tensor/tensor.js";
import { defineDirect, requireThat, S } from "../../ops/toolkit/index.js";
import * as F from "../functional/index.js";
import { requireSpatial, slidingsOf, spatialSizes } from "../functional/windows.js";
import type { Module } from "../module.js";
import type { Parameter } from "../parameter.js";
import { type Arguments, count, PLACEMENT, positiveCount, type Signature } from "../settings.js";
import { BIAS, initialize, type Layer, layer, newBias, newParameter, resetByFanIn } from "./layer.js";

const START = [
  count("inChannels"),
  count("outChannels"),
  param.ints("kernelSize"),
  param.ints("stride").or([1]),
] as const;
const [DILATION, GROUPS] = [param.ints("dilation").or([1]), positiveCount("groups").or(1)];
const PADDING = param.either(param.ints, param.choice("valid", "same"))("padding").or([0]);
const PADDING_MODE = param.choice("zeros", "reflect", "replicate", "circular")("paddingMode").or("zeros");

const CONV = [...START, PADDING, DILATION, GROUPS, BIAS, PADDING_MODE, ...PLACEMENT] as const;
const TRANSPOSED = [
  ...([...START, param.ints("padding").or([0]), param.ints("outputPadding").or([0])] as const),
  ...([GROUPS, BIAS, DILATION, ...PLACEMENT] as const),
] as const;

interface Convolving {
  /** The filters. */
  weight: Parameter;
  /** What is added to each output channel, unless it was made with `bias: false`. */
  bias: Parameter | null;
  /** Draws the parameters anew. */
  resetParameters(): void;
  forward(input: Tensor): Tensor;
}

type Convolution<Ps extends Signature, More = unknown> = new (
  ...args: Arguments<Ps>
) => More & Convolving & InstanceType<Layer<Ps>>;

/** `channels` are those of the weight's first two dimensions, before the second is divided into groups. */
function newWeight(conv: Module, rank: number, kernelSize: readonly number[], channels: number[], groups: number) {
  const { name } = conv.constructor;
  if (channels.some((size) => size % groups !== 0))
    throw new UsageRangeError(`${name}: inChannels and outChannels must be multiples of groups, which is ${groups}`);
  if (![1, rank].includes(kernelSize.length) || kernelSize.some((size) => size < 1))
    throw new UsageRangeError(
      `${name}: kernelSize must be one size above 0, or ${rank} of them, but is [${kernelSize}]`,
    );
  const window = Array.from({ length: rank }, (_, dim) => kernelSize[dim] ?? kernelSize[0]);
  return newParameter(conv, [channels[0], channels[1] / groups, ...window]);
}

const reset = ({ weight, bias }: Convolving): void =>
  resetByFanIn(
    weight.shape.slice(1).reduce((a, b) => a * b),
    weight,
    bias,
  );

function convolution(rank: number, convolve: typeof F.conv1d): Convolution<typeof CONV> {
  return class extends layer(CONV) {
    weight = newWeight(this, rank, this.kernelSize, [this.outChannels, this.inChannels], this.groups);
    bias = newBias(this, [this.outChannels]);

    constructor(...args: Arguments<typeof CONV>) {
      super(...args);
      initialize(this);
    }

    resetParameters(): void {
      reset(this);
    }

    override forward(input: Tensor): Tensor {
      const { weight, bias, stride, padding, dilation, groups, paddingMode } = this;
      if (paddingMode === "zeros" || padding === "valid")
        return convolve(input, weight, bias, stride, padding, dilation, groups);
      const sides = weight.shape.slice(2).map((size, dim) => {
        const total =
          padding === "same" ? (dilation[dim] ?? dilation[0]) * (size - 1) : 2 * (padding[dim] ?? padding[0]);
        return [Math.floor(total / 2), Math.ceil(total / 2)];
      });
      return convolve(F.pad(input, sides.reverse().flat(), paddingMode), weight, bias, stride, 0, dilation, groups);
    }
  };
}

/** The `outputPadding` that gives a transposed convolution's result the sizes `outputSize`. */
const paddingFor = defineDirect(
  "ConvTranspose",
  [
    param.tensor("input"),
    param.tensor("weight"),
    param.ints("stride"),
    param.ints("padding"),
    param.ints("dilation"),
    param.sizes("outputSize"),
  ],
  (input, weight, stride, padding, dilation, outputSize): number[] => {
    const rank = weight.ndim - 2;
    requireSpatial(input, rank);
    const slidings = slidingsOf(weight.sizes.slice(2), { stride, padding, dilation });
    const least = slidings.map((sliding, dim) => extentCovered(input.sizes[input.ndim - rank + dim], sliding));
    const most = slidings.map(({ stride }, dim) => S.add(least[dim], S.sub(stride, 1)));
    return spatialSizes(outputSize, input.ndim, rank).map((size, dim) => {
      const fits = S.and(S.le(least[dim], size), S.le(size, most[dim]));
      requireThat(fits, S.message`outputSize must be from ${least} to ${most}, but is ${outputSize}`);
      return pin(S.sub(size, least[dim]));
    });
  },
);

/** The sizes that a transposed convolution's result is to have. */
type OutputSize = readonly SizeLike[] | { outputSize: readonly SizeLike[] } | null;

interface Transposing {
  /** `outputSize` chooses among the sizes that a stride leaves open, in the place of `outputPadding`. */
  forward(input: Tensor, outputSize?: OutputSize): Tensor;
}

function transposed(rank: number, convolve: typeof F.convTranspose1d): Convolution<typeof TRANSPOSED, Transposing> {
  return class extends layer(TRANSPOSED) {
    weight = newWeight(this, rank, this.kernelSize, [this.inChannels, this.outChannels], this.groups);
    bias = newBias(this, [this.outChannels]);

    constructor(...args: Arguments<typeof TRANSPOSED>) {
      super(...args);
      initialize(this);
    }

    resetParameters(): void {
      reset(this);
    }

    override forward(input: Tensor, outputSize?: OutputSize): Tensor {
      const { weight, bias, stride, padding, outputPadding, groups, dilation } = this;
      const extras = outputSize
        ? paddingFor(input, weight, stride, padding, dilation, outputSize as SizeLike[])
        : outputPadding;
      return convolve(input, weight, bias, stride, padding, extras, groups, dilation);
    }
  };
}

/** `functional.conv1d` with its weight and bias. */
export class Conv1d extends convolution(1, F.conv1d) {}

/** `functional.conv2d` with its weight and bias. */
export class Conv2d extends convolution(2, F.conv2d) {}

/** `functional.conv3d` with its weight and bias. */
export class Conv3d extends convolution(3, F.conv3d) {}

/** `functional.convTranspose1d` with its weight and bias. */
export class ConvTranspose1d extends transposed(1, F.convTranspose1d) {}

/** `functional.convTranspose2d` with its weight and bias. */
export class ConvTranspose2d extends transposed(2, F.convTranspose2d) {}

/** `functional.convTranspose3d` with its weight and bias. */
export class ConvTranspose3d extends transposed(3, F.convTranspose3d) {}
