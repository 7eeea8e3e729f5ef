// `nn.utils`.

import { defineMutation, defineOperator } from "../frontend/operator/operator.js";
import * as param from "../frontend/tensor/parameters.js";
import { withGradMode } from "../frontend/tensor/scope.js";
import type { Tensor } from "../frontend/tensor/tensor.js";
import { scalarTensor } from "../ops/creation/factories.js";
import { vectorNorm } from "../ops/reduction/norms.js";
import { stack } from "../ops/shape/joining.js";
import { workingType } from "../ops/toolkit/index.js";
import { widestFloatOn } from "../runtime/devices.js";
import { type Arguments, readSettings } from "./settings.js";

export { skipInit } from "./layers/layer.js";
export * as rnn from "./rnn.js";

const PARAMETERS = param.oneOrMore(param.tensor)("parameters");
const CLIP_NORM = [PARAMETERS, param.number("maxNorm"), param.number("normType").or(2)] as const;
const CLIP_VALUE = [PARAMETERS, param.number("clipValue")] as const;

const gradientsOf = (parameters: readonly Tensor[]): Tensor[] => parameters.flatMap(({ grad }) => grad ?? []);

/** Computed in float64, which holds the square of any float32. */
const normOf = defineOperator(
  "clipGradNorm_",
  [param.tensor("grad"), param.number("normType")],
  (grad, normType): Tensor => vectorNorm(grad.to("float64"), normType).to(widestFloatOn(grad.device)),
);

/** The factor may be too small for a 16-bit float. */
const scale = defineMutation("clipGradNorm_", [param.tensor("grad"), param.tensor("factor")], (grad, factor): void => {
  const wide = workingType(grad.dtype);
  grad.copy_(grad.to(wide).mul(factor.to(wide)));
});

/** Scales the gradients of `parameters` down so that their joint norm is at most `maxNorm`. Gives the norm that they had. */
export function clipGradNorm_(...args: Arguments<typeof CLIP_NORM>): Tensor {
  const { parameters, maxNorm, normType } = readSettings("clipGradNorm_", CLIP_NORM, args);
  return withGradMode(false, () => {
    const gradients = gradientsOf(parameters);
    if (gradients.length === 0) return scalarTensor(0);
    const [{ device }] = gradients;
    const norms = gradients.map((grad) => normOf(grad, normType).to(device, widestFloatOn(device)));
    const total = vectorNorm(stack(norms), normType);
    const factor = total.add(1e-6).reciprocal().mul(maxNorm).clampMax(1);
    for (const grad of gradients) scale(grad, factor.to(grad.device, widestFloatOn(grad.device)));
    return gradients.some(({ dtype }) => dtype === "float64") ? total : total.to("float32");
  });
}

/** Clamps each element of the gradients of `parameters` to within `clipValue` of zero. */
export function clipGradValue_(...args: Arguments<typeof CLIP_VALUE>): void {
  const { parameters, clipValue } = readSettings("clipGradValue_", CLIP_VALUE, args);
  withGradMode(false, () => {
    for (const grad of gradientsOf(parameters)) grad.clamp_(-clipValue, clipValue);
  });
}

export { deepCopy } from "./copy.js";
