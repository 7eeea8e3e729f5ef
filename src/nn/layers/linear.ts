import type { Tensor } from "../../frontend/tensor/tensor.js";
import * as F from "../functional/index.js";
import { type Arguments, count, PLACEMENT } from "../settings.js";
import { BIAS, initialize, layer, newBias, newParameter, resetByFanIn } from "./layer.js";

const LINEAR = [count("inFeatures"), count("outFeatures"), BIAS, ...PLACEMENT] as const;

/** `input @ weight.T + bias`, from `inFeatures` to `outFeatures`. */
export class Linear extends layer(LINEAR) {
  weight = newParameter(this, [this.outFeatures, this.inFeatures]);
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
