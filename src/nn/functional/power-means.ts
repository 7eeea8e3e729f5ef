// What is made of the sums of powers over windows.

import { powerFlatAtZero } from "../../ops/reduction/powers.js";
import { defineOperator, fail, nodeOf, P, param, S, type Tensor, tensorOf } from "../../ops/toolkit/index.js";
import { floatNodes, resultLike } from "./arguments.js";
import { square } from "./formulas.js";
import { avgPool1d, avgPool2d, avgPool3d } from "./pooling.js";
import { forEachDim, windowsOf } from "./windows.js";

const lpPool = (rank: number, avgPool: typeof avgPool1d) =>
  defineOperator(
    `lpPool${rank}d`,
    [
      param.tensor("input"),
      param.number("normType"),
      param.ints("kernelSize"),
      param.ints("stride").or(null),
      param.flag("ceilMode").or(false),
    ],
    (input, normType, kernelSize, stride, ceilMode): Tensor => {
      if (normType === 0 || !Number.isFinite(normType)) fail(`normType can't be ${normType}`, RangeError);
      // Powers may overflow or vanish in float32 where their root and its derivatives do not.
      const powers = P.pointwise("pow", P.cast(floatNodes({ input }).input, "float64"), normType);
      const means = nodeOf(avgPool(tensorOf(powers), kernelSize, stride, 0, ceilMode));
      const taps = forEachDim("kernelSize", kernelSize, rank).reduce((a, b) => a * b);
      return resultLike(input, powerFlatAtZero(P.mul(means, taps), 1 / normType));
    },
  );

/** `sum(x ** normType) ** (1 / normType)` over each window of `[batch, channels, length]`. The batch is optional. */
export const lpPool1d = lpPool(1, avgPool1d);

/** `lpPool1d` in two dimensions. */
export const lpPool2d = lpPool(2, avgPool2d);

/** `lpPool1d` in three dimensions. */
export const lpPool3d = lpPool(3, avgPool3d);

/** Divides each element by `(k + alpha * m) ** beta`, where `m` is the mean square of the `size` channels around it. */
export const localResponseNorm = defineOperator(
  "localResponseNorm",
  [
    param.tensor("input"),
    param.int("size"),
    param.number("alpha").or(1e-4),
    param.number("beta").or(0.75),
    param.number("k").or(1),
  ],
  (input, size, alpha, beta, k): Tensor => {
    if (input.ndim < 3) fail(S.message`input must have at least 3 dimensions, but has shape ${input.sizes}`);
    if (size < 1) fail(`size must be positive, but is ${size}`, RangeError);
    // As in PyTorch, the means of int64s are rounded down.
    const isWhole = input.dtype === "int64";
    const [x, last] = [isWhole ? nodeOf(input) : floatNodes({ input }).input, input.ndim - 1];
    if (x.shape.includes(0)) return input;
    const around = { taps: size, stride: 1, dilation: 1, margins: [size >> 1, (size - 1) >> 1] as const };
    const sums = P.reduce("add", windowsOf(P.moveDim(square(x), 1, last), [around]), [last + 1]);
    const means = isWhole ? P.cast(P.pointwise("floorDiv", sums, size), "float32") : P.mul(sums, 1 / size);
    const energy = P.add(P.mul(P.moveDim(means, last, 1), alpha), k);
    const damped = P.div(P.cast(x, energy.dtype), P.pointwise("pow", energy, beta));
    return isWhole ? tensorOf(damped) : resultLike(input, damped);
  },
);
