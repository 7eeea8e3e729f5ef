// The `*_backward` operators that are not simply the pullback of their namesake, which `overloads.ts` makes by rule.

import { vjp } from "../../api/derivatives.js";
import { range } from "../../base/arrays.js";
import * as F from "../../nn/functional/index.js";
import { zerosLike } from "../../ops/functions.js";
import { defineDirect, param, type Size, type Tensor, workingType } from "../../ops/toolkit/index.js";
import { CONVOLVING, convolution } from "./layers.js";

const GRADIENT = [param.tensor("gradOutput"), param.tensor("input")] as const;
const STATISTICS = [param.tensor("mean"), param.tensor("rstd"), param.tensor("weight").or(null)] as const;
const OUTPUT_MASK = param.listOf(param.flag)("outputMask");

const masked = (gradients: readonly Tensor[], outputMask: readonly boolean[]): (Tensor | null)[] =>
  gradients.map((gradient, i) => (outputMask[i] ? gradient : null));

export const ofConvolution = defineDirect(
  "convolutionBackward",
  [...GRADIENT, param.tensor("weight"), ...CONVOLVING, OUTPUT_MASK],
  (gradOutput, input, weight, stride, padding, dilation, transposed, outputPadding, groups, outputMask) => {
    const convolve = (x: Tensor, w: Tensor) =>
      convolution(x, w, null, stride, padding, dilation, transposed, outputPadding, groups);
    const [, pullback] = vjp(convolve, input, weight);
    return masked([...pullback(gradOutput), gradOutput.sum(range(input.ndim).toSpliced(1, 1))], outputMask);
  },
);

export const ofEmbedding = defineDirect(
  "embeddingBackward",
  [
    param.tensor("gradOutput"),
    param.tensor("indices"),
    param.size("numWeights"),
    param.int("paddingIdx").or(null),
    param.flag("scaleGradByFreq"),
  ],
  (gradOutput, indices, numWeights, paddingIdx, scaleGradByFreq): Tensor => {
    const table = gradOutput.newZeros([numWeights, ...gradOutput.sizes.slice(-1)]);
    const [, pullback] = vjp((weight) => F.embedding(indices, weight, { paddingIdx, scaleGradByFreq }), table);
    return pullback(gradOutput)[0];
  },
);

export const ofAdaptiveAvgPool = defineDirect(
  "adaptiveAvgPoolBackward",
  [...GRADIENT, param.int("rank")],
  (gradOutput, input, rank): Tensor => {
    const pool = [F.adaptiveAvgPool1d, F.adaptiveAvgPool2d, F.adaptiveAvgPool3d][rank - 1];
    const [, pullback] = vjp((x) => pool(x, gradOutput.sizes.slice(-rank)), input);
    return pullback(gradOutput)[0];
  },
);

/** The indices decide where each gradient goes, whatever `input` holds. */
export const ofMaxPool = defineDirect(
  "maxPoolBackward",
  [...GRADIENT, param.tensor("indices"), param.int("rank")],
  (gradOutput, input, indices, rank): Tensor =>
    zerosLike(input).flatten(-rank).scatterAdd(-1, indices.flatten(-rank), gradOutput.flatten(-rank)).reshapeAs(input),
);

/** The gradients of a norm's input, weight and bias. `mean` and `rstd` are over `dims`, and all broadcast to `input`. */
function ofNorm([gradOutput, input, mean, rstd]: Tensor[], weight: Tensor, dims: number[]): Tensor[] {
  const working = workingType(input.dtype);
  const [outer, normalized] = [gradOutput.to(working), input.to(working).sub(mean).mul(rstd)];
  const inner = outer.mul(weight);
  const alongItself = normalized.mul(inner.mul(normalized).mean(dims, true));
  return [
    inner.sub(inner.mean(dims, true)).sub(alongItself).mul(rstd).to(input.dtype),
    ...[outer.mul(normalized), outer].map((terms) => terms.sumToSize(weight.sizes).to(weight.dtype)),
  ];
}

export const ofLayerNorm = defineDirect(
  "layerNormBackward",
  [...GRADIENT, param.sizes("normalizedShape"), ...STATISTICS, OUTPUT_MASK],
  (gradOutput, input, normalizedShape, mean, rstd, weight, outputMask) => {
    const dims = range(input.ndim).slice(-normalizedShape.length);
    return masked(ofNorm([gradOutput, input, mean, rstd], weight ?? input.newOnes(normalizedShape), dims), outputMask);
  },
);

export const ofGroupNorm = defineDirect(
  "groupNormBackward",
  [...GRADIENT, ...STATISTICS, param.size("N"), param.size("C"), param.size("HxW"), param.int("group"), OUTPUT_MASK],
  (gradOutput, input, mean, rstd, weight, batch, channels, area, group, outputMask) => {
    const scales = (weight ?? input.newOnes([channels])).reshape(group, -1, 1);
    const grouped = (x: Tensor, ...within: Size[]) => x.reshape([batch, group, ...within]);
    const elements = [gradOutput, input].map((x) => grouped(x, scales.sizes[1], area));
    const [ofInput, ...others] = ofNorm([...elements, grouped(mean, 1, 1), grouped(rstd, 1, 1)], scales, [2, 3]);
    return masked([ofInput.reshapeAs(input), ...others.map((each) => each.flatten())], outputMask);
  },
);
