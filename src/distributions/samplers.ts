// Draws by rejection. All of an element's tries are made side by side, so there is no loop, and enough of them are made
// that less than one element in 10^12 has none accepted. The work is in float64.

import { randLike, randnLike } from "../ops/creation/random.js";
import { arange } from "../ops/creation/ranges.js";
import { where } from "../ops/indexing/where.js";
import { finfo } from "../ops/pointwise/dtypes.js";
import { igamma, igammac } from "../ops/pointwise/gamma.js";
import { defineOperator, param, type Tensor } from "../ops/toolkit/index.js";

const [GAMMA_TRIES, COUNT_TRIES] = [10, 24];
/** Counts with a smaller mean are looked up among the probabilities of the first few. */
const [SMALL_MEAN, SMALL_COUNTS] = [10, 48];

const repeated = (x: Tensor, times: number): Tensor => x.expand([times, ...x.symShape]);

const firstAccepted = (tries: Tensor, isAccepted: Tensor): Tensor =>
  tries.gather(0, isAccepted.to("uint8").argmax(0, true)).squeeze(0);

/** The logarithms of draws from the gamma distribution of rate 1, by the method of Marsaglia and Tsang. */
function logGammaDraws(alpha: Tensor): Tensor {
  // The method needs a concentration of 1 or more. A draw for one more, times a uniform's root, serves below that.
  const isSmall = alpha.lt(1);
  const d = where(isSmall, alpha.add(1), alpha).sub(1 / 3);
  const z = randnLike(repeated(d, GAMMA_TRIES));
  const v = z.mul(d.mul(9).rsqrt()).add(1).pow(3);
  const bound = z
    .square()
    .mul(0.5)
    .add(d.mul(v.log().sub(v).add(1)));
  const logs = d.mul(firstAccepted(v, randLike(z).log().lt(bound))).log();
  return where(isSmall, logs.add(randLike(d).neg().log1p().div(alpha)), logs);
}

/** Below this logarithm of a draw, the cdf is the first term of its series. */
const NEAR_ZERO = -30;

/** How the logarithm of a draw moves with the concentration while its quantile stays: the cdf's slope over the density. */
function gammaSlope(alpha: Tensor, log: Tensor): Tensor {
  const [x, step] = [log.exp(), alpha.minimum(alpha.sqrt()).mul(1e-4)];
  // Of the two tails, the smaller one is known more exactly.
  const tail = (at: Tensor) => where(x.lt(alpha), igamma(at, x).neg(), igammac(at, x));
  const density = alpha.mul(log).sub(x).sub(alpha.lgamma()).exp();
  const slope = tail(alpha.add(step))
    .sub(tail(alpha.sub(step)))
    .div(step.mul(2))
    .div(density);
  return where(log.lt(NEAR_ZERO), alpha.add(1).digamma().sub(log).div(alpha), slope);
}

/**
 * Draws from the gamma distribution of rate 1, with the gradient of implicit reparameterization if it `follows`. With
 * `asShares` each row is divided by its sum, which is right even where all of its draws are too small for a float.
 */
export const standardGamma = defineOperator(
  "standardGamma",
  [param.tensor("concentration"), param.flag("follows"), param.flag("asShares")],
  (concentration, follows, asShares): Tensor => {
    const alpha = concentration.double();
    const fixed = alpha.detach();
    const drawn = logGammaDraws(fixed);
    const logs = follows ? drawn.add(alpha.sub(fixed).mul(gammaSlope(fixed, drawn))) : drawn;
    const { tiny, eps } = finfo(concentration.dtype);
    return (asShares ? logs.softmax(-1).clampMax(1 - eps / 2) : logs.exp()).clampMin(tiny).to(concentration.dtype);
  },
);

/** The logarithm of the number of ways to choose `k` of `n`. */
export const logChoices = (n: Tensor, k: Tensor): Tensor =>
  n.add(1).lgamma().sub(k.add(1).lgamma()).sub(n.sub(k).add(1).lgamma());

/** The constants of Hörmann's transformed rejection. `logScale` is that of the hat over the probabilities. */
interface Hat {
  readonly a: Tensor;
  readonly b: Tensor;
  readonly center: Tensor;
  readonly logScale: Tensor;
}

/** Counts with this mean, by inversion or else under `hat`. `logProb` is `-Infinity` for one that can't be drawn. */
function countDraws(mean: Tensor, logProb: (count: Tensor) => Tensor, { a, b, center, logScale }: Hat): Tensor {
  const { dtype, device } = mean;
  const counts = arange(SMALL_COUNTS, { dtype, device }).view([SMALL_COUNTS, ...Array<number>(mean.ndim).fill(1)]);
  const sums = logProb(counts).exp().cumsum(0);
  const small = sums.lt(randLike(mean).mul(sums.select(0, -1))).sum(0);

  const u = randLike(repeated(mean, COUNT_TRIES)).sub(0.5);
  const edge = u.abs().neg().add(0.5);
  const tries = a.mul(2).div(edge).add(b).mul(u).add(center).floor();
  const height = randLike(u).div(a.div(edge.square()).add(b)).log().add(logScale);
  return where(mean.lt(SMALL_MEAN), small, firstAccepted(tries, tries.ge(0).logicalAnd(height.le(logProb(tries)))));
}

export const poisson = defineOperator("poisson", [param.tensor("rate")], (rate): Tensor => {
  const mean = rate.detach().double();
  const b = mean.sqrt().mul(2.53).add(0.931);
  const logScale = b.sub(3.4).reciprocal().mul(1.1328).add(1.1239).log();
  const logProb = (k: Tensor) => k.xlogy(mean).sub(mean).sub(k.add(1).lgamma());
  return countDraws(mean, logProb, { a: b.mul(0.02483).sub(0.059), b, center: mean.add(0.43), logScale }).to(
    rate.dtype,
  );
});

/** The two tensors have one shape. */
export const binomial = defineOperator(
  "binomial",
  [param.tensor("count"), param.tensor("probs")],
  (count, probs): Tensor => {
    const [n, given] = [count, probs].map((each) => each.detach().double());
    // It counts the rarer outcome.
    const p = given.minimum(given.neg().add(1));
    const logProb = (k: Tensor) =>
      where(k.le(n), logChoices(n, k).add(k.xlogy(p)).add(n.sub(k).mul(p.neg().log1p())), -Infinity);
    const mean = n.mul(p);
    const spread = mean.mul(p.neg().add(1)).sqrt();
    const b = spread.mul(2.53).add(1.15);
    const a = b.mul(0.0248).add(p.mul(0.01)).sub(0.0873);
    const logScale = b
      .reciprocal()
      .mul(5.1)
      .add(2.83)
      .mul(spread)
      .log()
      .add(logProb(mean.add(p).floor()));
    const rare = countDraws(mean, logProb, { a, b, center: mean.add(0.5), logScale });
    return where(given.gt(0.5), n.sub(rare), rare).to(probs.dtype);
  },
);
