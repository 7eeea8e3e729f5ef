// Elementwise activations, and those that work along one dimension.

import { integerRange, isFloat } from "../../base/dtype.js";
import { neg, relu as rectified } from "../../ops/pointwise/unary.js";
import { softmax } from "../../ops/reduction/softmax.js";
import { requireFloat } from "../../ops/reduction/span.js";
import {
  defineMutation,
  defineOperator,
  definePointwise,
  elementwise,
  expandNode,
  fail,
  floatTypeFor,
  inOrderOfOperands,
  type Node,
  P,
  param,
  requireThat,
  S,
  storable,
  type Tensor,
  wrapDim,
} from "../../ops/toolkit/index.js";
import { floatNodes, INPLACE, resultLike, storedIf } from "./arguments.js";
import { logistic, logLogistic, saturated, square } from "./formulas.js";

export { sigmoid, tanh } from "../../ops/pointwise/analytic.js";
export { logSoftmax, softmax } from "../../ops/reduction/softmax.js";

type Formula = (x: Node) => Node;

function onNumbers(input: Tensor, formula: Formula): Tensor {
  if (input.dtype === "bool") fail("input must be a number, but is bool", TypeError);
  return inOrderOfOperands([input], (x) => elementwise([x], x.dtype, formula));
}

function onFloats(input: Tensor, formula: Formula): Tensor {
  requireFloat(input.dtype);
  return onNumbers(input, formula);
}

/** An activation whose only option is `inplace`. */
const plain = (name: string, apply: (input: Tensor) => Tensor) =>
  defineMutation(
    name,
    [param.tensor("input"), INPLACE],
    (input, inplace): Tensor => storedIf(inplace, input, apply(input)),
  );

/** `max(input, 0)`. */
export const relu = plain("relu", (input) => rectified(input));

/** `input` clamped between 0 and 6. */
export const relu6 = plain("relu6", (input) => hardtanh(input, 0, 6));

/** `input` clamped between `minVal` and `maxVal`. */
export const hardtanh = defineMutation(
  "hardtanh",
  [param.tensor("input"), param.number("minVal").or(-1), param.number("maxVal").or(1), INPLACE],
  (input, minVal, maxVal, inplace): Tensor => {
    if (minVal > maxVal) fail(`minVal, ${minVal}, can't be greater than maxVal, ${maxVal}`, RangeError);
    const clamped = onNumbers(input, (x) => {
      if (isFloat(x.dtype)) return saturated(x, minVal, maxVal);
      const [least, greatest] = integerRange(x.dtype);
      const [low, high] = [minVal, maxVal].map(Math.trunc);
      if (low < least || high > greatest) fail(`${x.dtype} can't hold the bounds ${minVal} and ${maxVal}`, RangeError);
      return saturated(x, low, high);
    });
    return storedIf(inplace, input, clamped);
  },
);

/** `input` where it is above `threshold`, and `value` elsewhere. */
export const threshold = defineMutation(
  "threshold",
  [param.tensor("input"), param.number("threshold"), param.number("value"), INPLACE],
  (input, threshold, value, inplace): Tensor => {
    storable(value, input.dtype);
    const result = onNumbers(input, (x) => P.where(P.le(x, threshold), value, x));
    return storedIf(inplace, input, result);
  },
);

/** `input` where it is positive, and `negativeSlope * input` elsewhere. */
export const leakyRelu = defineMutation(
  "leakyRelu",
  [param.tensor("input"), param.number("negativeSlope").or(0.01), INPLACE],
  (input, negativeSlope, inplace): Tensor => {
    const result = onFloats(input, (x) => P.where(P.lt(0, x), x, P.mul(x, negativeSlope)));
    return storedIf(inplace, input, result);
  },
);

