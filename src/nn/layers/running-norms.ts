// Norms that can keep running statistics of their channels.

import { UsageTypeError } from "../../base/errors.js";
import { describe } from "../../frontend/tensor/describe.js";
import * as param from "../../frontend/tensor/parameters.js";
import type { Tensor } from "../../frontend/tensor/tensor.js";
import { ones, zeros } from "../../ops/creation/factories.js";
import * as F from "../functional/index.js";
import type { Parameter } from "../parameter.js";
import { type Arguments, count, PLACEMENT } from "../settings.js";
import { initialize, type Layer, layer, newParameter, placementOf } from "./layer.js";
import { EPS, resetAffine } from "./normalization.js";

const MOMENTUM = param.number("momentum").or<0.1 | null>(0.1);

const signatureWith = <ByDefault extends boolean>(byDefault: ByDefault) =>
  [
    count("numFeatures"),
    EPS,
    MOMENTUM,
    param.flag("affine").or(byDefault),
    param.flag("trackRunningStats").or(byDefault),
    ...PLACEMENT,
  ] as const;

type Signature<ByDefault extends boolean = boolean> = ReturnType<typeof signatureWith<ByDefault>>;

interface Tracking {
  /** The scale of each channel, if it is `affine`. */
  weight: Parameter | null;
  /** The shift of each channel, if it is `affine`. */
  bias: Parameter | null;
  /** The moving average of each channel's mean, if it tracks statistics. */
  running_mean: Tensor | null;
  /** The same of each channel's variance. */
  running_var: Tensor | null;
  /** How many batches those have seen. */
  num_batches_tracked: Tensor | null;
  /** Forgets the statistics. */
  resetRunningStats(): void;
  /** Forgets the statistics, and sets the scale to one and the shift to zero. */
  resetParameters(): void;
  forward(input: Tensor): Tensor;
}

type Kind = "batch" | "instance";

type RunningNorm<ByDefault extends boolean = boolean> = new (
  ...args: Arguments<Signature<ByDefault>>
) => Tracking & InstanceType<Layer<Signature>>;

function normalized(kind: Kind, module: InstanceType<RunningNorm>, input: Tensor): Tensor {
  const { running_mean: mean, running_var: variance, weight, bias, training, momentum, eps } = module;
  const norm = kind === "batch" ? F.batchNorm : F.instanceNorm;
  if (!training || !mean || !variance) return norm(input, mean, variance, weight, bias, !mean, 0, eps);
  const batches = kind === "batch" || momentum === null ? module.num_batches_tracked?.add_(1) : undefined;
  if (momentum !== null) return norm(input, mean, variance, weight, bias, true, momentum, eps);
  const latest = [mean.clone(), variance.clone()];
  const output = norm(input, latest[0], latest[1], weight, bias, true, 1, eps);
  for (const [i, running] of [mean, variance].entries()) running.add_(latest[i].sub(running).div(batches as Tensor));
  return output;
}

function runningNorm<K extends Kind>(kind: K, ranks: readonly number[]): RunningNorm<K extends "batch" ? true : false> {
  return class extends layer(signatureWith(kind === "batch")) {
    weight = this.affine ? newParameter(this, [this.numFeatures]) : null;
    bias = this.affine ? newParameter(this, [this.numFeatures]) : null;
    declare running_mean: Tensor | null;
    declare running_var: Tensor | null;
    declare num_batches_tracked: Tensor | null;

    constructor(...args: Arguments<Signature>) {
      super(...args);
      // Here `null` is not the default, but a plain average of all batches.
      if ([args[2], (args.at(-1) as { momentum?: unknown })?.momentum].includes(null)) this.momentum = null;
      const [placement, tracks] = [placementOf(this), this.trackRunningStats];
      this.registerBuffer("running_mean", tracks ? zeros([this.numFeatures], placement) : null);
      this.registerBuffer("running_var", tracks ? ones([this.numFeatures], placement) : null);
      this.registerBuffer("num_batches_tracked", tracks ? zeros([], { ...placement, dtype: "int64" }) : null);
      initialize(this);
    }

    resetRunningStats(): void {
      this.running_mean?.zero_();
      this.running_var?.fill_(1);
      this.num_batches_tracked?.zero_();
    }

    resetParameters(): void {
      this.resetRunningStats();
      resetAffine(this.weight, this.bias);
    }

    override forward(input: Tensor): Tensor {
      if (!ranks.includes(input?.ndim))
        throw new UsageTypeError(
          `${this.constructor.name}: input must have ${ranks.join(" or ")} dimensions, but is ${describe(input)}`,
        );
      const lacksBatch = kind === "instance" && input.ndim === ranks[0];
      return lacksBatch ? normalized(kind, this, input.unsqueeze(0)).squeeze(0) : normalized(kind, this, input);
    }
  } as never;
}

/** Standardises each channel of `[batch, channels, length?]` over the batch, or in `eval` by running statistics. */
export class BatchNorm1d extends runningNorm("batch", [2, 3]) {}

/** Standardises each channel of `[batch, channels, height, width]` over the batch, or in `eval` by running statistics. */
export class BatchNorm2d extends runningNorm("batch", [4]) {}

/** Standardises each channel of `[batch, channels, depth, height, width]` over the batch, or in `eval` by running statistics. */
export class BatchNorm3d extends runningNorm("batch", [5]) {}

/** Standardises each channel of each example over its last dimension. */
export class InstanceNorm1d extends runningNorm("instance", [2, 3]) {}

/** Standardises each channel of each example over its last two dimensions. */
export class InstanceNorm2d extends runningNorm("instance", [3, 4]) {}

/** Standardises each channel of each example over its last three dimensions. */
export class InstanceNorm3d extends runningNorm("instance", [4, 5]) {}
