// The base of the distributions. They are written with tensor operations, so they work under every transform.

import { isFloat } from "../base/dtype.js";
import { UsageError, UsageTypeError } from "../base/errors.js";
import { describe } from "../frontend/tensor/describe.js";
import { pin, withGradMode } from "../frontend/tensor/scope.js";
import { asSize, type SizeLike } from "../frontend/tensor/sym-int.js";
import { scalarTensor } from "../ops/creation/factories.js";
import { broadcastTensors } from "../ops/shape/broadcasts.js";
import { checked, defineMutation, nodeOf, param, type Size, Tensor } from "../ops/toolkit/index.js";

/** A shape, whose sizes may be symbolic. */
export type SampleShape = readonly SizeLike[];

/** A set of values, and the words for it. */
export interface Constraint {
  readonly words: string;
  holds(value: Tensor): Tensor;
}

const isWhole = (value: Tensor): Tensor => value.remainder(1).eq(0);

export const REAL: Constraint = { words: "a number", holds: (value) => value.eq(value) };
export const POSITIVE: Constraint = { words: "above 0", holds: (value) => value.gt(0) };
export const NOT_NEGATIVE: Constraint = { words: "0 or more", holds: (value) => value.ge(0) };
export const UNIT: Constraint = { words: "from 0 to 1", holds: (value) => value.ge(0).logicalAnd(value.le(1)) };
export const COUNT: Constraint = {
  words: "a whole number, 0 or more",
  holds: (value) => isWhole(value).logicalAnd(value.ge(0)),
};

export const countUpTo = (most: Tensor | SizeLike, words: string): Constraint => ({
  words,
  holds: (value) => COUNT.holds(value).logicalAnd(value.le(most)),
});

const check = defineMutation("distributions", [param.tensor("ok"), param.text("complaint")], (ok, complaint): void => {
  checked(nodeOf(ok), nodeOf(ok), complaint);
});

/** The kind of a parameter: a tensor or a number. */
export const quantity = param.either(param.tensor, param.number);

export const VALIDATE = param.flag("validateArgs").or(true);

/** The parameters as float tensors of one shape. Numbers take the dtype and the device of the first tensor. */
export function broadcastAll(...parameters: readonly (Tensor | number)[]): Tensor[] {
  const tensors = parameters.filter((each) => each instanceof Tensor);
  const dtype = tensors.find((each) => isFloat(each.dtype))?.dtype ?? "float32";
  const asFloat = (each: Tensor | number): Tensor => {
    if (each instanceof Tensor) return isFloat(each.dtype) ? each : each.to(dtype);
    return scalarTensor(each, { dtype, device: tensors[0]?.device });
  };
  return broadcastTensors(parameters.map(asFloat));
}

export const numbersOf = (shape: SampleShape): number[] => shape.map((size) => pin(asSize(size) as Size));

/** The base of the distributions. A draw has the shape of the batch, followed by that of one event. */
export abstract class Distribution {
  /** @internal */
  readonly batchSizes: SampleShape;
  /** @internal */
  readonly eventSizes: SampleShape;
  /** Whether parameters and values are checked, as indices are: on a GPU a failure shows at the next read. */
  readonly validateArgs: boolean;

  constructor(batchShape: SampleShape = [], eventShape: SampleShape = [], validateArgs = true) {
    [this.batchSizes, this.eventSizes, this.validateArgs] = [batchShape, eventShape, validateArgs];
  }

  /** The shape of its independent parts, each with parameters of its own. */
  get batchShape(): number[] {
    return numbersOf(this.batchSizes);
  }

  /** The shape of one draw from one part. */
  get eventShape(): number[] {
    return numbersOf(this.eventSizes);
  }

  /** Whether it has `rsample`. */
  get hasRsample(): boolean {
    return this.rsample !== Distribution.prototype.rsample;
  }

  /** The expected value. */
  get mean(): Tensor {
    return this.lacks("mean");
  }

  /** The variance of each element. */
  get variance(): Tensor {
    return this.lacks("variance");
  }

  /** The standard deviation of each element. */
  get stddev(): Tensor {
    return this.variance.sqrt();
  }

  /** Draws, with `sampleShape` before their own. No gradient passes. */
  sample(sampleShape: SampleShape = []): Tensor {
    return withGradMode(false, () => this.rsample(sampleShape)).detach();
  }

  /** Draws through which gradients reach the parameters. */
  rsample(_sampleShape: SampleShape = []): Tensor {
    return this.lacks("rsample");
  }

  /** The logarithm of the density, or of the probability, at `value`. */
  abstract logProb(value: Tensor): Tensor;

  /** The probability of a draw that is at most `value`. */
  cdf(_value: Tensor): Tensor {
    return this.lacks("cdf");
  }

  /** The inverse of `cdf`. */
  icdf(_value: Tensor): Tensor {
    return this.lacks("icdf");
  }

  /** The entropy of each part, in nats. */
  entropy(): Tensor {
    return this.lacks("entropy");
  }

  /** The exponential of the entropy. */
  perplexity(): Tensor {
    return this.entropy().exp();
  }

  /** @internal */
  protected lacks(member: string): never {
    throw new UsageError(`${this.constructor.name} has no ${member}`);
  }

  /** The shape of draws: `sampleShape`, and then the batch's and an event's. */
  extendedShape(sampleShape: SampleShape): SizeLike[] {
    if (!Array.isArray(sampleShape))
      throw new UsageTypeError(
        `${this.constructor.name}: sampleShape must be an array, but got ${describe(sampleShape)}`,
      );
    return [...sampleShape, ...this.batchSizes, ...this.eventSizes];
  }

  /** @internal Gives `value`, and fails the call unless it meets the constraint. */
  protected validated(value: Tensor, { words, holds }: Constraint, name = "value"): Tensor {
    const subject = `${this.constructor.name}'s ${name}`;
    if (!(value instanceof Tensor)) throw new UsageTypeError(`${subject} must be a tensor, but got ${describe(value)}`);
    if (this.validateArgs) check(holds(value), `${subject} must be ${words}`);
    return value;
  }
}