/** `leakyRelu` with learnt slopes: one for all, or one for each channel along dimension 1. */
export const prelu = defineOperator(
  "prelu",
  [param.tensor("input"), param.tensor("weight")],
  (input, weight): Tensor => {
    const nodes = floatNodes({ input, weight });
    const misfit = S.message`weight must hold one slope, or one for each channel of ${input.sizes}, but has shape ${weight.sizes}`;
    if (weight.ndim > 1) fail(misfit);
    const count = S.product(weight.sizes);
    if (input.ndim < 2) requireThat(S.eq(count, 1), misfit);
    const slopes = P.reshape(nodes.weight, input.ndim < 2 ? [] : input.sizes.map((_, dim) => (dim === 1 ? count : 1)));
    const [x, isPositive] = [nodes.input, P.lt(0, nodes.input)];
    // An infinite element that no slope applies to must not reach the slopes' gradient.
    const scaled = P.mul(P.where(isPositive, 0, x), expandNode(slopes, input.sizes, misfit));
    return resultLike(input, P.where(isPositive, x, scaled));
  },
);

/** `x` where it is positive, and `alpha * expm1(x / width)` elsewhere. */
const exponentialLinear = P.pointwiseComposite(
  "elu",
  (x, alpha, width) => P.where(P.lt(0, x), x, P.mul(P.pointwise("expm1", P.div(x, width)), alpha)),
  (cotangent, _, x, alpha, width) => {
    const slope = P.mul(P.pointwise("exp", P.div(P.where(P.lt(x, 0), x, 0), width)), P.div(alpha, width));
    return P.mul(cotangent, P.where(P.le(x, 0), slope, 1));
  },
);

const WITH_ALPHA = [param.tensor("input"), param.number("alpha").or(1), INPLACE] as const;

/** `input` where it is positive, and `alpha * (exp(input) - 1)` elsewhere. */
export const elu = defineMutation("elu", WITH_ALPHA, (input, alpha, inplace): Tensor => {
  const result = onFloats(input, (x) => exponentialLinear(x, alpha, 1));
  return storedIf(inplace, input, result);
});

/** `input` where it is positive, and `alpha * (exp(input / alpha) - 1)` elsewhere. */
export const celu = defineMutation("celu", WITH_ALPHA, (input, alpha, inplace): Tensor => {
  if (alpha === 0) fail("alpha can't be 0", RangeError);
  const result = onFloats(input, (x) => exponentialLinear(x, alpha, alpha));
  return storedIf(inplace, input, result);
});

const SELU = { alpha: 1.6732632423543772, scale: 1.0507009873554805 };

/** `elu`, scaled so that it keeps a mean of 0 and a variance of 1. */
export const selu = plain("selu", (input) =>
  onFloats(input, (x) => P.mul(exponentialLinear(x, SELU.alpha, 1), SELU.scale)),
);

const GELU_CUBIC = 0.044715;

/** `input` times the normal distribution function of `input`, or times a `"tanh"` curve that is close to it. */
export const gelu = definePointwise(
  "gelu",
  [param.tensor("input"), param.choice("none", "tanh")("approximate").or("none")],
  (input, approximate): Tensor =>
    onFloats(input, (x) => {
      const curve =
        approximate === "none"
          ? P.pointwise("erf", P.mul(x, Math.SQRT1_2))
          : P.pointwise("tanh", P.mul(P.add(x, P.mul(P.mul(square(x), x), GELU_CUBIC)), Math.sqrt(2 / Math.PI)));
      return P.mul(P.mul(x, 0.5), P.add(curve, 1));
    }),
);

/** `input * sigmoid(input)`. */
export const silu = plain("silu", (input) => onFloats(input, (x) => P.mul(x, logistic(x))));

/** `input * tanh(softplus(input))`. */
export const mish = plain("mish", (input) =>
  onFloats(input, (x) => P.mul(x, P.pointwise("tanh", P.neg(logLogistic(P.neg(x)))))),
);

const ramp = (x: Node): Node => saturated(P.add(x, 3), 0, 6);

