// The distributions whose draws are made from those of the gamma distribution.

import { UsageError } from "../base/errors.js";
import { requiresGrad } from "../frontend/operator/leaves.js";
import { currentSession } from "../frontend/tracing/session.js";
import { type Arguments, readSettings } from "../nn/settings.js";
import { randnLike } from "../ops/creation/random.js";
import { where } from "../ops/indexing/where.js";
import { finfo } from "../ops/pointwise/dtypes.js";
import { igamma } from "../ops/pointwise/gamma.js";
import { stack } from "../ops/shape/joining.js";
import { param, type Tensor } from "../ops/toolkit/index.js";
import {
  broadcastAll,
  type Constraint,
  Distribution,
  NOT_NEGATIVE,
  POSITIVE,
  quantity,
  REAL,
  type SampleShape,
  UNIT,
  VALIDATE,
} from "./distribution.js";
import { standardGamma } from "./samplers.js";

/** The gradient is costly, even to trace. Inside a transform, only that knows whether it will be needed. */
function gammaDraws(concentration: Tensor, shape: SampleShape, asShares = false): Tensor {
  const [session, expanded] = [currentSession(), concentration.expand(shape)];
  const isTransformed = session?.scopes.some(({ transform }) => transform !== "jit") ?? false;
  return standardGamma(expanded, isTransformed || requiresGrad(expanded), asShares);
}

const GAMMA = [quantity("concentration"), quantity("rate"), VALIDATE] as const;

/** The time until `concentration` events have come, of those that come at random at this `rate`. */
export class Gamma extends Distribution {
  /** Its shape parameter. */
  readonly concentration: Tensor;
  /** 1 over its scale. */
  readonly rate: Tensor;

  constructor(...args: Arguments<typeof GAMMA>) {
    const settings = readSettings("Gamma", GAMMA, args);
    const [concentration, rate] = broadcastAll(settings.concentration, settings.rate);
    super(rate.symShape, [], settings.validateArgs);
    this.concentration = this.validated(concentration, POSITIVE, "concentration");
    this.rate = this.validated(rate, POSITIVE, "rate");
  }

  override get mean(): Tensor {
    return this.concentration.div(this.rate);
  }

  override get variance(): Tensor {
    return this.mean.div(this.rate);
  }

  override rsample(sampleShape: SampleShape = []): Tensor {
    const draws = gammaDraws(this.concentration, this.extendedShape(sampleShape)).div(this.rate);
    return draws.clampMin(finfo(draws.dtype).tiny);
  }

  logProb(value: Tensor): Tensor {
    const { concentration: alpha, rate } = this;
    const x = this.validated(value, NOT_NEGATIVE);
    return alpha.xlogy(rate).add(alpha.sub(1).xlogy(x)).sub(rate.mul(x)).sub(alpha.lgamma());
  }

  override cdf(value: Tensor): Tensor {
    return igamma(this.concentration, this.rate.mul(this.validated(value, NOT_NEGATIVE)));
  }

  override entropy(): Tensor {
    const { concentration: alpha, rate } = this;
    return alpha.sub(rate.log()).add(alpha.lgamma()).sub(alpha.sub(1).mul(alpha.digamma()));
  }
}

const SIMPLEX: Constraint = {
  words: "shares that add up to 1",
  holds: (value) =>
    value
      .ge(0)
      .all(-1)
      .logicalAnd(
        value
          .sum(-1)
          .sub(1)
          .abs()
          .lt(8 * finfo(value.dtype).eps + 1e-6),
      ),
};

/** The logarithm of the multivariate beta function, over the last dimension. */
export const logBeta = (alpha: Tensor): Tensor => alpha.lgamma().sum(-1).sub(alpha.sum(-1).lgamma());

const DIRICHLET = [param.tensor("concentration"), VALIDATE] as const;

/** Shares that add up to 1, along the last dimension of `concentration`. */
export class Dirichlet extends Distribution {
  /** The mean is in proportion to it, and the draws are closer to that the larger it is. */
  readonly concentration: Tensor;

  constructor(...args: Arguments<typeof DIRICHLET>) {
    const settings = readSettings("Dirichlet", DIRICHLET, args);
    const [concentration] = broadcastAll(settings.concentration);
    if (concentration.ndim === 0) throw new UsageError("Dirichlet: concentration must have a dimension");
    super(concentration.symShape.slice(0, -1), concentration.symShape.slice(-1), settings.validateArgs);
    this.concentration = this.validated(concentration, POSITIVE, "concentration");
  }

  override get mean(): Tensor {
    return this.concentration.div(this.concentration.sum(-1, true));
  }

