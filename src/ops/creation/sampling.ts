// Draws whose probabilities a tensor gives.

import type { TensorType } from "../../ir/node.js";
import { argmax } from "../reduction/extremes.js";
import { lastDim, repeatAlongRows, rowLength } from "../reduction/rows.js";
import {
  checked,
  defineMutation,
  defineOperator,
  expandNode,
  fail,
  known,
  type Node,
  nodeOf,
  type Operand,
  P,
  param,
  requireThat,
  S,
  type Size,
  Tensor,
  tensorOf,
  toNode,
} from "../toolkit/index.js";
import { checkedUpTo, probability, requireFloat, unitExponential } from "./distributions.js";
import { GENERATOR, type Generator } from "./generator.js";
import { overwrite, typeLike } from "./placement.js";

/** Booleans that are true with these chances, which broadcast to the type's shape. */
function coins(chances: Operand, name: string, type: TensorType, generator: Generator): Node {
  let given = toNode(chances, "float64", type.device);
  if (chances instanceof Tensor) {
    requireFloat(chances.dtype, name);
    given = checkedUpTo(1, given, `each element of ${name} must be from 0 to 1`);
  }
  return P.lt(generator.draw(type), expandNode(given, type.shape));
}

/** Ones and zeros like `input`. The chance of a one is that element of `input`, or else `p`. */
export const bernoulli = defineOperator(
  "bernoulli",
  [param.tensor("input"), probability("p").or(null), GENERATOR],
  (input, p, generator): Tensor =>
    tensorOf(P.cast(coins(p ?? input, "input", typeLike(input, null, null), generator), input.dtype)),
);

/** Overwrites the tensor with ones and zeros. The chance of a one is `p`, a number or a tensor, by default a half. */
export const bernoulli_ = defineMutation(
  "bernoulli_",
  [param.tensor("input"), param.either(param.tensor, probability)("p").or(0.5), GENERATOR],
  (input, p, generator): Tensor => overwrite(input, (type) => coins(p, "p", type, generator)),
);

/** The rows of `input` in float64, once they have been found to be weights. */
function weightsOf(input: Tensor): Node {
  requireFloat(input.dtype, "input");
  if (input.ndim !== 1 && input.ndim !== 2)
    fail(S.message`input must have 1 or 2 dimensions, but has shape ${input.sizes}`);
  const given = P.cast(P.stopGradient(nodeOf(input)), "float64");
  requireThat(S.gt(rowLength(given), 0), S.message`there is nothing to choose from in the shape ${input.sizes}`);
  const [least, most] = (["min", "max"] as const).map((extreme) => P.reduce(extreme, given, [lastDim(given)]));
  const areValid = P.and(P.le(0, least), P.lt(most, Infinity));
  const scale = checked(
    most,
    P.and(areValid, P.lt(0, most)),
    "the weights of each row must be finite, not negative, and not all 0",
  );
  return P.div(given, repeatAlongRows(scale, rowLength(given)));
}

/** Looks uniform draws up in the running sums. */
function chooseIndependently(weights: Node, count: Size, generator: Generator): Node {
  const [last, final] = [lastDim(weights), S.sub(rowLength(weights), 1)];
  const [sums, shape] = [P.scan("add", weights), weights.shape.with(last, count)];
  const targets = P.mul(generator.draw({ ...weights, shape }), P.broadcast(P.slice(sums, last, final, 1), shape));
  // With the total left out of the table, no draw can land beyond the row.
  return P.search(P.slice(sums, last, 0, final), targets, true);
}

/** A race in which each category arrives after an exponential time, at its weight as the rate. */
function chooseDistinct(weights: Node, count: Size, generator: Generator): Node {
  const [last, length] = [lastDim(weights), rowLength(weights)];
  requireThat(
    S.le(count, length),
    S.message`numSamples is ${count}, but without replacement there are only ${length} to choose from`,
  );
  const speeds = P.div(weights, unitExponential(weights, generator));
  return known(S.eq(count, 1))
    ? nodeOf(argmax(tensorOf(speeds), last, true))
    : P.slice(P.argsort(speeds, true), last, 0, count);
}

/**
 * `numSamples` positions from each row of weights, which need not add up to 1. Without `replacement` none comes twice,
 * and those of weight 0 come only once the others are used up.
 */
export const multinomial = defineOperator(
  "multinomial",
  [param.tensor("input"), param.size("numSamples"), param.flag("replacement").or(false), GENERATOR],
  (input, numSamples, replacement, generator): Tensor => {
    requireThat(S.gt(numSamples, 0), S.message`numSamples must be at least 1, but is ${numSamples}`);
    return tensorOf((replacement ? chooseIndependently : chooseDistinct)(weightsOf(input), numSamples, generator));
  },
);
