// `x.newZeros(…)` and its kin: another shape, with the dtype and device of `x`.

import { defineDirect, param, type Tensor } from "../toolkit/index.js";
import { filled } from "./filling.js";
import { copyOf, dataOrTensor } from "./from-data.js";
import { leafIf, PLACEMENT, REQUIRES_GRAD } from "./placement.js";

const newConstant = (name: string, value: number) =>
  defineDirect(
    name,
    [param.tensor("input"), param.sizes("size").spread(), ...PLACEMENT, REQUIRES_GRAD],
    (input, size, dtype, device, requiresGrad): Tensor =>
      filled(size, value, dtype ?? input.dtype, device ?? input.device, requiresGrad),
  );

/** Zeros of any shape, with this tensor's dtype and device. */
export const newZeros = newConstant("newZeros", 0);
/** Ones of any shape, with this tensor's dtype and device. */
export const newOnes = newConstant("newOnes", 1);
/** `empty` of any shape, with this tensor's dtype and device. */
export const newEmpty = newConstant("newEmpty", 0);

/** `fillValue` in any shape, with this tensor's dtype and device. */
export const newFull = defineDirect(
  "newFull",
  [param.tensor("input"), param.sizes("size"), param.scalar("fillValue"), ...PLACEMENT, REQUIRES_GRAD],
  (input, size, fillValue, dtype, device, requiresGrad): Tensor =>
    filled(size, fillValue, dtype ?? input.dtype, device ?? input.device, requiresGrad),
);

/** A copy of `data`, with this tensor's dtype and device. */
export const newTensor = defineDirect(
  "newTensor",
  [param.tensor("input"), dataOrTensor("data"), ...PLACEMENT, REQUIRES_GRAD],
  (input, data, dtype, device, requiresGrad): Tensor =>
    leafIf(requiresGrad, copyOf(data, dtype ?? input.dtype, device ?? input.device)),
);
