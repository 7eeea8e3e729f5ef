// New tensors of uniform and of normal samples.

import type { TensorType } from "../../ir/node.js";
import {
  broadcastNodes,
  commonDevice,
  DEFAULT_FLOAT,
  defineOperator,
  fail,
  type Node,
  newType,
  overloaded,
  P,
  param,
  resultType,
  Tensor,
  tensorOf,
  toNode,
  workingType,
} from "../toolkit/index.js";
import { checkedUpTo, notNegative, rescaled, unitNormal, unitUniform } from "./distributions.js";
import { GENERATOR, type Generator } from "./generator.js";
import { defineFactory, PLACEMENT, typeLike } from "./placement.js";

type Sampler = (type: TensorType, generator: Generator) => Node;

const sampled = (sample: Sampler, type: TensorType, generator: Generator): Tensor =>
  tensorOf(P.cast(sample(type, generator), type.dtype));

const ofSize = (name: string, sample: Sampler) =>
  defineFactory(
    name,
    [param.sizes("size").spread(), GENERATOR, ...PLACEMENT],
    (size, generator, dtype, device): Tensor =>
      sampled(sample, newType(size, dtype ?? DEFAULT_FLOAT, device), generator),
  );

const like = (name: string, sample: Sampler) =>
  defineFactory(
    name,
    [param.tensor("input"), GENERATOR, ...PLACEMENT],
    (input, generator, dtype, device): Tensor => sampled(sample, typeLike(input, dtype, device), generator),
  );

/** Numbers drawn uniformly from [0, 1). */
export const rand = ofSize("rand", unitUniform);
/** Numbers drawn from the standard normal distribution. */
export const randn = ofSize("randn", unitNormal);
/** `rand`, with the shape, dtype and device of `input`. */
export const randLike = like("randLike", unitUniform);
/** `randn`, with the shape, dtype and device of `input`. */
export const randnLike = like("randnLike", unitNormal);

/**
 * Numbers drawn from normal distributions. Either `mean` and `std` are numbers and `size` is given, or at least one of
 * them is a tensor and they broadcast. No gradient passes; for that, scale and shift `randnLike`.
 */
export const normal = overloaded(
  defineFactory(
    "normal",
    [param.scalar("mean"), notNegative("std"), param.sizes("size"), GENERATOR, ...PLACEMENT],
    (mean, std, size, generator, dtype, device): Tensor => {
      const type = newType(size, dtype ?? DEFAULT_FLOAT, device);
      return tensorOf(P.cast(rescaled(unitNormal(type, generator), mean, std), type.dtype));
    },
  ),
  defineOperator(
    "normal",
    [param.operand("mean"), param.either(param.tensor, notNegative)("std").or(1), GENERATOR],
    (mean, std, generator): Tensor => {
      const tensors = [mean, std].filter((operand) => operand instanceof Tensor);
      if (tensors.length === 0) fail("size is needed when neither mean nor std is a tensor", TypeError);
      const [dtype, device] = [resultType(...tensors), commonDevice(tensors)];
      const [center, given] = [mean, std].map((operand) => P.stopGradient(toNode(operand, workingType(dtype), device)));
      const spread = std instanceof Tensor ? checkedUpTo(Infinity, given, "std can't be negative or NaN") : given;
      const [location, scale] = broadcastNodes([center, spread]);
      return tensorOf(P.cast(P.add(P.mul(unitNormal({ ...location, dtype }, generator), scale), location), dtype));
    },
  ),
);
