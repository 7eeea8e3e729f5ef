// Distributions that are made from others.

import { UsageError, UsageRangeError } from "../base/errors.js";
import { withGradMode } from "../frontend/tensor/scope.js";
import { type Arguments, count, readSettings } from "../nn/settings.js";
import { param, type Tensor } from "../ops/toolkit/index.js";
import { Categorical } from "./discrete.js";
import { Distribution, numbersOf, POSITIVE, type SampleShape } from "./distribution.js";
import { type LOCATION_SCALE, Normal } from "./location-scale.js";
import { ExpTransform, Transform } from "./transforms.js";

const instanceOf = <T>(Class: abstract new (...args: never) => T) =>
  param.kind<T>(`a ${Class.name}`, (given) => (given instanceof Class ? given : undefined));

/** The sum over the last `dims` dimensions. */
export const sumLast = (x: Tensor, dims: number): Tensor => (dims === 0 ? x : sumLast(x.sum(-1), dims - 1));

/** Takes the last dimensions of another distribution's batch as part of one event, over which `logProb` adds up. */
export class Independent extends Distribution {
  /** The distribution of the parts. */
  readonly baseDist: Distribution;
  /** How many dimensions of its batch belong to an event. */
  readonly reinterpretedBatchNdims: number;

  constructor(baseDistribution: Distribution, reinterpretedBatchNdims: number) {
    const signature = [instanceOf(Distribution)("baseDistribution"), count("reinterpretedBatchNdims")];
    readSettings("Independent", signature, [baseDistribution, reinterpretedBatchNdims]);
    const { batchSizes, eventSizes, validateArgs } = baseDistribution;
    const kept = batchSizes.length - reinterpretedBatchNdims;
    if (kept < 0) throw new UsageRangeError(`Independent: the batch has only ${batchSizes.length} dimensions`);
    super(batchSizes.slice(0, kept), [...batchSizes.slice(kept), ...eventSizes], validateArgs);
    [this.baseDist, this.reinterpretedBatchNdims] = [baseDistribution, reinterpretedBatchNdims];
  }

  override get hasRsample(): boolean {
    return this.baseDist.hasRsample;
  }

  override get mean(): Tensor {
    return this.baseDist.mean;
  }

  override get variance(): Tensor {
    return this.baseDist.variance;
  }

  override sample(sampleShape: SampleShape = []): Tensor {
    return this.baseDist.sample(sampleShape);
  }

  override rsample(sampleShape: SampleShape = []): Tensor {
    return this.baseDist.rsample(sampleShape);
  }

  logProb(value: Tensor): Tensor {
    return sumLast(this.baseDist.logProb(value), this.reinterpretedBatchNdims);
  }

  override entropy(): Tensor {
    return sumLast(this.baseDist.entropy(), this.reinterpretedBatchNdims);
  }
}

/** The distribution of another's draws after `transforms`, in their order. */
export class TransformedDistribution extends Distribution {
  /** The distribution before the transforms. */
  readonly baseDist: Distribution;
  /** The transforms, in their order. */
  readonly transforms: readonly Transform[];

  constructor(baseDistribution: Distribution, transforms: Transform | readonly Transform[]) {
    const signature = [
      instanceOf(Distribution)("baseDistribution"),
      param.oneOrMore(instanceOf(Transform))("transforms"),
    ] as const;
    const settings = readSettings("TransformedDistribution", signature, [baseDistribution, transforms]);
    super(baseDistribution.batchSizes, baseDistribution.eventSizes, baseDistribution.validateArgs);
    [this.baseDist, this.transforms] = [baseDistribution, settings.transforms];
  }

  override get hasRsample(): boolean {
    return this.baseDist.hasRsample;
  }

  override sample(sampleShape: SampleShape = []): Tensor {
    return withGradMode(false, () =>
      this.transforms.reduce((x, each) => each.forward(x), this.baseDist.sample(sampleShape)),
    );
  }

  override rsample(sampleShape: SampleShape = []): Tensor {
    return this.transforms.reduce((x, each) => each.forward(x), this.baseDist.rsample(sampleShape));
  }

