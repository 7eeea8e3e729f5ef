// The forms that ATen has beneath `nn.functional`. Several give statistics beside their result, which cost nothing
// unless the graph reads them.

import { range } from "../../base/arrays.js";
import * as F from "../../nn/functional/index.js";
import { onesLike, varMean } from "../../ops/functions.js";
import { defineDirect, fail, param, S, type Tensor, workingType } from "../../ops/toolkit/index.js";
import { RECORDED, type Recorded } from "./recorded.js";

const INPUT = param.tensor("input");
const WEIGHT_AND_BIAS = [param.tensor("weight").or(null), param.tensor("bias").or(null)] as const;

export const CONVOLVING = [
  param.ints("stride"),
  param.ints("padding"),
  param.ints("dilation"),
  param.flag("transposed"),
  param.ints("outputPadding"),
  param.int("groups"),
] as const;

export const convolution = defineDirect(
  "convolution",
  [INPUT, param.tensor("weight"), param.tensor("bias").or(null), ...CONVOLVING],
  (input, weight, bias, stride, padding, dilation, transposed, outputPadding, groups): Tensor => {
    const rank = weight.ndim - 2;
    if (rank !== 1 && rank !== 2 && rank !== 3) fail(`weight must have 3 to 5 dimensions, but has ${weight.ndim}`);
    const options = { stride, padding, dilation, groups };
    return transposed
      ? [F.convTranspose1d, F.convTranspose2d, F.convTranspose3d][rank - 1](input, weight, bias, {
          ...options,
          outputPadding,
        })
      : [F.conv1d, F.conv2d, F.conv3d][rank - 1](input, weight, bias, options);
  },
);

/** The mean and the inverse deviation. Those of 16-bit floats have 16 bits on some of PyTorch's devices. */
function statistics(input: Tensor, dim: number[], keepdim: boolean, eps: number, { results }: Recorded): Tensor[] {
  const working = workingType(input.dtype);
  const [variance, mean] = varMean(input.to(working), { dim, keepdim, correction: 0 });
  return [mean, variance.add(eps).rsqrt()].map((each) =>
    each.to(results[1]?.dtype === input.dtype ? input.dtype : working),
  );
}

export const nativeLayerNorm = defineDirect(
  "layerNorm",
  [INPUT, param.sizes("normalizedShape"), ...WEIGHT_AND_BIAS, param.number("eps"), RECORDED],
  (input, normalizedShape, weight, bias, eps, recorded): Tensor[] => [
    F.layerNorm(input, normalizedShape, weight, bias, eps),
    ...statistics(input, range(input.ndim).slice(-normalizedShape.length), true, eps, recorded),
  ],
);

export const nativeGroupNorm = defineDirect(
  "groupNorm",
  [INPUT, ...WEIGHT_AND_BIAS, param.int("group"), param.number("eps"), RECORDED],
  (input, weight, bias, group, eps, recorded): Tensor[] => [
    F.groupNorm(input, group, weight, bias, eps),
    ...statistics(input.unflatten(1, [group, -1]).flatten(2), [2], false, eps, recorded),
  ],
);

/** Some forms give a workspace too. The `functional` ones give the new running statistics, and don't write them. */
export const nativeBatchNorm = defineDirect(
  "batchNorm",
  [
    INPUT,
    ...WEIGHT_AND_BIAS,
    param.tensor("runningMean").or(null),
    param.tensor("runningVar").or(null),
    param.flag("training"),
    param.number("momentum"),
    param.number("eps"),
    param.flag("workspace").or(false),
    param.flag("functional").or(false),
    RECORDED,
  ],
  (input, weight, bias, runningMean, runningVar, training, momentum, eps, workspace, functional, recorded) => {
    const [mean, variance] = [runningMean, runningVar].map((each) => (functional ? each?.clone() : each));
    return [
      F.batchNorm(input, mean ?? null, variance ?? null, weight, bias, training, momentum, eps),
      ...(training
        ? statistics(input, range(input.ndim).toSpliced(1, 1), false, eps, recorded)
        : [input.newEmpty([0]), input.newEmpty([0])]),
      ...(workspace ? [input.newEmpty([0], { dtype: "uint8" })] : []),
      ...(functional ? [mean, variance] : []),
    ];
  },
);

export const nativeDropout = defineDirect(
  "dropout",
  [INPUT, param.number("p"), param.flag("training").or(true)],
  (input, p, training): Tensor[] => {
    const scales = F.dropout(onesLike(input), p, training);
    return [input.mul(scales), scales.bool()];
  },
);

/** ATen is told the output's size, where the library's functions work it out from the windows. */
export const unpool = defineDirect(
  "maxUnpool",
  [INPUT, param.tensor("indices"), param.sizes("outputSize")],
  (input, indices, outputSize): Tensor => {
    const rank = outputSize.length;
    const planes = input.newZeros([...input.sizes.slice(0, -rank), S.product(outputSize)]);
    return planes.scatter(-1, indices.flatten(-rank), input.flatten(-rank)).unflatten(-1, outputSize);
  },
);

const scale = <const Name extends string>(name: Name) => param.number(name).or(null);

/** The factors place the samples. They are given only where the size was computed from them. */
export const upsample = defineDirect(
  "interpolate",
  [
    INPUT,
    param.sizes("outputSize"),
    param.flag("alignCorners").or(null),
    scale("scalesD"),
    scale("scalesH"),
    scale("scalesW"),
    param.text("mode"),
    param.flag("antialias"),
  ],
  (input, outputSize, alignCorners, depth, height, width, mode, antialias): Tensor => {
    const factors = [depth, height, width].slice(-outputSize.length);
    const target = factors.every((factor) => factor !== null) ? { scaleFactor: factors } : { size: outputSize };
    return F.interpolate(input, { ...target, mode: mode as "nearest", alignCorners, antialias });
  },
);
