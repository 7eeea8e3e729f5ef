// Distributions of counts and of categories.

import { UsageError } from "../base/errors.js";
import { SymInt } from "../frontend/tensor/sym-int.js";
import { logsigmoid } from "../nn/functional/activations.js";
import { type Arguments, positiveCount, readSettings } from "../nn/settings.js";
import { randLike } from "../ops/creation/random.js";
import { where } from "../ops/indexing/where.js";
import { finfo } from "../ops/pointwise/dtypes.js";
import { broadcastTensors } from "../ops/shape/broadcasts.js";
import { param, type Tensor } from "../ops/toolkit/index.js";
import {
  broadcastAll,
  COUNT,
  type Constraint,
  countUpTo,
  Distribution,
  NOT_NEGATIVE,
  quantity,
  REAL,
  type SampleShape,
  UNIT,
  VALIDATE,
} from "./distribution.js";
import { RATE } from "./location-scale.js";
import { binomial, logChoices, poisson } from "./samplers.js";

function eitherOf<T>(name: string, { probs, logits }: { readonly probs: T | null; readonly logits: T | null }): T {
  if ((probs === null) === (logits === null)) throw new UsageError(`${name} takes either probs or logits`);
  return (probs ?? logits) as T;
}

/** As in PyTorch, a probability of 0 or 1 is taken to be just short of that, so that its logarithm is finite. */
const offEdges = (probs: Tensor): Tensor => probs.clamp(finfo(probs.dtype).eps, 1 - finfo(probs.dtype).eps);

/** `weight * log`, which is 0 where the weight is, and so is its gradient by the logarithm. */
export const weighted = (weight: Tensor, log: Tensor): Tensor =>
  weight.mul(where(weight.eq(0).logicalAnd(log.isfinite().logicalNot()), 0, log));

const CHANCES = [quantity("probs").or(null), quantity("logits").or(null), VALIDATE] as const;

/** Counts the successes among trials that each have one chance. */
export abstract class Trials extends Distribution {
  /** @internal The chance, as it was given. */
  readonly given: Tensor;
  /** @internal */
  readonly isLogits: boolean;

  /** @internal */
  constructor(given: Tensor, isLogits: boolean, validateArgs: boolean) {
    super(given.symShape, [], validateArgs);
    this.given = isLogits ? this.validated(given, REAL, "logits") : this.validated(given, UNIT, "probs");
    this.isLogits = isLogits;
  }

  /** The chance of a success. */
  get probs(): Tensor {
    return this.isLogits ? this.given.sigmoid() : this.given;
  }

  /** The logarithm of its odds. */
  get logits(): Tensor {
    return this.isLogits ? this.given : offEdges(this.given).logit();
  }

  /** @internal The logarithm of the chance of so many successes and failures, in one order. */
  logChance(successes: Tensor, failures: Tensor): Tensor {
    const { logits } = this;
    return weighted(successes, logsigmoid(logits)).add(weighted(failures, logsigmoid(logits.neg())));
  }
}

/** 1 with the chance `probs`, or with the log-odds `logits`, and otherwise 0. */
export class Bernoulli extends Trials {
  constructor(...args: Arguments<typeof CHANCES>) {
    const settings = readSettings("Bernoulli", CHANCES, args);
    super(broadcastAll(eitherOf("Bernoulli", settings))[0], settings.probs === null, settings.validateArgs);
  }

  override get mean(): Tensor {
    return this.probs;
  }

  override get variance(): Tensor {
    return this.probs.mul(this.probs.neg().add(1));
  }

  override sample(sampleShape: SampleShape = []): Tensor {
    const probs = this.probs.detach().expand(this.extendedShape(sampleShape));
    return randLike(probs).lt(probs).to(probs.dtype);
  }

  logProb(value: Tensor): Tensor {
    const successes = this.validated(value, countUpTo(1, "0 or 1")).to(this.given.dtype);
    return this.logChance(successes, successes.neg().add(1));
  }

  override entropy(): Tensor {
    const { probs } = this;
    return this.logChance(probs, probs.neg().add(1)).neg();
  }
}

const BINOMIAL = [quantity("totalCount").or(1), ...CHANCES] as const;

/** The number of successes in `totalCount` trials, each with the chance `probs` or the log-odds `logits`. */
export class Binomial extends Trials {
  /** The number of trials. */
  readonly totalCount: Tensor;

  constructor(...args: Arguments<typeof BINOMIAL>) {
    const settings = readSettings("Binomial", BINOMIAL, args);
    const [given, totalCount] = broadcastAll(eitherOf("Binomial", settings), settings.totalCount);
    super(given, settings.probs === null, settings.validateArgs);
    this.totalCount = this.validated(totalCount, COUNT, "totalCount");
  }

  override get mean(): Tensor {
    return this.totalCount.mul(this.probs);
  }

  override get variance(): Tensor {
    return this.mean.mul(this.probs.neg().add(1));
  }

  override sample(sampleShape: SampleShape = []): Tensor {
    const shape = this.extendedShape(sampleShape);
    return binomial(this.totalCount.detach().expand(shape), this.probs.detach().expand(shape));
  }

  logProb(value: Tensor): Tensor {
    const n = this.totalCount;
    const k = this.validated(value, countUpTo(n, "a whole number from 0 to totalCount")).to(n.dtype);
    return logChoices(n, k).add(this.logChance(k, n.sub(k)));
  }
}

/** The number of events in a unit of time, of those that come at random at this `rate`. */
export class Poisson extends Distribution {
  /** Its mean. */
  readonly rate: Tensor;