  logProb(value: Tensor): Tensor {
    let y = value;
    const stretches = this.transforms.toReversed().map((transform) => {
      const x = transform.inverse(y);
      const stretch = sumLast(transform.logAbsDetJacobian(x, y), this.eventSizes.length);
      y = x;
      return stretch;
    });
    return stretches.reduce((total, stretch) => total.sub(stretch), this.baseDist.logProb(y));
  }
}

/** The exponential of a normal variable with mean `loc` and standard deviation `scale`. */
export class LogNormal extends TransformedDistribution {
  /** The mean of its logarithm. */
  readonly loc: Tensor;
  /** The standard deviation of its logarithm. */
  readonly scale: Tensor;

  constructor(...args: Arguments<typeof LOCATION_SCALE>) {
    const normal = new Normal(...args);
    super(normal, new ExpTransform());
    [this.loc, this.scale] = [normal.loc, normal.scale];
  }

  override get mean(): Tensor {
    return this.scale.square().mul(0.5).add(this.loc).exp();
  }

  override get variance(): Tensor {
    return this.scale.square().expm1().mul(this.mean.square());
  }

  override logProb(value: Tensor): Tensor {
    return super.logProb(this.validated(value, POSITIVE));
  }

  override cdf(value: Tensor): Tensor {
    return this.baseDist.cdf(this.validated(value, POSITIVE).log());
  }

  override icdf(value: Tensor): Tensor {
    return this.baseDist.icdf(value).exp();
  }

  override entropy(): Tensor {
    return this.baseDist.entropy().add(this.loc);
  }
}

/** Draws from one of several components, which lie along the last dimension of a distribution's batch. */
export class MixtureSameFamily extends Distribution {
  /** Picks the component. */
  readonly mixtureDistribution: Categorical;
  /** The components. */
  readonly componentDistribution: Distribution;

  constructor(mixtureDistribution: Categorical, componentDistribution: Distribution) {
    const signature = [
      instanceOf(Categorical)("mixtureDistribution"),
      instanceOf(Distribution)("componentDistribution"),
    ];
    readSettings("MixtureSameFamily", signature, [mixtureDistribution, componentDistribution]);
    const { batchSizes, eventSizes, validateArgs } = componentDistribution;
    super(batchSizes.slice(0, -1), eventSizes, validateArgs);
    const weights = mixtureDistribution.given.size(-1);
    const [components = "none"] = numbersOf(batchSizes.slice(-1));
    if (weights !== components)
      throw new UsageError(`MixtureSameFamily has weights for ${weights} components, but the batch has ${components}`);
    [this.mixtureDistribution, this.componentDistribution] = [mixtureDistribution, componentDistribution];
  }

  /** @internal The dimension of the components, from the end. */
  protected get dim(): number {
    return -1 - this.eventSizes.length;
  }

  /** @internal The mean over the components of `x`, which has an event for each. */
  protected average(x: Tensor): Tensor {
    const weights = this.eventSizes.reduce((each: Tensor) => each.unsqueeze(-1), this.mixtureDistribution.probs);
    return weights.mul(x).sum(this.dim);
  }

  override get mean(): Tensor {
    return this.average(this.componentDistribution.mean);
  }

  override get variance(): Tensor {
    const { mean, variance } = this.componentDistribution;
    return this.average(mean.sub(this.mean.unsqueeze(this.dim)).square().add(variance));
  }

  override sample(sampleShape: SampleShape = []): Tensor {
    const logits = this.mixtureDistribution.logits.expand(this.componentDistribution.batchSizes);
    const picks = new Categorical({ logits, validateArgs: false }).sample(sampleShape);
    const positions = this.eventSizes.reduce((each: Tensor) => each.unsqueeze(-1), picks.unsqueeze(-1));
    return this.componentDistribution.sample(sampleShape).takeAlongDim(positions, this.dim).squeeze(this.dim);
  }

  logProb(value: Tensor): Tensor {
    return this.componentDistribution
      .logProb(value.unsqueeze(this.dim))
      .add(this.mixtureDistribution.logits)
      .logsumexp(-1);
  }
}