const hardSigmoid = P.pointwiseComposite(
  "hardsigmoid",
  (x) => P.div(ramp(x), 6),
  (cotangent, _, x) => P.where(P.lt(P.pointwise("abs", x), 3), P.div(cotangent, 6), 0),
);

const hardSwish = P.pointwiseComposite(
  "hardswish",
  (x) => P.div(P.mul(x, ramp(x)), 6),
  (cotangent, _, x) => P.mul(cotangent, P.where(P.le(x, -3), 0, P.where(P.lt(x, 3), P.add(P.div(x, 3), 0.5), 1))),
);

/** A straight line from 0 at -3 to 1 at 3, and flat beyond. */
export const hardsigmoid = plain("hardsigmoid", (input) => onFloats(input, hardSigmoid));

/** `input * hardsigmoid(input)`. */
export const hardswish = plain("hardswish", (input) => onFloats(input, hardSwish));

/** `log(sigmoid(input))`, without overflow. */
export const logsigmoid = definePointwise(
  "logsigmoid",
  [param.tensor("input")],
  (input): Tensor => onFloats(input, logLogistic),
);

/** `log(1 + exp(beta * input)) / beta`, or just `input` where `beta * input` is above `threshold`. */
export const softplus = definePointwise(
  "softplus",
  [param.tensor("input"), param.number("beta").or(1), param.number("threshold").or(20)],
  (input, beta, threshold): Tensor =>
    onFloats(input, (x) => {
      const scaled = P.mul(x, beta);
      return P.where(P.lt(threshold, scaled), x, P.div(logLogistic(P.neg(scaled)), -beta));
    }),
);

const asFloat = (name: string, formula: Formula) =>
  definePointwise(
    name,
    [param.tensor("input")],
    (input): Tensor => elementwise([input], floatTypeFor(input.dtype), formula),
  );

/** `input / (1 + |input|)`. */
export const softsign = asFloat("softsign", (x) => P.div(x, P.add(P.pointwise("abs", x), 1)));

/** `input - tanh(input)`. */
export const tanhshrink = asFloat("tanhshrink", (x) => P.sub(x, P.pointwise("tanh", x)));

const WITH_LAMBDA = [param.tensor("input"), param.number("lambd").or(0.5)] as const;

const outside = (x: Node, radius: number, value: Node): Node => P.where(P.le(P.pointwise("abs", x), radius), 0, value);

/** `input`, with 0 for what is within `lambd` of 0. */
export const hardshrink = definePointwise(
  "hardshrink",
  WITH_LAMBDA,
  (input, lambd): Tensor => onFloats(input, (x) => outside(x, lambd, x)),
);

/** `input` moved towards 0 by `lambd`, but not past it. */
export const softshrink = definePointwise("softshrink", WITH_LAMBDA, (input, lambd): Tensor => {
  if (!(lambd >= 0)) fail(`lambd can't be negative, but is ${lambd}`, RangeError);
  return onFloats(input, (x) => outside(x, lambd, P.where(P.lt(x, 0), P.add(x, lambd), P.sub(x, lambd))));
});

/** The first half of `input` along `dim`, times the sigmoid of the second half. */
export const glu = defineOperator("glu", [param.tensor("input"), param.int("dim").or(-1)], (input, dim): Tensor => {
  if (input.ndim === 0) fail("input must have a dimension to halve, but is 0-d");
  const [x, halved] = [floatNodes({ input }).input, wrapDim(dim, input.ndim)];
  const length = x.shape[halved];
  requireThat(S.eq(S.mod(length, 2), 0), S.message`dim ${dim} of the shape ${x.shape} must have an even size`);
  const half = S.floorDiv(length, 2);
  return resultLike(input, P.mul(P.slice(x, halved, 0, half), logistic(P.slice(x, halved, half, half))));
});

/** `softmax(-input)`. */
export const softmin = defineOperator(
  "softmin",
  [param.tensor("input"), param.int("dim"), param.dtype("dtype").or(null)],
  (input, dim, dtype): Tensor => softmax(neg(input), dim, dtype),
);