  constructor(...args: Arguments<typeof RATE>) {
    const settings = readSettings("Poisson", RATE, args);
    const [rate] = broadcastAll(settings.rate);
    super(rate.symShape, [], settings.validateArgs);
    this.rate = this.validated(rate, NOT_NEGATIVE, "rate");
  }

  override get mean(): Tensor {
    return this.rate;
  }

  override get variance(): Tensor {
    return this.rate;
  }

  override sample(sampleShape: SampleShape = []): Tensor {
    return poisson(this.rate.detach().expand(this.extendedShape(sampleShape)));
  }

  logProb(value: Tensor): Tensor {
    const k = this.validated(value, COUNT).to(this.rate.dtype);
    return k.xlogy(this.rate).sub(this.rate).sub(k.add(1).lgamma());
  }
}

const WEIGHTS = [param.tensor("probs").or(null), param.tensor("logits").or(null), VALIDATE] as const;

/** A position along the last dimension of `probs` or `logits`, neither of which need be normalized. */
export class Categorical extends Distribution {
  /** @internal The weights as they were given, normalized. */
  readonly given: Tensor;
  /** @internal */
  readonly isLogits: boolean;

  constructor(...args: Arguments<typeof WEIGHTS>) {
    const settings = readSettings("Categorical", WEIGHTS, args);
    const [weights] = broadcastAll(eitherOf("Categorical", settings));
    if (weights.ndim === 0) throw new UsageError("Categorical: its weights must have a dimension");
    super(weights.symShape.slice(0, -1), [], settings.validateArgs);
    this.isLogits = settings.probs === null;
    this.given = this.isLogits
      ? this.validated(
          weights.logSoftmax(-1),
          { ...REAL, words: "numbers below Infinity, not all -Infinity" },
          "logits",
        )
      : this.validated(weights.div(weights.sum(-1, true)), { ...UNIT, words: "0 or more, and not all 0" }, "probs");
  }

  /** The chance of each position. */
  get probs(): Tensor {
    return this.isLogits ? this.given.exp() : this.given;
  }

  /** The logarithm of each chance. */
  get logits(): Tensor {
    return this.isLogits ? this.given : offEdges(this.given).log();
  }

  override sample(sampleShape: SampleShape = []): Tensor {
    const shape = this.extendedShape(sampleShape);
    const count = sampleShape.reduce<SymInt>((product, size) => product.mul(size), new SymInt(1));
    return this.probs
      .detach()
      .reshape([-1, this.given.symSize(-1)])
      .multinomial(count, true)
      .t()
      .reshape(shape);
  }

  logProb(value: Tensor): Tensor {
    this.validated(value, countUpTo(this.given.symSize(-1).sub(1), "the position of a category"));
    const [positions, logits] = broadcastTensors(value.long().unsqueeze(-1), this.logits);
    return logits.gather(-1, positions.narrow(-1, 0, 1)).squeeze(-1);
  }

  override entropy(): Tensor {
    return weighted(this.probs, this.logits).sum(-1).neg();
  }
}

const MULTINOMIAL = [positiveCount("totalCount").or(1), ...WEIGHTS] as const;

/** How often each category comes up in `totalCount` draws from a `Categorical`. */
export class Multinomial extends Distribution {
  /** The number of draws. */
  readonly totalCount: number;
  /** @internal */
  readonly categorical: Categorical;

  constructor(...args: Arguments<typeof MULTINOMIAL>) {
    const { totalCount, ...weights } = readSettings(new.target.name, MULTINOMIAL, args);
    const categorical = new Categorical(weights);
    super(categorical.batchSizes, categorical.given.symShape.slice(-1), weights.validateArgs);
    [this.totalCount, this.categorical] = [totalCount, categorical];
  }

  /** The chance of each category. */
  get probs(): Tensor {
    return this.categorical.probs;
  }

  /** The logarithm of each chance. */
  get logits(): Tensor {
    return this.categorical.logits;
  }

  override get mean(): Tensor {
    return this.probs.mul(this.totalCount);
  }

  override get variance(): Tensor {
    return this.mean.mul(this.probs.neg().add(1));
  }

  override sample(sampleShape: SampleShape = []): Tensor {
    const counts = this.categorical.given.newZeros(this.extendedShape(sampleShape));
    const draws = this.categorical.sample([this.totalCount, ...sampleShape]).movedim(0, -1);
    return counts.scatterAdd(-1, draws, counts.newOnes(draws.symShape));
  }

  logProb(value: Tensor): Tensor {
    const counts: Constraint = {
      words: "counts that add up to at most totalCount",
      holds: (x) => x.ge(0).all(-1).logicalAnd(x.sum(-1).le(this.totalCount)),
    };
    const k = this.validated(value, counts).to(this.categorical.given.dtype);
    return weighted(k, this.logits).sub(k.add(1).lgamma()).sum(-1).add(k.sum(-1).add(1).lgamma());
  }
}

/** A `Categorical` whose draw is a vector with a 1 at that position, and 0 elsewhere. */
export class OneHotCategorical extends Multinomial {
  constructor(...args: Arguments<typeof WEIGHTS>) {
    super(1, readSettings("OneHotCategorical", WEIGHTS, args));
  }

  override logProb(value: Tensor): Tensor {
    const holds = (x: Tensor) => COUNT.holds(x).all(-1).logicalAnd(x.sum(-1).eq(1));
    return super.logProb(this.validated(value, { words: "a 1 among zeros", holds }));
  }

  override entropy(): Tensor {
    return this.categorical.entropy();
  }
}
