// Operators that are `torch.fft.name(…)`.

import { roll } from "./shape/rearranging.js";
import { defineOperator, param, S, type Size, type Tensor, wrapDims } from "./toolkit/index.js";

export * from "./complex/transforms.js";

const shifting = (name: string, shiftOf: (length: Size) => Size) =>
  defineOperator(name, [param.tensor("input"), param.ints("dim").or(null)], (input, dim): Tensor => {
    const dims = dim ? dim.flatMap((each) => wrapDims([each], input.ndim)) : wrapDims(null, input.ndim);
    const shifts = dims.map((each) => shiftOf(input.sizes[each]));
    return dims.length === 0 ? input : roll(input, shifts, dims);
  });

/** Rolls a spectrum along `dim`, or along every dimension, so that the frequency 0 is in the middle. */
export const fftshift = shifting("fft.fftshift", (length) => S.floorDiv(length, 2));

/** The inverse of `fftshift`. */
export const ifftshift = shifting("fft.ifftshift", (length) => S.ceilDiv(length, 2));
