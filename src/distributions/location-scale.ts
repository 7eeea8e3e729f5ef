// Distributions of real numbers that are a standard one, stretched and shifted.

import { type Arguments, readSettings } from "../nn/settings.js";
import { randLike, randnLike } from "../ops/creation/random.js";
import { where } from "../ops/indexing/where.js";
import { finfo } from "../ops/pointwise/dtypes.js";
import { ndtr, ndtri } from "../ops/pointwise/special.js";
import type { Tensor } from "../ops/toolkit/index.js";
import {
  broadcastAll,
  Distribution,
  NOT_NEGATIVE,
  POSITIVE,
  quantity,
  REAL,
  type SampleShape,
  VALIDATE,
} from "./distribution.js";

export const LOG_ROOT_TAU = Math.log(2 * Math.PI) / 2;
const EULER_GAMMA = 0.5772156649015329;

/** Uniform draws like `x`, none of them 0. */
const openUnitLike = (x: Tensor): Tensor => randLike(x).clampMin(finfo(x.dtype).eps / 4);

export const LOCATION_SCALE = [quantity("loc"), quantity("scale"), VALIDATE] as const;

/** A standard distribution, multiplied by `scale` and shifted by `loc`. */
export abstract class LocationScale extends Distribution {
  /** Where it is centred. */
  readonly loc: Tensor;
  /** How far it is spread. */
  readonly scale: Tensor;

  constructor(...args: Arguments<typeof LOCATION_SCALE>) {
    const settings = readSettings(new.target.name, LOCATION_SCALE, args);
    const [loc, scale] = broadcastAll(settings.loc, settings.scale);
    super(loc.symShape, [], settings.validateArgs);
    this.loc = this.validated(loc, REAL, "loc");
    this.scale = this.validated(scale, POSITIVE, "scale");
  }

  /** @internal */
  protected standardized(value: Tensor): Tensor {
    return this.validated(value, REAL).sub(this.loc).div(this.scale);
  }

  /** @internal */
  protected placed(standard: Tensor): Tensor {
    return standard.mul(this.scale).add(this.loc);
  }

  override rsample(sampleShape: SampleShape = []): Tensor {
    return this.icdf(openUnitLike(this.loc.expand(this.extendedShape(sampleShape))));
  }
}

/** The bell curve with mean `loc` and standard deviation `scale`. */
export class Normal extends LocationScale {
  override get mean(): Tensor {
    return this.loc;
  }

  override get variance(): Tensor {
    return this.scale.square();
  }

  override get stddev(): Tensor {
    return this.scale;
  }

  override rsample(sampleShape: SampleShape = []): Tensor {
    return this.placed(randnLike(this.loc.expand(this.extendedShape(sampleShape))));
  }

  logProb(value: Tensor): Tensor {
    return this.standardized(value).square().mul(-0.5).sub(this.scale.log()).sub(LOG_ROOT_TAU);
  }

  override cdf(value: Tensor): Tensor {
    return ndtr(this.standardized(value));
  }

  override icdf(value: Tensor): Tensor {
    return this.placed(ndtri(value));
  }

  override entropy(): Tensor {
    return this.scale.log().add(0.5 + LOG_ROOT_TAU);
  }
}

/** A density that falls exponentially on both sides of `loc`. */
export class Laplace extends LocationScale {
  override get mean(): Tensor {
    return this.loc;
  }

  override get variance(): Tensor {
    return this.scale.square().mul(2);
  }

  logProb(value: Tensor): Tensor {
    return this.standardized(value).abs().add(this.scale.mul(2).log()).neg();
  }

  override cdf(value: Tensor): Tensor {
    const z = this.standardized(value);
    return where(z.lt(0), z.clampMax(0).exp().mul(0.5), z.clampMin(0).neg().exp().mul(-0.5).add(1));
  }

  override icdf(value: Tensor): Tensor {
    const isLow = value.lt(0.5);
    const z = where(isLow, value, value.neg().add(1)).mul(2).log();
    return this.placed(where(isLow, z, z.neg()));
  }

  override entropy(): Tensor {
    return this.scale.mul(2).log().add(1);
  }
}

/** The ratio of two normal variables, with its median at `loc`. Its tails are too heavy for a mean. */
export class Cauchy extends LocationScale {
  override get mean(): Tensor {
    return this.loc.newFull(this.batchSizes, Number.NaN);
  }

