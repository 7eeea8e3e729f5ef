// Methods that overwrite a tensor with samples.

import type { TensorType } from "../../ir/node.js";
import { defineDirect, defineMutation, fail, type Node, P, param, S, type Tensor } from "../toolkit/index.js";
import {
  finite,
  notNegative,
  positive,
  requireFloat,
  rescaled,
  uncertainty,
  unitExponential,
  unitNormal,
} from "./distributions.js";
import { GENERATOR } from "./generator.js";
import { overwrite } from "./placement.js";

const INPUT = param.tensor("input");

const overwriteFloats = (input: Tensor, sample: (type: TensorType) => Node): Tensor => {
  requireFloat(input.dtype);
  return overwrite(input, sample);
};

const UNIFORM = [INPUT, finite("from").or(0), finite("to").or(1), GENERATOR] as const;

const fillUniformly = defineMutation(
  "uniform_",
  UNIFORM,
  (input, from, to, generator): Tensor =>
    overwriteFloats(input, (type) => {
      const unit = generator.draw(type);
      const [low, high] = [from, to].map((bound) => P.fillLike(unit, bound));
      const values = P.cast(P.add(P.mul(unit, P.sub(high, low)), low), type.dtype);
      // Rounding can reach the open end.
      return P.where(P.lt(values, P.cast(high, type.dtype)), values, P.cast(low, type.dtype));
    }),
);

/** Overwrites the tensor with numbers drawn uniformly from `from` up to `to`, by default [0, 1). */
export const uniform_ = defineDirect("uniform_", UNIFORM, (input, from, to, generator): Tensor => {
  if (!(from instanceof S.Polynomial || to instanceof S.Polynomial) && from > to)
    fail(`from can't be above to, but they are ${from} and ${to}`, RangeError);
  return fillUniformly(input, from, to, generator);
});

/** Overwrites the tensor with numbers drawn from a normal distribution, by default the standard one. */
export const normal_ = defineMutation(
  "normal_",
  [INPUT, param.scalar("mean").or(0), notNegative("std").or(1), GENERATOR],
  (input, mean, std, generator): Tensor => overwrite(input, (type) => rescaled(unitNormal(type, generator), mean, std)),
);

/** Overwrites the tensor with numbers whose logarithms are normal, with this `mean` and `std`. */
export const logNormal_ = defineMutation(
  "logNormal_",
  [INPUT, param.scalar("mean").or(1), positive("std").or(2), GENERATOR],
  (input, mean, std, generator): Tensor =>
    overwrite(input, (type) => P.pointwise("exp", rescaled(unitNormal(type, generator), mean, std))),
);

/** Overwrites the tensor with numbers drawn from the exponential distribution of rate `lambd`. */
export const exponential_ = defineMutation(
  "exponential_",
  [INPUT, positive("lambd").or(1), GENERATOR],
  (input, lambd, generator): Tensor =>
    overwriteFloats(input, (type) => {
      const samples = unitExponential(type, generator);
      return P.div(samples, P.fillLike(samples, lambd));
    }),
);

/** Overwrites the tensor with numbers drawn from a Cauchy distribution. */
export const cauchy_ = defineMutation(
  "cauchy_",
  [INPUT, param.scalar("median").or(0), positive("sigma").or(1), GENERATOR],
  (input, median, sigma, generator): Tensor =>
    overwriteFloats(input, (type) =>
      rescaled(P.pointwise("tan", P.mul(P.sub(generator.draw(type), 0.5), Math.PI)), median, sigma),
    ),
);

/** Overwrites the tensor with the numbers of trials up to a first success, each of which has the chance `p`. */
export const geometric_ = defineMutation(
  "geometric_",
  [INPUT, uncertainty("p"), GENERATOR],
  (input, p, generator): Tensor =>
    overwrite(input, (type) => {
      const samples = unitExponential(type, generator);
      const rate = P.neg(P.pointwise("log1p", P.neg(P.fillLike(samples, p))));
      return P.pointwise("ceil", P.div(samples, rate));
    }),
);
