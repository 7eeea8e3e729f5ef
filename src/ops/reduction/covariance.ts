// Covariances and correlations of the rows of a matrix, whose columns are observations.

import { type DType, isFloat, isInteger } from "../../base/dtype.js";
import { byColumn, byRow, diagonalOf, mT, rowSums, squareRoot, times } from "../../composites/linalg/matrices.js";
import { atLeast, atMost } from "../pointwise/formulas.js";
import {
  checked,
  commonDevice,
  decide,
  defineOperator,
  fail,
  floatTypeFor,
  type Node,
  nodeOf,
  P,
  param,
  requireThat,
  resultType,
  S,
  type Tensor,
  tensorOf,
  toNode,
  workingType,
} from "../toolkit/index.js";

function observationsIn(input: Tensor, dtype: DType): Node {
  if (input.ndim > 2) fail(S.message`input must have at most 2 dimensions, but has shape ${input.sizes}`);
  if (input.dtype === "bool") fail("input must hold numbers, but is bool", TypeError);
  return P.reshape(P.cast(nodeOf(input), workingType(dtype)), [1, 1, ...input.sizes].slice(-2));
}

function weightsIn(weights: Tensor, name: string, { shape: [, count], dtype, device }: Node): Node {
  const misfit = S.message`${name} must have a weight for each of ${count} observations, but has shape ${weights.sizes}`;
  if (weights.ndim > 1) fail(misfit);
  requireThat(S.eq(S.product(weights.sizes), count), misfit);
  const each = P.reshape(toNode(weights, dtype, device), [count]);
  return checked(each, P.not(P.lt(each, 0)), `${name} can't be negative`);
}

function covariances(x: Node, correction: P.Scalar, frequencies?: Node, reliabilities?: Node): Node {
  const ones = P.fill(1, { ...x, shape: [x.shape[1]] });
  const weights = P.mul(frequencies ?? ones, reliabilities ?? ones);
  const total = rowSums(weights);
  if (frequencies || reliabilities) checked(total, P.ne(total, 0), "the weights add up to zero");
  const means = P.div(rowSums(P.mul(x, byColumn(weights, x))), P.broadcast(total, [x.shape[0]]));
  // A single observation is its own mean, whatever rounding makes of its weight.
  const deviations = P.where(P.fillLike(x, S.eq(x.shape[1], 1), "bool"), P.mul(x, 0), P.sub(x, byRow(means, x)));
  const lost = P.mul(
    P.fillLike(total, correction),
    reliabilities ? P.div(rowSums(P.mul(weights, reliabilities)), total) : 1,
  );
  const products = times(deviations, mT(P.mul(deviations, byColumn(weights, x))));
  return P.div(products, P.broadcast(atLeast(P.sub(total, lost), 0), products.shape));
}

/** As in PyTorch, the matrix of a single variable is 0-d. */
const resultFor = (dtype: DType, matrix: Node): Tensor =>
  tensorOf(P.cast(decide(S.eq(matrix.shape[0], 1)) ? P.reshape(matrix, []) : matrix, dtype));

/**
 * The covariance of each pair of rows, whose columns are observations. The integers `fweights` say how often each was
 * made, and the floats `aweights` how much it counts.
 */
export const cov = defineOperator(
  "cov",
  [
    param.tensor("input"),
    param.scalar("correction").or(1),
    param.tensor("fweights").or(null),
    param.tensor("aweights").or(null),
  ],
  (input, correction, fweights, aweights): Tensor => {
    commonDevice([input, fweights, aweights]);
    if (fweights && !isInteger(fweights.dtype)) fail(`fweights must be integers, but is ${fweights.dtype}`, TypeError);
    if (aweights && !isFloat(aweights.dtype)) fail(`aweights must be floats, but is ${aweights.dtype}`, TypeError);
    const dtype = floatTypeFor(resultType(input, aweights ?? 0));
    const x = observationsIn(input, dtype);
    const weights = Object.entries({ fweights, aweights }).map(([name, w]) => (w ? weightsIn(w, name, x) : undefined));
    return resultFor(dtype, covariances(x, correction, ...weights));
  },
);

/** Pearson's correlation of each pair of rows, whose columns are observations. */
export const corrcoef = defineOperator("corrcoef", [param.tensor("input")], (input): Tensor => {
  const dtype = floatTypeFor(input.dtype);
  const matrix = covariances(observationsIn(input, dtype), 1);
  const deviations = squareRoot(diagonalOf(matrix));
  const correlations = P.div(P.div(matrix, byRow(deviations, matrix)), byColumn(deviations, matrix));
  return resultFor(dtype, atMost(atLeast(correlations, -1), 1));
});