  override get variance(): Tensor {
    const { mean } = this;
    return mean.sub(mean.square()).div(this.concentration.sum(-1, true).add(1));
  }

  override rsample(sampleShape: SampleShape = []): Tensor {
    return gammaDraws(this.concentration, this.extendedShape(sampleShape), true);
  }

  logProb(value: Tensor): Tensor {
    return this.concentration.sub(1).xlogy(this.validated(value, SIMPLEX)).sum(-1).sub(logBeta(this.concentration));
  }

  override entropy(): Tensor {
    const alpha = this.concentration;
    return logBeta(alpha).sub(
      alpha
        .sub(1)
        .mul(alpha.digamma().sub(alpha.sum(-1, true).digamma()))
        .sum(-1),
    );
  }
}

const BETA = [quantity("concentration1"), quantity("concentration0"), VALIDATE] as const;

/** A share from 0 to 1. */
export class Beta extends Distribution {
  /** How strongly it is drawn to 1. */
  readonly concentration1: Tensor;
  /** How strongly it is drawn to 0. */
  readonly concentration0: Tensor;
  /** @internal The share and the rest. */
  readonly pair: Dirichlet;

  constructor(...args: Arguments<typeof BETA>) {
    const settings = readSettings("Beta", BETA, args);
    const both = broadcastAll(settings.concentration1, settings.concentration0);
    super(both[0].symShape, [], settings.validateArgs);
    this.concentration1 = this.validated(both[0], POSITIVE, "concentration1");
    this.concentration0 = this.validated(both[1], POSITIVE, "concentration0");
    this.pair = new Dirichlet(stack(both, -1), false);
  }

  override get mean(): Tensor {
    return this.pair.mean.select(-1, 0);
  }

  override get variance(): Tensor {
    return this.pair.variance.select(-1, 0);
  }

  override rsample(sampleShape: SampleShape = []): Tensor {
    return this.pair.rsample(sampleShape).select(-1, 0);
  }

  logProb(value: Tensor): Tensor {
    return this.pair.logProb(stack([this.validated(value, UNIT), value.neg().add(1)], -1));
  }

  override entropy(): Tensor {
    return this.pair.entropy();
  }
}

const STUDENT = [quantity("df"), quantity("loc").or(0), quantity("scale").or(1), VALIDATE] as const;

/** A bell curve whose tails are the heavier, the fewer its `df` degrees of freedom. */
export class StudentT extends Distribution {
  /** Its degrees of freedom. */
  readonly df: Tensor;
  /** Where it is centred. */
  readonly loc: Tensor;
  /** How far it is spread. */
  readonly scale: Tensor;

  constructor(...args: Arguments<typeof STUDENT>) {
    const settings = readSettings("StudentT", STUDENT, args);
    const [df, loc, scale] = broadcastAll(settings.df, settings.loc, settings.scale);
    super(df.symShape, [], settings.validateArgs);
    this.df = this.validated(df, POSITIVE, "df");
    this.loc = this.validated(loc, REAL, "loc");
    this.scale = this.validated(scale, POSITIVE, "scale");
  }

  override get mean(): Tensor {
    return where(this.df.gt(1), this.loc, Number.NaN);
  }

  override get variance(): Tensor {
    const { df, scale } = this;
    // Where it is not finite, the formula's slope must be, or NaN would reach the gradients.
    const finite = scale
      .square()
      .mul(df)
      .div(where(df.gt(2), df.sub(2), 1));
    return where(df.gt(2), finite, where(df.gt(1), Infinity, Number.NaN).to(df.dtype));
  }

  override rsample(sampleShape: SampleShape = []): Tensor {
    const half = this.df.mul(0.5);
    const draws = gammaDraws(half, this.extendedShape(sampleShape));
    return randnLike(draws).mul(draws.div(half).rsqrt()).mul(this.scale).add(this.loc);
  }

  /** @internal The logarithm of what the density is divided by. */
  protected get logNormalizer(): Tensor {
    const half = this.df.mul(0.5);
    return this.df.mul(Math.PI).log().mul(0.5).add(this.scale.log()).add(half.lgamma()).sub(half.add(0.5).lgamma());
  }

  logProb(value: Tensor): Tensor {
    const z = this.validated(value, REAL).sub(this.loc).div(this.scale);
    return z.square().div(this.df).log1p().mul(this.df.add(1).mul(-0.5)).sub(this.logNormalizer);
  }

  override entropy(): Tensor {
    const power = this.df.add(1).mul(0.5);
    return power.mul(power.digamma().sub(this.df.mul(0.5).digamma())).add(this.logNormalizer);
  }
}
