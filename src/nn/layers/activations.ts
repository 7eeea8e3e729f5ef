import * as param from "../../frontend/tensor/parameters.js";
import type { Tensor } from "../../frontend/tensor/tensor.js";
import { INPLACE } from "../functional/arguments.js";
import * as F from "../functional/index.js";
import { constant_ } from "../init.js";
import { type Arguments, PLACEMENT, positiveCount } from "../settings.js";
import { applying } from "./applying.js";
import { initialize, layer, newParameter } from "./layer.js";

const ALPHA = [param.number("alpha").or(1), INPLACE] as const;
const LAMBDA = [param.number("lambd").or(0.5)] as const;
const DIM = [param.int("dim")] as const;

/** `functional.relu` as a module. */
export class ReLU extends applying(F.relu, [INPLACE]) {}

/** `functional.relu6` as a module. */
export class ReLU6 extends applying(F.relu6, [INPLACE]) {}

/** `functional.leakyRelu` as a module. */
export class LeakyReLU extends applying(F.leakyRelu, [param.number("negativeSlope").or(0.01), INPLACE]) {}

/** `functional.elu` as a module. */
export class ELU extends applying(F.elu, ALPHA) {}

/** `functional.celu` as a module. */
export class CELU extends applying(F.celu, ALPHA) {}

/** `functional.selu` as a module. */
export class SELU extends applying(F.selu, [INPLACE]) {}

/** `functional.gelu` as a module. */
export class GELU extends applying(F.gelu, [param.choice("none", "tanh")("approximate").or("none")]) {}

/** `functional.silu` as a module. */
export class SiLU extends applying(F.silu, [INPLACE]) {}

/** `functional.mish` as a module. */
export class Mish extends applying(F.mish, [INPLACE]) {}

/** `functional.glu` as a module. */
export class GLU extends applying(F.glu, [param.int("dim").or(-1)]) {}

/** `functional.sigmoid` as a module. */
export class Sigmoid extends applying(F.sigmoid, []) {}

/** `functional.logsigmoid` as a module. */
export class LogSigmoid extends applying(F.logsigmoid, []) {}

/** `functional.tanh` as a module. */
export class Tanh extends applying(F.tanh, []) {}

/** `functional.hardtanh` as a module. */
export class Hardtanh extends applying(F.hardtanh, [
  param.number("minVal").or(-1),
  param.number("maxVal").or(1),
  INPLACE,
]) {}

/** `functional.hardsigmoid` as a module. */
export class Hardsigmoid extends applying(F.hardsigmoid, [INPLACE]) {}

/** `functional.hardswish` as a module. */
export class Hardswish extends applying(F.hardswish, [INPLACE]) {}

/** `functional.hardshrink` as a module. */
export class Hardshrink extends applying(F.hardshrink, LAMBDA) {}

/** `functional.softshrink` as a module. */
export class Softshrink extends applying(F.softshrink, LAMBDA) {}

/** `functional.tanhshrink` as a module. */
export class Tanhshrink extends applying(F.tanhshrink, []) {}

/** `functional.softplus` as a module. */
export class Softplus extends applying(F.softplus, [param.number("beta").or(1), param.number("threshold").or(20)]) {}

/** `functional.softsign` as a module. */
export class Softsign extends applying(F.softsign, []) {}

/** `functional.threshold` as a module. */
export class Threshold extends applying(F.threshold, [param.number("threshold"), param.number("value"), INPLACE]) {}

/** `functional.softmax` as a module. */
export class Softmax extends applying(F.softmax, DIM) {}

/** `functional.softmin` as a module. */
export class Softmin extends applying(F.softmin, DIM) {}

/** `functional.logSoftmax` as a module. */
export class LogSoftmax extends applying(F.logSoftmax, DIM) {}

const PRELU = [positiveCount("numParameters").or(1), param.number("init").or(0.25), ...PLACEMENT] as const;

/** A leaky ReLU whose slope is learnt: one, or one for each channel. */
export class PReLU extends layer(PRELU) {
  weight = newParameter(this, [this.numParameters]);

  constructor(...args: Arguments<typeof PRELU>) {
    super(...args);
    initialize(this);
  }

  /** Sets the slopes to `init`. */
  resetParameters(): void {
    constant_(this.weight, this.init);
  }

  override forward(input: Tensor): Tensor {
    return F.prelu(input, this.weight);
  }
}

/** A leaky ReLU whose slopes are drawn between `lower` and `upper` in training, and are their mean otherwise. */
export class RReLU extends applying(
  F.rrelu,
  [param.number("lower").or(1 / 8), param.number("upper").or(1 / 3), INPLACE],
  ["training"],
) {}

/** The softmax over the channels of each pixel. */
export class Softmax2d extends applying((input: Tensor) => F.softmax(input, -3), []) {}
