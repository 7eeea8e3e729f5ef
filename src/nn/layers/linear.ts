import type { Tensor } from "../../frontend/tensor/tensor.js";
import * as F from "../functional/index.js";
import { type Arguments, count, PLACEMENT } from "../settings.js";
import { BIAS, initialize, layer, newBias, newParameter, resetByFanIn } from "./layer.js";

const LINEAR = [count("inFeatures"), count("outFeatures"), BIAS, ...PLACEMENT] as const;

/** `input @ weight.T + bias`, from `inFeatures` to `outFeatures`. */
export class Linear extends layer(LINEAR) {
  /** The matrix, `[outFeatures, inFeatures]`. */
  weight = newParameter(this, [this.outFeatures, this.inFeatures]);
  /** What is added to each output, unless it was made with `bias: false`. */
  bias = newBias(this, [this.outFeatures]);

  constructor(...args: Arguments<typeof LINEAR>) {
    super(...args);
    initialize(this);
  }

  /** Draws the parameters anew. */
  resetParameters(): void {
    resetByFanIn(this.inFeatures, this.weight, this.bias);
  }

  override forward(input: Tensor): Tensor {
    return F.linear(input, this.weight, this.bias);
  }
}

const BILINEAR = [count("in1Features"), count("in2Features"), count("outFeatures"), BIAS, ...PLACEMENT] as const;

/** For each of `outFeatures` matrices, `input1 @ matrix @ input2`, plus a bias. */
export class Bilinear extends layer(BILINEAR) {
  /** The matrices, as `[outFeatures, in1Features, in2Features]`. */
  weight = newParameter(this, [this.outFeatures, this.in1Features, this.in2Features]);
  /** What is added to each output, or `null` with `bias: false`. */
  bias = newBias(this, [this.outFeatures]);

  constructor(...args: Arguments<typeof BILINEAR>) {
    super(...args);
    initialize(this);
  }

  /** Draws the parameters anew. */
  resetParameters(): void {
    resetByFanIn(this.in1Features, this.weight, this.bias);
  }

  override forward(input1: Tensor, input2: Tensor): Tensor {
    return F.bilinear(input1, input2, this.weight, this.bias);
  }
}
