// The Kullback-Leibler divergences that have a closed form.

import { UsageTypeError } from "../base/errors.js";
import { describe } from "../frontend/tensor/describe.js";
import { where } from "../ops/indexing/where.js";
import type { Tensor } from "../ops/toolkit/index.js";
import { Independent, LogNormal, sumLast, TransformedDistribution } from "./compound.js";
import { Bernoulli, Categorical, OneHotCategorical, Poisson, weighted } from "./discrete.js";
import { Distribution } from "./distribution.js";
import { Beta, Dirichlet, Gamma, logBeta } from "./gamma.js";
import { Cauchy, Exponential, Laplace, Normal, Uniform } from "./location-scale.js";
import { MultivariateNormal } from "./multivariate-normal.js";

/** A class of distributions. */
export type DistributionClass<T extends Distribution = Distribution> = abstract new (...args: never) => T;

/** It gives `undefined` for a pair that it has no formula for. */
type Divergence<P, Q> = (p: P, q: Q) => Tensor | undefined;
type Rule = readonly [DistributionClass, DistributionClass, Divergence<never, never>];

const within = <T extends Distribution>(Class: DistributionClass<T>, divergence: Divergence<T, T>): Rule => [
  Class,
  Class,
  divergence,
];

/** `ratio - 1 - log(ratio)`. */
const excess = (ratio: Tensor): Tensor => ratio.sub(1).sub(ratio.log());

/** A chance that was given as 0 has a finite logarithm in `logits`, but makes the divergence infinite. */
const unlessMissed = (p: Tensor, isMissed: Tensor | false, terms: Tensor): Tensor =>
  isMissed ? where(isMissed.logicalAnd(p.gt(0)), Infinity, terms) : terms;

/** Later rules come first, so a subclass's must follow that of its base. */
const RULES: Rule[] = [
  within(Normal, (p, q) => excess(p.scale.div(q.scale).square()).add(p.loc.sub(q.loc).div(q.scale).square()).mul(0.5)),
  within(Laplace, (p, q) => {
    const [ratio, gap] = [p.scale.div(q.scale), p.loc.sub(q.loc).abs()];
    return ratio.mul(gap.div(p.scale).neg().exp()).add(gap.div(q.scale)).sub(ratio.log()).sub(1);
  }),
  within(Cauchy, (p, q) =>
    p.scale.add(q.scale).square().add(p.loc.sub(q.loc).square()).div(p.scale.mul(q.scale).mul(4)).log(),
  ),
  within(Uniform, (p, q) =>
    where(q.low.le(p.low).logicalAnd(q.high.ge(p.high)), q.entropy().sub(p.entropy()), Infinity),
  ),
  within(Exponential, (p, q) => excess(q.rate.div(p.rate))),
  within(Gamma, ({ concentration: a, rate: r }, { concentration: b, rate: s }) =>
    b
      .mul(r.div(s).log())
      .add(b.lgamma().sub(a.lgamma()))
      .add(a.sub(b).mul(a.digamma()))
      .add(s.sub(r).mul(a.div(r))),
  ),
  within(Dirichlet, ({ concentration: a }, { concentration: b }) =>
    a
      .sub(b)
      .mul(a.digamma().sub(a.sum(-1, true).digamma()))
      .sum(-1)
      .add(logBeta(b))
      .sub(logBeta(a)),
  ),
  within(Beta, (p, q) => klDivergence(p.pair, q.pair)),
  within(Poisson, (p, q) => weighted(p.rate, p.rate.log().sub(q.rate.log())).sub(p.rate).add(q.rate)),
  within(Bernoulli, (p, q) => {
    const [yes, no] = [p.probs, p.probs.neg().add(1)];
    const terms = p.logChance(yes, no).sub(q.logChance(yes, no));
    return unlessMissed(yes, !q.isLogits && q.probs.eq(0), unlessMissed(no, !q.isLogits && q.probs.eq(1), terms));
  }),
  within(Categorical, (p, q) =>
    unlessMissed(p.probs, !q.isLogits && q.probs.eq(0), weighted(p.probs, p.logits.sub(q.logits))).sum(-1),
  ),
  within(OneHotCategorical, (p, q) => klDivergence(p.categorical, q.categorical)),
  within(MultivariateNormal, (p, q) => {
    const [spread, shift] = [p.factor, q.loc.sub(p.loc).unsqueeze(-1)].map((each) => q.squaredLengths(each).sum(-1));
    return spread.add(shift).sub(p.eventShape[0]).mul(0.5).add(q.logVolume).sub(p.logVolume);
  }),
  within(Independent, (p, q) =>
    p.reinterpretedBatchNdims === q.reinterpretedBatchNdims
      ? sumLast(klDivergence(p.baseDist, q.baseDist), p.reinterpretedBatchNdims)
      : undefined,
  ),
  within(TransformedDistribution, (p, q) =>
    p.transforms.length === q.transforms.length && p.transforms.every((each, i) => each === q.transforms[i])
      ? klDivergence(p.baseDist, q.baseDist)
      : undefined,
  ),
  within(LogNormal, (p, q) => klDivergence(p.baseDist, q.baseDist)),
];

/** Has `klDivergence` use `divergence` for instances of these two classes, before any rule that it had. */
export function registerKl<P extends Distribution, Q extends Distribution>(
  typeP: DistributionClass<P>,
  typeQ: DistributionClass<Q>,
  divergence: (p: P, q: Q) => Tensor,
): void {
  if ([typeP, typeQ, divergence].some((each) => typeof each !== "function"))
    throw new UsageTypeError("registerKl takes two classes of distributions, and a function");
  RULES.push([typeP, typeQ, divergence]);
}

/** How many nats are lost on average by taking draws from `p` for draws from `q`, for each part of their batch. */
export function klDivergence(p: Distribution, q: Distribution): Tensor {
  for (const each of [p, q])
    if (!(each instanceof Distribution))
      throw new UsageTypeError(`klDivergence takes two distributions, but got ${describe(each)}`);
  const result = RULES.findLast(([P, Q]) => p instanceof P && q instanceof Q)?.[2](p as never, q as never);
  if (result) return result;
  throw new UsageTypeError(
    `klDivergence has no formula for this ${p.constructor.name} and ${q.constructor.name}; add one with registerKl`,
  );
}