  override get variance(): Tensor {
    return this.loc.newFull(this.batchSizes, Infinity);
  }

  logProb(value: Tensor): Tensor {
    return this.standardized(value).square().log1p().add(this.scale.mul(Math.PI).log()).neg();
  }

  override cdf(value: Tensor): Tensor {
    return this.standardized(value).atan().div(Math.PI).add(0.5);
  }

  override icdf(value: Tensor): Tensor {
    return this.placed(value.sub(0.5).mul(Math.PI).tan());
  }

  override entropy(): Tensor {
    return this.scale.mul(4 * Math.PI).log();
  }
}

/** The distribution of the largest of many draws, with its mode at `loc`. */
export class Gumbel extends LocationScale {
  override get mean(): Tensor {
    return this.scale.mul(EULER_GAMMA).add(this.loc);
  }

  override get variance(): Tensor {
    return this.scale.square().mul(Math.PI ** 2 / 6);
  }

  logProb(value: Tensor): Tensor {
    const z = this.standardized(value).neg();
    return z.sub(z.exp()).sub(this.scale.log());
  }

  override cdf(value: Tensor): Tensor {
    return this.standardized(value).neg().exp().neg().exp();
  }

  override icdf(value: Tensor): Tensor {
    return this.placed(value.log().neg().log().neg());
  }

  override entropy(): Tensor {
    return this.scale.log().add(1 + EULER_GAMMA);
  }
}

const UNIFORM = [quantity("low"), quantity("high"), VALIDATE] as const;

/** Every number from `low` to below `high` alike. */
export class Uniform extends Distribution {
  /** The least value. */
  readonly low: Tensor;
  /** What all values are below. */
  readonly high: Tensor;

  constructor(...args: Arguments<typeof UNIFORM>) {
    const settings = readSettings("Uniform", UNIFORM, args);
    const [low, high] = broadcastAll(settings.low, settings.high);
    super(low.symShape, [], settings.validateArgs);
    this.low = this.validated(low, { words: "below high", holds: (value) => value.lt(high) }, "low");
    this.high = high;
  }

  override get mean(): Tensor {
    return this.low.add(this.high).div(2);
  }

  override get variance(): Tensor {
    return this.high.sub(this.low).square().div(12);
  }

  override rsample(sampleShape: SampleShape = []): Tensor {
    return this.icdf(randLike(this.low.expand(this.extendedShape(sampleShape))));
  }

  logProb(value: Tensor): Tensor {
    this.validated(value, { words: "from low to high", holds: (x) => x.ge(this.low).logicalAnd(x.le(this.high)) });
    return where(value.ge(this.low).logicalAnd(value.lt(this.high)), this.entropy().neg(), -Infinity);
  }

  override cdf(value: Tensor): Tensor {
    return value.sub(this.low).div(this.high.sub(this.low)).clamp(0, 1);
  }

  override icdf(value: Tensor): Tensor {
    return value.mul(this.high.sub(this.low)).add(this.low);
  }

  override entropy(): Tensor {
    return this.high.sub(this.low).log();
  }
}

export const RATE = [quantity("rate"), VALIDATE] as const;

/** The time until the next of events that come at random, `rate` of them in a unit of time. */
export class Exponential extends Distribution {
  /** 1 over the mean. */
  readonly rate: Tensor;

  constructor(...args: Arguments<typeof RATE>) {
    const settings = readSettings("Exponential", RATE, args);
    const [rate] = broadcastAll(settings.rate);
    super(rate.symShape, [], settings.validateArgs);
    this.rate = this.validated(rate, POSITIVE, "rate");
  }

  override get mean(): Tensor {
    return this.rate.reciprocal();
  }

  override get variance(): Tensor {
    return this.mean.square();
  }

  override rsample(sampleShape: SampleShape = []): Tensor {
    return this.icdf(openUnitLike(this.rate.expand(this.extendedShape(sampleShape))));
  }

  logProb(value: Tensor): Tensor {
    return this.rate.log().sub(this.rate.mul(this.validated(value, NOT_NEGATIVE)));
  }

  override cdf(value: Tensor): Tensor {
    return this.rate.mul(this.validated(value, NOT_NEGATIVE)).neg().expm1().neg();
  }

  override icdf(value: Tensor): Tensor {
    return value.neg().log1p().neg().div(this.rate);
  }

  override entropy(): Tensor {
    return this.rate.log().neg().add(1);
  }
}
