import * as param from "../../frontend/tensor/parameters.js";
import type { Tensor } from "../../frontend/tensor/tensor.js";
import * as F from "../functional/index.js";
import { ones_, zeros_ } from "../init.js";
import { type Arguments, count, PLACEMENT, positiveCount } from "../settings.js";
import { BIAS, initialize, layer, newBias, newParameter } from "./layer.js";

const NORMALIZED_SHAPE = param.oneOrMore(count)("normalizedShape");
const ELEMENTWISE_AFFINE = param.flag("elementwiseAffine").or(true);
export const EPS = param.number("eps").or(1e-5);

export function resetAffine(weight: Tensor | null, bias: Tensor | null): void {
  if (weight) ones_(weight);
  if (bias) zeros_(bias);
}

const LAYER_NORM = [NORMALIZED_SHAPE, EPS, ELEMENTWISE_AFFINE, BIAS, ...PLACEMENT] as const;

/** Standardises the last dimensions, of sizes `normalizedShape`; then scales and shifts. */
export class LayerNorm extends layer(LAYER_NORM) {
  weight = this.elementwiseAffine ? newParameter(this, this.normalizedShape) : null;
  bias = this.elementwiseAffine ? newBias(this, this.normalizedShape) : null;

  constructor(...args: Arguments<typeof LAYER_NORM>) {
    super(...args);
    initialize(this);
  }

  /** Sets the scale to one and the shift to zero. */
  resetParameters(): void {
    resetAffine(this.weight, this.bias);
  }

  override forward(input: Tensor): Tensor {
    return F.layerNorm(input, this.normalizedShape, this.weight, this.bias, this.eps);
  }
}

const RMS_NORM = [NORMALIZED_SHAPE, param.number("eps").or(null), ELEMENTWISE_AFFINE, ...PLACEMENT] as const;

/** Divides the last dimensions, of sizes `normalizedShape`, by their root mean square; then scales. */
export class RMSNorm extends layer(RMS_NORM) {
  weight = this.elementwiseAffine ? newParameter(this, this.normalizedShape) : null;

  constructor(...args: Arguments<typeof RMS_NORM>) {
    super(...args);
    initialize(this);
  }

  /** Sets the scale to one. */
  resetParameters(): void {
    resetAffine(this.weight, null);
  }

  override forward(input: Tensor): Tensor {
    return F.rmsNorm(input, this.normalizedShape, this.weight, this.eps);
  }
}

const GROUP_NORM = [
  positiveCount("numGroups"),
  count("numChannels"),
  EPS,
  param.flag("affine").or(true),
  ...PLACEMENT,
] as const;

/** Standardises each of `numGroups` groups of channels in each example; then scales and shifts each channel. */
export class GroupNorm extends layer(GROUP_NORM) {
  weight = this.affine ? newParameter(this, [this.numChannels]) : null;
  bias = this.affine ? newBias(this, [this.numChannels]) : null;

  constructor(...args: Arguments<typeof GROUP_NORM>) {
    super(...args);
    initialize(this);
  }

  /** Sets the scale to one and the shift to zero. */
  resetParameters(): void {
    resetAffine(this.weight, this.bias);
  }

  override forward(input: Tensor): Tensor {
    return F.groupNorm(input, this.numGroups, this.weight, this.bias, this.eps);
  }
}
