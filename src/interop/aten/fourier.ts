// The three transforms that PyTorch decomposes all of `torch.fft` into.

import { fftn, ifftn, irfftn, rfftn } from "../../ops/fft.js";
import { defineDirect, param, type Tensor } from "../../ops/toolkit/index.js";

const COMMON = [param.tensor("input"), param.ints("dim"), param.int("normalization")] as const;

/** ATen numbers the divisors: none, the root of the length, and the length. */
const normOf = (normalization: number, isForward: boolean) =>
  normalization === 1 ? "ortho" : (normalization === 2) === isForward ? "forward" : "backward";

export const realToComplex = defineDirect(
  "_fft_r2c",
  [...COMMON, param.flag("onesided")],
  (input, dim, normalization, onesided): Tensor =>
    (onesided ? rfftn : fftn)(input, { dim, norm: normOf(normalization, true) }),
);

export const complexToComplex = defineDirect(
  "_fft_c2c",
  [...COMMON, param.flag("forward")],
  (input, dim, normalization, forward): Tensor =>
    (forward ? fftn : ifftn)(input, { dim, norm: normOf(normalization, forward) }),
);

export const complexToReal = defineDirect(
  "_fft_c2r",
  [...COMMON, param.int("lastDimSize")],
  (input, dim, normalization, lastDimSize): Tensor =>
    irfftn(input, dim.map(() => -1).with(-1, lastDimSize), dim, normOf(normalization, false)),
);
